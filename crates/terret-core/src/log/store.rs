use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Event, Record, Seq, now};

/// A session's id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SessionId(pub String);

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What a store knows of a session without reading its log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SessionInfo {
    /// Its id.
    pub id: SessionId,
    /// The folder that relative paths start at. It grants nothing: only the workspace does.
    pub cwd: PathBuf,
    /// The newest [`Event::Title`].
    pub title: Option<String>,
    /// When it was made, as [`now`] gives it.
    pub created: u64,
    /// When a turn last began or ended, or else when it was made.
    pub updated: u64,
    /// The session whose subagent this is.
    pub parent: Option<SessionId>,
    /// The log that this one continues.
    pub fork: Option<Fork>,
    /// The name of the token that it was made with, on a server.
    pub owner: Option<String>,
}

/// A fork's first events are another session's, by reference.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    /// The session that was forked.
    pub of: SessionId,
    /// The last event that the two share.
    pub at: Seq,
}

impl SessionInfo {
    /// A new session in this folder.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        let (id, created) = (SessionId(uuid::Uuid::now_v7().to_string()), now());
        Self { id, cwd: cwd.into(), title: None, created, updated: created, parent: None, fork: None, owner: None }
    }

    /// What appending these records changes here: the new `title`, and the new `updated`.
    pub fn changes(records: &[Record]) -> (Option<&str>, Option<u64>) {
        records.iter().fold((None, None), |(title, updated), record| match &record.event {
            Event::Title { title } => (Some(title), updated),
            Event::TurnStarted | Event::TurnEnded { .. } => (title, Some(record.at)),
            _ => (title, updated),
        })
    }
}

/// Which sessions to list. They come newest first by `(updated, id)`, and subagents' sessions never do.
#[derive(Debug, Clone, Default)]
pub struct ListQuery {
    /// Only those in this folder.
    pub cwd: Option<PathBuf>,
    /// Only those with this owner.
    pub owner: Option<String>,
    /// Only those that sort after this `(updated, id)`: the last of the previous page.
    pub after: Option<(u64, SessionId)>,
    /// At most this many.
    pub limit: Option<usize>,
}

/// A store's failure.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    /// There is no such session.
    #[error("there is no such session; `trt sessions list` shows the stored ones")]
    NotFound,
    /// A session with that id is already stored.
    #[error("a session with this id is already stored; remove it first")]
    Exists,
    /// Someone else holds the session's [`Writer`].
    #[error("another turn is driving this session, here or in another process; wait for it to end, or cancel it")]
    Busy,
    /// The writer's claim has passed to someone else.
    #[error("another process has taken over this session; continue it there, or prompt again")]
    Fenced,
    /// The store itself failed. The message gives the cause and the remedy.
    #[error("{0}")]
    Unavailable(String),
}

/// Where logs are kept. `testing::store_contract` checks an implementation.
#[async_trait]
pub trait Store: Send + Sync {
    /// Adds a session. Its log is empty, unless it is a fork.
    async fn create(&self, info: &SessionInfo) -> Result<(), StoreError>;

    /// One session.
    async fn info(&self, id: &SessionId) -> Result<SessionInfo, StoreError>;

    /// A page of sessions.
    async fn list(&self, query: &ListQuery) -> Result<Vec<SessionInfo>, StoreError>;

    /// Up to `limit` records that follow `after`, with no gap. It returns fewer only at the end of the log.
    async fn read(&self, id: &SessionId, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError>;

    /// Takes the sole right to append, across all processes, or fails at once with [`StoreError::Busy`].
    ///
    /// The right ends when the writer is released or dropped, or its process dies.
    async fn claim(&self, id: &SessionId) -> Result<Box<dyn Writer>, StoreError>;

    /// Removes a session and its subagents' sessions, unless it is claimed. Its forks keep their history.
    /// Removing one that is not there succeeds.
    async fn delete(&self, id: &SessionId) -> Result<(), StoreError>;

    /// Returns when another process may have appended to the session. Returning early is harmless.
    async fn changed(&self, _id: &SessionId) {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// The right to append to one session.
#[async_trait]
pub trait Writer: Send + Sync {
    /// Stores all of these records or none. They continue the log, and survive the process once this returns.
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError>;

    /// Gives up the right, so that a claim made after this returns succeeds.
    async fn release(self: Box<Self>) {}
}
