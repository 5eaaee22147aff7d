//! The part of Terret that every plugin is written against.
//!
//! Terret is a list of rows. Each row mounts a [`Plugin`], which puts values into a typed [`Ctx`]: tools, guards,
//! hooks, or a service behind one of the [`seam`] traits. A [`Session`] is an append-only [`log`]; a turn asks a
//! [`model`] for a reply, sends each call through the [`tool`] pipeline, and logs every result before anyone sees it.
//!
//! A whole plugin that adds a tool:
//!
//! ```
//! use terret_core::prelude::*;
//!
//! /// Count the words in a text.
//! #[derive(Deserialize, JsonSchema)]
//! struct Words {
//!     /// The text to count.
//!     text: String,
//! }
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct WordCount {}
//!
//! #[async_trait]
//! impl Tool for WordCount {
//!     type Args = Words;
//!     const NAME: &str = "word_count";
//!     const TRAITS: Traits = Traits::PURE;
//!
//!     async fn run(&self, args: Words, _: &Call) -> Result<Output, ToolError> {
//!         Ok(args.text.split_whitespace().count().to_string().into())
//!     }
//! }
//!
//! #[async_trait]
//! impl Plugin for WordCount {
//!     const NAME: &str = "WordCount::Tool";
//!
//!     async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
//!         ctx.tool(self);
//!         Ok(())
//!     }
//! }
//!
//! terret_core::register!(WordCount);
//! ```

pub mod git;
pub mod kernel;
pub mod log;
pub mod model;
pub mod net;
pub mod seam;
pub mod session;
#[cfg(feature = "testing")]
pub mod testing;
pub mod text;
pub mod tool;

#[doc(hidden)]
pub use inventory;
#[doc(no_inline)]
pub use kernel::{Ctx, Plugin};
#[doc(no_inline)]
pub use session::Session;
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;

/// What most plugins import.
pub mod prelude {
    pub use async_trait::async_trait;
    pub use schemars::JsonSchema;
    pub use serde::Deserialize;

    pub use crate::kernel::{BoxError, Ctx, Next, Plugin, Service, Wrap};
    pub use crate::session::Session;
    pub use crate::tool::{Approval, Call, Concurrency, Intent, Kind, Output, Tool, ToolError, Traits};
}
