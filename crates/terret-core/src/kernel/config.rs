use std::fmt;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A config that does not fit its type.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ConfigError {
    /// A key that the type does not have.
    #[error("unknown key `{path}`{hint}")]
    UnknownKey {
        /// The key, with those above it.
        path: String,
        /// The nearest valid key.
        hint: Hint,
    },
    /// A value of the wrong shape, or a missing one.
    #[error("{0}")]
    Invalid(String),
}

/// The end of an error about an unknown name: the nearest valid name, or all of them when none is near.
#[derive(Debug, Clone)]
pub struct Hint(String);

impl Hint {
    /// Compares `name` with the valid ones.
    pub fn new(name: &str, valid: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let valid: Vec<String> = valid.into_iter().map(|name| name.as_ref().to_owned()).collect();
        let likeness =
            |other: &str| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
        Self(match valid.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            None => "; none is valid here".into(),
            Some(nearest) if likeness(nearest) >= 0.5 => format!("; did you mean `{nearest}`?"),
            Some(_) => format!("; use one of: {}", valid.join(", ")),
        })
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Reads a config strictly: an unknown key is an error, and every error says where it is. Null counts as `{}`.
pub fn parse_config<T: DeserializeOwned + JsonSchema>(config: &Value) -> Result<T, ConfigError> {
    let empty = Value::Object(serde_json::Map::new());
    let mut unknown = None;
    // As a closure of its own type, it would make each config a copy of the code that reads strings, lists and maps.
    let mut note: &mut dyn FnMut(serde_ignored::Path<'_>) = &mut |path| {
        unknown.get_or_insert(path.to_string().replace("?.", ""));
    };
    let source = if config.is_null() { &empty } else { config };
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(source, &mut note));
    // A misspelt key also makes the right one missing, and the misspelling is the better clue.
    if let Some(path) = unknown {
        let mut keys = Vec::new();
        collect_keys(schemars::schema_for!(T).as_value(), &mut keys);
        let hint = Hint::new(path.rsplit('.').next().unwrap_or_default(), keys);
        return Err(ConfigError::UnknownKey { path, hint });
    }
    parsed.map_err(|error| ConfigError::Invalid(error.to_string()))
}

fn collect_keys(schema: &Value, keys: &mut Vec<String>) {
    match schema {
        Value::Object(fields) => {
            keys.extend(
                fields.get("properties").and_then(Value::as_object).into_iter().flat_map(|p| p.keys().cloned()),
            );
            fields.values().for_each(|value| collect_keys(value, keys));
        }
        Value::Array(items) => items.iter().for_each(|value| collect_keys(value, keys)),
        _ => {}
    }
}
