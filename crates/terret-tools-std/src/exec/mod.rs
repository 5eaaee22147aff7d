//! Bash, jobs and terminals. All three run in the session's one sandbox, and start from the state of its [`shell`].

mod background;
mod bash;
mod capture;
mod drain;
mod jobs;
mod plain;
mod shell;
mod state;
mod terminals;

use std::time::Duration;

use terret_core::tool::{Concurrency, Traits};

/// Ending a process that the session itself started needs no approval, and is open to it in every mode.
const OWN_PROCESS: Traits = Traits { concurrency: Concurrency::Serial, ..Traits::PURE };

/// How long a process has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(1);

/// The longest that one call waits on a job or a terminal.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A call's `timeout`, or else the usual one. Both are in milliseconds.
fn patience(timeout: Option<u64>, usual: u64) -> Duration {
    Duration::from_millis(timeout.unwrap_or(usual)).min(LONGEST_WAIT)
}

/// Puts Terret's own remarks under a command's output, each in brackets on a line of its own.
fn annotate(mut text: String, notes: impl IntoIterator<Item = String>) -> String {
    for note in notes {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += &format!("[{note}]");
    }
    if text.is_empty() { "[no output]".into() } else { text }
}
