//! Reading a process's output until it exits. The end of the stream is no guide: a child may hold it open for ever.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use terret_core::CancellationToken;
use terret_core::seam::{Control, Exit, SandboxError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::task::unconstrained;

use super::state::Report;

pub(super) type Input = Box<dyn AsyncWrite + Send + Unpin>;
pub(super) type Stream = Box<dyn AsyncRead + Send + Unpin>;

const CHUNK: usize = 64 << 10;
/// How long, and for how many bytes, a stream that stays open is read after the exit.
const LINGER: (Duration, usize) = (Duration::from_millis(50), 8 << 20);

pub(super) struct Ended {
    pub(super) exit: Result<Exit, SandboxError>,
    pub(super) left: Left,
}

/// What still holds the streams open.
#[derive(PartialEq)]
pub(super) enum Left {
    Nothing,
    /// A bash that can run another command.
    Shell,
    /// Something that the command started.
    Survivors,
}

/// Gives a command's output to `sink` until the command has ended. Its bash is let go, unless it can stay.
pub(super) async fn until_done(
    control: &dyn Control,
    (stdin, stdout, stderr): (&mut Input, &mut Stream, &mut Stream),
    report: &mut Report,
    mut sink: impl FnMut(&[u8]),
) -> Ended {
    let (mut chunk, never) = (Vec::with_capacity(CHUNK), CancellationToken::new());
    let reported = async {
        while !report.is_done() && matches!(stderr.read_buf(&mut chunk).await, Ok(1..)) {
            report.push(&chunk);
            chunk.clear();
        }
    };
    tokio::select! {
        biased;
        () = reported => {}
        _ = drain(stdout, &never, &mut sink) => {}
        _ = control.wait() => {}
    }
    let stays = report.is_done()
        && tokio::select! {
            biased;
            alone = control.is_alone() => alone,
            _ = drain(stdout, &never, &mut sink) => false,
        };
    if stays {
        let mut read_ready = |chunk: &mut Vec<u8>| unconstrained(stdout.read_buf(chunk)).now_or_never();
        while chunk.len() < LINGER.1 && matches!(read_ready(&mut chunk), Some(Ok(1..))) {}
        sink(&chunk);
        return Ended { exit: Ok(Exit::Code(0)), left: Left::Shell };
    }
    let _ = std::mem::replace(stdin, Box::new(tokio::io::sink())).shutdown().await;
    let ended = until_exit(control, (stdout, sink), (stderr, |bytes: &[u8]| report.push(bytes))).await;
    if report.is_done() { Ended { exit: Ok(Exit::Code(0)), ..ended } } else { ended }
}

/// Gives each stream's bytes to its sink until the process has exited and all that it wrote is in.
pub(super) async fn until_exit(
    control: &dyn Control,
    stdout: (&mut Stream, impl FnMut(&[u8])),
    stderr: (&mut Stream, impl FnMut(&[u8])),
) -> Ended {
    let exited = CancellationToken::new();
    let wait = async {
        let _then = exited.drop_guard_ref();
        control.wait().await
    };
    let (exit, out, err) = tokio::join!(wait, drain(stdout.0, &exited, stdout.1), drain(stderr.0, &exited, stderr.1));
    Ended { exit, left: if out && err { Left::Nothing } else { Left::Survivors } }
}

/// Gives the stream's bytes to `sink` until it closes.
pub(super) async fn until_closed(mut stream: Stream, sink: impl FnMut(&[u8])) {
    drain(&mut stream, &CancellationToken::new(), sink).await;
}

/// Says whether the stream closed.
async fn drain(stream: &mut Stream, exited: &CancellationToken, mut sink: impl FnMut(&[u8])) -> bool {
    let mut lingered = pin!(async {
        exited.cancelled().await;
        tokio::time::sleep(LINGER.0).await;
    });
    let (mut chunk, mut since_exit) = (Vec::with_capacity(CHUNK), 0);
    while since_exit < LINGER.1 {
        tokio::select! {
            biased;
            read = stream.read_buf(&mut chunk) => if !matches!(read, Ok(1..)) { return true },
            () = &mut lingered => break,
        }
        sink(&chunk);
        since_exit += if exited.is_cancelled() { chunk.len() } else { 0 };
        if chunk.len() > CHUNK / 4 {
            // A flood must not keep other sessions, or a cancel, waiting.
            tokio::task::yield_now().await;
        }
        chunk.clear();
    }
    false
}
