use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{DynTool, Intent, Traits};
use crate::kernel::Ctx;
use crate::log::{CallId, ToolCall};
use crate::seam::RedactStream;
use crate::session::{Session, Update};

/// Live output is cut down to this many bytes at once, and then to this many more each second.
const LIVE_BURST: u64 = 256 << 10;
const LIVE_RATE: u64 = 32 << 10;

/// A call, frozen: what the guards check is what runs. Clones share it.
#[derive(Clone)]
pub struct Call(Arc<Frozen>);

struct Frozen {
    request: ToolCall,
    intent: Intent,
    tool: Arc<dyn DynTool>,
    session: Session,
    cancel: CancellationToken,
    live: Mutex<Live>,
}

struct Live {
    stream: RedactStream,
    began: Instant,
    sent: u64,
    skipping: bool,
}

impl Call {
    pub(super) fn new(
        request: ToolCall,
        intent: Intent,
        tool: Arc<dyn DynTool>,
        session: Session,
        cancel: CancellationToken,
    ) -> Self {
        let live = Live { stream: RedactStream::new(session.ctx()), began: Instant::now(), sent: 0, skipping: false };
        Self(Arc::new(Frozen { request, intent, tool, session, cancel, live: Mutex::new(live) }))
    }

    /// The call's id.
    pub fn id(&self) -> &CallId {
        &self.0.request.id
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.0.request.name
    }

    /// The arguments as the model gave them. Unlike the log's copy, they are not redacted.
    pub fn arguments(&self) -> &Value {
        &self.0.request.arguments
    }

    /// What it touches.
    pub fn intent(&self) -> &Intent {
        &self.0.intent
    }

    /// What kind of thing its tool is.
    pub fn traits(&self) -> Traits {
        self.0.tool.traits()
    }

    /// The session that made it.
    pub fn session(&self) -> &Session {
        &self.0.session
    }

    /// That session's scope.
    pub fn ctx(&self) -> &Ctx {
        self.0.session.ctx()
    }

    /// Fires when the turn is cancelled.
    pub fn cancel(&self) -> &CancellationToken {
        &self.0.cancel
    }

    /// Shows the user more of the call's output while it runs. It is redacted, thinned when there is too much,
    /// and never logged.
    pub fn progress(&self, mut text: &str) {
        let mut live = self.0.live.lock();
        if live.sent > LIVE_BURST + LIVE_RATE * live.began.elapsed().as_secs() {
            live.skipping = true;
            return;
        }
        if live.skipping {
            // A gap could cut a secret in two, so both its edges move to the end of a line.
            let Some((_, rest)) = text.split_once('\n') else { return };
            (text, live.skipping, live.stream) = (rest, false, RedactStream::new(self.ctx()));
            live.stream.push("\n[... output skipped ...]\n");
        }
        live.sent += text.len() as u64;
        live.stream.push(text);
        self.show(live.stream.ready());
    }

    /// Shows what [`progress`](Self::progress) was holding back.
    pub(super) fn end_progress(&self) {
        let mut live = self.0.live.lock();
        self.show(if live.skipping { String::new() } else { live.stream.finish() });
    }

    fn show(&self, text: String) {
        if !text.is_empty() {
            let session = self.session();
            session.show(Update::Live { call: self.id().clone(), text: text.into(), after: session.head() });
        }
    }

    pub(super) fn request(&self) -> &ToolCall {
        &self.0.request
    }

    pub(super) fn tool(&self) -> &dyn DynTool {
        &*self.0.tool
    }
}
