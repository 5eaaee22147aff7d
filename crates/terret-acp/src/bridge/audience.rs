use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use terret_core::kernel::{Ctx, ServiceError};
use terret_core::seam::Interviewer;
use terret_core::session::{Approver, Session};
use tokio::sync::watch;

use super::files::Buffers;
use crate::rpc::Unanswered;
use crate::view::{Abilities, Viewer};

/// The clients that are viewing a session. They come and go, so each bridge looks here whenever it needs one.
pub(crate) struct Audience {
    /// The last one is the latest to have joined or prompted.
    viewers: watch::Sender<Vec<Arc<Viewer>>>,
    /// How long a question waits for a client to return.
    absence: Duration,
    has_forms: AtomicBool,
    has_files: AtomicBool,
}

/// Keeps a viewer in the audience until it is dropped.
pub(crate) struct Seat(Arc<Audience>, Arc<Viewer>);

impl Drop for Seat {
    fn drop(&mut self) {
        self.1.gone.cancel();
        self.0.viewers.send_modify(|viewers| viewers.retain(|viewer| !Arc::ptr_eq(viewer, &self.1)));
    }
}

impl Audience {
    /// Puts an empty audience in a session's scope, as its approver too.
    pub(crate) fn install(ctx: &Ctx, absence: Duration) -> Result<Arc<Self>, ServiceError> {
        let [has_forms, has_files] = Default::default();
        let audience = Arc::new(Self { viewers: watch::Sender::default(), absence, has_forms, has_files });
        ctx.provide(audience.clone())?;
        ctx.provide::<dyn Approver>(audience.clone())?;
        Ok(audience)
    }

    /// Adds a viewer, and any bridge that it is the first to make possible. A bridge stays when its viewers have
    /// left, so that a dropped connection does not change the model's tools.
    pub(crate) fn join(self: &Arc<Self>, session: &Session, viewer: Arc<Viewer>) -> Result<Seat, ServiceError> {
        let first = |flag: &AtomicBool| !flag.swap(true, Ordering::Relaxed);
        if viewer.can.forms && first(&self.has_forms) {
            session.ctx().provide::<dyn Interviewer>(self.clone())?;
        }
        if (viewer.can.read_files || viewer.can.write_files) && first(&self.has_files) {
            Buffers::install(session, self.clone())?;
        }
        self.viewers.send_modify(|viewers| viewers.push(viewer.clone()));
        Ok(Seat(self.clone(), viewer))
    }

    /// Makes this the viewer whose files and terminal are used.
    pub(crate) fn prefer(&self, preferred: &Arc<Viewer>) {
        self.viewers.send_modify(|viewers| viewers.sort_by_key(|viewer| Arc::ptr_eq(viewer, preferred)));
    }

    /// The preferred one of the viewers that are `able`.
    pub(super) fn one(&self, able: impl Fn(Abilities) -> bool) -> Option<Arc<Viewer>> {
        self.viewers.borrow().iter().rfind(|viewer| able(viewer.can)).cloned()
    }

    /// Asks every viewer that is `able`, and each that joins meanwhile. The first answer wins, and the other requests
    /// are withdrawn. Asking only one would not do: a client that returns may find its dead connection still here.
    pub(super) async fn poll<T, F: Future<Output = Result<T, Unanswered>>>(
        &self,
        able: impl Fn(Abilities) -> bool,
        ask: impl Fn(Arc<Viewer>) -> F,
    ) -> Result<T, Unanswered> {
        let (mut viewers, mut asked, mut asking) = (self.viewers.subscribe(), Vec::new(), FuturesUnordered::new());
        loop {
            asked.retain(|viewer: &Arc<Viewer>| !viewer.gone.is_cancelled());
            for viewer in viewers.borrow_and_update().iter().filter(|v| able(v.can) && !v.gone.is_cancelled()) {
                if !asked.iter().any(|earlier| Arc::ptr_eq(earlier, viewer)) {
                    asked.push(viewer.clone());
                    asking.push(viewer.gone.clone().run_until_cancelled_owned(ask(viewer.clone())));
                }
            }
            tokio::select! {
                Some(answer) = asking.next() => match answer {
                    Some(Ok(answer)) => return Ok(answer),
                    None | Some(Err(Unanswered::Gone)) => {}
                    Some(Err(failure)) if asking.is_empty() => return Err(failure),
                    Some(Err(_)) => {}
                },
                _ = viewers.changed() => {}
                () = tokio::time::sleep(self.absence), if asking.is_empty() => return Err(Unanswered::Gone),
            }
        }
    }
}
