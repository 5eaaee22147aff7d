//! Terret's standard tools. They use only what `terret-core` gives every plugin.
//!
//! Nothing here is called directly: a program links the crate with `use terret_tools_std as _;`, and profiles name its
//! plugins. Files are reached through [`Fs`](terret_core::seam::Fs), and commands through the session's
//! [`Enclosure`](terret_core::seam::Enclosure). Both are looked up at each call, so a session can shadow them.
//!
//! Every result is bounded. What is cut is cut clear of secrets, and the result says how to get the rest.

mod ask;
mod blocking;
mod cut;
mod exec;
mod files;
mod image;
mod saved;
mod search;
mod task;
mod todo;
mod web;
