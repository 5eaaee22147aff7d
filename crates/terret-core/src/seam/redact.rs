use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use crate::kernel::Ctx;
use crate::log::Event;

/// What stands in a secret's place.
pub const REDACTED: &str = "[REDACTED]";

/// The service that takes secrets out of text. Everything that a session logs or shows goes through it.
pub trait Redactor: Send + Sync {
    /// The text, with each secret replaced by [`REDACTED`].
    fn redact<'a>(&self, text: &'a str) -> Cow<'a, str>;

    /// The length of the longest start of `text` that redacts the same by itself, whatever may follow, and leaves
    /// the rest to redact the same by itself too. It falls on a character boundary.
    fn settled(&self, text: &str) -> usize;
}

/// Redacts text that arrives in pieces, holding back only a tail that could still become a secret.
pub struct RedactStream {
    redactor: Option<Arc<dyn Redactor>>,
    held: String,
}

impl RedactStream {
    /// A stream through the ctx's redactor, if it has one.
    pub fn new(ctx: &Ctx) -> Self {
        Self { redactor: ctx.find(), held: String::new() }
    }

    /// Takes in another piece.
    pub fn push(&mut self, piece: &str) {
        self.held.push_str(piece);
    }

    /// Gives the text that is safe to show now.
    pub fn ready(&mut self) -> String {
        let settled = self.redactor.as_ref().filter(|_| !self.held.is_empty()).map(|r| r.settled(&self.held));
        let tail = self.held.split_off(settled.unwrap_or(self.held.len()));
        let ready = self.finish();
        self.held = tail;
        ready
    }

    /// Gives all the rest, as no more will follow.
    pub fn finish(&mut self) -> String {
        let mut text = std::mem::take(&mut self.held);
        if let Some(redactor) = self.redactor.as_ref().filter(|_| !text.is_empty()) {
            redact_in_place(&**redactor, &mut text);
        }
        text
    }
}

/// Redacts every string of an event, found through its JSON form so that no field can be forgotten.
pub(crate) fn redact_event(redactor: &dyn Redactor, mut event: Event) -> Option<Event> {
    if let Event::Text { text } | Event::Thought { text } = &mut event {
        redact_in_place(redactor, text);
        return Some(event);
    }
    let mut json = serde_json::to_value(&event).ok()?;
    match event {
        _ if !redact_json(redactor, &mut json) => Some(event),
        // A signed block that has been altered would make the provider refuse every later request.
        Event::Reasoning { .. } => None,
        _ => serde_json::from_value(json).ok(),
    }
}

fn redact_json(redactor: &dyn Redactor, json: &mut Value) -> bool {
    match json {
        Value::String(text) => redact_in_place(redactor, text),
        Value::Array(items) => items.iter_mut().fold(false, |changed, item| redact_json(redactor, item) | changed),
        Value::Object(fields) => {
            let image = fields.get("type").is_some_and(|kind| kind == "image");
            let texts = fields.iter_mut().filter(|(name, _)| !(image && *name == "base64"));
            texts.fold(false, |changed, (_, value)| redact_json(redactor, value) | changed)
        }
        _ => false,
    }
}

fn redact_in_place(redactor: &dyn Redactor, text: &mut String) -> bool {
    let Cow::Owned(redacted) = redactor.redact(text) else { return false };
    *text = redacted;
    true
}
