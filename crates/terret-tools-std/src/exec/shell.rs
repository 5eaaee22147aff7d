//! A session's shell. Each command gets a bash of its own, so no option, trap or open heredoc can harm the next.
//!
//! Starting bash costs more than most commands do, so the next one starts while a command runs, and waits on its input.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use terret_core::log::Event;
use terret_core::prelude::*;
use terret_core::seam::{Enclosure, Io, Process, Spec};
use terret_core::session::Logged;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_util::task::AbortOnDropHandle;

use super::state::{Exports, Resume, UNLESS_LOST, quote};

/// The most bytes of exported variables that are carried.
pub(super) const LARGEST_REPORT: usize = 4 << 20;

/// How long bash may take to start. A `BASH_ENV` file could hold it up for ever.
const STARTING: Duration = Duration::from_secs(30);

/// Nobody is there to leave a pager or an editor, or to answer a prompt.
const UNATTENDED: [(&str, &str); 14] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("SYSTEMD_PAGER", "cat"),
    ("AWS_PAGER", ""),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_SEQUENCE_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
    ("TERM", "dumb"),
];

/// What a waiting bash runs. It is one line, so that errors number the command's own lines, and it suits bash 3.2.
///
/// The command's stderr joins its stdout. The real stderr moves to a descriptor that no script would choose, and
/// carries the variables at the start and a report at the end. The first waits for a line of input, as a container's
/// streams are not ordered while it attaches. A command that lacks its last NUL was cut short, and does not run.
/// The trap reports an `exit`; the plain call reports a command that has set a trap of its own.
const WAITER: [&str; 3] = [
    concat!(
        r#"read -r || exit; exec 211>&2 2>&1; export -p >&211; printf '\0' >&211; "#,
        r#"__terret_report() { set +euvx; [ -n "${__terret_reported-}" ] || { builtin pwd; builtin printf '\0'; "#,
        r#"builtin export -p; builtin printf '\0'; } >&211; __terret_reported=1; }; "#,
        r#"trap '{ __terret_report; } 2>/dev/null' EXIT; "#,
        r#"IFS= read -r -d '' __terret_resume && IFS= read -r -d '' __terret_command || exit; "#,
        r#"exec </dev/null; eval "$__terret_resume"; "#,
    ),
    UNLESS_LOST,
    r#"; eval "$__terret_command"; { __terret_status=$?; __terret_report; } 2>/dev/null; builtin exit $__terret_status"#,
];

/// A bash that has started.
pub(super) struct Started {
    pub(super) process: Process,
    /// Its variables before any command. None if it will give no report.
    pub(super) exports: Option<Exports>,
}

#[derive(Default)]
pub(super) struct Shell {
    resume: Mutex<Resume>,
    spare: Mutex<Option<AbortOnDropHandle<Result<Started, ToolError>>>>,
}

impl Shell {
    /// Gives `command` to a bash of its own, in the state that the last command left.
    pub(super) async fn run(&self, session: &Session, command: &str) -> Result<Started, ToolError> {
        if command.contains('\0') {
            return Err(ToolError::new("a command cannot hold a NUL byte; write it as an escape for printf"));
        }
        let enclosure = session.enclosure().await?;
        enclosure.before_command().await?;
        if !enclosure.has_pipes() {
            return Ok(Started { process: enclosure.spawn(bash(session, command, Io::Pipes)).await?, exports: None });
        }
        let input = format!("{}\0{command}\0", self.resume.lock().0);
        let waiter = bash(session, &WAITER.concat(), Io::Pipes);
        let spare = self.spare.lock().take();
        // A spare that has died, perhaps with its sandbox, is seen to be dead or refuses its input: nothing has run.
        let started = if let Some(spare) = spare
            && let Ok(Ok(mut spare)) = spare.await
            && spare.process.control.wait().now_or_never().is_none()
            && feed(&mut spare.process, &input).await.is_ok()
        {
            spare
        } else {
            let mut fresh = start(enclosure.clone(), waiter.clone()).await?;
            feed(&mut fresh.process, &input).await?;
            fresh
        };
        *self.spare.lock() = Some(AbortOnDropHandle::new(tokio::spawn(start(enclosure, waiter))));
        Ok(started)
    }

    /// Starts `argv` on a terminal, in the state that the last command left.
    pub(super) async fn open(&self, session: &Session, argv: &[String], io: Io) -> Result<Process, ToolError> {
        let enclosure = session.enclosure().await?;
        if !enclosure.has_pipes() {
            return Err(ToolError::new("this profile's sandbox gives processes no input; use Bash or job_start"));
        }
        let words = argv.iter().map(|word| quote(word)).collect::<Result<Vec<_>, _>>()?;
        let script = format!("{}\n{UNLESS_LOST}; exec -- {}", self.resume.lock().0, words.join(" "));
        enclosure.before_command().await?;
        Ok(enclosure.spawn(bash(session, &script, io)).await?)
    }

    /// Carries on from where a command ended. After one that gave no report, nothing changes.
    pub(super) fn adopt(&self, started: &Exports, report: &[u8]) {
        if let Some(resume) = Resume::from_report(started, report) {
            *self.resume.lock() = resume;
        }
    }

    /// Lets a session's waiting bash go when its turn ends, so that an idle session costs no process.
    pub(super) fn rest_between_turns(ctx: &Ctx) {
        ctx.observe(|logged: &Logged| {
            if logged.records.last().is_some_and(|record| matches!(record.event, Event::TurnEnded { .. })) {
                logged.session.ctx().local::<Self>().spare.lock().take();
            }
        });
    }
}

fn bash(session: &Session, script: &str, io: Io) -> Spec {
    // Without `--norc`, a bash whose input is a socket takes itself for a remote login and reads `.bashrc`.
    let argv = ["bash", "--norc", "-c", script].map(String::from).into();
    let env = UNATTENDED.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Spec { argv, cwd: session.cwd().into(), env, io }
}

async fn start(enclosure: Arc<dyn Enclosure>, waiter: Spec) -> Result<Started, ToolError> {
    let greeted = tokio::time::timeout(STARTING, greet(enclosure.spawn(waiter).await?)).await;
    greeted.map_err(|_| ToolError::new(format!("bash did not start within {STARTING:?}, so nothing ran")))?
}

async fn greet(mut process: Process) -> Result<Started, ToolError> {
    // If it has died, what it said is the better error.
    let _ = feed(&mut process, "\n").await;
    let mut said = Vec::new();
    // It says no more until it has a command, so the buffer is empty when it is dropped.
    BufReader::new((&mut process.stderr).take(LARGEST_REPORT as u64)).read_until(0, &mut said).await?;
    if let Some(listing) = said.strip_suffix(b"\0") {
        return Ok(Started { exports: Some(Exports::parse(&String::from_utf8_lossy(listing))), process });
    }
    (&mut process.stdout).take(4096).read_to_end(&mut said).await?;
    let exit = process.control.wait().await?;
    Err(ToolError::new(format!("bash could not start ({exit}), so nothing ran: {}", String::from_utf8_lossy(&said))))
}

async fn feed(process: &mut Process, input: &str) -> std::io::Result<()> {
    process.stdin.write_all(input.as_bytes()).await?;
    process.stdin.flush().await
}
