//! The [`Store`], as statements.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use terret_core::log::rows::{self, Page};
use terret_core::log::{Fork, ListQuery, Record, Seq, SessionId, SessionInfo, Store, StoreError, Writer};
use tokio_postgres::Row;

use crate::changes::Changes;
use crate::database::{Database, Params};
use crate::presence::Presence;
use crate::writer::{Pen, PostgresWriter};

const INFO: &str = "SELECT id, cwd, title, created, updated, parent, owner, fork_of, fork_at FROM terret_sessions";

/// Gives whether the session was added, or no row if its source is missing. A repeat knows its own stamp.
const CREATE: &str = "
    WITH source AS (SELECT key, least(head, $9) AS at FROM terret_sessions WHERE id = $8 FOR SHARE),
    start AS (SELECT * FROM source UNION ALL SELECT NULL, 0 WHERE $8 IS NULL),
    added AS (
        INSERT INTO terret_sessions AS old
            (id, cwd, title, created, updated, parent, owner, fork_of, fork_key, fork_at, head, stamp)
        SELECT $1, $2, $3, $4, $5, $6, $7, $8, key, at, at, $10 FROM start
        ON CONFLICT (id) DO UPDATE SET stamp = old.stamp WHERE old.stamp = excluded.stamp RETURNING 1
    )
    SELECT EXISTS (SELECT FROM added) FROM start";

/// Goes up a fork's sources to the log that holds the position `$2`. An empty page is one row of nulls.
const PAGE: &str = "
    WITH RECURSIVE line AS (
        SELECT key, fork_key, fork_at, NULL::int8 AS shared_until FROM terret_sessions WHERE id = $1
        UNION ALL
        SELECT source.key, source.fork_key, source.fork_at, least(line.shared_until, line.fork_at)
        FROM line JOIN terret_sessions source ON source.key = line.fork_key WHERE $2 <= line.fork_at
    )
    SELECT shared_until, page.* FROM line LEFT JOIN LATERAL (
        SELECT seq, at, cuts, body FROM terret_events
        WHERE session = line.key
            AND seq >= (SELECT coalesce(max(seq), 0) FROM terret_events WHERE session = line.key AND seq <= $2)
        ORDER BY seq LIMIT $3
    ) page ON true
    WHERE $2 > line.fork_at ORDER BY seq";

/// What one mounted row has.
pub(crate) struct Node {
    pub(crate) database: Database,
    pub(crate) presence: Presence,
    pub(crate) changes: Changes,
    /// The sessions that it has claimed.
    pub(crate) pens: Mutex<HashMap<SessionId, Pen>>,
}

pub(crate) struct PostgresStore(pub(crate) Arc<Node>);

impl PostgresStore {
    async fn page(&self, id: &SessionId, seq: Seq, count: usize) -> Result<Page, StoreError> {
        let found = self.0.database.query(PAGE, &[&id.0, &(seq as i64), &(count as i64)]).await?;
        let shared_until = number(found.first().ok_or(StoreError::NotFound)?, 0);
        let to_row = |row: &Row| {
            Some(rows::Row { seq: number(row, 1)?, at: number(row, 2)?, cuts: row.get(3), body: row.get(4) })
        };
        Ok(Page { rows: found.iter().filter_map(to_row).collect(), shared_until })
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn create(&self, info: &SessionInfo) -> Result<(), StoreError> {
        let params: Params = &[
            &info.id.0,
            &to_bytes(&info.cwd),
            &info.title.as_deref().map(str::as_bytes),
            &(info.created as i64),
            &(info.updated as i64),
            &info.parent.as_ref().map(|parent| &parent.0),
            &info.owner,
            &info.fork.as_ref().map(|fork| &fork.of.0),
            &info.fork.as_ref().map(|fork| signed(fork.at)),
            &fastrand::i64(..),
        ];
        let added = self.0.database.query(CREATE, params).await?.first().ok_or(StoreError::NotFound)?.get(0);
        if added { Ok(()) } else { Err(StoreError::Exists) }
    }

    async fn info(&self, id: &SessionId) -> Result<SessionInfo, StoreError> {
        let found = self.0.database.query(&format!("{INFO} WHERE id = $1"), &[&id.0]).await?;
        found.first().map(to_info).ok_or(StoreError::NotFound)
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<SessionInfo>, StoreError> {
        // A statement for each filter, so that each is planned with its own index.
        let cwd = if query.cwd.is_some() { "cwd = $1" } else { "$1::bytea IS NULL" };
        let owner = if query.owner.is_some() { "owner = $2" } else { "$2::text IS NULL" };
        let sql = format!(
            "{INFO} WHERE parent IS NULL AND id IS NOT NULL AND {cwd} AND {owner} AND (updated, id) < ($3, $4)
             ORDER BY updated DESC, id DESC LIMIT $5"
        );
        let (updated, id) = query.after.as_ref().map_or((u64::MAX, ""), |(updated, id)| (*updated, &id.0));
        let (cwd, limit) = (query.cwd.as_deref().map(to_bytes), query.limit.map(|limit| signed(limit as u64)));
        let found = self.0.database.query(&sql, &[&cwd, &query.owner, &signed(updated), &id, &limit]).await?;
        Ok(found.iter().map(to_info).collect())
    }

    async fn read(&self, id: &SessionId, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError> {
        // This is how a caller that gave up on an append learns what came of it.
        let pen = self.0.pens.lock().get(id).cloned();
        if let Some(pen) = pen {
            drop(pen.lock().await);
        }
        rows::read(after, limit, |seq, count| self.page(id, seq, count)).await
    }

    async fn claim(&self, id: &SessionId) -> Result<Box<dyn Writer>, StoreError> {
        match PostgresWriter::claim(&self.0, id).await {
            Err(StoreError::Busy) => self.info(id).await.and(Err(StoreError::Busy)),
            writer => Ok(Box::new(writer?)),
        }
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        let deleted = self.0.database.query("SELECT terret_delete($1)", &[&id.0]).await?;
        if deleted.iter().all(|row| row.get(0)) { Ok(()) } else { Err(StoreError::Busy) }
    }

    async fn changed(&self, id: &SessionId) {
        self.0.changes.wait(id).await;
    }
}

fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn number(row: &Row, column: usize) -> Option<u64> {
    row.get::<_, Option<i64>>(column).map(|number| number as u64)
}

/// Paths that are equal have the same bytes.
fn to_bytes(path: &Path) -> Vec<u8> {
    PathBuf::from_iter(path.components()).into_os_string().into_vec()
}

fn to_info(row: &Row) -> SessionInfo {
    let id = |column: usize| row.get::<_, Option<String>>(column).map(SessionId);
    SessionInfo {
        id: SessionId(row.get(0)),
        cwd: OsString::from_vec(row.get(1)).into(),
        title: row.get::<_, Option<&[u8]>>(2).map(|title| String::from_utf8_lossy(title).into()),
        created: number(row, 3).unwrap_or_default(),
        updated: number(row, 4).unwrap_or_default(),
        parent: id(5),
        owner: row.get(6),
        fork: id(7).zip(number(row, 8)).map(|(of, at)| Fork { of, at }),
    }
}
