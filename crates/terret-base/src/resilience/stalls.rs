//! Notices a model that is getting nowhere: it is told first, and stopped if it goes on.

use std::num::NonZeroUsize;

use terret_core::log::{Conversation, Entry, Event, Level, Message, Part, Seq, Stop, ToolCall};
use terret_core::model::{Failure, Inference, ModelError, Reply};
use terret_core::prelude::*;
use terret_core::session::{Flow, Step, TurnError};
use terret_core::tool::DynTool;

use super::halt;

/// The source of what this row tells the model.
const SOURCE: &str = "stalls";
/// How many unusable replies in a row are asked for again.
const SECOND_CHANCES: usize = 2;

/// How chat templates open a call. A server that fails to parse one passes it on as text.
const MARKUP: [&str; 8] = [
    "<tool_call>",
    "<function=",
    "<function_calls>",
    "<invoke name=",
    "[TOOL_CALLS]",
    "<|tool_call",
    "<｜tool▁call",
    "<｜DSML｜",
];

/// Deals with repeated failing calls, floods of calls, empty replies, and calls that are written out as text.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
struct Stalls {
    /// How many steps in a row may make the same calls and have them all fail. The model is warned two steps before.
    max_repeats: NonZeroUsize,
    /// The most calls that run from one reply.
    max_calls: NonZeroUsize,
}

impl Default for Stalls {
    fn default() -> Self {
        Self {
            max_repeats: const { NonZeroUsize::new(5).unwrap() },
            max_calls: const { NonZeroUsize::new(128).unwrap() },
        }
    }
}

#[async_trait]
impl Plugin for Stalls {
    const NAME: &str = "Terret::Stalls";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.wrap::<Step>(self);
        ctx.wrap::<Inference>(self);
        Ok(())
    }
}

terret_core::register!(Stalls);

#[async_trait]
impl Wrap<Inference> for Stalls {
    async fn wrap(&self, inference: Inference, next: Next<'_, Inference>) -> Result<Reply, TurnError> {
        let tools = inference.session.ctx().all::<dyn DynTool>();
        let mutates = |call: &ToolCall| tools.iter().any(|tool| tool.name() == call.name && tool.traits().mutating);
        let mut reply = next.run(inference).await?;
        let calls =
            reply.calls.iter_mut().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None });
        let mut previous: Option<&ToolCall> = None;
        for (number, call) in calls.enumerate() {
            if number >= self.max_calls.get() {
                call.fault = Some(format!("This call did not run: a reply may make {} calls at most.", self.max_calls));
            } else if previous.is_some_and(|previous| same(previous, call)) && mutates(call) {
                call.fault.get_or_insert("This call did not run: it is a copy of the one before it.".into());
            }
            previous = Some(call);
        }
        Ok(reply)
    }
}

#[async_trait]
impl Wrap<Step> for Stalls {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        let (session, cancel, before) =
            (step.session.clone(), step.cancel.clone(), step.session.state(|state| state.head));
        match next.run(step).await? {
            flow if cancel.is_cancelled() => Ok(flow),
            Flow::Continue => self.check_calls(&session).await,
            Flow::Stop(Stop::EndTurn) => check_answer(&session, before).await,
            flow => Ok(flow),
        }
    }
}

impl Stalls {
    async fn check_calls(&self, session: &Session) -> Result<Flow, TurnError> {
        let most = self.max_repeats.get();
        let (repeats, tool) = session.state(|state| failing_repeats(state.conversation.entries(), most));
        if repeats >= most {
            let why = format!("Stopped: the model made the same failing {tool} call {repeats} times in a row.");
            return halt(session, why).await;
        }
        if repeats > 1 && repeats + 2 == most {
            let advice = format!(
                "The same {tool} call has now failed {repeats} times in a row. Do not make it again: \
                 read the error, and try another way or tell the user what is in the way."
            );
            session.log(Event::context(SOURCE, advice)).await?;
        }
        Ok(Flow::Continue)
    }
}

/// How many of the latest steps, up to `most`, made the same calls with no success; and the first of those calls' tool.
fn failing_repeats(entries: &[Entry], most: usize) -> (usize, String) {
    let mut latest: Vec<&ToolCall> = Vec::new();
    let mut repeats = 0;
    for entry in entries.iter().rev() {
        match &*entry.message {
            Message::Tool(result) if result.failed => {}
            Message::User { source: Some(_), .. } => {}
            Message::Assistant { parts, .. } if repeats < most => {
                let calls = parts.iter().filter_map(|part| if let Part::Call(call) = part { Some(call) } else { None });
                let calls: Vec<_> = calls.collect();
                if repeats > 0 && !(calls.len() == latest.len() && calls.iter().zip(&latest).all(|(a, b)| same(a, b))) {
                    break;
                }
                (latest, repeats) = (calls, repeats + 1);
            }
            _ => break,
        }
    }
    latest.first().map(|call| (repeats, call.name.clone())).unwrap_or_default()
}

fn same(a: &ToolCall, b: &ToolCall) -> bool {
    a.name == b.name && a.arguments == b.arguments
}

enum Unusable {
    Empty,
    Markup,
}

async fn check_answer(session: &Session, before: Seq) -> Result<Flow, TurnError> {
    let (fault, chances_used) =
        session.state(|state| (unusable(&state.conversation, before), reminders(state.conversation.entries())));
    let advice = match (fault, chances_used < SECOND_CHANCES) {
        (None, _) => return Ok(Flow::Stop(Stop::EndTurn)),
        (Some(Unusable::Empty), true) => "Your reply was empty. Go on with the task, or tell the user where it stands.",
        (Some(Unusable::Markup), true) => {
            "Your reply has a tool call written out as text, so nothing ran. If you meant it, make a real tool call."
        }
        (Some(Unusable::Empty), false) => {
            let message = format!(
                "the model gave {} empty replies in a row; try again, or try another model",
                SECOND_CHANCES + 1
            );
            return Err(ModelError::new(Failure::BadRequest, message).into());
        }
        (Some(Unusable::Markup), false) => {
            let why = "Stopped: the model keeps writing tool calls as text, which is never run. \
                       Turn on the server's tool-call parser for this model, or try another model.";
            return halt(session, why.into()).await;
        }
    };
    let notice = Event::notice(Level::Info, "The model's reply was unusable, so it is being asked again.");
    session.append([notice, Event::context(SOURCE, advice)]).await?;
    Ok(Flow::Continue)
}

/// What is wrong with the reply that was logged after `before`. An empty one never becomes a message.
fn unusable(conversation: &Conversation, before: Seq) -> Option<Unusable> {
    let mut new = conversation.entries().iter().rev().take_while(|entry| entry.seq > before);
    let reply =
        new.find_map(|entry| if let Message::Assistant { parts, .. } = &*entry.message { Some(parts) } else { None });
    let Some(parts) = reply else { return Some(Unusable::Empty) };
    let tools = conversation.preamble.iter().flat_map(|preamble| &preamble.tools);
    let is_call = |prose: &str| {
        let markup = MARKUP.iter().find_map(|opening| prose.split_once(opening));
        markup.is_some_and(|(_, rest)| tools.clone().any(|tool| rest.contains(&tool.name)))
    };
    // Between backticks, markup is being quoted.
    let has_call = |part: &Part| matches!(part, Part::Text(text) if text.split('`').step_by(2).any(is_call));
    parts.iter().any(has_call).then_some(Unusable::Markup)
}

/// How often the model has been told since the user last spoke or a tool last ran.
fn reminders(entries: &[Entry]) -> usize {
    let recent = entries.iter().rev().map(|entry| &*entry.message);
    let recent = recent.take_while(|message| !matches!(message, Message::Tool(_) | Message::User { source: None, .. }));
    recent.filter(|message| matches!(message, Message::User { source: Some(source), .. } if source == SOURCE)).count()
}
