//! Finds secrets: every credential that a row has resolved, and keys of well-known shapes.
//!
//! It is a scanner and not a regex, because it must also say when the end of a text could still become a secret.

use std::sync::Arc;

use memchr::memmem;
use terret_core::kernel::Host;
use terret_core::prelude::*;
use terret_core::seam::{Redactor, Sighting};

/// Keeps secrets out of the log, and so out of sight of clients and models.
#[derive(Deserialize, JsonSchema)]
struct RedactorRow {
    /// More values to hide, usually `!env NAME`. A very short one, or a plain word, is not hidden.
    #[serde(default)]
    secrets: Vec<Option<String>>,
}

#[async_trait]
impl Plugin for RedactorRow {
    const NAME: &str = "Terret::Redactor";
    const PROVIDES: &[Service] = &[Service::of::<dyn Redactor>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        self.secrets.iter().flatten().for_each(|secret| ctx.host().keep_secret(secret));
        ctx.provide::<dyn Redactor>(Arc::new(Scanner(ctx.host().clone())))?;
        Ok(())
    }
}

terret_core::register!(RedactorRow);

/// A key's prefix, and the fewest characters that follow it.
#[rustfmt::skip]
const KEY_SHAPES: &[(&str, usize)] = &[
    ("sk-", 20), ("gsk_", 20), ("xai-", 20), ("AIza", 35), ("hf_", 30),
    ("ghp_", 36), ("gho_", 36), ("ghu_", 36), ("ghs_", 36), ("ghr_", 36), ("github_pat_", 22), ("glpat-", 20),
    ("AKIA", 16), ("xoxb-", 20), ("xoxp-", 20), ("sk_live_", 16), ("rk_live_", 16), ("npm_", 36), ("pypi-", 50),
];
const LONGEST_KEY: usize = 1024;

const PEM_START: &str = "-----BEGIN ";
const PEM_DASHES: &str = "-----";
const LONGEST_PEM_LABEL: usize = 40;
const LONGEST_PEM: usize = 16 << 10;
/// A header only counts if a line of base64 follows within this many bytes. Source code that names one does not.
const PEM_PROOF_WITHIN: usize = 256;
const PEM_PROOF_LENGTH: usize = 40;

/// The bytes that a known shape can begin with.
const SHAPE_STARTS: [bool; 256] = {
    let (mut starts, mut shape) = ([false; 256], 0);
    while shape < KEY_SHAPES.len() {
        starts[KEY_SHAPES[shape].0.as_bytes()[0] as usize] = true;
        shape += 1;
    }
    starts[b'-' as usize] = true;
    starts
};

struct Scanner(Arc<Host>);

/// How the start of a text fits a secret. The greatest of several is the answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    No,
    /// A secret of this length.
    Yes(usize),
    /// It depends on what follows the text.
    Unsure,
}

impl Redactor for Scanner {
    fn next_secret(&self, text: &str, from: usize, more: bool) -> Option<Sighting> {
        let (bytes, secrets) = (text.as_bytes(), self.0.secrets());
        let mut starts = SHAPE_STARTS;
        secrets.iter().filter_map(|secret| secret.bytes().next()).for_each(|first| starts[usize::from(first)] = true);
        (from..bytes.len()).filter(|&at| starts[usize::from(bytes[at])]).find_map(|at| {
            let rest = &bytes[at..];
            let known = secrets.iter().map(|secret| literal(rest, secret, more)).max().unwrap_or(Fit::No);
            let begins_a_word = at == 0 || !bytes[at - 1].is_ascii_alphanumeric();
            let shaped = if begins_a_word { key(rest, more) } else { Fit::No };
            match known.max(shaped).max(private_key(rest, more)) {
                Fit::No => None,
                Fit::Yes(length) => Some(Sighting::Secret(at..text.ceil_char_boundary(at + length))),
                Fit::Unsure => Some(Sighting::Unsure(at)),
            }
        })
    }
}

fn literal(text: &[u8], wanted: &str, more: bool) -> Fit {
    match text.iter().zip(wanted.as_bytes()).take_while(|(a, b)| a == b).count() {
        same if same == wanted.len() => Fit::Yes(same),
        same if more && same == text.len() => Fit::Unsure,
        _ => Fit::No,
    }
}

fn key(text: &[u8], more: bool) -> Fit {
    let fit = |&(prefix, shortest): &(&str, usize)| {
        let Fit::Yes(start) = literal(text, prefix, more) else { return literal(text, prefix, more) };
        let in_key = |byte: &&u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        let end = start + text[start..].iter().take(LONGEST_KEY).take_while(in_key).count();
        // Words joined by dashes are a name, such as `sk-learn-model-selection`. A key has a long unbroken run.
        let random = text[start..end].split(|byte| !byte.is_ascii_alphanumeric()).any(|run| run.len() >= 16)
            || text[start..end].iter().any(u8::is_ascii_uppercase) && text[start..end].iter().any(u8::is_ascii_digit);
        match () {
            () if more && end == text.len() => Fit::Unsure,
            () if end - start >= shortest && random => Fit::Yes(end),
            () => Fit::No,
        }
    };
    KEY_SHAPES.iter().filter(|(prefix, _)| prefix.as_bytes().first() == text.first()).map(fit).max().unwrap_or(Fit::No)
}

/// A PEM private key, from its header up to its footer.
fn private_key(text: &[u8], more: bool) -> Fit {
    let Fit::Yes(label) = literal(text, PEM_START, more) else { return literal(text, PEM_START, more) };
    let Some(label_end) = up_to_dashes(text, label, LONGEST_PEM_LABEL, more) else { return Fit::Unsure };
    let body = label_end + PEM_DASHES.len();
    if memmem::find(&text[label..label_end], b"PRIVATE KEY").is_none() || !text[label_end..].starts_with(b"-----") {
        return Fit::No;
    }
    let Some(opening) = up_to_dashes(text, body, PEM_PROOF_WITHIN, more) else { return Fit::Unsure };
    let mut runs = text[body..opening].split(|byte| !byte.is_ascii_alphanumeric() && !matches!(byte, b'+' | b'/'));
    if !runs.any(|run| run.len() >= PEM_PROOF_LENGTH) {
        return Fit::No;
    }
    up_to_dashes(text, body, LONGEST_PEM, more).map_or(Fit::Unsure, |end| Fit::Yes(text[..end].trim_ascii_end().len()))
}

/// Where the next five dashes begin, or else where `limit` bytes or the text end. None if more text could change that.
fn up_to_dashes(text: &[u8], from: usize, limit: usize, more: bool) -> Option<usize> {
    let end = text.len().min(from + limit);
    match memmem::find(&text[from..end], PEM_DASHES.as_bytes()) {
        Some(at) => Some(from + at),
        None => (!more || text.len() >= end + PEM_DASHES.len()).then_some(end),
    }
}
