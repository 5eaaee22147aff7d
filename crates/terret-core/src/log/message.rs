use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A piece of a prompt or of a tool's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Content {
    /// Plain text.
    Text {
        /// The text.
        text: String,
    },
    /// A picture.
    Image {
        /// Such as `image/png`.
        mime: String,
        /// The bytes, in base64.
        base64: String,
    },
    /// A file or selection that the user mentioned or attached.
    Resource {
        /// Where it is, as the client wrote it.
        uri: String,
        /// The same for a reader: a decoded path, with its lines if it is a selection.
        name: String,
        /// Its text, if it was attached.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
}

impl Content {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// The pieces as a reader of text sees them, one after another.
    pub fn join(pieces: &[Self]) -> String {
        pieces.iter().map(Self::to_string).collect::<Vec<_>>().join("\n")
    }
}

/// The piece as a reader of text sees it.
impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { text } => f.write_str(text),
            Self::Image { mime, .. } => write!(f, "[{mime}]"),
            Self::Resource { name, text: None, .. } => write!(f, "@{name}"),
            Self::Resource { name, text: Some(text), .. } => write!(f, "<attached name={name:?}>\n{text}\n</attached>"),
        }
    }
}

/// Terret's own id for a call. Providers reuse theirs, so theirs cannot name one.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct CallId(pub String);

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolCall {
    /// Unique across sessions: `call_` and 16 hex digits.
    pub id: CallId,
    /// The tool.
    pub name: String,
    /// Always a JSON object.
    pub arguments: Value,
    /// What the provider wants back with the call, such as its own id or a signature.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub provider_data: Value,
    /// Why the call must not run, such as being cut off. This becomes its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl ToolCall {
    /// A call with a new id.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        let id = CallId(format!("call_{:016x}", uuid::Uuid::new_v4().as_u64_pair().1));
        Self { id, name: name.into(), arguments, provider_data: Value::Null, fault: None }
    }
}

/// A call's result, as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ToolResult {
    /// The call that this answers.
    pub call: CallId,
    /// What the tool gave back.
    pub content: Vec<Content>,
    /// Whether the call failed.
    pub failed: bool,
}

/// A piece of a model's reply.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// Words for the user.
    Text(String),
    /// A reasoning block in the provider's own form, to be replayed verbatim and only to the model that made it.
    Reasoning(Value),
    /// A request to run a tool.
    Call(ToolCall),
}

/// One message of a model request.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The user's words, or what a row told the model.
    User {
        /// What was said.
        content: Vec<Content>,
        /// Who said it, when that was not the user.
        source: Option<String>,
    },
    /// A reply. It is never empty, and the results of its calls follow it directly, in call order.
    Assistant {
        /// The `provider/model` that wrote it.
        model: String,
        /// The pieces, in the order they arrived.
        parts: Vec<Part>,
    },
    /// The result of one call.
    Tool(ToolResult),
}

impl Message {
    /// Plain text from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { content: vec![Content::text(text)], source: None }
    }
}

/// A tool, as it is offered to a model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ToolSpec {
    /// What the model calls it.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// What comes before the messages in a request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Preamble {
    /// The system prompt.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<Arc<ToolSpec>>,
}

/// Tokens and money, counted the same way for every provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Every token of the request, cached or not.
    pub input: u64,
    /// Every token of the reply, reasoning too.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// The part of `output` that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning: u64,
    /// US dollars, if the price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Input and output together.
    pub fn tokens(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

/// A sum with an unpriced part has no known cost.
impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.cost = match (self.cost, other.cost) {
            (Some(a), Some(b)) => Some(a + b),
            (None, cost) if self.tokens() == 0 => cost,
            (cost, None) if other.tokens() == 0 => cost,
            _ => None,
        };
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.reasoning = self.reasoning.saturating_add(other.reasoning);
    }
}
