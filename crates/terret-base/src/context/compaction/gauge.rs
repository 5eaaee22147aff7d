//! How full the model's window is.

use std::sync::{Arc, Weak};

use serde_json::Value;
use terret_core::Session;
use terret_core::log::{Content, Conversation, Entry, Event, Message, Part, Preamble};
use terret_core::model::ModelInfo;

/// About right for code and English. Where the provider counts, its count corrects this.
const BYTES_PER_TOKEN: u64 = 4;
const IMAGE_TOKENS: u64 = 1600;
/// The role and the delimiters of a message.
const MESSAGE_TOKENS: u64 = 4;
/// An overflow that names no limit teaches none below this: it may have had another cause.
const SMALLEST_GUESS: u64 = 16_000;
/// However large the system prompt and the tools are, messages get this many tokens.
const LEAST_ROOM: u64 = 1024;

/// The model's window, or the smaller one that an overflow has shown it to have.
pub(super) fn window(session: &Session, model: &ModelInfo) -> u64 {
    let learnt = session.setting(&window_key(&model.id)).and_then(|value| value.parse().ok());
    learnt.map_or(model.window, |learnt| model.window.min(learnt))
}

fn window_key(model: &str) -> String {
    format!("compaction.window:{model}")
}

/// A running estimate, so that a step costs only as much as the messages that it adds.
#[derive(Default)]
pub(super) struct Gauge {
    /// The preamble that `overhead` is of. A compaction or a rewind makes a new one, and so starts the count again.
    preamble: Weak<Preamble>,
    overhead: u64,
    counted: usize,
    history: u64,
}

/// The sizes of the next request, in tokens.
pub(super) struct Reading {
    model: String,
    pub(super) window: u64,
    /// Where compaction starts.
    pub(super) limit: u64,
    /// The system prompt and the tools, estimated.
    overhead: u64,
    /// The messages, estimated.
    pub(super) history: u64,
    /// The whole request: the provider's last count, and an estimate of what has come since.
    measured: Option<u64>,
    /// That count alone.
    pub(super) reported: Option<u64>,
}

impl Gauge {
    pub(super) fn read(&mut self, conversation: &Conversation, model: String, window: u64, limit: u64) -> Reading {
        match &conversation.preamble {
            Some(preamble) if self.preamble.as_ptr() == Arc::as_ptr(preamble) => {}
            Some(preamble) => {
                *self = Self { preamble: Arc::downgrade(preamble), overhead: overhead(preamble), ..Self::default() }
            }
            None => *self = Self { overhead: self.overhead, ..Self::default() },
        }
        let entries = conversation.entries();
        self.history += total(entries.get(self.counted..).unwrap_or_default());
        self.counted = entries.len();

        let measured = conversation.measured.map(|(tokens, at)| {
            tokens.saturating_add(total(&entries[entries.partition_point(|entry| entry.seq <= at)..]))
        });
        let reported = conversation.measured.map(|(tokens, _)| tokens);
        Reading { model, window, limit, overhead: self.overhead, history: self.history, measured, reported }
    }
}

impl Reading {
    fn estimated(&self) -> u64 {
        self.overhead + self.history
    }

    /// A count under half the estimate comes from a server that leaves out cached tokens, or has cut the prompt.
    pub(super) fn trusted(&self) -> Option<u64> {
        self.measured.filter(|measured| *measured >= self.estimated() / 2)
    }

    fn used(&self) -> u64 {
        self.trusted().unwrap_or(self.estimated())
    }

    /// What the limit leaves for messages, in estimated tokens: fewer, where the provider counts more than we do.
    pub(super) fn room(&self) -> u64 {
        let density = (self.used() as f64 / self.estimated().max(1) as f64).clamp(1.0, 3.0);
        ((self.limit as f64 / density) as u64).saturating_sub(self.overhead).max(LEAST_ROOM)
    }

    /// What to remember from an overflow of this request, given the window that the error named. The model that was
    /// `asked` may have been a fallback, whose window says nothing of this one's.
    pub(super) fn lesson(&self, asked: Option<String>, named: Option<u64>) -> Option<Event> {
        let window = named.filter(|named| *named > 0).unwrap_or(self.used().max(SMALLEST_GUESS));
        (window < self.window).then(|| Event::Setting {
            key: window_key(asked.as_ref().unwrap_or(&self.model)),
            value: Some(window.to_string()),
        })
    }
}

pub(super) fn total(entries: &[Entry]) -> u64 {
    entries.iter().map(|entry| tokens(&entry.message)).sum()
}

pub(super) fn tokens(message: &Message) -> u64 {
    let piece = |piece: &Content| match piece {
        Content::Text { text } => text_tokens(text),
        Content::Image { .. } => IMAGE_TOKENS,
        Content::Resource { name, text, .. } => text_tokens(name) + text.as_deref().map_or(0, text_tokens),
    };
    let part = |part: &Part| match part {
        Part::Text(text) => text_tokens(text),
        Part::Reasoning(block) => json_tokens(block),
        Part::Call(call) => MESSAGE_TOKENS + text_tokens(&call.name) + json_tokens(&call.arguments),
    };
    MESSAGE_TOKENS
        + match message {
            Message::User { content, .. } => content.iter().map(piece).sum::<u64>(),
            Message::Tool(result) => result.content.iter().map(piece).sum(),
            Message::Assistant { parts, .. } => parts.iter().map(part).sum(),
        }
}

fn overhead(preamble: &Preamble) -> u64 {
    let tools = preamble.tools.iter().map(|tool| text_tokens(&tool.description) + json_tokens(&tool.parameters));
    text_tokens(&preamble.system) + tools.map(|tokens| tokens + 4 * MESSAGE_TOKENS).sum::<u64>()
}

pub(super) fn text_tokens(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_PER_TOKEN)
}

fn json_tokens(value: &Value) -> u64 {
    1 + match value {
        Value::String(text) => text_tokens(text),
        Value::Array(items) => items.iter().map(json_tokens).sum(),
        Value::Object(fields) => fields.iter().map(|(name, value)| text_tokens(name) + json_tokens(value)).sum(),
        _ => 0,
    }
}

/// About how many bytes this many tokens are.
pub(super) fn bytes(tokens: u64) -> usize {
    tokens.saturating_mul(BYTES_PER_TOKEN) as usize
}
