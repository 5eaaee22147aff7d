//! The `events` and `shared` tables.

use std::hash::{DefaultHasher, Hasher};

use rusqlite::{Connection, params};
use terret_core::log::rows::{Page, Row};
use terret_core::log::{Event, Record, Seq, StoreError};

use super::fault::Result;
use super::sessions::{self, Log};

/// The last position that a log can have.
const LAST: Seq = u32::MAX as Seq;
/// A shorter body is not worth sharing.
const SHORTEST_SHARED: usize = 512;

fn place(key: i64, seq: Seq) -> i64 {
    key << 32 | seq.min(LAST) as i64
}

/// Stores the `rows` that hold `records`.
pub(super) fn append(db: &Connection, key: i64, records: &[Record], rows: &[Row]) -> Result<()> {
    let mut put = db.prepare_cached(
        "INSERT INTO events (place, at, shared, cuts, body) VALUES (?, ?, ?, ?, CAST(? AS TEXT))
         ON CONFLICT DO UPDATE SET cuts = excluded.cuts, body = excluded.body WHERE ?",
    )?;
    for row in rows {
        let first = row.seq.checked_sub(records[0].seq).map(|index| &records[index as usize].event);
        let common = matches!(first, Some(Event::Preamble(_) | Event::Context { .. }));
        let shared = if common && row.body.len() >= SHORTEST_SHARED { share(db, &row.body)? } else { None };
        let (body, grows_a_run) = (shared.is_none().then_some(&row.body), first.is_none());
        if put.execute(params![place(key, row.seq), row.at as i64, shared, row.cuts, body, grows_a_run])? == 0 {
            return Err(StoreError::Fenced.into());
        }
    }
    Ok(())
}

/// The key of `body` in `shared`, unless another body has its hash.
fn share(db: &Connection, body: &[u8]) -> Result<Option<i64>> {
    let mut hasher = DefaultHasher::new();
    hasher.write(body);
    let entry = (hasher.finish() as i64, body);
    db.prepare_cached("INSERT OR IGNORE INTO shared VALUES (?, CAST(? AS TEXT))")?.execute(entry)?;
    let same = db.prepare_cached("SELECT 1 FROM shared WHERE key = ? AND body = CAST(? AS TEXT)")?.exists(entry)?;
    Ok(same.then_some(entry.0))
}

/// See [`terret_core::log::rows::read`].
pub(super) fn page(db: &Connection, mut log: Log, seq: Seq, count: usize) -> Result<Page> {
    let mut shared_until = None;
    while let Some(source) = log.fork_key.filter(|_| seq <= log.fork_at) {
        shared_until = Some(log.fork_at.min(shared_until.unwrap_or(LAST)));
        log = sessions::source(db, log.key, source)?;
    }
    let mut select = db.prepare_cached(
        "SELECT place, at, cuts, coalesce(body, (SELECT body FROM shared WHERE key = shared)) FROM events
         WHERE place BETWEEN coalesce((SELECT max(place) FROM events WHERE place BETWEEN ?1 AND ?2), ?1) AND ?3
         ORDER BY place",
    )?;
    let rows = select.query_map([place(log.key, 0), place(log.key, seq), place(log.key, LAST)], |row| {
        let bytes = |column| Some(row.get_ref(column).ok()?.as_bytes().ok()?.to_vec());
        let (seq, at) = (row.get::<_, i64>(0)? as Seq & LAST, row.get::<_, i64>(1).unwrap_or_default() as u64);
        Ok(Row { seq, at, cuts: bytes(2), body: bytes(3).unwrap_or_default() })
    })?;
    Ok(Page { rows: rows.take(count).collect::<rusqlite::Result<_>>()?, shared_until })
}

/// The position of the log's newest event.
pub(super) fn head(db: &Connection, log: Log) -> Result<Seq> {
    let newest = page(db, log, LAST, 1)?.rows.pop().and_then(|row| row.records().pop());
    Ok(newest.map_or(log.fork_at, |record| record.seq))
}

/// Removes the rows that begin after the position `kept`.
pub(super) fn truncate(db: &Connection, key: i64, kept: Seq) -> Result<()> {
    db.prepare_cached("DELETE FROM events WHERE place > ? AND place <= ?")?
        .execute([place(key, kept), place(key, LAST)])?;
    Ok(())
}
