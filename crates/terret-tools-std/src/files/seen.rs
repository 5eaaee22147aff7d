//! What the model has seen of each file, so that Write never erases anything else.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

/// No model could read a file larger than this to its end, so none is tracked.
pub(super) const LARGEST: usize = 8 << 20;

/// Identifies a file's content. Unlike a timestamp, it survives a formatter that changes nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Version(u64);

impl Version {
    pub(super) fn of(content: &[u8]) -> Option<Self> {
        (content.len() <= LARGEST).then(|| {
            let mut hasher = DefaultHasher::new();
            hasher.write(content);
            Self(hasher.finish())
        })
    }
}

/// Why the model does not know a file as it is now.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unseen {
    #[error("it exists, and you have not read it. Read it first, or use Edit")]
    Unread,
    #[error("it has changed since you read it. Read it again, or use Edit")]
    Changed,
    #[error("you have not seen all of line {0}. Read on from there, or use Edit")]
    From(usize),
    #[error("it is too large to have been read. Use Edit, or delete it first")]
    TooLarge,
}

/// One session's record, by real path.
#[derive(Default)]
pub(super) struct Seen(Mutex<HashMap<PathBuf, Sight>>);

struct Sight {
    version: Version,
    /// The runs of lines that were shown whole, from 1. One that reaches the end of the file ends at `usize::MAX`.
    lines: Vec<Range<usize>>,
}

impl Seen {
    pub(super) fn note(&self, real: &Path, version: Version, lines: impl IntoIterator<Item = Range<usize>>) {
        let mut files = self.0.lock();
        let known = files.remove(real).filter(|sight| sight.version == version);
        let mut sight = known.unwrap_or(Sight { version, lines: Vec::new() });
        sight.lines.extend(lines);
        sight.lines.sort_by_key(|lines| lines.start);
        sight.lines.dedup();
        files.insert(real.into(), sight);
    }

    pub(super) fn note_whole(&self, real: &Path, version: Version) {
        self.note(real, version, Some(1..usize::MAX));
    }

    /// Succeeds if the model has seen all of this version.
    pub(super) fn check(&self, real: &Path, version: Option<Version>) -> Result<(), Unseen> {
        let (version, files) = (version.ok_or(Unseen::TooLarge)?, self.0.lock());
        let sight = files.get(real).ok_or(Unseen::Unread)?;
        match sight.lines.iter().fold(1, |next, lines| if lines.start <= next { next.max(lines.end) } else { next }) {
            _ if sight.version != version => Err(Unseen::Changed),
            usize::MAX => Ok(()),
            next => Err(Unseen::From(next)),
        }
    }
}
