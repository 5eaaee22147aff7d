//! Which provider and model a session means.

mod accounts;
mod options;
mod provider;
mod roster;

use std::collections::HashMap;
use std::sync::Arc;

pub use accounts::{ModelSummary, ProviderSummary};
use async_trait::async_trait;
pub(crate) use options::offer_options;
use options::{BASE_URL, EFFORT, MODEL, PROVIDER};
use parking_lot::Mutex;
pub(crate) use provider::{Provider, Timeouts};
pub(crate) use roster::Roster;
use roster::Target;
use terret_core::model::{self, BaseUrlAllowed, Model, ModelError, Models, Role};
use terret_core::{Ctx, Session};

use crate::config::{BaseUrl, Effort};
use crate::remote::{Endpoint, RemoteModel};

/// The service behind `trt models`, `trt login` and `trt logout`, and the row's [`Models`].
pub struct Providers {
    ctx: Ctx,
    roster: Roster,
    endpoints: Endpoints,
}

/// The endpoints in use, by provider and URL. Each keeps its connections and what it has learned.
#[derive(Default)]
struct Endpoints(Mutex<HashMap<(String, BaseUrl), Arc<Endpoint>>>);

impl Providers {
    pub(crate) fn new(ctx: &Ctx, roster: Roster) -> Self {
        Self { ctx: ctx.clone(), roster, endpoints: Endpoints::default() }
    }

    /// The model that the profile names for the session's own work, as changed by the session's settings.
    fn main_target(&self, session: &Session) -> Result<Target, ModelError> {
        let usual = self.roster.main(self.ctx.host(), &added(session.ctx()));
        let mut target = match session.setting(PROVIDER) {
            Some(provider) if !usual.as_ref().is_ok_and(|usual| usual.provider == provider) => {
                Target { provider, ..Target::default() }
            }
            _ => match (usual, session_url(session)) {
                (Err(_), Some(_)) => Target { provider: roster::ANY_SERVER.into(), ..Target::default() },
                (usual, _) => usual?,
            },
        };
        target.model = session.setting(MODEL).or(target.model);
        target.url = session_url(session);
        Ok(target)
    }

    fn target(&self, session: &Session, role: Role) -> Result<Target, ModelError> {
        let role = if role == Role::Main && session.parent().is_some() { Role::Subagent } else { role };
        match self.roster.settings.named_for(role) {
            Some(name) => self.roster.target(name, self.ctx.host(), &added(session.ctx())),
            None => self.main_target(session),
        }
    }

    /// The provider at the URL that the profile gives it.
    fn endpoint(&self, name: &str) -> Result<Arc<Endpoint>, ModelError> {
        let provider = self.roster.provider(name)?;
        Ok(self.open(&self.endpoints, provider, provider.url()?))
    }

    /// A URL of the session's own is forgotten with the session.
    fn endpoint_in(&self, session: &Session, target: &Target) -> Result<Arc<Endpoint>, ModelError> {
        let Some(url) = &target.url else { return self.endpoint(&target.provider) };
        Ok(self.open(&session.root().ctx().local(), self.roster.provider(&target.provider)?, url))
    }

    fn open(&self, endpoints: &Endpoints, provider: &Arc<Provider>, url: &BaseUrl) -> Arc<Endpoint> {
        let open = || {
            let is_main = self.roster.has_main_key(provider, self.ctx.host(), &added(&self.ctx));
            Arc::new(Endpoint::new(&self.ctx, provider.clone(), url.clone(), is_main))
        };
        endpoints.0.lock().entry((provider.name.clone(), url.clone())).or_insert_with(open).clone()
    }

    fn effort(&self, session: &Session) -> Option<Effort> {
        session.setting(EFFORT).map_or(self.roster.settings.effort, |name| Effort::named(&name))
    }
}

#[async_trait]
impl Models for Providers {
    async fn resolve(&self, session: &Session, role: Role) -> Result<Arc<dyn Model>, ModelError> {
        let target = self.target(session, role)?;
        let others = session.ctx().all::<dyn model::Provider>();
        if let Some(provider) = others.iter().find(|provider| provider.name() == target.provider) {
            return provider.model(&target.model.unwrap_or_default()).await;
        }
        let endpoint = self.endpoint_in(session, &target)?;
        endpoint.key_source()?;
        let name = match target.model {
            Some(name) => name,
            None => endpoint.default_model().await?,
        };
        let aside = matches!(role, Role::Titler | Role::Compactor);
        Ok(Arc::new(RemoteModel::new(endpoint, name, self.effort(session).filter(|_| !aside), aside)))
    }

    async fn authenticate(&self) -> Result<(), ModelError> {
        let added = added(&self.ctx);
        let main = self.roster.main(self.ctx.host(), &added)?;
        if !added.contains(&main.provider) {
            self.endpoint(&main.provider)?.key().await?;
        }
        Ok(())
    }

    async fn logout(&self) -> Result<(), ModelError> {
        self.forget_keys(None)?;
        Ok(())
    }
}

/// The names of the providers that other crates have added.
fn added(ctx: &Ctx) -> Vec<String> {
    ctx.all::<dyn model::Provider>().iter().map(|provider| provider.name().to_owned()).collect()
}

fn session_url(session: &Session) -> Option<BaseUrl> {
    session.ctx().find::<BaseUrlAllowed>().and(session.setting(BASE_URL))?.try_into().ok()
}
