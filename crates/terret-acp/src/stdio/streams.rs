//! The process's own stdin and stdout, made private and asynchronous.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{FileType, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;

pub(super) type Input = Box<dyn AsyncRead + Send + Unpin>;
pub(super) type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Makes a stream block again when dropped, as whoever started the process may share it.
pub(super) struct Blocking(OwnedFd, OFlags);

impl Drop for Blocking {
    fn drop(&mut self) {
        let _ = fcntl_setfl(&self.0, self.1);
    }
}

pub(super) fn take() -> io::Result<(Input, Output, Vec<Blocking>)> {
    // These copies are closed on exec.
    let (stdin, stdout) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    rustix::stdio::dup2_stdout(io::stderr())?;

    let mut restore = Vec::new();
    let input = match unblock(&stdin, &mut restore)? {
        true => pipe::Receiver::from_owned_fd_unchecked(stdin)?,
        false => through_a_pipe(stdin.into())?,
    };
    // A replay then goes out without waiting for the editor at each 64 KiB. It fails on all but a pipe.
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&stdout, 1 << 20);
    let output: Output = match unblock(&stdout, &mut restore)? {
        true => Box::new(pipe::Sender::from_owned_fd_unchecked(stdout)?),
        false => Box::new(tokio::fs::File::from_std(stdout.into())),
    };
    Ok((Box::new(input), output, restore))
}

/// Lets the runtime poll a pipe or a socket, which spares each frame a hop between threads. Says whether it is one.
fn unblock(stream: &OwnedFd, restore: &mut Vec<Blocking>) -> io::Result<bool> {
    if !matches!(FileType::from_raw_mode(fstat(stream)?.st_mode), FileType::Fifo | FileType::Socket) {
        return Ok(false);
    }
    let flags = fcntl_getfl(stream)?;
    if !flags.contains(OFlags::NONBLOCK) {
        restore.push(Blocking(stream.try_clone()?, flags));
        fcntl_setfl(stream, flags | OFlags::NONBLOCK)?;
    }
    Ok(true)
}

/// Reads a file or a terminal on a thread of its own. On one of the runtime's, a read would hold up its shutdown.
fn through_a_pipe(mut source: File) -> io::Result<pipe::Receiver> {
    let (reader, mut writer) = io::pipe()?;
    std::thread::Builder::new().name("stdin".into()).spawn(move || io::copy(&mut source, &mut writer))?;
    pipe::Receiver::from_owned_fd(reader.into())
}
