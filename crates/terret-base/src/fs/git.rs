//! The files that tell git what to run. The user's own git would obey them later, outside any sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use terret_core::git::{is_git_folder, named_in_config};
use terret_core::kernel::Host;

use super::disk::real_path;

/// What is closed in a git folder. At any depth, as those of submodules and linked worktrees nest inside it.
const CLOSED: [&str; 6] = ["hooks", "config", "config.worktree", "commondir", "gitdir", "git-rebase-todo"];

/// Whether `path` is a hook, a config file or a pointer to a git folder.
pub(super) fn would_obey(path: &Path, host: &Host) -> bool {
    let users_own = ["~/.gitconfig", "~/.config/git/config"].iter().map(|config| host.expand(config));
    let mut named = users_own.chain(path.ancestors().flat_map(|tree| kept_elsewhere(tree, host)));
    path.file_name().is_some_and(|name| is(name, ".git"))
        || path.ancestors().any(|folder| is_closed_in(folder, path))
        || named.any(|closed| real_path(&closed).is_ok_and(|closed| path.starts_with(closed)))
}

/// Case is ignored, as it is by the usual file system of macOS.
fn is(name: &OsStr, wanted: &str) -> bool {
    name.eq_ignore_ascii_case(wanted)
}

fn is_closed_in(folder: &Path, path: &Path) -> bool {
    let mut inside = path.strip_prefix(folder).into_iter().flatten();
    inside.any(|name| CLOSED.iter().any(|closed| is(name, closed)))
        && (folder.file_name().is_some_and(|name| is(name, ".git")) || is_git_folder(folder))
}

/// The hooks and config of the work tree `tree` that may lie outside its git folder: behind a link,
/// `core.hooksPath` or `include.path`.
fn kept_elsewhere(tree: &Path, host: &Host) -> Vec<PathBuf> {
    let pointed = |from: &Path, file: &str| {
        let text = read(&from.join(file))?;
        Some(from.join(text.trim().trim_start_matches("gitdir: ")))
    };
    let own = pointed(tree, ".git").unwrap_or_else(|| tree.join(".git"));
    let common = pointed(&own, "commondir").unwrap_or(own);
    if !common.join("config").exists() {
        return Vec::new();
    }
    let mut closed = named_in_config(tree, &common, host, read);
    closed.extend([common.join("hooks"), common.join("config")]);
    // Hooks at the top of the work tree cannot be told from the project.
    closed.retain(|closed| !tree.starts_with(closed));
    closed
}

/// A small regular file's text. A command could have left a pipe or a huge file here.
fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|found| found.is_file() && found.len() < 1 << 20)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into())
}
