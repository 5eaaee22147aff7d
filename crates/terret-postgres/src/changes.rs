//! Waking the followers of a session on other nodes. A notification only hurries them: they poll as well.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use terret_core::log::SessionId;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::database::{Database, Fault};

const POLL: Duration = Duration::from_secs(2);
/// Postgres commits one notifying transaction at a time, so appends do not notify; one statement this often does.
const GATHER: Duration = Duration::from_millis(10);

pub(crate) struct Changes {
    /// What this node's notifications begin with.
    signature: String,
    unannounced: Mutex<HashSet<SessionId>>,
    appended: Notify,
    followed: Mutex<HashMap<SessionId, Arc<Notify>>>,
    wanted: Notify,
}

impl Changes {
    pub(crate) fn new(node: i64) -> Self {
        let (unannounced, appended, followed, wanted) = Default::default();
        Self { signature: node.to_string(), unannounced, appended, followed, wanted }
    }

    pub(crate) fn appended(&self, id: &SessionId) {
        self.unannounced.lock().insert(id.clone());
        self.appended.notify_one();
    }

    pub(crate) async fn wait(&self, id: &SessionId) {
        self.wanted.notify_one();
        let changed = self.followed.lock().entry(id.clone()).or_default().clone();
        let _ = timeout(POLL, changed.notified()).await;
    }

    /// Tells the other nodes of this one's appends. It never returns.
    pub(crate) async fn announce(&self, database: &Database) {
        loop {
            self.appended.notified().await;
            let payloads: Vec<_> =
                self.unannounced.lock().drain().map(|id| format!("{} {id}", self.signature)).collect();
            let _ = database.query("SELECT pg_notify('terret', it) FROM unnest($1::text[]) it", &[&payloads]).await;
            sleep(GATHER).await;
        }
    }

    /// Hears of the other nodes' appends, from when a session is first followed. It never returns.
    pub(crate) async fn listen(&self, database: &Database) {
        self.wanted.notified().await;
        loop {
            let Err(fault) =
                database.dedicated(|payload| self.wake(payload), async |client| self.stay(client).await).await;
            tracing::debug!("followers can only poll for now: {}", database.explain(fault));
            sleep(POLL).await;
        }
    }

    async fn stay(&self, client: &Client) -> Result<Infallible, Fault> {
        client.batch_execute("LISTEN terret").await?;
        loop {
            sleep(POLL * 5).await;
            self.followed.lock().retain(|_, changed| Arc::strong_count(changed) > 1);
        }
    }

    fn wake(&self, payload: &str) {
        let Some((_, id)) = payload.split_once(' ').filter(|(sender, _)| *sender != self.signature) else { return };
        if let Some(changed) = self.followed.lock().get(&SessionId(id.into())) {
            changed.notify_waiters();
            // For a follower that is reading now, and will wait next.
            changed.notify_one();
        }
    }
}
