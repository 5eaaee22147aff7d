//! What a snapshot records of one folder's entries, and how two such records differ.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Found, Object, Pack};

/// A tree is a list of these, sorted by name.
#[derive(Serialize, Deserialize)]
pub(super) struct Entry {
    pub(super) name: OsString,
    pub(super) node: Node,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Node {
    pub(crate) found: Found,
    /// It was read so soon after a change that another could leave `stat` the same.
    pub(super) racy: bool,
    pub(crate) body: Body,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Body {
    /// A file's content, or a link's target.
    Bytes(Object),
    Tree(Object),
    /// It was there. Recording that keeps it from being taken for something new, and deleted.
    Omitted {
        why: Omission,
        folder: bool,
    },
}

/// Why something is not in a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Omission {
    #[error("ignored")]
    Ignored,
    #[error("hidden")]
    Hidden,
    #[error("over `max_file_bytes`")]
    TooLarge,
    #[error("past `max_bytes` or `max_files`")]
    NoRoom,
    #[error("it holds a secret")]
    Secret,
    #[error("unreadable")]
    Unreadable,
}

/// One path that differs.
pub(crate) struct Change {
    /// From the snapshot's folder.
    pub(crate) path: PathBuf,
    pub(crate) old: Option<Node>,
    pub(crate) new: Option<Node>,
}

impl Node {
    pub(crate) fn omission(&self) -> Option<Omission> {
        if let Body::Omitted { why, .. } = self.body { Some(why) } else { None }
    }

    pub(crate) fn bytes(&self) -> Option<Object> {
        if let Body::Bytes(object) = self.body { Some(object) } else { None }
    }

    pub(crate) fn tree(&self) -> Option<Object> {
        if let Body::Tree(object) = self.body { Some(object) } else { None }
    }

    /// Whether the two are the same, leaving aside what a folder holds.
    fn is_like(&self, other: &Self) -> bool {
        let same_kind = self.found.timeless() == other.found.timeless();
        match (self.body, other.body) {
            (Body::Bytes(ours), Body::Bytes(theirs)) => same_kind && ours.equals(&theirs),
            (Body::Tree(_), Body::Tree(_)) => same_kind,
            _ => self.found == other.found,
        }
    }
}

pub(super) fn read(pack: &Pack, tree: Object) -> io::Result<Vec<Entry>> {
    postcard::from_bytes(&pack.read(tree)?).map_err(io::Error::other)
}

pub(super) fn compare(old: (&Pack, Object), new: (&Pack, Object)) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    compare_at(Path::new(""), [old.0, new.0], [Some(old.1), Some(new.1)], &mut changes)?;
    Ok(changes)
}

fn compare_at(at: &Path, packs: [&Pack; 2], trees: [Option<Object>; 2], changes: &mut Vec<Change>) -> io::Result<()> {
    match trees {
        [None, None] => return Ok(()),
        [Some(old), Some(new)] if old.equals(&new) => return Ok(()),
        _ => {}
    }
    let mut pairs = BTreeMap::<OsString, [Option<Node>; 2]>::new();
    for (side, tree) in trees.into_iter().enumerate() {
        for entry in tree.map(|tree| read(packs[side], tree)).transpose()?.unwrap_or_default() {
            pairs.entry(entry.name).or_default()[side] = Some(entry.node);
        }
    }
    for (name, nodes @ [old, new]) in pairs {
        let path = at.join(name);
        if !old.zip(new).is_some_and(|(old, new)| old.is_like(&new)) {
            changes.push(Change { path: path.clone(), old, new });
        }
        if nodes.iter().flatten().all(|node| node.omission().is_none()) {
            compare_at(&path, packs, nodes.map(|node| node?.tree()), changes)?;
        }
    }
    Ok(())
}
