//! A sandbox row that is none: commands run in the editor's terminal, through `terminal/*`.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use terret_core::prelude::*;
use terret_core::seam::{Control, Enclosure, Exit, Io, Process, Sandbox, SandboxError, Signal, Spec};
use terret_core::text;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Audience;
use crate::acp;
use crate::rpc::{Peer, Unanswered};

/// How much output the editor is asked to keep, in bytes.
const KEPT: usize = 1 << 20;
/// How often it is asked for a running command's output.
const POLL: Duration = Duration::from_millis(500);
/// How long it may take over anything but the command itself.
const WAIT: Duration = Duration::from_secs(10);

/// Runs commands in the editor's own terminal, with the editor's environment. Nothing contains them, so `auto` mode
/// asks before each one.
#[derive(Deserialize, JsonSchema)]
struct EditorTerminal {}

#[async_trait]
impl Plugin for EditorTerminal {
    const NAME: &str = "Terret::ACP::Terminal";
    const PROVIDES: &[Service] = &[Service::of::<dyn Sandbox>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.provide::<dyn Sandbox>(Arc::new(self))?;
        Ok(())
    }
}

terret_core::register!(EditorTerminal);

#[async_trait]
impl Sandbox for EditorTerminal {
    fn describe(&self) -> String {
        "the editor's terminal, unsandboxed".into()
    }

    fn isolates(&self) -> bool {
        false
    }

    async fn start(&self, session: &Session) -> Result<Arc<dyn Enclosure>, SandboxError> {
        let (audience, session_id) = (session.ctx().find().ok_or_else(no_terminal)?, session.id().to_string().into());
        Ok(Arc::new(Terminals { audience, session_id, stopping: CancellationToken::new(), tasks: TaskTracker::new() }))
    }
}

fn no_terminal() -> SandboxError {
    SandboxError::Start(
        "Terret::ACP::Terminal needs an editor that offers a terminal (on a server, `allow_editor_bridges` too); \
         use one, or choose another plugin for the `sandbox` row"
            .into(),
    )
}

/// One session's terminals.
struct Terminals {
    audience: Arc<Audience>,
    session_id: acp::SessionId,
    stopping: CancellationToken,
    tasks: TaskTracker,
}

#[async_trait]
impl Enclosure for Terminals {
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError> {
        let (Io::Pipes, [command, args @ ..]) = (spec.io, spec.argv.as_slice()) else {
            return Err(SandboxError::Spawn(
                "the editor's terminal takes no input, so it runs only whole commands".into(),
            ));
        };
        let peer = self.audience.one(|can| can.run_commands).ok_or_else(no_terminal)?.peer.clone();
        let session_id = self.session_id.clone();
        let request = acp::CreateTerminalRequest::new(session_id.clone(), command)
            .args(args.to_vec())
            .env(spec.env.into_iter().map(|(name, value)| acp::EnvVariable::new(name, value)).collect())
            .cwd(spec.cwd)
            .output_byte_limit(KEPT as u64);
        let ((output, stdout), (exit, exited)) = (tokio::io::duplex(KEPT), watch::channel(None));
        let handle = Handle { exited, kill: self.stopping.child_token() };
        let ((created, creation), kill) = (oneshot::channel(), handle.kill.clone());

        // In a task of its own, so that a terminal is released even if the call is cancelled while it is being made.
        self.tasks.spawn(async move {
            let terminal = match peer.request::<acp::CreateTerminalResponse>("terminal/create", request).await {
                Ok(made) => Terminal { peer, name: json!({ "sessionId": session_id, "terminalId": made.terminal_id }) },
                Err(error) => return drop(created.send(Err(error))),
            };
            let _ = created.send(Ok(()));
            exit.send_replace(Some(
                terminal.run(output, &kill).await.map_err(|error| SandboxError::Lost(error.to_string())),
            ));
            let _ = terminal.ask::<IgnoredAny>("terminal/release").await;
        });
        creation.await.unwrap_or(Err(Unanswered::Gone)).map_err(|error| SandboxError::Spawn(error.to_string()))?;
        let (stdin, stderr) = (Box::new(tokio::io::sink()), Box::new(tokio::io::empty()));
        Ok(Process { stdin, stdout: Box::new(stdout), stderr, control: Box::new(handle) })
    }

    fn has_pipes(&self) -> bool {
        false
    }

    async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let _ = tokio::time::timeout(WAIT, self.tasks.wait()).await;
    }
}

struct Terminal {
    peer: Arc<Peer>,
    /// The params that every request about it takes.
    name: Value,
}

impl Terminal {
    async fn ask<R: DeserializeOwned>(&self, method: &str) -> Result<R, Unanswered> {
        self.peer.request_within(WAIT, method, &self.name).await
    }

    async fn run(&self, mut output: DuplexStream, kill: &CancellationToken) -> Result<Exit, Unanswered> {
        let mut given = String::new();
        let mut exited = pin!(self.peer.request::<acp::TerminalExitStatus>("terminal/wait_for_exit", &self.name));
        let status = loop {
            tokio::select! {
                biased;
                () = kill.cancelled() => break self.ask::<IgnoredAny>("terminal/kill").await.map(|_| None)?,
                status = &mut exited => break Some(status?),
                () = tokio::time::sleep(POLL) => {}
            }
            let poll = async {
                let mut so_far = self.ask::<acp::TerminalOutputResponse>("terminal/output").await?.output;
                // The last line may still be redrawn.
                so_far.truncate(so_far.rfind('\n').map_or(0, |end| end + 1));
                let before = std::mem::replace(&mut given, so_far);
                let _ = output.write_all(unseen(&before, &given).as_bytes()).await;
                Ok(())
            };
            kill.run_until_cancelled(poll).await.transpose()?;
        };
        let whole = self.ask::<acp::TerminalOutputResponse>("terminal/output").await?;
        let cut = if whole.truncated { "[the editor kept only the end of the output]\n" } else { "" };
        let rest = [cut, unseen(&given, &whole.output)].concat();
        let _ = tokio::time::timeout(WAIT, output.write_all(rest.as_bytes())).await;
        Ok(match status.and_then(|status| status.exit_code) {
            Some(code) => Exit::Code(code.cast_signed()),
            // Editors name signals as they please, and a terminal is ended with this one.
            None => Exit::Signal(9),
        })
    }
}

/// The part of `now` that follows `before`, though the editor may have dropped the start of it meanwhile.
fn unseen<'a>(before: &str, now: &'a str) -> &'a str {
    let after_the_same_end = || Some(now.rsplit_once(text::tail(before, 256))?.1);
    now.strip_prefix(before).or_else(after_the_same_end).unwrap_or(if before.starts_with(now) { "" } else { now })
}

struct Handle {
    exited: watch::Receiver<Option<Result<Exit, SandboxError>>>,
    kill: CancellationToken,
}

#[async_trait]
impl Control for Handle {
    async fn wait(&self) -> Result<Exit, SandboxError> {
        let mut exited = self.exited.clone();
        let exit = exited.wait_for(Option::is_some).await.ok().and_then(|exit| exit.clone());
        exit.unwrap_or_else(|| Err(SandboxError::Lost(Unanswered::Gone.to_string())))
    }

    fn signal(&self, _: Signal) {
        self.kill.cancel();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.kill.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::unseen;

    #[test]
    fn output_is_given_once_even_when_its_start_is_dropped() {
        let lines = |range: std::ops::Range<u32>| range.map(|n| format!("line {n}\n")).collect::<String>();
        assert_eq!(unseen("", "a\n"), "a\n");
        assert_eq!(unseen("a\n", "a\na\n"), "a\n");
        assert_eq!(unseen("a\nb\n", "a\nb"), "");
        assert_eq!(unseen(&lines(0..100), &lines(50..120)), lines(100..120));
        assert_eq!(unseen(&lines(0..100), &lines(200..220)), lines(200..220));
    }
}
