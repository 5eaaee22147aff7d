//! Finding, signalling and reaping a helper's descendants.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, wait};

static BELL: AtomicI32 = AtomicI32::new(-1);

/// Makes the ends of children pollable, and on Linux adopts their orphans.
pub(super) struct Reaper {
    rung: UnixStream,
    _bell: UnixStream,
}

impl Reaper {
    pub(super) fn new() -> io::Result<Self> {
        extern "C" fn ring(_: libc::c_int) {
            // SAFETY: `write` is async-signal-safe, and the buffer holds the one byte.
            unsafe { libc::write(BELL.load(Ordering::Relaxed), [0_u8].as_ptr().cast(), 1) };
        }
        let (rung, bell) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        BELL.store(bell.as_raw_fd(), Ordering::Relaxed);
        // SAFETY: the handler does nothing that is unsafe in a handler.
        unsafe { libc::signal(libc::SIGCHLD, ring as *const () as libc::sighandler_t) };
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(getpid()))?;
        Ok(Self { rung, _bell: bell })
    }

    /// Waits until a child ends or a socket can be read. Gives the ended, with their statuses, and which sockets can.
    pub(super) fn wait<'a>(&'a self, sockets: impl Iterator<Item = BorrowedFd<'a>>) -> io::Result<Woken> {
        let watched = sockets.chain([self.rung.as_fd()]);
        let mut watched: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        let mut readable: Vec<_> = watched.iter().map(|fd| !fd.revents().is_empty()).collect();
        let mut ended = Vec::new();
        if readable.pop() == Some(true) {
            let _rings = (&self.rung).read(&mut [0; 256])?;
            ended.extend(std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok()?).map(|(pid, how)| (pid, how.as_raw())));
        }
        Ok(Woken { ended, readable })
    }
}

pub(super) struct Woken {
    pub ended: Vec<(Pid, i32)>,
    pub readable: Vec<bool>,
}

/// A process's children, where the system lists them.
pub(super) fn children(parent: Pid) -> Vec<Pid> {
    let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
    threads.flat_map(|thread| listed_in(&thread.path().join("children"))).collect()
}

/// The list of all the children of a process with one thread, and of the orphans that any process has adopted.
pub(super) fn first_threads_children(parent: Pid) -> io::Result<OwnedFd> {
    File::open(format!("/proc/{parent}/task/{parent}/children")).map(OwnedFd::from)
}

fn listed_in(file: &Path) -> Vec<Pid> {
    let list = std::fs::read_to_string(file).unwrap_or_default();
    list.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

/// Signals each descendant of this process that `chosen` picks, with those that appear meanwhile if it is a kill.
/// The `spared` children are passed over, with all of theirs.
pub(super) fn signal_all(signal: Signal, spared: &[Pid], chosen: impl Fn(Pid) -> bool) {
    let mut signalled = HashSet::new();
    loop {
        let (before, mut pending) = (signalled.len(), children(getpid()));
        pending.retain(|child| !spared.contains(child));
        while let Some(pid) = pending.pop() {
            pending.extend(children(pid));
            if chosen(pid) && signalled.insert(pid) {
                let _ = kill_process(pid, signal);
            }
        }
        if signal != Signal::KILL || signalled.len() == before {
            return;
        }
    }
}

/// Kills every descendant, and waits until they are gone. One that is out of reach, as after `sudo`, is left.
pub(super) fn end_all() {
    signal_all(Signal::KILL, &[], |_| true);
    while children(getpid()).into_iter().filter(|child| kill_process(*child, Signal::KILL).is_ok()).count() > 0 {
        let _ = wait(WaitOptions::empty());
    }
}

/// Tells apart all that one process starts. It is the soft limit on file locks, which Linux no longer enforces and
/// which, unlike a process group, survives `setsid` and a double fork.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Mark(pub u64);

#[cfg(target_os = "linux")]
impl Mark {
    pub(super) fn wear(self) {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) });
    }

    pub(super) fn is_on(self, pid: Pid) -> bool {
        let mut limit = libc::rlimit64 { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: no limit is set, and the old one is written to a valid place.
        unsafe { libc::prlimit64(pid.as_raw_pid(), libc::RLIMIT_LOCKS, std::ptr::null(), &raw mut limit) };
        limit.rlim_cur == self.0
    }
}

#[cfg(not(target_os = "linux"))]
impl Mark {
    pub(super) fn wear(self) {}

    pub(super) fn is_on(self, _: Pid) -> bool {
        false
    }
}
