//! Terret's handle to a process that an init started.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::pin::Pin;
use std::process::ExitStatus;
use std::task::{Context, Poll};

use async_trait::async_trait;
use futures::FutureExt;
use terret_core::seam::{Control, Exit, Process, SandboxError, Signal};
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::OnceCell;

/// Makes a process of the reply to a spawn.
pub(super) fn adopt(mut fds: Vec<OwnedFd>, line: UnixStream) -> io::Result<Process> {
    let children = fds.split_off(fds.len().min(3)).try_into().ok();
    fds.iter().try_for_each(|fd| rustix::io::ioctl_fionbio(fd, true))?;
    let control = Box::new(Handle { line, children, exit: OnceCell::new() });
    let mut fds = fds.into_iter();
    match (fds.next(), fds.next(), fds.next()) {
        (Some(input), Some(output), Some(errors)) => Ok(Process {
            stdin: Box::new(Sender::from_owned_fd_unchecked(input)?),
            stdout: Box::new(Eager(Receiver::from_owned_fd_unchecked(output)?)),
            stderr: Box::new(Receiver::from_owned_fd_unchecked(errors)?),
            control,
        }),
        (Some(terminal), None, _) => Ok(Process {
            stdin: Box::new(Sender::from_owned_fd_unchecked(terminal.try_clone()?)?),
            stdout: Box::new(Screen(Receiver::from_owned_fd_unchecked(terminal)?)),
            stderr: Box::new(tokio::io::empty()),
            control,
        }),
        _ => Err(io::Error::other("Terret has too many open files")),
    }
}

struct Handle {
    line: UnixStream,
    /// The lists of its own children, and of the init's.
    children: Option<[OwnedFd; 2]>,
    exit: OnceCell<Result<Exit, SandboxError>>,
}

#[async_trait]
impl Control for Handle {
    async fn wait(&self) -> Result<Exit, SandboxError> {
        let read = || async {
            let mut raw = [0; 4];
            let read = self.line.async_io(Interest::READABLE, || Ok(rustix::io::read(&self.line, &mut raw)?)).await;
            read.ok()
                .filter(|length| *length == 4)
                .ok_or_else(|| SandboxError::Lost("its first process ended".into()))?;
            let status = ExitStatus::from_raw(i32::from_be_bytes(raw));
            Ok(status.code().map_or_else(|| Exit::Signal(status.signal().unwrap_or_default()), Exit::Code))
        };
        self.exit.get_or_init(read).await.clone()
    }

    /// Orphans become the init's children, so beside any other of those it is not known to be.
    async fn is_alone(&self) -> bool {
        let count = |list| {
            let mut pids = [0; 64];
            let length = rustix::io::pread(list, &mut pids, 0).ok()?;
            Some(pids[..length].iter().filter(|byte| **byte == b' ').count())
        };
        // In this order, a process that is orphaned meanwhile is in one list or the other.
        self.children.as_ref().is_some_and(|[own, inits]| count(own) == Some(0) && count(inits) == Some(1))
            && self.wait().now_or_never().is_none()
    }

    fn signal(&self, signal: Signal) {
        let number = match signal {
            Signal::Terminate => libc::SIGTERM,
            Signal::Kill => libc::SIGKILL,
        };
        // It fails only when the init has gone, and the process with it.
        let _ = rustix::io::write(&self.line, &[number as u8]);
    }
}

/// A pipe that gives what it holds, even before the runtime has heard that it can be read.
struct Eager(Receiver);

impl AsyncRead for Eager {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.0).poll_read(cx, buffer) {
            Poll::Pending if rustix::io::ioctl_fionread(&self.0)? > 0 => {
                let length = rustix::io::read(&self.0, buffer.initialize_unfilled())?;
                buffer.advance(length);
                Poll::Ready(Ok(()))
            }
            polled => polled,
        }
    }
}

/// A terminal's output, whose end Linux reports as an error.
struct Screen(Receiver);

impl AsyncRead for Screen {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer).map(|read| match read {
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(()),
            read => read,
        })
    }
}
