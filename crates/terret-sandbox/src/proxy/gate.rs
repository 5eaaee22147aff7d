//! Decides which hosts a session's commands may reach.

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use terret_core::Session;
use terret_core::log::{Answer, Event};
use terret_core::session::{ApprovalsOn, Question};
use tokio::net::lookup_host;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Hosts, PATIENCE};
use crate::enclosure::Notes;

pub(crate) struct Gate {
    pub(super) hosts: Arc<Hosts>,
    pub(super) notes: Arc<Notes>,
    session: Session,
    /// The user's answers about the present command.
    answers: parking_lot::Mutex<HashMap<String, bool>>,
    /// Held during a question, so that many connections to one host make one.
    asking: tokio::sync::Mutex<()>,
    withdrawn: Notify,
}

impl Gate {
    pub(crate) fn new(hosts: Arc<Hosts>, session: Session, notes: Arc<Notes>) -> Self {
        Self {
            hosts,
            notes,
            session,
            answers: Default::default(),
            asking: Default::default(),
            withdrawn: Notify::new(),
        }
    }

    /// A new command begins, so "once" is over.
    pub(crate) fn forget_answers(&self) {
        self.answers.lock().clear();
    }

    /// The turn has ended, so an open question counts as rejected.
    pub(crate) fn withdraw_question(&self) {
        self.withdrawn.notify_waiters();
    }

    /// The outcome of looking up a host that may be reached, or the refusal. A refused name is never looked up, as
    /// that would itself carry data out.
    pub(super) async fn admit(&self, host: &str, port: u16) -> Result<io::Result<Vec<SocketAddr>>, String> {
        let approved = !self.hosts.matches(host);
        if approved && !self.approves(host).await {
            let remedy = "The user can add it to `allow_hosts` in the `sandbox` row of the profile.";
            return Err(self.notes.tell(format!("The sandbox blocked a connection to {host}. {remedy}")));
        }
        let found: Vec<_> = match timeout(PATIENCE, lookup_host((host, port))).await.map_err(io::Error::from).flatten()
        {
            Ok(found) => found.collect(),
            Err(error) => return Ok(Err(error)),
        };
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|it| self.hosts.reaches(host, it.ip(), approved));
        match refused.first().map(SocketAddr::ip) {
            Some(address) if allowed.is_empty() => Err(self.notes.tell(format!(
                "The sandbox blocked a connection to {host}, as {address} is not a public address. The user can add \
                 that address itself to `allow_hosts` in the `sandbox` row of the profile."
            ))),
            _ => Ok(Ok(allowed)),
        }
    }

    async fn approves(&self, host: &str) -> bool {
        if self.session.ctx().find::<ApprovalsOn>().is_none() {
            return false;
        }
        let rule = format!("allow_hosts: {host}");
        let known = || match self.session.state(|state| state.rules.contains(&rule)) {
            true => Some(true),
            false => self.answers.lock().get(host).copied(),
        };
        if let Some(answer) = known() {
            return answer;
        }
        let _alone = self.asking.lock().await;
        if let Some(answer) = known() {
            return answer;
        }
        let withdrawn = self.withdrawn.notified();
        // Between turns, nobody expects a question.
        if self.session.state(|state| state.open_turn.is_none()) {
            return false;
        }
        let reason = format!("A command in the sandbox wants to connect to {host}.");
        let question = Question { reason, rules: vec![rule], ..Question::default() };
        let answer = tokio::select! {
            answer = self.session.ask(question) => answer.ok(),
            () = withdrawn => None,
        };
        if answer.is_none() {
            let _ = self.session.log(Event::Answered { call: None, answer: Answer::Reject, rules: Vec::new() }).await;
        }
        let allowed = answer.is_some_and(Answer::allows);
        self.answers.lock().insert(host.into(), allowed);
        allowed
    }
}
