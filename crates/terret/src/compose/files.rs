//! Reading the files that a profile is made of.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::{Error, Fault};

/// The largest file that is read, in bytes.
pub(super) const LARGEST: u64 = 1 << 20;

/// A profile that is built into the binary.
pub(crate) struct Shipped {
    pub(crate) name: &'static str,
    pub(crate) profile: &'static str,
    pub(crate) patch: &'static str,
}

macro_rules! shipped {
    ($($name:literal),*) => {
        [$(Shipped {
            name: $name,
            profile: include_str!(concat!("../../profiles/", $name, "/profile.yml")),
            patch: include_str!(concat!("../../profiles/", $name, "/patch.yml")),
        }),*]
    };
}

impl Shipped {
    pub(crate) const ALL: &[Self] = &shipped!["default", "zed", "headless", "demo"];

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|shipped| shipped.name == name)
    }
}

/// The files that were looked for, and what each held.
#[derive(Default)]
pub(super) struct Files(BTreeMap<PathBuf, Option<String>>);

impl Files {
    /// The text of a file, or none if there is no such file. Each is read once.
    pub(super) fn get(&mut self, path: &Path) -> Result<Option<&str>, Error> {
        if !self.0.contains_key(path) {
            self.0.insert(path.into(), read(path)?);
        }
        Ok(self.0[path].as_deref())
    }

    /// The same files as they are now, if any has changed. Contents are compared, as timestamps miss quick edits.
    pub(super) fn changed(&self) -> Result<Option<Self>, Error> {
        let mut now = BTreeMap::new();
        for (path, text) in &self.0 {
            // A pipe, as in `--patch <(...)`, has given all that it had.
            let spent = text.is_some() && path.metadata().is_ok_and(|found| !found.is_file());
            now.insert(path.clone(), if spent { text.clone() } else { read(path)? });
        }
        Ok((now != self.0).then_some(Self(now)))
    }
}

fn read(path: &Path) -> Result<Option<String>, Error> {
    let mut bytes = Vec::new();
    let text = match File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes)) {
        // A broken link or a near miss must not pass for "no file": the profile would lose its restrictions.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
            let near = path.with_extension("yaml");
            return if near.exists() { Err(Fault::Misnamed.at(near.display())) } else { Ok(None) };
        }
        Err(error) => Err(error.into()),
        Ok(size) if size as u64 > LARGEST => Err(Fault::TooLarge),
        Ok(_) => String::from_utf8(bytes).map_err(|_| Fault::Encoding),
    };
    text.map(Some).map_err(|fault| fault.at(path.display()))
}
