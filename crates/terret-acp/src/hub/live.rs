use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use terret_core::log::{Content, Event, Level, Seq, Stop, StoreError};
use terret_core::model::BaseUrlAllowed;
use terret_core::seam::{Section, Server, ToolServers};
use terret_core::session::{Session, TurnError};
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Rows;
use super::briefing::FromTheEditor;
use crate::bridge::Audience;
use crate::rpc::Fault;

const ABANDONED: &str = "this server shut down during the turn; send an empty prompt to another, which carries it on";

/// How a turn ended, and the position of its last event.
pub(crate) type Ending = (Result<Stop, TurnError>, Seq);

/// An open session.
pub(crate) struct Live {
    pub(crate) session: Session,
    pub(crate) rows: Rows,
    pub(crate) audience: Arc<Audience>,
    /// Fires once the session has closed.
    pub(crate) closed: CancellationToken,
    /// See [`Hub::abandon_turns`](super::Hub::abandon_turns).
    abandoned: CancellationToken,
    /// The token of the running turn.
    turn: watch::Sender<Option<CancellationToken>>,
    used: Mutex<Instant>,
    /// The names of the editor's servers that have been dealt with.
    servers: Mutex<HashSet<String>>,
    place: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Live {
    pub(super) fn new(
        session: Session,
        rows: Rows,
        place: OwnedSemaphorePermit,
        absence: Duration,
        abandoned: CancellationToken,
    ) -> Result<Self, Fault> {
        // It has an audience already only if another server in this process holds it.
        let audience = Audience::install(session.ctx(), absence).map_err(|_| StoreError::Busy)?;
        if rows.grants.base_url {
            session.ctx().provide(Arc::new(BaseUrlAllowed))?;
        }
        session.ctx().add::<dyn Section>(Arc::new(FromTheEditor));
        Ok(Self {
            audience,
            closed: CancellationToken::new(),
            abandoned,
            turn: watch::Sender::default(),
            used: Mutex::new(Instant::now()),
            servers: Mutex::default(),
            place: Mutex::new(Some(place)),
            session,
            rows,
        })
    }

    pub(crate) fn touch(&self) {
        *self.used.lock() = Instant::now();
    }

    fn is_running(&self) -> bool {
        self.turn.borrow().is_some()
    }

    pub(super) fn idle(&self) -> Duration {
        if self.is_running() { Duration::ZERO } else { self.used.lock().elapsed() }
    }

    /// Whether only the hub holds it: no connection, no request and no turn.
    pub(super) fn is_spare(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) == 1
    }

    /// Waits for a cancelled turn to end, as editors prompt again without waiting. Any other turn is a refusal.
    pub(crate) async fn vacant(&self) -> Result<(), Fault> {
        let mut turn = self.turn.subscribe();
        let settled = turn.wait_for(|turn| turn.as_ref().is_none_or(|cancel| !cancel.is_cancelled())).await;
        if settled.is_ok_and(|turn| turn.is_none()) { Ok(()) } else { Err(Fault::Running) }
    }

    /// Starts a turn, which goes on whatever becomes of the connection.
    pub(crate) fn start(
        self: &Arc<Self>,
        turns: &TaskTracker,
        prompt: Vec<Content>,
        cancel: CancellationToken,
    ) -> Result<JoinHandle<Ending>, Fault> {
        if turns.is_closed() {
            return Err(Fault::Draining);
        }
        if !self.turn.send_if_modified(|turn| turn.is_none() && turn.replace(cancel.clone()).is_none()) {
            return Err(Fault::Running);
        }
        Ok(turns.spawn(self.clone().drive(prompt, cancel)))
    }

    async fn drive(self: Arc<Self>, mut prompt: Vec<Content>, cancel: CancellationToken) -> Ending {
        loop {
            let turn = self.session.prompt(std::mem::take(&mut prompt), cancel.clone());
            let outcome = match self.abandoned.run_until_cancelled(turn).await {
                Some(outcome) => outcome,
                None => {
                    Err(self.session.recover().await.map_or_else(Into::into, |()| TurnError::Other(ABANDONED.into())))
                }
            };
            let head = self.session.head();
            self.touch();
            // A correction may have come after the loop last looked, and it was promised a place in this turn.
            let over = || !(matches!(outcome, Ok(Stop::EndTurn)) && self.has_unread_correction());
            if self.turn.send_if_modified(|turn| over() && turn.take().is_some()) {
                return (outcome, head);
            }
        }
    }

    fn has_unread_correction(&self) -> bool {
        let inbox = self.session.take_inbox();
        let unread = inbox.iter().any(|event| matches!(event, Event::User { .. }));
        inbox.into_iter().for_each(|event| self.session.post(event));
        unread
    }

    /// Adds the user's words to the running turn, or gives them back if there is none.
    pub(crate) fn steer(&self, content: Vec<Content>) -> Result<(), Vec<Content>> {
        // The turn cannot end while this is borrowed.
        let turn = self.turn.borrow();
        if turn.as_ref().is_none_or(CancellationToken::is_cancelled) {
            return Err(content);
        }
        self.session.post(Event::User { content });
        Ok(())
    }

    pub(crate) fn cancel(&self) {
        if let Some(cancel) = &*self.turn.borrow() {
            cancel.cancel();
        }
    }

    /// Passes on the editor's MCP servers, each name once, and tells the user of any that is not started.
    pub(crate) async fn connect(&self, servers: &[Server]) {
        for server in servers.iter().filter(|server| self.servers.lock().insert(server.name.clone())) {
            let attached = match self.session.ctx().find::<dyn ToolServers>() {
                _ if !self.rows.grants.servers => {
                    Err("a remote client may name one only if the `serve` row has `allow_mcp_servers: true`".into())
                }
                Some(service) => service.attach(&self.session, server.clone()).await,
                None => Err("the profile has no `mcp` row".into()),
            };
            if let Err(cause) = attached {
                self.warn(format!("The MCP server `{}` was not started: {cause}", server.name)).await;
            }
        }
    }

    pub(super) async fn warn(&self, text: String) {
        // The log is closed to us while another process drives the session, which is no reason not to show it.
        if let Err(error) = self.session.log(Event::notice(Level::Warning, text)).await {
            tracing::warn!(%error, "a warning for the user could not be logged");
        }
    }

    pub(super) async fn close(&self) {
        self.cancel();
        // A turn whose task has yet to run is not one that the session knows to wait for.
        let _ = self.turn.subscribe().wait_for(Option::is_none).await;
        if let Ok(sessions) = self.rows.sessions() {
            sessions.close(self.session.id()).await;
        }
        // A connection may hold on to this until it next names the session.
        self.session.rest();
        self.place.lock().take();
        self.closed.cancel();
    }
}
