//! Changing a session's mode, model and other options.

use terret_core::seam::SessionOption;

use super::{Connection, stored_id};
use crate::acp;
use crate::rpc::Fault;
use crate::view::{MODE, Pickers};

impl Connection {
    pub(super) async fn set_mode(
        &self,
        request: acp::SetSessionModeRequest,
    ) -> Result<acp::SetSessionModeResponse, Fault> {
        self.change(&request.session_id, MODE, &request.mode_id.0).await?;
        Ok(acp::SetSessionModeResponse::new())
    }

    pub(super) async fn set_option(
        &self,
        request: acp::SetSessionConfigOptionRequest,
    ) -> Result<acp::SetSessionConfigOptionResponse, Fault> {
        let value = request.value.as_value_id().ok_or_else(|| Fault::params("`value` must be a string"))?;
        let pickers = self.change(&request.session_id, &request.config_id.0, &value.0).await?;
        Ok(acp::SetSessionConfigOptionResponse::new(pickers.options))
    }

    async fn change(&self, id: &acp::SessionId, key: &str, value: &str) -> Result<Pickers, Fault> {
        let id = stored_id(id);
        let pass = self.order.enter(&id).await;
        let attachment = self.reach(&id).await?;
        let session = &attachment.live.session;
        let options = session.ctx().all::<dyn SessionOption>();
        // An option that is not offered here still gives the best account of why not.
        let option = options.iter().find(|option| option.key() == key).ok_or_else(|| {
            let offered = options.iter().filter(|option| option.view(session).is_some()).map(|option| option.key());
            Fault::params(format!("this session has no such option; it has: {}", Vec::from_iter(offered).join(", ")))
        })?;
        let head = session.append(option.change(session, value).await.map_err(Fault::params)?).await?;
        drop(pass);
        attachment.viewer.has_seen(&id, head).await;
        Ok(Pickers::of(session))
    }
}
