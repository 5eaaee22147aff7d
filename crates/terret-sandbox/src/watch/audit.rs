//! Undoes changes to git's hooks and config that no mount could prevent: in a file that did not exist, in a
//! repository that a command made, or in a sandbox that has no mounts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::stamp::Stamp;
use super::{Covers, Shield, Sight, git, git_config, shielded};
use crate::policy::{Policy, within};

const DEEPEST: usize = 4;

#[derive(Clone, PartialEq)]
enum Entry {
    File {
        bytes: Vec<u8>,
        mode: u32,
    },
    Link(PathBuf),
    /// Something that cannot be put back, such as a pipe or a huge file, and its size.
    Other(u64),
}

type Snapshot = BTreeMap<PathBuf, Entry>;
/// Each path that a snapshot looked at, and how it was if it was there.
type Stamps = Vec<(PathBuf, Option<Stamp>)>;

/// One session's record of the closed paths, as they were last known to be right.
#[derive(Default)]
pub(crate) struct Audit {
    pub git_folders: BTreeSet<PathBuf>,
    closed: BTreeSet<PathBuf>,
    elsewhere: BTreeSet<PathBuf>,
    /// The closed paths of repositories that the session made. Settings that run nothing may change there.
    made: BTreeSet<PathBuf>,
    trusted: Snapshot,
    /// While these hold, `trusted` is still so.
    stamps: Option<Stamps>,
}

/// How the closed paths stand now.
pub(crate) struct Findings {
    closed: BTreeSet<PathBuf>,
    now: Snapshot,
}

impl Audit {
    /// The closed paths of the user's own repositories.
    pub(super) fn guarded(&self) -> impl Iterator<Item = &PathBuf> {
        self.closed.union(&self.elsewhere).filter(|path| !self.made.contains(*path))
    }

    pub(super) fn guards(&self, path: &Path) -> bool {
        self.closed.contains(path) && !self.made.contains(path)
    }

    /// None if all is as it was.
    pub(crate) fn inspect(&mut self, sight: &Sight, held: &Covers) -> Option<Findings> {
        let same_paths = sight.git.closed == self.closed;
        if same_paths && self.is_untouched(held) {
            return None;
        }
        let (now, stamps) = snapshot(sight.git.closed.union(&self.elsewhere));
        let same = same_paths && now == self.trusted;
        self.stamps = stamps.filter(|_| same);
        (!same).then(|| Findings { closed: sight.git.closed.clone(), now })
    }

    /// A write through a mapping need not change a stamp, so a file that a command could map is always read.
    fn is_untouched(&self, held: &Covers) -> bool {
        let (shut, Some(stamps)) = (shielded(held, Shield::Close), &self.stamps) else { return false };
        self.trusted.keys().all(|file| shut.iter().any(|shut| file.starts_with(shut)))
            && stamps.iter().all(|(path, stamp)| path.symlink_metadata().ok().as_ref().map(Stamp::of) == *stamp)
    }

    /// Takes things as they now stand to be the user's wish.
    pub(crate) fn accept(&mut self, sight: &Sight, policy: &Policy) {
        self.git_folders.clone_from(&sight.git.folders);
        self.closed.clone_from(&sight.git.closed);
        self.elsewhere = sight.git.elsewhere(&policy.host, &policy.write);
        (self.trusted, self.stamps) = snapshot(self.closed.union(&self.elsewhere));
    }

    /// Puts back what commands changed, and says what that was. What a mount `held` shut, the user changed.
    pub(crate) fn undo(
        &mut self,
        Findings { closed, now }: Findings,
        held: &Covers,
        policy: &Policy,
    ) -> Option<String> {
        self.made.extend(closed.difference(&self.closed).cloned());
        let shut = shielded(held, Shield::Close);
        let watched = |path: &&PathBuf| {
            let is_closed = |part: &Path| closed.contains(part) || self.elsewhere.contains(part);
            path.ancestors().any(is_closed) && !shut.iter().any(|shut| path.starts_with(shut))
        };
        let mut undone = Vec::new();
        for path in now.keys().chain(self.trusted.keys()).filter(watched).collect::<BTreeSet<_>>() {
            let (found, wanted) = (now.get(path), self.wanted(path, now.get(path), policy));
            if found != wanted.as_ref() {
                undone.push(match restore(path, found, wanted.as_ref(), policy) {
                    Ok(()) => path.display().to_string(),
                    Err(error) => format!("{} (which FAILED, so the user must check it: {error})", path.display()),
                });
            }
        }
        (!undone.is_empty()).then(|| {
            format!(
                "The sandbox has undone a change to {}. Git's hooks and config stay closed to commands, as git would \
                 run them outside the sandbox; the user can make the change. What was undone is kept in {}.",
                undone.join(", "),
                policy.state.undone().display()
            )
        })
    }

    /// What should be at a closed path, given what is.
    fn wanted(&self, path: &Path, found: Option<&Entry>, policy: &Policy) -> Option<Entry> {
        let before = self.trusted.get(path);
        if found == before || !path.ancestors().any(|part| self.made.contains(part)) {
            return before.cloned();
        }
        let (found, folder, name) = (found?, path.parent()?, path.file_name()?);
        let is_copy = || self.trusted.iter().any(|(other, entry)| other.file_name() == Some(name) && entry == found);
        let fine = match (name.to_str(), found) {
            (Some(".git"), Entry::File { .. }) => git::pointed_from(folder)
                .is_some_and(|own| within(&own, &policy.write) && terret_core::git::is_git_folder(&own)),
            (Some("commondir"), Entry::File { bytes, .. }) => {
                bytes.trim_ascii() == b"../.." && git::common_folder(folder).is_some()
            }
            _ if is_copy() => true,
            (Some("config" | "config.worktree"), Entry::File { bytes, mode }) if self.made.contains(path) => {
                let old = match before {
                    Some(Entry::File { bytes, .. }) => String::from_utf8_lossy(bytes),
                    _ => "".into(),
                };
                let harmless = git_config::made_harmless(&String::from_utf8_lossy(bytes), &old);
                return Some(Entry::File { bytes: harmless.into(), mode: *mode });
            }
            _ => false,
        };
        if fine { Some(found.clone()) } else { before.cloned() }
    }
}

/// It gives no stamps if one is too new to rely on.
fn snapshot<'a>(closed: impl Iterator<Item = &'a PathBuf>) -> (Snapshot, Option<Stamps>) {
    let (mut snapshot, mut pending) = (Snapshot::new(), closed.map(|path| (path.clone(), 0)).collect::<Vec<_>>());
    let (mut stamps, mut settled) = (Stamps::new(), true);
    while let Some((path, depth)) = pending.pop() {
        let found = path.symlink_metadata().ok();
        let stamp = found.as_ref().map(Stamp::of);
        settled &= stamp.is_none_or(|stamp| stamp.is_settled());
        stamps.push((path.clone(), stamp));
        let Some(found) = found else { continue };
        if found.is_dir() && depth < DEEPEST {
            let inside = std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
            pending.extend(
                inside.filter(|path| path.extension().is_none_or(|it| it != "sample")).map(|it| (it, depth + 1)),
            );
        } else if !found.is_dir() {
            let entry = match found.is_symlink() {
                true => path.read_link().ok().map(Entry::Link),
                false => git::content(&path).map(|bytes| Entry::File { bytes, mode: found.mode() & 0o777 }),
            };
            snapshot.insert(path, entry.unwrap_or(Entry::Other(found.len())));
        }
    }
    (snapshot, settled.then_some(stamps))
}

/// It works from the granted folder down, so that a link on the way cannot lead it outside.
fn restore(path: &Path, found: Option<&Entry>, wanted: Option<&Entry>, policy: &Policy) -> io::Result<()> {
    let split = |root: &PathBuf| Some((root.clone(), path.strip_prefix(root).ok()?));
    let (root, inside) = policy.write.iter().find_map(split).ok_or(io::ErrorKind::PermissionDenied)?;
    let root = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    if let Some(Entry::File { bytes, .. }) = found {
        let _ = policy.state.keep_undone(path, bytes);
    }
    match root.remove_file(inside).or_else(|error| root.remove_dir_all(inside).map_err(|_| error)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    if let Some(parent) = wanted.and(inside.parent()) {
        root.create_dir_all(parent)?;
    }
    match wanted {
        None => Ok(()),
        Some(Entry::Link(target)) => root.symlink_contents(target, inside),
        Some(Entry::File { bytes, mode }) => {
            root.open_with(inside, OpenOptions::new().write(true).create_new(true).mode(*mode))?.write_all(bytes)
        }
        Some(Entry::Other(_)) => Err(io::Error::other("it was too large to keep a copy of")),
    }
}
