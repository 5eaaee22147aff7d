//! Making, opening, listing and ending sessions.

use std::sync::Arc;

use terret_core::log::{Event, ListQuery, SessionId, SessionInfo};
use terret_core::session::Session;
use terret_core::text;

use super::{Connection, stored_id};
use crate::acp;
use crate::hub::{Briefing, Live, folder};
use crate::rpc::Fault;
use crate::view::{Pickers, Start, timestamp};

/// How many sessions a page of the list holds.
const PAGE: usize = 100;
/// The longest title, in bytes.
const LONGEST_TITLE: usize = 200;

/// Takes the [`Briefing`] out of any of the four requests that carry one.
macro_rules! briefing {
    ($request:ident) => {
        Briefing::new(&$request.cwd, &$request.additional_directories, $request.mcp_servers, $request.system_prompt)
    };
}

impl Connection {
    pub(super) async fn new_session(&self, request: acp::NewSessionRequest) -> Result<acp::NewSessionResponse, Fault> {
        let (id, Pickers { modes, options }) = self.create(briefing!(request)?, None).await?;
        Ok(acp::NewSessionResponse::new(id).modes(modes).config_options(options))
    }

    pub(super) async fn fork_session(
        &self,
        request: acp::ForkSessionRequest,
    ) -> Result<acp::ForkSessionResponse, Fault> {
        let (briefing, source) = (briefing!(request)?, stored_id(&request.session_id));
        let _pass = self.order.enter(&source).await;
        let source = self.hub.open(&source, self.owner()).await?;
        let (id, Pickers { modes, options }) = self.create(briefing, Some(&source.session)).await?;
        Ok(acp::ForkSessionResponse::new(id).modes(modes).config_options(options))
    }

    pub(super) async fn load_session(
        &self,
        request: acp::LoadSessionRequest,
    ) -> Result<acp::LoadSessionResponse, Fault> {
        let Pickers { modes, options } =
            self.reopen(&request.session_id, briefing!(request)?, Start::Beginning).await?;
        Ok(acp::LoadSessionResponse::new().modes(modes).config_options(options))
    }

    pub(super) async fn resume_session(
        &self,
        request: acp::ResumeSessionRequest,
    ) -> Result<acp::ResumeSessionResponse, Fault> {
        let Pickers { modes, options } = self.reopen(&request.session_id, briefing!(request)?, Start::Now).await?;
        Ok(acp::ResumeSessionResponse::new().modes(modes).config_options(options))
    }

    pub(super) async fn close_session(&self, request: acp::CloseSessionRequest) -> acp::CloseSessionResponse {
        let id = stored_id(&request.session_id);
        self.cancel_turn(&id);
        let _pass = self.order.enter(&id).await;
        self.hub.close(&id, self.owner()).await;
        self.detach(&id).await;
        acp::CloseSessionResponse::new()
    }

    pub(super) async fn delete_session(
        &self,
        request: acp::DeleteSessionRequest,
    ) -> Result<acp::DeleteSessionResponse, Fault> {
        let id = stored_id(&request.session_id);
        self.cancel_turn(&id);
        let _pass = self.order.enter(&id).await;
        self.detach(&id).await;
        self.hub.delete(&id, self.owner()).await?;
        Ok(acp::DeleteSessionResponse::new())
    }

    pub(super) async fn list_sessions(
        &self,
        request: acp::ListSessionsRequest,
    ) -> Result<acp::ListSessionsResponse, Fault> {
        let query = ListQuery {
            cwd: request.cwd.map(|cwd| folder("cwd", &cwd)).transpose()?,
            owner: self.owner.clone(),
            after: request.cursor.as_deref().map(read_cursor).transpose()?,
            limit: Some(PAGE + 1),
        };
        let mut page = self.hub.working().await.sessions()?.store().list(&query).await?;
        let more = page.len() > PAGE;
        page.truncate(PAGE);
        let cursor = page.last().filter(|_| more).map(|last| format!("{}:{}", last.updated, last.id));
        let listed = |info: SessionInfo| {
            acp::SessionInfo::new(info.id.0, info.cwd.display().to_string())
                .title(info.title)
                .updated_at(timestamp(info.updated))
        };
        Ok(acp::ListSessionsResponse::new(page.into_iter().map(listed).collect()).next_cursor(cursor))
    }

    pub(super) async fn set_title(
        &self,
        request: acp::SetSessionTitleRequest,
    ) -> Result<acp::SetSessionTitleResponse, Fault> {
        let (id, title) = (stored_id(&request.session_id), text::headline(&request.title, LONGEST_TITLE));
        if title.is_empty() {
            return Err(Fault::params("`title` is empty"));
        }
        let _pass = self.order.enter(&id).await;
        let live = self.hub.open(&id, self.owner()).await?;
        live.session.log(Event::Title { title }).await?;
        Ok(acp::SetSessionTitleResponse::new(live.session.state(|state| state.title.clone().unwrap_or_default())))
    }

    async fn create(&self, briefing: Briefing, source: Option<&Session>) -> Result<(String, Pickers), Fault> {
        let info = SessionInfo { owner: self.owner.clone(), ..SessionInfo::new(&briefing.cwd) };
        let id = info.id.to_string();
        Ok((id, self.set_up(self.hub.create(info, source).await?, briefing, Start::Now).await?))
    }

    async fn reopen(&self, id: &acp::SessionId, briefing: Briefing, start: Start) -> Result<Pickers, Fault> {
        let id = stored_id(id);
        let _pass = self.order.enter(&id).await;
        self.set_up(self.hub.open(&id, self.owner()).await?, briefing, start).await
    }

    async fn set_up(&self, live: Arc<Live>, briefing: Briefing, start: Start) -> Result<Pickers, Fault> {
        self.attach(live.clone(), start, briefing.servers.clone()).await?;
        briefing.deliver(&live).await?;
        Ok(Pickers::of(&live.session))
    }
}

fn read_cursor(cursor: &str) -> Result<(u64, SessionId), Fault> {
    let position = cursor.split_once(':').and_then(|(updated, id)| Some((updated.parse().ok()?, SessionId(id.into()))));
    position.ok_or_else(|| Fault::params("`cursor` must be the `nextCursor` of an earlier page"))
}
