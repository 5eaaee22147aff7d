//! Forks a process for each request, until Terret's end of the socket closes.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::process::{Pid, Signal};

use super::family::{self, Reaper};
use super::init::{self, Ready};
#[cfg(target_os = "linux")]
use super::linux;
use crate::wire::{self, Fault, Incoming, Launch, Mount, Setup};

/// Where a launcher lives, if it is a base.
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has namespaces"))]
pub(super) struct Base {
    pub mounts: Vec<Mount>,
    /// The device and inode that were mounted at each place.
    pub placed: BTreeMap<PathBuf, (u64, u64)>,
    /// Whether the root of its user namespace stands for the real one, over every user's files.
    pub every_id: bool,
    pub kept: Vec<OwnedFd>,
}

pub(super) fn run(control: UnixStream, mut base: Option<Base>) -> io::Result<()> {
    let (reaper, mut forked) = (Reaper::new()?, Vec::new());
    loop {
        let woken = reaper.wait([control.as_fd()].into_iter())?;
        forked.retain(|child| woken.ended.iter().all(|(pid, _)| pid != child));
        if woken.ended.iter().any(|(_, status)| *status != 0) {
            // An init that was killed has left its processes to this one.
            family::signal_all(Signal::KILL, &forked, |_| true);
        }
        if woken.readable != [true] {
            continue;
        }
        let Some(incoming) = wire::accept::<Launch>(&control)? else { continue };
        match fork(&incoming.request, base.is_some()) {
            Ok(Some(child)) => forked.push(child),
            Ok(None) => {
                drop((control, reaper));
                base.iter_mut().for_each(|base| base.kept.clear());
                carry_out(incoming, base.as_ref());
                return Ok(());
            }
            Err(fault) => wire::reply::<()>(&incoming.line, Err(fault)),
        }
    }
}

/// Gives the child to the parent, and none to the child.
fn fork(request: &Launch, in_base: bool) -> Result<Option<Pid>, Fault> {
    match (request, in_base) {
        #[cfg(target_os = "linux")]
        (Launch::Base(_), false) => linux::fork_base(),
        #[cfg(target_os = "linux")]
        (Launch::Init(Setup { jail: Some(jail), .. }), true) => linux::fork_apart(jail.offline),
        // SAFETY: this process has one thread.
        _ => match unsafe { libc::fork() } {
            -1 => Err(Fault::of("fork")(io::Error::last_os_error())),
            pid => Ok(Pid::from_raw(pid)),
        },
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux has namespaces"))]
fn carry_out(Incoming { request, fds, line }: Incoming<Launch>, base: Option<&Base>) {
    let answer = |outcome: Result<(), Fault>| wire::reply(&line, outcome.map(|()| ((), Vec::new())));
    match (request, base) {
        (Launch::Init(setup @ Setup { jail: None, .. }), None) => init::run(line, &setup, Ready::unconfined(&setup)),
        #[cfg(target_os = "linux")]
        (Launch::Init(ref setup @ Setup { jail: Some(ref jail), .. }), _) => {
            init::run(line, setup, linux::confine(setup, jail, base));
        }
        #[cfg(target_os = "linux")]
        (Launch::Base(mounts), None) => match linux::enter_base(mounts, fds) {
            Ok(base) => {
                answer(Ok(()));
                let _closed = run(line, Some(base));
            }
            Err(fault) => answer(Err(fault)),
        },
        #[cfg(target_os = "linux")]
        (Launch::Cover(binds), Some(base)) => answer(linux::cover_inside(&fds, base, &binds)),
        #[cfg(target_os = "linux")]
        (Launch::Refresh, Some(base)) => {
            linux::refresh(&base.mounts);
            answer(Ok(()));
        }
        _ => answer(Err(Fault::Failed("this helper process cannot do that".into()))),
    }
}
