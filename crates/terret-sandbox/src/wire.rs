//! What Terret and its helper processes say to each other.
//!
//! Each request travels on a socket of its own, which is passed over the helper's control socket. The reply comes back
//! on it, and it then stays open as the handle to whatever the request made: closing it ends that thing.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};

const MOST_FDS: usize = 5;

/// A request to the launcher, or to a base.
#[derive(Serialize, Deserialize)]
pub(crate) enum Launch {
    /// Start a base with this file system. This request's socket becomes its control socket, and it keeps the
    /// descriptors that come with the request open until it ends.
    Base(Vec<Mount>),
    /// Start an init, whose control socket this request's socket becomes.
    ///
    /// The reply says whether Landlock is in force. It carries the proxy's listener, then the mount namespace, as far
    /// as each was asked for.
    Init(Setup),
    /// Of a base: add mounts to one of its sandboxes, whose mount namespace comes with the request.
    Cover(Vec<Bind>),
    /// Of a base: look afresh at the host's side of each [`Source::Layered`].
    Refresh,
}

/// How an init is to run its processes.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub env: Vec<(OsString, OsString)>,
    /// Whether to listen on loopback for the proxy.
    pub proxy: bool,
    /// A folder to remove at the end.
    pub scratch: Option<PathBuf>,
    pub jail: Option<Jail>,
}

/// How Linux is to confine an init, and so all that it starts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Jail {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub offline: bool,
    /// What goes over its base's file system. With no base, a broker checks the calls that Landlock cannot.
    pub covers: Vec<Bind>,
}

/// A path, and what is there. In a list, parents come first.
pub(crate) type Mount = (PathBuf, Source);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Source {
    Host {
        path: PathBuf,
        writable: bool,
    },
    /// An empty folder in memory, which each sandbox has to itself.
    Scratch,
    /// A host folder whose changes go to the folder `layer` instead.
    Layered {
        path: PathBuf,
        layer: PathBuf,
    },
    Link(PathBuf),
}

/// A mount from one place in a sandbox to another.
#[derive(Serialize, Deserialize)]
pub(crate) struct Bind {
    pub from: PathBuf,
    pub to: PathBuf,
    pub writable: bool,
}

/// A request to an init.
#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// Start a process. The reply carries its terminal; or its three pipes, and then the lists of its children and of
    /// the init's, where the system has those. After that the init reads signal numbers, one a byte, and writes the
    /// wait status.
    Spawn(Program),
    /// Have the broker refuse these paths.
    Hide(Vec<PathBuf>),
    /// When did the broker last see a file being changed?
    LastWrite,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Program {
    pub argv: Vec<String>,
    pub cwd: PathBuf,
    pub env: Vec<(String, String)>,
    /// Rows and columns.
    pub terminal: Option<(u16, u16)>,
}

/// Why a request was not carried out.
#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0}")]
    Failed(String),
    /// The system does not give this user namespaces that work.
    #[error("{0}")]
    Refused(String),
    /// A command has renamed a folder above one of its base's mounts.
    #[error("{} was moved inside the sandbox", .0.display())]
    Moved(PathBuf),
    #[error("its helper process has gone ({0})")]
    Gone(String),
}

impl Fault {
    /// For `map_err`: says what was being done.
    pub(crate) fn of<E: std::fmt::Display>(doing: impl std::fmt::Display) -> impl FnOnce(E) -> Self {
        move |error| Self::Failed(format!("{doing}: {error}"))
    }
}

/// A reply's value, and the descriptors that come with it.
pub(crate) type Reply<T> = Result<(T, Vec<OwnedFd>), Fault>;

pub(crate) fn send_fds(socket: impl AsFd, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FDS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if !fds.is_empty() {
        ancillary.push(SendAncillaryMessage::ScmRights(fds));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::empty())?;
    Ok(())
}

fn receive_fds(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let flags = cfg_select! {
        target_os = "linux" => RecvFlags::CMSG_CLOEXEC,
        _ => RecvFlags::empty(),
    };
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FDS))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    if rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut ancillary, flags)?.bytes == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let fds: Vec<_> = match ancillary.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(fds)) => fds.collect(),
        _ => Vec::new(),
    };
    #[cfg(not(target_os = "linux"))]
    fds.iter().try_for_each(|fd| rustix::io::fcntl_setfd(fd, rustix::io::FdFlags::CLOEXEC))?;
    Ok(fds)
}

/// Waits for the descriptors of one [`send_fds`].
pub(crate) async fn await_fds(socket: &tokio::net::UnixStream) -> io::Result<Vec<OwnedFd>> {
    socket.async_io(Interest::READABLE, || receive_fds(socket)).await
}

fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok([&(json.len() as u32).to_be_bytes()[..], &json].concat())
}

/// Terret's side: makes a request, and gives the reply with the socket that it came on.
pub(crate) async fn call<T: DeserializeOwned>(
    control: &tokio::net::UnixStream,
    request: &impl Serialize,
    fds: &[BorrowedFd<'_>],
) -> Result<(T, Vec<OwnedFd>, tokio::net::UnixStream), Fault> {
    let request = frame(request).map_err(Fault::of("a path cannot be used"))?;
    let (mut line, far) = tokio::net::UnixStream::pair().map_err(Fault::of("making a socket"))?;
    let exchange = async {
        let passed = [&[far.as_fd()], fds].concat();
        control.async_io(Interest::WRITABLE, || send_fds(control, &passed)).await?;
        drop(far);
        line.write_all(&request).await?;
        let fds = await_fds(&line).await?;
        let mut json = vec![0; line.read_u32().await? as usize];
        line.read_exact(&mut json).await?;
        io::Result::Ok((serde_json::from_slice::<Result<T, Fault>>(&json)?, fds))
    };
    let (reply, fds) = exchange.await.map_err(|error| Fault::Gone(error.to_string()))?;
    Ok((reply?, fds, line))
}

/// A request, as a helper gets it.
pub(crate) struct Incoming<T> {
    pub request: T,
    pub fds: Vec<OwnedFd>,
    pub line: UnixStream,
}

/// The helper's side: the next request, or none if its sender gave up. It fails once the control socket has closed.
pub(crate) fn accept<T: DeserializeOwned>(control: &UnixStream) -> io::Result<Option<Incoming<T>>> {
    let mut fds = receive_fds(control)?.into_iter();
    let Some(mut line) = fds.next().map(UnixStream::from) else { return Ok(None) };
    let mut read = || {
        line.set_nonblocking(false)?;
        let mut length = [0; 4];
        line.read_exact(&mut length)?;
        let mut json = vec![0; u32::from_be_bytes(length) as usize];
        line.read_exact(&mut json)?;
        io::Result::Ok(serde_json::from_slice(&json)?)
    };
    Ok(read().ok().map(|request| Incoming { request, fds: fds.collect(), line }))
}

/// Answers a request. If nobody is listening any more, the next read of `line` says so.
pub(crate) fn reply<T: Serialize>(mut line: &UnixStream, reply: Reply<T>) {
    let (answer, fds) = match reply {
        Ok((value, fds)) => (Ok(value), fds),
        Err(fault) => (Err(fault), Vec::new()),
    };
    let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
    let _ = send_fds(line, &fds).and_then(|()| line.write_all(&frame(&answer)?));
}
