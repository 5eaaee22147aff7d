use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

/// Hiding a shorter value, or a plain word such as `postgres`, would garble ordinary text and give the value away.
const SHORTEST_SECRET: usize = 8;
const LONGEST_WORD: usize = 10;

/// A variable counts as a credential when one of these is a word of its name.
const SECRET_WORDS: [&str; 9] =
    ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS", "PGPASSWORD"];

/// The folders, environment and secrets of the machine. Rows read these here, never from the process.
pub struct Host {
    cwd: PathBuf,
    home: PathBuf,
    user_home: Option<PathBuf>,
    vars: BTreeMap<OsString, OsString>,
    secrets: RwLock<Arc<[String]>>,
}

impl Host {
    /// The host as this process finds it.
    pub fn from_process() -> io::Result<Self> {
        Ok(Self::new(std::env::current_dir()?, std::env::vars_os()))
    }

    /// A host with this working folder and these variables.
    pub fn new(cwd: PathBuf, vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        let vars = vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        let mut host = Self { cwd, home: PathBuf::new(), user_home: None, vars, secrets: RwLock::default() };
        host.user_home = host.var("HOME").map(PathBuf::from).or_else(std::env::home_dir);
        host.home = host.expand(host.var("TERRET_HOME").unwrap_or("~/.terret"));
        host
    }

    /// The folder that Terret started in.
    pub fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// Terret's home: `TERRET_HOME`, or `~/.terret`. It may not exist yet.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The user's home folder.
    pub fn user_home(&self) -> Option<&Path> {
        self.user_home.as_deref()
    }

    /// Makes a path from a config absolute: `~` is the user's home, and a relative path starts at [`cwd`](Self::cwd).
    pub fn expand(&self, path: impl AsRef<Path>) -> PathBuf {
        match (path.as_ref().strip_prefix("~"), &self.user_home) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => self.cwd.join(path),
        }
        .components()
        .collect()
    }

    /// An environment variable, unless it is unset or empty.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.vars.get(std::ffi::OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// Marks a value as a secret, which the redactor and [`child_env`](Self::child_env) then keep out of sight.
    pub fn keep_secret(&self, value: &str) {
        let (value, mut secrets) = (value.trim(), self.secrets.write());
        let plain_word = value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase());
        if value.len() >= SHORTEST_SECRET && !plain_word && !secrets.iter().any(|known| known == value) {
            *secrets = secrets.iter().cloned().chain([value.to_owned()]).collect();
        }
    }

    /// Every value marked as a secret so far.
    pub fn secrets(&self) -> Arc<[String]> {
        self.secrets.read().clone()
    }

    /// Whether a variable or config key with this name usually holds a credential.
    pub fn names_a_secret(name: &str) -> bool {
        name.split(['_', '-']).any(|word| SECRET_WORDS.iter().any(|secret| word.eq_ignore_ascii_case(secret)))
    }

    /// The environment for a child process: everything but Terret's own variables and credentials.
    pub fn child_env(&self) -> Vec<(OsString, OsString)> {
        let secrets = self.secrets();
        let harmless = |(name, value): &(&OsString, &OsString)| {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            // `GIT_CONFIG_KEY_n` names a git setting, and git refuses to run with part of that set missing.
            let credential = Self::names_a_secret(&name) && !name.starts_with("GIT_CONFIG_KEY_");
            !credential && !name.starts_with("TERRET_") && !secrets.iter().any(|secret| value.contains(secret))
        };
        self.vars.iter().filter(harmless).map(|(name, value)| (name.clone(), value.clone())).collect()
    }
}
