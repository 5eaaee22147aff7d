//! Open questions, as `elicitation/create`.

use std::sync::Arc;

use async_trait::async_trait;
use terret_core::kernel::BoxError;
use terret_core::seam::Interviewer;
use terret_core::tool::Call;

use super::Audience;
use crate::acp::{self, ElicitationAction, ElicitationContentValue, StringPropertySchema};
use crate::view::{Viewer, redacting, wire_id};

const ANSWER: &str = "answer";
const OTHER: &str = "other";

#[async_trait]
impl Interviewer for Audience {
    async fn interview(&self, call: &Call, question: &str, choices: &[String]) -> Result<Option<String>, BoxError> {
        let redact = redacting(call.ctx());
        let (message, form) = (redact(question), form(choices.iter().map(|choice| redact(choice).into()).collect()));
        let ask = async |viewer: Arc<Viewer>| {
            let scope = acp::ElicitationSessionScope::new(viewer.catch_up_with(call.session()).await);
            let mode = acp::ElicitationFormMode::new(scope.tool_call_id(wire_id(call.id())), form.clone());
            viewer.peer.request("elicitation/create", acp::CreateElicitationRequest::new(mode, &*message)).await
        };
        let response: acp::CreateElicitationResponse = self.poll(|can| can.forms, ask).await?;
        let ElicitationAction::Accept(accepted) = response.action else { return Ok(None) };
        let fields = accepted.content.unwrap_or_default();
        let filled = [ANSWER, OTHER].into_iter().filter_map(|field| match fields.get(field)? {
            ElicitationContentValue::String(text) if !text.trim().is_empty() => Some(text.clone()),
            _ => None,
        });
        Ok(filled.reduce(|choice, words| format!("{choice}\n{words}")))
    }
}

/// Choices are suggestions, so beside them there is room for the user's own words.
fn form(choices: Vec<String>) -> acp::ElicitationSchema {
    let (form, answer) = (acp::ElicitationSchema::new(), StringPropertySchema::new().title("Answer"));
    if choices.is_empty() {
        return form.property(ANSWER, answer, true);
    }
    let other = StringPropertySchema::new().title("Or in your own words");
    form.property(ANSWER, answer.enum_values(choices), false).property(OTHER, other, false)
}
