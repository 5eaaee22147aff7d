//! Finds hidden paths and repositories. After the first walk, a folder is read again only when it has changed.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::stamp::Stamp;
use crate::policy::{Policy, outermost};

const DEEPEST: usize = 32;
const MOST_FOLDERS: usize = 100_000;
/// Up to this many folders, each is checked every time.
const FEW_FOLDERS: usize = 500;
/// Beyond that, checking them all takes at most one part in this many of the time; the top levels are always checked.
const DUTY: u32 = 20;
const TOP_LEVELS: usize = 2;

#[derive(Default)]
pub(crate) struct Survey {
    roots: Vec<(PathBuf, Folder)>,
    found: Arc<Found>,
    next_sweep: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Found {
    pub hidden: Vec<PathBuf>,
    /// The folders that hold a `.git`.
    pub trees: Vec<PathBuf>,
}

#[derive(Default)]
struct Folder {
    /// As it was when it was read, if that can be relied on.
    stamp: Option<Stamp>,
    hidden: Vec<OsString>,
    has_git: bool,
    /// In order of name.
    folders: Vec<(OsString, Folder)>,
}

struct Walk<'a> {
    policy: &'a Policy,
    levels: usize,
    checked: usize,
    changed: bool,
}

impl Survey {
    pub(super) fn refresh(&mut self, policy: &Policy) -> Arc<Found> {
        if self.roots.is_empty() {
            let roots = outermost(policy.workspace.roots().to_vec());
            self.roots = roots.into_iter().map(|root| (root, Folder::default())).collect();
        }
        let began = Instant::now();
        let sweep = self.next_sweep.is_none_or(|due| began >= due);
        let mut walk = Walk { policy, levels: if sweep { DEEPEST } else { TOP_LEVELS }, checked: 0, changed: false };
        self.roots.iter_mut().for_each(|(root, folder)| walk.check(&mut root.clone(), folder, 0));
        if sweep {
            // Reading folders that are new is no guide to what checking them will cost.
            let cost = began.elapsed().min(Duration::from_micros(5) * walk.checked as u32);
            self.next_sweep = (walk.checked > FEW_FOLDERS).then(|| Instant::now() + cost * DUTY);
        }
        if walk.changed {
            let mut found = Found::default();
            self.roots.iter().for_each(|(root, folder)| folder.collect(&mut root.clone(), &mut found));
            self.found = Arc::new(found);
        }
        self.found.clone()
    }
}

impl Walk<'_> {
    fn check(&mut self, path: &mut PathBuf, folder: &mut Folder, depth: usize) {
        self.checked += 1;
        let Ok(found) = path.symlink_metadata() else { return };
        let stamp = Some(Stamp::of(&found));
        if folder.stamp != stamp {
            folder.stamp = stamp.filter(Stamp::is_settled);
            self.read(path, folder);
        }
        for (name, inner) in &mut folder.folders {
            let due = depth + 1 < self.levels || inner.stamp.is_none() && depth + 1 < DEEPEST;
            if due && (self.checked < MOST_FOLDERS || depth < TOP_LEVELS) {
                path.push(name);
                self.check(path, inner, depth + 1);
                path.pop();
            }
        }
    }

    fn read(&mut self, path: &Path, folder: &mut Folder) {
        let mut known = std::mem::take(&mut folder.folders);
        (folder.hidden, folder.has_git, self.changed) = (Vec::new(), false, true);
        for entry in std::fs::read_dir(path).into_iter().flatten().flatten() {
            let (name, path) = (entry.file_name(), entry.path());
            if name == ".git" {
                folder.has_git = true;
            } else if self.policy.workspace.hides_entry(&path) && !path.join("pyvenv.cfg").exists() {
                folder.hidden.push(name);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !self.skips(&path) {
                let at = known.binary_search_by(|(other, _)| other.cmp(&name));
                folder.folders.push((name, at.map(|at| std::mem::take(&mut known[at].1)).unwrap_or_default()));
            }
        }
        folder.folders.sort_by(|a, b| a.0.cmp(&b.0));
    }

    /// Installed packages and build output are large, change often, and need the test keys that they ship.
    fn skips(&self, path: &Path) -> bool {
        ["node_modules", "site-packages", "__pycache__"].iter().any(|name| path.ends_with(name))
            || path.ends_with("target") && path.join("CACHEDIR.TAG").exists()
            || self.policy.secrets.iter().any(|secret| secret == path)
    }
}

impl Folder {
    fn collect(&self, path: &mut PathBuf, found: &mut Found) {
        found.hidden.extend(self.hidden.iter().map(|name| path.join(name)));
        found.trees.extend(self.has_git.then(|| path.clone()));
        for (name, inner) in &self.folders {
            path.push(name);
            inner.collect(path, found);
            path.pop();
        }
    }
}
