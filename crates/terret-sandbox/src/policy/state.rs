//! What the sandboxes of one workspace keep between sessions, in Terret's home.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use terret_core::kernel::Host;
use terret_core::text::stable_hash;

use super::PolicyError;

const NOBODY: u32 = 65534;

/// One workspace's folder. No other shares it, so a cache that one project spoils reaches no other.
pub(crate) struct State(PathBuf);

impl State {
    pub(super) fn open(host: &Host, roots: &[PathBuf], kind: &str) -> Result<Self, PolicyError> {
        let hash = stable_hash(roots.iter().map(|root| root.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0));
        let path = host.home().join(format!("sandbox/{kind}-{hash:016x}"));
        let make = |name| DirBuilder::new().recursive(true).mode(0o700).create(path.join(name));
        let made = ["home", "stand-ins"].into_iter().try_for_each(make).and_then(|()| path.canonicalize());
        made.map(Self).map_err(|source| PolicyError::State { path, source })
    }

    /// The sandbox's own home folder. Commands write here, so links in it cannot be trusted.
    pub(crate) fn home(&self) -> PathBuf {
        self.0.join("home")
    }

    pub(crate) fn stand_ins(&self) -> PathBuf {
        self.0.join("stand-ins")
    }

    /// The name, in [`stand_ins`](Self::stand_ins), of something unreadable to mount over a hidden path.
    ///
    /// That of a file is a hole with the file's size and time. If the file is tracked, git then finds it unchanged.
    pub(crate) fn stand_in(&self, hidden: &Metadata) -> io::Result<String> {
        let (name, mode) = match hidden.is_dir() {
            true => ("folder".into(), 0o444),
            false => {
                (format!("{}-{}-{:o}", hidden.len(), hidden.mtime(), hidden.mode() & 0o100), hidden.mode() & 0o100)
            }
        };
        let path = self.stand_ins().join(&name);
        if path.exists() {
            return Ok(name);
        }
        let draft = if hidden.is_dir() {
            tempfile::tempdir_in(self.stand_ins())?.keep()
        } else {
            let (file, draft) = tempfile::NamedTempFile::new_in(self.stand_ins())?.keep()?;
            file.set_len(hidden.len())?;
            file.set_modified(hidden.modified()?)?;
            draft
        };
        fs::set_permissions(&draft, Permissions::from_mode(mode))?;
        // Root overrides the mode of any file but those of an owner whom its namespace does not know.
        let _ = std::os::unix::fs::chown(&draft, Some(NOBODY), None);
        fs::rename(draft, path)?;
        Ok(name)
    }

    /// A folder for changes to the host's package caches, and the lock that keeps it to one base at a time.
    pub(crate) fn claim_layers(&self) -> io::Result<(PathBuf, File)> {
        let mut slot = 0;
        loop {
            let folder = self.0.join(format!("layers/{slot}"));
            fs::create_dir_all(&folder)?;
            let lock = File::open(&folder)?;
            match lock.try_lock() {
                Ok(()) => return Ok((folder, lock)),
                Err(fs::TryLockError::WouldBlock) => slot += 1,
                Err(fs::TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Keeps the content of a file that is about to be undone, in case it was the user's.
    pub(crate) fn keep_undone(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        fs::create_dir_all(self.undone())?;
        let name = path.file_name().unwrap_or_default().display();
        let (mut copy, _) = tempfile::Builder::new().prefix(&format!("{name}.")).tempfile_in(self.undone())?.keep()?;
        io::Write::write_all(&mut copy, content)
    }

    pub(crate) fn undone(&self) -> PathBuf {
        self.0.join("undone")
    }
}
