use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use terret_core::kernel::Host;

use super::{KeyError, checked};
use crate::config::BaseUrl;

/// The keys that `trt login` stored, by provider.
pub(crate) struct LoginFile {
    path: PathBuf,
    logins: BTreeMap<String, Login>,
}

#[derive(Serialize, Deserialize)]
struct Login {
    /// Where the provider was when the key was given. If it moves, the key does not follow.
    origin: String,
    key: String,
}

impl LoginFile {
    /// Reads the file as it is now, and makes secrets of its keys.
    pub(crate) fn read(host: &Host) -> Result<Self, KeyError> {
        let path = host.home().join("credentials.json");
        let text = match std::fs::read_to_string(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(KeyError::File { path, cause }),
            text => text.unwrap_or_default(),
        };
        let logins: BTreeMap<String, Login> = match text.trim_start_matches('\u{feff}').trim_end() {
            "" => BTreeMap::new(),
            // The parser's own message could quote a key.
            json => serde_json::from_str(json).map_err(|e| KeyError::Damaged { path: path.clone(), line: e.line() })?,
        };
        logins.values().for_each(|login| host.keep_secret(&login.key));
        Ok(Self { path, logins })
    }

    pub(crate) fn key(&self, provider: &str, url: &BaseUrl) -> Result<Option<SecretString>, KeyError> {
        let Some(login) = self.logins.get(provider).filter(|login| login.origin == url.origin()) else {
            return Ok(None);
        };
        if self.path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            return Err(KeyError::Exposed { path: self.path.clone() });
        }
        Ok(Some(login.key.as_str().into()))
    }

    /// Stores a key, and gives the file's path.
    pub(crate) fn store(mut self, provider: &str, url: &BaseUrl, key: &str) -> Result<PathBuf, KeyError> {
        self.logins.insert(provider.into(), Login { origin: url.origin(), key: checked(key)?.expose_secret().into() });
        self.save()?;
        Ok(self.path)
    }

    /// Removes one provider's key, or all of them, and says whose went.
    pub(crate) fn forget(mut self, provider: Option<&str>) -> Result<Vec<String>, KeyError> {
        let gone = self.logins.extract_if(.., |name, _| provider.is_none_or(|provider| provider == name));
        let gone: Vec<_> = gone.map(|(name, _)| name).collect();
        if !gone.is_empty() {
            self.save()?;
        }
        Ok(gone)
    }

    fn save(&self) -> Result<(), KeyError> {
        crate::private_file::replace(&self.path, &self.logins)
            .map_err(|cause| KeyError::File { path: self.path.clone(), cause })
    }
}
