//! The loop: ask the model, run its calls, and go round until it has no more.

use std::num::NonZeroU32;
use std::sync::Arc;

use futures::future::join_all;
use terret_core::log::{Event, Level, Part, Preamble, Stop, ToolSpec};
use terret_core::model::{Inference, Models, Request, Role};
use terret_core::prelude::*;
use terret_core::seam::Section;
use terret_core::session::{Agent, Flow, Step, Turn, TurnError};
use terret_core::tool::pipeline;

/// Drives each turn.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Loop {
    /// The most model requests that one turn may make.
    max_steps: NonZeroU32,
}

impl Default for Loop {
    fn default() -> Self {
        Self { max_steps: const { NonZeroU32::new(500).unwrap() } }
    }
}

#[async_trait]
impl Plugin for Loop {
    const NAME: &str = "Terret::Loop";
    const PROVIDES: &[Service] = &[Service::of::<dyn Agent>()];
    const NEEDS: &[Service] = &[Service::of::<dyn Models>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.provide::<dyn Agent>(Arc::new(self))?;
        Ok(())
    }
}

terret_core::register!(Loop);

#[async_trait]
impl Agent for Loop {
    async fn drive(&self, Turn { session, prompt, cancel }: Turn) -> Result<Stop, TurnError> {
        let prompt = (!prompt.is_empty()).then_some(Event::User { content: prompt });
        session.stage(session.take_inbox().into_iter().chain(prompt)).await?;
        pipeline::run(&session, pipeline::unanswered(&session, &cancel)).await?;

        for number in 1..=self.max_steps.get() {
            if cancel.is_cancelled() {
                return Ok(Stop::Cancelled);
            }
            let step = Step { session: session.clone(), number, cancel: cancel.clone() };
            let flow = session.ctx().dispatch(step, take_step).await?;
            let inbox = session.take_inbox();
            let more_to_read = !inbox.is_empty();
            session.stage(inbox).await?;
            match flow {
                Flow::Stop(Stop::EndTurn) if more_to_read => {}
                Flow::Stop(stop) => return Ok(stop),
                Flow::Continue => {}
            }
        }
        let limit = format!("Stopped after {} steps. Prompt again to go on, or raise `max_steps`.", self.max_steps);
        session.log(Event::notice(Level::Warning, limit)).await?;
        Ok(Stop::MaxSteps)
    }
}

async fn take_step(Step { session, cancel, .. }: Step) -> Result<Flow, TurnError> {
    let reply = Inference::new(&session, Role::Main, next_request(&session).await?, &cancel).await?.run().await?;

    let (mut events, mut calls) = (Vec::new(), Vec::new());
    for part in reply.calls {
        match part {
            Part::Call(call) => {
                let call = pipeline::prepare(&session, call, &cancel).await;
                events.push(call.event());
                calls.push(call);
            }
            Part::Reasoning(block) => events.push(Event::Reasoning { block }),
            Part::Text(text) => events.push(Event::Text { text }),
        }
    }
    session.stage(events.into_iter().chain([Event::StepEnded { stop: reply.stop }])).await?;

    if calls.is_empty() {
        return Ok(Flow::Stop(reply.stop));
    }
    pipeline::run(&session, calls).await?;
    Ok(Flow::Continue)
}

/// Reads the request from the log. The preamble is logged first, if it is missing or its tools have changed.
async fn next_request(session: &Session) -> Result<Request, TurnError> {
    let tools = pipeline::offered(session);
    if !is_logged(session, &tools) {
        let sections = join_all(session.ctx().all::<dyn Section>().iter().map(|section| section.render(session))).await;
        let system = sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        session.stage([Event::Preamble(Arc::new(Preamble { system, tools }))]).await?;
    }
    Ok(session.state(|state| Request {
        preamble: state.conversation.preamble.clone().unwrap_or_default(),
        messages: state.conversation.messages(),
        max_output: None,
    }))
}

fn is_logged(session: &Session, tools: &[Arc<ToolSpec>]) -> bool {
    let Some(logged) = session.state(|state| state.conversation.preamble.clone()) else { return false };
    let again = || Event::Preamble(Arc::new(Preamble { system: logged.system.clone(), tools: tools.to_vec() }));
    // The log's copy differs for good if a description holds a secret.
    logged.tools == tools || session.ctx().redact_event(again()) == Some(Event::Preamble(logged.clone()))
}
