use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use terret_core::log::Usage;

/// Declares [`Traits`], in which every field is optional so that one layer can be laid over another.
macro_rules! traits {
    ($($(#[$doc:meta])+ $field:ident: $kind:ty,)+) => {
        /// A model's limits, price and quirks.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        #[schemars(rename = "ModelTraits")]
        pub(crate) struct Traits {
            $($(#[$doc])+ #[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<$kind>,)+
        }

        impl Traits {
            /// These, with the gaps filled from `under`.
            pub(crate) fn or(self, under: Self) -> Self {
                Self { $($field: self.$field.or(under.$field),)+ }
            }
        }
    };
}

traits! {
    /// The context window, in tokens. An unknown one counts as 128,000.
    window: u64,
    /// The cap on a reply, in tokens. Without one, Messages sends 16,384 and the other protocols send none.
    max_output: u64,
    /// US dollars for a million tokens.
    price: Price,
    /// With `false`, a line of text stands in for each image.
    vision: bool,
    /// How reasoning is asked for, in Messages. In Responses, `none` marks a model that does not reason.
    thinking: Thinking,
    /// Whether to send Anthropic's `cache_control` markers. The default is to do so in Messages only.
    cache_markers: bool,
    /// Whether to ask for summaries of reasoning, in Responses. The default is `true`.
    reasoning_summary: bool,
    /// The field that caps a reply, in Chat Completions.
    max_tokens_field: MaxTokensField,
    /// The field that carries the effort, in Chat Completions.
    effort_field: EffortField,
    /// The field in which reasoning goes back, in Chat Completions. The default is the one that it came in.
    reasoning_field: ReasoningField,
    /// Whether to send `stream_options`, in Chat Completions. The default is `true`.
    stream_usage: bool,
    /// Whether the user may speak only after the assistant, in Chat Completions.
    alternate_roles: bool,
    /// Whether the first call of a reply needs Gemini's thought signature, in Chat Completions.
    thought_signatures: bool,
    /// Whether a call's id must be nine letters and digits.
    short_call_ids: bool,
    /// Whether tool schemas must keep to Gemini's subset of JSON Schema.
    plain_schemas: bool,
    /// What the server does with a prompt that does not fit, if it gives no error.
    overflow: Overflow,
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// For the request.
    pub input: f64,
    /// For the reply, reasoning too.
    pub output: f64,
    /// For input that is read from a cache. The default is the price of input.
    pub cache_read: Option<f64>,
    /// For input that is written to a cache. The default is the price of input.
    pub cache_write: Option<f64>,
}

impl Price {
    pub(crate) fn of(&self, usage: &Usage) -> f64 {
        let fresh = usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let parts = [
            (fresh, self.input),
            (usage.cache_read, self.cache_read.unwrap_or(self.input)),
            (usage.cache_write, self.cache_write.unwrap_or(self.input)),
            (usage.output, self.output),
        ];
        parts.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6
    }
}

/// How reasoning is asked for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Thinking {
    /// The model decides how much, guided by the effort.
    Adaptive,
    /// The effort becomes a number of tokens. Without an effort, the model does not reason.
    Budget,
    /// It is not.
    None,
}

/// The name of the field that caps a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MaxTokensField {
    /// The default.
    MaxTokens,
    /// What OpenAI's reasoning models take.
    MaxCompletionTokens,
}

/// The name of the field that carries the effort.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EffortField {
    /// The default.
    ReasoningEffort,
    /// OpenRouter's `reasoning: {effort}`.
    Reasoning,
}

/// The name of the field in which reasoning goes back.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReasoningField {
    /// Every reply that makes calls has it, empty if need be.
    ReasoningContent,
    /// Only a reply that reasoned has it.
    Reasoning,
    /// Reasoning does not go back.
    None,
}

/// What a server does with a prompt that does not fit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Overflow {
    /// It drops part of the prompt, and answers.
    Truncates,
    /// It ends the stream with nothing in it.
    EndsEmpty,
}

/// Traits by model id, or by a prefix that ends in `*`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
pub(crate) struct ModelTable(BTreeMap<String, Traits>);

impl ModelTable {
    pub(crate) fn traits(&self, model: &str) -> Traits {
        let mut prefixes: Vec<_> = (self.0.iter())
            .filter(|(pattern, _)| pattern.strip_suffix('*').is_some_and(|prefix| model.starts_with(prefix)))
            .collect();
        prefixes.sort_by_key(|(pattern, _)| pattern.len());
        let exact = self.0.get(model).copied().unwrap_or_default();
        prefixes.into_iter().rev().fold(exact, |over, (_, under)| over.or(*under))
    }

    /// The models that are named in full.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &String> {
        self.0.keys().filter(|pattern| !pattern.ends_with('*'))
    }
}
