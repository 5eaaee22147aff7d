//! What can go wrong with the file, in words that give the cause and the remedy.

use std::io;
use std::path::Path;

use rusqlite::ErrorCode;
use rusqlite::ffi::SQLITE_IOERR_SHMSIZE;
use terret_core::log::StoreError;

use super::file::FORMAT;

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

/// Each message follows the name of the file.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("is locked by another process; close or resume the program that holds it, and try again")]
    Locked,
    #[error("cannot be written: the disk is full. Nothing stored was lost; free some space, and try again")]
    Full,
    #[error(
        "is damaged ({0}), and was left as it is. Restore it from a backup, salvage it with `.recover` in `sqlite3`, \
         or move it away to start afresh"
    )]
    Damaged(rusqlite::Error),
    #[error("has format {0}, which is newer than this Terret's ({FORMAT}), and was left as it is; upgrade Terret")]
    Newer(i32),
    #[error("is another program's database, and was left as it is; move it away, or give the `store` row a `path`")]
    Foreign,
    #[error("cannot be used ({0}); check its permissions and its folder's, and that the disk is not full or failing")]
    Unusable(String),
    /// Not the file's fault.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Fault {
    pub(super) fn explain(self, path: &Path) -> StoreError {
        match self {
            Self::Store(error) => error,
            fault => StoreError::Unavailable(format!("the session database {} {fault}", path.display())),
        }
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => Self::Locked,
            Some(ErrorCode::DiskFull) => Self::Full,
            // Even a reader needs room for the index of the write-ahead log.
            _ if error.sqlite_error().is_some_and(|it| it.extended_code.get() == SQLITE_IOERR_SHMSIZE) => Self::Full,
            // The rest are a missing table, or a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown) | None => {
                Self::Damaged(error)
            }
            Some(_) => Self::Unusable(error.to_string()),
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Unusable(error.to_string()),
        }
    }
}
