//! One server of one session, through however many connections it takes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::Tool;
use rmcp::{Peer, RoleClient};
use terret_core::kernel::{BoxError, Host};
use terret_core::seam::{REDACTED, Server, Transport};
use tokio::sync::Mutex;

use crate::config::{self, Timeouts};
use crate::connection::Connection;

const MOST_PAGES: usize = 100;

pub(crate) struct Link {
    pub(crate) server: Server,
    pub(crate) timeouts: Timeouts,
    host: Arc<Host>,
    cwd: PathBuf,
    connection: Mutex<Option<Connection>>,
    tools_changed: Arc<AtomicBool>,
}

/// A server's failure, with none of the values that it was given in the message.
#[derive(Debug, thiserror::Error)]
#[error("The MCP server `{server}` failed: {cause}")]
pub(crate) struct LinkError {
    server: String,
    cause: String,
}

impl Link {
    pub(crate) fn new(server: Server, timeouts: Timeouts, host: Arc<Host>, cwd: PathBuf) -> Self {
        Self { server, timeouts, host, cwd, connection: Mutex::default(), tools_changed: Arc::default() }
    }

    /// The live connection. A server that has died is started again.
    pub(crate) async fn peer(&self) -> Result<Peer<RoleClient>, LinkError> {
        let mut slot = self.connection.lock().await;
        if let Some(live) = slot.as_ref().filter(|connection| !connection.peer().is_transport_closed()) {
            return Ok(live.peer().clone());
        }
        if slot.take().is_some() {
            self.tools_changed.store(true, Ordering::Relaxed);
        }
        let opening = Connection::open(&self.server.transport, &self.host, &self.cwd, self.tools_changed.clone());
        Ok(slot.insert(self.in_time(opening).await?).peer().clone())
    }

    pub(crate) async fn list_tools(&self) -> Result<Vec<Tool>, LinkError> {
        let peer = self.peer().await?;
        if peer.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        self.in_time(async { Ok(peer.list_all_tools_with_max_pages(MOST_PAGES).await?.items) }).await
    }

    /// Whether the tools may have changed since this was last asked.
    pub(crate) fn take_change(&self) -> bool {
        self.tools_changed.swap(false, Ordering::Relaxed)
    }

    pub(crate) async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            connection.close().await;
        }
    }

    pub(crate) fn error(&self, cause: impl ToString) -> LinkError {
        let mut cause = cause.to_string();
        // Some services put the key in the path.
        if let Transport::Http { url, .. } = &self.server.transport
            && let Ok(url) = reqwest::Url::parse(url)
        {
            let target = url.path().to_owned() + &url.query().map_or(String::new(), |query| format!("?{query}"));
            cause = if target == "/" { cause } else { cause.replace(&target, "/…") };
        }
        let given = config::settings(&self.server).into_iter().filter(|(_, value)| value.len() > 3);
        let cause = given.fold(cause, |cause, (_, value)| cause.replace(value, REDACTED));
        LinkError { server: self.server.name.clone(), cause }
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, BoxError>>) -> Result<T, LinkError> {
        let limit = self.timeouts.connect;
        let late = |_| self.error(format!("no answer in {limit:?}; `connect_seconds` in the `mcp` row sets this"));
        tokio::time::timeout(limit, work).await.map_err(late)?.map_err(|cause| self.error(cause))
    }
}
