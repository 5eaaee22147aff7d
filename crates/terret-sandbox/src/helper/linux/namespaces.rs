//! Making the namespaces of a base and of a session, and going back into them.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, getegid, geteuid};
use rustix::thread::move_into_link_name_space;

use super::{checked, covers, refused};
use crate::helper::launcher::Base;
use crate::wire::{Bind, Fault};

/// Every id below `nobody`, which is left out so that what it owns is closed even to root.
const EVERY_ID: &str = "0 0 65534";

/// Forks the first process of new user, mount and PID namespaces.
pub(in crate::helper) fn fork_base() -> Result<Option<Pid>, Fault> {
    let (mut mapped, mut tell) = io::pipe().map_err(Fault::of("making a pipe"))?;
    let forked = fork_into(libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID)?;
    if let Some(child) = forked {
        map_ids(child).map_err(refused("mapping the user's id"))?;
        let _ = tell.write_all(&[0]);
    } else {
        drop(tell);
        if mapped.read_exact(&mut [0]).is_err() {
            // SAFETY: `_exit` has no precondition. The parent reports the failure.
            unsafe { libc::_exit(0) }
        }
    }
    Ok(forked)
}

/// From a base, forks the first process of new mount, PID and IPC namespaces, and perhaps of a network one.
pub(in crate::helper) fn fork_apart(offline: bool) -> Result<Option<Pid>, Fault> {
    let network = if offline { libc::CLONE_NEWNET } else { 0 };
    fork_into(libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC | network)
}

fn fork_into(spaces: libc::c_int) -> Result<Option<Pid>, Fault> {
    // SAFETY: with no stack and no sharing flag this is a fork, and this process has one thread.
    let cloned = unsafe { libc::syscall(libc::SYS_clone, (spaces | libc::SIGCHLD) as libc::c_ulong, 0, 0, 0, 0) };
    Ok(Pid::from_raw(checked(cloned).map_err(refused("making namespaces"))? as i32))
}

/// Gives the child the ids that it has outside: every id, if this is root.
fn map_ids(child: Pid) -> io::Result<()> {
    let write = |file: &str, text: &str| std::fs::write(format!("/proc/{child}/{file}"), text);
    let map = |file: &str, own: u32| match geteuid().is_root() && write(file, EVERY_ID).is_ok() {
        true => Ok(()),
        false => write(file, &format!("{own} {own} 1")),
    };
    write("setgroups", "deny")?;
    map("uid_map", geteuid().as_raw())?;
    map("gid_map", getegid().as_raw())
}

pub(super) fn has_every_id() -> bool {
    let is_whole = |map: String| map.split_whitespace().eq(EVERY_ID.split(' '));
    ["/proc/self/uid_map", "/proc/self/gid_map"].iter().all(|file| std::fs::read_to_string(file).is_ok_and(is_whole))
}

pub(super) fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
    // SAFETY: this request reads one `ifreq`.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }).map(drop)
}

/// Joins a running sandbox's mount namespace to mount these. Its own init gave up the right to.
pub(in crate::helper) fn cover_inside(spaces: &[OwnedFd], base: &Base, binds: &[Bind]) -> Result<(), Fault> {
    for space in spaces {
        move_into_link_name_space(space.as_fd(), None).map_err(Fault::of("entering the sandbox"))?;
    }
    covers::apply(base, binds)
}
