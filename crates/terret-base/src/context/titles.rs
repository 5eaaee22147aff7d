//! A session's title: the start of its first prompt at once, and then a model's.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use terret_core::log::{Content, Event, Message, Preamble, Stop};
use terret_core::model::{Inference, Request, Role};
use terret_core::prelude::*;
use terret_core::session::{Turn, TurnError};
use terret_core::{CancellationToken, text};

/// The longest title, in bytes.
const LONGEST: usize = 80;
/// How much of the first prompt the titler reads, in bytes.
const EXCERPT: usize = 2000;
/// A model that reasons spends most of this before it answers.
const REPLY_TOKENS: u64 = 512;
const PATIENCE: Duration = Duration::from_secs(60);

const BRIEF: &str = "You name conversations. Reply with a title of at most six words for the request that you are \
    shown, in its language. Do not answer the request. Give the title alone, with no quotes.";

/// Names each session after its first prompt.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Titles {
    /// Whether the `titler` model is asked for a better title, in the background, after the first finished turn.
    ask_model: bool,
}

impl Default for Titles {
    fn default() -> Self {
        Self { ask_model: true }
    }
}

#[async_trait]
impl Plugin for Titles {
    const NAME: &str = "Terret::Titles";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.wrap::<Turn>(self);
        Ok(())
    }
}

terret_core::register!(Titles);

/// One session's wait for a better title.
#[derive(Default)]
struct Naming {
    /// The first prompt, until the titler is asked about it.
    excerpt: Mutex<Option<String>>,
    asking: Mutex<CancellationToken>,
}

#[async_trait]
impl Wrap<Turn> for Titles {
    async fn wrap(&self, turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        if turn.session.parent().is_some() {
            return next.run(turn).await;
        }
        let (session, cancel) = (turn.session.clone(), turn.cancel.clone());
        let naming = session.ctx().local::<Naming>();
        if session.state(|state| state.title.is_none())
            && let Some(excerpt) = excerpt(&session, &opening(&turn).await?)
        {
            session.stage([Event::Title { title: text::headline(&excerpt, LONGEST) }]).await?;
            *naming.excerpt.lock() = self.ask_model.then_some(excerpt);
        }

        let outcome = next.run(turn).await;
        if cancel.is_cancelled() {
            // A client hears nothing more after a cancelled turn.
            naming.asking.lock().cancel();
        } else if matches!(outcome, Ok(Stop::EndTurn))
            && let Some(excerpt) = naming.excerpt.lock().take()
        {
            let stop = CancellationToken::new();
            *naming.asking.lock() = stop.clone();
            session.ctx().spawn(rename(session.clone(), excerpt, stop));
        }
        outcome
    }
}

/// What the user typed: the prompt, or the slash command that has taken its place.
async fn opening(turn: &Turn) -> Result<Cow<'_, [Content]>, TurnError> {
    if !turn.prompt.is_empty() {
        return Ok(turn.prompt.as_slice().into());
    }
    Ok(match turn.session.records().await?.pop().map(|record| record.event) {
        Some(Event::Command { line }) => vec![Content::text(line)].into(),
        _ => Cow::default(),
    })
}

/// Redacts before it cuts, as half a secret is no longer recognised.
fn excerpt(session: &Session, prompt: &[Content]) -> Option<String> {
    let (words, attached): (Vec<_>, Vec<_>) = prompt.iter().partition(|piece| matches!(piece, Content::Text { .. }));
    let whole = words.into_iter().chain(attached).map(Content::to_string).collect::<Vec<_>>().join("\n");
    let safe = session.ctx().redact(&whole);
    Some(text::head(safe.trim(), EXCERPT).to_owned()).filter(|excerpt| !excerpt.is_empty())
}

async fn rename(session: Session, excerpt: String, stop: CancellationToken) {
    // The user may give the session a title at any time, and theirs stays.
    let unnamed = || session.state(|state| state.title == Some(text::headline(&excerpt, LONGEST)));
    let work = async {
        let request = Request {
            preamble: Arc::new(Preamble { system: BRIEF.into(), tools: Vec::new() }),
            messages: vec![Arc::new(Message::user(format!("<request>\n{excerpt}\n</request>")))],
            max_output: Some(REPLY_TOKENS),
        };
        let reply = Inference::new(&session, Role::Titler, request, &stop).await?.run().await?;
        if let Some(title) = title_in(&reply.text).filter(|_| reply.stop == Stop::EndTurn && unnamed()) {
            session.log(Event::Title { title }).await?;
        }
        Ok::<_, TurnError>(())
    };
    if let Some(Ok(Err(error))) = stop.run_until_cancelled(tokio::time::timeout(PATIENCE, work)).await {
        tracing::debug!(%error, "the session keeps its first title");
    }
}

/// A reply of several lines, or one long one, answers the request instead of naming it.
fn title_in(reply: &str) -> Option<String> {
    let title = reply.trim_matches(|c: char| c.is_whitespace() || "\"'`*#.“”".contains(c));
    let fits = !title.is_empty() && title.chars().count() <= LONGEST && !title.contains(char::is_control);
    fits.then(|| title.to_owned())
}
