//! The ignore files that hold at one point of a scan.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use terret_core::kernel::Host;

use super::{Folder, Shape};

/// The later one wins.
const FILES: [&str; 2] = [".gitignore", ".ignore"];
const LARGEST_FILE: u64 = 1 << 20;

/// The outermost rules come first.
pub(super) struct Ignores(Vec<Gitignore>);

impl Ignores {
    /// The rules that reach a folder from outside: the user's, and those of the repository that it is in.
    pub(super) fn above(folder: &Path, host: &Host) -> Self {
        let mut ignores = Self(Vec::new());
        let config = host.var("XDG_CONFIG_HOME").map_or_else(|| host.expand("~/.config"), PathBuf::from);
        ignores.add_from(folder, &config.join("git"), "ignore");
        if let Some(depth) = folder.ancestors().position(|above| above.join(".git").exists()) {
            let above: Vec<_> = folder.ancestors().take(depth + 1).collect();
            ignores.add_from(above[depth], &above[depth].join(".git/info"), "exclude");
            for above in above[1..].iter().rev() {
                FILES.iter().for_each(|name| ignores.add_from(above, above, name));
            }
        }
        // The user chose this folder, so rules that ignore all of it are about something else.
        ignores
            .0
            .retain(|rules| rules.path() == folder || !rules.matched_path_or_any_parents(folder, true).is_ignore());
        ignores
    }

    /// Takes in a folder's own rules. Give the result to [`leave`](Self::leave).
    pub(super) fn enter(&mut self, path: &Path, folder: &Folder, names: &[OsString]) -> usize {
        let depth = self.0.len();
        for name in FILES.map(OsStr::new) {
            if names.binary_search_by(|other| other.as_os_str().cmp(name)).is_ok() {
                self.0.extend(read(path, folder, name));
            }
        }
        depth
    }

    pub(super) fn leave(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    pub(super) fn ignore(&self, path: &Path, is_folder: bool) -> bool {
        let mut verdicts = self.0.iter().rev().map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn add_from(&mut self, base: &Path, place: &Path, name: &str) {
        self.0.extend(Folder::open(place).ok().and_then(|folder| read(base, &folder, name.as_ref())));
    }
}

fn read(base: &Path, folder: &Folder, name: &OsStr) -> Option<Gitignore> {
    let found = folder.find(name).ok()?.filter(|found| found.shape == Shape::File && found.size <= LARGEST_FILE)?;
    let mut builder = GitignoreBuilder::new(base);
    for line in encoding_rs::UTF_8.decode(&folder.read(name, &found).ok()?).0.lines() {
        // As in git, a malformed pattern matches nothing.
        let _ = builder.add_line(None, line);
    }
    builder.build().ok().filter(|rules| !rules.is_empty())
}
