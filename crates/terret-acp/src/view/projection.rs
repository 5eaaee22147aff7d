use std::path::Path;

use terret_core::log::{CallId, Event, Level, Record, Seq, State, Todo, TodoStatus, Usage};
use terret_core::model::Role;
use terret_core::text;

use super::cards::{self, Cards};
use super::{Abilities, content, timestamp};
use crate::acp::{self, ContentBlock, ContentChunk, SessionUpdate};

/// Neighbouring deltas are merged into one chunk until it has this many bytes.
const LONGEST_CHUNK: usize = 32 << 10;

/// Turns events into updates, the same way live and in replay. It does no I/O.
pub(super) struct Projection {
    /// The updates that have not been sent.
    pub(super) ready: Vec<SessionUpdate>,
    can: Abilities,
    cards: Cards,
    /// Events up to this one are history.
    history: Seq,
    /// Nothing but calls and notices is shown, as the client would take a subagent's words for the agent's.
    only_calls: bool,
    /// The event that began the reply, which names its messages.
    reply: Seq,
    spent: Usage,
}

impl Projection {
    pub(super) fn new(can: Abilities, cwd: &Path, history: Seq) -> Self {
        Self::with(can, Cards::new(can, cwd), history)
    }

    fn with(can: Abilities, cards: Cards, history: Seq) -> Self {
        let (ready, spent) = (Vec::new(), Usage::default());
        Self { ready, can, cards, history, only_calls: false, reply: 0, spent }
    }

    /// The projection of a subagent that began at our event `began`, and whose own log now ends at `head`.
    pub(super) fn for_subagent(&self, began: Seq, head: Seq) -> Self {
        let history = if began <= self.history { head } else { 0 };
        Self { only_calls: !self.can.subagents, ..Self::with(self.can, self.cards.like(), history) }
    }

    /// Takes up from this state, showing nothing of what led to it.
    pub(super) fn skip_to(&mut self, state: &State) {
        (self.reply, self.spent) = (state.head, state.usage);
        state.conversation.open_calls().for_each(|open| drop(self.cards.open(&open.call, &open.intent)));
    }

    /// `own` says that the client itself prompted this turn, and so has its prompt, and gets its error as the answer.
    pub(super) fn take(&mut self, Record { seq, at, event }: &Record, own: bool) {
        let (seq, live) = (*seq, *seq > self.history);
        match event {
            Event::Call { call, intent } => self.ready.push(self.cards.open(call, intent)),
            Event::CallStarted { call } => self.ready.push(cards::started(call)),
            Event::CallEnded { call, output } => self.ready.push(self.cards.end(call, output)),
            // The protocol keeps notices out of a session's history.
            Event::Notice { level, text } if live => self.notice((seq, *at), *level, text),
            _ if self.only_calls => {}
            Event::StepStarted { .. } => self.reply = seq,
            Event::Command { line } if !own => {
                self.ready.push(SessionUpdate::UserMessageChunk(chunk(line.into(), seq)))
            }
            Event::User { content } if !own => {
                let pieces = content.iter().map(|piece| chunk(content::to_block(piece), seq));
                self.ready.extend(pieces.map(SessionUpdate::UserMessageChunk));
            }
            Event::CommandOutput { text } => self.ready.push(SessionUpdate::AgentMessageChunk(chunk(text.into(), seq))),
            Event::Text { text } => match self.ready.last_mut() {
                Some(SessionUpdate::AgentMessageChunk(last)) => extend(last, text),
                _ => self.ready.push(SessionUpdate::AgentMessageChunk(chunk(text.into(), self.reply))),
            },
            Event::Thought { text } => match self.ready.last_mut() {
                Some(SessionUpdate::AgentThoughtChunk(last)) => extend(last, text),
                _ => self
                    .ready
                    .push(SessionUpdate::AgentThoughtChunk(chunk(text.into(), format!("{}-thought", self.reply)))),
            },
            Event::Todos { todos } => self.ready.push(plan(todos)),
            Event::Usage { role, window, usage, .. } => {
                self.spent += *usage;
                if *role == Role::Main {
                    let cost = self.spent.cost.map(|dollars| acp::Cost::new(dollars, "USD"));
                    self.ready
                        .push(SessionUpdate::UsageUpdate(acp::UsageUpdate::new(usage.tokens(), *window).cost(cost)));
                }
            }
            Event::Title { title } => {
                let info = acp::SessionInfoUpdate::new().title(title.clone()).updated_at(timestamp(*at));
                self.ready.push(SessionUpdate::SessionInfoUpdate(info));
            }
            Event::Compacted { summary, .. } if self.can.compaction => {
                let done = acp::CompactionUpdate::new(seq.to_string(), acp::CompactionStatus::Completed);
                self.ready.push(SessionUpdate::CompactionUpdate(done.summary(vec![summary.into()])));
            }
            Event::TurnEnded { error: Some(error), .. } if live && !own => {
                self.notice((seq, *at), Level::Warning, &format!("The turn failed: {error}"));
            }
            _ => {}
        }
    }

    /// Whether all that is ready is one short chunk of this event, which the next delta may add to. If not, it must
    /// be sent before another event is taken.
    pub(super) fn is_gathering(&self, event: &Event) -> bool {
        match (event, self.ready.as_slice()) {
            (Event::Text { .. }, [SessionUpdate::AgentMessageChunk(only)])
            | (Event::Thought { .. }, [SessionUpdate::AgentThoughtChunk(only)]) => {
                matches!(&only.content, ContentBlock::Text(block) if block.text.len() < LONGEST_CHUNK)
            }
            _ => false,
        }
    }

    /// Takes in more of a running call's output.
    pub(super) fn output(&mut self, call: &CallId, text: &str) {
        self.ready.extend(self.cards.output(call, text));
    }

    /// Shows the output that cards have been holding.
    pub(super) fn redraw(&mut self) {
        self.ready.extend(self.cards.redraw());
    }

    /// Fails every call that has not ended, as no more of the log will be shown.
    pub(super) fn abandon(&mut self) {
        self.ready.extend(self.cards.abandon());
    }

    pub(super) fn title_of(&self, call: &CallId) -> Option<String> {
        self.cards.title(call)
    }

    /// Without notices, what the user must act on becomes a card that is plainly Terret's, and the rest is left out.
    fn notice(&mut self, (seq, at): (Seq, u64), level: Level, message: &str) {
        let title = text::headline(message, 200);
        let severity = if level == Level::Warning { acp::NoticeSeverity::Warning } else { acp::NoticeSeverity::Info };
        if self.can.notices && !title.is_empty() {
            let rest = (title != message).then(|| message.to_owned());
            self.ready.push(SessionUpdate::Notice(acp::Notice::new(severity, title).description(rest)));
        } else if level == Level::Warning {
            // A subagent's log has the same positions.
            let card = acp::ToolCall::new(format!("notice_{seq}_{at}"), format!("Terret: {title}"));
            self.ready.push(SessionUpdate::ToolCall(
                card.status(acp::ToolCallStatus::Completed).content(vec![message.into()]),
            ));
        }
    }
}

fn chunk(content: ContentBlock, message: impl ToString) -> ContentChunk {
    ContentChunk::new(content).message_id(acp::MessageId::new(message.to_string()))
}

fn extend(chunk: &mut ContentChunk, more: &str) {
    if let ContentBlock::Text(block) = &mut chunk.content {
        block.text.push_str(more);
    }
}

fn plan(todos: &[Todo]) -> SessionUpdate {
    let entry = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Pending => acp::PlanEntryStatus::Pending,
            TodoStatus::InProgress => acp::PlanEntryStatus::InProgress,
            TodoStatus::Completed => acp::PlanEntryStatus::Completed,
        };
        acp::PlanEntry::new(&todo.content, acp::PlanEntryPriority::Medium, status)
    };
    SessionUpdate::Plan(acp::Plan::new(todos.iter().map(entry).collect()))
}
