//! Where git keeps the files that tell it what to run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use terret_core::git::{is_git_folder, named_in_config, settings};
use terret_core::kernel::Host;

use crate::policy::within;

/// What is closed in each git folder.
const CLOSED: [&str; 4] = ["hooks", "config", "config.worktree", "commondir"];
const LARGEST_FILE: u64 = 8 << 20;
/// How far submodules' folders are followed.
const DEEPEST: usize = 8;

/// The repositories that commands can write to. Every path is real, but for its last part.
#[derive(Default)]
pub(super) struct Layout {
    /// Each work tree, and the git folder that holds its config.
    trees: Vec<(PathBuf, PathBuf)>,
    /// Every git folder, with those of submodules and linked worktrees.
    pub folders: BTreeSet<PathBuf>,
    /// Those that belong to worktrees outside the sandbox.
    pub foreign: Vec<PathBuf>,
    /// Hooks, config and pointer files, whether or not they exist.
    pub closed: BTreeSet<PathBuf>,
}

impl Layout {
    /// A `known` git folder counts for as long as it is there, even if a command has cut the pointer to it.
    pub(super) fn of(trees: &[PathBuf], known: &BTreeSet<PathBuf>, writable: &[PathBuf]) -> Self {
        let mut layout = Self::default();
        known.iter().filter(|folder| is_real_folder(folder)).for_each(|folder| layout.add(folder, writable, 0));
        for tree in trees {
            let entry = tree.join(".git");
            let own = if layout.folders.contains(&entry) || is_real_folder(&entry) {
                Some(entry)
            } else {
                layout.closed.insert(entry);
                pointed_from(tree).filter(|folder| is_git_folder(folder))
            };
            let Some(own) = own.filter(|own| within(own, writable)) else { continue };
            let common = common_folder(&own).filter(|common| within(common, writable)).unwrap_or(&own);
            layout.add(common, writable, 0);
            layout.trees.push((tree.clone(), common.into()));
        }
        layout
    }

    fn add(&mut self, folder: &Path, writable: &[PathBuf], depth: usize) {
        if !self.folders.insert(folder.into()) {
            return;
        }
        self.closed.extend(CLOSED.map(|name| folder.join(name)));
        for worktree in folders_in(&folder.join("worktrees")) {
            if pointer(&worktree, "gitdir").is_none_or(|entry| !within(&entry, writable)) {
                self.foreign.push(worktree.clone());
            }
            self.add(&worktree, writable, depth + 1);
        }
        // A submodule's name may have several parts.
        let mut pending = vec![(folder.join("modules"), depth)];
        while let Some((parent, depth)) = pending.pop() {
            for module in folders_in(&parent).filter(|_| depth < DEEPEST) {
                match is_git_folder(&module) {
                    true => self.add(&module, writable, depth + 1),
                    false => pending.push((module, depth + 1)),
                }
            }
        }
    }

    /// The hooks and config that lie elsewhere: behind a link, `core.hooksPath` or an include. Ask this only of
    /// repositories that are as the user left them, or a command could have any folder taken for hooks.
    pub(super) fn elsewhere(&self, host: &Host, writable: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut named = BTreeSet::new();
        for (tree, common) in &self.trees {
            named.extend([common.join("hooks"), common.join("config")].into_iter().filter(|path| path.is_symlink()));
            named.extend(named_in_config(tree, common, host, text));
        }
        let real = |path: PathBuf| {
            path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
        };
        // Hooks at the top of a work tree cannot be told from the project.
        let apart =
            |path: &PathBuf| within(path, writable) && self.trees.iter().all(|(tree, _)| !tree.starts_with(path));
        named.into_iter().filter_map(real).filter(apart).collect()
    }
}

/// The git folder, outside the workspace, that a linked worktree or a submodule needs in order to commit.
///
/// A command can write a `.git` that points anywhere, so the folder must point back.
pub(crate) fn linked_folder(root: &Path, roots: &[PathBuf]) -> Option<PathBuf> {
    let own = pointed_from(root).filter(|own| !within(own, roots) && is_git_folder(own))?;
    if let Some(common) = common_folder(&own) {
        return (pointer(&own, "gitdir")? == root.join(".git")).then(|| common.into());
    }
    let tree = settings(&text(&own.join("config"))?).find(|setting| setting.name == "core.worktree")?;
    (own.join(tree.value).canonicalize().ok()? == root).then_some(own)
}

/// Where a work tree's `.git` leads, if it is a pointer file or a link.
pub(super) fn pointed_from(tree: &Path) -> Option<PathBuf> {
    pointer(tree, ".git").or_else(|| tree.join(".git").canonicalize().ok())
}

fn pointer(folder: &Path, file: &str) -> Option<PathBuf> {
    folder.join(text(&folder.join(file))?.trim().trim_start_matches("gitdir: ")).canonicalize().ok()
}

/// The repository that a linked worktree's own git folder is in.
pub(super) fn common_folder(own: &Path) -> Option<&Path> {
    own.parent().filter(|parent| parent.ends_with("worktrees"))?.parent().filter(|common| is_git_folder(common))
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn folders_in(parent: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = is_real_folder(parent).then(|| fs::read_dir(parent).ok()).flatten().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

fn text(path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&content(path)?).into())
}

/// A regular file's bytes. A command could have left a pipe or a huge file in its place.
pub(super) fn content(path: &Path) -> Option<Vec<u8>> {
    let mut file = File::from(rustix::fs::open(path, OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()?);
    let size = file.metadata().ok().filter(|found| found.is_file() && found.len() <= LARGEST_FILE)?.len();
    let mut bytes = vec![0; size as usize];
    file.read_exact(&mut bytes).ok().map(|()| bytes)
}
