use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

/// Senders wait while more bytes than this are unsent.
const FULL: usize = 64 << 10;

/// The frames that a transport has yet to write, each ending in a newline.
///
/// Adding one never waits, so frames keep their order. The queue is bounded because each sender waits for
/// [`room`](Self::room) between one frame and its next.
#[derive(Default)]
pub(super) struct Outbox {
    queue: Mutex<Queue>,
    filled: Notify,
    emptied: Notify,
}

#[derive(Default)]
struct Queue {
    bytes: Vec<u8>,
    closed: bool,
}

impl Outbox {
    pub(super) fn push(&self, frame: &impl Serialize) {
        let mut queue = self.queue.lock();
        if queue.closed {
            return;
        }
        let start = queue.bytes.len();
        match serde_json::to_writer(&mut queue.bytes, frame) {
            Ok(()) => queue.bytes.push(b'\n'),
            Err(error) => {
                queue.bytes.truncate(start);
                tracing::error!(%error, "a frame could not be written as JSON");
            }
        }
        self.filled.notify_one();
    }

    pub(super) async fn room(&self) {
        self.when(&self.emptied, |queue| (queue.bytes.len() < FULL || queue.closed).then_some(())).await;
    }

    /// Every frame that is ready, or none once the outbox is closed and empty.
    pub(super) async fn take(&self) -> Option<Vec<u8>> {
        let ready =
            |queue: &mut Queue| (!queue.bytes.is_empty() || queue.closed).then(|| std::mem::take(&mut queue.bytes));
        let bytes = self.when(&self.filled, ready).await;
        self.emptied.notify_waiters();
        (!bytes.is_empty()).then_some(bytes)
    }

    /// Drops whatever is pushed from now on.
    pub(super) fn close(&self) {
        self.queue.lock().closed = true;
        self.filled.notify_one();
        self.emptied.notify_waiters();
    }

    async fn when<T>(&self, change: &Notify, ready: impl Fn(&mut Queue) -> Option<T>) -> T {
        loop {
            let changed = change.notified();
            if let Some(value) = ready(&mut self.queue.lock()) {
                return value;
            }
            changed.await;
        }
    }
}
