//! One page of a search's results, in path order whichever thread finds them, in memory that the page bounds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

const USUAL_LINES: usize = 200;
const MOST_LINES: usize = 2000;
const MOST_BYTES: usize = 40_000;
const DEEPEST_OFFSET: usize = 50_000;

pub(super) struct Listing {
    offset: usize,
    /// How many lines there are up to the end of the page.
    keep: usize,
    found: Mutex<Found>,
}

#[derive(Default)]
struct Found {
    first: BTreeMap<(PathBuf, usize), String>,
    total: usize,
}

impl Listing {
    pub(super) fn new(offset: Option<usize>, limit: Option<usize>) -> Self {
        let offset = offset.unwrap_or(0).min(DEEPEST_OFFSET);
        let limit = limit.filter(|&limit| limit > 0).unwrap_or(USUAL_LINES).min(MOST_LINES);
        Self { offset, keep: offset + limit, found: Mutex::default() }
    }

    /// No more of one file's lines than this can reach the page.
    pub(super) fn room(&self) -> usize {
        self.keep
    }

    /// Adds the first `lines` of the `total` that a file gave.
    pub(super) fn add(&self, path: &Path, lines: Vec<String>, total: usize) {
        let mut found = self.found.lock();
        found.total += total;
        for (index, line) in lines.into_iter().enumerate() {
            found.first.insert((path.into(), index), line);
            if found.first.len() > self.keep && found.first.pop_last().is_some_and(|((last, _), _)| last == path) {
                break;
            }
        }
    }

    /// The page, or none if nothing was found.
    pub(super) fn finish(self) -> Option<String> {
        let Found { first, total } = self.found.into_inner();
        let mut size = 0;
        let fits = |line: &String| {
            size += line.len() + 1;
            size <= MOST_BYTES
        };
        let mut lines: Vec<_> = first.into_values().skip(self.offset).take_while(fits).collect();
        let next = self.offset + lines.len();
        if next < total {
            lines.push(format!(
                "[Cut: {} more of {total} lines. Narrow it, or go on with offset {next}.]",
                total - next
            ));
        } else if lines.is_empty() {
            lines.push(format!("[The offset is past the last of the {total} lines.]"));
        }
        (total > 0).then(|| lines.join("\n"))
    }
}
