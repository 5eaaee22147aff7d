//! The sessions that a server holds open, whichever connections come and go.

mod briefing;
mod live;
mod turnstile;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use briefing::{Briefing, folder};
pub(crate) use live::Live;
use parking_lot::Mutex;
use terret_core::kernel::{Ctx, Profile, Runtime};
use terret_core::log::{SessionId, SessionInfo, StoreError};
use terret_core::session::{Session, Sessions};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
pub(crate) use turnstile::Turnstile;

use crate::ServeError;
use crate::rpc::Fault;

/// How often idle sessions are looked for.
const SWEEP: Duration = Duration::from_secs(60);

/// What a transport makes of a profile.
pub(crate) trait Terms: Send + Sync {
    /// What clients may do under these rows, or why they cannot be served at all.
    fn grants(&self, ctx: &Ctx) -> Result<Grants, ServeError>;

    /// Called for each session that the hub opens.
    fn opened(&self, _session: &Session) {}
}

/// What a client may do beyond prompting.
#[derive(Clone, Copy)]
pub(crate) struct Grants {
    pub(crate) base_url: bool,
    /// Stand in for the disk and the terminal.
    pub(crate) bridges: bool,
    /// Name MCP servers.
    pub(crate) servers: bool,
    /// Store and forget this machine's keys.
    pub(crate) login: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// How many sessions may be open.
    pub(crate) sessions: usize,
    /// How long an unused one stays open.
    pub(crate) idle: Duration,
    /// How long a question waits for a client to return.
    pub(crate) absence: Duration,
}

/// The profile as it stood at one time.
#[derive(Clone)]
pub(crate) struct Rows {
    runtime: Arc<Runtime>,
    pub(crate) grants: Grants,
}

impl Rows {
    async fn of(profile: &dyn Profile, terms: &dyn Terms) -> Result<Self, ServeError> {
        let runtime = profile.current().await.map_err(ServeError::Profile)?;
        Ok(Self { grants: terms.grants(runtime.ctx())?, runtime })
    }

    pub(crate) fn ctx(&self) -> &Ctx {
        self.runtime.ctx()
    }

    pub(crate) fn sessions(&self) -> Result<Arc<Sessions>, Fault> {
        Ok(self.ctx().get()?)
    }
}

pub(crate) struct Hub {
    profile: Arc<dyn Profile>,
    terms: Arc<dyn Terms>,
    limits: Limits,
    newest: Mutex<Rows>,
    live: Mutex<HashMap<SessionId, Arc<Live>>>,
    /// Keeps the opening and closing of one session apart.
    door: Turnstile,
    admitted: Notify,
    places: Arc<Semaphore>,
    /// Closed when the server drains.
    pub(crate) turns: TaskTracker,
    /// The parent of every turn's token.
    ending: CancellationToken,
    abandoned: CancellationToken,
}

impl Hub {
    pub(crate) async fn start(
        profile: Arc<dyn Profile>,
        terms: Arc<dyn Terms>,
        limits: Limits,
    ) -> Result<Arc<Self>, ServeError> {
        Ok(Arc::new(Self {
            newest: Mutex::new(Rows::of(&*profile, &*terms).await?),
            live: Mutex::default(),
            door: Turnstile::default(),
            admitted: Notify::new(),
            places: Arc::new(Semaphore::new(limits.sessions.min(Semaphore::MAX_PERMITS))),
            turns: TaskTracker::new(),
            ending: CancellationToken::new(),
            abandoned: CancellationToken::new(),
            profile,
            terms,
            limits,
        }))
    }

    /// The newest rows that booted, without looking at the profile again.
    pub(crate) fn newest(&self) -> Rows {
        self.newest.lock().clone()
    }

    /// The rows as the profile now has them, or else the last that worked.
    pub(crate) async fn working(&self) -> Rows {
        self.current().await.unwrap_or_else(|_| self.newest())
    }

    async fn current(&self) -> Result<Rows, ServeError> {
        let rows = Rows::of(&*self.profile, &*self.terms).await?;
        *self.newest.lock() = rows.clone();
        Ok(rows)
    }

    /// Makes a session under the profile as it now stands: an empty one, or a fork of `source`.
    pub(crate) async fn create(&self, info: SessionInfo, source: Option<&Session>) -> Result<Arc<Live>, Fault> {
        let (rows, place) = (self.current().await?, self.place().await?);
        let sessions = rows.sessions()?;
        let _pass = self.door.enter(&info.id).await;
        let session = match source {
            Some(source) => sessions.fork(source, info).await?,
            None => sessions.create(info).await?,
        };
        self.admit(session, rows, place)
    }

    /// The session, opened if need be. One that is already open keeps the rows that it has.
    pub(crate) async fn open(&self, id: &SessionId, owner: Option<&str>) -> Result<Arc<Live>, Fault> {
        let _pass = self.door.enter(id).await;
        if let Some(live) = self.find(id, owner) {
            live.touch();
            return Ok(live);
        }
        let rows = self.current().await?;
        let sessions = rows.sessions()?;
        if !visible(&sessions.store().info(id).await?, owner) {
            return Err(StoreError::NotFound.into());
        }
        let place = self.place().await?;
        self.admit(sessions.open(id).await?, rows, place)
    }

    /// The session, if it is open and `owner` may see it.
    pub(crate) fn find(&self, id: &SessionId, owner: Option<&str>) -> Option<Arc<Live>> {
        self.live.lock().get(id).filter(|live| visible(live.session.info(), owner)).cloned()
    }

    /// Waits until someone has opened the session again.
    pub(crate) async fn next_opening(&self, id: &SessionId) -> Arc<Live> {
        loop {
            let admitted = self.admitted.notified();
            match self.find(id, None) {
                Some(live) => return live,
                None => admitted.await,
            }
        }
    }

    /// Cancels the session's turn, and stops all that it started.
    pub(crate) async fn close(&self, id: &SessionId, owner: Option<&str>) {
        self.close_if(id, |live| visible(live.session.info(), owner)).await;
    }

    pub(crate) async fn close_all(&self) {
        futures::future::join_all(self.all().iter().map(|live| self.close(live.session.id(), None))).await;
    }

    /// Closes the session and removes it from the store. One that `owner` cannot see is already gone.
    pub(crate) async fn delete(&self, id: &SessionId, owner: Option<&str>) -> Result<(), Fault> {
        let rows = match self.find(id, owner) {
            Some(live) => live.rows.clone(),
            None => self.working().await,
        };
        self.close(id, owner).await;
        let sessions = rows.sessions()?;
        match sessions.store().info(id).await {
            Ok(info) if visible(&info, owner) => Ok(sessions.delete(id).await?),
            Ok(_) | Err(StoreError::NotFound) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Live>> {
        self.live.lock().values().cloned().collect()
    }

    /// A token for one turn.
    pub(crate) fn turn_token(&self) -> CancellationToken {
        self.ending.child_token()
    }

    /// Cancels every turn, and any that is yet to start.
    pub(crate) fn cancel_turns(&self) {
        self.ending.cancel();
    }

    /// Ends every turn as a crash would, so that another node can carry it on: a cut reply is dropped, and a call that
    /// waits for approval stays open.
    #[cfg(feature = "serve")]
    pub(crate) fn abandon_turns(&self) {
        self.abandoned.cancel();
    }

    /// Closes sessions as they fall idle.
    pub(crate) async fn keep_tidy(&self) -> Infallible {
        loop {
            tokio::time::sleep(SWEEP.min(self.limits.idle)).await;
            for live in self.all() {
                self.close_if(live.session.id(), |live| live.idle() >= self.limits.idle).await;
            }
        }
    }

    /// Room for one more session. At the limit, the longest idle of those that nobody is viewing gives way.
    async fn place(&self) -> Result<OwnedSemaphorePermit, Fault> {
        if self.turns.is_closed() {
            return Err(Fault::Draining);
        }
        loop {
            if let Ok(place) = self.places.clone().try_acquire_owned() {
                return Ok(place);
            }
            let spare = {
                let live = self.live.lock();
                live.iter()
                    .filter(|(_, live)| live.is_spare())
                    .max_by_key(|(_, live)| live.idle())
                    .map(|(id, _)| id.clone())
            };
            self.close_if(&spare.ok_or(Fault::TooManySessions(self.limits.sessions))?, Live::is_spare).await;
        }
    }

    fn admit(&self, session: Session, rows: Rows, place: OwnedSemaphorePermit) -> Result<Arc<Live>, Fault> {
        let live = Arc::new(Live::new(session, rows, place, self.limits.absence, self.abandoned.clone())?);
        self.terms.opened(&live.session);
        self.live.lock().insert(live.session.id().clone(), live.clone());
        self.admitted.notify_waiters();
        Ok(live)
    }

    async fn close_if(&self, id: &SessionId, due: impl Fn(&Arc<Live>) -> bool) {
        let _pass = self.door.enter(id).await;
        let Some(live) = self.live.lock().get(id).filter(|live| due(live)).cloned() else { return };
        self.live.lock().remove(id);
        live.close().await;
    }
}

/// A subagent's session is no user's, and a named token sees only its own.
fn visible(info: &SessionInfo, owner: Option<&str>) -> bool {
    info.parent.is_none() && owner.is_none_or(|owner| info.owner.as_deref() == Some(owner))
}
