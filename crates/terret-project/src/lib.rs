//! Terret rows about the project: instructions, skills, commands, hooks and undo.

mod commands;
mod hooks;
mod instructions;
mod skills;
mod undo;
