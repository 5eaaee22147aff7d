//! Starting, correcting and cancelling turns.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use terret_core::kernel::BoxError;
use terret_core::log::{Conversation, Message, SessionId, Stop};

use super::{Connection, stored_id};
use crate::acp;
use crate::rpc::Fault;
use crate::view::read_prompt;

/// The params of `_session/steering`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Steer {
    session_id: SessionId,
    prompt: Vec<acp::ContentBlock>,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
pub(super) enum Steered {
    Injected,
    StartedNewTurn,
    PromptRequired { reason: &'static str },
}

impl Connection {
    pub(super) async fn prompt(
        &self,
        request_id: &RawValue,
        request: acp::PromptRequest,
    ) -> Result<acp::PromptResponse, Fault> {
        let (id, prompt) = (stored_id(&request.session_id), read_prompt(request.prompt)?);
        let cancel = self.hub.turn_token();
        let _listed = self.list_cancellable(request_id, Some(&id), &cancel);

        let pass = self.order.enter(&id).await;
        let attachment = self.reach(&id).await?;
        let live = &attachment.live;
        live.vacant().await?;
        let _prompting = attachment.prompting.lock().await;
        live.session.recover().await?;
        if prompt.is_empty() && !live.session.state(|state| is_unfinished(&state.conversation)) {
            return Err(Fault::params("`prompt` is empty, and there is no unfinished turn to carry on"));
        }
        let _own = attachment.viewer.prompts_after(live.session.head());
        live.audience.prefer(&attachment.viewer);
        let turn = live.start(&self.hub.turns, prompt, cancel.clone())?;
        drop(pass);

        let ended = self.peer.closed().run_until_cancelled(turn).await.ok_or(Fault::Cancelled)?;
        let (outcome, head) = ended.map_err(BoxError::from)?;
        // The client may have loaded the session again meanwhile, and then that view has the turn's updates.
        let viewer = self.attachment(&id).map_or_else(|| attachment.viewer.clone(), |newest| newest.viewer.clone());
        viewer.has_seen(&id, head).await;
        Ok(acp::PromptResponse::new(match outcome? {
            Stop::EndTurn => acp::StopReason::EndTurn,
            Stop::MaxTokens => acp::StopReason::MaxTokens,
            Stop::MaxSteps | Stop::Halted => acp::StopReason::MaxTurnRequests,
            Stop::Refusal => acp::StopReason::Refusal,
            Stop::Cancelled => acp::StopReason::Cancelled,
            Stop::Failed => return Err(Fault::Other("the turn failed; the session's log says how far it got".into())),
        }))
    }

    pub(super) async fn steer(&self, request: Steer) -> Result<Steered, Fault> {
        let content = read_prompt(request.prompt)?;
        if content.is_empty() {
            return Err(Fault::params("`prompt` is empty"));
        }
        let _pass = self.order.enter(&request.session_id).await;
        let live = self.reach(&request.session_id).await?.live.clone();
        let Err(content) = live.steer(content) else { return Ok(Steered::Injected) };
        if request.meta["steering"]["idleBehavior"] == "promptRequired" {
            return Ok(Steered::PromptRequired { reason: "noRunningTurn" });
        }
        live.vacant().await?;
        live.start(&self.hub.turns, content, self.hub.turn_token())?;
        Ok(Steered::StartedNewTurn)
    }

    /// Cancels the session's turn, whichever connection started it, and this one's prompts that are yet to start.
    pub(super) fn cancel_turn(&self, id: &SessionId) {
        self.cancel_requests(|request| request.prompt_of.as_ref() == Some(id));
        if let Some(live) = self.hub.find(id, self.owner()) {
            live.cancel();
        }
    }
}

/// Whether the model has something to answer without a new prompt.
fn is_unfinished(conversation: &Conversation) -> bool {
    conversation.open_calls().next().is_some()
        || conversation.entries().last().is_some_and(|last| !matches!(*last.message, Message::Assistant { .. }))
}
