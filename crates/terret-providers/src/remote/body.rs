//! Reads a response's body in as few pieces as it allows, with no timer.
//!
//! The connection's task hands over one HTTP chunk at a time, so the body is never ready twice running. Read directly,
//! each delta would wake the whole turn, and be an event of its own.

use std::future::poll_fn;
use std::task::Poll;

use bytes::Bytes;
use futures::stream::{self, Fuse};
use futures::{Stream, StreamExt};
use reqwest::{Response, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

/// A bound on one piece, so that a fast stream is still shown as it goes.
const MOST: usize = 64 << 10;

/// The rest of the body. Dropping it drops the response.
pub(super) fn pieces(response: Response) -> impl Stream<Item = Result<Bytes>> {
    let (sender, mut receiver) = mpsc::channel(2);
    let reader = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut chunks = response.bytes_stream().fuse();
        while !chunks.is_done() {
            let (piece, failure) = gather(&mut chunks).await;
            for item in [Ok(piece.into())].into_iter().chain(failure.map(Err)) {
                let _ = sender.send(item).await;
            }
        }
    }));
    stream::poll_fn(move |cx| {
        let _reading = &reader;
        receiver.poll_recv(cx)
    })
}

/// Waits for one chunk, and takes each that follows. Before it gives up on more, it lets the other tasks run once.
async fn gather(chunks: &mut Fuse<impl Stream<Item = Result<Bytes>> + Unpin>) -> (Vec<u8>, Option<reqwest::Error>) {
    let (mut piece, mut yielded) = (Vec::new(), false);
    let failure = poll_fn(|cx| {
        while piece.len() < MOST {
            match chunks.poll_next_unpin(cx) {
                Poll::Ready(Some(Ok(chunk))) => piece.extend_from_slice(&chunk),
                Poll::Ready(end) => return Poll::Ready(end.and_then(Result::err)),
                Poll::Pending if piece.is_empty() => return Poll::Pending,
                Poll::Pending if yielded => break,
                Poll::Pending => {
                    yielded = true;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            yielded = false;
        }
        Poll::Ready(None)
    })
    .await;
    (piece, failure)
}
