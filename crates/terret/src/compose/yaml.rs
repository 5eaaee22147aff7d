//! The only module that knows the YAML library. All else works on JSON values.
//!
//! A tagged value becomes a map of one entry, so `!env KEY` is `{"!env": "KEY"}`.

use serde_json::{Map, Value, json};
use serde_yaml::Value as Yaml;
use serde_yaml::value::{self, TaggedValue};

use super::Fault;
use super::weight::is_too_heavy;

/// The parser has a lower limit of its own, but takes quadratic time to reach it.
const MOST_OPEN_BRACKETS: usize = 1000;

/// A value that stands for another.
#[derive(Clone, Copy)]
pub(super) enum Tag<'a> {
    Env(&'a str),
    Setting(&'a str),
}

impl<'a> Tag<'a> {
    pub(super) fn of(value: &'a Value) -> Option<Self> {
        match value.as_object().filter(|map| map.len() == 1)?.iter().next()? {
            (tag, Value::String(name)) if tag == "!env" => Some(Self::Env(name)),
            (tag, Value::String(path)) if tag == "!setting" => Some(Self::Setting(path)),
            _ => None,
        }
    }
}

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    let mut depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(b"[{".contains(&byte))).saturating_sub(b"]}".contains(&byte).into());
        Some(*depth)
    });
    if depths.any(|depth| depth > MOST_OPEN_BRACKETS) {
        return Err(Fault::Syntax("its brackets are nested too deeply".into()));
    }
    let text = text.trim_start_matches('\u{feff}');
    if text.contains('&') && is_too_heavy(serde_yaml::Deserializer::from_str(text)) {
        return Err(Fault::Syntax("its aliases make it larger than 16 MiB; repeat less".into()));
    }
    let syntax = |error: serde_yaml::Error| Fault::Syntax(format!("{error}{}", unseen_cause(text, &error)));
    let mut yaml: Yaml = serde_yaml::from_str(text).map_err(syntax)?;
    yaml.apply_merge().map_err(syntax)?;
    to_json(yaml)
}

/// White space that looks right in an editor, on the line of the error or the one before it.
fn unseen_cause(text: &str, error: &serde_yaml::Error) -> &'static str {
    let line = error.location().map_or(0, |at| at.line());
    let near = |test: fn(&str) -> bool| text.lines().take(line).skip(line.saturating_sub(2)).any(test);
    if near(|line| line.trim_start_matches(' ').starts_with('\t')) {
        "; indent with spaces, not tabs"
    } else if near(|line| line.contains('\u{a0}')) {
        "; replace the no-break space there with a plain one"
    } else {
        ""
    }
}

pub(super) fn emit(value: &Value) -> String {
    serde_yaml::to_string(&to_yaml(value)).expect("every JSON value can be written as YAML")
}

fn to_json(yaml: Yaml) -> Result<Value, Fault> {
    Ok(match yaml {
        Yaml::Null => Value::Null,
        Yaml::Bool(flag) => flag.into(),
        Yaml::Number(number) if !number.is_finite() => return Err(Fault::Syntax(format!("{number} is not finite"))),
        Yaml::Number(number) => json!(number),
        Yaml::String(text) => text.into(),
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        Yaml::Mapping(entries) => {
            let entries = entries.into_iter().map(|(key, value)| Ok((to_key(key)?, to_json(value)?)));
            entries.collect::<Result<Map<_, _>, Fault>>()?.into()
        }
        Yaml::Tagged(tagged) => match (tagged.tag.to_string(), tagged.value) {
            (tag, _) if tag != "!env" && tag != "!setting" => return Err(Fault::UnknownTag(tag)),
            (tag, Yaml::String(name)) if !name.is_empty() => json!({ tag: name }),
            (tag, _) => return Err(Fault::Syntax(format!("`{tag}` must be followed by one name"))),
        },
    })
}

fn to_key(yaml: Yaml) -> Result<String, Fault> {
    match to_json(yaml)? {
        Value::String(text) => Ok(text),
        plain @ (Value::Bool(_) | Value::Number(_)) => Ok(plain.to_string()),
        _ => Err(Fault::Syntax("a key must be plain text".into())),
    }
}

fn to_yaml(value: &Value) -> Yaml {
    let tagged =
        |tag, name: &str| Yaml::Tagged(Box::new(TaggedValue { tag: value::Tag::new(tag), value: name.into() }));
    match (Tag::of(value), value) {
        (Some(Tag::Env(name)), _) => tagged("env", name),
        (Some(Tag::Setting(path)), _) => tagged("setting", path),
        (None, Value::Array(items)) => items.iter().map(to_yaml).collect(),
        (None, Value::Object(map)) => Yaml::Mapping(map.iter().map(|(k, v)| (k.as_str().into(), to_yaml(v))).collect()),
        (None, plain) => serde_yaml::to_value(plain).unwrap_or_default(),
    }
}
