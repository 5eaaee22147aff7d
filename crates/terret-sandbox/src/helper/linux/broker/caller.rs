//! The thread that made a referred call: its arguments, its memory and its descriptors.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::helper::linux::checked;

pub(super) struct Caller {
    thread: i32,
    pub args: [u64; 6],
}

impl Caller {
    pub(super) fn new(call: &libc::seccomp_notif) -> Self {
        Self { thread: call.pid as i32, args: call.data.args }
    }

    /// Up to `length` bytes from where an argument points.
    pub(super) fn bytes(&self, argument: usize, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0_u8; length];
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let theirs = libc::iovec { iov_base: self.args[argument] as *mut _, iov_len: length };
        // SAFETY: only our own buffer is written, within its length.
        let read = unsafe { libc::process_vm_readv(self.thread, &raw const ours, 1, &raw const theirs, 1, 0) };
        bytes.truncate(checked(read as i64)? as usize);
        Ok(bytes)
    }

    /// Our own copy of the socket that is the call's first argument.
    pub(super) fn socket(&self) -> io::Result<OwnedFd> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.thread))?;
        let process = status.lines().find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
        let process = pidfd_open(process.ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
        Ok(pidfd_getfd(process, self.args[0] as i32, PidfdGetfdFlags::empty())?)
    }

    /// What the caller means by a terminated path that starts at its descriptor `from`.
    pub(super) fn find(&self, from: i32, path: &[u8], flags: OFlags) -> io::Result<Found> {
        let path = Path::new(OsStr::from_bytes(path.split(|byte| *byte == 0).next().unwrap_or_default()));
        let own = PathBuf::from(format!("/proc/{}", self.thread));
        let start = if from == libc::AT_FDCWD { own.join("cwd") } else { own.join(format!("fd/{from}")) };
        let (path, flags) = match path.strip_prefix("/proc/self") {
            Ok(rest) => (own.join(rest), flags),
            Err(_) if path.as_os_str().is_empty() => (start, OFlags::empty()),
            Err(_) => (start.join(path), flags),
        };
        Ok(Found(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC | flags, Mode::empty())?))
    }
}

/// A file, held so that it stays the same one.
pub(super) struct Found(pub OwnedFd);

impl Found {
    /// A path that leads to this very file.
    pub(super) fn handle(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.0.as_raw_fd()).into()
    }

    pub(super) fn real_path(&self) -> io::Result<PathBuf> {
        std::fs::read_link(self.handle())
    }
}
