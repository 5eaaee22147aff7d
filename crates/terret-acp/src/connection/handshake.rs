//! `initialize`, and signing in and out.

use agent_client_protocol_schema::ProtocolVersion;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use terret_core::model::{Failure, ModelError, Models};

use super::Connection;
use crate::acp;
use crate::rpc::Fault;
use crate::view::{Abilities, meta};

const API_KEY: &str = "api-key";

/// The params of `initialize`. Whatever version is asked for, the answer is 1.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialize {
    #[serde(rename = "protocolVersion")]
    _version: IgnoredAny,
    client_capabilities: Option<acp::ClientCapabilities>,
}

impl Connection {
    pub(super) fn initialize(&self, request: Initialize) -> acp::InitializeResponse {
        let client = request.client_capabilities.unwrap_or_default();
        *self.abilities.lock() = Some(Abilities::of(&client));
        let grants = self.hub.newest().grants;

        let key = acp::AuthMethodAgent::new(API_KEY, "API key").description(
            "Uses the key in TERRET_API_KEY or the provider's own variable, or one that `trt login` stored",
        );
        let login = acp::AuthMethodTerminal::new("login", "Log in")
            .description("Stores a provider's API key on this machine")
            .args(vec!["--login".into()]);
        let login = (grants.login && client.auth.terminal).then_some(acp::AuthMethod::Terminal(login));
        let auth = acp::AgentAuthCapabilities::new()
            .status(acp::AuthStatusCapabilities::new())
            .logout(grants.login.then(acp::LogoutCapabilities::new));
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .fork(acp::SessionForkCapabilities::new())
            .close(acp::SessionCloseCapabilities::new())
            .delete(acp::SessionDeleteCapabilities::new())
            .title(acp::SessionTitleCapabilities::new())
            .system_prompt(acp::SessionSystemPromptCapabilities::new())
            .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(grants.servers))
            .session_capabilities(sessions)
            .auth(auth);
        acp::InitializeResponse::new(ProtocolVersion::V1)
            .agent_info(acp::Implementation::new("terret", env!("CARGO_PKG_VERSION")).title("Terret"))
            .agent_capabilities(capabilities)
            .auth_methods([acp::AuthMethod::Agent(key)].into_iter().chain(login).collect())
            .meta(meta([("steering", json!({ "supported": true })), ("terret", json!({ "events": true }))]))
    }

    pub(super) async fn authenticate(
        &self,
        request: acp::AuthenticateRequest,
    ) -> Result<acp::AuthenticateResponse, Fault> {
        // Some clients name the terminal method here once it has run, and for that too the key is the proof.
        if !matches!(&*request.method_id.0, API_KEY | "login") {
            return Err(Fault::params(format!("`methodId` must be `{API_KEY}`")));
        }
        self.check_key().await?;
        Ok(acp::AuthenticateResponse::new())
    }

    pub(super) async fn auth_status(&self) -> acp::AuthStatusResponse {
        acp::AuthStatusResponse::new(match self.check_key().await {
            Ok(()) => acp::AuthState::Authenticated,
            Err(Fault::Model(ModelError { failure: Failure::Auth, .. })) => acp::AuthState::Unauthenticated,
            Err(_) => acp::AuthState::Unknown,
        })
    }

    pub(super) async fn logout(&self) -> Result<acp::LogoutResponse, Fault> {
        let rows = self.hub.working().await;
        if !rows.grants.login {
            return Err(Fault::UnknownMethod);
        }
        rows.ctx().get::<dyn Models>()?.logout().await?;
        Ok(acp::LogoutResponse::new())
    }

    async fn check_key(&self) -> Result<(), Fault> {
        let models = self.hub.working().await.ctx().get::<dyn Models>()?;
        Ok(models.authenticate().await?)
    }
}
