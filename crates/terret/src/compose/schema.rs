//! JSON Schemas for `profile.yml` and `patch.yml`, which cover whatever is linked.

use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};
use terret_core::kernel::{Bundle, Descriptor};

use super::Error;
use super::format::{PatchFile, ProfileFile, RowPatch};
use super::layers::Layer;
use super::yaml::Tag;

pub(crate) fn of_profile() -> Result<Value, Error> {
    let mut schema = with_settings::<ProfileFile>("profile.yml", &bundled_rows()?);
    schema["properties"]["bundles"]["items"] = suggesting(Bundle::linked().iter().map(|bundle| bundle.name));
    Ok(schema)
}

pub(crate) fn of_patch() -> Result<Value, Error> {
    let (rows, plugins) = (bundled_rows()?, plugins());
    let mut schema = with_settings::<PatchFile>("patch.yml", &rows);
    let mut configs = Vec::new();
    for plugin in &plugins {
        // A patch means this plugin if it names it, or if it names none and has the id of a row that does.
        let named = json!({ "properties": { "plugin": { "const": plugin.name } }, "required": ["plugin"] });
        let own_rows = rows.iter().filter(|row| row.plugin.as_ref().is_some_and(|name| name == plugin.name));
        let implied = own_rows.map(|row| json!({ "properties": { "id": { "const": row.id }, "plugin": false } }));
        let meant: Vec<_> = [named].into_iter().chain(implied).collect();
        let config = json!({ "$ref": define(&mut schema, plugin) });
        configs.push(json!({ "if": { "anyOf": meant }, "then": { "properties": { "config": config } } }));
    }
    schema["$defs"]["id"] = suggesting(rows.iter().map(|row| row.id.as_str()));
    let row = &mut schema["$defs"]["RowPatch"];
    row["allOf"] = configs.into();
    row["properties"]["plugin"]["allOf"] = json!([suggesting(plugins.iter().map(|plugin| plugin.name))]);
    for key in ["id", "before", "after"] {
        row["properties"][key]["$ref"] = "#/$defs/id".into();
    }
    Ok(schema)
}

/// A setting has the schema of the config key that reads it.
fn with_settings<File: JsonSchema>(title: &str, rows: &[RowPatch]) -> Value {
    let (mut schema, mut settings) = (strict(schemars::schema_for!(File)), Map::new());
    for (row, plugin) in rows.iter().filter_map(|row| Some((row, plugin_of(row)?))) {
        for (key, value) in row.config.iter().filter_map(Value::as_object).flatten() {
            if let Some(Tag::Setting(name)) = Tag::of(value) {
                let reader = define(&mut schema, plugin);
                settings.insert(name.into(), json!({ "$ref": format!("{reader}/properties/{key}") }));
            }
        }
    }
    schema["title"] = title.into();
    schema["type"] = json!(["object", "null"]);
    schema["properties"]["settings"]["properties"] = settings.into();
    schema
}

/// Adds a plugin's schema to the definitions, and gives the reference to it.
fn define(schema: &mut Value, plugin: &Descriptor) -> String {
    let (reference, mut own) = (format!("#/$defs/{}", plugin.name), plugin.schema());
    let mut relocate = RecursiveTransform(|part: &mut Schema| {
        if let Some(Value::String(target)) = part.get_mut("$ref") {
            *target = target.replacen('#', &reference, 1);
        }
    });
    relocate.transform(&mut own);
    own.remove("$schema");
    own.remove("title");
    schema["$defs"][plugin.name] = strict(own);
    reference
}

/// Terret refuses an unknown key, so an editor should mark one.
fn strict(mut schema: Schema) -> Value {
    let is_open = ["additionalProperties", "oneOf", "anyOf", "allOf"].iter().any(|key| schema.get(*key).is_some());
    if !is_open {
        schema.insert("additionalProperties".into(), false.into());
    }
    for (_, part) in schema.get_mut("$defs").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(fields) = part.as_object().filter(|fields| fields.contains_key("properties")) {
            *part = strict(fields.clone().into());
        }
    }
    schema.to_value()
}

/// Any text, as another binary may link more; these are what an editor offers.
fn suggesting<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    json!({ "anyOf": [{ "enum": names.collect::<Vec<_>>() }, { "type": "string" }] })
}

fn plugin_of(row: &RowPatch) -> Option<&'static Descriptor> {
    plugins().into_iter().find(|plugin| row.plugin.as_ref().is_some_and(|name| name == plugin.name))
}

/// Core's own plugins are the test harness's, and no profile's.
fn plugins() -> Vec<&'static Descriptor> {
    Descriptor::linked().into_iter().filter(|plugin| plugin.package != "terret-core").collect()
}

fn bundled_rows() -> Result<Vec<RowPatch>, Error> {
    let layers = Bundle::linked().into_iter().map(Layer::of_bundle).collect::<Result<Vec<_>, _>>()?;
    Ok(layers.into_iter().flat_map(|layer| layer.rows).collect())
}
