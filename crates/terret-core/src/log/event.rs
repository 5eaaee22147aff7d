use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallId, Content, Preamble, SessionId, ToolCall, Usage};
use crate::model::Role;
use crate::tool::{Intent, Output};

/// An event's position in its session, from 1.
pub type Seq = u64;

/// Milliseconds since the Unix epoch.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

/// An event in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Its position. A message's id is the position of the event that began it.
    pub seq: Seq,
    /// When it was logged, as [`now`] gives it.
    pub at: u64,
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
}

/// Something that happened in a session. This is the stored format: add to it, and never change what is there.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "events are short-lived, and a box would be in every pattern")]
pub enum Event {
    /// A turn began.
    TurnStarted,
    /// The user spoke.
    User {
        /// The prompt.
        content: Vec<Content>,
    },
    /// A row told the model something. It is not shown as anyone's words.
    Context {
        /// Which row or file it came from.
        source: String,
        /// What the model is told.
        text: String,
    },
    /// The user ran a slash command. The model does not see this.
    Command {
        /// The line as typed.
        line: String,
    },
    /// A slash command's answer. The model does not see this.
    CommandOutput {
        /// Markdown.
        text: String,
    },
    /// The system prompt and tools, from here on.
    Preamble(Arc<Preamble>),
    /// A model request began.
    StepStarted {
        /// The `provider/model` asked.
        model: String,
    },
    /// More of the reply.
    Text {
        /// The new text.
        text: String,
    },
    /// More of the model's reasoning, for the user to read.
    Thought {
        /// The new text.
        text: String,
    },
    /// A finished reasoning block, for the model that made it.
    Reasoning {
        /// The block in the provider's own form.
        block: Value,
    },
    /// The reply asks for a tool.
    Call {
        /// The call, as it will run.
        call: ToolCall,
        /// What it will touch, and how to show it.
        intent: Intent,
    },
    /// The reply ended. After `failed`, the model never sees it.
    StepEnded {
        /// Why.
        stop: Stop,
    },
    /// The user was asked to approve something.
    Asked {
        /// The call in question, if it is about one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        /// Why approval is needed.
        reason: String,
    },
    /// The user's verdict.
    Answered {
        /// The call in question, if it is about one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<CallId>,
        /// The verdict.
        answer: Answer,
        /// The rules that `always` saved.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rules: Vec<String>,
    },
    /// A call passed its checks, and may now have effects.
    CallStarted {
        /// The call.
        call: CallId,
    },
    /// A call's one result.
    CallEnded {
        /// The call.
        call: CallId,
        /// The result.
        output: Output,
    },
    /// A call handed its work to a child session.
    Subagent {
        /// The call.
        call: CallId,
        /// The child.
        session: SessionId,
    },
    /// What one model request used.
    Usage {
        /// What the request was for. Only `main` says how full the context is.
        role: Role,
        /// The `provider/model` asked.
        model: String,
        /// That model's context window, in tokens.
        window: u64,
        /// The counts.
        usage: Usage,
    },
    /// The todo list, whole.
    Todos {
        /// Every item.
        todos: Vec<Todo>,
    },
    /// The session's title.
    Title {
        /// One line.
        title: String,
    },
    /// A setting of this session changed, such as `mode` or `model`.
    Setting {
        /// Which.
        key: String,
        /// The new value; none goes back to the profile's.
        value: Option<String>,
    },
    /// Terret told the user something, such as that it is retrying. The model does not see this.
    Notice {
        /// How much it matters.
        level: Level,
        /// The message.
        text: String,
    },
    /// For the model, a summary now stands for every message before `keep_from`.
    Compacted {
        /// The summary.
        summary: String,
        /// The position of the first message that is kept.
        keep_from: Seq,
    },
    /// The model's view is again what it was just after the event `to`.
    Rewound {
        /// A position between turns.
        to: Seq,
    },
    /// An event that only the row which logged it understands.
    Custom {
        /// A name that begins with the row's, such as `undo.snapshot`.
        kind: String,
        /// Anything.
        data: Value,
    },
    /// The turn ended.
    TurnEnded {
        /// Why.
        stop: Stop,
        /// The error, if it failed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
}

impl Event {
    /// A [`Notice`](Self::Notice).
    pub fn notice(level: Level, text: impl Into<String>) -> Self {
        Self::Notice { level, text: text.into() }
    }

    /// A [`Context`](Self::Context).
    pub fn context(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Context { source: source.into(), text: text.into() }
    }
}

/// Why a reply or a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// The model finished.
    EndTurn,
    /// The model reached its output limit.
    MaxTokens,
    /// The turn reached its step limit.
    MaxSteps,
    /// The model, or its provider's filter, refused.
    Refusal,
    /// A row stopped the work, such as for a budget, and logged a notice that says why.
    Halted,
    /// The user cancelled.
    Cancelled,
    /// An error, or the end of the process.
    Failed,
}

/// The answer to a request for approval.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    /// Allow this one.
    Once,
    /// Allow this one, and save the rules that were offered.
    Always,
    /// Do not allow it.
    Reject,
    /// Nobody was there to ask, which allows nothing.
    Nobody,
}

/// How much a notice matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Progress.
    Info,
    /// Something that the user may have to act on.
    Warning,
}

/// One item of the todo list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// How far it has got.
    pub status: TodoStatus,
}

/// How far a todo has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "without variant docs, the schema that models get is a plain enum")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}
