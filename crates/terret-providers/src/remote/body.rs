use std::future::poll_fn;
use std::task::Poll;

use futures::{Stream, StreamExt};

/// A bound on one batch, so that a fast stream is still shown as it goes.
const MOST: usize = 2048;

/// Waits for one item, then takes every item that is ready. An empty batch is the end of the stream.
///
/// An HTTP body is fed by another task, one piece at a time, so it is never ready twice running. Before this gives
/// up on more, it lets the other tasks run once. It never waits on a timer.
pub(super) async fn gather<S: Stream + Unpin>(stream: &mut futures::stream::Fuse<S>) -> Vec<S::Item> {
    let mut batch = Vec::new();
    let mut yielded = false;
    poll_fn(|cx| {
        while batch.len() < MOST {
            match stream.poll_next_unpin(cx) {
                Poll::Ready(Some(item)) => batch.push(item),
                Poll::Ready(None) => break,
                Poll::Pending if batch.is_empty() => return Poll::Pending,
                Poll::Pending if yielded => break,
                Poll::Pending => {
                    yielded = true;
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
            yielded = false;
        }
        Poll::Ready(())
    })
    .await;
    batch
}
