//! Searching one file, and turning what is found into lines for the model.

use std::io::{self, Read};
use std::path::Path;

use bstr::ByteSlice;
use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use terret_core::CancellationToken;
use terret_core::prelude::*;

use super::listing::Listing;
use super::long_lines::{Breaks, LongLines};
use crate::blocking::Until;
use crate::cut::Scissors;

/// A file of up to this size is searched in one piece, which takes the fewest system calls.
const SMALL: usize = 256 << 10;
/// The most memory for one file. Only a multiline search, which needs all of the file, can reach it.
const HEAP: usize = 64 << 20;
/// The most of a line that is shown.
const WINDOW: usize = 400;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mode {
    Content,
    FilesWithMatches,
    Count,
}

pub(super) struct Query {
    matcher: RegexMatcher,
    searcher: SearcherBuilder,
    mode: Mode,
    scissors: Scissors,
}

impl Query {
    pub(super) fn new(matcher: RegexMatcher, mut searcher: SearcherBuilder, mode: Mode, scissors: Scissors) -> Self {
        searcher.binary_detection(BinaryDetection::quit(0)).heap_limit(Some(HEAP));
        searcher.line_number(mode != Mode::FilesWithMatches);
        Self { matcher, searcher, mode, scissors }
    }

    /// What one thread needs to search file after file.
    pub(super) fn scanner<'a>(&'a self, listing: &'a Listing, abandoned: &'a CancellationToken) -> Scanner<'a> {
        let (matcher, searcher, start) = (self.matcher.clone(), self.searcher.build(), vec![0; SMALL]);
        Scanner { query: self, listing, abandoned, matcher, searcher, start }
    }
}

pub(super) struct Scanner<'a> {
    query: &'a Query,
    listing: &'a Listing,
    abandoned: &'a CancellationToken,
    /// A copy, so that threads do not contend for its cache.
    matcher: RegexMatcher,
    searcher: Searcher,
    start: Vec<u8>,
}

impl Scanner<'_> {
    /// Searches a file that was asked for by name, even if it is binary.
    pub(super) fn scan_named(mut self, name: &Path, source: impl Read) -> io::Result<()> {
        self.searcher.set_binary_detection(BinaryDetection::none());
        self.scan(|| name, source)
    }

    /// Adds a file's results to the listing. Most files have none, and so are never named.
    pub(super) fn scan<'p>(&mut self, name: impl Fn() -> &'p Path, mut source: impl Read) -> io::Result<()> {
        // `read_to_end` would feel its way with small reads.
        let mut length = 0;
        while let read @ 1.. = source.read(&mut self.start[length..])? {
            length += read;
        }
        let start = &self.start[..length];
        if length < SMALL && self.cannot_match(start) {
            return Ok(());
        }
        let (query, room, breaks) = (self.query, self.listing.room(), Breaks::default());
        let mut hits =
            Hits { query, name: &|| name(), breaks: &breaks, room, lines: Vec::new(), total: 0, last: (0, false) };
        let whole = Until(self.abandoned, start.chain(source));
        if length < SMALL {
            self.searcher.search_slice(&self.matcher, start, &mut hits)?;
        } else if self.searcher.multi_line() {
            self.searcher.search_reader(&self.matcher, whole, &mut hits)?;
        } else {
            self.searcher.search_reader(&self.matcher, LongLines::new(whole, &breaks), &mut hits)?;
        }
        match query.mode {
            _ if hits.total == 0 => {}
            Mode::Content => self.listing.add(name(), hits.lines, hits.total),
            Mode::FilesWithMatches => self.listing.add(name(), vec![name().display().to_string()], 1),
            Mode::Count => self.listing.add(name(), vec![format!("{}:{}", name().display(), hits.total)], 1),
        }
        Ok(())
    }

    /// One pass rules out most files. One that may start with a byte order mark has to be decoded first.
    fn cannot_match(&self, whole: &[u8]) -> bool {
        let marked = matches!(whole.first(), Some(0xef | 0xfe | 0xff));
        !marked
            && self.matcher.line_terminator().is_some()
            && matches!(self.matcher.find_candidate_line(whole), Ok(None))
    }
}

struct Hits<'a> {
    query: &'a Query,
    name: &'a dyn Fn() -> &'a Path,
    breaks: &'a Breaks,
    room: usize,
    /// The first `room` lines of the `total`.
    lines: Vec<String>,
    total: usize,
    /// The number of the newest line, and whether it matched.
    last: (u64, bool),
}

impl Hits<'_> {
    fn add(&mut self, piece: u64, line: &[u8], matched: bool) {
        let (number, continues) = self.breaks.line_of(piece);
        // Of the pieces of one long line, only the start and the first match are worth showing.
        if continues && (!matched || self.last == (number, true)) {
            return;
        }
        (self.last, self.total) = ((number, matched), self.total + 1);
        if self.query.mode == Mode::Content && self.lines.len() < self.room {
            let found = (line.len() > WINDOW && matched).then(|| self.query.matcher.find(line).ok()).flatten();
            let start = found.flatten().map_or(0, |found| found.start().saturating_sub(WINDOW / 4));
            let (text, mark) =
                (self.query.scissors.excerpt(line, start..start + WINDOW), if matched { ':' } else { '-' });
            self.lines.push(format!("{}{mark}{number}{mark}{text}", (self.name)().display()));
        }
    }
}

impl Sink for Hits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        for (piece, line) in (found.line_number().unwrap_or(1)..).zip(found.bytes().lines()) {
            self.add(piece, line, true);
        }
        Ok(self.query.mode != Mode::FilesWithMatches)
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        self.add(context.line_number().unwrap_or(1), context.bytes().lines().next().unwrap_or_default(), false);
        Ok(true)
    }
}
