//! A transcript as Markdown. Prompts and replies are Markdown already; all else is fenced, so that it stays text.

use terret_core::text::clip;

use super::terminal::harmless;
use super::transcript::{Call, Entry, Item, Transcript, duration};
use crate::cli::diff;

/// A fenced block is cut down to `longest` bytes.
pub(super) fn render(transcript: &Transcript, longest: usize) -> String {
    let facts: Vec<_> = transcript.facts().iter().map(|(label, value)| format!("- {label}: {}", code(value))).collect();
    let mut blocks = vec![format!("# {}", transcript.title().replace('<', "\\<")), facts.join("\n")];
    for turn in &transcript.turns {
        blocks.extend((turn.number > 0).then(|| format!("## Turn {} ({})", turn.number, turn.summary())));
        blocks.extend(turn.entries.iter().map(|entry| block(entry, longest)));
    }
    harmless(&blocks.join("\n\n")) + "\n"
}

fn block(entry: &Entry, longest: usize) -> String {
    match &entry.item {
        Item::User(text) => format!("**User**\n\n{}", quote(text)),
        Item::Reply(text) => format!("**Agent**\n\n{}", text.trim_end()),
        Item::Thought(text) => format!("*Thinking*\n\n{}", fence("text", text, longest)),
        Item::Aside(label, text) => format!("{}\n\n{}", code(label), fence("text", text, longest)),
        Item::Note(text) => code(text),
        Item::Call(it) => call(it, entry.length(), longest),
    }
}

fn call(call: &Call, length: u64, longest: usize) -> String {
    let heading = format!("**Call** {} ({}, {})", code(&call.title()), call.status(), duration(length));
    let mut blocks = vec![heading, fence("text", &call.input(), longest)];
    blocks.extend(call.notes.iter().map(|note| code(note)));
    if let Some(output) = call.output {
        blocks.push(fence("text", &output.text(), longest));
        for diff in &output.diffs {
            let lines = format!("@@ {}:{} @@\n{}", diff.path.display(), diff.line, diff::lines(diff).join("\n"));
            blocks.push(fence("diff", &lines, longest));
        }
    }
    blocks.join("\n\n")
}

fn quote(text: &str) -> String {
    text.lines().map(|line| format!("> {line}").trim_end().to_owned()).collect::<Vec<_>>().join("\n")
}

fn code(text: &str) -> String {
    let (ticks, space) = (delimiter(text, 1), if text.contains('`') { " " } else { "" });
    format!("{ticks}{space}{}{space}{ticks}", text.replace('\n', " "))
}

fn fence(language: &str, text: &str, longest: usize) -> String {
    let ticks = delimiter(text, 3);
    format!("{ticks}{language}\n{}\n{ticks}", clip(text.trim_end_matches('\n'), longest))
}

/// More backticks than any run in `text`.
fn delimiter(text: &str, fewest: usize) -> String {
    "`".repeat(text.split(|letter| letter != '`').map(|run| run.len() + 1).fold(fewest, usize::max))
}
