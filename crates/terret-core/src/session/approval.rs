use async_trait::async_trait;

use super::Session;
use crate::log::{Answer, Event, StoreError};
use crate::tool::{Call, Diff};

/// A request for the user's approval.
#[derive(Default)]
pub struct Question {
    /// The call in question, if it is about one.
    pub call: Option<Call>,
    /// Why approval is needed, as a sentence for the user.
    pub reason: String,
    /// What the call would change.
    pub diffs: Vec<Diff>,
    /// The rules that [`Answer::Always`] saves for the session. With none, that answer is not offered.
    pub rules: Vec<String>,
}

/// Whoever can put a question to the user. An interface provides this in a session's scope.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Asks on behalf of `session`, which may be a subagent's. The future is dropped on a cancel.
    async fn approve(&self, session: &Session, question: &Question) -> Answer;
}

/// Provided while the profile has approvals on. Without it, a row refuses what it would otherwise ask about.
pub struct ApprovalsOn;

impl Session {
    /// Asks the user, and logs both the question and the verdict.
    pub async fn ask(&self, question: Question) -> Result<Answer, StoreError> {
        let call = question.call.as_ref().map(|call| call.id().clone());
        self.log(Event::Asked { call: call.clone(), reason: question.reason.clone() }).await?;
        let answer = match self.ctx().find::<dyn Approver>() {
            Some(approver) => approver.approve(self, &question).await,
            None => Answer::Nobody,
        };
        let rules = if answer == Answer::Always { question.rules } else { Vec::new() };
        if self.parent().is_some() && !rules.is_empty() {
            self.root().log(Event::Answered { call: None, answer, rules: rules.clone() }).await?;
        }
        self.log(Event::Answered { call, answer, rules }).await?;
        Ok(answer)
    }
}

impl Answer {
    /// Whether the thing asked about may go ahead.
    pub fn allows(self) -> bool {
        matches!(self, Self::Once | Self::Always)
    }
}
