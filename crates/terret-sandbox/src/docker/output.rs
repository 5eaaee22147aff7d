//! Takes what `wrapper.bash` says out of a process's output.

use std::pin::Pin;

use bollard::container::LogOutput;
use futures::{Stream, StreamExt};
use terret_core::kernel::BoxError;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::watch;

const ACK: u8 = 6;
const WORD_LENGTH: usize = 3;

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

/// What the wrapper has said so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Heard {
    pub markers: usize,
    /// Nothing is left that could write.
    is_over: bool,
    /// The exit status, once all that the process itself wrote has been passed on.
    pub status: Option<i64>,
}

/// Sends each piece to its own stream until the output closes. What nobody reads any more is thrown away.
pub(super) async fn sort(mut output: Pieces, mark: u32, streams: [DuplexStream; 2], heard: watch::Sender<Heard>) {
    let mut streams = streams.map(|stream| (stream, Sieve::new(mark)));
    while let Some(Ok(piece)) = output.next().await {
        let (stream, sieve) = &mut streams[usize::from(matches!(piece, LogOutput::StdErr { .. }))];
        let _ = stream.write_all(&sieve.sift(piece.as_ref())).await;
        let [out, err] = [streams[0].1.heard, streams[1].1.heard];
        heard.send_replace(Heard { status: err.status.and(out.status), ..out });
        // The engine closes no output for two seconds after any process has left its own open.
        if out.is_over && heard.borrow().status.is_some() {
            break;
        }
    }
    for (mut stream, sieve) in streams {
        let _ = stream.write_all(&sieve.held).await;
    }
}

/// Finds the wrapper's words in one stream, however that is cut into pieces.
struct Sieve {
    tag: Vec<u8>,
    /// What may be the start of one.
    held: Vec<u8>,
    heard: Heard,
}

impl Sieve {
    fn new(mark: u32) -> Self {
        Self { tag: format!("{}{mark}=", char::from(ACK)).into(), held: Vec::new(), heard: Heard::default() }
    }

    /// The process's own bytes so far.
    fn sift(&mut self, piece: &[u8]) -> Vec<u8> {
        let (mut own, mut from) = ([&std::mem::take(&mut self.held), piece].concat(), 0);
        let could_be = |rest: &[u8]| rest[0] == ACK && rest.iter().zip(&self.tag).all(|(a, b)| a == b);
        while let Some(at) = (from..own.len()).find(|at| could_be(&own[*at..])) {
            let end = at + self.tag.len() + WORD_LENGTH;
            if own.len() < end {
                self.held = own.split_off(at);
                break;
            }
            match &*own.drain(at..end).skip(self.tag.len()).map(char::from).collect::<String>() {
                "---" => self.heard.markers += 1,
                "end" => self.heard.is_over = true,
                digits => self.heard.status = digits.parse().ok(),
            }
            from = at;
        }
        own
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
    fn the_wrappers_words_are_found_in_pieces_of_any_size() {
        let output = b"a\x0642=---\x0641\x06\x0642=---\x0642=137later";
        for size in 1..=output.len() {
            let mut sieve = Sieve::new(42);
            let own: Vec<_> = output.chunks(size).flat_map(|piece| sieve.sift(piece)).collect();
            assert_eq!(own, b"a\x0641\x06later");
            assert_eq!((sieve.heard.markers, sieve.heard.status), (2, Some(137)));
        }
    }
}
