use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::kernel::BoxError;
use crate::session::Session;

/// The service that connects tool servers (MCP) that an editor names for one session.
#[async_trait]
pub trait ToolServers: Send + Sync {
    /// Starts connecting in the background, and returns at once. Its tools join the session's scope, and it stops
    /// with the session. A server that the profile would not admit is not started, and the user is told.
    async fn attach(&self, session: &Session, server: Server) -> Result<(), BoxError>;
}

/// A tool server. It has no `Debug`, as its variables and headers may be secrets.
#[derive(Clone)]
pub struct Server {
    /// The middle of `mcp__<server>__<tool>`.
    pub name: String,
    /// How to reach it.
    pub transport: Transport,
}

/// How to reach a tool server.
#[derive(Clone)]
pub enum Transport {
    /// A process on the host.
    Stdio {
        /// The program.
        command: String,
        /// Its arguments.
        args: Vec<String>,
        /// Variables to set for it.
        env: BTreeMap<String, String>,
    },
    /// Streamable HTTP.
    Http {
        /// The endpoint.
        url: String,
        /// Headers for every request.
        headers: BTreeMap<String, String>,
    },
}
