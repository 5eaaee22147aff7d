//! Drives real rows in a test. It needs the `testing` feature.
//!
//! ```
//! # use serde_json::json;
//! # use terret_core::testing::Harness;
//! # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
//! let harness = Harness::builder().boot().await;
//! let output = harness.call("no_such_tool", json!({})).await;
//! assert!(output.failed);
//! # });
//! ```

#![allow(clippy::unwrap_used, reason = "a harness fails its test by panicking")]

mod contract;
mod harness;

pub use contract::store_contract;
pub use harness::{Builder, Harness};
