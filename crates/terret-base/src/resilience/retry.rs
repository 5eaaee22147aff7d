//! The one retry layer.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use terret_core::log::{Event, Level, Seq, Stop};
use terret_core::model::{Failure, Inference, Model, ModelError, Models, Reply, Role};
use terret_core::prelude::*;
use terret_core::session::TurnError;

/// From this length on, a wait would be taken for a hang in an editor that shows only warnings.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// Repeats a model request that failed for a passing reason, and then hands the turn to the fallback model.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Retry {
    /// How many times a request is repeated. A title's is never repeated.
    retries: usize,
    /// Milliseconds before the first repeat. Each wait is twice the last, and up to as much again is added at random.
    first_wait_ms: u32,
    /// The longest wait, in seconds. If a provider asks for more, the request fails at once.
    longest_wait: u32,
}

impl Default for Retry {
    fn default() -> Self {
        Self { retries: 4, first_wait_ms: 400, longest_wait: 60 }
    }
}

#[async_trait]
impl Plugin for Retry {
    const NAME: &str = "Terret::Retry";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.wrap::<Inference>(self);
        Ok(())
    }
}

terret_core::register!(Retry);

/// The turn that the fallback model has taken over, so that its later steps do not wait through the retries again.
#[derive(Default)]
struct TakenOver(Mutex<Option<Seq>>);

#[async_trait]
impl Wrap<Inference> for Retry {
    async fn wrap(&self, inference: Inference, next: Next<'_, Inference>) -> Result<Reply, TurnError> {
        if inference.role == Role::Titler {
            return next.run(inference).await;
        }
        let session = &inference.session;
        let (taken_over, turn) = (session.ctx().local::<TakenOver>(), session.state(|state| state.open_turn));
        if turn.is_some()
            && *taken_over.0.lock() == turn
            && let Some(model) = fallback(&inference).await?
        {
            return self.persist(&Inference { model, ..inference }, &next).await;
        }
        let error = match self.persist(&inference, &next).await {
            Err(TurnError::Model(error)) if matches!(error.failure, Failure::Transient { .. } | Failure::Quota) => {
                error
            }
            outcome => return outcome,
        };
        let model = match fallback(&inference).await {
            Ok(Some(model)) => model,
            Ok(None) => return Err(error.into()),
            Err(unusable) => {
                let message = format!("{error}\nThe fallback model cannot take over: {unusable}");
                return Err(ModelError { message, ..error }.into());
            }
        };
        // A summary may have a model of its own, whose failure says nothing of the main one.
        let is_main = inference.role == Role::Main;
        let span = if is_main { "the rest of this turn" } else { "this request" };
        let notice = format!("{error}\n{} takes over for {span}.", model.info().id);
        session.log(Event::notice(Level::Warning, notice)).await?;
        if is_main {
            *taken_over.0.lock() = turn;
        }
        self.persist(&Inference { model, ..inference }, &next).await
    }
}

impl Retry {
    async fn persist(&self, inference: &Inference, next: &Next<'_, Inference>) -> Result<Reply, TurnError> {
        let longest = Duration::from_secs(self.longest_wait.into());
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(self.first_wait_ms.into()))
            .with_max_delay(longest)
            .with_max_times(self.retries)
            .with_jitter();
        let mut waits = (1..).zip(backoff.build());
        loop {
            let (error, asked) = match next.run(inference.clone()).await {
                Err(TurnError::Model(error @ ModelError { failure: Failure::Transient { retry_after }, .. })) => {
                    (error, retry_after)
                }
                outcome => return outcome,
            };
            if let Some(asked) = asked.filter(|asked| *asked > longest) {
                return Err(ModelError::new(Failure::Quota, format!("{error}\n{}", come_back(asked))).into());
            }
            let Some((number, usual)) = waits.next() else { return Err(error.into()) };
            let wait = asked.unwrap_or(usual.min(longest));
            // One notice is enough to explain why a summary is slow.
            if inference.role == Role::Main || number == 1 {
                let notice = format!("Retrying in {:.1} s ({number} of {}). {error}", wait.as_secs_f32(), self.retries);
                let level = if wait < LONG_WAIT { Level::Info } else { Level::Warning };
                inference.session.log(Event::notice(level, notice)).await?;
            }
            if inference.cancel.run_until_cancelled(tokio::time::sleep(wait)).await.is_none() {
                return Ok(Reply { stop: Stop::Cancelled, text: String::new(), calls: Vec::new() });
            }
        }
    }
}

/// The fallback model, unless the profile names none.
async fn fallback(inference: &Inference) -> Result<Option<Arc<dyn Model>>, TurnError> {
    let (session, models) = (&inference.session, inference.session.ctx().get::<dyn Models>()?);
    let model = models.resolve(session, Role::Fallback).await?;
    // An empty role resolves to the main model, which is no fallback for a subagent's or a summary's own.
    let main = models.resolve(session.root(), Role::Main).await?;
    Ok((![main.info().id, inference.model.info().id].contains(&model.info().id)).then_some(model))
}

fn come_back(wait: Duration) -> String {
    let when = jiff::Timestamp::now().checked_add(wait).map(|when| when.strftime(", at %F %R UTC").to_string());
    let wait = jiff::SignedDuration::from_secs(wait.as_secs().try_into().unwrap_or(i64::MAX));
    format!("The limit resets in {wait:#}{}.", when.unwrap_or_default())
}
