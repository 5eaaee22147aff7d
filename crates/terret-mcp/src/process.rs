//! A stdio server's process, which cannot outlive Terret.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use terret_core::kernel::Host;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

/// How long a server gets to exit by itself once its input has ended.
const GRACE: Duration = Duration::from_millis(500);
/// How much of its stderr is kept, to explain a failure.
const LAST_WORDS: usize = 600;

/// Dropping it kills the server and everything that the server started.
pub(crate) struct ServerProcess {
    wanted: oneshot::Sender<()>,
    /// Ends when all of that is gone, with the last of the server's stderr.
    supervisor: JoinHandle<String>,
}

impl ServerProcess {
    pub(crate) fn spawn(
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
        host: &Host,
        cwd: &Path,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
        // The watchdog leads the server's process group, and kills the group when its own input ends, as it does
        // even when Terret is killed.
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", "read _; kill -KILL 0"]).env_clear().process_group(0);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        let group = watchdog.id().ok_or_else(|| io::Error::other("its watchdog died"))?;

        let mut server = Command::new(program);
        server.args(args).env_clear().envs(host.child_env()).envs(env).current_dir(cwd).process_group(group as i32);
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(output), Some(input), Some(errors)) =
            (server.stdout.take(), server.stdin.take(), server.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let (wanted, unwanted) = oneshot::channel();
        let supervisor = tokio::spawn(supervise(server, watchdog, errors, unwanted));
        Ok((Self { wanted, supervisor }, output, input))
    }

    /// Gives it a moment to exit by itself, ends it, and gives the last of what it wrote to stderr.
    pub(crate) async fn end(mut self) -> String {
        if let Ok(last_words) = tokio::time::timeout(GRACE, &mut self.supervisor).await {
            return last_words.unwrap_or_default();
        }
        drop(self.wanted);
        self.supervisor.await.unwrap_or_default()
    }
}

/// The group goes as soon as the server does: a child that held its output open would hide its death.
async fn supervise(
    mut server: Child,
    mut watchdog: Child,
    errors: ChildStderr,
    unwanted: oneshot::Receiver<()>,
) -> String {
    let mut tail = Vec::new();
    let lifetime = async {
        tokio::select! {
            _ = server.wait() => {}
            _ = unwanted => {}
        }
        // Waiting closes the watchdog's input.
        let _ = watchdog.wait().await;
        let _ = server.kill().await;
    };
    {
        let mut draining = pin!(keep_tail(errors, &mut tail));
        let mut lifetime = pin!(lifetime);
        tokio::select! {
            () = &mut draining => lifetime.await,
            () = &mut lifetime => drop(tokio::time::timeout(GRACE, draining).await),
        }
    }
    String::from_utf8_lossy(&tail).trim().to_owned()
}

async fn keep_tail(mut errors: ChildStderr, tail: &mut Vec<u8>) {
    let mut buffer = vec![0; 4096];
    while let Ok(length @ 1..) = errors.read(&mut buffer).await {
        tail.extend(&buffer[..length]);
        // Whole lines go, so that no secret is cut in two and missed by the redactor.
        let excess = tail.len().saturating_sub(LAST_WORDS);
        if excess > 0 {
            let cut = tail[excess..].iter().position(|&byte| byte == b'\n').map_or(tail.len(), |at| excess + at);
            tail.drain(..cut);
        }
    }
}
