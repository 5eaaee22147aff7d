//! Listing models and storing keys.

use std::path::PathBuf;

use futures::future::join_all;
use serde::Serialize;
use terret_core::model::{ModelError, Role};

use super::{Providers, added};
use crate::config::Price;
use crate::keys::{KeyError, LoginFile};

/// A provider, and the models that it has.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ProviderSummary {
    /// The first half of `provider/model`.
    pub name: String,
    /// Why it cannot be used, or why its models could not be listed.
    pub problem: Option<String>,
    /// Its models. There are none if it cannot be used.
    pub models: Vec<ModelSummary>,
}

/// What is known of a model.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ModelSummary {
    /// `provider/model`.
    pub id: String,
    /// Whether it is the profile's main model.
    pub main: bool,
    /// The context window in tokens, if it is known.
    pub window: Option<u64>,
    /// The price, if it is known.
    pub price: Option<Price>,
}

impl Providers {
    /// Every provider's name, in order of preference.
    pub fn names(&self) -> Vec<&str> {
        self.roster.providers.iter().map(|provider| provider.name.as_str()).collect()
    }

    /// The name of the main model's provider, if the profile or a key settles it.
    pub fn main_provider(&self) -> Option<String> {
        self.roster.main(self.ctx.host(), &added(&self.ctx)).ok().map(|main| main.provider)
    }

    /// Every provider, with its models. Only those that the profile uses are asked for a fresh listing: a key in the
    /// environment may be meant for a gateway, and is not sent elsewhere unasked.
    pub async fn summaries(&self) -> Vec<ProviderSummary> {
        let roles = [Role::Titler, Role::Compactor, Role::Subagent, Role::Fallback];
        let named = roles.iter().filter_map(|role| self.roster.qualified(self.roster.settings.named_for(*role)?, &[]));
        let used: Vec<_> = named.map(|target| target.provider).chain(self.main_provider()).collect();
        let providers = self.roster.providers.iter();
        join_all(providers.map(|p| self.summarise(&p.name, p.in_profile || used.contains(&p.name)))).await
    }

    /// One provider, with a fresh listing of its models.
    pub async fn summary(&self, provider: &str) -> Result<ProviderSummary, ModelError> {
        Ok(self.summarise(&self.roster.provider(provider)?.name, true).await)
    }

    async fn summarise(&self, name: &str, ask: bool) -> ProviderSummary {
        let summary = |problem, models| ProviderSummary { name: name.into(), problem, models };
        let endpoint = match self.endpoint(name).and_then(|endpoint| endpoint.key_source().map(|_| endpoint)) {
            Ok(endpoint) => endpoint,
            Err(error) => return summary(Some(error.message), Vec::new()),
        };
        let problem = if ask { endpoint.refresh_listing().await.err().map(|error| error.message) } else { None };
        let mut ids = endpoint.known_models();
        let main = self.roster.main(self.ctx.host(), &[]).ok().filter(|main| main.provider == name);
        let main = main.and_then(|main| main.model.or_else(|| ids.first().cloned()));
        ids.splice(..0, main.clone().filter(|main| !ids.contains(main)));
        let describe = |id: String| {
            let traits = endpoint.traits(&id);
            let main = main.as_ref() == Some(&id);
            ModelSummary { id: format!("{name}/{id}"), main, window: traits.window, price: traits.price }
        };
        summary(problem, ids.into_iter().map(describe).collect())
    }

    /// Where a key for this provider would be sent.
    pub fn origin(&self, provider: &str) -> Result<String, ModelError> {
        Ok(self.roster.provider(provider)?.url()?.origin())
    }

    /// Stores a key for the provider's present [`origin`](Self::origin), and gives the path of the file.
    pub fn store_key(&self, provider: &str, key: &str) -> Result<PathBuf, ModelError> {
        let url = self.roster.provider(provider)?.url()?;
        Ok(LoginFile::read(self.ctx.host())?.store(provider, url, key)?)
    }

    /// Forgets one provider's stored key, or every provider's, and says whose went.
    pub fn forget_keys(&self, provider: Option<&str>) -> Result<Vec<String>, KeyError> {
        LoginFile::read(self.ctx.host())?.forget(provider)
    }
}
