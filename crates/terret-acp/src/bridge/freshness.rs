//! Which of a file's two texts is the newer: the one on disk, or the one in the editor.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use terret_core::kernel::{Next, Wrap};
use terret_core::tool::{Execute, Kind, Output};

/// How long after a command an editor may still hold the text from before it.
const RELOAD: Duration = Duration::from_secs(30);
/// File times come from a clock that lags by up to this much.
const TICK: Duration = Duration::from_millis(10);

/// What a session knows of the files that it has looked at, and of when its commands ran.
#[derive(Default)]
pub(super) struct Freshness {
    files: Mutex<HashMap<PathBuf, Sighting>>,
    /// When each recent command began and ended. The end of one that is running is shared with its [`Running`].
    commands: Mutex<Vec<(SystemTime, End)>>,
}

type End = Arc<Mutex<Option<SystemTime>>>;

#[derive(Clone, Copy)]
struct Sighting {
    disk: Option<u64>,
    buffer: u64,
    disk_was_newer: bool,
}

struct Running(End);

impl Drop for Running {
    fn drop(&mut self) {
        *self.0.lock() = Some(SystemTime::now());
    }
}

impl Freshness {
    /// Whether to use the disk's text, which last changed at `changed`. The editor's wins unless it is out of date.
    pub(super) fn disk_is_newer(&self, path: &Path, disk: &str, changed: SystemTime, buffer: &str) -> bool {
        let mut now = Sighting::of(Some(disk), buffer);
        let mut files = self.files.lock();
        now.disk_was_newer = match files.get(path) {
            Some(last) if last.disk == now.disk => last.disk_was_newer && last.buffer == now.buffer,
            Some(last) if last.buffer == now.buffer => true,
            _ => self.a_command_ran_at(changed),
        };
        files.insert(path.into(), now);
        now.disk_was_newer
    }

    /// Notes both texts just after a write through the editor.
    pub(super) fn written(&self, path: &Path, disk: Option<&str>, buffer: &str) {
        self.files.lock().insert(path.into(), Sighting::of(disk, buffer));
    }

    /// Whether the editor was given this file to make, and had not saved it.
    pub(super) fn is_unsaved(&self, path: &Path) -> bool {
        self.files.lock().get(path).is_some_and(|last| last.disk.is_none())
    }

    fn a_command_ran_at(&self, time: SystemTime) -> bool {
        self.recent_commands().iter().any(|(began, ended)| *began <= time && ended.lock().is_none_or(|end| time <= end))
    }

    fn recent_commands(&self) -> parking_lot::MutexGuard<'_, Vec<(SystemTime, End)>> {
        let mut commands = self.commands.lock();
        commands.retain(|(_, ended)| ended.lock().is_none_or(|end| end.elapsed().unwrap_or_default() < RELOAD));
        commands
    }
}

impl Sighting {
    fn of(disk: Option<&str>, buffer: &str) -> Self {
        Self { disk: disk.map(hash), buffer: hash(buffer), disk_was_newer: false }
    }
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// Notes when each call runs that can change files behind the editor's back.
#[async_trait]
impl Wrap<Execute> for Freshness {
    async fn wrap(&self, op: Execute, next: Next<'_, Execute>) -> Output {
        let intent = op.call().intent();
        if !intent.mutating || intent.kind == Kind::Edit {
            return next.run(op).await;
        }
        let running = Running(End::default());
        self.recent_commands().push((SystemTime::now(), running.0.clone()));
        // After this, whatever the command changes is stamped later than whatever was changed before it.
        tokio::time::sleep(TICK).await;
        next.run(op).await
    }
}
