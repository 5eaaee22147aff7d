use std::sync::Arc;
use std::time::Duration;

use terret_core::log::SessionId;
use terret_core::seam::Server;

use super::Connection;
use crate::hub::Live;
use crate::rpc::Fault;
use crate::view::{Feed, Start, Viewer};

/// Zed drops the updates that come just after the answer which opens a session.
const SETTLING: Duration = Duration::from_millis(50);

/// A connection's hold on one session.
pub(super) struct Attachment {
    pub(super) live: Arc<Live>,
    pub(super) viewer: Arc<Viewer>,
    /// Held from a prompt until its answer, so that two turns' updates never mix.
    pub(super) prompting: tokio::sync::Mutex<()>,
    /// Started again if the session is closed for being idle, and then used.
    servers: Vec<Server>,
}

impl Attachment {
    fn is_current(&self) -> bool {
        !self.live.closed.is_cancelled() && !self.viewer.gone.is_cancelled()
    }
}

impl Connection {
    pub(super) fn attachment(&self, id: &SessionId) -> Option<Arc<Attachment>> {
        self.attached.lock().get(id).cloned()
    }

    /// The attachment that a request about this session works through. Naming a stored session resumes it.
    pub(super) async fn reach(&self, id: &SessionId) -> Result<Arc<Attachment>, Fault> {
        let attachment = match self.attachment(id) {
            Some(attachment) if attachment.is_current() => attachment,
            earlier => {
                let servers = earlier.map(|earlier| earlier.servers.clone()).unwrap_or_default();
                let attachment = self.attach(self.hub.open(id, self.owner()).await?, Start::Now, servers).await?;
                attachment.live.connect(&attachment.servers).await;
                attachment
            }
        };
        attachment.live.touch();
        attachment.viewer.ready.cancel();
        Ok(attachment)
    }

    /// Makes this client a viewer of the session. From [`Start::Beginning`], the history is sent before this returns.
    pub(super) async fn attach(
        &self,
        live: Arc<Live>,
        start: Start,
        servers: Vec<Server>,
    ) -> Result<Arc<Attachment>, Fault> {
        let id = live.session.id().clone();
        match self.attachment(&id) {
            Some(earlier) if start == Start::Now && earlier.is_current() => return Ok(earlier),
            Some(earlier) => earlier.viewer.gone.cancel(),
            None => {}
        }
        let abilities = self.abilities()?.within(live.rows.grants);
        let viewer = Arc::new(Viewer::new(self.peer.clone(), abilities));
        let seat = live.audience.join(&live.session, viewer.clone())?;
        live.session.recover().await?;
        let mut feed = Feed::new(&live.session, live.rows.sessions()?, viewer.clone(), start);
        if start == Start::Beginning {
            feed.catch_up().await?;
        }
        let (closed, watcher) = (live.closed.clone(), viewer.clone());
        tokio::spawn(viewer.gone.clone().run_until_cancelled_owned(async move {
            let _seat = seat;
            let _ = tokio::time::timeout(SETTLING, watcher.ready.cancelled()).await;
            feed.run(&closed).await;
        }));
        let attachment = Arc::new(Attachment { live, viewer, servers, prompting: tokio::sync::Mutex::default() });
        self.attached.lock().insert(id, attachment.clone());
        Ok(attachment)
    }

    /// Stops viewing a session, once its prompt has been answered.
    pub(super) async fn detach(&self, id: &SessionId) {
        self.streams.lock().remove(id);
        let Some(attachment) = self.attached.lock().remove(id) else { return };
        let _answered = attachment.prompting.lock().await;
        attachment.viewer.gone.cancel();
    }
}
