use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use crate::kernel::Ctx;
use crate::log::Event;

/// What stands in a secret's place.
pub const REDACTED: &str = "[REDACTED]";

/// The service that finds secrets in text. Everything that a session logs or shows goes through it.
pub trait Redactor: Send + Sync {
    /// The first secret that starts at or after the byte `from`. It may look one character further back.
    /// `more` says whether the text may go on; only then can the answer be [`Sighting::Unsure`].
    fn next_secret(&self, text: &str, from: usize, more: bool) -> Option<Sighting>;

    /// The text, with each secret replaced by [`REDACTED`].
    fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        redact_from(self, text, 0, false).0
    }
}

impl Ctx {
    /// The text as the log would hold it, for what is shown or cut without passing through the log.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.find::<dyn Redactor>().map_or(text.into(), |redactor| redactor.redact(text))
    }

    /// The event as the log would hold it, if at all.
    pub fn redact_event(&self, event: Event) -> Option<Event> {
        match self.find::<dyn Redactor>() {
            Some(redactor) => redact_event(&*redactor, event),
            None => Some(event),
        }
    }
}

/// What a [`Redactor`] found. Its offsets fall on character boundaries.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Sighting {
    /// These bytes are a secret.
    Secret(Range<usize>),
    /// What follows the text decides whether a secret starts at this byte, or where it ends.
    Unsure(usize),
}

/// Redacts from the byte `from` for as far as is sure, and says how far that was.
fn redact_from<'a>(
    redactor: &(impl Redactor + ?Sized),
    text: &'a str,
    mut from: usize,
    more: bool,
) -> (Cow<'a, str>, usize) {
    let between = |start, end| text.get(start..end).unwrap_or_default();
    let mut redacted = String::new();
    let end = loop {
        match redactor.next_secret(text, from, more) {
            Some(Sighting::Secret(secret)) => {
                redacted.extend([between(from, secret.start), REDACTED]);
                from = secret.end;
            }
            Some(Sighting::Unsure(start)) => break start,
            None => break text.len(),
        }
    };
    let rest = between(from, end);
    (if redacted.is_empty() { rest.into() } else { (redacted + rest).into() }, end)
}

/// Redacts text that arrives in pieces, holding back only a tail that could still become a secret.
pub struct RedactStream {
    redactor: Option<Arc<dyn Redactor>>,
    /// The last character given out, and then all that has not been.
    text: String,
    given: usize,
}

impl RedactStream {
    /// A stream through the ctx's redactor, if it has one.
    pub fn new(ctx: &Ctx) -> Self {
        Self { redactor: ctx.find(), text: String::new(), given: 0 }
    }

    /// Takes in another piece.
    pub fn push(&mut self, piece: &str) {
        self.text.push_str(piece);
    }

    /// Gives the text that is safe to show now.
    pub fn ready(&mut self) -> String {
        self.give(true)
    }

    /// Gives all the rest, as no more will follow.
    pub fn finish(&mut self) -> String {
        self.give(false)
    }

    fn give(&mut self, more: bool) -> String {
        let Some(redactor) = &self.redactor else { return std::mem::take(&mut self.text) };
        if self.text.len() == self.given {
            return String::new();
        }
        let (redacted, end) = redact_from(&**redactor, &self.text, self.given, more);
        let redacted = redacted.into_owned();
        let last = self.text.floor_char_boundary(end.saturating_sub(1));
        self.text.drain(..last);
        self.given = end - last;
        redacted
    }
}

/// Redacts every string of an event, found through its JSON form so that no field can be forgotten.
fn redact_event(redactor: &dyn Redactor, mut event: Event) -> Option<Event> {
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
