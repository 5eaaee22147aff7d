//! One walk over a folder. An unchanged file costs one `stat`.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;
use terret_core::CancellationToken;
use terret_core::log::now;

use super::ignores::Ignores;
use super::pack::Writer;
use super::tree::{self, Entry};
use super::{Body, Folder, Found, Node, Object, Omission, Shape, Vault};

/// Version control's own files are never recorded, and so never touched.
const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];
/// A bound on the stack, and on open folders.
const DEEPEST: usize = 128;
const MOST_NAMED: usize = 5;

/// Gives the root, and the first few things that a cap kept out. After `stop`, what has not been reached is recorded as
/// it was before, which makes the result good as a cache and for nothing else.
pub(super) fn scan(
    vault: &Vault,
    path: &Path,
    writer: &mut Writer,
    stop: &CancellationToken,
) -> io::Result<(Object, Vec<PathBuf>)> {
    let (secrets, previous) = (vault.host.secrets(), writer.previous());
    let mut scan = Scan {
        vault,
        writer,
        stop,
        home: vault.host.home().canonicalize()?,
        secrets: secrets.iter().map(Finder::new).collect(),
        ignores: Ignores::above(path, &vault.host),
        path: path.into(),
        depth: 0,
        entries: 0,
        over_cap: Vec::new(),
    };
    let root = scan.tree(&vault.open(path)?, previous)?.ok_or_else(|| io::Error::other("it cannot be listed"))?;
    Ok((root, scan.over_cap))
}

struct Scan<'a> {
    vault: &'a Vault,
    writer: &'a mut Writer,
    stop: &'a CancellationToken,
    home: PathBuf,
    secrets: Vec<Finder<'a>>,
    ignores: Ignores,
    /// The entry in hand.
    path: PathBuf,
    depth: usize,
    entries: u64,
    over_cap: Vec<PathBuf>,
}

impl Scan<'_> {
    /// None if the folder cannot be listed. An error is the pack's.
    fn tree(&mut self, folder: &Folder, old: Option<Object>) -> io::Result<Option<Object>> {
        let Ok(names) = folder.names() else { return Ok(None) };
        // A damaged tree is only a cold cache.
        let (old, known) = old.and_then(|old| Some((old, tree::read(&self.writer.pack, old).ok()?))).unzip();
        let known = known.unwrap_or_default();
        let rules = self.ignores.enter(&self.path, folder, &names);
        self.depth += 1;

        let mut entries = Vec::with_capacity(names.len());
        for name in names.into_iter().filter(|name| !VERSION_CONTROL.iter().any(|kept_out| name == kept_out)) {
            let old = known.binary_search_by(|entry| entry.name.cmp(&name)).ok().map(|index| known[index].node);
            let node = if self.stop.is_cancelled() {
                old
            } else {
                let Ok(found) = folder.find(&name) else { continue };
                self.path.push(&name);
                let node = found.map(|found| self.node(folder, &name, found, old)).transpose()?;
                self.path.pop();
                node
            };
            entries.extend(node.map(|node| Entry { name, node }));
        }

        self.depth -= 1;
        self.ignores.leave(rules);
        self.writer.store(&postcard::to_allocvec(&entries).map_err(io::Error::other)?, old).map(Some)
    }

    fn node(&mut self, parent: &Folder, name: &OsStr, found: Found, old: Option<Node>) -> io::Result<Node> {
        let folder = found.shape == Shape::Folder;
        let omitted = |why| Ok(Node { found, racy: false, body: Body::Omitted { why, folder } });
        if let Some(why) = self.omission(&found) {
            if matches!(why, Omission::TooLarge | Omission::NoRoom) && self.over_cap.len() < MOST_NAMED {
                self.over_cap.push(self.path.clone());
            }
            return omitted(why);
        }
        self.entries += 1;
        if folder {
            let Ok(child) = parent.child(name) else { return omitted(Omission::Unreadable) };
            let Some(tree) = self.tree(&child, old.and_then(|old| old.tree()))? else {
                return omitted(Omission::Unreadable);
            };
            return Ok(Node { found: found.timeless(), racy: false, body: Body::Tree(tree) });
        }

        if let Some(object) = old.filter(|old| old.found == found && !old.racy).and_then(|old| old.bytes()) {
            return Ok(Node { found, racy: false, body: Body::Bytes(self.writer.reuse(object)) });
        }
        let racy = Found::span_of(found.changed).1 >= now() as i64;
        let Ok(bytes) = parent.read(name, &found) else { return omitted(Omission::Unreadable) };
        if self.secrets.iter().any(|secret| secret.find(&bytes).is_some()) {
            return omitted(Omission::Secret);
        }
        Ok(Node { found, racy, body: Body::Bytes(self.writer.store(&bytes, old.and_then(|old| old.bytes()))?) })
    }

    fn omission(&self, found: &Found) -> Option<Omission> {
        let (config, folder) = (&self.vault.config, found.shape == Shape::Folder);
        if self.vault.workspace.hides_entry(&self.path) || (folder && self.path == self.home) {
            Some(Omission::Hidden)
        } else if self.ignores.ignore(&self.path, folder) {
            Some(Omission::Ignored)
        } else if found.shape == Shape::Special {
            Some(Omission::Unreadable)
        } else if !folder && found.size > u64::from(config.max_file_bytes) {
            Some(Omission::TooLarge)
        } else {
            let full = self.entries >= config.max_files || self.writer.live + found.size > config.max_bytes;
            (full || self.depth > DEEPEST).then_some(Omission::NoRoom)
        }
    }
}
