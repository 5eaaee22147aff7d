//! A claim on one session, and its fenced appends.
//!
//! A statement that has been sent cannot be taken back. So each runs in a task of its own, which a caller that gives
//! up leaves to finish, and whatever follows on this node waits for it.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use async_trait::async_trait;
use terret_core::log::rows::{self, Packer};
use terret_core::log::{Record, SessionId, SessionInfo, StoreError, Writer};
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use crate::database::{PAUSE, Params};
use crate::store::Node;

const CLAIM: &str = "
    UPDATE terret_sessions SET driver = $2, token = $3
    WHERE id = $1 AND (driver = $2 OR NOT terret_is_alive(driver)) RETURNING 1";

const APPEND: &str = "
    WITH fence AS (
        UPDATE terret_sessions SET head = $4, stamp = $5, title = coalesce($6, title), updated = coalesce($7, updated)
        WHERE id = $1 AND token = $2 AND head = $3 RETURNING key
    )
    INSERT INTO terret_events (session, seq, at, cuts, body)
    SELECT key, added.* FROM fence, unnest($8::int8[], $9::int8[], $10::bytea[], $11::bytea[]) added
    ON CONFLICT (session, seq) DO UPDATE SET cuts = excluded.cuts, body = excluded.body RETURNING 1";

const CONFIRM: &str = "SELECT stamp = $3 FROM terret_sessions WHERE id = $1 AND token = $2";

const RELEASE: &str = "UPDATE terret_sessions SET driver = NULL, token = NULL WHERE id = $1 AND token = $2";

/// Locked while an append is under way.
pub(crate) type Pen = Arc<Mutex<Packer>>;

#[derive(Clone)]
struct Claim {
    node: Arc<Node>,
    id: SessionId,
    token: i64,
    pen: Pen,
}

pub(crate) struct PostgresWriter {
    claim: Claim,
    released: bool,
}

impl PostgresWriter {
    /// Fails with [`StoreError::Busy`] for a session that is not there, too.
    pub(crate) async fn claim(node: &Arc<Node>, id: &SessionId) -> Result<Self, StoreError> {
        let pen = match node.pens.lock().entry(id.clone()) {
            Entry::Occupied(_) => return Err(StoreError::Busy),
            Entry::Vacant(vacancy) => vacancy.insert(Pen::default()).clone(),
        };
        let claim = Claim { node: node.clone(), id: id.clone(), token: fastrand::i64(..), pen };
        let mut writer = Self { claim, released: false };
        to_the_end(async move {
            // After an error the claim is in doubt, and dropping the writer releases it.
            if writer.claim.take().await? {
                return Ok(writer);
            }
            writer.released = true;
            writer.claim.forget();
            Err(StoreError::Busy)
        })
        .await
    }
}

#[async_trait]
impl Writer for PostgresWriter {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let (claim, records) = (self.claim.clone(), records.to_vec());
        let mut pen = claim.pen.clone().lock_owned().await;
        to_the_end(async move {
            let mut packer = std::mem::take(&mut *pen);
            claim.append(&mut packer, &records).await.map(|()| *pen = packer)
        })
        .await
    }

    async fn release(mut self: Box<Self>) {
        self.released = true;
        // In an outage the caller goes on, and the task keeps trying.
        let _ = tokio::time::timeout(self.claim.node.presence.lease, tokio::spawn(self.claim.clone().release())).await;
    }
}

impl Drop for PostgresWriter {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.released, Handle::try_current()) {
            runtime.spawn(self.claim.clone().release());
        }
    }
}

impl Claim {
    async fn take(&self) -> Result<bool, StoreError> {
        let Node { database, presence, .. } = &*self.node;
        if !database.is_open() {
            // A query says why a database cannot be used, whereas waiting for the lock only times out.
            database.query("SELECT", &[]).await?;
        }
        presence.established(database.patience).await.map_err(|fault| database.explain(fault))?;
        Ok(!database.query(CLAIM, &[&self.id.0, &presence.id, &self.token]).await?.is_empty())
    }

    async fn append(&self, packer: &mut Packer, records: &[Record]) -> Result<(), StoreError> {
        let (Some(first), Some(last)) = (records.first(), records.last()) else { return Ok(()) };
        let (Node { database, presence, changes, .. }, id) = (&*self.node, &self.id.0);
        let (seqs, ats, cuts, bodies): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            packer.pack(records)?.into_iter().map(|row| (row.seq as i64, row.at as i64, row.cuts, row.body)).collect();
        let (title, updated) = SessionInfo::changes(records);
        let (title, updated) = (title.map(str::as_bytes), updated.map(|at| at as i64));
        let (before, head, stamp) = (first.seq as i64 - 1, last.seq as i64, fastrand::i64(..));

        let sent = Instant::now();
        let params: Params = &[id, &self.token, &before, &head, &stamp, &title, &updated, &seqs, &ats, &cuts, &bodies];
        let added = database.query(APPEND, params).await?;
        // With no row, an earlier try may have been stored. And after a long pause, the answer is too old to act on:
        // a call starts as soon as its event is stored.
        if added.is_empty() || sent.elapsed() > presence.lease / 2 {
            let claimed = database.query(CONFIRM, &[id, &self.token, &stamp]).await?;
            if !claimed.first().ok_or(StoreError::Fenced)?.get::<_, bool>(0) {
                return Err(rows::out_of_order());
            }
        }
        changes.appended(&self.id);
        Ok(())
    }

    /// It does not give up, as the claim would stand for as long as this node lives.
    async fn release(self) {
        let (database, _appended) = (&self.node.database, self.pen.lock().await);
        while database.is_open() && database.query(RELEASE, &[&self.id.0, &self.token]).await.is_err() {
            sleep(PAUSE * 10).await;
        }
        self.forget();
    }

    fn forget(&self) {
        self.node.pens.lock().remove(&self.id);
    }
}

async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, StoreError>> + Send + 'static,
) -> Result<T, StoreError> {
    tokio::spawn(work).await.map_err(|error| StoreError::Unavailable(error.to_string()))?
}
