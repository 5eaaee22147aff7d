//! Showing Postgres that this node is alive, and so keeps its claims.

use std::convert::Infallible;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::database::{Database, Fault, PAUSE};

pub(crate) struct Presence {
    /// The key of this node's advisory lock.
    pub(crate) id: i64,
    pub(crate) lease: Duration,
    wanted: Notify,
    held: watch::Sender<bool>,
}

impl Presence {
    pub(crate) fn new(lease: Duration) -> Self {
        Self { id: fastrand::i64(..), lease, wanted: Notify::new(), held: watch::Sender::new(false) }
    }

    /// Waits until the lock is held.
    pub(crate) async fn established(&self, patience: Duration) -> Result<(), Fault> {
        self.wanted.notify_one();
        let _ = timeout(patience, self.held.subscribe().wait_for(|held| *held)).await?;
        Ok(())
    }

    /// Holds the lock from when it is first wanted. It never returns. The lock is the same after a lost connection,
    /// so the claims that nobody took over meanwhile stand.
    pub(crate) async fn keep(&self, database: &Database) {
        self.wanted.notified().await;
        loop {
            let Err(fault) = database.dedicated(|_| {}, async |client| self.hold(client).await).await;
            if self.held.send_replace(false) {
                tracing::warn!("other nodes may take this one's sessions for now: {}", database.explain(fault));
            }
            sleep(PAUSE).await;
        }
    }

    /// The server ends a connection that is silent for a whole lease, and the lock goes with it.
    async fn hold(&self, client: &Client) -> Result<Infallible, Fault> {
        let (id, lease) = (self.id, self.lease.as_millis());
        client.batch_execute(&format!("SET idle_session_timeout = {lease}; SELECT pg_advisory_lock({id})")).await?;
        self.held.send_replace(true);
        loop {
            sleep(self.lease / 5).await;
            timeout(self.lease, client.batch_execute("SELECT")).await??;
        }
    }
}
