//! Forks an init for each request, until Terret's end of the socket closes.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::Pid;

use super::family::Reaper;
use super::init;
use crate::wire::{self, Fault, Incoming, Launch};

pub(super) fn run(control: UnixStream) -> io::Result<()> {
    let reaper = Reaper::new()?;
    loop {
        let woken = reaper.wait([control.as_fd()].into_iter())?;
        if woken.readable != [true] {
            continue;
        }
        let Some(Incoming { request: Launch::Init(setup), line, fds: _ }) = wire::accept(&control)? else { continue };
        // SAFETY: this process has one thread.
        match unsafe { libc::fork() } {
            -1 => wire::reply::<()>(&line, Err(Fault::of("fork")(io::Error::last_os_error()))),
            pid if Pid::from_raw(pid).is_some() => {}
            _ => {
                drop((control, reaper));
                wire::reply(&line, Ok(((), Vec::new())));
                return init::run(&line, &setup.env);
            }
        }
    }
}
