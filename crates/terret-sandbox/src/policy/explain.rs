//! Reads a failed command's output for signs of the sandbox, so that the model does not look for a fault elsewhere.
//! This only ever adds a hint: what is allowed never depends on it.

use std::path::{Path, PathBuf};

use super::{Policy, within};

const DENIED: [&str; 7] =
    ["Read-only file system", "Permission denied", "not permitted", "resource busy", "EROFS", "EACCES", "EBUSY"];
const MISSING: [&str; 3] = ["No such file or directory", "ENOENT", "Directory nonexistent"];
const OFFLINE: [&str; 9] = [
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
const REFUSED: [&str; 4] =
    ["onnection refused", "ECONNREFUSED", "Couldn't connect to server", "Could not connect to server"];
const GIT: [&str; 4] = [".git/config", ".git/hooks", "config file", "'.git'"];

const GRANT: &str = "The user can add a path to `read` or `write` in the `sandbox` row of the profile.";

impl Policy {
    /// One sentence or two for each kind of refusal that `output` seems to show.
    pub(crate) fn explain(&self, output: &str, hidden: &[&Path], online: bool) -> Vec<String> {
        let mut hints = Vec::new();
        let telling = |line: &&str| [&DENIED[..], &MISSING, &OFFLINE, &REFUSED].iter().any(|signs| shows(line, signs));
        for line in output.lines().rev().filter(telling).take(20) {
            let hint = self.explain_line(line, hidden, online);
            hints.extend(hint.filter(|hint| hints.len() < 3 && !hints.contains(hint)));
        }
        hints
    }

    fn explain_line(&self, line: &str, hidden: &[&Path], online: bool) -> Option<String> {
        let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’():,".contains(c));
        let paths: Vec<_> = words.filter(|word| !word.is_empty()).map(Path::new).collect();
        let denied = shows(line, &DENIED);
        let named = |secret: &&&Path| {
            secret.file_name().is_some_and(|name| paths.iter().any(|it| it.iter().any(|part| part == name)))
        };
        if denied && let Some(secret) = hidden.iter().find(named) {
            let remedy = match self.secrets.iter().any(|known| known == secret) {
                true => "Ask the user for what you need from it.",
                false => "The user can change `hidden` in the `workspace` row.",
            };
            return Some(format!("The sandbox hides {}, as it may hold secrets. {remedy}", secret.display()));
        }
        if denied && shows(line, &GIT) {
            return Some("The sandbox keeps git's hooks and config closed. Use `git -c name=value`, or ask the user to make the change.".into());
        }
        if let Some(path) = paths.iter().find(|path| self.withholds(path)).filter(|_| denied || shows(line, &MISSING)) {
            return Some(format!("{} is outside the sandbox. {GRANT}", path.display()));
        }
        let foreign = |path: &&Path| path.is_absolute() && !within(path, &self.write);
        if shows(line, &["Read-only file system", "EROFS"])
            || denied && paths.last_chunk::<4>().map_or(&paths[..], |last| last).iter().any(foreign)
        {
            return Some(format!("The sandbox allows writes only in the workspace, $HOME and $TMPDIR. {GRANT}"));
        }
        if !online && shows(line, &OFFLINE) {
            return Some("The sandbox blocks the network, but for HTTP and HTTPS to allowed hosts. The user can add a host to `allow_hosts` in the `sandbox` row of the profile, or run the command themselves.".into());
        }
        (!online && shows(line, &REFUSED)).then(|| "In the sandbox, localhost has only the servers that this session started. The user can allow the host's with `allow_hosts` or `network` in the `sandbox` row of the profile.".into())
    }

    /// Whether this is a place on the host that commands cannot see.
    fn withholds(&self, path: &Path) -> bool {
        let private = |real: &PathBuf| {
            ["/", "/tmp"].iter().any(|own| real == Path::new(own))
                || real.starts_with("/proc")
                || real.starts_with("/dev")
        };
        let nearest =
            path.ancestors().take(2).filter(|path| path.is_absolute()).find_map(|path| path.canonicalize().ok());
        nearest.is_some_and(|real| {
            !private(&real)
                && !self.grants(&real)
                && !within(&real, &self.toolchains.readable)
                && !real.starts_with("/usr")
        })
    }
}

fn shows(line: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| line.contains(sign))
}
