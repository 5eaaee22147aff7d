//! A stdio server's process, which cannot outlive Terret.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use terret_core::kernel::Host;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

/// How long a server gets to exit by itself once its input has ended.
const GRACE: Duration = Duration::from_millis(500);
/// How much of its stderr is kept, to explain a failure.
const LAST_WORDS: usize = 600;

/// Dropping it kills the server and everything that the server started.
pub(crate) struct ServerProcess {
    server: Child,
    /// A shell that leads the server's process group, and kills the group when its own input ends. That happens
    /// when this is dropped, and when Terret is killed.
    watchdog: Child,
    stderr: Arc<Mutex<Vec<u8>>>,
    draining: JoinHandle<()>,
}

impl ServerProcess {
    pub(crate) fn spawn(
        program: &str,
        args: &[String],
        env: &BTreeMap<String, String>,
        host: &Host,
        cwd: &Path,
    ) -> io::Result<(Self, ChildStdout, ChildStdin)> {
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
        let stderr = Arc::default();
        let draining = tokio::spawn(keep_tail(errors, Arc::clone(&stderr)));
        Ok((Self { server, watchdog, stderr, draining }, output, input))
    }

    /// Ends it, and gives the last of what it wrote to stderr.
    pub(crate) async fn end(mut self) -> String {
        let _ = tokio::time::timeout(GRACE, self.server.wait()).await;
        // Waiting closes the watchdog's input.
        let _ = self.watchdog.wait().await;
        let _ = self.server.kill().await;
        let _ = tokio::time::timeout(GRACE, &mut self.draining).await;
        self.draining.abort();
        String::from_utf8_lossy(&self.stderr.lock()).trim().to_owned()
    }
}

async fn keep_tail(mut errors: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; 4096];
    while let Ok(length @ 1..) = errors.read(&mut buffer).await {
        let mut tail = tail.lock();
        tail.extend(&buffer[..length]);
        // Whole lines go, so that no secret is cut in two and missed by the redactor.
        let excess = tail.len().saturating_sub(LAST_WORDS);
        if excess > 0 {
            let cut = tail[excess..].iter().position(|&byte| byte == b'\n').map_or(tail.len(), |at| excess + at);
            tail.drain(..cut);
        }
    }
}
