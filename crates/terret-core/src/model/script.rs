use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Chunk, Chunks, DEFAULT_WINDOW, Failure, Model, ModelError, ModelInfo, Models, Request, Role};
use crate::log::{Stop, ToolCall};
use crate::session::Session;

/// A model that gives prepared replies in order, whatever it is asked. Clones share the script.
///
/// As [`Models`], it fills every role. Titles and summaries have a queue of their own: see [`aside`](Self::aside).
#[derive(Clone, Default)]
pub struct Script {
    main: Arc<Queue>,
    aside: Arc<Queue>,
}

#[derive(Default)]
struct Queue {
    replies: Mutex<VecDeque<Chunks>>,
    requests: Mutex<Vec<Request>>,
}

impl Script {
    /// Adds a reply of plain text.
    pub fn say(&self, text: &str) -> &Self {
        self.reply([Chunk::Text(text.into()), Chunk::Stop(Stop::EndTurn)])
    }

    /// Adds a reply that makes one call.
    pub fn call(&self, tool: &str, arguments: Value) -> &Self {
        self.calls([(tool, arguments)])
    }

    /// Adds a reply that makes several calls.
    pub fn calls<'a>(&self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> &Self {
        let calls = calls.into_iter().map(|(tool, arguments)| Chunk::Call(ToolCall::new(tool, arguments)));
        self.reply(calls.chain([Chunk::Stop(Stop::EndTurn)]))
    }

    /// Adds a request that fails.
    pub fn fail(&self, error: ModelError) -> &Self {
        self.stream(futures::stream::iter([Err(error)]).boxed())
    }

    /// Adds a reply, chunk by chunk.
    pub fn reply(&self, chunks: impl IntoIterator<Item = Chunk>) -> &Self {
        self.stream(futures::stream::iter(chunks.into_iter().map(Ok).collect::<Vec<_>>()).boxed())
    }

    /// Adds a reply that arrives as this stream gives it.
    pub fn stream(&self, chunks: Chunks) -> &Self {
        self.main.replies.lock().push_back(chunks);
        self
    }

    /// The script for titles and summaries.
    pub fn aside(&self) -> Self {
        Self { main: self.aside.clone(), aside: self.aside.clone() }
    }

    /// Every request so far, oldest first.
    pub fn requests(&self) -> Vec<Request> {
        self.main.requests.lock().clone()
    }
}

#[async_trait]
impl Model for Queue {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: "scripted/script".into(), window: DEFAULT_WINDOW }
    }

    async fn stream(&self, request: &Request) -> Result<Chunks, ModelError> {
        self.requests.lock().push(request.clone());
        let spent = || ModelError::new(Failure::BadRequest, "the scripted model has no reply left");
        self.replies.lock().pop_front().ok_or_else(spent)
    }
}

#[async_trait]
impl Models for Script {
    async fn resolve(&self, _: &Session, role: Role) -> Result<Arc<dyn Model>, ModelError> {
        Ok(if matches!(role, Role::Titler | Role::Compactor) { self.aside.clone() } else { self.main.clone() })
    }
}
