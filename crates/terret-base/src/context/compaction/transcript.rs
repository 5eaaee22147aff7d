//! Messages as plain text of a bounded size.

use std::sync::Arc;

use terret_core::log::{Content, Message, Part};
use terret_core::text;

/// A message cut shorter than this says nothing, so older ones are dropped instead.
const SHORTEST: usize = 160;
/// What the mark of a cut and the gap between messages add to one, in bytes.
const MARKS: usize = 36;
/// How many times more room the user's words get than any other message.
const USER_WEIGHT: usize = 4;

pub(super) fn is_summary(message: &Message) -> bool {
    matches!(message, Message::User { source: Some(source), .. } if source == "compaction")
}

/// The messages in about `budget` bytes. An earlier summary gets up to half, and then the longest are cut first.
pub(super) fn abridge(messages: &[Arc<Message>], budget: usize) -> String {
    let (earlier, rest) = match messages.split_first() {
        Some((first, rest)) if is_summary(first) => (Some(text::clip(&render(first), budget / 2).into_owned()), rest),
        _ => (None, messages),
    };
    let budget = budget.saturating_sub(earlier.as_ref().map_or(0, String::len));
    let weight =
        |message: &Message| if matches!(message, Message::User { source: None, .. }) { USER_WEIGHT } else { 1 };
    let mut lines: Vec<_> = rest.iter().map(|message| (render(message), weight(message))).collect();
    let size = |(line, weight): &(String, usize), cap: usize| line.len().min(cap * weight) + MARKS;

    let mut excess = lines.iter().map(|line| size(line, SHORTEST)).sum::<usize>().saturating_sub(budget);
    let count = lines.len();
    // The oldest go first, and the user's own words last.
    for spare_user in [true, false] {
        let mut left = lines.len();
        lines.retain(|line| {
            left -= 1;
            let goes = excess > 0 && left > 1 && !(spare_user && line.1 == USER_WEIGHT);
            excess = excess.saturating_sub(if goes { size(line, SHORTEST) } else { 0 });
            !goes
        });
    }
    let gap = (lines.len() < count).then(|| format!("[{} older messages are left out]", count - lines.len()));

    let mut cap = budget.max(SHORTEST);
    while cap > SHORTEST && lines.iter().map(|line| size(line, cap)).sum::<usize>() > budget {
        cap = (cap * 9 / 10).max(SHORTEST);
    }
    let lines = lines.iter().map(|(line, weight)| text::clip(line, cap * weight).into_owned());
    earlier.into_iter().chain(gap).chain(lines).collect::<Vec<_>>().join("\n\n")
}

fn render(message: &Message) -> String {
    match message {
        Message::User { content, source: None } => format!("User: {}", Content::join(content)),
        Message::User { content, source: Some(source) } => format!("From {source}: {}", Content::join(content)),
        Message::Tool(result) if result.failed => format!("Failed: {}", Content::join(&result.content)),
        Message::Tool(result) => format!("Result: {}", Content::join(&result.content)),
        Message::Assistant { parts, .. } => {
            let parts = parts.iter().filter_map(|part| match part {
                Part::Text(text) => Some(format!("Agent: {text}")),
                Part::Call(call) => Some(format!("Agent called {} {}", call.name, call.arguments)),
                Part::Reasoning(_) => None,
            });
            parts.collect::<Vec<_>>().join("\n")
        }
    }
}
