//! What each kind of file may hold. The doc comments here are the descriptions in the JSON Schemas.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use terret_core::kernel::parse_config;

use super::{Error, Fault, yaml};

/// The most rows in one file.
pub(super) const MOST_ROWS: usize = 1000;

/// A Terret profile: which bundles it stacks, and its settings. Changes to rows go in patch.yml, beside it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ProfileFile {
    /// The bundles, in order. The default is `[terret]`, the base bundle.
    pub(super) bundles: Option<Vec<String>>,
    /// Crates that must be linked into the binary, such as `terret/acp`.
    pub(super) plugins: Option<Vec<String>>,
    /// Values that rows read with `!setting a.b`. Maps merge key by key across layers.
    pub(super) settings: Option<Map<String, Value>>,
}

/// Changes to the rows and settings of a Terret profile.
#[derive(Deserialize, JsonSchema)]
pub(super) struct PatchFile {
    /// The changes to rows, which are applied in order.
    #[schemars(with = "Option<Vec<RowPatch>>")]
    pub(super) rows: Option<Vec<Value>>,
    /// Values that rows read with `!setting a.b`. Maps merge key by key across layers.
    pub(super) settings: Option<Map<String, Value>>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct BundleFile {
    pub(super) name: Option<String>,
    pub(super) requires: Option<Vec<String>>,
    pub(super) rows: Option<Vec<Value>>,
    pub(super) settings: Option<Map<String, Value>>,
}

/// A new row, or a change to the row with this id.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RowPatch {
    /// What the row is called.
    pub(super) id: String,
    /// The plugin that it mounts. `trt plugins` lists them.
    #[schemars(with = "Option<String>")]
    pub(super) plugin: Option<Value>,
    /// The plugin's config. It replaces an earlier one whole.
    #[serde(default, deserialize_with = "even_if_null")]
    pub(super) config: Option<Value>,
    /// A disabled row keeps its place, and is not mounted.
    #[schemars(extend("type" = ["boolean", "string"]))]
    pub(super) disabled: Option<Value>,
    /// Puts the row just before the row with this id.
    pub(super) before: Option<String>,
    /// Puts the row just after the row with this id.
    pub(super) after: Option<String>,
}

fn even_if_null<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

pub(super) fn parse_file<T: DeserializeOwned + JsonSchema>(origin: &str, text: &str) -> Result<T, Error> {
    let parse = || match yaml::parse(text)? {
        file @ (Value::Object(_) | Value::Null) => Ok(parse_config(&file)?),
        _ => Err(Fault::Shape("keys at the top level, such as `bundles:` in a profile or `rows:` in a patch")),
    };
    parse().map_err(|fault| fault.at(origin))
}

/// Reads rows one at a time, so that an error can name its row.
pub(super) fn parse_rows(origin: &str, rows: Option<Vec<Value>>) -> Result<Vec<RowPatch>, Error> {
    let parse = |(index, row): (usize, Value)| {
        let parsed = match row {
            Value::Object(_) => parse_config(&row).map_err(Fault::from),
            _ => Err(Fault::Shape("a row, such as `- id: sandbox`")),
        };
        parsed.map_err(|fault| match row["id"].as_str() {
            Some(id) => fault.in_row(origin, id),
            None => fault.at(format!("{origin}: row {}", index + 1)),
        })
    };
    let rows = rows.unwrap_or_default();
    if rows.len() > MOST_ROWS {
        return Err(Fault::TooManyRows.at(origin));
    }
    rows.into_iter().enumerate().map(parse).collect()
}
