//! One run of one hook: bounded in time and in output.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};
use terret_core::Session;
use terret_core::log::{Event, StoreError};
use terret_core::seam::{Exit, Io, Process, SandboxError, Spec};
use terret_core::text;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

/// The kind of the event that is logged as a hook starts.
pub(crate) const BEGAN: &str = "hooks.began";

const USUAL_TIMEOUT_MS: u64 = 60_000;
/// The most output that is passed on, in bytes. Twice this is read, so that a secret across the cut is recognised.
const LONGEST_OUTPUT: usize = 16 << 10;
/// How long output is awaited after the exit, when something that the hook left running holds the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(20);

pub(super) struct Script {
    command: String,
    timeout_ms: u64,
    on_host: bool,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("failed with {0}")]
    Exit(Exit),
    #[error("was killed after {0} ms, its `timeout_ms`")]
    Late(u64),
    #[error("could not run: {0}")]
    Sandbox(#[from] SandboxError),
    #[error("could not run: this sandbox gives a command no standard input; set `on_host: true` on the hook")]
    NoInput,
    #[error("could not run: {0}")]
    Log(#[from] StoreError),
}

/// How a run went. As text, it is what the model or the user is told.
pub(super) struct Report {
    name: String,
    fault: Option<Fault>,
    output: String,
}

impl Script {
    pub(super) fn new(command: String, timeout_ms: Option<u64>, on_host: bool) -> Self {
        Self { command, timeout_ms: timeout_ms.unwrap_or(USUAL_TIMEOUT_MS), on_host }
    }

    /// Dropping the future kills the hook and all that it started.
    pub(super) async fn run(&self, session: &Session, mut facts: Value) -> Report {
        (facts["session"], facts["cwd"]) = (json!(session.id()), json!(session.cwd().to_string_lossy()));

        let name = text::headline(&session.ctx().redact(&self.command), 80);
        let mut bytes = Vec::new();
        let fault = self.attempt(session, &name, &facts, &mut bytes).await.err();
        let whole = session.ctx().redact(&String::from_utf8_lossy(&bytes)).into_owned();
        let mut output = text::head(&whole, LONGEST_OUTPUT).trim().to_owned();
        if whole.len() > LONGEST_OUTPUT {
            output += "\n[the rest of its output is left out]";
        }
        Report { name, fault, output }
    }

    async fn attempt(&self, session: &Session, name: &str, facts: &Value, output: &mut Vec<u8>) -> Result<(), Fault> {
        let spec = Spec {
            argv: vec!["sh".into(), "-c".into(), format!("exec 2>&1\n{}", self.command)],
            cwd: session.cwd().into(),
            env: vec![("HOOK_FILE".into(), facts["paths"][0].as_str().unwrap_or_default().into())],
            io: Io::Pipes,
        };
        session
            .log(Event::Custom { kind: BEGAN.into(), data: json!({ "event": facts["event"], "run": name }) })
            .await?;
        if self.on_host {
            return self.attend(super::host::spawn(session.ctx().host(), spec)?, facts, output).await;
        }
        let enclosure = session.enclosure().await?;
        if !enclosure.has_pipes() {
            return Err(Fault::NoInput);
        }
        enclosure.before_command().await?;
        let outcome = self.attend(enclosure.spawn(spec).await?, facts, output).await;
        let failure = outcome.is_err().then(|| String::from_utf8_lossy(output).into_owned());
        if let Some(note) = enclosure.after_command(failure.as_deref()).await {
            output.extend(format!("\n{note}").bytes());
        }
        outcome
    }

    async fn attend(&self, process: Process, facts: &Value, output: &mut Vec<u8>) -> Result<(), Fault> {
        let Process { mut stdin, mut stdout, control, .. } = process;
        let feed = async move {
            // A hook need not read its input.
            let _ = stdin.write_all(format!("{facts}\n").as_bytes()).await;
            let _ = stdin.shutdown().await;
        };
        let drain = async {
            let mut kept = (&mut stdout).take(2 * LONGEST_OUTPUT as u64);
            while kept.read_buf(output).await.is_ok_and(|read| read > 0) {}
            let _ = tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await;
        };
        let mut pipes = std::pin::pin!(futures::future::maybe_done(futures::future::join(feed, drain)));
        let exit = async {
            tokio::select! {
                exit = control.wait() => exit,
                () = &mut pipes => control.wait().await,
            }
        };
        let exit = timeout(Duration::from_millis(self.timeout_ms), exit).await;
        let exit = exit.map_err(|_| Fault::Late(self.timeout_ms))??;
        let _ = timeout(LAST_WORDS, pipes).await;
        if exit.success() { Ok(()) } else { Err(Fault::Exit(exit)) }
    }
}

impl Report {
    pub(super) fn failed(&self) -> bool {
        self.fault.is_some()
    }

    pub(super) fn is_worth_telling(&self) -> bool {
        self.failed() || !self.output.is_empty()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fault {
            Some(fault) => write!(f, "The user's hook `{}` {fault}", self.name)?,
            None => write!(f, "The user's hook `{}` ran", self.name)?,
        }
        if self.output.is_empty() { f.write_str(".") } else { write!(f, ":\n{}", self.output) }
    }
}
