//! Reading a process's output until it exits. The end of the stream is no guide: a child may hold it open for ever.

use std::pin::pin;
use std::time::Duration;

use terret_core::CancellationToken;
use terret_core::seam::{Control, Exit, SandboxError};
use tokio::io::{AsyncRead, AsyncReadExt};

pub(super) type Stream = Box<dyn AsyncRead + Send + Unpin>;

const CHUNK: usize = 64 << 10;
/// How long, and for how many bytes, a stream that stays open is read after the exit.
const LINGER: (Duration, usize) = (Duration::from_millis(50), 8 << 20);

pub(super) struct Ended {
    pub(super) exit: Result<Exit, SandboxError>,
    /// Whether something that the process started still holds a stream open.
    pub(super) survivors: bool,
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
    Ended { exit, survivors: !(out && err) }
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
