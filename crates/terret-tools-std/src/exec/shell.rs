//! A session's shell. No option, trap or open heredoc can harm the next command, as that gets a new bash.
//!
//! Starting bash costs more than most commands do. So the next one starts ahead of time, and waits on its input; and
//! one stays for as long as its commands are [`plain`](super::plain), succeed, and leave nothing running.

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

use super::plain::is_plain;
use super::state::{Exports, LARGEST_REPORT, Report, Resume, UNLESS_LOST, quote};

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
/// A command's stderr joins its stdout. The real input and stderr move to descriptors that no script would choose.
/// Stderr carries the functions and variables at the start, and a [`Report`] after each command. The first waits for a
/// line of input, as a container's streams are not ordered while it attaches.
///
/// An order is a [`Resume`] and a command, which begins with `+` if bash is to stay. One that lacks its last NUL was
/// cut short, and does not run. The trap reports an `exit`; the last call reports a command that has set a trap.
const WAITER: [&str; 3] = [
    concat!(
        r#"read -r || exit; exec 210<&0 211>&2 2>&1 </dev/null; { declare -F; export -p; printf '\0'; } >&211; "#,
        r#"__terret_report() { set +euvx; [ -n "${__terret_reported-}" ] || { builtin pwd; builtin printf '\0'; "#,
        r#"builtin export -p; builtin printf '\0'; } >&211; __terret_reported=1; }; "#,
        r#"trap '{ __terret_report; } 2>/dev/null' EXIT; __terret_start=$PWD; "#,
        r#"while IFS= read -r -d '' -u 210 __terret_resume && IFS= read -r -d '' -u 210 __terret_command || exit; "#,
        r#"eval "$__terret_resume"; [ . -ef "$PWD" ] || { __terret_in=$PWD; cd -- "$PWD" 2>/dev/null || "#,
        r#"{ __terret_lost=1; cd -- "$__terret_start"; }; }; "#,
    ),
    UNLESS_LOST,
    concat!(
        r#"; [ "${__terret_command:0:1}" = + ]; do eval "${__terret_command:1}" || exit; hash -r; "#,
        r#"printf '\0done\0' >&211; done; exec 210<&-; eval "${__terret_command:1}"; "#,
        r#"{ __terret_status=$?; __terret_report; } 2>/dev/null; builtin exit $__terret_status"#,
    ),
];

/// A bash that has started.
pub(super) struct Started {
    pub(super) process: Process,
    /// Its variables before any command. None if it will give no report.
    pub(super) exports: Option<Exports>,
}

enum Waiting {
    /// It has run a command, and is in the state that this left.
    Staying(Started),
    Starting(AbortOnDropHandle<Result<Started, ToolError>>),
}

#[derive(Default)]
pub(super) struct Shell {
    resume: Mutex<Resume>,
    waiting: Mutex<Option<Waiting>>,
}

impl Shell {
    /// Gives `command` to a bash, in the state that the last command left. That bash ends with the command, unless it
    /// `may_stay` and its report says that it has; then give it back to [`keep`](Self::keep).
    pub(super) async fn run(&self, session: &Session, command: &str, may_stay: bool) -> Result<Started, ToolError> {
        if command.contains('\0') {
            return Err(ToolError::new("a command cannot hold a NUL byte; write it as an escape for printf"));
        }
        let enclosure = session.enclosure().await?;
        enclosure.before_command().await?;
        if !enclosure.has_pipes() {
            return Ok(Started { process: enclosure.spawn(bash(session, command, Io::Pipes)).await?, exports: None });
        }
        let (resume, plain) = (self.resume.lock().clone().0, may_stay && is_plain(command));
        let order = |resume: &str, started: &Started| {
            // A function looks like a program, and can change anything.
            let stay = plain && started.exports.as_ref().is_some_and(|exports| !exports.has_functions);
            format!("{resume}\0{}{command}\0", if stay { '+' } else { '-' })
        };
        let waiting = self.waiting.lock().take();
        let waiting = match waiting {
            Some(Waiting::Staying(staying)) => Some((order("", &staying), staying)),
            Some(Waiting::Starting(task)) => {
                task.await.ok().and_then(Result::ok).map(|new| (order(&resume, &new), new))
            }
            None => None,
        };
        // One that has died, perhaps with its sandbox, is seen to be dead or refuses its input: nothing has run.
        let started = if let Some((order, mut waiting)) = waiting
            && waiting.process.control.wait().now_or_never().is_none()
            && feed(&mut waiting.process, &order).await.is_ok()
        {
            waiting
        } else {
            let mut fresh = start(enclosure.clone(), session.clone()).await?;
            let order = order(&resume, &fresh);
            feed(&mut fresh.process, &order).await?;
            fresh
        };
        if !plain {
            self.start_next(session, enclosure);
        }
        Ok(started)
    }

    /// Takes back a bash that has stayed, and has left nothing running.
    pub(super) fn keep(&self, started: Started) {
        *self.waiting.lock() = Some(Waiting::Staying(started));
    }

    /// Starts a bash for the next command, unless one is waiting.
    pub(super) fn start_next(&self, session: &Session, enclosure: Arc<dyn Enclosure>) {
        if enclosure.has_pipes() {
            let starting = || AbortOnDropHandle::new(tokio::spawn(start(enclosure, session.clone())));
            self.waiting.lock().get_or_insert_with(|| Waiting::Starting(starting()));
        }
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
    pub(super) fn adopt(&self, started: &Exports, report: &Report) {
        if let Some(resume) = Resume::from_report(started, report) {
            *self.resume.lock() = resume;
        }
    }

    /// Lets a session's waiting bash go when its turn ends, so that an idle session costs no process.
    pub(super) fn rest_between_turns(ctx: &Ctx) {
        ctx.observe(|logged: &Logged| {
            if logged.records.last().is_some_and(|record| matches!(record.event, Event::TurnEnded { .. })) {
                logged.session.ctx().local::<Self>().waiting.lock().take();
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

async fn start(enclosure: Arc<dyn Enclosure>, session: Session) -> Result<Started, ToolError> {
    let waiter = bash(&session, &WAITER.concat(), Io::Pipes);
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
