//! The seam between Terret and language models.
//!
//! [`Models`] picks a [`Model`] for a session and a [`Role`]. A model turns a [`Request`] into a stream of
//! [`Chunk`]s, and does nothing else: retries, logging and redaction happen around it, in an [`Inference`].

mod error;
mod inference;
mod script;

use std::sync::Arc;

use async_trait::async_trait;
pub use error::{Failure, ModelError};
use futures::stream::BoxStream;
pub use inference::{Inference, Reply};
use schemars::JsonSchema;
pub use script::Script;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::log::{Message, Preamble, Stop, ToolCall, Usage};
use crate::session::Session;

/// The context window of a model whose own is unknown, in tokens.
pub const DEFAULT_WINDOW: u64 = 128_000;

/// What a model is wanted for. A role that the profile does not fill falls back to `main`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The session's own work.
    Main,
    /// Naming a session.
    Titler,
    /// Summarising one.
    Compactor,
    /// The work of a child session.
    Subagent,
    /// Taking over after retries have failed.
    Fallback,
}

/// All that a model is told. The loop's requests are a function of the log.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Request {
    /// The system prompt and the tools.
    pub preamble: Arc<Preamble>,
    /// The conversation. Messages of the user may follow one another.
    pub messages: Vec<Arc<Message>>,
    /// A cap on the reply, in tokens, where the model's usual one is too high.
    pub max_output: Option<u64>,
}

/// A piece of a streamed reply.
#[derive(Debug, Clone, PartialEq)]
pub enum Chunk {
    /// More words for the user.
    Text(String),
    /// More reasoning, for the user to read.
    Thought(String),
    /// A finished reasoning block, in the form that the provider wants back.
    Reasoning(Value),
    /// A finished call.
    Call(ToolCall),
    /// The counts for the whole request. A later one replaces an earlier one.
    Usage(Usage),
    /// Something that the user should know, such as that the server cut the prompt.
    Warning(String),
    /// The reply is whole. A stream that ends without this was cut. With calls, the usual reason is `EndTurn`.
    Stop(Stop),
}

/// A streamed reply. Dropping it abandons the request.
pub type Chunks = BoxStream<'static, Result<Chunk, ModelError>>;

/// What is known of a model.
#[derive(Debug, Clone, PartialEq)]
pub struct ModelInfo {
    /// `provider/model`. Reasoning is replayed only to the model with the id that made it.
    pub id: String,
    /// The context window, in tokens.
    pub window: u64,
}

/// One model of one provider.
#[async_trait]
pub trait Model: Send + Sync {
    /// What is known of it.
    fn info(&self) -> ModelInfo;

    /// Makes one attempt at the request.
    async fn stream(&self, request: &Request) -> Result<Chunks, ModelError>;
}

/// A source of models that a crate adds to the ctx, for a service that speaks none of the built-in protocols.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The first half of `provider/model`.
    fn name(&self) -> &str;

    /// The model with this id.
    async fn model(&self, id: &str) -> Result<Arc<dyn Model>, ModelError>;
}

/// The service that decides which model does what.
#[async_trait]
pub trait Models: Send + Sync {
    /// The model for this role, given the profile and the session's settings. It is called for every step.
    ///
    /// In a subagent's session, `Main` means the `Subagent` role.
    async fn resolve(&self, session: &Session, role: Role) -> Result<Arc<dyn Model>, ModelError>;

    /// Checks that the main model has the key it needs, without calling it.
    async fn authenticate(&self) -> Result<(), ModelError> {
        Ok(())
    }

    /// Forgets the keys that `trt login` stored.
    async fn logout(&self) -> Result<(), ModelError> {
        Ok(())
    }
}

/// Put in a session's scope by an interface whose profile lets the user send that session to another base URL.
/// Without it, the session's `baseUrl` setting is neither offered nor honoured.
pub struct BaseUrlAllowed;
