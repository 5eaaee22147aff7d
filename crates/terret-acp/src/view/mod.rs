//! What a client is shown: the log, projected onto `session/update`.

mod cards;
mod content;
mod feed;
mod panels;
mod projection;
mod relay;
mod viewer;

use std::borrow::Cow;

pub(crate) use cards::{proposal, wire_id};
pub(crate) use content::read_prompt;
pub(crate) use feed::{Feed, Start};
pub(crate) use panels::{MODE, Pickers};
pub(crate) use relay::next_update;
use serde_json::Value;
use terret_core::Ctx;
pub(crate) use viewer::{Abilities, Viewer};

use crate::acp;

/// A `_meta` object.
pub(crate) fn meta<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> acp::Meta {
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// A time of the log, in ISO 8601.
pub(crate) fn timestamp(milliseconds: u64) -> Option<String> {
    Some(jiff::Timestamp::from_millisecond(milliseconds.try_into().ok()?).ok()?.to_string())
}

/// The redactor of `ctx`, for what reaches a client without passing through the log.
pub(crate) fn redacting(ctx: &Ctx) -> impl Fn(&str) -> Cow<'_, str> + use<> {
    let ctx = ctx.clone();
    move |text| ctx.redact(text)
}

/// Passes every string in `value` through `change`.
pub(crate) fn map_strings(value: &mut Value, change: &impl Fn(&str) -> Cow<'_, str>) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(changed) = change(text) {
                *text = changed;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| map_strings(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| map_strings(field, change)),
        _ => {}
    }
}
