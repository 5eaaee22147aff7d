//! Cutting text without cutting a secret: the redactor would not recognise half of one.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use terret_core::seam::{Redactor, Sighting};
use terret_core::{Ctx, text};

/// How far before a cut a secret is looked for, in bytes.
pub(crate) const REACH: usize = 16 << 10;

/// Cuts text only where the session's redactor says that no secret is.
#[derive(Clone)]
pub(crate) struct Scissors(Option<Arc<dyn Redactor>>);

impl Scissors {
    pub(crate) fn of(ctx: &Ctx) -> Self {
        Self(ctx.find())
    }

    /// Splits `text` at the last place, not after `at`, that is safe whatever follows.
    pub(crate) fn split<'a>(&self, text: &'a str, at: usize) -> (&'a str, &'a str) {
        let before = text::head(text, at);
        let mut from = before.len() - text::tail(before, REACH).len();
        text.split_at(loop {
            match self.0.as_ref().and_then(|redactor| redactor.next_secret(before, from, true)) {
                Some(Sighting::Secret(secret)) => from = secret.end,
                Some(Sighting::Unsure(start)) => break start,
                None => break before.len(),
            }
        })
    }

    /// About that range of `bytes` as text, with an ellipsis at each end that is within a line.
    pub(crate) fn excerpt(&self, bytes: &[u8], range: Range<usize>) -> String {
        let (start, end) = (range.start, range.end.min(bytes.len()));
        let within_line = |at: usize| at > 0 && at < bytes.len() && bytes[at - 1] != b'\n';
        let from = start.saturating_sub(REACH);
        let text = String::from_utf8_lossy(&bytes[from..end]);
        // The last character may be a piece of one.
        let text = if within_line(end) { self.split(&text, text.len().saturating_sub(1)).0 } else { &text };
        let text = self.split(text, String::from_utf8_lossy(&bytes[from..start]).len()).1;
        let mark = |at| if within_line(at) { "…" } else { "" };
        format!("{}{text}{}", mark(start), mark(end))
    }

    pub(crate) fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.as_ref().map_or(text.into(), |redactor| redactor.redact(text))
    }

    /// Whether the model would see a marker in place of some of this.
    pub(crate) fn finds_secret(&self, bytes: &[u8]) -> bool {
        let text = String::from_utf8_lossy(bytes);
        self.0.as_ref().is_some_and(|redactor| redactor.next_secret(&text, 0, false).is_some())
    }
}
