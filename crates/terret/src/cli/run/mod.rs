//! `trt run`: one turn, from a terminal or a script.

mod answer;
mod approval;
mod input;
mod progress;
mod session;

use std::io::{self, IsTerminal};
use std::time::Duration;

use answer::FinalAnswer;
use progress::Progress;
use serde::Serialize;
use terret_core::log::{Content, Record, SessionId, Stop};
use terret_core::session::Update;
use terret_core::{CancellationToken, Ctx, Session};
use tokio::io::AsyncWriteExt;

use super::signals::Signals;
use super::{Failure, booted, terminal};
use crate::compose::Composition;

/// How long a cancelled run waits for a reader of stdout that has stopped reading.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to do. Piped input is added to it, or is the task if there is none; `-` waits for that input
    task: Vec<String>,
    /// Print each event of the log as one line of JSON, in place of the answer
    #[arg(long)]
    json: bool,
    /// The session's mode: ask, auto, plan or read-only
    #[arg(long)]
    mode: Option<String>,
    /// Go on with this stored session
    #[arg(long, short, value_name = "ID")]
    resume: Option<String>,
    /// Go on with the newest session of this folder
    #[arg(long = "continue", short = 'c', conflicts_with = "resume")]
    newest: bool,
}

/// A line of `--json`.
#[derive(Serialize)]
struct Line<'a> {
    session_id: &'a SessionId,
    #[serde(flatten)]
    record: &'a Record,
}

/// With `model_chosen`, the profile's model replaces one that a resumed session had chosen for itself.
pub(super) async fn run(args: Args, composition: Composition, model_chosen: bool) -> Result<(), Failure> {
    let signals = Signals::watch()?;
    let work = async |ctx: &Ctx| {
        let open = async { session::open(ctx, &args, input::prompt(&args.task, ctx).await?, model_chosen).await };
        let Some(opened) = signals.stop.run_until_cancelled(open).await else { return Ok(()) };
        let (session, prompt) = opened?;
        take_turn(&session, prompt, args.json, &signals.stop).await
    };
    let outcome = booted(&composition, work).await;
    signals.caught().map_or(outcome, |number| Err(Failure::Signal(number)))
}

async fn take_turn(
    session: &Session,
    prompt: Vec<Content>,
    json: bool,
    cancel: &CancellationToken,
) -> Result<(), Failure> {
    let mut questions = approval::offer(session)?;
    let (mut progress, mut answer) = (Progress::new(json), FinalAnswer::default());
    let mut running = session.start(prompt, cancel.clone());
    loop {
        // Updates come first, so that all that led to a question is on the screen before it.
        let update = tokio::select! {
            biased;
            update = running.next() => update?,
            Some(question) = questions.recv() => {
                progress.clear();
                question.put().await;
                continue;
            }
            () = progress.animate() => continue,
        };
        match update {
            Some(Update::Logged(record)) => {
                if json {
                    let line = serde_json::to_string(&Line { session_id: session.id(), record: &record })?;
                    write_line(line, cancel).await?;
                }
                answer.follow(&record.event).inspect(|aside| progress.line(aside));
                progress.follow(&record.event);
            }
            Some(Update::Live { text, .. }) => progress.glimpse(&text),
            None => break,
        }
    }

    progress.clear();
    let stop = running.finish().await;
    if !json && !matches!(stop, Err(_) | Ok(Stop::Cancelled | Stop::Failed)) && !answer.text().is_empty() {
        let text = if io::stdout().is_terminal() { terminal::harmless(answer.text()) } else { answer.text().into() };
        write_line(text, cancel).await?;
    }
    terminal::tell(&progress.summary(session.id()));
    Err(Failure::from(match stop? {
        Stop::EndTurn => return Ok(()),
        Stop::MaxTokens => "the answer is cut short, as the model reached its output limit; go on with --continue",
        Stop::MaxSteps => "the turn reached its step limit; go on with --continue, or raise `max_steps`",
        Stop::Refusal => "the model, or its provider's filter, refused the request",
        Stop::Halted => "the turn was stopped before it had finished; its last notice says why",
        Stop::Cancelled => "the turn was cancelled",
        Stop::Failed => "the turn failed",
    }))
}

/// Writes off the runtime's thread, so that a slow reader holds up neither the turn nor a signal.
async fn write_line(line: String, cancel: &CancellationToken) -> Result<(), Failure> {
    let write = async {
        let mut stdout = tokio::io::stdout();
        stdout.write_all((line + "\n").as_bytes()).await?;
        stdout.flush().await
    };
    let give_up = async {
        cancel.cancelled().await;
        tokio::time::sleep(PATIENCE).await;
    };
    let written = tokio::select! {
        written = write => written,
        () = give_up => Err(io::ErrorKind::TimedOut.into()),
    };
    Ok(written.map_err(|error| format!("stdout cannot be written: {error}"))?)
}
