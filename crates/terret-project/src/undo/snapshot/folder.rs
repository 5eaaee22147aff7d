//! An open folder, through which no operation follows a link. A command that swaps a folder for one, even in the
//! middle of a scan or a restore, gains nothing.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

const PLAIN: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
/// How far the clock that stamps files may lag the true one, in milliseconds.
const TICK: i64 = 10;
/// The same, on a file system that keeps whole seconds.
const COARSE_TICK: i64 = 2000;

pub(crate) struct Folder(OwnedFd);

/// What `stat` says of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Found {
    pub(crate) shape: Shape,
    pub(crate) mode: u32,
    pub(crate) size: u64,
    inode: u64,
    /// When it last changed, in nanoseconds. Unlike the time of modification, no program can set this.
    pub(crate) changed: i64,
    modified: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Shape {
    File,
    Link,
    Folder,
    Special,
}

impl Found {
    /// The span of true time, in milliseconds, within which a change with this stamp was made.
    pub(crate) fn span_of(changed: i64) -> (i64, i64) {
        let (at, whole_second) = (changed / 1_000_000, changed % 1_000_000_000 == 0);
        (at, at + if whole_second { COARSE_TICK } else { TICK })
    }

    /// The same, less all that changes when a folder's contents do.
    pub(crate) fn timeless(self) -> Self {
        Self { size: 0, inode: 0, changed: 0, modified: 0, ..self }
    }
}

impl Folder {
    /// The mode of a folder that has just been made.
    pub(crate) const NEW_MODE: u32 = 0o700;

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(sys::open(path, PLAIN | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub(crate) fn child(&self, name: &OsStr) -> io::Result<Self> {
        Ok(Self(sys::openat(&self.0, name, PLAIN | OFlags::DIRECTORY, Mode::empty())?))
    }

    pub(crate) fn descend(&self, relative: &Path) -> io::Result<Self> {
        relative.components().try_fold(Self(self.0.try_clone()?), |folder, component| match component {
            Component::Normal(name) => folder.child(name),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        })
    }

    /// Every name, sorted.
    pub(crate) fn names(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in sys::Dir::new(self.0.try_clone()?)? {
            match entry?.file_name().to_bytes() {
                b"." | b".." => {}
                name => names.push(OsStr::from_bytes(name).to_owned()),
            }
        }
        names.sort_unstable();
        Ok(names)
    }

    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub(crate) fn find(&self, name: &OsStr) -> io::Result<Option<Found>> {
        let stat = match sys::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return Ok(None),
            stat => stat?,
        };
        let shape = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Shape::File,
            FileType::Symlink => Shape::Link,
            FileType::Directory => Shape::Folder,
            _ => Shape::Special,
        };
        let nanoseconds = |seconds: i64, rest: i64| seconds.wrapping_mul(1_000_000_000).wrapping_add(rest);
        Ok(Some(Found {
            shape,
            mode: if shape == Shape::Link { 0 } else { stat.st_mode as u32 & 0o7777 },
            size: stat.st_size as u64,
            inode: stat.st_ino as u64,
            changed: nanoseconds(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            modified: nanoseconds(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
        }))
    }

    /// A link's target, or a file's content. It stops a byte past the size that was found.
    pub(crate) fn read(&self, name: &OsStr, found: &Found) -> io::Result<Vec<u8>> {
        if found.shape == Shape::Link {
            return Ok(sys::readlinkat(&self.0, name, Vec::new())?.into_bytes());
        }
        let mut bytes = Vec::with_capacity(found.size as usize + 1);
        File::from(sys::openat(&self.0, name, PLAIN, Mode::empty())?).take(found.size + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Makes or replaces a file or a link, atomically.
    pub(crate) fn write(&self, name: &OsStr, like: &Found, bytes: &[u8]) -> io::Result<()> {
        let draft =
            format!(".terret-undo-{:x}", std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), name));
        let write = || {
            if like.shape == Shape::Link {
                sys::symlinkat(bytes, &self.0, &draft)?;
            } else {
                let flags = PLAIN | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let mut file = File::from(sys::openat(&self.0, &draft, flags, Mode::RUSR | Mode::WUSR)?);
                file.write_all(bytes)?;
                sys::fchmod(&file, Mode::from_raw_mode(like.mode as _))?;
            }
            Ok(sys::renameat(&self.0, &draft, &self.0, name)?)
        };
        write().inspect_err(|_| drop(self.remove(draft.as_ref(), Shape::File)))
    }

    pub(crate) fn make_folder(&self, name: &OsStr) -> io::Result<()> {
        Ok(sys::mkdirat(&self.0, name, Mode::RWXU)?)
    }

    pub(crate) fn set_mode(&self, mode: u32) -> io::Result<()> {
        Ok(sys::fchmod(&self.0, Mode::from_raw_mode(mode as _))?)
    }

    /// A folder is removed only if it is empty.
    pub(crate) fn remove(&self, name: &OsStr, shape: Shape) -> io::Result<()> {
        Ok(sys::unlinkat(&self.0, name, if shape == Shape::Folder { AtFlags::REMOVEDIR } else { AtFlags::empty() })?)
    }
}
