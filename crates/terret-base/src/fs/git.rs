//! The files that tell git what to run. The user's own git would obey them later, outside any sandbox.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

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
    let has = |name| folder.join(name).exists();
    inside.any(|name| CLOSED.iter().any(|closed| is(name, closed)))
        && (folder.file_name().is_some_and(|name| is(name, ".git"))
            || has("HEAD") && (has("objects") || has("commondir")))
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
    let Some(config) = read(&common.join("config")) else { return Vec::new() };

    let mut closed = vec![common.join("hooks"), common.join("config")];
    let mut including = false;
    for line in config.lines().map(str::trim) {
        if let Some(section) = line.strip_prefix('[') {
            including = section.to_ascii_lowercase().starts_with("include");
        }
        let Some((key, value)) = line.split_once('=') else { continue };
        let base = match key.trim().to_ascii_lowercase().as_str() {
            "hookspath" => tree,
            "path" if including => &common,
            _ => continue,
        };
        let value = value.trim().trim_matches('"');
        closed.push(if value.starts_with('~') { host.expand(value) } else { base.join(value) });
    }
    // Hooks at the top of the work tree cannot be told from the project.
    closed.retain(|closed| !tree.starts_with(closed));
    closed
}

/// A small regular file's text. A command could have left a pipe or a huge file here.
fn read(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|found| found.is_file() && found.len() < 1 << 20)?;
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into())
}
