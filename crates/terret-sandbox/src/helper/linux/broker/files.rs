//! Checks the calls that name files, for what Landlock leaves open: hidden paths, and changes of mode, owner or time.
//!
//! The kernel reads the path again after the check, so a program that sets out to race it can win.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use libc::c_long;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::Errno;

use self::Act::{Alter, Entry, Open};
use super::caller::Caller;

#[derive(Clone, Copy, PartialEq)]
enum Act {
    /// Opens a file, with the flags in this argument if they are in one.
    Open(Option<usize>),
    /// Makes, moves or removes a name.
    Entry,
    /// Changes a file's mode, owner, times or attributes.
    Alter,
}

/// A call, what it does, and the arguments that hold the starting descriptor and the path.
type Shape = (c_long, Act, Option<usize>, Option<usize>);

/// Newer than the `libc` crate's tables, and the same on every architecture.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

const SHAPES: &[Shape] = &[
    (libc::SYS_openat, Open(Some(2)), Some(0), Some(1)),
    (libc::SYS_openat2, Open(None), Some(0), Some(1)),
    (libc::SYS_truncate, Open(None), None, Some(0)),
    (libc::SYS_renameat2, Entry, Some(0), Some(1)),
    (libc::SYS_renameat2, Entry, Some(2), Some(3)),
    (libc::SYS_linkat, Entry, Some(0), Some(1)),
    (libc::SYS_symlinkat, Entry, Some(1), Some(2)),
    (libc::SYS_unlinkat, Entry, Some(0), Some(1)),
    (libc::SYS_fchmod, Alter, Some(0), None),
    (libc::SYS_fchmodat, Alter, Some(0), Some(1)),
    (FCHMODAT2, Alter, Some(0), Some(1)),
    (libc::SYS_fchown, Alter, Some(0), None),
    (libc::SYS_fchownat, Alter, Some(0), Some(1)),
    (libc::SYS_utimensat, Alter, Some(0), Some(1)),
    (libc::SYS_setxattr, Alter, None, Some(0)),
    (libc::SYS_lsetxattr, Alter, None, Some(0)),
    (libc::SYS_fsetxattr, Alter, Some(0), None),
    (SETXATTRAT, Alter, Some(0), Some(1)),
    (libc::SYS_removexattr, Alter, None, Some(0)),
    (libc::SYS_lremovexattr, Alter, None, Some(0)),
    (libc::SYS_fremovexattr, Alter, Some(0), None),
    (REMOVEXATTRAT, Alter, Some(0), Some(1)),
];

/// The older forms of the same calls.
const OLD_SHAPES: &[Shape] = cfg_select! {
    target_arch = "x86_64" => &[
        (libc::SYS_open, Open(Some(1)), None, Some(0)),
        (libc::SYS_creat, Open(None), None, Some(0)),
        (libc::SYS_rename, Entry, None, Some(0)),
        (libc::SYS_rename, Entry, None, Some(1)),
        (libc::SYS_renameat, Entry, Some(0), Some(1)),
        (libc::SYS_renameat, Entry, Some(2), Some(3)),
        (libc::SYS_link, Entry, None, Some(0)),
        (libc::SYS_symlink, Entry, None, Some(1)),
        (libc::SYS_unlink, Entry, None, Some(0)),
        (libc::SYS_chmod, Alter, None, Some(0)),
        (libc::SYS_chown, Alter, None, Some(0)),
        (libc::SYS_lchown, Alter, None, Some(0)),
        (libc::SYS_utime, Alter, None, Some(0)),
        (libc::SYS_utimes, Alter, None, Some(0)),
        (libc::SYS_futimesat, Alter, Some(0), Some(1)),
    ],
    // `renameat`, which the `libc` crate names only for some C libraries.
    target_arch = "aarch64" => &[(38, Entry, Some(0), Some(1)), (38, Entry, Some(2), Some(3))],
    _ => &[],
};

pub(super) fn calls() -> impl Iterator<Item = c_long> {
    SHAPES.iter().chain(OLD_SHAPES).map(|shape| shape.0)
}

#[derive(Default)]
pub(super) struct Files {
    hidden: Mutex<BTreeSet<PathBuf>>,
    last_write: Mutex<Option<SystemTime>>,
}

impl Files {
    pub(super) fn hide(&self, paths: Vec<PathBuf>) {
        self.hidden.lock().extend(paths);
    }

    pub(super) fn last_write(&self) -> SystemTime {
        self.last_write.lock().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    pub(super) fn check(&self, call: c_long, caller: &Caller, owned: impl Fn(&Path) -> bool) -> io::Result<()> {
        for &(_, act, from, path) in SHAPES.iter().chain(OLD_SHAPES).filter(|shape| shape.0 == call) {
            let writes = match act {
                Open(Some(flags)) => caller.args[flags] as i32 & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) != 0,
                _ => true,
            };
            if !writes && self.hidden.lock().is_empty() {
                continue;
            }
            let path = path.filter(|path| caller.args[*path] != 0);
            let path = path.map(|path| caller.bytes(path, libc::PATH_MAX as usize)).transpose()?.unwrap_or_default();
            if writes && !path.starts_with(b"/dev/") {
                *self.last_write.lock() = Some(SystemTime::now());
            }
            let from = from.map_or(libc::AT_FDCWD, |from| caller.args[from] as i32);
            let flags = if act == Entry || spares_links(call, caller) { OFlags::NOFOLLOW } else { OFlags::empty() };
            // What is not there needs no guard: Landlock decides whether it may be made.
            let Ok(real) = caller.find(from, &path, flags).and_then(|found| found.real_path()) else { continue };
            let foreign = act == Alter && real.is_absolute() && !owned(&real);
            if foreign || real.ancestors().any(|path| self.hidden.lock().contains(path)) {
                return Err(Errno::ACCESS.into());
            }
        }
        Ok(())
    }
}

/// Whether the call is about a link itself, as when an archive is unpacked.
fn spares_links(call: c_long, caller: &Caller) -> bool {
    let flags = match call {
        libc::SYS_utimensat | FCHMODAT2 => caller.args[3],
        libc::SYS_fchownat => caller.args[4],
        _ => return matches!(call, libc::SYS_lsetxattr | libc::SYS_lremovexattr),
    };
    flags as i32 & libc::AT_SYMLINK_NOFOLLOW != 0
}
