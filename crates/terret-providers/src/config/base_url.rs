use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use terret_core::kernel;
use url::{Host, Url};

/// An `http` or `https` URL, such as `https://example.com/v1`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct BaseUrl(#[schemars(with = "String")] Url);

/// It leaves the text out, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("a base URL must be a whole http:// or https:// URL, such as http://127.0.0.1:8080/v1")]
pub(crate) struct NotABaseUrl;

impl TryFrom<String> for BaseUrl {
    type Error = NotABaseUrl;

    fn try_from(text: String) -> Result<Self, NotABaseUrl> {
        Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).map(Self).ok_or(NotABaseUrl)
    }
}

impl BaseUrl {
    /// The scheme, host and port: the unit that a key is entrusted to.
    pub(crate) fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub(crate) fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.0.password()
    }

    /// The password, and the values in the query whose names mark them as credentials.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let pairs = self.0.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        pairs.filter(|(name, _)| kernel::Host::names_a_secret(name)).map(|(_, value)| value).chain(self.password())
    }

    pub(crate) fn path(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    /// The URL of something below this one, with the same query.
    pub(crate) fn join(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{path}", self.path()));
        url
    }
}

/// Shows neither the user and password nor the query, where gateways take keys.
impl fmt::Display for BaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> BaseUrl {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn a_query_is_sent_but_never_shown() {
        let base = url("https://me:secret@gateway.example/v1/?api-version=3");
        assert_eq!(base.join("models").as_str(), "https://me:secret@gateway.example/v1/models?api-version=3");
        assert_eq!(base.to_string(), "https://gateway.example/v1");
    }

    #[test]
    fn loopback_is_known_by_address_or_by_its_one_name() {
        for local in ["http://localhost:1", "http://127.0.0.2", "https://[::1]/v1"] {
            assert!(url(local).is_loopback(), "{local}");
        }
        assert!(!url("http://localhost.example").is_loopback());
    }
}
