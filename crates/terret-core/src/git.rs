//! Where git finds what to run. The user's own git obeys those files later, so file systems and sandboxes close them.

use std::path::{Path, PathBuf};

use crate::kernel::Host;

/// How far files that include files are followed.
const DEEPEST: usize = 8;

/// One setting of a config file.
#[derive(Debug, PartialEq, Eq)]
pub struct Setting {
    /// `section.key` in lower case, without the subsection. What is not plainly written has no name.
    pub name: String,
    /// The value, without its quotes.
    pub value: String,
}

/// Each line of a config file, and the setting that it makes, if any.
pub fn config_lines(text: &str) -> impl Iterator<Item = (&str, Option<Setting>)> {
    let mut section = String::new();
    text.split_inclusive('\n').map(move |whole| {
        let line = whole.trim_start_matches('\u{feff}').trim();
        let unclear = || Some(Setting { name: String::new(), value: line.into() });
        if line.is_empty() || line.starts_with(['#', ';']) {
            return (whole, None);
        }
        if let Some(header) = line.strip_prefix('[') {
            let plain = header.strip_suffix(']').filter(|inside| !inside.contains([']', '\\']));
            section = plain.and_then(|inside| inside.split([' ', '.']).next()).unwrap_or_default().to_ascii_lowercase();
            return (whole, if plain.is_some() { None } else { unclear() });
        }
        if line.ends_with('\\') {
            section.clear();
            return (whole, unclear());
        }
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        let name = format!("{section}.{}", key.trim().to_ascii_lowercase());
        (whole, Some(Setting { name, value: value.trim().trim_matches('"').into() }))
    })
}

/// The settings of a config file.
pub fn settings(text: &str) -> impl Iterator<Item = Setting> {
    config_lines(text).filter_map(|(_, setting)| setting)
}

/// Whether this is a repository's own folder, or a linked worktree's, whatever it is called.
pub fn is_git_folder(folder: &Path) -> bool {
    let has = |name| folder.join(name).exists();
    has("HEAD") && (has("objects") || has("commondir"))
}

/// The hooks and included files that the config in the git folder `common` names, for the work tree `tree`.
/// `read` must not trust a file: a command could have left a pipe or a huge one in its place.
pub fn named_in_config(
    tree: &Path,
    common: &Path,
    host: &Host,
    read: impl Fn(&Path) -> Option<String>,
) -> Vec<PathBuf> {
    let mut named = Vec::new();
    let mut files = vec![(common.join("config"), 0), (common.join("config.worktree"), 0)];
    while let Some((file, depth)) = files.pop() {
        for Setting { name, value } in settings(&read(&file).unwrap_or_default()) {
            let from = |base: &Path| if value.starts_with('~') { host.expand(&value) } else { base.join(&value) };
            // Where the section is unclear, it may be the one that counts.
            match &*name {
                "core.hookspath" | ".hookspath" => named.push(from(tree)),
                "include.path" | "includeif.path" | ".path" => {
                    let included = from(file.parent().unwrap_or(common));
                    if depth < DEEPEST && !named.contains(&included) {
                        files.push((included.clone(), depth + 1));
                        named.push(included);
                    }
                }
                _ => {}
            }
        }
    }
    named
}
