use std::collections::HashMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use terret_core::text;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::outbox::Outbox;
use crate::acp;

type Outcome = Result<Box<RawValue>, Unanswered>;

/// The other end of a connection.
#[derive(Default)]
pub(crate) struct Peer {
    outbox: Outbox,
    last_id: AtomicI64,
    waiting: Mutex<HashMap<i64, oneshot::Sender<Outcome>>>,
    /// Fires when the client can send no more.
    silent: CancellationToken,
    /// Fires when it can be sent no more either.
    closed: CancellationToken,
}

/// Why a request to the client came to nothing.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unanswered {
    #[error("the editor has disconnected")]
    Gone,
    #[error("the editor did not answer within {} seconds", .0.as_secs())]
    Late(Duration),
    #[error("the editor refused: {0}")]
    Refused(String),
    #[error("the editor's answer does not follow the protocol")]
    Malformed,
}

#[derive(Serialize)]
struct Call<'a, P> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<i64>,
    method: &'a str,
    params: P,
}

#[derive(Serialize)]
struct Response<'a> {
    jsonrpc: &'static str,
    id: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a acp::Error>,
}

/// Tells the client if a request is given up before it has answered.
struct Waiting<'a>(&'a Peer, i64);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Self(peer, id) = *self;
        if peer.waiting.lock().remove(&id).is_some() {
            peer.notify("$/cancel_request", acp::CancelRequestNotification::new(id));
        }
    }
}

impl Peer {
    pub(crate) fn notify(&self, method: &str, params: impl Serialize) {
        self.outbox.push(&Call { jsonrpc: "2.0", id: None, method, params });
    }

    pub(crate) fn respond(&self, id: &RawValue, outcome: Result<&RawValue, &acp::Error>) {
        self.outbox.push(&Response { jsonrpc: "2.0", id, result: outcome.ok(), error: outcome.err() });
    }

    /// Asks the client, and waits for as long as it is connected. Dropping the future withdraws the request.
    pub(crate) async fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<R, Unanswered> {
        let exchange = async move {
            self.room().await;
            let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
            let (sender, answer) = oneshot::channel();
            self.waiting.lock().insert(id, sender);
            let _waiting = Waiting(self, id);
            self.outbox.push(&Call { jsonrpc: "2.0", id: Some(id), method, params });
            answer.await.ok()
        };
        let result = self.silent.run_until_cancelled(exchange).await.flatten().ok_or(Unanswered::Gone)??;
        serde_json::from_str(result.get()).map_err(|_| Unanswered::Malformed)
    }

    /// [`request`](Self::request), for what needs no person and so must not take long.
    pub(crate) async fn request_within<R: DeserializeOwned>(
        &self,
        limit: Duration,
        method: &str,
        params: impl Serialize,
    ) -> Result<R, Unanswered> {
        tokio::time::timeout(limit, self.request(method, params)).await.map_err(|_| Unanswered::Late(limit))?
    }

    /// Takes in the client's response. One that nothing waits for is dropped.
    pub(crate) fn resolve(&self, id: &RawValue, outcome: Result<&RawValue, &RawValue>) {
        let Some(sender) = id.get().parse().ok().and_then(|id| self.waiting.lock().remove(&id)) else { return };
        let refusal = |error: &RawValue| match serde_json::from_str::<acp::Error>(error.get()) {
            Ok(error) => Unanswered::Refused(text::headline(&error.to_string(), 500)),
            Err(_) => Unanswered::Malformed,
        };
        let _ = sender.send(outcome.map(RawValue::to_owned).map_err(refusal));
    }

    /// Waits until the client has read enough for more to be sent.
    pub(crate) async fn room(&self) {
        self.outbox.room().await;
    }

    /// The next frames for the transport to write, each ending in a newline; none after [`close`](Self::close).
    pub(crate) async fn outgoing(&self) -> Option<Vec<u8>> {
        self.outbox.take().await
    }

    /// Fails every request to the client, which will send nothing more.
    pub(crate) fn end_input(&self) {
        self.silent.cancel();
    }

    /// Ends the connection. What is already queued can still be written.
    pub(crate) fn close(&self) {
        self.end_input();
        self.closed.cancel();
        self.outbox.close();
    }

    pub(crate) fn closed(&self) -> &CancellationToken {
        &self.closed
    }
}
