//! Lets a sandbox's processes connect to one another, and to nothing else on the host.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use parking_lot::Mutex;
use rustix::fs::{OFlags, fstat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketAddrUnix, getsockname};

use super::caller::Caller;
use crate::helper::linux::checked;

pub(super) struct Sockets {
    offline: bool,
    /// The inodes of the sandbox's own TCP listeners.
    listeners: Mutex<HashSet<u64>>,
    /// The names of its own abstract Unix listeners.
    names: Mutex<HashSet<Vec<u8>>>,
}

impl Sockets {
    pub(super) fn new(offline: bool, proxy: Option<&OwnedFd>) -> Self {
        let listeners = proxy.and_then(|proxy| Some(fstat(proxy).ok()?.st_ino)).into_iter().collect();
        Self { offline, listeners: Mutex::new(listeners), names: Mutex::default() }
    }

    pub(super) fn listen(&self, caller: &Caller) -> io::Result<()> {
        let socket = caller.socket()?;
        let (address, inode) = (getsockname(&socket)?, fstat(&socket)?.st_ino);
        if address.address_family() == AddressFamily::UNIX {
            self.names.lock().extend(SocketAddrUnix::try_from(address)?.abstract_name().map(<[u8]>::to_vec));
        } else if self.offline && !self.listeners.lock().contains(&inode) {
            // A server on every address must not be a way in from the network.
            let (fd, device) = (socket.as_raw_fd(), c"lo".as_ptr().cast());
            // SAFETY: the length is that of the name.
            checked(unsafe { libc::setsockopt(fd, libc::SOL_SOCKET, libc::SO_BINDTODEVICE, device, 2) })?;
            self.listeners.lock().insert(inode);
        }
        Ok(rustix::net::listen(socket, caller.args[1] as i32)?)
    }

    pub(super) fn connect(&self, caller: &Caller, owned: impl Fn(&Path) -> bool) -> io::Result<()> {
        let socket = caller.socket()?;
        let address = caller.bytes(1, (caller.args[2] as usize).min(size_of::<libc::sockaddr_storage>()))?;
        let (family, rest) = address.split_first_chunk().ok_or(Errno::INVAL)?;
        match (u16::from_ne_bytes(*family).into(), rest) {
            (libc::AF_UNIX, [0, name @ ..]) if !self.names.lock().contains(name) => return Err(Errno::ACCESS.into()),
            (libc::AF_UNIX, [1..=255, ..]) => {
                let found = caller.find(libc::AT_FDCWD, rest, OFlags::empty())?;
                if !owned(&found.real_path()?) {
                    return Err(Errno::ACCESS.into());
                }
                return Ok(rustix::net::connect(socket, &SocketAddrUnix::new(found.handle())?)?);
            }
            (libc::AF_INET, _) if self.offline => self.admit(ip_at::<4>(rest, 2)?, rest)?,
            (libc::AF_INET6, _) if self.offline => self.admit(ip_at::<16>(rest, 6)?, rest)?,
            _ => {}
        }
        // SAFETY: the length is that of the address.
        checked(unsafe { libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) }).map(drop)
    }

    /// Fails as a network namespace would, unless only the sandbox listens there. `rest` begins with the port.
    fn admit(&self, ip: IpAddr, rest: &[u8]) -> Result<(), Errno> {
        if !ip.is_loopback() && !ip.is_unspecified() {
            return Err(Errno::NETUNREACH);
        }
        let listening = listeners_on(u16::from_be_bytes(*rest.first_chunk().ok_or(Errno::INVAL)?));
        let ours = !listening.is_empty() && listening.is_subset(&self.listeners.lock());
        if ours { Ok(()) } else { Err(Errno::CONNREFUSED) }
    }
}

fn ip_at<const N: usize>(bytes: &[u8], offset: usize) -> Result<IpAddr, Errno>
where
    IpAddr: From<[u8; N]>,
{
    let octets = bytes.get(offset..).and_then(<[u8]>::first_chunk::<N>).ok_or(Errno::INVAL)?;
    Ok(IpAddr::from(*octets).to_canonical())
}

/// The inodes of the host's listeners on a port. The kernel's tables list listeners first.
fn listeners_on(port: u16) -> HashSet<u64> {
    let (port, mut inodes) = (format!(":{port:04X}"), HashSet::new());
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open) {
        for line in BufReader::new(table).lines().skip(1).map_while(Result::ok) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, local, _, "0A", _, _, _, _, _, inode, ..] if local.ends_with(&port) => {
                    inodes.extend(inode.parse::<u64>())
                }
                [_, _, _, "0A", ..] => {}
                _ => break,
            }
        }
    }
    inodes
}
