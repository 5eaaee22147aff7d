use std::panic::AssertUnwindSafe;
use std::pin::pin;

use async_trait::async_trait;
use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Follower, Session, Update};
use crate::kernel::{BoxError, Operation, ServiceError};
use crate::log::{Content, Event, Progress, Seq, State, Stop, StoreError};
use crate::model::ModelError;
use crate::seam::REDACTED;

/// The operation of one whole turn, from a prompt to the model's last word.
#[derive(Clone)]
pub struct Turn {
    /// The session, which this process alone drives until the turn ends.
    pub session: Session,
    /// What the user said; it is not logged yet. With nothing, the model carries on from the log.
    pub prompt: Vec<Content>,
    /// Fires when the turn is cancelled. Every wait in a hook must give way to it.
    pub cancel: CancellationToken,
}

impl Operation for Turn {
    type Output = Result<Stop, TurnError>;
}

/// The operation of one step: a request built from the log, its reply, and the reply's calls.
#[derive(Clone)]
pub struct Step {
    /// The session.
    pub session: Session,
    /// Which step of the turn this is, from 1.
    pub number: u32,
    /// See [`Turn::cancel`].
    pub cancel: CancellationToken,
}

impl Operation for Step {
    type Output = Result<Flow, TurnError>;
}

/// What follows a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// The model has more to read.
    Continue,
    /// The turn is over.
    Stop(Stop),
}

/// The service that does a turn's work: the loop.
#[async_trait]
pub trait Agent: Send + Sync {
    /// Logs the prompt, and takes steps until the turn is over.
    async fn drive(&self, turn: Turn) -> Result<Stop, TurnError>;
}

/// Why a turn failed.
#[derive(Debug, thiserror::Error)]
pub enum TurnError {
    /// The model could not be reached, or refused the request.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The log could not be read or written, or is someone else's.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The profile lacks a row.
    #[error(transparent)]
    Service(#[from] ServiceError),
    /// A row's own failure.
    #[error(transparent)]
    Other(#[from] BoxError),
}

impl Session {
    /// Runs one turn. All that it does is in the log by the time this returns. Stop it with `cancel`.
    pub async fn prompt(&self, prompt: Vec<Content>, cancel: CancellationToken) -> Result<Stop, TurnError> {
        let agent = self.ctx().get::<dyn Agent>()?;
        let _running = self.0.turn.try_lock().map_err(|_| StoreError::Busy)?;
        let claim = self.0.journal.claim().await?;
        let turn = Turn { session: self.clone(), prompt, cancel: cancel.child_token() };
        let span = tracing::info_span!("turn", session = %self.id());
        let outcome = self.take_turn(&*agent, turn).instrument(span).await;
        self.0.journal.release(claim).await;
        outcome
    }

    /// Runs one turn in the background, and gives its updates as they happen.
    pub fn start(&self, prompt: Vec<Content>, cancel: CancellationToken) -> Running {
        let (session, follower) = (self.clone(), self.follow(self.head()));
        let task = tokio::spawn(async move { (session.prompt(prompt, cancel).await, session.head()) });
        Running { follower, task, ended: None }
    }

    /// Reads what other processes have logged, and closes a turn whose process died, so that every status is true.
    /// A turn that is still being driven is left alone.
    pub async fn recover(&self) -> Result<(), StoreError> {
        let journal = &self.0.journal;
        journal.refresh().await?;
        if self.state(|state| state.open_turn.is_none()) {
            return Ok(());
        }
        let Ok(_idle) = self.0.turn.try_lock() else { return Ok(()) };
        let claim = match journal.claim().await {
            Err(StoreError::Busy) => return Ok(()),
            claim => claim?,
        };
        let closed = self.append(self.state(after_a_crash)).await;
        journal.release(claim).await;
        closed.map(drop)
    }

    async fn take_turn(&self, agent: &dyn Agent, turn: Turn) -> Result<Stop, TurnError> {
        self.stage(self.state(after_a_crash).into_iter().chain([Event::TurnStarted])).await?;
        let cancel = turn.cancel.clone();
        let mut work = pin!(AssertUnwindSafe(self.ctx().dispatch(turn, |turn| agent.drive(turn))).catch_unwind());
        let finished = match self.0.closing.run_until_cancelled(&mut work).await {
            Some(finished) => finished,
            None => {
                cancel.cancel();
                work.await
            }
        };
        let outcome = match finished {
            _ if cancel.is_cancelled() => Ok(Stop::Cancelled),
            Ok(outcome) => outcome,
            Err(_) => Err(TurnError::Other("a row panicked during the turn; its message is on stderr".into())),
        };
        let (stop, error) = match &outcome {
            Ok(stop) => (*stop, None),
            Err(error) => (Stop::Failed, Some(error.to_string())),
        };
        let ended = self.append(self.state(loose_ends).into_iter().chain([Event::TurnEnded { stop, error }])).await;
        outcome.and_then(|stop| Ok(ended.map(|_| stop)?))
    }
}

fn after_a_crash(state: &State) -> Vec<Event> {
    let error = Some("Terret stopped during this turn".to_owned());
    let ending = state.open_turn.map(|_| Event::TurnEnded { stop: Stop::Failed, error });
    loose_ends(state).into_iter().chain(ending).collect()
}

/// Ends an unfinished reply, and gives each open call its result. A call that only lacks the user's answer stays
/// open to be asked again, unless the log holds a redacted copy of its arguments.
fn loose_ends(state: &State) -> Vec<Event> {
    let reply = state.conversation.replying().then_some(Event::StepEnded { stop: Stop::Failed });
    let lost = state
        .conversation
        .open_calls()
        .filter(|open| open.progress != Progress::Asked || open.call.arguments.to_string().contains(REDACTED));
    let results = lost.map(|open| Event::CallEnded { call: open.call.id.clone(), output: open.interrupted() });
    reply.into_iter().chain(results).collect()
}

/// A turn that runs in the background. Dropping this does not stop it.
pub struct Running {
    follower: Follower,
    task: JoinHandle<(Result<Stop, TurnError>, Seq)>,
    ended: Option<(Result<Stop, TurnError>, Seq)>,
}

impl Running {
    /// The turn's next update, or none after its last. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<Update>, StoreError> {
        loop {
            if let Some((_, head)) = self.ended {
                return self.follower.next_until(head).await;
            }
            tokio::select! {
                biased;
                update = self.follower.next() => return update.map(Some),
                joined = &mut self.task => self.ended = Some(joined.unwrap_or_else(lost_task)),
            }
        }
    }

    /// Waits for the turn to end.
    pub async fn finish(self) -> Result<Stop, TurnError> {
        match self.ended {
            Some((outcome, _)) => outcome,
            None => self.task.await.unwrap_or_else(lost_task).0,
        }
    }
}

fn lost_task(error: tokio::task::JoinError) -> (Result<Stop, TurnError>, Seq) {
    (Err(TurnError::Other(error.into())), 0)
}
