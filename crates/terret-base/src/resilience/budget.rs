//! Limits on what a turn or a session may spend.

use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::log::{Event, Usage};
use terret_core::prelude::*;
use terret_core::session::{Flow, Logged, Step, TurnError};

use super::halt;

/// Stops the work before the first step that would begin over a limit. Titles, summaries and subagents count too.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Budget {
    /// The limits for one turn.
    turn: Limits,
    /// The limits for a session's whole life.
    session: Limits,
}

/// What may be spent. There is no limit on what is left out.
#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
struct Limits {
    /// Input and output tokens, summed over every request.
    tokens: Option<u64>,
    /// US dollars. Using a model whose price is unknown stops the work too.
    cost: Option<f64>,
}

/// What the session's present turn has used.
#[derive(Default)]
struct TurnUsage(Mutex<Usage>);

#[async_trait]
impl Plugin for Budget {
    const NAME: &str = "Terret::Budget";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        if self.turn != Limits::default() {
            ctx.observe(tally);
        }
        ctx.wrap::<Step>(self);
        Ok(())
    }
}

terret_core::register!(Budget);

fn tally(Logged { session, records }: &Logged) {
    let usage = || -> Arc<TurnUsage> { session.ctx().local() };
    for record in records {
        match record.event {
            Event::TurnStarted => *usage().0.lock() = Usage::default(),
            Event::Usage { usage: more, .. } => *usage().0.lock() += more,
            _ => {}
        }
    }
}

#[async_trait]
impl Wrap<Step> for Budget {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        // A subagent's usage is logged in every session above it.
        let root = step.session.root();
        let this_turn = *root.ctx().local::<TurnUsage>().0.lock();
        let in_all = root.state(|state| state.usage);
        match self.session.passed("session", in_all).or_else(|| self.turn.passed("turn", this_turn)) {
            Some(why) => halt(&step.session, why).await,
            None => next.run(step).await,
        }
    }
}

impl Limits {
    fn passed(&self, span: &str, used: Usage) -> Option<String> {
        let (spent, key) = match (self.tokens, self.cost, used.cost) {
            (Some(most), ..) if used.tokens() >= most => (format!("{} of {most} tokens", used.tokens()), "tokens"),
            (_, Some(most), Some(cost)) if cost >= most => (format!("${cost:.4} of ${most}"), "cost"),
            (_, Some(_), None) if used.tokens() > 0 => {
                return Some(format!(
                    "Stopped: this {span} has a budget in dollars, and has used a model whose price is unknown. \
                     Give the model a `price` in `settings.providers`, or limit `{span}.tokens` instead."
                ));
            }
            _ => return None,
        };
        Some(format!(
            "Stopped: this {span}'s budget is spent ({spent}). The limit is `{span}.{key}` in the `budget` row."
        ))
    }
}
