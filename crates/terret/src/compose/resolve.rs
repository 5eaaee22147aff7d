//! Turning drafts into the rows that the kernel mounts, by giving each tag its value.

use std::slice;

use serde_json::{Value, json};
use terret_core::kernel::{self, BootError, Host, Row, RowFault};
use terret_core::seam::REDACTED;

use super::rows::{Decided, Draft};
use super::secrets::{credentials, holds_a_secret, is_secret, mask, mask_text};
use super::settings::{Settings, read_by};
use super::yaml::Tag;
use super::{Error, Fault};

/// What resolving came across, which no message may repeat.
#[derive(Default)]
pub(super) struct Sensitive {
    /// Each text to keep out of messages, and what to say in its place.
    hidden: Vec<(String, String)>,
    /// Variables that were to hold a credential, and are not set.
    pub(super) unset: Vec<String>,
}

impl Sensitive {
    pub(super) fn scrub(&self, message: &str) -> String {
        let scrub = |message: String, (text, stand_in): &(String, String)| match text.len() {
            // Something this short could be part of any word, so it is taken out only where it is quoted.
            ..6 => message.replace(&format!("{text:?}"), stand_in).replace(&format!("`{text}`"), stand_in),
            _ => message.replace(text, stand_in).replace(&text.escape_debug().to_string(), stand_in),
        };
        mask_text(&self.hidden.iter().fold(message.into(), scrub))
    }
}

pub(super) struct Resolver<'a> {
    pub(super) host: &'a Host,
    pub(super) settings: &'a Settings,
    pub(super) sensitive: Sensitive,
}

/// How a variable's text is read.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Text,
    /// `3` is a number, and `true` a boolean.
    Typed,
}

impl Resolver<'_> {
    pub(super) fn row(&mut self, draft: &Draft) -> Result<Row, Error> {
        let wrong = |field: &Decided, expected| Fault::Shape(expected).in_row(&field.by, &draft.id);
        let Value::String(plugin) = self.field(draft, &draft.plugin, Reading::Text)? else {
            return Err(wrong(&draft.plugin, "`plugin` to be a name, such as `Terret::Sandbox::Native`"));
        };
        let Value::Bool(disabled) = self.field(draft, &draft.disabled, Reading::Typed)? else {
            return Err(wrong(&draft.disabled, "`disabled` to be `true` or `false`"));
        };
        let row = Row { id: draft.id.clone(), plugin, config: Value::Null, disabled };
        if disabled {
            self.settings.expand(&draft.config.value).map_err(|fault| fault.in_row(&draft.config.by, &draft.id))?;
            return Ok(row);
        }

        let seen = self.sensitive.hidden.len();
        let mut row = Row { config: self.field(draft, &draft.config, Reading::Text)?, ..row };
        if !(row.config.is_object() || row.config.is_null()) {
            return Err(wrong(&draft.config, "`config` to be a map of keys, or `{}`"));
        }
        // A variable is text, unless the plugin wants a number or a boolean there.
        if self.sensitive.hidden.len() > seen && !fits(&row) {
            let typed = Row { config: self.field(draft, &draft.config, Reading::Typed)?, ..row.clone() };
            row = if fits(&typed) { typed } else { row };
        }
        mask(&row.config, &mut |secret| self.keep(secret));
        Ok(row)
    }

    fn field(&mut self, draft: &Draft, field: &Decided, reading: Reading) -> Result<Value, Error> {
        self.value(&field.value, reading).map_err(|fault| {
            // The mistake may be in a setting that the field reads, and so in another file.
            let mut paths = read_by(&field.value).into_iter();
            let broken = paths.find(|path| self.value(&json!({ "!setting": path }), reading).is_err());
            let origins = broken.map(|path| self.settings.origins(path).join("; ")).filter(|found| !found.is_empty());
            fault.in_row(origins.as_deref().unwrap_or(&field.by), &draft.id)
        })
    }

    fn value(&mut self, value: &Value, reading: Reading) -> Result<Value, Fault> {
        self.fill(self.settings.expand(value)?, false, reading)
    }

    /// Replaces each `!env`, and leaves out the keys that have no value.
    fn fill(&mut self, value: Value, secret: bool, reading: Reading) -> Result<Value, Fault> {
        if let Some(Tag::Env(name)) = Tag::of(&value) {
            return self.variable(name, secret, reading);
        }
        match value {
            Value::Array(items) => items.into_iter().map(|item| self.fill(item, false, reading)).collect(),
            Value::Object(map) => {
                let filled = map.into_iter().map(|(key, value)| {
                    let secret = secret || key == "headers" || is_secret(&key, &value);
                    let value = self.fill(value, secret, reading)?;
                    Ok((!value.is_null()).then_some((key, value)))
                });
                filled.filter_map(Result::transpose).collect()
            }
            plain => Ok(plain),
        }
    }

    fn variable(&mut self, name: &str, secret: bool, reading: Reading) -> Result<Value, Fault> {
        let Some(text) = self.host.var(name) else {
            // A missing key stops only the work that needs it. Any other gap would change what the profile means.
            if !secret {
                return Err(Fault::UnsetVariable(name.into()));
            }
            if !self.sensitive.unset.iter().any(|unset| unset == name) {
                self.sensitive.unset.push(name.into());
            }
            return Ok(Value::Null);
        };
        self.sensitive.hidden.push((text.into(), format!("${name}")));
        if secret || holds_a_secret(name) {
            credentials(text).for_each(|secret| self.keep(secret));
        }
        Ok(match text.parse() {
            Ok(typed @ (Value::Bool(_) | Value::Number(_))) if reading == Reading::Typed && !secret => typed,
            _ => text.into(),
        })
    }

    fn keep(&mut self, secret: &str) {
        self.host.keep_secret(secret);
        self.sensitive.hidden.push((secret.into(), REDACTED.into()));
    }
}

fn fits(row: &Row) -> bool {
    !matches!(kernel::check(slice::from_ref(row)), Err(BootError { fault: RowFault::Config(_), .. }))
}
