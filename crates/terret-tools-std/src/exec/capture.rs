//! A process's output in bounded memory: its head and tail for the model, and a capped copy of the whole on disk.

use std::borrow::Cow;

use bstr::ByteSlice;
use encoding_rs::{Decoder, UTF_8};
use terret_core::prelude::*;

use crate::cut::Scissors;
use crate::saved::Draft;

/// How much of long output the model is shown. Errors and summaries come last, so the tail is the larger.
const HEAD: usize = 10_000;
const TAIL: usize = 20_000;
/// How much gathers in memory before all but the tail moves to the copy.
const GATHERED: usize = 512 << 10;

pub(super) struct Capture {
    ctx: Ctx,
    scissors: Scissors,
    decoder: Decoder,
    /// All that has not been taken, or since an overflow its end.
    text: String,
    overflow: Option<Overflow>,
}

struct Overflow {
    head: String,
    /// The bytes that have left `text`, the head among them.
    size: usize,
    copy: Option<Draft>,
    /// Whether the copy has missed nothing.
    whole: bool,
}

impl Overflow {
    fn save(&mut self, text: &str) {
        self.whole = self.whole && self.copy.as_mut().is_some_and(|copy| copy.push(text).is_ok());
    }
}

impl Capture {
    pub(super) fn new(ctx: &Ctx) -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { ctx: ctx.clone(), scissors: Scissors::of(ctx), decoder, text: String::new(), overflow: None }
    }

    /// Takes in more output, and gives it back as text.
    pub(super) fn push(&mut self, bytes: &[u8]) -> &str {
        if self.text.len() > GATHERED {
            self.shed();
        }
        let start = self.text.len();
        // A NUL would make the copy count as binary.
        match memchr::memchr(0, bytes) {
            Some(_) => self.decode(&bytes.replace("\0", "␀"), false),
            None => self.decode(bytes, false),
        }
        self.text.split_at(start).1
    }

    /// The end of what has not been taken.
    pub(super) fn recent(&self) -> &str {
        terret_core::text::tail(&self.text, TAIL)
    }

    /// Gives the output since it was last taken. While `more` may come, what could begin a secret stays behind.
    pub(super) fn take(&mut self, call: &Call, more: bool) -> String {
        let held = if more {
            let settled = self.scissors.split(&self.text, self.text.len()).0.len();
            self.text.split_off(settled)
        } else {
            self.decode(&[], true);
            self.decoder = UTF_8.new_decoder_without_bom_handling();
            String::new()
        };
        if self.text.len() > HEAD + TAIL {
            self.shed();
        }
        let tail = std::mem::replace(&mut self.text, held);
        let Some(mut overflow) = self.overflow.take() else { return without_escapes(&tail).into() };
        overflow.save(&tail);

        let Overflow { head, size, copy, whole } = overflow;
        let line = head.matches('\n').count() + 1;
        let rest = copy.map_or("no copy could be saved".into(), |copy| {
            let (part, path) = (if whole { "all" } else { "the first part" }, copy.keep(call));
            format!("Read or Grep {path} for {part} of the output; commands cannot open it")
        });
        let (cut, head) = (size - head.len(), without_escapes(&head));
        format!(
            "{}\n[... {cut} bytes cut from line {line}: {rest} ...]\n{}",
            head.trim_end_matches('\n'),
            without_escapes(&tail)
        )
    }

    fn decode(&mut self, bytes: &[u8], last: bool) {
        self.text.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = self.decoder.decode_to_string(bytes, &mut self.text, last);
    }

    fn shed(&mut self) {
        let gone = self.up_to(&self.text, self.text.len() - TAIL);
        let mut overflow = self.overflow.take().unwrap_or_else(|| Overflow {
            head: self.up_to(gone, HEAD).into(),
            size: 0,
            copy: Draft::new(&self.ctx).ok(),
            whole: true,
        });
        overflow.save(gone);
        overflow.size += gone.len();
        self.text.drain(..gone.len());
        self.overflow = Some(overflow);
    }

    /// The start of `text` up to about `at`, in whole lines unless they are long.
    fn up_to<'a>(&self, text: &'a str, at: usize) -> &'a str {
        let into_line = terret_core::text::head(text, at).bytes().rev().take(500).position(|byte| byte == b'\n');
        self.scissors.split(text, at.min(text.len()) - into_line.unwrap_or(0)).0
    }
}

/// Drops colours and other escape sequences, which could also hide a secret from the redactor.
pub(super) fn without_escapes(text: &str) -> Cow<'_, str> {
    let strip = |piece: &str| {
        // The stripper would drop tabs and carriage returns too.
        let (words, separator) = piece.split_at(piece.trim_end_matches(['\t', '\r', '\n']).len());
        if words.contains('\x1b') { strip_ansi_escapes::strip_str(words) + separator } else { piece.into() }
    };
    if text.contains('\x1b') {
        text.split_inclusive(['\t', '\r', '\n']).map(strip).collect::<String>().into()
    } else {
        text.into()
    }
}
