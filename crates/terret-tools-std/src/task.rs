//! Subagents. A child works in a scope under its parent's, so the same guards, mode, approver and sandbox hold for it.

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use terret_core::CancellationToken;
use terret_core::log::{Content, Event, Message, Part, Seq, Stop};
use terret_core::prelude::*;
use terret_core::session::{Flow, Sessions, Step, TurnError, Update};
use terret_core::text::headline;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

const BRIEFING: &str = "You are a subagent. Do the task that follows. Your last message is all that the agent who \
                        sent you will see, so make it a complete and concise report. Your jobs end when you \
                        do, so collect them first.";

/// Adds the tool `Task`, which hands work to a subagent: a child session with a fresh context and no more rights.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Task {
    /// How deep subagents may nest. At 1, a subagent can start none of its own.
    max_depth: usize,
    /// The most subagents of one session that run at once. Others wait their turn.
    max_parallel: NonZeroUsize,
    /// The most subagents, at every depth together, that one prompt of the user's may start.
    max_per_turn: usize,
}

impl Default for Task {
    fn default() -> Self {
        Self { max_depth: 2, max_parallel: const { NonZeroUsize::new(8).unwrap() }, max_per_turn: 32 }
    }
}

#[async_trait]
impl Plugin for Task {
    const NAME: &str = "Terret::Std::Task";
    const NEEDS: &[Service] = &[Service::of::<Sessions>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(self);
        ctx.wrap(AwaitSubagents);
        Ok(())
    }
}

terret_core::register!(Task);

/// Hand a self-contained task to a subagent with your tools and a fresh context, and get its report. Several calls
/// in one reply run in parallel.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// A few words for the user.
    description: String,
    /// All that it needs to know, and what to report.
    prompt: String,
}

/// A session's running subagents. Each parent has its own, as a shared limit could leave parents waiting for ever.
#[derive(Default)]
struct Slots(OnceLock<Arc<Semaphore>>);

/// The tasks that see a session's subagents to their close.
#[derive(Default)]
struct Supervisors(TaskTracker);

/// Holds a cancelled step open until its subagents have ended, so that none logs or shows anything after the turn.
struct AwaitSubagents;

#[async_trait]
impl Wrap<Step> for AwaitSubagents {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        let supervisors = step.session.ctx().local::<Supervisors>();
        let flow = next.run(step).await;
        supervisors.0.close();
        supervisors.0.wait().await;
        flow
    }
}

/// The root session's turn, and how many subagents it has started.
#[derive(Default)]
struct Tally(Mutex<(Option<Seq>, usize)>);

#[async_trait]
impl Tool for Task {
    type Args = Args;
    const NAME: &str = "Task";
    /// Each call that the child makes is checked for itself.
    const TRAITS: Traits = Traits::PURE;

    fn available(&self, session: &Session) -> bool {
        session.lineage().count() <= self.max_depth
    }

    fn intent(&self, args: &Args) -> Intent {
        Intent::new(Kind::Think, headline(&args.description, 100))
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        if args.prompt.trim().is_empty() {
            return Err(ToolError::new("the prompt is empty, and it is all that a subagent knows"));
        }
        self.count(call.session().root())?;
        let permits = self.max_parallel.get().min(Semaphore::MAX_PERMITS);
        let slots = call.ctx().local::<Slots>().0.get_or_init(|| Semaphore::new(permits).into()).clone();
        let _slot = slots.acquire().await?;

        let supervisors = call.ctx().local::<Supervisors>();
        let (sessions, call, cancel) = (call.ctx().get::<Sessions>()?, call.clone(), call.cancel().child_token());
        let _if_dropped = cancel.clone().drop_guard();
        // This future is dropped on a cancel, and so a task of its own sees the child to its close.
        let supervise = async move {
            let child = sessions.create_child(call.session()).await?;
            let report = delegate(args, &call, &child, cancel).await;
            sessions.close(child.id()).await;
            report
        };
        supervisors.0.spawn(supervise.in_current_span()).await?
    }
}

impl Task {
    fn count(&self, root: &Session) -> Result<(), ToolError> {
        let (turn, tally) = (root.state(|state| state.open_turn), root.ctx().local::<Tally>());
        let mut tally = tally.0.lock();
        *tally = (turn, if tally.0 == turn { tally.1 + 1 } else { 1 });
        if tally.1 > self.max_per_turn {
            let most = self.max_per_turn;
            return Err(ToolError::new(format!(
                "this turn has reached its limit of {most} subagents; do the work yourself"
            )));
        }
        Ok(())
    }
}

async fn delegate(args: Args, call: &Call, child: &Session, cancel: CancellationToken) -> Result<Output, ToolError> {
    call.session().log(Event::Subagent { call: call.id().clone(), session: child.id().clone() }).await?;
    child.log(Event::Title { title: call.intent().title.clone() }).await?;
    child.post(Event::context("task", BRIEFING));

    let mut running = child.start(vec![Content::text(args.prompt)], cancel);
    while let Ok(Some(update)) = running.next().await {
        if let Update::Logged(record) = update
            && let Event::Call { intent, .. } = &record.event
        {
            call.progress(&format!("{}\n", intent.title));
        }
    }
    let (outcome, words) = (running.finish().await, last_words(child));
    let trouble = match outcome {
        Ok(Stop::EndTurn) if !words.is_empty() => return Ok(words.into()),
        Ok(Stop::EndTurn) => "it gave no report".into(),
        Ok(Stop::MaxTokens) => "it reached its output limit".into(),
        Ok(Stop::MaxSteps) => "it reached its step limit".into(),
        Ok(Stop::Refusal) => "its model refused".into(),
        Ok(Stop::Halted | Stop::Cancelled | Stop::Failed) => "it was stopped".into(),
        Err(error) => error.to_string(),
    };
    Ok(Output::failure(
        format!("The subagent did not finish, and may have made changes: {trouble}\n{words}").trim_end(),
    ))
}

/// The text of the session's newest reply.
fn last_words(session: &Session) -> String {
    let words = |part: &Part| if let Part::Text(text) = part { Some(text.clone()) } else { None };
    session.state(|state| {
        let newest = state.conversation.entries().iter().rev().find_map(|entry| match &*entry.message {
            Message::Assistant { parts, .. } => Some(parts.iter().filter_map(words).collect()),
            _ => None,
        });
        newest.unwrap_or_default()
    })
}
