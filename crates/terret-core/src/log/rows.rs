//! How a database keeps a log: as [`Row`]s that grow with the content, however small the pieces it came in.
//!
//! A row is one event as JSON, or a run of neighbouring deltas as their text and the places to cut it. A [`Packer`]
//! makes rows, and [`read`] turns them back into exactly the records that were appended.

use super::{Event, Level, Record, Seq, StoreError};

/// A run is rewritten for each delta that joins it, so it stops growing at this many bytes.
const LONGEST_RUN: usize = 900;
/// The most rows that are fetched at a time.
const PAGE: u64 = 1024;
/// Notices stand in for this many missing events in a row. More than that is not a log any longer.
const WIDEST_GAP: u64 = 10_000;

/// A cut is a varint of the delta's length, shifted past these two flags.
const THOUGHT: u64 = 1;
/// A second varint follows: the milliseconds since the delta before.
const LATER: u64 = 2;

/// One event, or a run of [`Event::Text`] and [`Event::Thought`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Row {
    /// The position of its first event.
    pub seq: Seq,
    /// When its first event was logged.
    pub at: u64,
    /// UTF-8: the event as JSON, or the text of the run.
    pub body: Vec<u8>,
    /// For a run, the length, kind and time of each delta.
    pub cuts: Option<Vec<u8>>,
}

/// Turns the records of one writer into rows.
#[derive(Debug, Clone, Default)]
pub struct Packer {
    /// The newest row if it is a run, and the position and time of its last delta.
    run: Option<(Row, Seq, u64)>,
}

impl Packer {
    /// The rows that hold `records`. If the first begins before them, it replaces the stored row at its position.
    ///
    /// Unless the rows are then stored, go on with a new packer.
    pub fn pack(&mut self, records: &[Record]) -> Result<Vec<Row>, StoreError> {
        if records.windows(2).any(|pair| pair[1].seq != pair[0].seq + 1) {
            return Err(out_of_order());
        }
        let mut rows: Vec<Row> = Vec::new();
        for Record { seq, at, event } in records {
            let row = match event {
                Event::Text { text } => self.extend(*seq, *at, text, 0),
                Event::Thought { text } => self.extend(*seq, *at, text, THOUGHT),
                _ => {
                    let refuse = |error| StoreError::Unavailable(format!("an event cannot be stored: {error}"));
                    Row { seq: *seq, at: *at, body: serde_json::to_vec(event).map_err(refuse)?, cuts: None }
                }
            };
            rows.pop_if(|shorter| shorter.seq == row.seq);
            rows.push(row);
        }
        Ok(rows)
    }

    fn extend(&mut self, seq: Seq, at: u64, text: &str, kind: u64) -> Row {
        let open = self.run.take().filter(|(row, last, then)| {
            let size = row.body.len() + row.cuts.as_ref().map_or(0, Vec::len);
            last + 1 == seq && *then <= at && size + text.len() <= LONGEST_RUN
        });
        let (mut row, _, then) = open.unwrap_or((Row { seq, at, body: Vec::new(), cuts: None }, seq, at));
        let cuts = row.cuts.get_or_insert_default();
        put_varint(cuts, (text.len() as u64) << 2 | kind | if at > then { LATER } else { 0 });
        if at > then {
            put_varint(cuts, at - then);
        }
        row.body.extend_from_slice(text.as_bytes());
        self.run.insert((row, seq, at)).0.clone()
    }
}

/// The error for records that do not continue their log.
pub fn out_of_order() -> StoreError {
    StoreError::Unavailable("these events do not continue the session's log, and were not stored".into())
}

impl Row {
    /// Its records: at least one. A notice stands in for an event that cannot be decoded.
    pub fn records(&self) -> Vec<Record> {
        let (seq, at) = (self.seq, self.at);
        let mut records = match &self.cuts {
            Some(cuts) => self.deltas(cuts).collect(),
            None => Vec::from_iter(serde_json::from_slice(&self.body).map(|event| Record { seq, at, event })),
        };
        if records.is_empty() {
            records.push(unreadable(seq, at));
        }
        records
    }

    fn deltas(&self, mut cuts: &[u8]) -> impl Iterator<Item = Record> {
        let (mut body, mut at) = (&self.body[..], self.at);
        (self.seq..).map_while(move |seq| {
            let cut = take_varint(&mut cuts)?;
            if cut & LATER != 0 {
                at = at.saturating_add(take_varint(&mut cuts)?);
            }
            let text = simdutf8::basic::from_utf8(body.split_off(..(cut >> 2) as usize)?).ok()?.to_owned();
            Some(Record {
                seq,
                at,
                event: if cut & THOUGHT == 0 { Event::Text { text } } else { Event::Thought { text } },
            })
        })
    }
}

/// Neighbouring rows of one stored log.
pub struct Page {
    /// The rows, in order.
    pub rows: Vec<Row>,
    /// If they are those of a fork's source, the last position that the fork shares.
    pub shared_until: Option<Seq>,
}

/// Does the work of [`Store::read`](super::Store::read).
///
/// `fetch(seq, count)` finds the log that holds the position `seq`, which for a fork may be a source's, and gives up
/// to `count` of its rows, from the last one that begins at or before `seq`.
pub async fn read<F>(after: Seq, limit: usize, fetch: impl Fn(Seq, usize) -> F) -> Result<Vec<Record>, StoreError>
where
    F: Future<Output = Result<Page, StoreError>>,
{
    let last = after.saturating_add(limit as u64);
    let mut records = Vec::new();
    loop {
        let head = after + records.len() as u64;
        // One more, as the first row may end before the position that is wanted.
        let count = (last - head).min(PAGE) as usize + 1;
        let Page { rows, shared_until } = fetch(head.saturating_add(1).min(i64::MAX as u64), count).await?;
        let until = shared_until.map_or(last, |shared| shared.min(last));
        for record in rows.iter().flat_map(Row::records) {
            fill_gap(&mut records, after, record.seq.saturating_sub(1).min(until))?;
            if record.seq > until {
                break;
            } else if record.seq > after + records.len() as u64 {
                records.push(record);
            }
        }
        match shared_until {
            _ if rows.len() == count => tokio::task::yield_now().await,
            Some(_) => fill_gap(&mut records, after, until)?,
            None => return Ok(records),
        }
        if after + records.len() as u64 == last {
            return Ok(records);
        }
    }
}

/// Makes `records`, which follow `after`, reach the position `until`.
fn fill_gap(records: &mut Vec<Record>, after: Seq, until: Seq) -> Result<(), StoreError> {
    let (head, at) = (after + records.len() as u64, records.last().map_or(0, |record| record.at));
    if until.saturating_sub(head) > WIDEST_GAP {
        let lost =
            format!("the store is damaged: this session lacks its events after {head}; restore it from a backup");
        return Err(StoreError::Unavailable(lost));
    }
    records.extend((head..until).map(|before| unreadable(before + 1, at)));
    Ok(())
}

fn unreadable(seq: Seq, at: u64) -> Record {
    let text = format!("Event {seq} was skipped: it is damaged, or a newer Terret wrote it.");
    Record { seq, at, event: Event::notice(Level::Warning, text) }
}

fn put_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let last = bytes.iter().position(|byte| *byte < 0x80)?;
    Some(bytes.split_off(..=last)?.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}
