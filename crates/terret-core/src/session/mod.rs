//! A live session: its log, its own scope of the ctx, and the turn that drives it.

mod approval;
mod follow;
mod journal;
mod registry;
mod turn;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use approval::{ApprovalsOn, Approver, Question};
pub use follow::{Follower, Update};
use journal::Journal;
use parking_lot::Mutex;
pub use registry::{Opened, Sessions};
use tokio_util::sync::CancellationToken;
pub use turn::{Agent, Flow, Running, Step, Turn, TurnError};

use crate::kernel::{Ctx, Scope};
use crate::log::{Event, Record, Seq, SessionId, SessionInfo, State, StoreError};

/// A handle to an open session. Get one from [`Sessions`]; clones share it.
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    info: SessionInfo,
    scope: Scope,
    parent: Option<Session>,
    journal: Arc<Journal>,
    inbox: Mutex<Vec<Event>>,
    /// Held while a turn runs.
    turn: tokio::sync::Mutex<()>,
    closing: CancellationToken,
}

/// Emitted to observers after each append, and when events are staged.
pub struct Logged {
    /// The session that was appended to.
    pub session: Session,
    /// The new records.
    pub records: Vec<Arc<Record>>,
}

impl Session {
    /// The session's id.
    pub fn id(&self) -> &SessionId {
        &self.0.info.id
    }

    /// The session as the store described it when it was opened.
    pub fn info(&self) -> &SessionInfo {
        &self.0.info
    }

    /// The folder that relative paths start at.
    pub fn cwd(&self) -> &Path {
        &self.0.info.cwd
    }

    /// Makes a path that the model gave absolute, `~` included. This checks nothing: [`Fs`](crate::seam::Fs) does.
    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        self.ctx().host().expand(if path.starts_with("~") { path.into() } else { self.cwd().join(path) })
    }

    /// The session's scope: all that the rows registered, and what was added for this session or its parents.
    pub fn ctx(&self) -> &Ctx {
        self.0.scope.ctx()
    }

    /// The session whose subagent this is.
    pub fn parent(&self) -> Option<&Session> {
        self.0.parent.as_ref()
    }

    /// This session, then its parent, and so on up.
    pub fn lineage(&self) -> impl Iterator<Item = &Session> {
        std::iter::successors(Some(self), |session| session.parent())
    }

    /// The session that the user talks to. Its mode, rules and sandbox hold for all of its subagents.
    pub fn root(&self) -> &Session {
        self.lineage().last().unwrap_or(self)
    }

    /// Looks at the state. Appends wait meanwhile, so take what is needed and no more.
    pub fn state<R>(&self, look: impl FnOnce(&State) -> R) -> R {
        look(&self.0.journal.state())
    }

    /// The position of the newest event that is stored, and so the last that a follower is sure to be given.
    pub fn head(&self) -> Seq {
        self.0.journal.stored()
    }

    /// One of the session's settings, or else that of its nearest parent.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.lineage().find_map(|session| session.state(|state| state.settings.get(key).cloned()))
    }

    /// Redacts these events, stores them together, and only then shows them. Returns the last one's position.
    ///
    /// It fails with [`StoreError::Busy`] while another process drives the session.
    pub async fn append(&self, events: impl IntoIterator<Item = Event>) -> Result<Seq, StoreError> {
        let events = self.redacted(events);
        if events.is_empty() {
            return Ok(self.head());
        }
        let records = self.0.journal.append(events).await?;
        Ok(self.announce(records))
    }

    /// Like [`append`](Self::append), for events that need not be stored before the next line runs, as no side effect
    /// depends on them.
    ///
    /// During a turn they enter the state at once. They are stored, and then shown, with the next append, or as soon as
    /// the turn waits for anything. So a step costs the store two writes, not five.
    pub async fn stage(&self, events: impl IntoIterator<Item = Event>) -> Result<(), StoreError> {
        let events = self.redacted(events);
        if events.is_empty() {
            return Ok(());
        }
        let (records, first) = self.0.journal.stage(events).await?;
        if first {
            let session = self.clone();
            self.ctx().spawn(async move {
                // A call that the turn has just spawned goes first, and takes them along.
                tokio::task::yield_now().await;
                // If this fails they stay staged, and the next append reports why.
                let _ = session.flush().await;
            });
        }
        self.announce(records);
        Ok(())
    }

    /// Returns once all that was staged is stored.
    pub async fn flush(&self) -> Result<(), StoreError> {
        self.0.journal.append(Vec::new()).await.map(drop)
    }

    fn redacted(&self, events: impl IntoIterator<Item = Event>) -> Vec<Event> {
        events.into_iter().filter_map(|event| self.ctx().redact_event(event)).collect()
    }

    fn announce(&self, records: Vec<Arc<Record>>) -> Seq {
        let head = records.last().map_or_else(|| self.head(), |record| record.seq);
        self.ctx().emit(&Logged { session: self.clone(), records });
        head
    }

    /// [`append`](Self::append) for one event.
    pub async fn log(&self, event: Event) -> Result<Seq, StoreError> {
        self.append([event]).await
    }

    /// The whole log, from the store.
    pub async fn records(&self) -> Result<Vec<Record>, StoreError> {
        self.flush().await?;
        self.0.journal.read(0, usize::MAX).await
    }

    /// Follows the session from just after the event `after`; 0 replays it all.
    pub fn follow(&self, after: Seq) -> Follower {
        Follower::new(self.0.journal.clone(), after)
    }

    /// Leaves an event, usually [`Event::User`] or [`Event::Context`], for the loop to log before its next step.
    /// A running turn does not end while the inbox holds anything.
    pub fn post(&self, event: Event) {
        self.0.inbox.lock().push(event);
    }

    /// Empties the inbox.
    pub fn take_inbox(&self) -> Vec<Event> {
        std::mem::take(&mut self.0.inbox.lock())
    }

    /// Whether this process is running a turn of this session.
    pub fn is_running(&self) -> bool {
        self.0.turn.try_lock().is_err()
    }

    /// Lets go of the conversation while no turn runs. The next turn reads it back from the store.
    pub fn rest(&self) {
        if let Ok(_idle) = self.0.turn.try_lock() {
            self.0.journal.shed();
        }
    }

    pub(crate) fn show(&self, update: Update) {
        self.0.journal.show(update);
    }
}
