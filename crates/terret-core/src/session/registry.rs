use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Journal, Session, Shared};
use crate::kernel::Ctx;
use crate::log::{Fork, Record, SessionId, SessionInfo, Store, StoreError};

/// The service that opens and closes sessions. A session stays open until it is closed, or Terret shuts down.
pub struct Sessions {
    ctx: Ctx,
    store: Arc<dyn Store>,
    open: Mutex<HashMap<SessionId, Session>>,
}

/// Emitted to observers when a session opens, so that a row can add to its scope.
pub struct Opened(pub Session);

impl Sessions {
    /// Sessions that are kept in `store`, and work in children of `ctx`.
    pub fn new(ctx: Ctx, store: Arc<dyn Store>) -> Self {
        Self { ctx, store, open: Mutex::default() }
    }

    /// The store, for listing and for reading a log without opening it.
    pub fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    /// Makes a session, and opens it.
    pub async fn create(&self, info: SessionInfo) -> Result<Session, StoreError> {
        self.store.create(&info).await?;
        Ok(self.admit(info, None, Vec::new()))
    }

    /// Makes a subagent's session. It works in a child of its parent's scope, with an empty log.
    pub async fn create_child(&self, parent: &Session) -> Result<Session, StoreError> {
        let (id, owner) = (parent.id().clone(), parent.info().owner.clone());
        let info = SessionInfo { parent: Some(id), owner, ..SessionInfo::new(parent.cwd()) };
        self.store.create(&info).await?;
        Ok(self.admit(info, Some(parent.clone()), Vec::new()))
    }

    /// Makes a session that continues `source` from its newest event, and opens it.
    pub async fn fork(&self, source: &Session, info: SessionInfo) -> Result<Session, StoreError> {
        source.0.journal.refresh().await?;
        // A running turn is left out: its calls belong to the source.
        let (at, title) = source.state(|state| (state.open_turn.map_or(state.head, |at| at - 1), state.title.clone()));
        let info = SessionInfo { fork: Some(Fork { of: source.id().clone(), at }), title, ..info };
        self.store.create(&info).await?;
        self.open(&info.id).await
    }

    /// Opens a stored session, or gives the one that is already open.
    pub async fn open(&self, id: &SessionId) -> Result<Session, StoreError> {
        if let Some(session) = self.find(id) {
            return Ok(session);
        }
        let info = self.store.info(id).await?;
        Ok(self.admit(info, None, self.store.read(id, 0, usize::MAX).await?))
    }

    /// The session, if it is open.
    pub fn find(&self, id: &SessionId) -> Option<Session> {
        self.open.lock().get(id).cloned()
    }

    /// Every open session.
    pub fn all(&self) -> Vec<Session> {
        self.open.lock().values().cloned().collect()
    }

    /// Cancels the session's turn, closes its subagents, and ends its scope. Its log stays.
    pub async fn close(&self, id: &SessionId) {
        let Some(session) = self.open.lock().remove(id) else { return };
        session.0.closing.cancel();
        let _idle = session.0.turn.lock().await;
        for child in self.all().iter().filter(|child| child.parent().is_some_and(|parent| parent.id() == id)) {
            Box::pin(self.close(child.id())).await;
        }
        session.0.scope.end().await;
    }

    /// Closes every session.
    pub async fn close_all(&self) {
        futures::future::join_all(self.all().iter().map(|session| self.close(session.id()))).await;
    }

    /// Closes the session, and removes it from the store.
    pub async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        self.close(id).await;
        self.store.delete(id).await
    }

    fn admit(&self, info: SessionInfo, parent: Option<Session>, records: Vec<Record>) -> Session {
        let session = Session(Arc::new(Shared {
            journal: Arc::new(Journal::new(info.id.clone(), self.store.clone(), records)),
            scope: parent.as_ref().map_or(&self.ctx, Session::ctx).child(),
            closing: parent.as_ref().map_or_else(CancellationToken::new, |parent| parent.0.closing.child_token()),
            inbox: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            info,
            parent,
        }));
        // Two openers may have raced; the first one's session is the only one.
        let first = self.open.lock().entry(session.id().clone()).or_insert_with(|| session.clone()).clone();
        if Arc::ptr_eq(&first.0, &session.0) {
            session.ctx().emit(&Opened(session.clone()));
        }
        first
    }
}
