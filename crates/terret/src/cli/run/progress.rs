//! What a run shows on stderr: a line for each thing done, and on a terminal a spinner for the thing in hand.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use terret_core::log::{CallId, Event, Level, SessionId, TodoStatus, Usage};
use terret_core::text;
use terret_core::tool::{Diff, Output};
use tokio::time::{Instant, sleep_until};

use crate::cli::terminal;

const FRAME: Duration = Duration::from_millis(100);
/// The most that is shown of a title, or of one line of a result, in bytes.
const WIDEST: usize = 200;

pub(super) struct Progress {
    /// With `--json`, the events themselves are the progress.
    quiet: bool,
    spinner: Option<ProgressBar>,
    next_frame: Option<Instant>,
    activity: String,
    /// The end of the text that is streaming.
    glimpse: String,
    /// The titles of the calls that have not begun.
    waiting: HashMap<CallId, String>,
    usage: Usage,
}

impl Progress {
    pub(super) fn new(quiet: bool) -> Self {
        Self {
            quiet,
            spinner: None,
            next_frame: (!quiet && io::stderr().is_terminal()).then(|| Instant::now() + FRAME),
            activity: "Starting".into(),
            glimpse: String::new(),
            waiting: HashMap::new(),
            usage: Usage::default(),
        }
    }

    pub(super) fn follow(&mut self, event: &Event) {
        match event {
            Event::StepStarted { model } => self.begin(format!("Asking {model}")),
            Event::Text { text } | Event::Thought { text } => self.glimpse(text),
            Event::Call { call, intent } => {
                self.waiting.insert(call.id.clone(), text::headline(&intent.title, WIDEST));
            }
            Event::CallStarted { call } => {
                let title = self.waiting.remove(call).unwrap_or_else(|| "A call from an earlier turn".into());
                self.line(&format!("• {title}"));
                self.begin(title);
            }
            Event::CallEnded { call, output } => match self.waiting.remove(call) {
                Some(title) => self.line(&format!("✗ {title}\n  {}", text::headline(&output.text(), 4 * WIDEST))),
                None => outcome(output).iter().for_each(|line| self.line(&format!("  {line}"))),
            },
            Event::Todos { todos } => {
                let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
                if let Some(todo) = todos.iter().find(|todo| todo.status == TodoStatus::InProgress) {
                    self.line(&format!("  {done} of {} done; now: {}", todos.len(), todo.content));
                }
            }
            Event::Notice { level: Level::Info, text } => self.line(text),
            Event::Notice { level: Level::Warning, text } => self.line(&format!("warning: {text}")),
            Event::Usage { usage, .. } => self.usage += *usage,
            _ => {}
        }
    }

    /// Shows the end of streaming text beside the spinner.
    pub(super) fn glimpse(&mut self, more: &str) {
        if self.next_frame.is_some() {
            self.glimpse.push_str(more);
            self.glimpse = text::tail(&self.glimpse, WIDEST).into();
        }
    }

    pub(super) fn line(&mut self, text: &str) {
        match &self.spinner {
            _ if self.quiet => {}
            Some(spinner) => spinner.suspend(|| terminal::tell(text)),
            None => terminal::tell(text),
        }
    }

    /// Waits until the spinner's next frame is due, and draws it. With no terminal it never returns.
    pub(super) async fn animate(&mut self) {
        let Some(due) = self.next_frame else { return std::future::pending().await };
        sleep_until(due).await;
        self.next_frame = Some(Instant::now() + FRAME);
        let spinner = self.spinner.get_or_insert_with(|| {
            let style = ProgressStyle::with_template("{spinner} {wide_msg:.dim}").expect("the template is valid");
            ProgressBar::new_spinner().with_style(style)
        });
        let newest = self.glimpse.trim_end().lines().last().unwrap_or_default();
        spinner.set_message(terminal::harmless(&format!("{}  {newest}", self.activity).replace(['\n', '\t'], " ")));
        spinner.tick();
    }

    /// Takes the spinner off the screen until its next frame.
    pub(super) fn clear(&mut self) {
        self.spinner.take().inspect(ProgressBar::finish_and_clear);
    }

    /// The run's last line. It counts every request: titles, summaries and subagents too.
    pub(super) fn summary(&self, session: &SessionId) -> String {
        let Usage { input, output, cache_read, reasoning, cost, .. } = self.usage;
        if self.usage.tokens() == 0 {
            return format!("Session {session}");
        }
        let part = |count, kind| if count == 0 { String::new() } else { format!(" ({} {kind})", HumanCount(count)) };
        let input = format!("{} tokens in{}", HumanCount(input), part(cache_read, "cached"));
        let output = format!("{} out{}", HumanCount(output), part(reasoning, "reasoning"));
        let cost = cost.map_or("unknown".into(), |dollars| format!("${dollars:.4}"));
        format!("Session {session}: {input}, {output}, cost {cost}")
    }

    fn begin(&mut self, activity: String) {
        self.activity = activity;
        self.glimpse.clear();
    }
}

/// The last lines of a command or of a failure, or the size of an edit.
fn outcome(output: &Output) -> Vec<String> {
    if !output.diffs.is_empty() {
        return vec![size(&output.diffs)];
    }
    let kept = if output.failed { 3 } else { usize::from(output.exit.is_some()) };
    let text = if kept == 0 { String::new() } else { output.text() };
    let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(kept);
    let mark = if output.failed { "✗ " } else { "" };
    let mut last: Vec<_> = lines.map(|line| format!("{mark}{}", text::headline(line, 2 * WIDEST))).collect();
    last.reverse();
    last
}

fn size(diffs: &[Diff]) -> String {
    let lines: Vec<_> = diffs.iter().flat_map(crate::cli::diff::lines).collect();
    let count = |mark| lines.iter().filter(|line| line.starts_with(mark)).count();
    format!("+{} -{}", count('+'), count('-'))
}
