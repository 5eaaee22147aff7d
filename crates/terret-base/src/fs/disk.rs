//! Opening and replacing files without races. Policy is checked on a real path, which is then opened without following
//! any link, so a link that is swapped in after the check makes the operation fail.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read, Take, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use cap_std::fs::Dir;
use rustix::fs::{FileType, Mode, OFlags, Stat};

/// The most links that one path may lead through, as on Linux.
const MOST_LINKS: usize = 40;

/// Without `NONBLOCK`, opening a pipe would wait for its other end.
const CAREFULLY: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

/// An absolute path with its links followed. Unlike `canonicalize`, it need not exist.
pub(super) fn real_path(path: &Path) -> io::Result<PathBuf> {
    follow(path, &mut { MOST_LINKS })
}

fn follow(path: &Path, links_left: &mut usize) -> io::Result<PathBuf> {
    let mut real = match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => PathBuf::new(),
        found => return found,
    };
    for component in path.components() {
        if component == Component::ParentDir {
            real.pop();
        } else if let Ok(target) = real.join(component).read_link() {
            *links_left = links_left.checked_sub(1).ok_or(rustix::io::Errno::LOOP)?;
            real = follow(&real.join(target), links_left)?;
        } else {
            real.push(component);
        }
    }
    Ok(real)
}

/// Opens the regular file at `real`, which is under `root`.
pub(super) fn open(root: &Path, real: &Path) -> io::Result<File> {
    let (folder, name) = descend(root, real, false)?;
    Ok(open_file(&folder, name)?.into_inner())
}

/// Opens the regular file `name`, up to its present length.
pub(super) fn open_file(folder: &Dir, name: &OsStr) -> io::Result<Take<File>> {
    let file = open_in(folder, name, OFlags::RDONLY)?;
    let length = regular(&file)?.st_size;
    Ok(file.take(length as u64))
}

/// Opens the folder at `real`, which is `root` or under it.
pub(super) fn open_folder(root: &Path, real: &Path, make: bool) -> io::Result<Dir> {
    let mut folder = Dir::open_ambient_dir(root, cap_std::ambient_authority())?;
    for name in real.strip_prefix(root).map_err(io::Error::other)? {
        match make.then(|| folder.create_dir(name)) {
            Some(Err(error)) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            _ => folder = Dir::from_std_file(open_in(&folder, name, OFlags::DIRECTORY)?),
        }
    }
    Ok(folder)
}

/// Replaces or makes the regular file at `real`, which is under `root`.
pub(super) fn write(root: &Path, real: &Path, content: &[u8]) -> io::Result<()> {
    let (folder, name) = descend(root, real, true)?;
    // Opening it to write makes the system say whether we may, which a rename would not.
    let mut file = match open_in(&folder, name, OFlags::RDWR) {
        Err(error) if error.kind() == ErrorKind::NotFound => return swap_in(&folder, name, content, None),
        opened => opened?,
    };
    regular(&file)?;
    let old = file.metadata()?;
    if old.nlink() == 1 {
        return swap_in(&folder, name, content, Some(&old));
    }
    // A rename would part it from its other names.
    file.write_all(content)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()
}

fn swap_in(folder: &Dir, name: &OsStr, content: &[u8], old: Option<&Metadata>) -> io::Result<()> {
    static MADE: AtomicU64 = AtomicU64::new(0);
    let (now, count) = (terret_core::log::now(), MADE.fetch_add(1, Ordering::Relaxed));
    let draft = format!(".terret-{}-{now}-{count}.tmp", std::process::id());
    let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { 0o666 });
    let flags = CAREFULLY | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
    let mut file = File::from(rustix::fs::openat(folder, &draft, flags, mode)?);
    let mut fill = || {
        file.write_all(content)?;
        if let Some(old) = old {
            // Only root can give a file away; anyone else keeps at least the group, if they are in it.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid())).or_else(|_| fchown(&file, None, Some(old.gid())));
            file.set_permissions(old.permissions())?;
        }
        file.sync_data()?;
        folder.rename(&draft, folder, name)
    };
    fill().inspect_err(|_| drop(folder.remove_file(&draft)))
}

/// The folder that holds `real`, and its name there.
fn descend<'a>(root: &Path, real: &'a Path, make: bool) -> io::Result<(Dir, &'a OsStr)> {
    let (parent, name) = real.parent().zip(real.file_name()).filter(|_| real != root).ok_or_else(is_a_folder)?;
    Ok((open_folder(root, parent, make)?, name))
}

fn open_in(folder: &Dir, name: &OsStr, flags: OFlags) -> io::Result<File> {
    Ok(rustix::fs::openat(folder, name, CAREFULLY | flags, Mode::empty())?.into())
}

fn regular(file: &File) -> io::Result<Stat> {
    let found = rustix::fs::fstat(file)?;
    match FileType::from_raw_mode(found.st_mode) {
        FileType::RegularFile => Ok(found),
        FileType::Directory => Err(is_a_folder()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is a device or a pipe, not a regular file")),
    }
}

fn is_a_folder() -> io::Error {
    io::Error::new(ErrorKind::IsADirectory, "it is a folder, not a file")
}
