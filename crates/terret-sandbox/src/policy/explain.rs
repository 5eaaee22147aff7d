//! Reads a failed command's output for signs of the sandbox, so that the model does not look for a fault elsewhere.
//! This only ever adds a hint: what is allowed never depends on it.

use std::path::{Path, PathBuf};

use super::{Policy, within};

const READ_ONLY: &[&str] = &["Read-only file system", "EROFS"];
const DENIED: &[&str] = &["Permission denied", "not permitted", "resource busy", "EACCES", "EBUSY"];
const MISSING: &[&str] = &["No such file or directory", "ENOENT", "Directory nonexistent"];
const OFFLINE: &[&str] = &[
    "resolve host",
    "name resolution",
    "Name or service not known",
    "etwork is unreachable",
    "no such host",
    "EAI_AGAIN",
    "ENOTFOUND",
    "ENETUNREACH",
    "UnknownHostException",
];
const REFUSED: &[&str] = &["onnection refused", "ECONNREFUSED", "connect to server"];
const GIT: &[&str] = &[".git/config", ".git/hooks", "write config file", "'.git'"];

const GRANT_PATH: &str = "The user can add a path to `read` or `write` in the `sandbox` row of the profile.";
const GIT_IS_CLOSED: &str =
    "The sandbox keeps git's hooks and config closed. Use `git -c name=value`, or ask the user to make the change.";
const NO_NETWORK: &str = "The sandbox blocks the network, but for HTTP and HTTPS to allowed hosts. The user can add a \
                          host to `allow_hosts` in the `sandbox` row of the profile, or run the command themselves.";
const OWN_LOOPBACK: &str = "In the sandbox, localhost has only the servers that this session started. The user can \
                            allow the host's with `allow_hosts` or `network` in the `sandbox` row of the profile.";

const MOST_LINES: usize = 20;
const MOST_HINTS: usize = 3;

impl Policy {
    /// A sentence or two for each kind of refusal that `output` seems to show.
    pub(crate) fn explain(&self, output: &str, hidden: &[&Path], online: bool) -> Vec<String> {
        let telling = |line: &&str| [READ_ONLY, DENIED, MISSING, OFFLINE, REFUSED].iter().any(|it| shows(line, it));
        let mut hints = Vec::new();
        for line in output.lines().rev().filter(telling).take(MOST_LINES) {
            let hint = self.about_files(line, hidden).or_else(|| about_network(line).filter(|_| !online));
            hints.extend(hint.filter(|hint| hints.len() < MOST_HINTS && !hints.contains(hint)));
        }
        hints
    }

    fn about_files(&self, line: &str, hidden: &[&Path]) -> Option<String> {
        let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’():,".contains(c));
        let paths: Vec<_> = words.filter(|word| !word.is_empty()).map(Path::new).collect();
        let denied = shows(line, DENIED) || shows(line, READ_ONLY);
        let is_named = |secret: &&&Path| paths.iter().copied().flatten().any(|part| secret.ends_with(part));
        if denied && let Some(secret) = hidden.iter().find(is_named) {
            let remedy = match self.secrets.iter().any(|known| known == secret) {
                true => "Ask the user for what you need from it.",
                false => "The user can change `hidden` in the `workspace` row.",
            };
            return Some(format!("The sandbox hides {}, as it may hold secrets. {remedy}", secret.display()));
        }
        if denied && shows(line, GIT) {
            return Some(GIT_IS_CLOSED.into());
        }
        if (denied || shows(line, MISSING))
            && let Some(path) = paths.iter().find(|path| self.withholds(path))
        {
            return Some(format!("{} is outside the sandbox. {GRANT_PATH}", path.display()));
        }
        // The first word is the program that complains.
        let foreign = paths.iter().skip(1).any(|path| path.is_absolute() && !within(path, &self.write));
        (shows(line, READ_ONLY) || denied && foreign)
            .then(|| format!("The sandbox allows writes only in the workspace, $HOME and $TMPDIR. {GRANT_PATH}"))
    }

    /// Whether this, or the folder that it would be in, is a place on the host that commands cannot see.
    fn withholds(&self, path: &Path) -> bool {
        let sandbox_has_its_own = |real: &PathBuf| {
            Path::new("/tmp").starts_with(real) || ["/proc", "/dev", "/usr"].iter().any(|own| real.starts_with(own))
        };
        let nearest = path.ancestors().take(2).filter(|path| path.is_absolute()).flat_map(Path::canonicalize).next();
        nearest.is_some_and(|real| {
            !sandbox_has_its_own(&real) && !self.grants(&real) && !within(&real, &self.toolchains.readable)
        })
    }
}

fn about_network(line: &str) -> Option<String> {
    let hints = [(OFFLINE, NO_NETWORK), (REFUSED, OWN_LOOPBACK)];
    hints.into_iter().find(|(signs, _)| shows(line, signs)).map(|(_, hint)| hint.into())
}

fn shows(line: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| line.contains(sign))
}
