//! What to tell the model when the text that it wants to replace is not there.

use std::collections::VecDeque;
use std::fmt::Write;

use bstr::ByteSlice;

use crate::cut::Scissors;

const MOST_LINES: usize = 40;
const LONGEST_LINE: usize = 400;

/// Shows the lines of `content` that are most like `wanted`, with their whitespace visible.
pub(super) fn describe_closest(content: &[u8], wanted: &str, scissors: &Scissors) -> String {
    let height = wanted.lines().count().clamp(1, MOST_LINES);
    let Some(first) = closest(content, wanted, height) else {
        return "Nothing like it is; read the file again.".into();
    };
    let mut text = String::from("The closest text, with → for a tab and · for a space at either end of a line:\n");
    for (index, line) in content.lines().enumerate().skip(first).take(height) {
        let line = scissors.excerpt(line, 0..LONGEST_LINE);
        let visible = |blanks: &str| blanks.replace(' ', "·");
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let (words, trail) = rest.split_at(rest.trim_end().len());
        let line = format!("{}{words}{}", visible(indent), visible(trail));
        let _ = writeln!(text, "{}|{}", index + 1, line.replace('\t', "→"));
    }
    text
}

/// The index of the first of the `height` lines that share the most trigrams with `wanted`, in one pass.
fn closest(content: &[u8], wanted: &str, height: usize) -> Option<usize> {
    let mut known = vec![false; 1 << 16];
    wanted.lines().take(height).flat_map(|line| trigrams(line.as_bytes())).for_each(|trigram| known[trigram] = true);

    let (mut window, mut score, mut best) = (VecDeque::new(), 0, (0, None));
    for (index, line) in content.lines().enumerate() {
        let (shared, all) = trigrams(line).fold((0, 0), |(shared, all), t| (shared + i64::from(known[t]), all + 1));
        // What a line does not share counts against it, but only so far: `wanted` may be a part of a long line.
        let likeness = 4 * shared - (all - shared).min(2 * shared);
        window.push_back(likeness);
        score += likeness - if window.len() > height { window.pop_front().unwrap_or_default() } else { 0 };
        if score > best.0 {
            best = (score, Some(index + 1 - window.len()));
        }
    }
    best.1
}

fn trigrams(line: &[u8]) -> impl Iterator<Item = usize> {
    let hash = |three: &[u8]| u32::from_le_bytes([three[0], three[1], three[2], 0]).wrapping_mul(0x9e37_79b1) >> 16;
    line.trim_ascii().windows(3).take(LONGEST_LINE).map(move |three| hash(three) as usize)
}
