use std::collections::BTreeMap;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{BaseUrl, ModelTable};

/// A provider. For one in the catalog, what is left out keeps the catalog's value.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ProviderConfig {
    /// The wire protocol. The default is `chat`.
    pub protocol: Option<Protocol>,
    /// The URL that the protocol's paths are added to.
    pub base_url: Option<BaseUrl>,
    /// The key itself, usually as `!env NAME`.
    pub key: Option<String>,
    /// The environment variable that holds the key.
    pub key_env: Option<String>,
    /// A shell command that prints the key. It runs outside the sandbox, at first use and when the key is refused.
    pub key_command: Option<String>,
    /// Headers for every request. Like the key, they go only to the origin of `base_url`.
    pub headers: BTreeMap<String, String>,
    /// The model to use when none is named. Without one, it is the first that the server lists.
    pub default_model: Option<String>,
    /// Seconds to wait for a connection. The default is 15.
    pub connect_timeout: Option<NonZeroU32>,
    /// Seconds to wait for a reply to begin. The default is 600.
    pub first_event_timeout: Option<NonZeroU32>,
    /// Seconds to wait for more of a reply. Pings do not count as more. The default is 300.
    pub idle_timeout: Option<NonZeroU32>,
    /// What is known of its models, by id. An id that ends in `*` is a prefix, and the longest match wins.
    pub models: ModelTable,
}

/// A wire protocol.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Protocol {
    /// OpenAI Chat Completions.
    #[default]
    Chat,
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
}

/// The providers that Terret knows, in order of preference.
pub(crate) fn catalog() -> Result<Vec<(String, ProviderConfig)>, serde_yaml::Error> {
    let entries: serde_yaml::Mapping = serde_yaml::from_str(include_str!("../../providers.yml"))?;
    entries
        .into_iter()
        .map(|(name, entry)| Ok((serde_yaml::from_value(name)?, serde_yaml::from_value(entry)?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_catalog_has_no_unknown_key() {
        let catalog = serde_yaml::from_str(include_str!("../../providers.yml")).unwrap();
        let parsed = terret_core::kernel::parse_config::<BTreeMap<String, ProviderConfig>>(&catalog).unwrap();
        assert!(parsed.values().all(|provider| provider.key_env.is_some()));
    }
}
