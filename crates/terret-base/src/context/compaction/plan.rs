//! What one compaction keeps, and how the room is shared.

use std::fmt::Write;
use std::sync::Arc;

use terret_core::log::{Entry, Message, Seq, State, Todo, TodoStatus};
use terret_core::text;

use super::gauge::{self, Reading, bytes};
use super::rounds::Task;
use super::transcript;

const LONGEST_SUMMARY: u64 = 4000;
/// With fewer tokens of messages than this, an overflow is not their fault.
const WORTH_SHRINKING: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// `/compact`.
    Asked,
    /// The window is nearly full.
    Full,
    /// The provider refused the request, after this many compactions for the same step.
    Overflow { rescues: u32 },
}

pub(super) struct Plan {
    /// The messages that the summary stands for.
    pub(super) older: Vec<Arc<Message>>,
    pub(super) keep_from: Seq,
    /// The most that the summary may take.
    pub(super) summary_tokens: u64,
    todos: Vec<Todo>,
    /// The request in hand, if it is not among the kept messages.
    task: Option<String>,
    task_is_cut: bool,
    /// The newest step, abridged, if it is too large to keep and the model has yet to read it.
    latest: Option<String>,
}

impl Plan {
    /// None if there is nothing to summarise.
    pub(super) fn new(state: &State, reading: &Reading, cause: Cause, keep: u64, task: Option<Task>) -> Option<Self> {
        let entries = state.conversation.entries();
        let room = match cause {
            Cause::Overflow { rescues: 1.. } if reading.history < WORTH_SHRINKING => return None,
            // The estimate has been wrong twice, so only the size that was refused says anything.
            Cause::Overflow { rescues: 1.. } => reading.room().min(reading.history / 2),
            _ => reading.room(),
        };
        let (share, summary_tokens) = (room / 4, LONGEST_SUMMARY.min(room / 4));
        let mut cut = cut_within(entries, keep.min(share).min(reading.history / 2));

        // The newest step is what the model must answer, so it stays whole if it can.
        let newest = entries.iter().rposition(|entry| !matches!(*entry.message, Message::Tool(_)))?;
        let task_before = |cut: usize| task.as_ref().filter(|task| entries.get(cut).is_none_or(|e| task.from < e.seq));
        if cause != Cause::Asked && cut > newest {
            let task_tokens = task_before(newest).map_or(0, |task| gauge::text_tokens(&task.text).min(share));
            let alone = entries[..newest].iter().all(|entry| transcript::is_summary(&entry.message));
            let rest = if alone { gauge::total(&entries[..newest]) } else { task_tokens + summary_tokens };
            // Rather than be cut, it may take half of what is kept free for the reply.
            let spare = if cause == Cause::Full { (reading.window - reading.limit) / 2 } else { 0 };
            let fits = gauge::total(&entries[newest..]) + rest <= room + spare;
            let refused_alone = alone && cause != Cause::Full && reading.history >= WORTH_SHRINKING;
            if fits && !refused_alone {
                cut = newest;
            }
        }
        let (older, kept) = entries.split_at(cut);
        if !kept.is_empty() && older.iter().all(|entry| transcript::is_summary(&entry.message)) {
            return None;
        }

        let messages = |entries: &[Entry]| entries.iter().map(|entry| entry.message.clone()).collect::<Vec<_>>();
        let is_prompt = matches!(*entries[newest].message, Message::User { source: None, .. });
        let unread = cause != Cause::Asked && kept.is_empty() && !is_prompt;
        let task_bytes = bytes(if kept.is_empty() && is_prompt { 2 * share } else { share });
        let task = task_before(cut).map(|task| task.text.trim_end());
        Some(Self {
            older: messages(older),
            keep_from: kept.first().map_or(state.head + 1, |entry| entry.seq),
            summary_tokens,
            todos: state.conversation.todos.clone(),
            task: task.map(|task| text::clip(task, task_bytes).into()),
            task_is_cut: task.is_some_and(|task| task.len() > task_bytes),
            latest: unread.then(|| transcript::abridge(&messages(&entries[newest..]), bytes(share))),
        })
    }

    /// What the user must know of this compaction.
    pub(super) fn warning(&self) -> Option<String> {
        self.task_is_cut.then(|| {
            "Your prompt is too long for the model's window, so the model now sees only its start and its end. \
             Put long material in a file, which it can read in parts."
                .into()
        })
    }

    /// The message that the model gets: the summary, and all that must not depend on a summariser.
    pub(super) fn frame(&self, summary: &str) -> String {
        let mut text = format!("The conversation so far was compacted.\n\n<summary>\n{summary}\n</summary>");
        let mut section = |heading: &str, tag: &str, body: &str| {
            let _ = write!(text, "\n\n{heading}\n<{tag}>\n{body}\n</{tag}>");
        };
        if !self.todos.is_empty() {
            section("Your todo list:", "todos", &text::clip(&checklist(&self.todos), bytes(self.summary_tokens)));
        }
        if let Some(task) = &self.task {
            section("At that point you were working on this request. Do not repeat finished work.", "request", task);
        }
        if let Some(latest) = &self.latest {
            section("Your latest step did not fit, and is abridged. Ask for less at a time.", "latest", latest);
        }
        text
    }
}

/// The start of the longest run of whole steps at the end that fits in `budget` tokens.
fn cut_within(entries: &[Entry], budget: u64) -> usize {
    let (mut cut, mut spent) = (entries.len(), 0);
    for (index, entry) in entries.iter().enumerate().rev() {
        spent += gauge::tokens(&entry.message);
        if spent > budget {
            break;
        }
        // A cut is named by a position, which an earlier message may share.
        let opens = index == 0 || entries[index - 1].seq < entry.seq;
        if opens && !matches!(*entry.message, Message::Tool(_)) {
            cut = index;
        }
    }
    cut
}

fn checklist(todos: &[Todo]) -> String {
    let line = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Pending => "pending",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Completed => "completed",
        };
        format!("- [{status}] {}", todo.content)
    };
    todos.iter().map(line).collect::<Vec<_>>().join("\n")
}
