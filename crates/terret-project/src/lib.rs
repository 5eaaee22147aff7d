//! Terret rows about the project: instructions, skills, commands, hooks and undo.
//!
//! Nothing here is called directly: a program links the crate with `use terret_project as _;`, and profiles name its
//! plugins. A project's own files only ever become text for the model. What runs code comes from the profile.

mod commands;
mod documents;
mod hooks;
mod instructions;
mod skills;
mod undo;
