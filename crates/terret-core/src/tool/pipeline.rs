//! The way of every call: rewrite, parse, freeze, guards, approval, execute, bound and redact, log.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use futures::FutureExt;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::guard::Tally;
use super::{Call, Concurrency, DynTool, Execute, Guard, Intent, Output, Rewrite, ToolError};
use crate::kernel::Hint;
use crate::log::{Answer, CallId, Content, Event, StoreError, ToolCall, ToolSpec};
use crate::session::{Question, Session};
use crate::text;

/// The most text that one result gives the model, in bytes.
pub const LONGEST_RESULT: usize = 100_000;
/// The most text that one result's diffs keep, in bytes.
const LONGEST_DIFFS: usize = 256 << 10;
/// The most parallel calls that run at once.
const WIDEST: usize = 16;

/// The tools that the model is offered in this session, in row order.
pub fn offered(session: &Session) -> Vec<Arc<ToolSpec>> {
    let mut offered: Vec<Arc<ToolSpec>> = Vec::new();
    for tool in session.ctx().all::<dyn DynTool>().iter() {
        let shadowed = offered.iter().any(|earlier| earlier.name == tool.name());
        if !shadowed && tool.available(session) && admitted(session, tool.name()).is_ok() {
            offered.push(tool.spec());
        }
    }
    offered
}

/// Whether policy could admit any tool whose name begins with `prefix`.
pub fn might_offer(ctx: &crate::Ctx, prefix: &str) -> bool {
    Tally::allowing(ctx.all::<dyn Guard>().iter().map(|guard| guard.might_admit(prefix))).is_ok()
}

/// Whether the guards would let this call's tool run with other arguments, without asking. A tool that is led
/// somewhere new, as by a redirect, checks here before it follows.
pub async fn would_run(call: &Call, arguments: serde_json::Value) -> bool {
    match freeze(call.session(), ToolCall::new(call.name(), arguments), call.cancel()) {
        Ok(other) => consult_guards(&other).await.is_ok_and(|tally| tally.asks.is_empty()),
        Err(_) => false,
    }
}

fn admitted(session: &Session, tool: &str) -> Result<Tally, String> {
    Tally::allowing(session.ctx().all::<dyn Guard>().iter().map(|guard| guard.admits(session, tool)))
}

/// A call that has been rewritten, parsed and frozen, or has failed to be.
pub struct Prepared {
    call: Result<Call, (ToolCall, ToolError)>,
    /// The user was asked about it before a restart, and must still answer.
    unanswered: bool,
}

/// Rewrites, parses and freezes a call. Log its [`event`](Prepared::event), and then [`run`] it.
pub async fn prepare(session: &Session, mut request: ToolCall, cancel: &CancellationToken) -> Prepared {
    for rewrite in session.ctx().all::<dyn Rewrite>().iter() {
        rewrite.rewrite(session, &mut request).await;
    }
    Prepared { call: freeze(session, request, cancel), unanswered: false }
}

/// The logged calls whose approval was never answered, ready to be asked about again.
pub fn unanswered(session: &Session, cancel: &CancellationToken) -> Vec<Prepared> {
    let open: Vec<_> = session.state(|state| state.conversation.open_calls().map(|open| open.call.clone()).collect());
    open.into_iter().map(|request| Prepared { call: freeze(session, request, cancel), unanswered: true }).collect()
}

#[allow(clippy::result_large_err, reason = "it is stored as it is, and never passed up")]
fn freeze(session: &Session, request: ToolCall, cancel: &CancellationToken) -> Result<Call, (ToolCall, ToolError)> {
    match parse(session, &request) {
        Ok((tool, intent)) => Ok(Call::new(request, intent, tool, session.clone(), cancel.clone())),
        Err(error) => Err((request, error)),
    }
}

fn parse(session: &Session, request: &ToolCall) -> Result<(Arc<dyn DynTool>, Intent), ToolError> {
    if let Some(fault) = &request.fault {
        return Err(ToolError::new(fault));
    }
    let tools = session.ctx().all::<dyn DynTool>();
    let tool = tools.iter().find(|tool| tool.name() == request.name && tool.available(session)).ok_or_else(|| {
        let hint = Hint::new(&request.name, offered(session).iter().map(|spec| &spec.name));
        ToolError::new(format!("there is no tool named `{}`{hint}", request.name))
    })?;
    let mut intent = catch_unwind(AssertUnwindSafe(|| tool.intent(&request.arguments))).map_err(panicked)??;
    intent.mutating = tool.traits().mutating;
    intent.paths.iter_mut().for_each(|path| *path = session.absolute(&path));
    if intent.title.is_empty() {
        intent.title.clone_from(&request.name);
    }
    Ok((tool.clone(), intent))
}

impl Prepared {
    /// The event that records the call.
    pub fn event(&self) -> Event {
        match &self.call {
            Ok(call) => Event::Call { call: call.request().clone(), intent: call.intent().clone() },
            Err((call, _)) => {
                Event::Call { call: call.clone(), intent: Intent { title: call.name.clone(), ..Intent::default() } }
            }
        }
    }

    fn id(&self) -> CallId {
        self.call.as_ref().map_or_else(|(request, _)| &request.id, Call::id).clone()
    }

    fn is_parallel(&self) -> bool {
        self.call.as_ref().map_or(true, |call| call.traits().concurrency == Concurrency::Parallel)
    }

    async fn outcome(self, slots: Arc<Semaphore>) -> Result<Output, StoreError> {
        let call = match self.call {
            Ok(call) => call,
            Err((_, error)) => return Ok(error.into()),
        };
        let checks = async { (slots.acquire().await, authorise(&call, self.unanswered).await) };
        let checked = call.cancel().run_until_cancelled(checks).await;
        let Some((_slot, refusal)) = checked.filter(|_| !call.cancel().is_cancelled()) else {
            return Ok(Output::failure("The user cancelled before this call began, so it never ran."));
        };
        if let Some(refusal) = refusal? {
            return Ok(Output::failure(refusal));
        }
        call.session().log(Event::CallStarted { call: call.id().clone() }).await?;
        Ok(execute(&call).instrument(tracing::info_span!("tool_call", tool = call.name())).await)
    }
}

/// Runs logged calls, and logs exactly one result for each, in call order. Neighbouring parallel calls run together.
pub async fn run(session: &Session, calls: Vec<Prepared>) -> Result<(), StoreError> {
    let slots = Arc::new(Semaphore::new(WIDEST));
    let mut calls = calls.into_iter().peekable();
    while let Some(first) = calls.next() {
        let together = first.is_parallel();
        let group =
            [first].into_iter().chain(std::iter::from_fn(|| calls.next_if(|next| together && next.is_parallel())));
        let start = |call: Prepared| {
            (call.id(), AbortOnDropHandle::new(tokio::spawn(call.outcome(slots.clone()).in_current_span())))
        };
        for (call, task) in group.map(start).collect::<Vec<_>>() {
            let output =
                task.await.unwrap_or_else(|error| Ok(Output::failure(format!("a guard or hook failed: {error}"))))?;
            session.stage([Event::CallEnded { call, output: bound(session, output) }]).await?;
        }
    }
    Ok(())
}

/// Gives the refusal, if the call may not run.
async fn authorise(call: &Call, unanswered: bool) -> Result<Option<String>, StoreError> {
    let mut asks = match consult_guards(call).await {
        Ok(tally) => tally.asks,
        Err(reason) => return Ok(Some(format!("{} was denied: {reason}", call.name()))),
    };
    if unanswered && asks.is_empty() {
        asks.push(("This call was waiting for your answer when Terret stopped.".into(), Vec::new()));
    }
    if asks.is_empty() {
        return Ok(None);
    }
    let (reasons, rules): (Vec<_>, Vec<_>) = asks.into_iter().unzip();
    // "Always" would be a false promise if one of the guards will ask again regardless.
    let rules = if rules.iter().any(Vec::is_empty) { Vec::new() } else { rules.concat() };
    let (reason, diffs) = (reasons.join(" "), bound_diffs(call.tool().preview(call).await));
    let question = Question { call: Some(call.clone()), reason: reason.clone(), diffs, rules };
    Ok(match call.session().ask(question).await? {
        Answer::Once | Answer::Always => None,
        Answer::Reject => {
            Some("The user rejected this call. Do not try it again; ask them what they want instead.".into())
        }
        Answer::Nobody => Some(format!(
            "{} was denied: it needs approval, and nobody is here to give it. {reason} \
             The user can run Terret in a terminal or an editor, or add a rule to `allow` in the `approvals` row.",
            call.name()
        )),
    })
}

async fn consult_guards(call: &Call) -> Result<Tally, String> {
    let mut tally = admitted(call.session(), call.name())?;
    for guard in call.ctx().all::<dyn Guard>().iter() {
        tally.add(guard.check(call).await)?;
    }
    Ok(tally)
}

async fn execute(call: &Call) -> Output {
    let run = |Execute(call): Execute| async move {
        let result = AssertUnwindSafe(call.tool().run(&call)).catch_unwind().await;
        result.unwrap_or_else(|panic| Err(panicked(panic))).unwrap_or_else(Output::from)
    };
    let output = tokio::select! {
        biased;
        output = call.ctx().dispatch(Execute(call.clone()), run) => output,
        () = call.cancel().cancelled() => Output::failure("The user cancelled this call. It may have partly run."),
    };
    call.end_progress();
    output
}

fn panicked(panic: Box<dyn std::any::Any + Send>) -> ToolError {
    let message = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
    ToolError::new(format!("the tool crashed: {}", message.unwrap_or("no message")))
}

/// Redacts before it cuts, as half a secret is no longer recognised.
fn bound(session: &Session, mut output: Output) -> Output {
    let texts = |content: &Content| matches!(content, Content::Text { .. } | Content::Resource { .. });
    let length: usize = output.content.iter().filter(|piece| texts(piece)).map(|piece| piece.to_string().len()).sum();
    if length > LONGEST_RESULT {
        let (words, images): (Vec<_>, Vec<_>) = output.content.into_iter().partition(texts);
        let whole = Content::join(&words);
        let safe = session.ctx().redact(&whole);
        output.content = [Content::text(text::clip(&safe, LONGEST_RESULT))].into_iter().chain(images).collect();
    }
    output.diffs = bound_diffs(output.diffs);
    output
}

fn bound_diffs(mut diffs: Vec<super::Diff>) -> Vec<super::Diff> {
    let mut size = 0;
    diffs.retain(|diff| {
        size += diff.new.len() + diff.old.as_ref().map_or(0, String::len);
        size <= LONGEST_DIFFS
    });
    diffs
}
