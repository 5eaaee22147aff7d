use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::broadcast;

use super::Journal;
use crate::log::{CallId, Record, Seq, StoreError};

/// How many records a follower that is behind reads at a time.
const PAGE: usize = 256;

/// What a follower is given.
#[derive(Debug, Clone)]
pub enum Update {
    /// The next record of the log.
    Logged(Arc<Record>),
    /// More output of a running call. It is not logged, and a follower that is behind misses it.
    Live {
        /// The call.
        call: CallId,
        /// The new output, redacted.
        text: Arc<str>,
        /// The log's head when it was made.
        after: Seq,
    },
}

/// A cursor into a session's log. It gives each record once and in order, and however slow it is, it stalls nobody.
pub struct Follower {
    journal: Arc<Journal>,
    feed: broadcast::Receiver<Update>,
    seen: Seq,
    page: VecDeque<Record>,
    behind: bool,
    everywhere: bool,
}

impl Follower {
    pub(super) fn new(journal: Arc<Journal>, seen: Seq) -> Self {
        let feed = journal.subscribe();
        let behind = seen < journal.stored();
        let page = Some(journal.take_opening()).filter(|_| seen == 0).unwrap_or_default().into();
        Self { journal, feed, seen, page, behind, everywhere: false }
    }

    /// Also wakes for what other processes append. Without this, their records come when this one next writes.
    pub fn across_processes(self) -> Self {
        Self { everywhere: true, behind: true, ..self }
    }

    /// The position of the last record given.
    pub fn seen(&self) -> Seq {
        self.seen
    }

    /// Waits for the next update. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Update, StoreError> {
        loop {
            if let Some(record) = self.page.pop_front() {
                self.seen = record.seq;
                return Ok(Update::Logged(Arc::new(record)));
            }
            if self.behind {
                self.page = self.journal.read(self.seen, PAGE).await?.into();
                self.behind = self.page.len() == PAGE;
                continue;
            }
            let fed = tokio::select! {
                biased;
                fed = self.feed.recv() => fed.ok(),
                () = self.journal.changed_elsewhere(), if self.everywhere => None,
            };
            match fed {
                Some(Update::Logged(record)) if record.seq == self.seen + 1 => {
                    self.seen = record.seq;
                    return Ok(Update::Logged(record));
                }
                Some(Update::Logged(record)) => self.behind = record.seq > self.seen,
                Some(live @ Update::Live { after, .. }) if after >= self.seen => return Ok(live),
                Some(Update::Live { .. }) => {}
                None => self.behind = true,
            }
        }
    }

    /// The next update, or none once the record at `seq` has been given.
    pub async fn next_until(&mut self, seq: Seq) -> Result<Option<Update>, StoreError> {
        if self.seen >= seq { Ok(None) } else { self.next().await.map(Some) }
    }
}
