use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use terret_core::log::{CallId, Seq, SessionId};
use terret_core::session::Session;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::cards;
use crate::acp;
use crate::hub::Grants;
use crate::rpc::Peer;

/// What a client has said that it can show or do. It is sent nothing else.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abilities {
    pub(crate) read_files: bool,
    pub(crate) write_files: bool,
    pub(crate) run_commands: bool,
    pub(crate) forms: bool,
    pub(crate) notices: bool,
    pub(crate) compaction: bool,
    pub(crate) subagents: bool,
    /// Zed's display-only terminals.
    pub(crate) terminal_output: bool,
}

impl Abilities {
    pub(crate) fn of(client: &acp::ClientCapabilities) -> Self {
        let session = client.session.as_ref();
        Self {
            read_files: client.fs.read_text_file,
            write_files: client.fs.write_text_file,
            run_commands: client.terminal,
            forms: client.elicitation.as_ref().is_some_and(|elicitation| elicitation.form.is_some()),
            notices: session.is_some_and(|session| session.notices.is_some()),
            compaction: session.is_some_and(|session| session.compaction.is_some()),
            subagents: client.subagents.is_some(),
            terminal_output: client.meta.as_ref().and_then(|meta| meta.get("terminal_output")?.as_bool()) == Some(true),
        }
    }

    /// Those that the profile lets it use.
    pub(crate) fn within(self, grants: Grants) -> Self {
        if grants.bridges { self } else { Self { read_files: false, write_files: false, run_commands: false, ..self } }
    }
}

/// One client of one session.
pub(crate) struct Viewer {
    pub(crate) peer: Arc<Peer>,
    pub(crate) can: Abilities,
    /// Fires when the client shows that it knows the session, by naming it.
    pub(crate) ready: CancellationToken,
    /// Fires when it is shown no more.
    pub(crate) gone: CancellationToken,
    /// How far it has been sent the session's log, and the log of each running subagent.
    sent: watch::Sender<HashMap<SessionId, Seq>>,
    /// The events after this one belong to a prompt that it is waiting on.
    own_after: AtomicU64,
    /// The open cards of questions that are about no call, and so get no result from the log.
    questions: Mutex<Vec<(acp::SessionId, CallId)>>,
}

/// Marks a turn as the viewer's own until it is dropped.
pub(crate) struct OwnTurn<'a>(&'a Viewer);

impl Drop for OwnTurn<'_> {
    fn drop(&mut self) {
        self.0.own_after.store(Seq::MAX, Ordering::SeqCst);
    }
}

impl Viewer {
    pub(crate) fn new(peer: Arc<Peer>, can: Abilities) -> Self {
        let (ready, gone) = (CancellationToken::new(), peer.closed().child_token());
        let (sent, questions) = Default::default();
        Self { peer, can, ready, gone, sent, questions, own_after: AtomicU64::new(Seq::MAX) }
    }

    pub(crate) fn prompts_after(&self, seq: Seq) -> OwnTurn<'_> {
        self.own_after.store(seq, Ordering::SeqCst);
        OwnTurn(self)
    }

    pub(super) fn prompted(&self, seq: Seq) -> bool {
        seq > self.own_after.load(Ordering::SeqCst)
    }

    /// Waits until every update for this log up to `seq` is queued. Says whether the client is shown the log at all.
    pub(crate) async fn has_seen(&self, id: &SessionId, seq: Seq) -> bool {
        let mut sent = self.sent.subscribe();
        let reached = sent.wait_for(|sent| sent.get(id).is_none_or(|sent| *sent >= seq));
        self.gone.run_until_cancelled(reached).await.and_then(Result::ok).is_some_and(|sent| sent.contains_key(id))
    }

    /// Waits until the client has been shown what led to a request of `session`, and gives the id that it knows that
    /// session by: the root's, unless it is following subagents.
    pub(crate) async fn catch_up_with(&self, session: &Session) -> acp::SessionId {
        let mut known = session.root();
        let lineage: Vec<_> = session.lineage().collect();
        for session in lineage.into_iter().rev() {
            if self.has_seen(session.id(), session.head()).await && self.can.subagents {
                known = session;
            }
        }
        known.id().to_string().into()
    }

    pub(crate) fn begin_question(&self, session_id: acp::SessionId, card: CallId) {
        self.questions.lock().push((session_id, card));
    }

    /// Gives each chosen card its final status, unless it has had one.
    pub(crate) fn end_questions(&self, chosen: impl Fn(&CallId) -> bool, allowed: bool) {
        for (session_id, card) in self.questions.lock().extract_if(.., |(_, card)| chosen(card)) {
            self.peer
                .notify("session/update", acp::SessionNotification::new(session_id, cards::answered(&card, allowed)));
        }
    }

    pub(super) fn mark_sent(&self, id: &SessionId, seq: Seq) {
        self.sent.send_modify(|sent| match sent.get_mut(id) {
            Some(sent) => *sent = seq,
            None => drop(sent.insert(id.clone(), seq)),
        });
    }

    pub(super) fn forget(&self, id: &SessionId) {
        self.sent.send_if_modified(|sent| sent.remove(id).is_some());
    }
}
