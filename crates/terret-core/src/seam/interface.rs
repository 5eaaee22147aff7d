use async_trait::async_trait;
use serde_json::Value;

use crate::kernel::BoxError;
use crate::log::Event;
use crate::session::{Session, Turn};
use crate::tool::Call;

/// A part of the system prompt. Sections come in row order.
#[async_trait]
pub trait Section: Send + Sync {
    /// The text, if there is any. It is logged, and rendered again only after a compaction or a change of tools:
    /// to tell the model of a change, log an [`Event::Context`].
    async fn render(&self, session: &Session) -> Option<String>;
}

/// A slash command. The first in row order wins a name.
#[async_trait]
pub trait Command: Send + Sync {
    /// How it is listed.
    fn info(&self) -> CommandInfo;

    /// Runs it, as the whole of `turn`. `input` is the rest of the line.
    async fn run(&self, turn: &Turn, input: &str) -> Result<CommandResult, BoxError>;
}

/// How a slash command is listed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CommandInfo {
    /// Its name, without the slash.
    pub name: String,
    /// What it does.
    pub description: String,
    /// What may follow the name, if anything.
    pub hint: Option<String>,
}

impl CommandInfo {
    /// A command that takes no input.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), hint: None }
    }
}

/// What a slash command comes to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CommandResult {
    /// Markdown for the user. No model is asked.
    Output(String),
    /// A prompt for the model, which the turn then answers.
    Prompt(String),
}

/// A setting that the user can change for one session, such as `mode` or `model`.
#[async_trait]
pub trait SessionOption: Send + Sync {
    /// Its key in [`Event::Setting`].
    fn key(&self) -> &str;

    /// How it stands in this session, or none if it is not offered there. This is on the start-up path.
    fn view(&self, session: &Session) -> Option<OptionView>;

    /// The events that give it this value, or why it cannot have it.
    async fn change(&self, session: &Session, value: &str) -> Result<Vec<Event>, BoxError>;
}

/// How a [`SessionOption`] stands.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OptionView {
    /// Its label.
    pub name: String,
    /// The value now, which is always among the choices.
    pub current: String,
    /// The values on offer. An option may accept others too.
    pub choices: Vec<Choice>,
}

/// One value of a [`SessionOption`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Choice {
    /// The value.
    pub value: String,
    /// Its label.
    pub name: String,
    /// What it means.
    pub description: Option<String>,
}

/// A method that a row adds to the protocol.
#[async_trait]
pub trait Extension: Send + Sync {
    /// Its name, which begins with `_`.
    fn method(&self) -> &str;

    /// Answers a request. `session` is the one that its `sessionId` names, if it has one.
    async fn call(&self, session: Option<&Session>, params: Value) -> Result<Value, BoxError>;
}

/// Whoever can put an open question to the user. An interface that can provides this in a session's scope.
#[async_trait]
pub trait Interviewer: Send + Sync {
    /// The user's answer, or none if they decline. `choices` are suggestions, and may be empty.
    async fn interview(&self, call: &Call, question: &str, choices: &[String]) -> Result<Option<String>, BoxError>;
}
