//! Sessions as JSON Lines: for each, a header and then one line for each of its records.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use terret_core::kernel::BoxError;
use terret_core::log::{Event, Record, SessionId, SessionInfo, Store, StoreError, Writer};

use super::say;

const FORMAT: u32 = 1;
/// Far above the largest event, which is a prompt of 32 MiB.
const LONGEST_LINE: u64 = 128 << 20;
/// Records are stored when they come to this many bytes, so a long session is never in memory whole.
const BATCH: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "session")]
struct Header {
    format: u32,
    /// How many records follow, so that a file which was cut short is noticed.
    events: u64,
    #[serde(flatten)]
    info: SessionInfo,
}

pub(super) fn render(info: SessionInfo, records: &[Record]) -> serde_json::Result<String> {
    let header = serde_json::to_string(&Header { format: FORMAT, events: records.len() as u64, info });
    [header].into_iter().chain(records.iter().map(serde_json::to_string)).map(|line| Ok(line? + "\n")).collect()
}

/// The sessions of this one's own subagents. Those that a fork's log names belong to its source.
pub(super) async fn subagents(
    store: &dyn Store,
    parent: &SessionInfo,
    records: &[Record],
) -> Result<Vec<SessionInfo>, StoreError> {
    let mut found = Vec::new();
    for record in records {
        let Event::Subagent { session, .. } = &record.event else { continue };
        match store.info(session).await {
            Ok(info) if info.parent.as_ref() == Some(&parent.id) && info.id != parent.id && !found.contains(&info) => {
                found.push(info);
            }
            Ok(_) | Err(StoreError::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// Adds all of the file's sessions, or none.
pub(super) async fn import(store: &dyn Store, file: Option<PathBuf>) -> Result<(), BoxError> {
    let (name, input): (_, Box<dyn BufRead>) = match file.filter(|path| path != "-") {
        Some(path) => {
            let file = File::open(&path).map_err(|error| format!("{} cannot be read: {error}", path.display()))?;
            (path.display().to_string(), Box::new(BufReader::new(file)))
        }
        None => ("stdin".into(), Box::new(io::stdin().lock())),
    };
    let (mut lines, mut added) = (Lines { input, number: 0, bytes: 0 }, Vec::new());
    if let Err(error) = add_all(store, &mut lines, &mut added).await {
        for info in added {
            store.delete(&info.id).await.map_err(|_| format!("{error}; `{}` is left half imported", info.id))?;
        }
        return Err(format!("{name}, line {}: {error}. Nothing was imported", lines.number).into());
    }
    if added.is_empty() {
        return Err(format!("{name} is empty; `trt sessions export` writes what this reads").into());
    }
    added.iter().filter(|info| info.parent.is_none()).try_for_each(|info| say(&info.id.0))
}

async fn add_all(store: &dyn Store, lines: &mut Lines, added: &mut Vec<SessionInfo>) -> Result<(), BoxError> {
    while let Some(Header { format, events, info }) = lines.next("the header of a JSON Lines export")? {
        if format > FORMAT {
            return Err(format!("this export has format {format}, which is newer than {FORMAT}; upgrade Terret").into());
        }
        check_id(&info.id)?;
        // An export holds a fork's whole log, and a subagent without its parent stands alone.
        let parent = info.parent.filter(|parent| added.iter().rev().any(|earlier| earlier.id == *parent));
        let info = SessionInfo { fork: None, parent, ..info };
        store.create(&info).await.map_err(|error| format!("`{}`: {error}", info.id))?;
        added.push(info.clone());
        let mut writer = store.claim(&info.id).await?;
        let appended = lines.copy(events, &mut *writer).await;
        writer.release().await;
        appended?;
    }
    Ok(())
}

/// Rows name files and containers after a session.
fn check_id(SessionId(id): &SessionId) -> Result<(), String> {
    let plain =
        (1..=64).contains(&id.len()) && id.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
    if plain { Ok(()) } else { Err("a session's id is 1 to 64 letters, digits and hyphens".into()) }
}

struct Lines {
    input: Box<dyn BufRead>,
    number: usize,
    /// How much has been read since the last batch.
    bytes: usize,
}

impl Lines {
    fn next<T: DeserializeOwned>(&mut self, expected: &str) -> Result<Option<T>, BoxError> {
        loop {
            let mut line = String::new();
            self.number += 1;
            match self.input.by_ref().take(LONGEST_LINE).read_line(&mut line)? {
                0 => {
                    self.number -= 1;
                    return Ok(None);
                }
                length if length as u64 == LONGEST_LINE => return Err("this line is longer than 128 MiB".into()),
                length => self.bytes += length,
            }
            let line = line.trim_start_matches('\u{feff}').trim();
            if !line.is_empty() {
                return Ok(Some(
                    serde_json::from_str(line).map_err(|error| format!("this is not {expected} ({error})"))?,
                ));
            }
        }
    }

    async fn copy(&mut self, count: u64, writer: &mut dyn Writer) -> Result<(), BoxError> {
        let mut batch = Vec::new();
        for seq in 1..=count {
            batch.push(match self.next::<Record>("an event")? {
                Some(record) if record.seq == seq => record,
                Some(record) => return Err(format!("event {} is where event {seq} should be", record.seq).into()),
                None => return Err(format!("the file is cut short, before event {seq} of {count}").into()),
            });
            if self.bytes > BATCH || seq == count {
                writer.append(&std::mem::take(&mut batch)).await?;
                self.bytes = 0;
            }
        }
        Ok(())
    }
}
