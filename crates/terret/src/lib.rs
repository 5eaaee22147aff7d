//! A harness for AI coding agents in which everything is a plugin.
//!
//! Crates register plugins at link time. A profile stacks bundles of rows and patches them, and each row mounts one
//! plugin. This crate reads the YAML, links the standard plugins, and has two ways in.
//!
//! [`main`] is the whole of `trt`, so a `trt` with more plugins is one `use my_tool as _;` for each, and:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     terret::main()
//! }
//! ```
//!
//! [`boot`] gives a program the ctx that `trt` works with:
//!
//! ```no_run
//! use terret::core::log::{Content, SessionInfo};
//! use terret::core::session::Sessions;
//!
//! # async fn example() -> Result<(), terret::core::kernel::BoxError> {
//! let runtime = terret::boot("default").await?;
//! let session = runtime.ctx().get::<Sessions>()?.create(SessionInfo::new(runtime.ctx().host().cwd())).await?;
//! session.prompt(vec![Content::text("Make the tests pass.")], Default::default()).await?;
//! runtime.shutdown().await;
//! # Ok(())
//! # }
//! ```

mod cli;
mod compose;
mod demo;

pub use cli::main;
pub use compose::{Error, Options};
pub use terret_core as core;
use terret_core::kernel::Runtime;
#[cfg(feature = "fortune")]
use terret_fortune as _;
#[cfg(feature = "postgres")]
use terret_postgres as _;
use {
    terret_acp as _, terret_base as _, terret_mcp as _, terret_project as _, terret_providers as _,
    terret_sandbox as _, terret_tools_std as _,
};

/// Resolves a profile's layers, and mounts its rows. It takes a profile's name, or [`Options`].
///
/// Call it inside a tokio runtime that has I/O and time enabled, and end with [`Runtime::shutdown`].
pub async fn boot(options: impl Into<Options>) -> Result<Runtime, Error> {
    compose::Composition::load(options.into())?.boot().await
}
