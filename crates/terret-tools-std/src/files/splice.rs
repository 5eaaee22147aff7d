//! Replacing text in a file's bytes. Matching is done on a folded view, and only the bytes that differ are replaced.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

use super::change::{LARGEST, Refusal};
use super::diff::common_ends;

/// Characters that models swap for their plain forms.
const LOOKALIKES: [(&str, u8); 5] = [("‘", b'\''), ("’", b'\''), ("“", b'"'), ("”", b'"'), ("\u{a0}", b' ')];

/// How far past a match to look for the line ending in use there.
const NEARBY: usize = 4096;

/// What a view takes to be the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fold {
    /// CRLF and LF.
    Endings,
    /// Those, whatever blanks come before them, and the lookalikes.
    Loosely,
}

/// The edited content and the number of places that changed, or none if `old` is not there.
pub(super) fn splice(content: &[u8], old: &str, new: &str, all: bool) -> Result<Option<(Vec<u8>, usize)>, Refusal> {
    match splice_folded(content, old, new, all, Fold::Endings)? {
        None => splice_folded(content, old, new, false, Fold::Loosely).or(Ok(None)),
        exact => Ok(exact),
    }
}

fn splice_folded(
    content: &[u8],
    old: &str,
    new: &str,
    all: bool,
    fold: Fold,
) -> Result<Option<(Vec<u8>, usize)>, Refusal> {
    let [file, old_view, new_view] = [content, old.as_bytes(), new.as_bytes()].map(|bytes| View::of(bytes, fold));
    let wanted = &*old_view.bytes;
    if wanted == &*new_view.bytes {
        return Err(Refusal::Same);
    }
    let Some(first) = file.bytes.find(wanted) else { return Ok(None) };
    let again = |&at: &usize| file.bytes[at + 1..].find(wanted).map(|further| at + 1 + further);
    if !all && again(&first).is_some() {
        let line = |at| (file.bytes[..at].find_iter("\n").count() + 1).to_string();
        let lines: Vec<_> = std::iter::successors(Some(first), again).take(10).map(line).collect();
        return Err(Refusal::Ambiguous(lines.join(", ")));
    }

    let (prefix, suffix) = common_ends(wanted, &new_view.bytes);
    let added = &new.as_bytes()[new_view.source(prefix..new_view.bytes.len() - suffix)];
    let added = View::of(added, Fold::Endings).bytes;
    if !added.is_ascii() && !content.is_utf8() {
        return Err(Refusal::Encoding);
    }
    let usual = endings(content).next().unwrap_or(b"\n");
    let (mut edited, mut copied, mut count) = (Vec::with_capacity(content.len() + added.len()), 0, 0);
    for at in file.bytes.find_iter(wanted) {
        let span = file.source(at + prefix..at + wanted.len() - suffix);
        edited.extend_from_slice(&content[copied..span.start]);
        // Each new line takes the ending of the line that it replaces, or else of the line that it joins.
        let mut replaced = endings(&content[span.clone()]);
        for (index, line) in added.split_str("\n").enumerate() {
            if index > 0 {
                let joined = || endings(&content[span.end..content.len().min(span.end + NEARBY)]).next();
                edited.extend_from_slice(replaced.next().or_else(joined).unwrap_or(usual));
            }
            edited.extend_from_slice(line);
        }
        (copied, count) = (span.end, count + 1);
        if edited.len() > LARGEST {
            return Err(Refusal::TooLarge);
        }
    }
    edited.extend_from_slice(&content[copied..]);
    Ok(Some((edited, count)))
}

fn endings(bytes: &[u8]) -> impl Iterator<Item = &'static [u8]> {
    memchr::memchr_iter(b'\n', bytes).map(|at| if bytes[..at].ends_with(b"\r") { &b"\r\n"[..] } else { b"\n" })
}

/// Bytes with some runs folded to one byte each, and the way back.
struct View<'a> {
    bytes: Cow<'a, [u8]>,
    /// For each folded run, its place in the view, and how many bytes have been dropped by its end.
    dropped: Vec<(usize, usize)>,
}

impl<'a> View<'a> {
    fn of(source: &'a [u8], fold: Fold) -> Self {
        let (mut bytes, mut dropped, mut copied) = (Vec::new(), Vec::new(), 0);
        let plain = fold == Fold::Endings && source.find_byte(b'\r').is_none();
        let starts = memchr::memchr3_iter(b'\n', 0xe2, 0xc2, if plain { &[] } else { source });
        for (run, byte) in starts.filter_map(|at| fold.run_at(source, at)).filter(|(run, _)| run.len() > 1) {
            bytes.extend_from_slice(&source[copied..run.start]);
            bytes.push(byte);
            dropped.push((bytes.len() - 1, run.end - bytes.len()));
            copied = run.end;
        }
        if dropped.is_empty() {
            return Self { bytes: source.into(), dropped };
        }
        bytes.extend_from_slice(&source[copied..]);
        Self { bytes: bytes.into(), dropped }
    }

    /// The bytes of the source that a range of the view stands for.
    fn source(&self, range: Range<usize>) -> Range<usize> {
        let back = |at: usize| {
            let earlier = &self.dropped[..self.dropped.partition_point(|&(place, _)| place < at)];
            at + earlier.last().map_or(0, |&(_, dropped)| dropped)
        };
        back(range.start)..back(range.end)
    }
}

impl Fold {
    /// The run to fold that includes the byte at `at`, and what it becomes.
    fn run_at(self, source: &[u8], at: usize) -> Option<(Range<usize>, u8)> {
        let (before, rest) = source.split_at(at);
        if rest.starts_with(b"\n") {
            let line = before.strip_suffix(b"\r").unwrap_or(before);
            let blank = |byte: &&u8| self == Self::Loosely && matches!(byte, b' ' | b'\t');
            return Some((line.len() - line.iter().rev().take_while(blank).count()..at + 1, b'\n'));
        }
        let found = LOOKALIKES.iter().find(|(fancy, _)| self == Self::Loosely && rest.starts_with(fancy.as_bytes()));
        found.map(|&(fancy, plain)| (at..at + fancy.len(), plain))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn lf(bytes: &[u8]) -> String {
        bytes.to_str().unwrap().replace("\r\n", "\n")
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn it_agrees_with_a_plain_replace_but_for_line_endings(
            content in "(a|b|é|\n|\r\n){0,30}", old in "[abé\n]{1,3}", new in "[acè\n]{0,5}",
        ) {
            let plain = lf(content.as_bytes());
            prop_assume!(old != new && plain.contains(&old));
            let (edited, count) = splice(content.as_bytes(), &old, &new, true).unwrap().unwrap();
            prop_assert_eq!((lf(&edited), count), (plain.replace(&old, &new), plain.matches(&old).count()));
        }

        #[test]
        fn bytes_outside_the_match_never_change(before: Vec<u8>, after: Vec<u8>, new in "[a-z]{0,9}") {
            let content = [&before[..], b"<<the match>>", &after].concat();
            let (edited, _) = splice(&content, "<<the match>>", &new, false).unwrap().unwrap();
            prop_assert_eq!(edited, [&before[..], new.as_bytes(), &after].concat());
        }
    }

    #[test]
    fn a_loose_match_is_a_plain_replace_once_both_are_folded() {
        const PIECES: &[&str] = &["a", "b", "é", "è", " ", "\t", "\n", "\r\n", "'", "‘", "’", "\"", "“", "\u{a0}", "…"];
        let visible = |bytes: &[u8]| {
            let folded = View::of(bytes, Fold::Loosely).bytes;
            folded.to_str().unwrap().replace([' ', '\t'], "")
        };
        for mut fuzz in terret_testkit::Fuzz::cases(5000) {
            let [before, old, after, new] = [6, 4, 6, 4].map(|most| fuzz.join(PIECES, most));
            let content = format!("{before}<{old}>{after}");
            let misquoted = format!("<{old}>").replace(['‘', '’'], "'").replace("\r\n", fuzz.pick(&["\n", " \n"]));
            match splice(content.as_bytes(), &misquoted, &format!("<{new}>"), fuzz.bool()) {
                Ok(Some((edited, 1))) => {
                    assert!(edited.starts_with(before.as_bytes()) && edited.ends_with(after.as_bytes()));
                    assert_eq!(visible(&edited), visible(format!("{before}<{new}>{after}").as_bytes()));
                }
                _ => assert_eq!(visible(old.as_bytes()), visible(new.as_bytes()), "{content:?} has {misquoted:?}"),
            }
        }
    }
}
