//! Takes what `wrapper.bash` says out of a process's output.

use std::pin::Pin;

use bollard::container::LogOutput;
use futures::{Stream, StreamExt};
use terret_core::kernel::BoxError;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::oneshot;

const ACK: u8 = 6;
const STATUS_DIGITS: usize = 3;

pub(super) type Pieces = Pin<Box<dyn Stream<Item = Result<LogOutput, bollard::errors::Error>> + Send>>;

/// Waits until the process starts, and gives the output that follows.
pub(super) async fn started(mut output: Pieces) -> Result<Pieces, BoxError> {
    // The engine keeps no order between the two streams, so the process's first errors may overtake the ACK.
    let (mut said, mut early) = (String::new(), Vec::new());
    while let Some(piece) = output.next().await {
        let piece = piece?;
        if matches!(piece, LogOutput::StdErr { .. }) {
            early.push(piece);
        } else if let Some(at) = piece.as_ref().iter().position(|byte| *byte == ACK) {
            early.push(LogOutput::StdOut { message: piece.into_bytes().slice(at + 1..) });
            return Ok(futures::stream::iter(early).map(Ok).chain(output).boxed());
        } else {
            said += &piece.to_string();
        }
    }
    said.extend(early.iter().map(ToString::to_string));
    Err(said.trim().into())
}

/// Sends each piece to its own stream until the output closes, and the exit status to `ended` if it is announced.
/// What nobody reads any more is thrown away.
pub(super) async fn sort(mut output: Pieces, mark: u32, streams: [DuplexStream; 2], ended: oneshot::Sender<i64>) {
    let ([mut stdout, mut stderr], mut ending, mut ended) = (streams, Ending::new(mark), Some(ended));
    while let Some(Ok(piece)) = output.next().await {
        if let LogOutput::StdErr { message } = piece {
            let _ = stderr.write_all(&message).await;
            continue;
        }
        let (own, status) = ending.sift(piece.as_ref());
        let _ = stdout.write_all(&own).await;
        if let Some((status, ended)) = status.and_then(|status| Some((status, ended.take()?))) {
            let _ = ended.send(status);
        }
    }
    let _ = stdout.write_all(&ending.held).await;
}

/// Finds the announcement of the exit, however the output is cut into pieces.
struct Ending {
    tag: Vec<u8>,
    /// What may be the start of it.
    held: Vec<u8>,
}

impl Ending {
    fn new(mark: u32) -> Self {
        Self { tag: format!("{}{mark}=", char::from(ACK)).into(), held: Vec::new() }
    }

    /// The process's own bytes so far, and the status once it is whole.
    fn sift(&mut self, piece: &[u8]) -> (Vec<u8>, Option<i64>) {
        let mut own = [&std::mem::take(&mut self.held), piece].concat();
        let could_be = |at: &usize| own[*at] == ACK && own[*at..].iter().zip(&self.tag).all(|(a, b)| a == b);
        let Some(at) = (0..own.len()).find(could_be) else { return (own, None) };
        let end = at + self.tag.len() + STATUS_DIGITS;
        if own.len() < end {
            self.held = own.split_off(at);
            return (own, None);
        }
        let digits: String = own.drain(at..end).skip(self.tag.len()).map(char::from).collect();
        (own, digits.parse().ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn errors_that_overtake_the_start_are_kept() {
        let pieces = [LogOutput::StdErr { message: "early".into() }, LogOutput::StdOut { message: "\x06own".into() }];
        let output = started(futures::stream::iter(pieces).map(Ok).boxed()).await.unwrap();
        assert_eq!(output.map(|piece| piece.unwrap().to_string()).collect::<Vec<_>>().await, ["early", "own"]);
    }

    #[test]
    fn the_announcement_is_found_in_pieces_of_any_size() {
        let output = b"a\x0641\x06\x0642=137later";
        for size in 1..=output.len() {
            let mut ending = Ending::new(42);
            let (own, statuses): (Vec<_>, Vec<_>) = output.chunks(size).map(|piece| ending.sift(piece)).unzip();
            assert_eq!(own.concat(), b"a\x0641\x06later");
            assert_eq!(statuses.into_iter().flatten().collect::<Vec<_>>(), [137]);
        }
    }
}
