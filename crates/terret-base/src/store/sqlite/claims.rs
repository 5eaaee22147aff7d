//! Who drives a session: whoever locks its byte of one empty file. The kernel frees a dead owner's locks at once,
//! any number of claims takes one descriptor, and nothing is left to clean up.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::log::StoreError;

use super::fault::Result;
use super::file::{DatabaseFile, PRIVATE};

pub(super) struct Claims {
    database: DatabaseFile,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    /// Open while anything is claimed.
    file: Option<File>,
    /// Locks taken through one descriptor do not exclude each other.
    keys: HashSet<i64>,
}

/// The right to write the session with this key, until it is dropped.
pub(super) struct Claim {
    claims: Arc<Claims>,
    key: i64,
}

impl Claims {
    pub(super) fn new(database: DatabaseFile) -> Self {
        Self { database, held: Mutex::default() }
    }

    pub(super) fn take(self: &Arc<Self>, key: i64) -> Result<Claim> {
        let Held { file, keys } = &mut *self.held.lock();
        let file = match file {
            Some(file) => file,
            None => file.insert(
                File::options().append(true).create(true).mode(PRIVATE).open(self.database.companion("-lock")?)?,
            ),
        };
        match set_lock(file, key, libc::F_WRLCK as _) {
            Ok(()) if keys.insert(key) => Ok(Claim { claims: self.clone(), key }),
            Err(error) if !matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Err(error.into()),
            _ => Err(StoreError::Busy.into()),
        }
    }
}

impl Claim {
    pub(super) fn key(&self) -> i64 {
        self.key
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Held { file, keys } = &mut *self.claims.held.lock();
        keys.remove(&self.key);
        if let Some(Err(error)) = file.as_ref().map(|file| set_lock(file, self.key, libc::F_UNLCK as _)) {
            tracing::warn!("a session's lock could not be released: {error}");
        }
        file.take_if(|_| keys.is_empty());
    }
}

/// The lock belongs to the descriptor, so two stores in one process exclude each other too.
fn set_lock(file: &File, byte: i64, kind: libc::c_short) -> io::Result<()> {
    let range = libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start: byte as _, l_len: 1, l_pid: 0 };
    // SAFETY: the descriptor is open, and `range` outlives the call, which only reads it.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &raw const range) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
