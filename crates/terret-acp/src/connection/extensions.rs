//! Methods outside the protocol: the raw log, and those that rows add.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use terret_core::log::{Seq, SessionId};
use terret_core::seam::Extension;
use terret_core::session::{Follower, Update};
use tokio_util::task::AbortOnDropHandle;

use super::Connection;
use crate::rpc::{self, Fault, Peer};
use crate::view::{map_strings, next_update, redacting};

/// The params of `_terret/events`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Events {
    session_id: SessionId,
    /// The last event that the client has.
    #[serde(default)]
    after: Seq,
}

/// The answer to `_terret/events`: the last event of the replay.
#[derive(Serialize)]
pub(super) struct Replayed {
    seq: Seq,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a, E> {
    session_id: &'a SessionId,
    event: E,
}

impl Connection {
    /// Sends the log after a position, answers, and then follows it. A second call replaces the first.
    pub(super) async fn events(&self, Events { session_id: id, after }: Events) -> Result<Replayed, Fault> {
        let _pass = self.order.enter(&id).await;
        let live = self.reach(&id).await?.live.clone();
        live.session.recover().await?;
        let seq = live.session.head();
        if after > seq {
            return Err(Fault::params(format!("`after` is past the log's last event, which is {seq}")));
        }
        let earlier = self.streams.lock().remove(&id);
        if let Some(earlier) = earlier {
            earlier.abort();
            let _ = earlier.await;
        }
        let mut follower = live.session.follow(after).across_processes();
        while follower.seen() < seq && !self.peer.closed().is_cancelled() {
            send_next(&self.peer, &id, &mut follower).await?;
        }

        let (hub, peer, key) = (self.hub.clone(), self.peer.clone(), id.clone());
        let stream = async move {
            let mut live = live;
            loop {
                let reopened = async {
                    live.closed.cancelled().await;
                    hub.next_opening(&id).await
                };
                tokio::select! {
                    biased;
                    sent = send_next(&peer, &id, &mut follower) => if sent.is_err() { return },
                    next = reopened => {
                        follower = next.session.follow(follower.seen()).across_processes();
                        live = next;
                    }
                }
            }
        };
        let closed = self.peer.closed().clone();
        let task = tokio::spawn(async move { closed.run_until_cancelled(stream).await.unwrap_or_default() });
        self.streams.lock().insert(key, AbortOnDropHandle::new(task));
        Ok(Replayed { seq })
    }

    /// Calls the first row that has this method, among the rows of the session if the params name one.
    pub(super) async fn extension(
        &self,
        id: &RawValue,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Value, Fault> {
        if !method.starts_with('_') {
            return Err(Fault::UnknownMethod);
        }
        let (params, cancel) = (rpc::params::<Value>(params)?, self.hub.turn_token());
        let _listed = self.list_cancellable(id, None, &cancel);
        let find = |ctx: &terret_core::Ctx| ctx.all::<dyn Extension>().iter().find(|e| e.method() == method).cloned();
        let rows = self.hub.newest();
        let session = match params["sessionId"].as_str().map(|id| SessionId(id.into())) {
            // A method that nobody has opens no session.
            Some(id) if find(rows.ctx()).is_some() || self.attachment(&id).is_some() => {
                let _pass = self.order.enter(&id).await;
                Some(self.reach(&id).await?.live.session.clone())
            }
            _ => None,
        };
        let ctx = session.as_ref().map_or(rows.ctx(), |session| session.ctx());
        let extension = find(ctx).ok_or(Fault::UnknownMethod)?;
        let mut result =
            cancel.run_until_cancelled(extension.call(session.as_ref(), params)).await.ok_or(Fault::Cancelled)??;
        map_strings(&mut result, &redacting(ctx));
        Ok(result)
    }
}

/// Dropping the future loses nothing.
async fn send_next(peer: &Peer, session_id: &SessionId, follower: &mut Follower) -> Result<(), Fault> {
    peer.room().await;
    if let Update::Logged(event) = next_update(follower).await? {
        peer.notify("_terret/event", Notification { session_id, event });
    }
    Ok(())
}
