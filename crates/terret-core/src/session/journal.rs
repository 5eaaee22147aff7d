use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::{Mutex, broadcast};

use super::Update;
use crate::log::{Conversation, Event, Record, Seq, SessionId, State, Store, StoreError, Writer, now};

/// A follower that falls further behind than this goes back to the store.
const FEED: usize = 128;

/// A session's log: the one place that writes it, folds it and announces it. Only what is stored is announced.
pub(super) struct Journal {
    id: SessionId,
    store: Arc<dyn Store>,
    state: RwLock<State>,
    /// The position of the newest stored record. The state is ahead of it by those that are staged.
    stored: AtomicU64,
    /// The log as it was read to open the session, until the first follower or append. It spares a replay the store.
    opening: parking_lot::Mutex<Vec<Record>>,
    pen: Mutex<Pen>,
    feed: broadcast::Sender<Update>,
}

#[derive(Default)]
struct Pen {
    writer: Weak<Held>,
    /// The newest records of the state, which the store has yet to take.
    staged: Vec<Record>,
    /// An append failed or was dropped, and the store may have taken it all the same.
    unsure: bool,
    /// The state cannot be carried forward, and must be folded from the start.
    refold: bool,
}

type Held = Mutex<Option<Box<dyn Writer>>>;

/// Keeps the store's writer for a whole turn.
pub(super) struct Claim(Arc<Held>);

impl Journal {
    pub(super) fn new(id: SessionId, store: Arc<dyn Store>, records: Vec<Record>) -> Self {
        let state = State::of(&records);
        let (stored, feed) = (state.head.into(), broadcast::Sender::new(FEED));
        Self { id, store, state: state.into(), stored, opening: records.into(), pen: Mutex::default(), feed }
    }

    pub(super) fn stored(&self) -> Seq {
        self.stored.load(Ordering::Acquire)
    }

    pub(super) fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read()
    }

    pub(super) async fn read(&self, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.store.read(&self.id, after, limit).await
    }

    pub(super) fn take_opening(&self) -> Vec<Record> {
        std::mem::take(&mut self.opening.lock())
    }

    pub(super) async fn changed_elsewhere(&self) {
        self.store.changed(&self.id).await;
    }

    pub(super) fn subscribe(&self) -> broadcast::Receiver<Update> {
        self.feed.subscribe()
    }

    pub(super) fn show(&self, update: Update) {
        // It fails only when nobody follows.
        let _ = self.feed.send(update);
    }

    pub(super) fn shed(&self) {
        if let Ok(mut pen) = self.pen.try_lock()
            && pen.staged.is_empty()
        {
            pen.refold = true;
            self.take_opening();
            self.state.write().conversation = Conversation::default();
        }
    }

    pub(super) async fn refresh(&self) -> Result<(), StoreError> {
        self.catch_up(&mut *self.pen.lock().await).await
    }

    pub(super) async fn claim(&self) -> Result<Claim, StoreError> {
        self.claim_with(&mut *self.pen.lock().await).await
    }

    /// What is still staged is stored now, or else forgotten, as it would be in a crash.
    pub(super) async fn release(&self, claim: Claim) {
        let pen = &mut *self.pen.lock().await;
        if !pen.staged.is_empty() && (pen.unsure || self.write(pen, &claim.0, Vec::new()).await.is_err()) {
            self.unstage(pen);
        }
        pen.release(claim).await;
    }

    fn unstage(&self, pen: &mut Pen) {
        (pen.staged, pen.refold) = (Vec::new(), true);
        self.state.write().head = self.stored();
    }

    /// Stores the staged records and these events, and gives the records of the events.
    pub(super) async fn append(&self, events: Vec<Event>) -> Result<Vec<Arc<Record>>, StoreError> {
        self.append_with(&mut *self.pen.lock().await, events).await
    }

    /// Takes these into the state, for the next append to store. Says whether they are the first that wait for it.
    pub(super) async fn stage(&self, events: Vec<Event>) -> Result<(Vec<Arc<Record>>, bool), StoreError> {
        let mut pen = self.pen.lock().await;
        let rewinds = events.iter().any(|event| matches!(event, Event::Rewound { .. }));
        if pen.writer.strong_count() == 0 || pen.unsure || pen.refold || rewinds {
            return Ok((self.append_with(&mut pen, events).await?, false));
        }
        let (records, first) = (self.number(events), pen.staged.is_empty());
        let mut state = self.state.write();
        records.iter().for_each(|record| state.apply(record));
        pen.staged.extend_from_slice(&records);
        Ok((records.into_iter().map(Arc::new).collect(), first))
    }

    async fn append_with(&self, pen: &mut Pen, events: Vec<Event>) -> Result<Vec<Arc<Record>>, StoreError> {
        if events.is_empty() && pen.staged.is_empty() {
            return Ok(Vec::new());
        }
        if let Some(held) = pen.writer.upgrade() {
            return self.write(pen, &held, events).await;
        }
        let claim = self.claim_with(pen).await?;
        let written = self.write(pen, &claim.0, events).await;
        pen.release(claim).await;
        written
    }

    async fn claim_with(&self, pen: &mut Pen) -> Result<Claim, StoreError> {
        let held = Arc::new(Mutex::new(Some(self.store.claim(&self.id).await?)));
        self.catch_up(pen).await?;
        pen.writer = Arc::downgrade(&held);
        Ok(Claim(held))
    }

    async fn write(&self, pen: &mut Pen, held: &Held, events: Vec<Event>) -> Result<Vec<Arc<Record>>, StoreError> {
        if pen.unsure || pen.refold {
            self.catch_up(pen).await?;
        }
        let records = self.number(events);
        let all = if pen.staged.is_empty() { Cow::from(&records) } else { [&pen.staged, &records[..]].concat().into() };
        self.take_opening();
        pen.unsure = true;
        held.lock().await.as_mut().ok_or(StoreError::Fenced)?.append(&all).await?;
        self.stored.fetch_add(pen.staged.len() as Seq, Ordering::Release);
        pen.staged.drain(..).for_each(|record| self.show(Update::Logged(Arc::new(record))));
        self.take_in(pen, records).await
    }

    fn number(&self, events: Vec<Event>) -> Vec<Record> {
        let (at, next) = (now(), self.state().head + 1);
        (next..).zip(events).map(|(seq, event)| Record { seq, at, event }).collect()
    }

    async fn catch_up(&self, pen: &mut Pen) -> Result<(), StoreError> {
        let records = self.read(self.stored(), usize::MAX).await?;
        if !records.is_empty() && !pen.staged.is_empty() {
            // Either they were stored after all, or another process has taken their places.
            self.unstage(pen);
        }
        self.take_in(pen, records).await.map(drop)
    }

    async fn take_in(&self, pen: &mut Pen, records: Vec<Record>) -> Result<Vec<Arc<Record>>, StoreError> {
        pen.refold |= records.iter().any(|record| matches!(record.event, Event::Rewound { .. }));
        if pen.refold {
            let whole = self.read(0, usize::MAX).await?;
            *self.state.write() = State::of(&whole);
        } else {
            let mut state = self.state.write();
            records.iter().for_each(|record| state.apply(record));
        }
        (pen.unsure, pen.refold) = (false, false);
        self.stored.store(self.state().head - pen.staged.len() as Seq, Ordering::Release);
        let records: Vec<_> = records.into_iter().map(Arc::new).collect();
        records.iter().for_each(|record| self.show(Update::Logged(record.clone())));
        Ok(records)
    }
}

impl Pen {
    async fn release(&mut self, claim: Claim) {
        self.writer = Weak::new();
        if let Some(writer) = claim.0.lock().await.take() {
            writer.release().await;
        }
    }
}
