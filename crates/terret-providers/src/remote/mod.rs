//! A model at the other end of an HTTP connection.

mod body;
mod endpoint;
mod events;
mod http;
mod lessons;
mod listing;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use endpoint::Endpoint;
use events::Events;
use futures::{StreamExt, stream};
use reqwest::Method;
use terret_core::log::{Content, Message, Usage};
use terret_core::model::{Chunk, Chunks, DEFAULT_WINDOW, Failure, Model, ModelError, ModelInfo, Request};

use crate::config::{Effort, Overflow};
use crate::wire::{Complaint, Draft, Outgoing};

/// How many times one request may be reworded to suit the server.
const MOST_REWORDINGS: usize = 5;

/// One model of an [`Endpoint`].
#[derive(Clone)]
pub(crate) struct RemoteModel {
    endpoint: Arc<Endpoint>,
    name: String,
    id: String,
    effort: Option<Effort>,
    aside: bool,
}

impl RemoteModel {
    pub(crate) fn new(endpoint: Arc<Endpoint>, name: String, effort: Option<Effort>, aside: bool) -> Self {
        Self { id: format!("{}/{name}", endpoint.provider.name), endpoint, name, effort, aside }
    }

    /// Sends the request and waits for the first chunk, as some servers put their refusal in the stream.
    async fn begin(&self, outgoing: &Outgoing<'_>) -> Result<(Chunk, Events), Complaint> {
        let provider = &self.endpoint.provider;
        let (adapter, timeouts) = (provider.protocol.adapter(), provider.timeouts);
        let body = adapter.encode(outgoing).map_err(|error| Complaint::new(Failure::BadRequest, error))?;
        let request = self.endpoint.request(Method::POST, adapter.path(), &[]).await?.body(body);
        let mut events =
            Events::open(self.endpoint.send(request), adapter.decoder(), Draft::new(outgoing), timeouts).await?;
        Ok((events.next().await?.ok_or_else(Complaint::cut)?, events))
    }

    /// The rest of the reply, with its usage priced and checked.
    fn relay(&self, opening: Vec<Chunk>, events: Events, request: &Request) -> Chunks {
        let rest = stream::try_unfold(Box::new(events), |mut events| async {
            Ok(events.next().await?.map(|chunk| (chunk, events)))
        });
        let (model, least) = (self.clone(), fewest_tokens(request));
        let mut input = 0;
        let chunks = stream::iter(opening).map(Ok).chain(rest).flat_map(move |chunk: Result<Chunk, Complaint>| {
            let mut chunk = chunk.map_err(|complaint| model.endpoint.explain(complaint));
            let mut warning = None;
            match &mut chunk {
                Ok(Chunk::Usage(usage)) => (input, usage.cost) = (usage.input, model.cost(usage)),
                Ok(Chunk::Stop(_)) => warning = model.truncation(input, least),
                _ => {}
            }
            stream::iter(warning.map(Ok).into_iter().chain([chunk]))
        });
        chunks.boxed()
    }

    fn cost(&self, usage: &Usage) -> Option<f64> {
        usage.cost.or_else(|| self.endpoint.traits(&self.name).price.map(|price| price.of(usage)))
    }

    /// A warning, once, if the server counted far fewer tokens than were sent. Unless it is known to cut prompts,
    /// the count must also sit just under a power of two, as a window does.
    fn truncation(&self, counted: u64, least: u64) -> Option<Chunk> {
        if counted == 0 || counted >= least {
            return None;
        }
        let fills_a_window = counted >= 2000 && counted.next_power_of_two() - counted <= 16;
        let suspect = fills_a_window || self.endpoint.traits(&self.name).overflow == Some(Overflow::Truncates);
        (suspect && self.endpoint.first_truncation()).then(|| {
            Chunk::Warning(format!(
                "{} read only {counted} tokens of a prompt of more than {least}, so the server is cutting it to fit \
                 its context window. Raise the window (for Ollama, start it with OLLAMA_CONTEXT_LENGTH=65536), and \
                 give the same number as the model's `window` in the profile.",
                self.id
            ))
        })
    }
}

#[async_trait]
impl Model for RemoteModel {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: self.id.clone(), window: self.endpoint.traits(&self.name).window.unwrap_or(DEFAULT_WINDOW) }
    }

    async fn stream(&self, request: &Request) -> Result<Chunks, ModelError> {
        let mut lessons = self.endpoint.lessons(&self.name);
        let (mut opening, mut rewordings, mut key_renewed) = (Vec::new(), 0, false);
        loop {
            let outgoing = Outgoing {
                request,
                model: &self.name,
                author: &self.id,
                effort: self.effort,
                aside: self.aside,
                protocol: self.endpoint.provider.protocol,
                traits: lessons.traits.or(self.endpoint.traits(&self.name)),
                ceiling: lessons.room,
                withheld: &lessons.withheld,
            };
            let complaint = match self.begin(&outgoing).await {
                Ok((first, events)) => {
                    if rewordings > 0 {
                        self.endpoint.remember(&self.name, lessons);
                    }
                    self.endpoint.refresh_listing_later();
                    opening.push(first);
                    return Ok(self.relay(opening, events, request));
                }
                Err(complaint) => complaint,
            };
            if complaint.failure == Failure::Auth && self.endpoint.forget_key().await && !key_renewed {
                key_renewed = true;
                continue;
            }
            let Some(remedy) =
                lessons::remedy(&complaint, &outgoing, lessons.traits).filter(|_| rewordings < MOST_REWORDINGS)
            else {
                return Err(self.endpoint.explain(complaint));
            };
            let warning = lessons.learn(remedy);
            opening.extend(warning.map(|loss| Chunk::Warning(format!("{loss} {}", self.endpoint.explain(complaint)))));
            rewordings += 1;
        }
    }
}

/// Fewer tokens than any tokenizer makes of the request: they average about four bytes.
fn fewest_tokens(request: &Request) -> u64 {
    let length = |piece: &Content| match piece {
        Content::Text { text } | Content::Resource { text: Some(text), .. } => text.len(),
        _ => 0,
    };
    let said = request.messages.iter().map(|message| match &**message {
        Message::User { content, .. } => content.iter().map(length).sum(),
        Message::Tool(result) => result.content.iter().map(length).sum(),
        Message::Assistant { .. } => 0,
    });
    let tools = request.preamble.tools.iter().map(|tool| tool.description.len());
    (said.chain(tools).sum::<usize>() + request.preamble.system.len()) as u64 / 6
}
