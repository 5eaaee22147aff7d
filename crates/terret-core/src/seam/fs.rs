use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

/// What is to be done with a path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Read or list it.
    Read,
    /// Make or replace it.
    Write,
}

/// A folder outside the workspace that may be read and never written, such as that of a skill. Any row may add one.
/// It must be a real path. Links do not lead out of it, and hidden paths stay hidden.
pub struct Readable(pub PathBuf);

/// A file operation's failure.
#[derive(Debug, thiserror::Error)]
pub enum FsError {
    /// Policy forbids it.
    #[error("{}: {reason}", path.display())]
    Denied {
        /// The path as it was given.
        path: PathBuf,
        /// Why, and how the user can grant it.
        reason: String,
    },
    /// The system, or the editor, could not do it.
    #[error("{}: {source}", path.display())]
    Io {
        /// The path as it was given.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl FsError {
    /// Whether the file is simply not there.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Io { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }
}

/// Files, held to the [`Workspace`](super::Workspace). Every path is absolute, and every method checks it.
///
/// An editor bridge shadows this service in a session's scope, and calls the one that it shadows.
#[async_trait]
pub trait Fs: Send + Sync {
    /// The real path, with links followed, if this access to it is allowed. It need not exist.
    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf, FsError>;

    /// Opens a regular file as it is on disk. A folder, device or pipe is refused.
    fn open_on_disk(&self, path: &Path) -> Result<File, FsError>;

    /// Opens a folder as it is on disk, for a search that opens many of its files.
    fn open_folder(&self, path: &Path) -> Result<Box<dyn Folder>, FsError>;

    /// Opens a regular file as the user sees it, which in an editor may be an unsaved buffer.
    async fn open(&self, path: &Path) -> Result<Box<dyn io::Read + Send>, FsError> {
        Ok(Box::new(self.open_on_disk(path)?))
    }

    /// Replaces a file's content atomically, keeping its mode and links, or makes it and its folders.
    async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), FsError>;
}

/// A folder whose own checks have been made.
pub trait Folder: Send {
    /// Opens a regular file that is directly inside, up to its present length. A link or a hidden file is refused.
    fn open(&self, name: &OsStr) -> io::Result<io::Take<File>>;
}
