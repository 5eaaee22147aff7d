//! The real binary with real MCP servers, and under sustained abuse.

#![allow(clippy::unwrap_used)]

mod mcp;
#[cfg(target_os = "linux")]
mod soak;
