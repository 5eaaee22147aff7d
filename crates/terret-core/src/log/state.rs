use std::collections::BTreeMap;

use super::{Answer, Conversation, Event, Record, Seq, Usage};

/// Everything that follows from a session's log.
#[derive(Debug, Clone, Default)]
pub struct State {
    /// The position of the newest event.
    pub head: Seq,
    /// What the model sees. This is the only part that a rewind takes back.
    pub conversation: Conversation,
    /// The session's own settings, such as `mode`.
    pub settings: BTreeMap<String, String>,
    /// The rules that the user saved by answering "always".
    pub rules: Vec<String>,
    /// The title.
    pub title: Option<String>,
    /// What the session has used, with its titles, summaries and subagents.
    pub usage: Usage,
    /// The start of a turn that has not ended.
    pub open_turn: Option<Seq>,
}

impl State {
    /// The state after these records, which must be a whole log or a prefix of one.
    pub fn of(records: &[Record]) -> Self {
        let mut state = Self::default();
        records.iter().for_each(|record| state.tally(record));
        Self::in_view(records).into_iter().for_each(|record| state.conversation.apply(record));
        state
    }

    /// The records that no rewind has taken out of the model's view, oldest first.
    pub fn in_view(records: &[Record]) -> Vec<&Record> {
        let mut visible = Vec::with_capacity(records.len());
        let mut limit = Seq::MAX;
        for record in records.iter().rev() {
            match record.event {
                _ if record.seq > limit => {}
                Event::Rewound { to } => limit = to,
                _ => visible.push(record),
            }
        }
        visible.reverse();
        visible
    }

    /// Takes in the next record. A rewind needs the whole log, and so [`of`](Self::of).
    pub(crate) fn apply(&mut self, record: &Record) {
        self.tally(record);
        self.conversation.apply(record);
    }

    fn tally(&mut self, record: &Record) {
        self.head = record.seq;
        match &record.event {
            Event::TurnStarted => self.open_turn = Some(record.seq),
            Event::TurnEnded { .. } => self.open_turn = None,
            Event::Setting { key, value: Some(value) } => drop(self.settings.insert(key.clone(), value.clone())),
            Event::Setting { key, value: None } => drop(self.settings.remove(key)),
            Event::Answered { answer: Answer::Always, rules, .. } => self.rules.extend_from_slice(rules),
            Event::Title { title } => self.title = Some(title.clone()),
            Event::Usage { usage, .. } => self.usage += *usage,
            _ => {}
        }
    }
}
