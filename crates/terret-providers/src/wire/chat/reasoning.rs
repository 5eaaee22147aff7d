//! Reasoning, which Chat Completions has no field for, so that each server has its own.
//!
//! A reply's reasoning is logged as one block, which has it under the names that it came with.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::ReasoningField;
use crate::wire::draft::size_of_json;

pub(super) const CONTENT_FIELD: &str = "reasoning_content";
pub(super) const PLAIN_FIELD: &str = "reasoning";
/// Mistral's, which is a block of the content.
pub(super) const THINKING_BLOCK: &str = "thinking";
/// OpenRouter's, which holds the upstream provider's signatures.
const DETAILS_FIELD: &str = "reasoning_details";
/// What an empty detail counts for. It is small, as a server may send one for each token.
const DETAIL_OVERHEAD: usize = 128;
/// How many of the latest details a fragment may continue.
const OPEN_DETAILS: usize = 8;

#[derive(Default)]
pub(super) struct Gathered {
    field: Option<&'static str>,
    text: String,
    details: Vec<Map<String, Value>>,
}

impl Gathered {
    pub(super) fn add_text(&mut self, field: &'static str, text: &str) {
        self.field.get_or_insert(field);
        self.text.push_str(text);
    }

    /// Fragments of one text are joined, and the signature that follows them is kept. Encrypted entries are whole.
    /// Gives the bytes that this adds to what is held.
    pub(super) fn add_detail(&mut self, detail: Map<String, Value>) -> usize {
        let same =
            |earlier: &&mut Map<String, Value>| ["type", "index"].iter().all(|k| earlier.get(*k) == detail.get(*k));
        let signed = |earlier: &Map<String, Value>| earlier.get("signature").is_some_and(is_something);
        let is_text =
            matches!(detail.get("type").and_then(Value::as_str), Some("reasoning.text" | "reasoning.summary"));
        let is_new = |earlier: &Map<String, Value>| signed(earlier) && detail.get("text").is_some_and(is_something);
        let earlier = self.details.iter_mut().rev().take(OPEN_DETAILS).find(same);
        let Some(earlier) = earlier.filter(|earlier| is_text && !is_new(earlier)) else {
            let size =
                DETAIL_OVERHEAD + detail.iter().map(|(name, value)| name.len() + size_of_json(value)).sum::<usize>();
            self.details.push(detail);
            return size;
        };
        let mut size = 0;
        for (name, value) in detail.into_iter().filter(|(_, value)| is_something(value)) {
            match (name.as_str(), earlier.get_mut(&name), &value) {
                ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                    size += more.len();
                    text.push_str(more);
                }
                (_, Some(known), _) if *known == value => {}
                _ => {
                    size += name.len() + size_of_json(&value);
                    earlier.insert(name, value);
                }
            }
        }
        size
    }

    pub(super) fn into_block(self) -> Option<Value> {
        let text = self.field.map(|field| (field, Value::from(self.text)));
        let details = (!self.details.is_empty()).then(|| (DETAILS_FIELD, self.details.into()));
        (text.is_some() || details.is_some()).then(|| text.into_iter().chain(details).collect())
    }
}

fn is_something(value: &Value) -> bool {
    !value.is_null() && value != ""
}

/// The fields of an assistant's message that carry its reasoning back.
#[derive(Default, Serialize)]
pub(super) struct Replay<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_details: Option<&'a Value>,
    #[serde(skip)]
    pub in_content: Option<&'a str>,
}

impl<'a> Replay<'a> {
    pub(super) fn new(block: Option<&'a Value>, field: Option<ReasoningField>, makes_calls: bool) -> Self {
        let under = |name: &str| block?[name].as_str();
        let text = [CONTENT_FIELD, PLAIN_FIELD, THINKING_BLOCK].into_iter().find_map(under);
        let none = Self::default();
        match (field, block.and_then(|block| block.get(DETAILS_FIELD))) {
            (Some(ReasoningField::None), _) => none,
            (Some(ReasoningField::Reasoning), reasoning_details) => Self { reasoning: text, reasoning_details, ..none },
            (Some(ReasoningField::ReasoningContent), reasoning_details) => {
                Self { reasoning_content: text.or(makes_calls.then_some("")), reasoning_details, ..none }
            }
            // The details hold the text too.
            (None, reasoning_details @ Some(_)) => Self { reasoning_details, ..none },
            (None, None) => Self {
                reasoning_content: under(CONTENT_FIELD),
                reasoning: under(PLAIN_FIELD),
                in_content: under(THINKING_BLOCK),
                ..none
            },
        }
    }
}
