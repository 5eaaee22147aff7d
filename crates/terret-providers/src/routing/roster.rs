use std::collections::BTreeMap;
use std::sync::Arc;

use terret_core::kernel::{Finding, Hint, Host};
use terret_core::model::{Failure, ModelError};

use super::provider::{BadHeader, Provider};
use crate::config::{BaseUrl, ModelSettings, ProviderConfig, catalog};
use crate::keys::{LoginFile, MAIN_KEY};

/// The provider of a base URL that comes without one.
pub(super) const ANY_SERVER: &str = "openai_compat";

/// Every provider that a profile can use, in order of preference, and the models that it names.
pub(crate) struct Roster {
    pub(super) settings: ModelSettings,
    pub(super) providers: Vec<Arc<Provider>>,
}

/// A model, by name.
#[derive(Default)]
pub(super) struct Target {
    pub provider: String,
    /// None for the provider's default.
    pub model: Option<String>,
    /// Where the session, and not the profile, says that the provider is.
    pub url: Option<BaseUrl>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RosterError {
    #[error("the provider catalog is damaged: {0}")]
    Catalog(#[from] serde_yaml::Error),
    #[error(transparent)]
    Header(#[from] BadHeader),
    #[error("providers.{0} needs a `base_url`, as it is not in the catalog{1}")]
    NoUrl(String, Hint),
    #[error("providers.{0}: a slash ends a provider's name in `provider/model`, so rename it")]
    Slash(String),
}

impl Roster {
    pub(crate) fn new(settings: ModelSettings, mut own: BTreeMap<String, ProviderConfig>) -> Result<Self, RosterError> {
        let catalog = catalog()?;
        let catalogued = |name: &str| catalog.iter().any(|(known, _)| known == name);
        if let Some(url) = &settings.base_url {
            let named = settings.main.as_ref().and_then(|main| main.split_once('/')).map(|(provider, _)| provider);
            let main = named.filter(|name| catalogued(name) || own.contains_key(*name)).unwrap_or(ANY_SERVER);
            own.entry(main.into()).or_default().base_url = Some(url.clone());
        }
        let mut providers = Vec::new();
        for (name, config) in own.extract_if(.., |name, _| !catalogued(name)) {
            if name.contains('/') {
                return Err(RosterError::Slash(name));
            }
            if config.base_url.is_none() {
                let hint = Hint::new(&name, catalog.iter().map(|(known, _)| known));
                return Err(RosterError::NoUrl(name, hint));
            }
            providers.push(Arc::new(Provider::new(name, Some(config), ProviderConfig::default())?));
        }
        for (name, usual) in catalog {
            let config = own.remove(&name);
            providers.push(Arc::new(Provider::new(name, config, usual)?));
        }
        Ok(Self { settings, providers })
    }

    pub(super) fn provider(&self, name: &str) -> Result<&Arc<Provider>, ModelError> {
        self.providers.iter().find(|provider| provider.name == name).ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> ModelError {
        let hint = Hint::new(name, self.providers.iter().map(|provider| &provider.name));
        ModelError::new(Failure::BadRequest, format!("there is no provider named `{name}`{hint}"))
    }

    /// The profile's main model. `added` names the providers that other crates have added.
    pub(super) fn main(&self, host: &Host, added: &[String]) -> Result<Target, ModelError> {
        let name = self.settings.main.as_deref().unwrap_or_default();
        self.qualified(name, added).map_or_else(|| self.unqualified(name, self.preferred(host)), Ok)
    }

    /// Whether the main key is this provider's. It is not for one that is main only because a key of its own happens to
    /// be set: nothing says that the main key was meant for it.
    pub(super) fn has_main_key(&self, provider: &Provider, host: &Host, added: &[String]) -> bool {
        let named = self.settings.main.as_deref().is_some_and(|name| self.qualified(name, added).is_some());
        (named || provider.in_profile) && self.main(host, added).is_ok_and(|main| main.provider == provider.name)
    }

    /// The model that is named for another role. Without a provider, it is one of the main provider's.
    pub(super) fn target(&self, name: &str, host: &Host, added: &[String]) -> Result<Target, ModelError> {
        let of_main = || self.unqualified(name, self.provider(&self.main(host, added)?.provider));
        self.qualified(name, added).map_or_else(of_main, Ok)
    }

    /// Reads `provider/model`, `provider/` or `provider`, if there is such a provider.
    pub(super) fn qualified(&self, name: &str, added: &[String]) -> Option<Target> {
        let (provider, model) = name.split_once('/').unwrap_or((name, ""));
        let mut known = self.providers.iter().map(|provider| &provider.name).chain(added);
        known.any(|known| known == provider).then(|| Target::new(provider, model))
    }

    fn unqualified(&self, name: &str, provider: Result<&Arc<Provider>, ModelError>) -> Result<Target, ModelError> {
        match name.split_once('/') {
            Some((prefix, model)) if model.is_empty() || !provider.as_ref().is_ok_and(|p| p.has_nested_ids()) => {
                Err(self.unknown(prefix))
            }
            _ => Ok(Target::new(&provider?.name, name)),
        }
    }

    /// The provider to use when none is named.
    fn preferred(&self, host: &Host) -> Result<&Arc<Provider>, ModelError> {
        if self.settings.base_url.is_some() {
            return self.provider(ANY_SERVER);
        }
        let logins = LoginFile::read(host);
        if let Some(provider) = self.providers.iter().find(|provider| provider.has_key(host, logins.as_ref().ok())) {
            return Ok(provider);
        }
        logins?;
        let message = match host.var(MAIN_KEY) {
            Some(_) => format!("{MAIN_KEY} is set, but not whose it is: set TERRET_PROVIDER or TERRET_BASE_URL too"),
            None => format!(
                "No model has a key. Run `trt login`, or set one of {}. \
                 For a local server, set TERRET_BASE_URL, or TERRET_PROVIDER to a name such as ollama.",
                self.wanted_variables(host).join(", ")
            ),
        };
        Err(ModelError::new(Failure::Auth, message))
    }

    /// The unset variables that would each make a provider usable.
    fn wanted_variables(&self, host: &Host) -> Vec<&str> {
        let wanting = self.providers.iter().filter(|p| p.key.required && !matches!(p.key_source(host), Ok(Some(_))));
        wanting.filter_map(|provider| provider.key.variable.as_deref()).collect()
    }

    /// Tells the host of every key that can be seen without running anything.
    pub(crate) fn keep_secrets(&self, host: &Host) {
        host.var(MAIN_KEY).inspect(|key| host.keep_secret(key));
        self.providers.iter().for_each(|provider| provider.keep_secrets(host));
        // Reading it is enough. If it is damaged, that is said when a key is wanted from it.
        drop(LoginFile::read(host));
    }

    pub(crate) fn diagnose(&self, host: &Host) -> Vec<Finding> {
        let main = self.describe_main(host).map_or_else(|error| Finding::Unavailable(error.message), Finding::Ready);
        let keys = self.providers.iter().filter(|provider| provider.base_url.is_some()).filter_map(|provider| {
            let source = provider.key_source(host).ok()??;
            Some(Finding::Ready(format!("{} has a key from {source}", provider.name)))
        });
        [main].into_iter().chain(keys).collect()
    }

    fn describe_main(&self, host: &Host) -> Result<String, ModelError> {
        let main = self.main(host, &[])?;
        let provider = self.provider(&main.provider)?;
        let model = main.model.as_ref().or(provider.default_model.as_ref()).map_or("(its first model)", String::as_str);
        let source = provider.checked_key_source(host, self.has_main_key(provider, host, &[]))?;
        let key = source.map_or("no key".into(), |s| format!("the key from {s}"));
        Ok(format!("the main model is {}/{model} at {}, with {key}", provider.name, provider.url()?))
    }
}

impl Target {
    fn new(provider: &str, model: &str) -> Self {
        Self { provider: provider.into(), model: (!model.is_empty()).then(|| model.into()), url: None }
    }
}
