use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;

use crate::kernel::ServiceError;
use crate::session::Session;

/// The service that decides where commands run. Reach it through [`Session::enclosure`].
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// A few words for the user and the model, such as `native sandbox, no network`.
    fn describe(&self) -> String;

    /// Whether commands are kept from the rest of the machine. If not, `auto` mode asks before each one.
    fn isolates(&self) -> bool;

    /// Starts the place that all of this session's commands share. If that fails, nothing may run.
    async fn start(&self, session: &Session) -> Result<Arc<dyn Enclosure>, SandboxError>;
}

/// One session's running sandbox. Nothing in it outlives [`stop`](Self::stop), or Terret itself.
#[async_trait]
pub trait Enclosure: Send + Sync {
    /// Starts a process in a new session and process group, with no secret in its environment.
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError>;

    /// Whether processes have a stdin, and a stderr of their own. In an editor's terminal they have neither.
    fn has_pipes(&self) -> bool {
        true
    }

    /// Called just before a command is given to a process, which may have been started ahead of time.
    async fn before_command(&self) -> Result<(), SandboxError> {
        Ok(())
    }

    /// Called after each command, with its output if it failed. Returns what the model must be told: what the
    /// sandbox blocked or undid, and how the user can grant it.
    async fn after_command(&self, _failure: Option<&str>) -> Option<String> {
        None
    }

    /// Kills everything inside, and waits until it is gone.
    async fn stop(&self);
}

/// A process to start.
#[derive(Debug, Clone)]
pub struct Spec {
    /// The program, found on the sandbox's `PATH`, and its arguments.
    pub argv: Vec<String>,
    /// The working folder.
    pub cwd: PathBuf,
    /// Variables to set on top of the sandbox's own.
    pub env: Vec<(String, String)>,
    /// How it is connected.
    pub io: Io,
}

/// How a process is connected.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Io {
    /// Three pipes, and no controlling terminal.
    Pipes,
    /// A terminal, all of whose output arrives on stdout.
    Terminal {
        /// Its height.
        rows: u16,
        /// Its width.
        columns: u16,
    },
}

/// A running process.
pub struct Process {
    /// Its input. With pipes, shutting this down and dropping it ends the input.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its output. A child that it left running may hold this open, so wait for the exit and not for EOF.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// Its errors. Keep reading this as well as `stdout`, or drop it.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// The process itself.
    pub control: Box<dyn Control>,
}

/// A handle to a process. Dropping it before the process has exited is [`Signal::Kill`].
#[async_trait]
pub trait Control: Send + Sync {
    /// Waits for the exit; all that the process itself wrote can then be read without waiting for more.
    /// It may be called again, and dropping the future loses nothing.
    async fn wait(&self) -> Result<Exit, SandboxError>;

    /// Whether it is known to run still, with nothing that it started. If so, all that has been written to `stdout` can
    /// be read without waiting. Keep reading that meanwhile, and do not ask while a [`wait`](Self::wait) is under way.
    async fn is_alone(&self) -> bool {
        false
    }

    /// Signals the process and all that it started, without waiting.
    fn signal(&self, signal: Signal);
}

/// How to stop a process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ask it to end.
    Terminate,
    /// End it.
    Kill,
}

/// How a process ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// This signal killed it.
    Signal(i32),
}

impl Exit {
    /// Whether it exited with 0.
    pub fn success(self) -> bool {
        self == Self::Code(0)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exit code {code}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
        }
    }
}

/// A failure of the sandbox, as distinct from one of a command in it.
#[derive(Debug, Clone, thiserror::Error)]
pub enum SandboxError {
    /// It could not start, so nothing ran. The message gives the fix.
    #[error("the sandbox could not start, so nothing ran: {0}")]
    Start(String),
    /// It is running, and could not start this process.
    #[error("the command could not start: {0}")]
    Spawn(String),
    /// It died, and everything in it. The next spawn starts another.
    #[error("the sandbox stopped unexpectedly, and the next command gets a new one: {0}")]
    Lost(String),
    /// The profile has no sandbox row.
    #[error(transparent)]
    Missing(#[from] ServiceError),
}

#[derive(Default)]
struct Started(OnceCell<Arc<dyn Enclosure>>);

impl Session {
    /// The sandbox of this session and its subagents. It starts when first needed, and stops when the session closes.
    pub async fn enclosure(&self) -> Result<Arc<dyn Enclosure>, SandboxError> {
        let root = self.root();
        let start = || async {
            let enclosure = root.ctx().get::<dyn Sandbox>()?.start(root).await?;
            let stopping = enclosure.clone();
            root.ctx().on_end(async move { stopping.stop().await });
            Ok(enclosure)
        };
        root.ctx().local::<Started>().0.get_or_try_init(start).await.cloned()
    }
}
