//! Fitting text into a number of bytes without splitting a character.

use std::borrow::Cow;

/// The longest start of `text` that fits in `max` bytes.
pub fn head(text: &str, max: usize) -> &str {
    text.split_at(text.floor_char_boundary(max)).0
}

/// The longest end of `text` that fits in `max` bytes.
pub fn tail(text: &str, max: usize) -> &str {
    text.split_at(text.ceil_char_boundary(text.len().saturating_sub(max))).1
}

/// `text` if it fits in `max` bytes; otherwise its head and tail, around a line that says how much is missing.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max {
        return text.into();
    }
    let (head, tail) = (head(text, max / 2), tail(text, max / 2));
    format!("{head}\n[... {} bytes cut ...]\n{tail}", text.len() - head.len() - tail.len()).into()
}

/// The first line of `text` that is not blank, cut to `max` bytes, with an ellipsis if anything is left out.
pub fn headline(text: &str, max: usize) -> String {
    let text = text.trim();
    let line = head(text.lines().next().unwrap_or_default(), max).trim_end();
    if line.len() < text.len() { format!("{line}…") } else { line.into() }
}

/// Keeps names apart once they are cut. It is FNV-1a, as names are stored and must be the same in every build.
pub fn stable_hash(text: impl AsRef<[u8]>) -> u64 {
    text.as_ref()
        .iter()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}
