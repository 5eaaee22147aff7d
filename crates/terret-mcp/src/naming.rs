//! Names and schemas that every provider accepts. One that a provider refuses would fail the whole request.

use serde_json::{Map, Value, json};

const LONGEST_NAME: usize = 64;
const LONGEST_SERVER: usize = 32;

/// What the names of all this server's tools begin with.
pub(crate) fn prefix(server: &str) -> String {
    format!("mcp__{}__", fit(server, LONGEST_SERVER, false))
}

pub(crate) fn tool_name(server: &str, tool: &str) -> String {
    let prefix = prefix(server);
    let name = fit(tool, LONGEST_NAME - prefix.len(), true);
    prefix + &name
}

/// Spells a name in `[A-Za-z0-9_-]`. One that is cut, or changed when it must stay `distinct`, ends in a hash.
fn fit(name: &str, room: usize, distinct: bool) -> String {
    let mut safe: String = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if safe.len() > room || distinct && (safe != name || name.is_empty()) {
        // FNV-1a, as names are in stored logs and must not change between releases.
        let hash = name.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        safe.truncate(room - 9);
        safe += &format!("_{hash:08x}");
    }
    safe
}

/// Makes the root an object with properties. A choice between objects becomes one object that has the properties
/// of them all; the server still checks what it is sent.
pub(crate) fn parameters(mut schema: Map<String, Value>) -> Value {
    let mut properties = Map::new();
    let combined = ["allOf", "anyOf", "oneOf"].map(|key| schema.shift_remove(key));
    let whole = Value::Object(schema.clone());
    let branches = combined.iter().flatten().filter_map(Value::as_array).flatten();
    for part in [&whole].into_iter().chain(branches) {
        let referred = part["$ref"].as_str().and_then(|target| whole.pointer(target.strip_prefix('#')?));
        for (name, property) in referred.unwrap_or(part)["properties"].as_object().into_iter().flatten() {
            match properties.get_mut(name) {
                None => drop(properties.insert(name.clone(), property.clone())),
                Some(known) if known == property => {}
                Some(known) => *known = json!({"anyOf": [known.take(), property]}),
            }
        }
    }
    schema.retain(|key, value| !matches!(key.as_str(), "$schema" | "$ref" | "not" | "enum") && !value.is_null());
    schema.extend([("type".into(), "object".into()), ("properties".into(), properties.into())]);
    schema.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_become_safe_and_stay_apart() {
        assert_eq!(tool_name("time", "get_time"), "mcp__time__get_time");
        let long = "x".repeat(200);
        let names = ["a.b", "a/b", "a_b", "日本", "", &long, &format!("{long}y")].map(|tool| tool_name(&long, tool));
        for (at, name) in names.iter().enumerate() {
            assert!(name.len() <= 64 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "{name}");
            assert!(name.starts_with(&prefix(&long)) && !names[..at].contains(name), "{name}");
        }
    }

    #[test]
    fn a_choice_at_the_root_is_flattened() {
        let schema = json!({
            "$defs": {"b": {"properties": {"kind": {"const": "b"}, "id": {"type": "integer"}}}},
            "oneOf": [{"properties": {"kind": {"const": "a"}}, "required": ["kind"]}, {"$ref": "#/$defs/b"}],
        });
        let flat = parameters(schema.as_object().unwrap().clone());
        assert_eq!((&flat["type"], flat.get("oneOf")), (&json!("object"), None));
        assert_eq!(
            flat["properties"],
            json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "id": {"type": "integer"}})
        );
        assert_eq!(parameters(Map::new()), json!({"type": "object", "properties": {}}));
    }
}
