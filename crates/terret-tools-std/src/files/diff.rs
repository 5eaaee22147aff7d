//! The hunks that show the user a change. Their cost follows the size of the change, not that of the file.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use bstr::ByteSlice;
use similar::{DiffOp, TextDiff};
use terret_core::tool::Diff;

use crate::cut::Scissors;

const CONTEXT_LINES: usize = 3;
/// The most context on either side, in bytes. It matters where lines are long.
const CONTEXT_BYTES: usize = 1000;
/// The most of a changed region that is compared, and the most of one side of a hunk that is shown.
const COMPARED: usize = 1 << 20;
const SHOWN: usize = 100_000;
const MOST_HUNKS: usize = 50;

pub(super) fn hunks(path: &Path, old: Option<&[u8]>, new: &[u8], scissors: &Scissors) -> Vec<Diff> {
    let shown = |text: &str| scissors.excerpt(text.as_bytes(), 0..SHOWN);
    let Some(old) = old else {
        return vec![Diff { path: path.into(), line: 1, old: None, new: scissors.excerpt(new, 0..SHOWN) }];
    };
    let (prefix, suffix) = common_ends(old, new);
    let start = prefix - context(old[..prefix].iter().rev(), CONTEXT_LINES + 1, 0);
    let trailing = suffix - context(old[old.len() - suffix..].iter(), CONTEXT_LINES + 1, 1);
    let [before, after] = [old, new].map(|side| {
        // A hunk could begin within a secret of several lines, and so these go first.
        scissors.redact(&scissors.excerpt(side, start..(side.len() - trailing).min(start + COMPARED))).into_owned()
    });

    let first_line = memchr::memchr_iter(b'\n', &old[..start]).count() + 1;
    let [before, after] = [&before, &after].map(|side| side.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_slices(&before, &after);
    let hunk = |ops: &Vec<DiffOp>| {
        let lines = |of: fn(&DiffOp) -> Range<usize>| Some(of(ops.first()?).start..of(ops.last()?).end);
        let (old, new) = (lines(DiffOp::old_range)?, lines(DiffOp::new_range)?);
        let line = (first_line + new.start) as u32;
        Some(Diff {
            path: path.into(),
            line,
            old: Some(shown(&before[old].concat())),
            new: shown(&after[new].concat()),
        })
    };
    let mut groups = diff.grouped_ops(CONTEXT_LINES);
    // Where the comparison stopped short the two sides end differently, and that is no change.
    if groups.len() > 1 && old.len().max(new.len()) - trailing - start > COMPARED {
        groups.pop();
    }
    groups.iter().take(MOST_HUNKS).filter_map(hunk).collect()
}

/// How many bytes the two share at the start, and then at the end.
pub(super) fn common_ends(a: &[u8], b: &[u8]) -> (usize, usize) {
    const BLOCK: usize = 1024;
    let same = |(a, b): &(&[u8], &[u8])| a.len() == BLOCK && a == b;
    let blocks = BLOCK * a.chunks(BLOCK).zip(b.chunks(BLOCK)).take_while(same).count();
    let prefix = blocks + a[blocks..].bytes().zip(b[blocks..].bytes()).take_while(|(a, b)| a == b).count();

    let (a, b) = (&a[prefix..], &b[prefix..]);
    let blocks = BLOCK * a.rchunks(BLOCK).zip(b.rchunks(BLOCK)).take_while(same).count();
    let (a, b) = (&a[..a.len() - blocks], &b[..b.len() - blocks]);
    (prefix, blocks + a.bytes().rev().zip(b.bytes().rev()).take_while(|(a, b)| a == b).count())
}

/// How many of `bytes` come before the last of so many line feeds, plus `beyond`.
fn context<'a>(bytes: impl ExactSizeIterator<Item = &'a u8>, feeds: usize, beyond: usize) -> usize {
    let all = bytes.len().min(CONTEXT_BYTES);
    let mut found = bytes.take(all).enumerate().filter(|&(_, &byte)| byte == b'\n');
    found.nth(feeds - 1).map_or(all, |(at, _)| at + beyond)
}
