//! The files that hold one folder's snapshots: a few packs, and a `head` that names the newest snapshot.
//!
//! Nothing is ever removed from a pack. When one holds too much history another is begun, and those before the last
//! are deleted.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use terret_core::CancellationToken;
use terret_core::log::now;

use crate::undo::Undo;

const HEAD: &str = "head";
/// How long another process's scan of the same folder is waited for.
const PATIENCE: Duration = Duration::from_secs(60);

/// Some bytes in a pack.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Object {
    hash: [u8; 16],
    at: u64,
    pub(crate) len: u32,
}

impl Object {
    pub(crate) fn holds(&self, bytes: &[u8]) -> bool {
        self.len as usize == bytes.len() && self.hash == hash(bytes)
    }

    /// Whether the two hold the same bytes, wherever they are.
    pub(crate) fn equals(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

fn hash(bytes: &[u8]) -> [u8; 16] {
    let whole = blake3::hash(bytes);
    std::array::from_fn(|index| whole.as_bytes()[index])
}

pub(crate) struct Pack(File);

impl Pack {
    pub(crate) fn read(&self, object: Object) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; object.len as usize];
        self.0.read_exact_at(&mut bytes, object.at)?;
        if object.holds(&bytes) { Ok(bytes) } else { Err(io::Error::other("its copy in the snapshot is damaged")) }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Head {
    pack: u64,
    root: Object,
    /// The bytes of the pack that this snapshot uses. The rest is history.
    live: u64,
}

/// The place of one folder's files.
pub(super) struct Shelf(PathBuf);

impl Shelf {
    pub(super) fn new(store: &Path, folder: &Path) -> Self {
        Self(store.join(format!("{:032x}", u128::from_be_bytes(hash(folder.as_os_str().as_bytes())))))
    }

    pub(super) fn pack(&self, id: u64) -> io::Result<Pack> {
        File::open(self.pack_path(id)).map(Pack)
    }

    /// Takes the sole right to add a snapshot, across processes.
    pub(super) fn begin(&self, config: &Undo, stop: &CancellationToken) -> io::Result<Writer> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
        let mut lock =
            File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(self.0.join(HEAD))?;
        wait_for(&lock, stop)?;
        let mut bytes = Vec::new();
        lock.read_to_end(&mut bytes)?;
        let head: Option<Head> = postcard::from_bytes(&bytes).ok();

        let has_room = |head: &Head| {
            let room = head.live.saturating_add(config.history_bytes);
            fs::metadata(self.pack_path(head.pack)).is_ok_and(|pack| (head.root.at..=room).contains(&pack.len()))
        };
        let previous = head.filter(has_room);
        let last = head.map_or(0, |head| head.pack);
        let id = previous.map_or_else(|| now().max(last + 1), |head| head.pack);
        if previous.is_none() {
            self.tidy(&self.pack_path(last), config.keep_days);
        }
        let file = File::options().read(true).append(true).create(true).mode(0o600).open(self.pack_path(id))?;
        let (end, pack) = (file.metadata()?.len(), Pack(file.try_clone()?));
        let out = BufWriter::with_capacity(64 << 10, file);
        Ok(Writer { lock, id, out, start: end, end, pack, previous, live: 0 })
    }

    fn pack_path(&self, id: u64) -> PathBuf {
        self.0.join(format!("{id}.pack"))
    }

    /// Deletes every pack but one, and the shelves of folders that nobody has worked in lately. What cannot be
    /// deleted now is tried again next time.
    fn tidy(&self, keep: &Path, keep_days: u64) {
        let list = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        for pack in list(&self.0).filter(|path| path != keep && !path.ends_with(HEAD)) {
            let _ = fs::remove_file(pack);
        }
        for shelf in self.0.parent().into_iter().flat_map(list).filter(|shelf| *shelf != self.0) {
            let idle = fs::metadata(shelf.join(HEAD)).ok().and_then(|head| head.modified().ok()?.elapsed().ok());
            if idle.is_some_and(|idle| idle.as_secs() / 86_400 >= keep_days.max(1)) {
                let _ = fs::remove_dir_all(shelf);
            }
        }
    }
}

fn wait_for(lock: &File, stop: &CancellationToken) -> io::Result<()> {
    let began = Instant::now();
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if stop.is_cancelled() || began.elapsed() > PATIENCE => {
                return Err(io::Error::other("another Terret process is taking one, and has not finished"));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Adds one snapshot.
pub(super) struct Writer {
    lock: File,
    id: u64,
    out: BufWriter<File>,
    start: u64,
    end: u64,
    pub(super) pack: Pack,
    previous: Option<Head>,
    pub(super) live: u64,
}

impl Writer {
    /// The root of the newest snapshot in this pack.
    pub(super) fn previous(&self) -> Option<Object> {
        self.previous.map(|head| head.root)
    }

    /// Stores the bytes, unless they are what `old` holds.
    pub(super) fn store(&mut self, bytes: &[u8], old: Option<Object>) -> io::Result<Object> {
        let new = Object { hash: hash(bytes), at: self.end, len: bytes.len().try_into().map_err(io::Error::other)? };
        if let Some(old) = old.filter(|old| old.equals(&new)) {
            return Ok(self.reuse(old));
        }
        self.out.write_all(bytes)?;
        self.end += u64::from(new.len);
        Ok(self.reuse(new))
    }

    pub(super) fn reuse(&mut self, object: Object) -> Object {
        self.live += u64::from(object.len);
        object
    }

    /// Makes `root` the newest snapshot, and gives the id of its pack. A scan that stopped early has not counted all
    /// that is live.
    pub(super) fn finish(&mut self, root: Object, stopped: bool) -> io::Result<u64> {
        if let Some(previous) = self.previous.filter(|_| stopped) {
            self.live = self.live.max(previous.live);
        }
        self.out.flush()?;
        let head = postcard::to_allocvec(&Head { pack: self.id, root, live: self.live }).map_err(io::Error::other)?;
        self.lock.write_all_at(&head, 0)?;
        Ok(self.id)
    }

    /// Gives back the space that a failed snapshot took. If the disk is full, the log needs it more.
    pub(super) fn abandon(self) {
        let _ = self.out.into_parts().0.set_len(self.start);
    }
}
