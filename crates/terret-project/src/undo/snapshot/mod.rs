//! Snapshots of folders, kept privately under Terret's home.
//!
//! Each folder has a [`pack`] file that is only ever appended to. It holds the contents of files, and a [`tree`] for
//! each subfolder. A tree also records how its files looked to `stat`, so the newest snapshot is the cache for the
//! next: a [`scan`] reads and appends only what has changed, and nothing stays in memory in between.

mod folder;
mod ignores;
mod pack;
mod scan;
mod tree;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

pub(super) use folder::{Folder, Found, Shape};
use pack::Shelf;
pub(super) use pack::{Object, Pack};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use terret_core::CancellationToken;
use terret_core::kernel::Host;
use terret_core::seam::Workspace;
pub(super) use tree::{Body, Change, Node, Omission};

use super::Undo;

/// One folder at one moment. This is all that the log holds of it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) folder: PathBuf,
    pack: u64,
    root: Object,
    /// The first few things that a size cap kept out.
    #[serde(skip)]
    pub(super) over_cap: Vec<PathBuf>,
}

/// Why a snapshot could not be taken or read.
#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum SnapshotError {
    #[error("the snapshot of {} failed: {cause}", folder.display())]
    Io { folder: PathBuf, cause: String },
    #[error("the snapshot of {} is no longer kept; `history_bytes` and `keep_days` decide how long one is", .0.display())]
    Expired(PathBuf),
    #[error("{} is no longer in the workspace", .0.display())]
    Outside(PathBuf),
}

impl SnapshotError {
    pub(super) fn io(folder: &Path, cause: impl ToString) -> Self {
        Self::Io { folder: folder.into(), cause: cause.to_string() }
    }
}

/// The newest snapshot of a folder, and when it was begun.
type Latest = tokio::sync::Mutex<Option<(Instant, Snapshot)>>;

/// Takes and reads the snapshots of every session.
pub(super) struct Vault {
    pub(super) config: Undo,
    pub(super) workspace: Arc<Workspace>,
    host: Arc<Host>,
    latest: Mutex<HashMap<PathBuf, Arc<Latest>>>,
}

/// What differs between two snapshots of one folder, and the packs that hold the two sides.
pub(super) struct Comparison {
    pub(super) folder: PathBuf,
    /// A folder comes before what it holds.
    pub(super) changes: Vec<Change>,
    pub(super) old: Pack,
    pub(super) new: Pack,
}

impl Vault {
    pub(super) fn new(config: Undo, workspace: Arc<Workspace>, host: Arc<Host>) -> Self {
        Self { config, workspace, host, latest: Mutex::default() }
    }

    /// The folders as they are now. Dropping the future stops the scan, and keeps its progress for the next.
    pub(super) async fn take(self: &Arc<Self>, folders: &[PathBuf]) -> Result<Vec<Snapshot>, SnapshotError> {
        let (asked, mut snapshots) = (Instant::now(), Vec::new());
        for folder in folders {
            let latest = self.latest.lock().entry(folder.clone()).or_default().clone();
            let mut latest = latest.lock().await;
            // Sessions that queued behind one scan all share the next.
            if latest.as_ref().is_none_or(|(begun, _)| *begun < asked) {
                let (vault, path, stop) = (self.clone(), folder.clone(), CancellationToken::new());
                let (begun, _stop_when_dropped) = (Instant::now(), stop.clone().drop_guard());
                let taken = tokio::task::spawn_blocking(move || vault.scan(&path, &stop)).await;
                let taken = taken.unwrap_or_else(|panic| Err(io::Error::other(panic)));
                *latest = Some((begun, taken.map_err(|error| SnapshotError::io(folder, error))?));
            }
            snapshots.extend(latest.as_ref().map(|(_, snapshot)| snapshot.clone()));
        }
        Ok(snapshots)
    }

    /// Compares each folder that both have. This blocks.
    pub(super) fn compare(&self, old: &[Snapshot], new: &[Snapshot]) -> Result<Vec<Comparison>, SnapshotError> {
        let pairs = old.iter().filter_map(|old| Some((old, new.iter().find(|new| new.folder == old.folder)?)));
        pairs.map(|(old, new)| self.compare_one(old, new)).collect()
    }

    fn compare_one(&self, old: &Snapshot, new: &Snapshot) -> Result<Comparison, SnapshotError> {
        let (old_pack, new_pack) = (self.pack(old)?, self.pack(new)?);
        let changes = tree::compare((&old_pack, old.root), (&new_pack, new.root));
        let changes = changes.map_err(|error| SnapshotError::io(&old.folder, error))?;
        Ok(Comparison { folder: old.folder.clone(), changes, old: old_pack, new: new_pack })
    }

    /// The folders at the top of a snapshot whose contents it does not hold. This blocks.
    pub(super) fn unseen_folders(&self, snapshot: &Snapshot) -> Vec<PathBuf> {
        let entries = self.pack(snapshot).ok().and_then(|pack| tree::read(&pack, snapshot.root).ok());
        let unseen = entries
            .into_iter()
            .flatten()
            .filter(|entry| matches!(entry.node.body, Body::Omitted { why, folder: true } if why != Omission::Hidden));
        unseen.map(|entry| snapshot.folder.join(entry.name)).collect()
    }

    /// Whether the snapshot looked in the folder that this real path would be in. This blocks.
    pub(super) fn reaches(&self, snapshot: &Snapshot, path: &Path) -> bool {
        let (Ok(pack), Ok(path)) = (self.pack(snapshot), path.strip_prefix(&snapshot.folder)) else { return false };
        let mut tree = snapshot.root;
        for name in path.parent().into_iter().flatten() {
            let entry = tree::read(&pack, tree).into_iter().flatten().find(|entry| entry.name == name);
            match entry.map(|entry| entry.node.body) {
                Some(Body::Tree(inner)) => tree = inner,
                Some(Body::Omitted { .. }) => return false,
                Some(Body::Bytes(_)) | None => break,
            }
        }
        true
    }

    /// Opens a folder of the workspace, following no link below its root.
    pub(super) fn open(&self, folder: &Path) -> io::Result<Folder> {
        let root = self.workspace.root_of(folder).ok_or(io::ErrorKind::PermissionDenied)?;
        Folder::open(root)?.descend(folder.strip_prefix(root).map_err(io::Error::other)?)
    }

    fn pack(&self, snapshot: &Snapshot) -> Result<Pack, SnapshotError> {
        if self.workspace.root_of(&snapshot.folder).is_none() {
            return Err(SnapshotError::Outside(snapshot.folder.clone()));
        }
        self.shelf(&snapshot.folder).pack(snapshot.pack).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => SnapshotError::Expired(snapshot.folder.clone()),
            _ => SnapshotError::io(&snapshot.folder, error),
        })
    }

    fn shelf(&self, folder: &Path) -> Shelf {
        Shelf::new(&self.host.home().join("undo"), folder)
    }

    fn scan(&self, folder: &Path, stop: &CancellationToken) -> io::Result<Snapshot> {
        let mut writer = self.shelf(folder).begin(&self.config, stop)?;
        let written = scan::scan(self, folder, &mut writer, stop)
            .and_then(|(root, over_cap)| Ok((writer.finish(root, stop.is_cancelled())?, root, over_cap)));
        let (pack, root, over_cap) = written.inspect_err(|_| writer.abandon())?;
        if stop.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        Ok(Snapshot { folder: folder.into(), pack, root, over_cap })
    }
}
