use std::sync::Arc;

use terret_core::log::StoreError;
use terret_core::session::{Follower, Session, Sessions};
use tokio_util::sync::CancellationToken;

use super::Viewer;
use super::panels::Panels;
use super::projection::Projection;
use super::relay::Relay;

/// Where in the log a viewer begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Beginning,
    Now,
}

/// A session's updates for one viewer. It holds only a cursor, so a slow client stalls nobody and misses nothing.
pub(crate) struct Feed {
    session: Session,
    follower: Follower,
    relay: Relay,
}

impl Feed {
    pub(crate) fn new(session: &Session, sessions: Arc<Sessions>, viewer: Arc<Viewer>, start: Start) -> Self {
        let (projection, seen, unfinished) = session.state(|state| {
            let mut projection = Projection::new(viewer.can, session.cwd(), state.head);
            if start == Start::Now {
                projection.skip_to(state);
            }
            (projection, if start == Start::Now { state.head } else { 0 }, state.open_turn.is_some())
        });
        let follower = session.follow(seen);
        let follower = if unfinished && !session.is_running() { follower.across_processes() } else { follower };
        let relay = Relay::new(viewer, sessions, session.id(), projection, seen);
        Self { session: session.clone(), follower, relay }
    }

    /// Sends all that the log now holds.
    pub(crate) async fn catch_up(&mut self) -> Result<(), StoreError> {
        let head = self.session.head();
        while self.follower.seen() < head {
            self.relay.step(&mut self.follower, &CancellationToken::new()).await?;
        }
        self.relay.flush();
        Ok(())
    }

    /// Sends updates as they happen, until the session has closed.
    pub(crate) async fn run(mut self, closed: &CancellationToken) {
        self.relay.show(Panels::new(self.session.clone()));
        let ended = async {
            while self.relay.step(&mut self.follower, closed).await? {}
            self.catch_up().await
        };
        if let Err(error) = ended.await {
            tracing::warn!(%error, "a client's updates have stopped, as the log cannot be read");
        }
    }
}
