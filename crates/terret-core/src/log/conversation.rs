use std::sync::Arc;

use super::{CallId, Content, Event, Message, Part, Preamble, Record, Seq, Stop, Todo, ToolCall, ToolResult};
use crate::model::Role;
use crate::tool::{Intent, Output};

/// The model's view of a session.
#[derive(Debug, Clone, Default)]
pub struct Conversation {
    /// The system prompt and tools, unless they are due to be rendered afresh.
    pub preamble: Option<Arc<Preamble>>,
    /// The todo list.
    pub todos: Vec<Todo>,
    /// The tokens of the last request and its reply, as the provider counted them, and the position of that count.
    pub measured: Option<(u64, Seq)>,
    /// The model of the newest step.
    pub asked: Option<String>,
    entries: Vec<Entry>,
    reply: Option<Draft>,
    open: Vec<OpenCall>,
    /// Messages that arrived during a reply or its calls, and must follow the results.
    held: Vec<Entry>,
}

/// A message, and its place in the log.
#[derive(Debug, Clone)]
pub struct Entry {
    /// The event that began it. It never decreases along a conversation.
    pub seq: Seq,
    /// The message.
    pub message: Arc<Message>,
}

/// A call that has no result yet.
#[derive(Debug, Clone)]
pub struct OpenCall {
    /// The call.
    pub call: ToolCall,
    /// What it would touch.
    pub intent: Intent,
    /// How far it got.
    pub progress: Progress,
    /// A result that came before those of earlier calls.
    early: Option<Entry>,
}

/// How far a call got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// It has not begun.
    Pending,
    /// The user has been asked about it, and has not answered.
    Asked,
    /// It may have had effects.
    Started,
}

#[derive(Debug, Clone)]
struct Draft {
    seq: Seq,
    model: String,
    parts: Vec<Part>,
    calls: Vec<OpenCall>,
}

impl OpenCall {
    /// The result that it gets when its process has died.
    pub fn interrupted(&self) -> Output {
        Output::failure(match self.progress {
            Progress::Started if self.intent.mutating => {
                "Terret stopped while this call was running: outcome unknown. Check its effects before you repeat it."
            }
            Progress::Started => "Terret stopped before this call finished.",
            Progress::Pending | Progress::Asked => "Terret stopped before this call began, so it never ran.",
        })
    }
}

impl Conversation {
    /// The finished messages.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The calls that have no result, in call order.
    pub fn open_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.open.iter().filter(|open| open.early.is_none())
    }

    /// Where the model last heard from `source`: its newest message from there, or else the system prompt.
    pub fn last_word_of(&self, source: &str) -> Option<String> {
        let message = self.entries.iter().rev().find_map(|entry| match &*entry.message {
            Message::User { content, source: Some(from) } if from == source => Some(Content::join(content)),
            _ => None,
        });
        message.or_else(|| Some(self.preamble.as_ref()?.system.clone()))
    }

    /// Whether a reply has begun and not ended.
    pub fn replying(&self) -> bool {
        self.reply.is_some()
    }

    /// The messages of the next request. After any prefix of any log, each call is followed by exactly one result.
    pub fn messages(&self) -> Vec<Arc<Message>> {
        let results = self.open.iter().map(|open| match &open.early {
            Some(entry) => entry.message.clone(),
            None => result(&open.call.id, &open.interrupted()),
        });
        let message = |entry: &Entry| entry.message.clone();
        self.entries.iter().map(message).chain(results).chain(self.held.iter().map(message)).collect()
    }

    pub(super) fn apply(&mut self, record: &Record) {
        let seq = record.seq;
        match &record.event {
            Event::User { content } => self.hold(seq, content.clone(), None),
            Event::Context { source, text } => self.hold(seq, vec![Content::text(text)], Some(source.clone())),
            Event::Preamble(preamble) => self.preamble = Some(preamble.clone()),
            Event::Todos { todos } => self.todos.clone_from(todos),
            Event::Usage { role: Role::Main, usage, .. } if usage.input > 0 => {
                self.measured = Some((usage.tokens(), seq))
            }
            Event::StepStarted { model } => {
                self.settle(seq);
                self.asked = Some(model.clone());
                self.reply = Some(Draft { seq, model: model.clone(), parts: Vec::new(), calls: Vec::new() });
            }
            Event::Text { .. } | Event::Reasoning { .. } | Event::Call { .. } => {
                if let Some(draft) = &mut self.reply {
                    draft.extend(&record.event);
                }
            }
            Event::StepEnded { stop } => self.end_reply(*stop),
            Event::Asked { call: Some(call), .. } => self.advance(call, Progress::Asked),
            Event::Answered { call: Some(call), .. } => self.advance(call, Progress::Pending),
            Event::CallStarted { call } => self.advance(call, Progress::Started),
            // A subagent may change anything.
            Event::Subagent { call, .. } => {
                self.open.iter_mut().filter(|open| open.call.id == *call).for_each(|open| open.intent.mutating = true);
            }
            Event::CallEnded { call, output } => self.answer(seq, call, output),
            Event::Compacted { summary, keep_from } => self.compact(summary, *keep_from),
            _ => {}
        }
        if self.reply.is_none() && self.open.is_empty() {
            for entry in std::mem::take(&mut self.held) {
                self.push(entry);
            }
        }
    }

    fn push(&mut self, entry: Entry) {
        let seq = self.entries.last().map_or(entry.seq, |last| last.seq.max(entry.seq));
        self.entries.push(Entry { seq, ..entry });
    }

    fn hold(&mut self, seq: Seq, content: Vec<Content>, source: Option<String>) {
        self.held.push(Entry { seq, message: Arc::new(Message::User { content, source }) });
    }

    /// Closes whatever an earlier step left open.
    fn settle(&mut self, seq: Seq) {
        for open in std::mem::take(&mut self.open) {
            let missing = Entry { seq, message: result(&open.call.id, &open.interrupted()) };
            self.push(open.early.unwrap_or(missing));
        }
        for entry in std::mem::take(&mut self.held) {
            self.push(entry);
        }
    }

    fn end_reply(&mut self, stop: Stop) {
        let Some(Draft { seq, model, mut parts, calls }) = self.reply.take() else { return };
        if stop == Stop::Cancelled {
            parts.retain(|part| !matches!(part, Part::Reasoning(_)));
        }
        if stop != Stop::Failed && says_something(&parts) {
            self.push(Entry { seq, message: Arc::new(Message::Assistant { model, parts }) });
            self.open = calls;
        }
    }

    fn advance(&mut self, call: &CallId, progress: Progress) {
        let open = self.open.iter_mut().find(|open| open.call.id == *call);
        if let Some(open) = open.filter(|open| open.progress != Progress::Started) {
            open.progress = progress;
        }
    }

    fn answer(&mut self, seq: Seq, call: &CallId, output: &Output) {
        if let Some(open) = self.open.iter_mut().find(|open| open.call.id == *call) {
            open.early.get_or_insert_with(|| Entry { seq, message: result(call, output) });
        }
        while let Some(entry) = self.open.first_mut().and_then(|first| first.early.take()) {
            self.open.remove(0);
            self.push(entry);
        }
    }

    fn compact(&mut self, summary: &str, keep_from: Seq) {
        let mut cut = self.entries.partition_point(|entry| entry.seq < keep_from);
        let splits_a_step = |cut: usize| {
            self.entries.get(cut).map_or(!self.open.is_empty(), |entry| matches!(*entry.message, Message::Tool(_)))
        };
        while cut > 0 && splits_a_step(cut) {
            cut -= 1;
        }
        let message = Message::User { content: vec![Content::text(summary)], source: Some("compaction".into()) };
        self.entries.splice(..cut, [Entry { seq: 0, message: Arc::new(message) }]);
        // Signed reasoning is bound to the messages before it, which are now gone.
        for entry in &mut self.entries {
            if let Message::Assistant { parts, .. } = Arc::make_mut(&mut entry.message) {
                parts.retain(|part| !matches!(part, Part::Reasoning(_)));
            }
        }
        self.preamble = None;
        self.measured = None;
    }
}

impl Draft {
    fn extend(&mut self, event: &Event) {
        match (event, self.parts.last_mut()) {
            (Event::Text { text }, Some(Part::Text(earlier))) => earlier.push_str(text),
            (Event::Text { text }, _) => self.parts.push(Part::Text(text.clone())),
            (Event::Reasoning { block }, _) => self.parts.push(Part::Reasoning(block.clone())),
            (Event::Call { call, intent }, _) => {
                self.parts.push(Part::Call(call.clone()));
                let (call, intent) = (call.clone(), intent.clone());
                self.calls.push(OpenCall { call, intent, progress: Progress::Pending, early: None });
            }
            _ => {}
        }
    }
}

fn says_something(parts: &[Part]) -> bool {
    parts.iter().any(|part| match part {
        Part::Text(text) => !text.trim().is_empty(),
        Part::Reasoning(_) => false,
        Part::Call(_) => true,
    })
}

fn result(call: &CallId, output: &Output) -> Arc<Message> {
    Arc::new(Message::Tool(ToolResult { call: call.clone(), content: output.content.clone(), failed: output.failed }))
}
