//! One turn's compactions, which must not go on for ever.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use terret_core::log::{Content, Conversation, Message, Part, Seq, State};

use super::gauge::Reading;

/// A turn stops when this many compactions in a row follow no new call and no new result.
const FRUITLESS: u32 = 3;

#[derive(Default)]
pub(super) struct Rounds {
    /// There has been a compaction, and the provider has not counted a request since.
    unproven: bool,
    /// The provider's count stayed over the limit after a compaction, so it does not call for another.
    count_is_stuck: bool,
    hasher: RandomState,
    /// The calls and the results so far.
    seen: HashSet<u64>,
    fruitless: u32,
    task: Option<Task>,
}

/// What the user has asked for in this turn.
#[derive(Clone)]
pub(super) struct Task {
    pub(super) text: String,
    /// The positions of the first and the last message that say so.
    pub(super) from: Seq,
    until: Seq,
}

impl Rounds {
    pub(super) fn compacted(&mut self) {
        self.unproven = true;
    }

    /// Whether the next request is near enough to the window to be compacted first.
    pub(super) fn is_due(&mut self, reading: &Reading) -> bool {
        if let Some(reported) = reading.reported.filter(|_| self.unproven) {
            (self.unproven, self.count_is_stuck) = (false, reported >= reading.limit);
        }
        match reading.trusted().filter(|_| !self.count_is_stuck) {
            Some(used) => used >= reading.limit,
            None => reading.history > reading.room(),
        }
    }

    /// Counts a compaction that is due. True if the model only repeats itself between them.
    pub(super) fn going_in_circles(&mut self, conversation: &Conversation) -> bool {
        let known = self.seen.len();
        for entry in conversation.entries() {
            match &*entry.message {
                Message::Assistant { parts, .. } => self.seen.extend(parts.iter().filter_map(|part| match part {
                    Part::Call(call) => Some(self.hasher.hash_one((&call.name, &call.arguments))),
                    _ => None,
                })),
                Message::Tool(result) => self.seen.extend([self.hasher.hash_one(Content::join(&result.content))]),
                Message::User { .. } => {}
            }
        }
        self.fruitless = if self.seen.len() > known { 0 } else { self.fruitless + 1 };
        self.fruitless >= FRUITLESS
    }

    /// The turn's prompt and any corrections to it, including those that an earlier compaction took out of view.
    pub(super) fn task(&mut self, state: &State) -> Option<Task> {
        let after = self.task.as_ref().map(|task| task.until).or(state.open_turn)?;
        let entries = state.conversation.entries();
        let mut fresh = entries[entries.partition_point(|entry| entry.seq <= after)..].iter().peekable();
        while let Some(entry) = fresh.next() {
            let Message::User { content, source } = &*entry.message else { continue };
            // A slash command's prompt is not the user's own words. It is the last thing said before the first reply.
            let last_said = fresh.peek().is_none_or(|next| matches!(*next.message, Message::Assistant { .. }));
            if source.is_none() || (self.task.is_none() && last_said) {
                let task = self.task.get_or_insert(Task { text: String::new(), from: entry.seq, until: 0 });
                task.text += &format!("{}\n", Content::join(content));
                task.until = entry.seq;
            }
        }
        self.task.clone()
    }
}
