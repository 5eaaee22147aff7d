//! Stands in for namespaces where they are refused. Landlock cannot tell one address from another, or leave a file
//! out of a folder, so seccomp refers those calls to a thread of the init.

mod caller;
mod files;
mod sockets;

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::SystemTime;

use terret_core::kernel::BoxError;

use self::caller::Caller;
use self::files::Files;
use self::sockets::Sockets;
use super::{checked, filter};
use crate::helper::init::Confinement;
use crate::wire::Jail;

pub(super) struct Broker {
    writable: Vec<PathBuf>,
    files: Files,
    sockets: Sockets,
}

impl Broker {
    pub(super) fn new(jail: &Jail, proxy: Option<&OwnedFd>) -> Self {
        Self { writable: jail.write.clone(), files: Files::default(), sockets: Sockets::new(jail.offline, proxy) }
    }

    /// Starts its thread, and only then the filter, which the thread must not be under.
    pub(super) fn start(self: Arc<Self>) -> Result<(), BoxError> {
        let (give, take) = mpsc::channel();
        thread::Builder::new().spawn(move || take.recv().map(|calls| self.serve(&Arc::new(calls))))?;
        Ok(give.send(filter::refer(files::calls().chain([libc::SYS_connect, libc::SYS_listen]))?)?)
    }

    fn serve(self: Arc<Self>, calls: &Arc<OwnedFd>) {
        loop {
            // SAFETY: zeroes are a valid notification, and the kernel demands them.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: this request writes one notification.
            match checked(unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) }) {
                Ok(_) => {}
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => continue,
                Err(_) => return,
            }
            let caller = Caller::new(&call);
            match call.data.nr.into() {
                libc::SYS_listen => answer(calls, call.id, self.sockets.listen(&caller), DONE),
                // It may block, and so gets a thread.
                libc::SYS_connect => {
                    let (broker, shared) = (self.clone(), calls.clone());
                    let connect = move || {
                        answer(&shared, call.id, broker.sockets.connect(&caller, |path| broker.owns(path)), DONE);
                    };
                    if let Err(error) = thread::Builder::new().spawn(connect) {
                        answer(calls, call.id, Err(error), DONE);
                    }
                }
                number => answer(calls, call.id, self.files.check(number, &caller, |path| self.owns(path)), PROCEED),
            }
        }
    }

    fn owns(&self, real: &Path) -> bool {
        self.writable.iter().any(|folder| real.starts_with(folder))
    }
}

impl Confinement for Broker {
    fn hide(&self, paths: Vec<PathBuf>) {
        self.files.hide(paths);
    }

    fn last_write(&self) -> Option<SystemTime> {
        Some(self.files.last_write())
    }
}

/// The broker has made the call itself, on arguments that the caller can no longer change.
const DONE: u32 = 0;
/// The kernel is to go on with the call.
const PROCEED: u32 = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;

fn answer(calls: &OwnedFd, id: u64, outcome: io::Result<()>, success: u32) {
    let (error, flags) =
        outcome.map_or_else(|error| (-error.raw_os_error().unwrap_or(libc::EACCES), 0), |()| (0, success));
    let response = libc::seccomp_notif_resp { id, val: 0, error, flags };
    // SAFETY: this request reads one response. It fails only if the caller has died.
    unsafe { libc::ioctl(calls.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response) };
}
