//! The `sessions` table.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Row, params};
use terret_core::log::{Fork, ListQuery, Record, Seq, SessionId, SessionInfo, StoreError};

use super::claims::Claims;
use super::events;
use super::fault::Result;

const INFO: &str = "SELECT id, cwd, title, created, updated, parent, owner, fork_of, fork_at FROM sessions";

/// Where a session's events are: its own follow the first `fork_at` of the session `fork_key`.
#[derive(Clone, Copy)]
pub(super) struct Log {
    pub(super) key: i64,
    pub(super) fork_key: Option<i64>,
    pub(super) fork_at: Seq,
}

pub(super) fn log(db: &Connection, id: &SessionId) -> Result<Log> {
    let mut select = db.prepare_cached("SELECT key, fork_key, fork_at FROM sessions WHERE id = ?")?;
    Ok(select.query_one([&id.0], to_log).optional()?.ok_or(StoreError::NotFound)?)
}

/// The log that the session `fork` continues. A source is older than its forks, so not even damage makes a cycle.
pub(super) fn source(db: &Connection, fork: i64, source: i64) -> Result<Log> {
    let mut select = db.prepare_cached("SELECT key, fork_key, fork_at FROM sessions WHERE key = ? AND key < ?")?;
    Ok(select.query_one([source, fork], to_log)?)
}

pub(super) fn create(db: &Connection, info: &SessionInfo) -> Result<()> {
    let (fork_key, fork_at) = match &info.fork {
        Some(fork) => {
            let source = log(db, &fork.of)?;
            (Some(source.key), fork.at.min(events::head(db, source)?))
        }
        None => (None, 0),
    };
    let mut insert = db.prepare_cached(
        "INSERT INTO sessions (id, cwd, title, created, updated, parent, owner, fork_of, fork_key, fork_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
    )?;
    let added = insert.execute(params![
        info.id.0,
        to_bytes(&info.cwd),
        info.title,
        info.created as i64,
        info.updated as i64,
        info.parent.as_ref().map(|parent| &parent.0),
        info.owner,
        info.fork.as_ref().map(|fork| &fork.of.0),
        fork_key,
        fork_at as i64,
    ])?;
    if added == 0 { Err(StoreError::Exists.into()) } else { Ok(()) }
}

pub(super) fn info(db: &Connection, id: &SessionId) -> Result<SessionInfo> {
    let mut select = db.prepare_cached(&format!("{INFO} WHERE id = ?"))?;
    Ok(select.query_one([&id.0], to_info).optional()?.ok_or(StoreError::NotFound)?)
}

pub(super) fn list(db: &Connection, query: &ListQuery) -> Result<Vec<SessionInfo>> {
    // A statement for each filter, so that each is planned with its own index.
    let cwd = if query.cwd.is_some() { "cwd = ?1" } else { "?1 IS NULL" };
    let owner = if query.owner.is_some() { "owner = ?2" } else { "?2 IS NULL" };
    let mut select = db.prepare_cached(&format!(
        "{INFO} WHERE parent IS NULL AND id IS NOT NULL AND {cwd} AND {owner} AND (updated, id) < (?3, ?4)
         ORDER BY updated DESC, id DESC"
    ))?;
    let (updated, id) = query.after.as_ref().map_or((u64::MAX, ""), |(updated, id)| (*updated, &id.0));
    let filter =
        params![query.cwd.as_deref().map(to_bytes), query.owner, i64::try_from(updated).unwrap_or(i64::MAX), id];
    Ok(select.query_map(filter, to_info)?.take(query.limit.unwrap_or(usize::MAX)).collect::<rusqlite::Result<_>>()?)
}

/// Takes note of what `records` change.
pub(super) fn update(db: &Connection, key: i64, records: &[Record]) -> Result<()> {
    let (title, updated) = SessionInfo::changes(records);
    if let Some(title) = title {
        db.prepare_cached("UPDATE sessions SET title = ? WHERE key = ?")?.execute((title, key))?;
    }
    if let Some(updated) = updated {
        db.prepare_cached("UPDATE sessions SET updated = ? WHERE key = ?")?.execute([updated as i64, key])?;
    }
    Ok(())
}

pub(super) fn delete(db: &Connection, claims: &Arc<Claims>, id: &SessionId) -> Result<()> {
    let mut children = db.prepare_cached("SELECT id FROM sessions WHERE parent = ?")?;
    let mut bury =
        db.prepare_cached("UPDATE sessions SET id = NULL, cwd = NULL, title = NULL, parent = NULL WHERE key = ?")?;
    let mut doomed = vec![id.clone()];
    while let Some(id) = doomed.pop() {
        let log = log(db, &id)?;
        let _idle = claims.take(log.key)?;
        bury.execute([log.key])?;
        collect(db, log)?;
        for child in children.query_map([&id.0], |row| row.get(0))? {
            doomed.push(SessionId(child?));
        }
    }
    Ok(())
}

/// Removes all of a deleted session that no fork needs, and then does the same for the deleted sources above it.
fn collect(db: &Connection, mut log: Log) -> Result<()> {
    let mut is_deleted = db.prepare_cached("SELECT 1 FROM sessions WHERE key = ? AND id IS NULL")?;
    let mut last_shared = db.prepare_cached("SELECT max(fork_at) FROM sessions WHERE fork_key = ?")?;
    while is_deleted.exists([log.key])? {
        let needed: Option<i64> = last_shared.query_one([log.key], |row| row.get(0))?;
        events::truncate(db, log.key, needed.unwrap_or(0) as Seq)?;
        if needed.is_none() {
            db.prepare_cached("DELETE FROM sessions WHERE key = ?")?.execute([log.key])?;
        }
        let Some(above) = log.fork_key else { break };
        log = source(db, log.key, above)?;
    }
    Ok(())
}

/// Paths that are equal have the same bytes.
fn to_bytes(path: &Path) -> Vec<u8> {
    PathBuf::from_iter(path.components()).into_os_string().into_vec()
}

fn to_log(row: &Row) -> rusqlite::Result<Log> {
    Ok(Log { key: row.get(0)?, fork_key: row.get(1)?, fork_at: row.get::<_, i64>(2)? as Seq })
}

fn to_info(row: &Row) -> rusqlite::Result<SessionInfo> {
    let number = |column| row.get::<_, i64>(column).map(|number| number as u64);
    let id = |column| row.get::<_, Option<String>>(column).map(|id| id.map(SessionId));
    Ok(SessionInfo {
        id: SessionId(row.get(0)?),
        cwd: OsString::from_vec(row.get(1)?).into(),
        title: row.get(2)?,
        created: number(3)?,
        updated: number(4)?,
        parent: id(5)?,
        owner: row.get(6)?,
        fork: id(7)?.zip(Some(number(8)?)).map(|(of, at)| Fork { of, at }),
    })
}
