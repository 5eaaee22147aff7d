use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::json;
use terret_core::log::{CallId, Event, Record, Seq, SessionId, Stop, StoreError};
use terret_core::session::{Follower, Sessions, Update};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Viewer;
use super::panels::Panels;
use super::projection::Projection;
use crate::acp::{self, SessionUpdate};

/// How often a card that shows running output as text is redrawn. Each redraw sends the text whole.
const REDRAW: Duration = Duration::from_millis(100);
/// How many times, a second apart, a read of the log is tried, so that a restart of its database is ridden out.
const READS: usize = 30;

/// Carries one log to one viewer.
pub(super) struct Relay {
    viewer: Arc<Viewer>,
    sessions: Arc<Sessions>,
    log: SessionId,
    /// The session that the client is told the updates belong to.
    shown_as: SessionId,
    projection: Projection,
    panels: Option<Panels>,
    seen: Seq,
    redraw: Option<Instant>,
    /// No update may follow the answer `cancelled`, so a late title or notice waits for what the user does next.
    hushed: bool,
    subagents: HashMap<CallId, Subagent>,
}

struct Subagent {
    id: SessionId,
    ended: CancellationToken,
    relay: AbortOnDropHandle<()>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a, U> {
    session_id: &'a SessionId,
    update: U,
}

impl Relay {
    pub(super) fn new(
        viewer: Arc<Viewer>,
        sessions: Arc<Sessions>,
        log: &SessionId,
        projection: Projection,
        seen: Seq,
    ) -> Self {
        viewer.mark_sent(log, seen);
        let (log, shown_as, subagents) = (log.clone(), log.clone(), HashMap::new());
        Self { viewer, sessions, log, shown_as, projection, panels: None, seen, redraw: None, hushed: false, subagents }
    }

    /// From now on, also keeps these panels up to date.
    pub(super) fn show(&mut self, mut panels: Panels) {
        self.projection.ready.extend(panels.commands());
        self.panels = Some(panels);
    }

    /// Takes in the follower's next update, unless `stop` fires first. What is ready is sent before any wait, so
    /// deltas are merged exactly when they are already there together.
    pub(super) async fn step(&mut self, follower: &mut Follower, stop: &CancellationToken) -> Result<bool, StoreError> {
        // A read of the log may hold the store's lock, so the client is waited for before one, and never during it.
        self.viewer.peer.room().await;
        let mut next = pin!(next_update(follower));
        let mut polled = futures::poll!(&mut next);
        let update = loop {
            if let Poll::Ready(update) = polled {
                break update?;
            }
            self.flush();
            let redraw = self.redraw;
            tokio::select! {
                biased;
                update = &mut next => polled = Poll::Ready(update),
                () = stop.cancelled() => return Ok(false),
                Some(()) = async { tokio::time::sleep_until(redraw?).map(Some).await } => {}
            }
        };
        match update {
            Update::Logged(record) => self.take(&record).await,
            Update::Live { call, text, .. } => {
                self.projection.output(&call, &text);
                self.redraw.get_or_insert_with(|| Instant::now() + REDRAW);
                self.flush();
            }
        }
        Ok(true)
    }

    pub(super) fn flush(&mut self) {
        if self.redraw.take_if(|due| *due <= Instant::now()).is_some() {
            self.projection.redraw();
        }
        if !self.hushed {
            std::mem::take(&mut self.projection.ready).into_iter().for_each(|update| self.send(&update));
        }
        self.viewer.mark_sent(&self.log, self.seen);
    }

    async fn take(&mut self, record: &Record) {
        let own = self.panels.is_some() && self.viewer.prompted(record.seq);
        self.hushed &= !matches!(record.event, Event::TurnStarted | Event::Setting { .. });
        let cancelled = own && matches!(record.event, Event::TurnEnded { stop: Stop::Cancelled, .. });
        match &record.event {
            Event::Subagent { call, session } => self.begin_subagent(call, session, record.seq),
            Event::CallEnded { call, output } => self.end_subagent(call, output.failed).await,
            _ if cancelled => self.viewer.end_questions(|_| true, false),
            _ => {}
        }
        self.projection.take(record, own);
        if let Some(panels) = &mut self.panels {
            panels.take(&record.event, &mut self.projection.ready);
        }
        self.seen = record.seq;
        if !self.projection.is_gathering(&record.event) {
            self.flush();
        }
        self.hushed |= cancelled;
    }

    fn send(&self, update: &SessionUpdate) {
        let (peer, session_id) = (&self.viewer.peer, &self.shown_as);
        let SessionUpdate::ToolCall(call) = update else {
            return peer.notify("session/update", Notification { session_id, update });
        };
        // The schema's types leave out a kind and a status that are the defaults, and clients look for both.
        let mut update = json!(update);
        (update["kind"], update["status"]) = (json!(call.kind), json!(call.status));
        peer.notify("session/update", Notification { session_id, update });
    }

    /// A client that follows subagents is sent the child's whole session. Any other sees its calls among ours.
    fn begin_subagent(&mut self, call: &CallId, id: &SessionId, seq: Seq) {
        let open = self.sessions.find(id);
        let history = open.as_ref().map_or(Seq::MAX, |child| child.head());
        let projection = self.projection.for_subagent(seq, history);
        let mut relay = Self::new(self.viewer.clone(), self.sessions.clone(), id, projection, 0);
        if self.viewer.can.subagents {
            let running = acp::StateUpdate::Running(acp::RunningStateUpdate::new());
            let announced =
                acp::SubagentUpdate::new(id.to_string()).title(self.projection.title_of(call)).state(running);
            self.send(&SessionUpdate::SubagentUpdate(announced));
        } else {
            relay.shown_as = self.shown_as.clone();
        }
        let ended = CancellationToken::new();
        let relay = tokio::spawn(relay.run_subagent(open.map(|child| child.follow(0)), ended.clone()));
        self.subagents.insert(call.clone(), Subagent { id: id.clone(), ended, relay: AbortOnDropHandle::new(relay) });
    }

    async fn end_subagent(&mut self, call: &CallId, failed: bool) {
        let Some(Subagent { id, ended, relay }) = self.subagents.remove(call) else { return };
        ended.cancel();
        let _ = relay.await;
        if self.viewer.can.subagents {
            let idle = acp::IdleStateUpdate::new().stop_reason((!failed).then_some(acp::IdleStopReason::EndTurn));
            let update = acp::SubagentUpdate::new(id.0).state(acp::StateUpdate::Idle(idle));
            self.projection.ready.push(SessionUpdate::SubagentUpdate(update));
        }
    }

    /// Follows a subagent until its call has ended, and reads the rest from the store, as it may have closed.
    fn run_subagent(mut self, follower: Option<Follower>, ended: CancellationToken) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            if let Some(mut follower) = follower {
                while self.step(&mut follower, &ended).await.is_ok_and(|more| more) {}
            }
            // A fork keeps its source's history, but not the logs of subagents that were deleted with the source.
            for record in self.sessions.store().read(&self.log, self.seen, usize::MAX).await.unwrap_or_default() {
                self.viewer.peer.room().await;
                self.take(&record).await;
            }
            self.projection.abandon();
            self.flush();
            self.viewer.forget(&self.log);
        })
    }
}

/// [`Follower::next`], patient with a store that is away.
pub(crate) async fn next_update(follower: &mut Follower) -> Result<Update, StoreError> {
    for _ in 1..READS {
        match follower.next().await {
            Err(StoreError::Unavailable(_)) => tokio::time::sleep(Duration::from_secs(1)).await,
            next => return next,
        }
    }
    follower.next().await
}
