//! The kernel, the log and the pipeline, with no other crate's rows.

#![allow(clippy::unwrap_used)]

mod kernel;
mod log;
mod net;
mod pipeline;
mod staging;
