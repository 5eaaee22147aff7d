//! Plugins, rows and the typed ctx. This module knows nothing of models or tools.
//!
//! A [`Plugin`] is registered at link time. A [`Row`] names a plugin and gives it a config. [`Runtime::boot`] mounts
//! the rows, each of which puts values into the [`Ctx`]. Needs decide the order of mounting; row order decides the
//! order of every list in the ctx. Whatever a row registered is undone when it unmounts.

mod config;
mod ctx;
mod hook;
mod host;
mod plan;
mod plugin;
mod runtime;

pub use config::{ConfigError, Hint, parse_config};
pub use ctx::{Ctx, Registration, Scope, ServiceError};
pub use hook::{Next, Observe, Operation, Wrap};
pub use host::Host;
pub use plan::{BootError, Row, RowFault, check};
pub use plugin::{Bundle, Descriptor, Finding, Plugin, Service};
pub use runtime::{Profile, Runtime, Shutdown};

/// Any error, where the caller can do no more than show it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
