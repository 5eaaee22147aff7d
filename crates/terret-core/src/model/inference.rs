use std::sync::Arc;

use futures::StreamExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{Chunk, Model, ModelError, Models, Request, Role};
use crate::kernel::Operation;
use crate::log::{Event, Level, Part, Stop, Usage};
use crate::seam::RedactStream;
use crate::session::{Session, TurnError};

/// The longest reply that is taken in, in bytes: far above any model's output limit.
const LONGEST_REPLY: usize = 16 << 20;
/// The most chunks that are logged together, so that a fast stream is still shown as it goes.
const LARGEST_BATCH: usize = 2048;

/// The operation of one model request. Every request goes through it, so one hook can retry them all.
#[derive(Clone)]
pub struct Inference {
    /// The session that pays for it.
    pub session: Session,
    /// What it is for. A `Main` reply streams into the log; of any other, only the usage is logged.
    pub role: Role,
    /// The model to ask.
    pub model: Arc<dyn Model>,
    /// What to ask.
    pub request: Arc<Request>,
    /// Ends the request at once, with [`Stop::Cancelled`].
    pub cancel: CancellationToken,
}

impl Operation for Inference {
    type Output = Result<Reply, TurnError>;
}

/// A reply that arrived whole, or was cancelled.
#[derive(Debug, Clone)]
pub struct Reply {
    /// Why it ended.
    pub stop: Stop,
    /// All of its text.
    pub text: String,
    /// Its calls, with any reasoning between them. These are not logged yet, and nor is the end of the step.
    pub calls: Vec<Part>,
}

impl Inference {
    /// A request to whichever model has this role.
    pub async fn new(
        session: &Session,
        role: Role,
        request: Request,
        cancel: &CancellationToken,
    ) -> Result<Self, TurnError> {
        let model = session.ctx().get::<dyn Models>()?.resolve(session, role).await?;
        Ok(Self { session: session.clone(), role, model, request: Arc::new(request), cancel: cancel.clone() })
    }

    /// Makes the request, inside its hooks.
    pub async fn run(self) -> Result<Reply, TurnError> {
        let attempt = |inference: Self| async {
            let span = tracing::info_span!("model_request", model = inference.model.info().id, role = ?inference.role);
            // In a task of its own, a delta does not wake every hook of the turn.
            match AbortOnDropHandle::new(tokio::spawn(inference.attempt().instrument(span))).await {
                Ok(reply) => reply,
                Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                Err(error) => Err(TurnError::Other(error.into())),
            }
        };
        self.session.clone().ctx().dispatch(self, attempt).await
    }

    async fn attempt(self) -> Result<Reply, TurnError> {
        let mut intake = Intake::new(&self.session);
        intake.events.push(Event::StepStarted { model: self.model.info().id });
        self.flush(&mut intake).await?;
        // Whatever the role, no model is told what the store does not have.
        self.session.flush().await?;
        let stop = self.receive(&mut intake).await;
        intake.finish();
        if stop.is_err() {
            intake.events.push(Event::StepEnded { stop: Stop::Failed });
        }
        self.flush(&mut intake).await?;
        if let Some(usage) = intake.usage {
            self.charge(usage).await?;
        }
        let stop = stop?;
        let calls = if stop == Stop::Cancelled { Vec::new() } else { intake.calls };
        Ok(Reply { stop, text: intake.text, calls })
    }

    async fn receive(&self, intake: &mut Intake) -> Result<Stop, TurnError> {
        let Some(chunks) = self.cancel.run_until_cancelled(self.model.stream(&self.request)).await else {
            return Ok(Stop::Cancelled);
        };
        let mut batches = chunks?.ready_chunks(LARGEST_BATCH);
        while let Some(batch) = self.cancel.run_until_cancelled(batches.next()).await {
            let Some(batch) = batch else {
                return intake.stop.ok_or_else(|| ModelError::transient("the reply was cut off before its end").into());
            };
            batch.into_iter().try_for_each(|chunk| intake.take(chunk?))?;
            self.flush(intake).await?;
        }
        Ok(Stop::Cancelled)
    }

    async fn flush(&self, intake: &mut Intake) -> Result<(), TurnError> {
        let events = intake.ready();
        if self.role == Role::Main && !events.is_empty() {
            self.session.append(events).await?;
        }
        Ok(())
    }

    async fn charge(&self, usage: Usage) -> Result<(), TurnError> {
        let info = self.model.info();
        for (depth, session) in self.session.lineage().enumerate() {
            let role = if depth == 0 { self.role } else { Role::Subagent };
            session.stage([Event::Usage { role, model: info.id.clone(), window: info.window, usage }]).await?;
        }
        Ok(())
    }
}

/// Turns chunks into events: neighbouring deltas become one, and no secret gets through in pieces.
struct Intake {
    events: Vec<Event>,
    said: RedactStream,
    thought: RedactStream,
    text: String,
    size: usize,
    calls: Vec<Part>,
    usage: Option<Usage>,
    stop: Option<Stop>,
}

impl Intake {
    fn new(session: &Session) -> Self {
        let (said, thought) = (RedactStream::new(session.ctx()), RedactStream::new(session.ctx()));
        Self {
            events: Vec::new(),
            said,
            thought,
            text: String::new(),
            size: 0,
            calls: Vec::new(),
            usage: None,
            stop: None,
        }
    }

    fn take(&mut self, chunk: Chunk) -> Result<(), ModelError> {
        match chunk {
            Chunk::Text(text) => {
                let thought = self.thought.finish();
                self.think(thought);
                self.size += text.len();
                self.said.push(&text);
            }
            Chunk::Thought(text) => {
                let said = self.said.ready();
                self.say(said);
                self.size += text.len();
                self.thought.push(&text);
            }
            Chunk::Reasoning(block) if self.calls.is_empty() => {
                self.collect();
                self.events.push(Event::Reasoning { block });
            }
            Chunk::Reasoning(block) => self.calls.push(Part::Reasoning(block)),
            Chunk::Call(call) => self.calls.push(Part::Call(call)),
            Chunk::Usage(usage) => self.usage = Some(usage),
            Chunk::Warning(text) => self.events.push(Event::notice(Level::Warning, text)),
            Chunk::Stop(stop) => self.stop = Some(stop),
        }
        if self.size > LONGEST_REPLY {
            return Err(ModelError::new(super::Failure::BadRequest, "the reply passed 16 MiB, and was abandoned"));
        }
        Ok(())
    }

    fn ready(&mut self) -> Vec<Event> {
        self.collect();
        std::mem::take(&mut self.events)
    }

    fn collect(&mut self) {
        let (thought, said) = (self.thought.ready(), self.said.ready());
        self.think(thought);
        self.say(said);
    }

    fn finish(&mut self) {
        let (thought, said) = (self.thought.finish(), self.said.finish());
        self.think(thought);
        self.say(said);
    }

    fn say(&mut self, text: String) {
        if !text.is_empty() {
            self.text.push_str(&text);
            self.events.push(Event::Text { text });
        }
    }

    fn think(&mut self, text: String) {
        if !text.is_empty() {
            self.events.push(Event::Thought { text });
        }
    }
}
