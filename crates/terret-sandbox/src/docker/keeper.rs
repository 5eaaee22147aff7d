//! The line to a container's main process, which `keeper.bash` is.

use std::collections::VecDeque;

use bollard::container::{AttachContainerResults, LogOutput};
use futures::StreamExt;
use terret_core::kernel::BoxError;
use terret_core::seam::Signal;
use tokio::io::AsyncWriteExt;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::container::PATIENCE;

/// A line for the keeper, and where its answer goes if it is a question.
type Order = (String, Option<oneshot::Sender<bool>>);

pub(super) struct Keeper {
    orders: mpsc::UnboundedSender<Order>,
    _task: AbortOnDropHandle<()>,
}

impl Keeper {
    pub(super) async fn greet(attached: AttachContainerResults) -> Result<Self, BoxError> {
        let (AttachContainerResults { mut output, mut input }, mut said) = (attached, String::new());
        // Bash may warn of something first, such as a missing locale.
        while !said.ends_with("ready\n") {
            match timeout(PATIENCE, output.next()).await? {
                Some(piece) if said.len() < 4096 => said += &piece?.to_string(),
                _ => return Err(said.trim().into()),
            }
        }
        let ((orders, mut ordered), mut waiting) = (mpsc::unbounded_channel::<Order>(), VecDeque::new());
        let relay = async move {
            loop {
                tokio::select! {
                    Some((line, asker)) = ordered.recv() => {
                        waiting.extend(asker);
                        let _ = input.write_all(line.as_bytes()).await;
                    }
                    piece = output.next() => match piece {
                        Some(Ok(LogOutput::StdOut { message })) => {
                            for (answer, asker) in message.iter().zip(std::iter::from_fn(|| waiting.pop_front())) {
                                let _ = asker.send(*answer == b'y');
                            }
                        }
                        Some(Ok(_)) => {}
                        _ => return,
                    },
                }
            }
        };
        Ok(Self { orders, _task: AbortOnDropHandle::new(tokio::spawn(relay)) })
    }

    pub(super) fn signal(&self, signal: Signal, mark: u32) {
        let name = if signal == Signal::Kill { "KILL" } else { "TERM" };
        let _ = self.orders.send((format!("{name} {mark}\n"), None));
    }

    /// Whether it runs, and so has carried out every earlier order.
    pub(super) async fn answers(&self) -> bool {
        self.ask("PING\n".into()).await
    }

    /// Whether it is known that just one process wears the mark. If so, a marker follows its output so far.
    pub(super) async fn is_alone(&self, mark: u32) -> bool {
        self.ask(format!("ALONE {mark}\n")).await
    }

    async fn ask(&self, question: String) -> bool {
        let (asker, answer) = oneshot::channel();
        let _ = self.orders.send((question, Some(asker)));
        matches!(timeout(PATIENCE, answer).await, Ok(Ok(true)))
    }
}
