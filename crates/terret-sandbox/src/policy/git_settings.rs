//! The sandbox's own global git config. The user's may hold credentials, so only a few settings are carried over.

use std::fmt::Write;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use cap_std::fs::Dir;
use terret_core::kernel::Host;

use super::{search_path, trusted_real_path, within};

const CARRIED: &str = r"^(user\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol|excludesfile)|pull\.(rebase|ff))$";

/// Git would take the worktrees that it cannot see for deleted ones.
const ALWAYS: &str = "[gc]\nworktreePruneExpire = never\n[safe]\ndirectory = *\n";
/// A stand-in has only the size and time of the file that it hides.
const WITH_STAND_INS: &str = "[core]\ncheckStat = minimal\ntrustctime = false\n";

pub(super) struct GitSettings {
    config: String,
    ignore: String,
}

impl GitSettings {
    pub(super) fn read(host: &Host, roots: &[PathBuf], writable: &[PathBuf]) -> Self {
        let folder = host.expand(host.var("XDG_CONFIG_HOME").unwrap_or("~/.config")).join("git");
        let files = [host.expand(host.var("GIT_CONFIG_GLOBAL").unwrap_or("~/.gitconfig")), folder.join("config")];
        let listing = files.iter().any(|file| file.exists()).then(|| ask_git(host, roots.first()?, writable)).flatten();
        let (mut config, mut ignore) = (ALWAYS.to_owned(), folder.join("ignore"));
        for (name, value) in listing.iter().flat_map(|text| text.split('\0')).filter_map(|entry| entry.split_once('\n'))
        {
            match name.split_once('.') {
                Some(("core", "excludesfile")) => ignore = host.expand(value),
                Some((section, key)) => {
                    let quoted = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
                    let _ = writeln!(config, "[{section}]\n{key} = \"{quoted}\"");
                }
                None => {}
            }
        }
        Self { config, ignore: std::fs::read_to_string(ignore).unwrap_or_default() }
    }

    /// Writes them where git looks when it has no `~/.gitconfig`, or as well as that.
    pub(super) fn write(&self, home: &Path, hidden: &[&Path]) -> io::Result<()> {
        let config = [&*self.config, if hidden.is_empty() { "" } else { WITH_STAND_INS }].concat();
        let ignore =
            hidden.iter().filter_map(|path| pattern(path)).fold(self.ignore.clone(), |all, one| all + "\n" + &one);
        let home = Dir::open_ambient_dir(home, cap_std::ambient_authority())?;
        for (name, text) in [("config", config), ("ignore", ignore)] {
            let path = Path::new(".config/git").join(name);
            let same_size =
                home.symlink_metadata(&path).is_ok_and(|old| old.is_file() && old.len() == text.len() as u64);
            if !same_size || home.read_to_string(&path)? != text {
                home.create_dir_all(".config/git")?;
                let _ = home.remove_file(&path);
                home.write(&path, text)?;
            }
        }
        Ok(())
    }
}

/// Only git can work out conditional includes. It must not be one that a command could have written.
fn ask_git(host: &Host, root: &Path, writable: &[PathBuf]) -> Option<String> {
    let git = search_path(host)
        .filter_map(|folder| trusted_real_path(&folder.join("git"), writable))
        .find(|git| !within(git, writable))?;
    let mut command = Command::new(git);
    // The repository's own config stays out: its `core.excludesFile` could name a secret for Terret to copy in.
    command.args(["config", "--global", "--includes", "--null", "--get-regexp", CARRIED]);
    command.current_dir(root).stdin(Stdio::null()).env_clear().envs(host.child_env());
    String::from_utf8(command.output().ok()?.stdout).ok()
}

/// The line that makes git ignore this path, in the repository that holds it.
fn pattern(path: &Path) -> Option<String> {
    let tree = path.ancestors().skip(1).find(|folder| folder.join(".git").exists()).or(path.parent())?;
    let escape = |c| r"\*?[ ".contains(c).then_some('\\').into_iter().chain([c]);
    Some(format!("/{}", path.strip_prefix(tree).ok()?.to_str()?.chars().flat_map(escape).collect::<String>()))
}
