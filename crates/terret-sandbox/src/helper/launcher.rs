//! Forks a process for each request, until Terret's end of the socket closes.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal};

use super::family::{self, Reaper};
use super::init::{self, Ready};
#[cfg(target_os = "linux")]
use super::linux;
use crate::wire::{self, Fault, Incoming, Launch};

/// Which side of a fork this is.
pub(super) enum Forked {
    Parent(Pid),
    /// `every_id` is set in a user namespace whose root stands for the real one, over every user's files.
    Child {
        every_id: bool,
    },
}

pub(super) fn run(control: UnixStream) -> io::Result<()> {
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
        match fork(&incoming.request) {
            Ok(Forked::Parent(child)) => forked.push(child),
            Ok(Forked::Child { every_id }) => {
                drop((control, reaper));
                carry_out(incoming, every_id);
                return Ok(());
            }
            Err(fault) => wire::reply::<()>(&incoming.line, Err(fault)),
        }
    }
}

fn fork(request: &Launch) -> Result<Forked, Fault> {
    match request {
        #[cfg(target_os = "linux")]
        Launch::Init(wire::Setup { jail: Some(jail), .. }) if jail.view.is_some() => linux::fork_apart(jail.offline),
        // SAFETY: this process has one thread.
        _ => match unsafe { libc::fork() } {
            -1 => Err(Fault::of("fork")(io::Error::last_os_error())),
            pid => Ok(Pid::from_raw(pid).map_or(Forked::Child { every_id: false }, Forked::Parent)),
        },
    }
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables, reason = "only Linux has namespaces"))]
fn carry_out(Incoming { request, fds, line }: Incoming<Launch>, every_id: bool) {
    match &request {
        Launch::Init(setup @ wire::Setup { jail: None, .. }) => init::run(line, setup, Ready::unconfined(setup)),
        #[cfg(target_os = "linux")]
        Launch::Init(setup @ wire::Setup { jail: Some(jail), .. }) => {
            init::run(line, setup, linux::confine(setup, jail, every_id));
        }
        #[cfg(target_os = "linux")]
        Launch::Cover(binds) => wire::reply(&line, linux::cover_inside(&fds, binds).map(|()| ((), Vec::new()))),
        #[cfg(not(target_os = "linux"))]
        _ => wire::reply::<()>(&line, Err(Fault::Failed("this needs Linux".into()))),
    }
}
