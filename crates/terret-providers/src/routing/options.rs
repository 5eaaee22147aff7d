//! The settings that change one session's model.

use std::sync::Arc;

use async_trait::async_trait;
use terret_core::kernel::{BoxError, Hint};
use terret_core::log::Event;
use terret_core::model::BaseUrlAllowed;
use terret_core::seam::{Choice, OptionView, SessionOption};
use terret_core::{Ctx, Session};

use super::{Providers, added};
use crate::config::{BaseUrl, Effort};
use crate::keys::LoginFile;

pub(super) const PROVIDER: &str = "provider";
pub(super) const MODEL: &str = "model";
pub(super) const EFFORT: &str = "effort";
pub(super) const BASE_URL: &str = "baseUrl";

/// The value that leaves the choice to the profile, or to the provider.
const DEFAULT: &str = "default";

#[derive(Debug, thiserror::Error)]
enum Refused {
    #[error("there is no {0} named `{1}`{2}")]
    Unknown(&'static str, String, Hint),
    #[error("this profile does not let a session change its base URL; set `allow_base_url: true` in the `acp` row")]
    BaseUrl,
    #[error("a session's base URL is logged, so it cannot have a password; add the server to `settings.providers`")]
    Password,
}

pub(crate) fn offer_options(ctx: &Ctx, providers: &Arc<Providers>) {
    ctx.add::<dyn SessionOption>(Arc::new(ProviderOption(providers.clone())));
    ctx.add::<dyn SessionOption>(Arc::new(ModelOption(providers.clone())));
    ctx.add::<dyn SessionOption>(Arc::new(EffortOption(providers.clone())));
    ctx.add::<dyn SessionOption>(Arc::new(BaseUrlOption(providers.clone())));
}

struct ProviderOption(Arc<Providers>);

#[async_trait]
impl SessionOption for ProviderOption {
    fn key(&self) -> &str {
        PROVIDER
    }

    fn view(&self, session: &Session) -> Option<OptionView> {
        let current = self.0.main_target(session).ok().map(|target| target.provider);
        Some(view("Provider", current, self.names(session)))
    }

    async fn change(&self, session: &Session, value: &str) -> Result<Vec<Event>, BoxError> {
        let (names, value) = (self.names(session), chosen(value));
        if let Some(unknown) = value.filter(|value| !names.iter().any(|name| name == value)) {
            return Err(Refused::Unknown("provider", unknown.into(), Hint::new(unknown, names)).into());
        }
        let same = self.0.main_target(session).is_ok_and(|target| Some(&*target.provider) == value);
        Ok([set(PROVIDER, value)].into_iter().chain((!same).then(|| set(MODEL, None))).collect())
    }
}

impl ProviderOption {
    fn names(&self, session: &Session) -> Vec<String> {
        self.0.roster.providers.iter().map(|provider| provider.name.clone()).chain(added(session.ctx())).collect()
    }
}

struct ModelOption(Arc<Providers>);

#[async_trait]
impl SessionOption for ModelOption {
    fn key(&self) -> &str {
        MODEL
    }

    fn view(&self, session: &Session) -> Option<OptionView> {
        let Ok(target) = self.0.main_target(session) else { return Some(view("Model", session.setting(MODEL), [])) };
        let known = self.0.endpoint_in(session, &target).map(|endpoint| endpoint.known_models()).unwrap_or_default();
        let profile = self.0.roster.main(self.0.ctx.host(), &added(session.ctx())).ok();
        let usual = profile.filter(|usual| usual.provider == target.provider).and_then(|usual| usual.model);
        let current = target.model.or_else(|| known.first().cloned());
        Some(view("Model", current, usual.filter(|usual| !known.contains(usual)).into_iter().chain(known)))
    }

    async fn change(&self, session: &Session, value: &str) -> Result<Vec<Event>, BoxError> {
        let named = self.0.roster.qualified(value.trim(), &added(session.ctx()));
        Ok(match named.filter(|named| self.means_provider(session, value.trim(), &named.provider)) {
            Some(named) => vec![set(PROVIDER, Some(&named.provider)), set(MODEL, named.model.as_deref())],
            // An id means nothing without its provider, and the profile's may change before the session is resumed.
            None => {
                let provider = self.0.main_target(session).ok().map(|target| set(PROVIDER, Some(&target.provider)));
                provider.into_iter().chain([set(MODEL, chosen(value))]).collect()
            }
        })
    }
}

impl ModelOption {
    /// Whether `id`, which begins with a provider's name, means that provider. On a gateway it may be just an id.
    fn means_provider(&self, session: &Session, id: &str, name: &str) -> bool {
        let target = self.0.main_target(session);
        let Ok(current) = target.and_then(|target| self.0.endpoint_in(session, &target)) else { return true };
        if current.known_models().iter().any(|known| known == id) {
            return false;
        }
        let host = self.0.ctx.host();
        let ready = self
            .0
            .roster
            .provider(name)
            .map_or(true, |named| named.in_profile || named.has_key(host, LoginFile::read(host).ok().as_ref()));
        let current = &current.provider;
        current.name == name || !current.has_nested_ids() || current.default_model.is_none() && ready
    }
}

struct EffortOption(Arc<Providers>);

#[async_trait]
impl SessionOption for EffortOption {
    fn key(&self) -> &str {
        EFFORT
    }

    fn view(&self, session: &Session) -> Option<OptionView> {
        let current = self.0.effort(session).map(|effort| effort.name().into());
        Some(view("Reasoning effort", current, [DEFAULT].into_iter().chain(Effort::NAMES).map(String::from)))
    }

    async fn change(&self, _: &Session, value: &str) -> Result<Vec<Event>, BoxError> {
        if value != DEFAULT && Effort::named(value).is_none() {
            return Err(Refused::Unknown("effort", value.into(), Hint::new(value, Effort::NAMES)).into());
        }
        Ok(vec![set(EFFORT, Some(value))])
    }
}

struct BaseUrlOption(Arc<Providers>);

#[async_trait]
impl SessionOption for BaseUrlOption {
    fn key(&self) -> &str {
        BASE_URL
    }

    fn view(&self, session: &Session) -> Option<OptionView> {
        session.ctx().find::<BaseUrlAllowed>()?;
        let usual = self.usual(session);
        let current = super::session_url(session).map(|url| url.to_string()).or_else(|| usual.clone());
        Some(view("Base URL", current, usual))
    }

    async fn change(&self, session: &Session, value: &str) -> Result<Vec<Event>, BoxError> {
        session.ctx().find::<BaseUrlAllowed>().ok_or(Refused::BaseUrl)?;
        let value = chosen(value).filter(|value| Some(*value) != self.usual(session).as_deref());
        if value.map(|url| BaseUrl::try_from(url.to_owned())).transpose()?.is_some_and(|url| url.password().is_some()) {
            return Err(Refused::Password.into());
        }
        Ok(vec![set(BASE_URL, value)])
    }
}

impl BaseUrlOption {
    /// Where the profile has the session's provider.
    fn usual(&self, session: &Session) -> Option<String> {
        let provider = self.0.roster.provider(&self.0.main_target(session).ok()?.provider).ok()?;
        provider.base_url.as_ref().map(BaseUrl::to_string)
    }
}

fn chosen(value: &str) -> Option<&str> {
    Some(value.trim()).filter(|value| !matches!(*value, "" | DEFAULT))
}

fn set(key: &str, value: Option<&str>) -> Event {
    Event::Setting { key: key.into(), value: value.map(Into::into) }
}

fn view(name: &str, current: Option<String>, values: impl IntoIterator<Item = String>) -> OptionView {
    let current = current.unwrap_or_else(|| DEFAULT.into());
    let mut values: Vec<_> = values.into_iter().collect();
    if !values.contains(&current) {
        values.insert(0, current.clone());
    }
    let choices = values.into_iter().map(|value| Choice { name: value.clone(), value, description: None }).collect();
    OptionView { name: name.into(), current, choices }
}
