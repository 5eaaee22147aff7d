//! Terret's default rows, and the base bundle that lists them.
//!
//! Nothing here is called directly: a program links the crate with `use terret_base as _;`, and profiles name its
//! plugins. The loop knows only the log, a model and the tool pipeline. All else is a hook around it.

mod agent;
mod commands;
mod context;
mod fs;
mod policy;
mod prompt;
mod redactor;
mod resilience;
mod scripted;
mod sessions;
mod store;

terret_core::bundle!("terret", include_str!("../bundle.yml"));
