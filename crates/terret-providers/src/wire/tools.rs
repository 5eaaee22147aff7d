//! Tool names and schemas that providers accept. One bad tool would fail the whole request.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};
use terret_core::log::ToolSpec;
use terret_core::text::stable_hash;

const LONGEST_NAME: usize = 64;
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// The keywords that Gemini takes, besides those that hold schemas.
const PLAIN: [&str; 11] = [
    "type",
    "description",
    "enum",
    "required",
    "nullable",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
];
/// How many references one schema may have written out. They can be circular.
const MOST_REFERENCES: usize = 64;

#[derive(Serialize)]
pub(super) struct Declaration<'a> {
    pub name: Cow<'a, str>,
    pub description: &'a str,
    pub parameters: Cow<'a, Value>,
}

pub(super) fn declare(tool: &ToolSpec, plain: bool) -> Declaration<'_> {
    let schema = one_object(&tool.parameters);
    let parameters = if plain { Cow::Owned(simplified(&schema, &schema, &mut { MOST_REFERENCES })) } else { schema };
    Declaration { name: wire_name(&tool.name), description: &tool.description, parameters }
}

pub(super) fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

/// The name itself if every provider takes it, and otherwise a likeness that ends in its hash.
pub(super) fn wire_name(name: &str) -> Cow<'_, str> {
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain) {
        return name.into();
    }
    let likeness: String = name.chars().map(|c| if is_plain(c) { c } else { '_' }).take(LONGEST_NAME - 9).collect();
    format!("{likeness}_{:08x}", stable_hash(name) as u32).into()
}

/// The real name of each tool that has another on the wire.
pub(super) fn real_names(tools: &[Arc<ToolSpec>]) -> HashMap<String, String> {
    let names = tools.iter().map(|tool| (wire_name(&tool.name), &tool.name));
    names.filter(|(wire, real)| wire != *real).map(|(wire, real)| (wire.into(), real.clone())).collect()
}

/// The schema with a plain object at its root. Alternatives there become one object with the properties of all.
fn one_object(schema: &Value) -> Cow<'_, Value> {
    let combined = COMBINATORS.iter().any(|word| schema.get(word).is_some());
    if !combined && schema["type"] == "object" && schema["properties"].is_object() {
        return Cow::Borrowed(schema);
    }
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = required_by(schema);
    for word in COMBINATORS {
        let Some(Value::Array(branches)) = root.shift_remove(word) else { continue };
        let branches: Vec<_> = branches.iter().map(|branch| referent(branch, schema).unwrap_or(branch)).collect();
        for branch in &branches {
            for (name, property) in branch["properties"].as_object().into_iter().flatten() {
                let merged = properties.entry(name).or_insert_with(|| property.clone());
                if merged != property && word != "allOf" {
                    *merged = json!({ "anyOf": [merged.take(), property] });
                }
            }
            for name in required_by(branch) {
                let always = word == "allOf" || branches.iter().all(|other| required_by(other).contains(&name));
                if always && !required.contains(&name) {
                    required.push(name);
                }
            }
        }
    }
    root.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    if !required.is_empty() {
        root.insert("required".into(), required.into());
    }
    Cow::Owned(root.into())
}

fn required_by(schema: &Value) -> Vec<Value> {
    schema["required"].as_array().cloned().unwrap_or_default()
}

fn referent<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema["$ref"].as_str()?.strip_prefix('#')?)
}

/// The schema in Gemini's subset, which allows all that the original does.
fn simplified(schema: &Value, root: &Value, references: &mut usize) -> Value {
    if let Some(referent) = referent(schema, root).filter(|_| *references > 0) {
        *references -= 1;
        return simplified(referent, root, references);
    }
    let mut simplify = |inner: &Value| simplified(inner, root, references);
    let mut plain = Map::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let (keyword, value) = match (keyword.as_str(), value) {
            ("properties", Value::Object(all)) => {
                ("properties", all.iter().map(|(name, inner)| (name, simplify(inner))).collect())
            }
            ("anyOf" | "oneOf", Value::Array(all)) => ("anyOf", all.iter().map(&mut simplify).collect()),
            ("items", inner) => ("items", simplify(inner)),
            ("const", Value::String(only)) => ("enum", json!([only])),
            ("enum", Value::Array(all)) if !all.iter().all(Value::is_string) => continue,
            ("type", Value::Array(all)) => {
                ("type", all.iter().find(|kind| *kind != "null").cloned().unwrap_or("string".into()))
            }
            (keyword, value) if PLAIN.contains(&keyword) => (keyword, value.clone()),
            _ => continue,
        };
        plain.insert(keyword.into(), value);
    }
    plain.into()
}
