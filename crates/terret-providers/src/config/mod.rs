//! What the catalog and a profile say, as they write it.

mod base_url;
mod provider;
mod traits;

pub(crate) use base_url::BaseUrl;
pub(crate) use provider::{Protocol, ProviderConfig, catalog};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use terret_core::model::Role;
pub use traits::Price;
pub(crate) use traits::{EffortField, MaxTokensField, ModelTable, Overflow, ReasoningField, Thinking, Traits};

/// Which model does what. A model is `provider/model`, or `provider/` for that provider's default.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ModelSettings {
    /// The model for a session's own work. Without one, the first provider whose key is set supplies its default.
    pub main: Option<String>,
    /// The model that names sessions.
    pub titler: Option<String>,
    /// The model that summarises a long session.
    pub compactor: Option<String>,
    /// The model for subagents.
    pub subagent: Option<String>,
    /// The model that takes over for the rest of a turn when retries have failed.
    pub fallback: Option<String>,
    /// How hard the model reasons. Without it, the provider decides.
    pub effort: Option<Effort>,
    /// Where the main provider is, in place of its usual URL.
    pub base_url: Option<BaseUrl>,
}

impl ModelSettings {
    /// The model that is named for a role other than `main`.
    pub(crate) fn named_for(&self, role: Role) -> Option<&str> {
        match role {
            Role::Main => None,
            Role::Titler => self.titler.as_deref(),
            Role::Compactor => self.compactor.as_deref(),
            Role::Subagent => self.subagent.as_deref(),
            Role::Fallback => self.fallback.as_deref(),
        }
    }
}

/// How hard a model reasons. No model takes every level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl Effort {
    pub(crate) const NAMES: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

    pub(crate) fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    pub(crate) fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}
