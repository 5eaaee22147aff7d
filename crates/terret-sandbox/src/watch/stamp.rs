//! Tells that a file or folder has not changed, without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

/// A change this soon after another may leave the time as it was.
const TICK: Duration = Duration::from_millis(20);

/// An inode and its time of change, which no command can set.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stamp(u64, SystemTime);

impl Stamp {
    pub(super) fn of(found: &Metadata) -> Self {
        let changed = Duration::new(found.ctime().max(0) as u64, found.ctime_nsec() as u32);
        Self(found.ino(), SystemTime::UNIX_EPOCH + changed)
    }

    /// Whether it is old enough that any change from now on would alter it.
    pub(super) fn is_settled(&self) -> bool {
        // File systems that keep whole seconds need a longer wait.
        let whole = self.1.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        self.1.elapsed().is_ok_and(|age| age > if whole { Duration::from_secs(2) } else { TICK })
    }
}
