//! Compaction: a summary takes the place of older messages, for the model alone. The log keeps them all.
//!
//! This file decides when. [`gauge`] says how full the window is, [`plan`] what is kept, [`summary`] what stands for
//! the rest, and [`rounds`] when another compaction would be of no use.

mod gauge;
mod plan;
mod rounds;
mod summary;
mod transcript;

use std::sync::Arc;
use std::time::Duration;

use gauge::{Gauge, Reading};
use parking_lot::Mutex;
use plan::{Cause, Plan};
use rounds::Rounds;
use terret_core::CancellationToken;
use terret_core::log::{Event, Level, Stop};
use terret_core::model::{Failure, ModelError, Models, Role};
use terret_core::prelude::*;
use terret_core::seam::{Command, CommandInfo, CommandResult};
use terret_core::session::{Flow, Step, Turn, TurnError};

/// How many times one step is compacted and tried again after an overflow.
const RESCUES: u32 = 3;

/// Summarises older messages before the model's window fills, after an overflow error, and on `/compact`.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
struct Compaction {
    /// The share of the window at which compaction starts, from 0.1 to 1. The rest is kept free for the reply.
    threshold: f64,
    /// The most tokens of recent messages that are kept as they are. A small window keeps fewer.
    keep_tokens: u64,
    /// How long to wait for the `compactor` model, in milliseconds, before using a digest that needs no model.
    timeout_ms: u64,
}

impl Default for Compaction {
    fn default() -> Self {
        Self { threshold: 0.8, keep_tokens: 20_000, timeout_ms: 300_000 }
    }
}

#[async_trait]
impl Plugin for Compaction {
    const NAME: &str = "Terret::Compaction";
    const NEEDS: &[Service] = &[Service::of::<dyn Models>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        if !(0.1..=1.0).contains(&self.threshold) {
            return Err(format!("`threshold` is {}; give a share of the window, from 0.1 to 1", self.threshold).into());
        }
        ctx.wrap::<Step>(self);
        ctx.add::<dyn Command>(Arc::new(self));
        Ok(())
    }
}

terret_core::register!(Compaction);

/// What is remembered of one session between steps.
#[derive(Default)]
struct Memory {
    gauge: Mutex<Gauge>,
    rounds: Mutex<Rounds>,
}

#[async_trait]
impl Wrap<Step> for Compaction {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        let Step { session, cancel, .. } = &step;
        let memory = session.ctx().local::<Memory>();
        if step.number == 1 {
            *memory.rounds.lock() = Rounds::default();
        }

        let reading = self.read(session).await?;
        if memory.rounds.lock().is_due(&reading) {
            if session.state(|state| memory.rounds.lock().going_in_circles(&state.conversation)) {
                let notice = "Stopped: the model keeps refilling its window with calls that it has already made. \
                    Ask for a smaller piece of the task, or choose a model with a larger window.";
                session.log(Event::notice(Level::Warning, notice)).await?;
                return Ok(Flow::Stop(Stop::Halted));
            }
            self.compact(session, Cause::Full, "", cancel).await?;
        }

        let mut rescues = 0;
        loop {
            if cancel.is_cancelled() {
                return Ok(Flow::Stop(Stop::Cancelled));
            }
            let (window, message) = match next.run(step.clone()).await {
                Err(TurnError::Model(ModelError { failure: Failure::Overflow { window }, message })) => {
                    (window, message)
                }
                outcome => return outcome,
            };
            let asked = session.state(|state| state.conversation.asked.clone());
            session.append(self.read(session).await?.lesson(asked, window)).await?;
            if rescues == RESCUES || !self.compact(session, Cause::Overflow { rescues }, "", cancel).await? {
                let remedy = "Compaction cannot make this request fit. Choose a model with a larger window, \
                    or shorten the prompt, the project's instructions or the list of tools.";
                return Err(ModelError::new(Failure::Overflow { window }, format!("{message}\n{remedy}")).into());
            }
            rescues += 1;
        }
    }
}

#[async_trait]
impl Command for Compaction {
    fn info(&self) -> CommandInfo {
        let info = CommandInfo::new("compact", "Summarise the conversation so far, to free the model's window");
        CommandInfo { hint: Some("what the summary must keep".into()), ..info }
    }

    async fn run(&self, turn: &Turn, focus: &str) -> Result<CommandResult, BoxError> {
        let size = async || self.read(&turn.session).await.map(|reading| reading.history);
        let before = size().await?;
        Ok(CommandResult::Output(if self.compact(&turn.session, Cause::Asked, focus, &turn.cancel).await? {
            format!("Compacted the conversation from about {before} tokens to {}.", size().await?)
        } else {
            "Nothing was compacted.".into()
        }))
    }
}

impl Compaction {
    async fn read(&self, session: &Session) -> Result<Reading, TurnError> {
        let model = session.ctx().get::<dyn Models>()?.resolve(session, Role::Main).await?.info();
        let (window, memory) = (gauge::window(session, &model), session.ctx().local::<Memory>());
        let limit = (window as f64 * self.threshold) as u64;
        Ok(session.state(|state| memory.gauge.lock().read(&state.conversation, model.id, window, limit)))
    }

    /// Gives false if there was nothing to gain, or the turn was cancelled.
    async fn compact(
        &self,
        session: &Session,
        cause: Cause,
        focus: &str,
        cancel: &CancellationToken,
    ) -> Result<bool, TurnError> {
        let (reading, memory) = (self.read(session).await?, session.ctx().local::<Memory>());
        let plan = session.state(|state| {
            let task = if cause == Cause::Asked { None } else { memory.rounds.lock().task(state) };
            Plan::new(state, &reading, cause, self.keep_tokens, task)
        });
        let Some(plan) = plan else { return Ok(false) };
        session.log(Event::notice(Level::Info, "Summarising the earlier conversation, to make room.")).await?;

        let patience = Duration::from_millis(self.timeout_ms);
        let written = tokio::time::timeout(patience, summary::write(session, &plan, focus, cancel)).await;
        if cancel.is_cancelled() {
            return Ok(false);
        }
        let mut warnings = Vec::from_iter(plan.warning());
        let summary = written.unwrap_or(Err(summary::Unusable::Late)).unwrap_or_else(|fault| {
            warnings.push(format!("An abridged transcript stands in for the summary, because {fault}."));
            summary::digest(&plan)
        });
        let compacted = Event::Compacted { summary: plan.frame(&summary), keep_from: plan.keep_from };
        let warnings = warnings.into_iter().map(|warning| Event::notice(Level::Warning, warning));
        session.append(warnings.chain([compacted])).await?;
        memory.rounds.lock().compacted();
        Ok(true)
    }
}
