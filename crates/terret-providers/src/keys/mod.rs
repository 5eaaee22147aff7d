//! Where a provider's key comes from.

mod command;
mod file;

use std::fmt;
use std::path::PathBuf;

pub(crate) use file::LoginFile;
use secrecy::{ExposeSecret, SecretString};
use terret_core::kernel::Host;
use terret_core::model::{Failure, ModelError};

/// The variable that holds the main provider's key, whichever provider that is.
pub(crate) const MAIN_KEY: &str = "TERRET_API_KEY";

/// A key could not be had, or stored.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum KeyError {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: std::io::Error },
    #[error("{} is damaged at line {line}; mend it, or remove it and run `trt login` again", path.display())]
    Damaged { path: PathBuf, line: usize },
    #[error("other users can read {0}; run `chmod 600 {0}`", path.display())]
    Exposed { path: PathBuf },
    #[error("`key_command` {0}")]
    Command(String),
    #[error("a key must be one line of visible ASCII characters, with no space in it")]
    Malformed,
}

impl From<KeyError> for ModelError {
    fn from(error: KeyError) -> Self {
        Self::new(Failure::Auth, error.to_string())
    }
}

/// The places that a profile names for one provider's key.
#[derive(Clone, Default)]
pub(crate) struct KeyConfig {
    pub literal: Option<SecretString>,
    pub variable: Option<String>,
    pub command: Option<String>,
    /// Whether a request without a key is bound to fail.
    pub required: bool,
}

/// A place that holds a key.
pub(crate) enum Source {
    Variable(String, SecretString),
    Profile(SecretString),
    Command(String),
    Login(SecretString),
}

impl Source {
    pub(crate) fn variable(host: &Host, name: &str) -> Option<Self> {
        let value = host.var(name).filter(|value| !value.trim().is_empty())?;
        Some(Self::Variable(name.into(), value.into()))
    }

    /// The key, which is a secret from here on.
    pub(crate) async fn read(&self, host: &Host) -> Result<SecretString, KeyError> {
        let key = match self {
            Self::Variable(_, key) | Self::Profile(key) | Self::Login(key) => checked(key.expose_secret())?,
            Self::Command(command) => checked(&command::first_line(command, host).await?)?,
        };
        host.keep_secret(key.expose_secret());
        Ok(key)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Variable(name, _) => name,
            Self::Profile(_) => "the profile",
            Self::Command(_) => "`key_command`",
            Self::Login(_) => "`trt login`",
        })
    }
}

/// The key without what a paste or an editor puts around it.
fn checked(key: &str) -> Result<SecretString, KeyError> {
    let key = key.trim_start_matches('\u{feff}').trim();
    let fits_a_header = !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
    fits_a_header.then(|| key.into()).ok_or(KeyError::Malformed)
}
