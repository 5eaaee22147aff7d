//! Keeps one bad image from failing every later request.

mod fit;

use std::num::NonZeroU32;
use std::sync::Arc;

use terret_core::log::{Content, Event, Level, Message, Seq, Stop, ToolResult};
use terret_core::model::{Failure, Inference, ModelError, Reply, Request, Role};
use terret_core::prelude::*;
use terret_core::session::{Flow, Step, Turn, TurnError};
use terret_core::tool::Execute;
use tokio::sync::Semaphore;

/// Checks and resizes every image in a prompt or a result, and withholds images that a model rejects.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default)]
struct Images {
    /// The longest side that is sent, in pixels. A larger image is scaled down.
    max_side: NonZeroU32,
    /// The largest image that is sent, in bytes before base64.
    max_bytes: usize,
}

impl Default for Images {
    fn default() -> Self {
        Self { max_side: const { NonZeroU32::new(2000).unwrap() }, max_bytes: 3_750_000 }
    }
}

#[async_trait]
impl Plugin for Images {
    const NAME: &str = "Terret::Images";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.wrap::<Turn>(self);
        ctx.wrap::<Step>(self);
        ctx.wrap::<Execute>(self);
        ctx.wrap::<Inference>(self);
        Ok(())
    }
}

terret_core::register!(Images);

impl Images {
    /// Makes each image fit to send, or puts a line in its place. Gives the reasons for those lines.
    async fn admit(self, content: &mut [Content]) -> Vec<String> {
        /// A decoded image can take hundreds of megabytes, so the process holds one at a time.
        static DECODER: Semaphore = Semaphore::const_new(1);
        let mut faults = Vec::new();
        for piece in content {
            let Content::Image { base64, .. } = piece else { continue };
            let (base64, slot) = (std::mem::take(base64), DECODER.acquire().await);
            let fitted = tokio::task::spawn_blocking(move || {
                let _slot = slot;
                fit::fit(&base64, self.max_side.get(), self.max_bytes)
            });
            *piece = fitted.await.unwrap_or(Err(fit::Unfit::Crashed)).unwrap_or_else(|fault| {
                faults.push(format!("An image was left out: {fault}."));
                Content::text(format!("[an image was left out: {fault}]"))
            });
        }
        faults
    }
}

#[async_trait]
impl Wrap<Turn> for Images {
    async fn wrap(&self, mut turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        if turn.prompt.iter().any(is_image) {
            let Some(faults) = turn.cancel.run_until_cancelled(self.admit(&mut turn.prompt)).await else {
                return Ok(Stop::Cancelled);
            };
            turn.session.append(faults.into_iter().map(|fault| Event::notice(Level::Warning, fault))).await?;
        }
        next.run(turn).await
    }
}

/// What the user says during a step waits in the inbox, which the loop reads next.
#[async_trait]
impl Wrap<Step> for Images {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        let session = step.session.clone();
        let flow = next.run(step).await;
        let mut checked = Vec::new();
        while let inbox = session.take_inbox()
            && !inbox.is_empty()
        {
            for mut event in inbox {
                if let Event::User { content } = &mut event {
                    checked.extend(self.admit(content).await.into_iter().map(|it| Event::notice(Level::Warning, it)));
                }
                checked.push(event);
            }
        }
        checked.into_iter().for_each(|event| session.post(event));
        flow
    }
}

#[async_trait]
impl Wrap<Execute> for Images {
    async fn wrap(&self, execute: Execute, next: Next<'_, Execute>) -> Output {
        let mut output = next.run(execute).await;
        self.admit(&mut output.content).await;
        output
    }
}

/// When a request with images is refused and the same one without them is not, the log records that this model gets
/// none of the images so far. Later ones have their own chance.
#[async_trait]
impl Wrap<Inference> for Images {
    async fn wrap(&self, mut inference: Inference, next: Next<'_, Inference>) -> Result<Reply, TurnError> {
        if inference.role != Role::Main {
            return next.run(inference).await;
        }
        let (session, key) = (inference.session.clone(), format!("images.withheld:{}", inference.model.info().id));
        let withheld = session.state(|state| {
            let until: Seq = state.settings.get(&key)?.parse().ok()?;
            Some(state.conversation.entries().partition_point(|entry| entry.seq <= until))
        });
        if let Some(request) = withheld.and_then(|count| without_images(&inference.request, count)) {
            inference.request = request;
        }

        let error = match next.run(inference.clone()).await {
            Err(TurnError::Model(error)) if may_concern_an_image(&error) => error,
            outcome => return outcome,
        };
        let Some(request) = without_images(&inference.request, usize::MAX) else { return Err(error.into()) };
        let until = session.state(|state| state.head).to_string();
        let reply = next.run(Inference { request, ..inference }).await?;
        if reply.stop != Stop::Cancelled {
            let notice = format!("The model refused this session's images, and goes on without them: {error}");
            session.append([Event::Setting { key, value: Some(until) }, Event::notice(Level::Warning, notice)]).await?;
        }
        Ok(reply)
    }
}

fn may_concern_an_image(error: &ModelError) -> bool {
    match error.failure {
        Failure::BadRequest => true,
        // Local servers with no vision model answer with a 500.
        Failure::Transient { .. } => error.message.to_lowercase().contains("image"),
        Failure::Auth | Failure::Quota | Failure::Overflow { .. } => false,
    }
}

fn is_image(piece: &Content) -> bool {
    matches!(piece, Content::Image { .. })
}

/// The request with a line in place of each image of its first `count` messages, unless they have none.
fn without_images(request: &Request, count: usize) -> Option<Arc<Request>> {
    let mut stripped: Option<Request> = None;
    for (index, message) in request.messages.iter().enumerate().take(count) {
        let content = match &**message {
            Message::User { content, .. } => content,
            Message::Tool(result) => &result.content,
            Message::Assistant { .. } => continue,
        };
        if !content.iter().any(is_image) {
            continue;
        }
        let line = || Content::text("[an image was left out: the model's provider refused it]");
        let content = content.iter().map(|piece| if is_image(piece) { line() } else { piece.clone() }).collect();
        stripped.get_or_insert_with(|| request.clone()).messages[index] = Arc::new(match &**message {
            Message::Tool(result) => Message::Tool(ToolResult { call: result.call.clone(), content, ..*result }),
            _ => Message::User { content, source: None },
        });
    }
    stripped.map(Arc::new)
}
