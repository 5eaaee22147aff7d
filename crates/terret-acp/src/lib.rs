//! The Agent Client Protocol server of the Terret agent harness.
//!
//! A transport ([`Stdio`], or `serve_websocket`) feeds frames to a *connection*, which answers each request in a task
//! of its own. Sessions belong to the *hub*, and so outlive connections. A connection that names a session becomes
//! one of its *viewers*: it follows the log at its own pace, through one projection for live updates and replay
//! alike. The *bridges* go the other way: they are services in the session's scope that put requests to its viewers.
//!
//! | Plugin | What its row does |
//! |---|---|
//! | `Terret::ACP::Service` | Lets `trt acp` serve the profile |
//! | `Terret::ACP::Terminal` | Runs commands in the editor's terminal, in place of a sandbox |
//! | `Terret::ACP::Serve` | Sets the tokens, limits and grants of `trt serve` |

mod bridge;
mod connection;
mod hub;
mod rpc;
#[cfg(feature = "serve")]
mod serve;
mod stdio;
mod view;

use std::io;
use std::net::SocketAddr;

use agent_client_protocol_schema::v1 as acp;
#[cfg(feature = "serve")]
pub use serve::serve_websocket;
pub use stdio::Stdio;
use terret_core::kernel::BoxError;

/// Why a server could not start, or had to stop.
#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    /// The profile does not boot.
    #[error(transparent)]
    Profile(BoxError),
    /// The profile does not say that an editor may drive it.
    #[error(
        "this profile has no `acp` row, so it serves no editor. Add these lines to its patch.yml:\n\n\
         rows:\n  - id: acp\n    plugin: Terret::ACP::Service\n    config: {{}}\n    after: loop"
    )]
    NoRow,
    /// A server would be open to anyone.
    #[error("a server needs a bearer token: set TERRET_SERVE_TOKEN, or name `tokens` in a Terret::ACP::Serve row")]
    NoToken,
    /// The address could not be bound.
    #[error("cannot listen on {address}: {source}; choose another address with --listen")]
    Listen {
        /// The address asked for.
        address: SocketAddr,
        /// The cause.
        source: io::Error,
    },
    /// The transport failed.
    #[error("the connection failed: {0}")]
    Io(#[from] io::Error),
}
