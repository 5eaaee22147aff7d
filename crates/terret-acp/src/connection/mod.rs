//! One client: its frames, and the handler of each method.

mod attachment;
mod extensions;
mod handshake;
mod options;
mod prompt;
mod sessions;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use attachment::Attachment;
use futures::FutureExt;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use terret_core::kernel::BoxError;
use terret_core::log::SessionId;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::acp;
use crate::hub::{Hub, Turnstile};
use crate::rpc::{self, Fault, Frame, Peer};
use crate::view::Abilities;

/// The most requests that may be unanswered, or answered and still waiting for the client to read.
const MOST_REQUESTS: usize = 4096;

pub(crate) struct Connection {
    hub: Arc<Hub>,
    peer: Arc<Peer>,
    /// The name of the client's token, if it sees only its own sessions.
    owner: Option<String>,
    /// What the client said at `initialize`.
    abilities: Mutex<Option<Abilities>>,
    /// Requests about one session take effect in the order that they were sent.
    order: Turnstile,
    attached: Mutex<HashMap<SessionId, Arc<Attachment>>>,
    /// The tasks that follow a log for `_terret/events`.
    streams: Mutex<HashMap<SessionId, AbortOnDropHandle<()>>>,
    cancellable: Mutex<HashMap<u64, Cancellable>>,
    handlers: TaskTracker,
}

/// A request that `$/cancel_request` stops, and `session/cancel` too if it is a prompt.
struct Cancellable {
    id: Box<RawValue>,
    prompt_of: Option<SessionId>,
    cancel: CancellationToken,
}

/// Keeps a request among the cancellable ones until it is dropped.
struct Listed<'a>(&'a Connection, u64);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.cancellable.lock().remove(&self.1);
    }
}

impl Connection {
    pub(crate) fn new(hub: Arc<Hub>, owner: Option<String>) -> Arc<Self> {
        Arc::new(Self {
            hub,
            owner,
            peer: Arc::default(),
            abilities: Mutex::default(),
            order: Turnstile::default(),
            attached: Mutex::default(),
            streams: Mutex::default(),
            cancellable: Mutex::default(),
            handlers: TaskTracker::new(),
        })
    }

    pub(crate) fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Takes in one frame. This waits only for a client that has passed [`MOST_REQUESTS`] and reads nothing.
    pub(crate) async fn receive(self: &Arc<Self>, frame: &[u8]) {
        match Frame::parse(frame) {
            Frame::Request { id, .. } if self.handlers.len() >= MOST_REQUESTS => {
                self.refuse(id, Fault::TooManyRequests(MOST_REQUESTS)).await;
            }
            Frame::Request { id, method, params } => {
                let (this, id, params) = (self.clone(), id.to_owned(), params.map(RawValue::to_owned));
                self.begin(async move {
                    let handled = AssertUnwindSafe(this.handle(&id, &method, params.as_deref())).catch_unwind().await;
                    this.respond(&id, handled.unwrap_or(Err(Fault::Panicked)));
                    this.peer.room().await;
                });
            }
            Frame::Notification { method, params } => self.notified(&method, params),
            Frame::Response { id, outcome } => self.peer.resolve(id, outcome),
            Frame::Invalid { id, fault } => self.refuse(id, fault).await,
        }
    }

    /// Answers a frame that is longer than `limit`.
    pub(crate) async fn refuse_long(&self, start: &[u8], limit: usize) {
        self.refuse(rpc::id_in_start(start), Fault::TooLong(limit)).await;
    }

    /// Waits for the last answers once the client's input has ended, and closes the connection.
    pub(crate) async fn finish(&self) {
        self.peer.end_input();
        self.handlers.close();
        self.handlers.wait().await;
        self.peer.close();
    }

    /// Runs a handler up to its first wait before the next frame is read, which keeps its place in [`Self::order`].
    fn begin(&self, handler: impl Future<Output = ()> + Send + 'static) {
        let mut handler = Box::pin(handler);
        if tokio::task::unconstrained(&mut handler).now_or_never().is_none() {
            self.handlers.spawn(handler);
        }
    }

    async fn handle(&self, id: &RawValue, method: &str, raw: Option<&RawValue>) -> Result<Box<RawValue>, Fault> {
        use rpc::params;
        if method != "initialize" {
            self.abilities()?;
        }
        match method {
            "initialize" => result(self.initialize(params(raw)?)),
            "authenticate" => result(self.authenticate(params(raw)?).await?),
            "auth/status" => result(self.auth_status().await),
            "logout" => result(self.logout().await?),
            "session/new" => result(self.new_session(params(raw)?).await?),
            "session/load" => result(self.load_session(params(raw)?).await?),
            "session/resume" => result(self.resume_session(params(raw)?).await?),
            "session/fork" => result(self.fork_session(params(raw)?).await?),
            "session/list" => result(self.list_sessions(params(raw)?).await?),
            "session/close" => result(self.close_session(params(raw)?).await),
            "session/delete" => result(self.delete_session(params(raw)?).await?),
            "session/set_title" => result(self.set_title(params(raw)?).await?),
            "session/set_mode" => result(self.set_mode(params(raw)?).await?),
            "session/set_config_option" => result(self.set_option(params(raw)?).await?),
            "session/prompt" => result(self.prompt(id, params(raw)?).await?),
            "_session/steering" => result(self.steer(params(raw)?).await?),
            "_terret/events" => result(self.events(params(raw)?).await?),
            _ => result(self.extension(id, method, raw).await?),
        }
    }

    /// A notification is never answered, so one that is unknown or malformed is dropped.
    fn notified(&self, method: &str, raw: Option<&RawValue>) {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct CancelRequest {
            request_id: Box<RawValue>,
        }

        if method == "session/cancel"
            && let Ok(acp::CancelNotification { session_id, .. }) = rpc::params(raw)
        {
            self.cancel_turn(&stored_id(&session_id));
        } else if method == "$/cancel_request"
            && let Ok(CancelRequest { request_id }) = rpc::params(raw)
        {
            self.cancel_requests(|request| request.id.get() == request_id.get());
        }
    }

    fn list_cancellable(&self, id: &RawValue, prompt_of: Option<&SessionId>, cancel: &CancellationToken) -> Listed<'_> {
        static LISTED: AtomicU64 = AtomicU64::new(0);
        let key = LISTED.fetch_add(1, Ordering::Relaxed);
        let request = Cancellable { id: id.to_owned(), prompt_of: prompt_of.cloned(), cancel: cancel.clone() };
        self.cancellable.lock().insert(key, request);
        Listed(self, key)
    }

    fn cancel_requests(&self, chosen: impl Fn(&Cancellable) -> bool) {
        self.cancellable.lock().values().filter(|request| chosen(request)).for_each(|request| request.cancel.cancel());
    }

    fn abilities(&self) -> Result<Abilities, Fault> {
        self.abilities.lock().ok_or(Fault::Uninitialized)
    }

    fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    async fn refuse(&self, id: &RawValue, fault: Fault) {
        self.respond(id, Err(fault));
        if self.handlers.len() >= MOST_REQUESTS {
            return self.peer.room().await;
        }
        let peer = self.peer.clone();
        self.begin(async move { peer.room().await });
    }

    fn respond(&self, id: &RawValue, outcome: Result<Box<RawValue>, Fault>) {
        let outcome = outcome.map_err(|fault| fault.to_wire(self.hub.newest().ctx()));
        self.peer.respond(id, outcome.as_deref());
    }
}

fn result(value: impl Serialize) -> Result<Box<RawValue>, Fault> {
    Ok(serde_json::value::to_raw_value(&value).map_err(BoxError::from)?)
}

fn stored_id(id: &acp::SessionId) -> SessionId {
    SessionId(id.to_string())
}
