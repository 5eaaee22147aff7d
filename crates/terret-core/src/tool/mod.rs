//! Tools, and the one [`pipeline`] that every call goes through.
//!
//! A [`Tool`] is a type with typed arguments. It says what kind of thing it is in its [`Traits`], and what one call
//! touches in an [`Intent`]. Policy, scheduling and the editor's display all follow from those two.

mod call;
mod erased;
mod guard;
mod output;
pub mod pipeline;
mod schema;

use std::path::PathBuf;

use async_trait::async_trait;
pub use call::Call;
pub use erased::DynTool;
pub use guard::{Execute, Guard, Rewrite, Verdict};
pub use output::{Diff, Output, ToolError};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::session::Session;

/// Something that a model can call. Add it with [`Ctx::tool`](crate::Ctx::tool).
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// The arguments. The doc comment of this type describes the tool to the model, and those of its fields
    /// describe the arguments.
    type Args: DeserializeOwned + JsonSchema + Send;

    /// What the model and the allow list call it.
    const NAME: &'static str;

    /// What kind of thing it is.
    const TRAITS: Traits = Traits::CAUTIOUS;

    /// Whether it makes sense in this session. Whether it is allowed is for the guards to say.
    fn available(&self, _session: &Session) -> bool {
        true
    }

    /// What this call would touch. It must have no effect.
    fn intent(&self, _args: &Self::Args) -> Intent {
        Intent::default()
    }

    /// What this call would change, for a request for approval. It must have no effect.
    async fn preview(&self, _args: Self::Args, _call: &Call) -> Vec<Diff> {
        Vec::new()
    }

    /// Does the work. On a cancel the future is polled once more, and then dropped.
    async fn run(&self, args: Self::Args, call: &Call) -> Result<Output, ToolError>;
}

/// What kind of thing a tool is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Traits {
    /// Whether a call can change anything outside the session.
    pub mutating: bool,
    /// When the user is asked first.
    pub approval: Approval,
    /// Whether calls may overlap.
    pub concurrency: Concurrency,
}

impl Traits {
    /// The default: it changes things, policy decides whether to ask, and it runs alone.
    pub const CAUTIOUS: Self = Self { mutating: true, approval: Approval::Policy, concurrency: Concurrency::Serial };
    /// A read with no side effect.
    pub const PURE: Self = Self { mutating: false, approval: Approval::Never, concurrency: Concurrency::Parallel };
}

/// When the user is asked before a call, if the `approvals` row is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    /// Only if one of the profile's rules says so.
    Never,
    /// As the session's mode decides.
    Policy,
    /// In every mode.
    Always,
}

/// Whether a call may overlap its neighbours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concurrency {
    /// It runs together with neighbouring parallel calls.
    Parallel,
    /// It waits for every call before it, and every call after it waits for it.
    Serial,
}

/// What one call touches, and how to show it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Intent {
    /// One line for the user. Left empty, it becomes the tool's name.
    pub title: String,
    /// What sort of work it is.
    pub kind: Kind,
    /// The files and folders that it reads or changes, through [`Fs`](crate::seam::Fs). They are made absolute.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathBuf>,
    /// The shell command that it runs, in the session's sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The host that it contacts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Copied from the tool's [`Traits`], so that the log has it.
    pub mutating: bool,
}

impl Intent {
    /// An intent that touches nothing yet.
    pub fn new(kind: Kind, title: impl Into<String>) -> Self {
        Self { kind, title: title.into(), ..Self::default() }
    }

    /// Adds a path.
    pub fn path(mut self, path: impl Into<PathBuf>) -> Self {
        self.paths.push(path.into());
        self
    }

    /// Sets the command.
    pub fn command(self, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..self }
    }

    /// Sets the host.
    pub fn host(self, host: impl Into<String>) -> Self {
        Self { host: Some(host.into()), ..self }
    }
}

/// What sort of work a call is, which decides its icon in an editor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Reading a file.
    Read,
    /// Changing one.
    Edit,
    /// Looking for something.
    Search,
    /// Running a command.
    Execute,
    /// Getting something from the network.
    Fetch,
    /// Planning or delegating.
    Think,
    /// Changing the session's mode.
    SwitchMode,
    /// Anything else.
    #[default]
    Other,
}
