use std::num::NonZeroU32;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use terret_core::kernel::Host;
use terret_core::model::{Failure, ModelError};

use crate::config::{BaseUrl, ModelTable, Protocol, ProviderConfig};
use crate::keys::{KeyConfig, KeyError, LoginFile, MAIN_KEY, Source};

/// A provider, with the profile's word laid over the catalog's.
pub(crate) struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub base_url: Option<BaseUrl>,
    pub key: KeyConfig,
    pub headers: HeaderMap,
    pub default_model: Option<String>,
    pub timeouts: Timeouts,
    /// What the profile says of its models, which outranks the provider's own listing.
    pub configured: ModelTable,
    /// What the catalog says of them, which does not.
    pub catalogued: ModelTable,
    /// Whether the profile has anything to say of it.
    pub in_profile: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub connect: Duration,
    pub first_event: Duration,
    pub idle: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("providers.{provider}.headers: `{header}` has a name or a value that HTTP does not allow")]
pub(crate) struct BadHeader {
    provider: String,
    header: String,
}

impl Provider {
    pub(super) fn new(name: String, own: Option<ProviderConfig>, usual: ProviderConfig) -> Result<Self, BadHeader> {
        let (in_profile, own) = (own.is_some(), own.unwrap_or_default());
        let mut headers = HeaderMap::new();
        for (header, value) in usual.headers.into_iter().chain(own.headers) {
            let (Ok(parsed), Ok(mut value)) = (HeaderName::try_from(&header), HeaderValue::try_from(value.trim()))
            else {
                return Err(BadHeader { provider: name, header });
            };
            value
                .set_sensitive(Host::names_a_secret(&header) || parsed.as_str().contains("auth") || parsed == "cookie");
            headers.insert(parsed, value);
        }
        let seconds = |set: Option<NonZeroU32>, default| Duration::from_secs(set.map_or(default, u32::from).into());
        let hosted = own.base_url.is_none() && usual.base_url.as_ref().is_some_and(|url| !url.is_loopback());
        Ok(Self {
            name,
            protocol: own.protocol.or(usual.protocol).unwrap_or_default(),
            base_url: own.base_url.or(usual.base_url),
            key: KeyConfig {
                required: (hosted || own.key_env.is_some()) && !headers.values().any(HeaderValue::is_sensitive),
                literal: own.key.filter(|key| !key.trim().is_empty()).map(Into::into),
                variable: own.key_env.or(usual.key_env),
                command: own.key_command,
            },
            headers,
            default_model: own.default_model.or(usual.default_model),
            timeouts: Timeouts {
                connect: seconds(own.connect_timeout.or(usual.connect_timeout), 15),
                first_event: seconds(own.first_event_timeout.or(usual.first_event_timeout), 600),
                idle: seconds(own.idle_timeout.or(usual.idle_timeout), 300),
            },
            configured: own.models,
            catalogued: usual.models,
            in_profile,
        })
    }

    pub(crate) fn url(&self) -> Result<&BaseUrl, ModelError> {
        self.base_url.as_ref().ok_or_else(|| {
            let remedy = format!("set TERRET_BASE_URL, and {MAIN_KEY} if the server needs a key");
            ModelError::new(Failure::Auth, format!("{} has no URL: {remedy}", self.name))
        })
    }

    /// The first place that holds a key for it. Having none is an error only if it needs one.
    pub(crate) fn checked_key_source(&self, host: &Host, is_main: bool) -> Result<Option<Source>, ModelError> {
        let main = Source::variable(host, MAIN_KEY).filter(|_| is_main);
        let source = if main.is_some() { main } else { self.key_source(host)? };
        if source.is_none() && self.key.required {
            let message = format!("{} needs a key: {}", self.name, self.key_advice(is_main));
            return Err(ModelError::new(Failure::Auth, message));
        }
        Ok(source)
    }

    /// The first of its own places that holds a key.
    pub(super) fn key_source(&self, host: &Host) -> Result<Option<Source>, KeyError> {
        match (self.configured_key(host), &self.base_url) {
            (None, Some(url)) => Ok(LoginFile::read(host)?.key(&self.name, url)?.map(Source::Login)),
            (source, _) => Ok(source),
        }
    }

    /// Whether it could be called with a key. `logins` saves reading the file for each provider.
    pub(super) fn has_key(&self, host: &Host, logins: Option<&LoginFile>) -> bool {
        let stored = |url| logins.is_some_and(|logins| !matches!(logins.key(&self.name, url), Ok(None)));
        self.base_url.as_ref().is_some_and(|url| self.configured_key(host).is_some() || stored(url))
    }

    fn configured_key(&self, host: &Host) -> Option<Source> {
        (self.key.literal.clone().map(Source::Profile))
            .or_else(|| Source::variable(host, self.key.variable.as_ref()?))
            .or_else(|| self.key.command.clone().map(Source::Command))
    }

    /// How to give it a key.
    pub(crate) fn key_advice(&self, is_main: bool) -> String {
        let variables: Vec<_> = self.key.variable.as_deref().into_iter().chain(is_main.then_some(MAIN_KEY)).collect();
        match variables.join(" or ").as_str() {
            "" => format!("run `trt login {}`", self.name),
            variables => format!("set {variables}, or run `trt login {}`", self.name),
        }
    }

    /// Whether its model ids may have a slash of their own, as `anthropic/claude-opus-5` has on a gateway.
    pub(super) fn has_nested_ids(&self) -> bool {
        self.default_model.as_ref().is_none_or(|model| model.contains('/'))
    }

    pub(super) fn keep_secrets(&self, host: &Host) {
        let headers = self.headers.values().filter(|value| value.is_sensitive());
        // The secret of `Bearer abc` is its last word.
        let headers = headers.filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
        let variable = self.key.variable.as_ref().and_then(|name| host.var(name));
        let literal = self.key.literal.as_ref().map(ExposeSecret::expose_secret);
        let in_url = self.base_url.iter().flat_map(BaseUrl::secrets);
        headers.chain(variable).chain(literal).chain(in_url).for_each(|secret| host.keep_secret(secret));
    }
}
