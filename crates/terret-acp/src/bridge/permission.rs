//! Approvals, as `session/request_permission`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use terret_core::log::{Answer, CallId};
use terret_core::session::{Approver, Question, Session};

use super::Audience;
use crate::acp::{self, PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome as Outcome};
use crate::rpc::Unanswered;
use crate::view::{Viewer, map_strings, proposal, redacting};

const ONCE: &str = "allow_once";
const ALWAYS: &str = "allow_always";
const REJECT: &str = "reject_once";

/// A client that cancels a turn may answer its open requests first. The cancel is given this long to follow, so that
/// the model is not asked what to do about a refusal.
const CANCEL_FOLLOWS: Duration = Duration::from_millis(250);

#[async_trait]
impl Approver for Audience {
    async fn approve(&self, session: &Session, question: &Question) -> Answer {
        match self.poll(|_| true, |viewer| ask(viewer, session, question)).await {
            Ok(answer) => answer,
            Err(error) => {
                tracing::warn!(%error, "a request for approval was not answered");
                Answer::Nobody
            }
        }
    }
}

async fn ask(viewer: Arc<Viewer>, session: &Session, question: &Question) -> Result<Answer, Unanswered> {
    // The call's own card must come first, or it would replace the one that asks.
    let session_id = viewer.catch_up_with(session).await;
    let call = question.call.as_ref().map(|call| call.id().clone());
    let id = call.unwrap_or_else(|| CallId(format!("question_{}_{}", session.id(), session.head())));
    let always = format!("Always allow {} in this session", question.rules.join(", "));
    let options = [
        Some(PermissionOption::new(ONCE, "Allow", Kind::AllowOnce)),
        (!question.rules.is_empty()).then(|| PermissionOption::new(ALWAYS, always, Kind::AllowAlways)),
        Some(PermissionOption::new(REJECT, "Reject", Kind::RejectOnce)),
    ];
    let card = proposal(question, &id, viewer.can);
    let mut request =
        json!(acp::RequestPermissionRequest::new(session_id.clone(), card, options.into_iter().flatten().collect()));
    map_strings(&mut request, &redacting(session.ctx()));

    let mut lone = question.call.is_none().then(|| {
        viewer.begin_question(session_id, id.clone());
        LoneCard { viewer: &viewer, id, allowed: false }
    });
    let response: acp::RequestPermissionResponse = viewer.peer.request("session/request_permission", request).await?;
    let answer = match response.outcome {
        Outcome::Selected(selected) => match &*selected.option_id.0 {
            ONCE => Answer::Once,
            ALWAYS if !question.rules.is_empty() => Answer::Always,
            _ => Answer::Reject,
        },
        _ => {
            tokio::time::sleep(CANCEL_FOLLOWS).await;
            Answer::Reject
        }
    };
    if let Some(card) = &mut lone {
        card.allowed = answer.allows();
    }
    Ok(answer)
}

/// The card of a question that is about no call. It ends when this is dropped, or its turn is cancelled.
struct LoneCard<'a> {
    viewer: &'a Viewer,
    id: CallId,
    allowed: bool,
}

impl Drop for LoneCard<'_> {
    fn drop(&mut self) {
        self.viewer.end_questions(|card| *card == self.id, self.allowed);
    }
}
