//! Telling which parts of a config are credentials.

use serde_json::Value;
use terret_core::kernel::Host;
use terret_core::seam::REDACTED;

use super::yaml::Tag;

/// A key that ends so says where a credential is, as in `api_key_env`, or is about other tokens.
const NOT_THE_SECRET: [&str; 7] = ["env", "var", "file", "command", "header", "limit", "budget"];

/// Whether what is under this key, or in this variable, is a credential.
pub(super) fn holds_a_secret(name: &str) -> bool {
    let is = |text: &str, words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let last = name.rsplit(['_', '-']).next().unwrap_or(name);
    is(last, &["authorization", "auth", "cookie"])
        || name == "tokens"
        || Host::names_a_secret(name) && !is(last, &NOT_THE_SECRET)
}

/// The value with every credential in it replaced. `found` is given each one.
pub(super) fn mask(value: &Value, found: &mut impl FnMut(&str)) -> Value {
    mask_under(value, false, found)
}

fn mask_under(value: &Value, secret: bool, found: &mut impl FnMut(&str)) -> Value {
    match value {
        _ if Tag::of(value).is_some() => value.clone(),
        Value::Object(map) => {
            let entry =
                |(key, value): (&String, _)| (key.clone(), mask_under(value, secret || holds_a_secret(key), found));
            map.iter().map(entry).collect()
        }
        Value::Array(items) => {
            // In a command line, a flag such as `--api-key` makes a secret of the next word.
            let flags =
                items.iter().map(|item| item.as_str().filter(|word| word.starts_with('-') && !word.contains('=')));
            let follows_flag = [false].into_iter().chain(flags.map(|flag| flag.is_some_and(holds_a_secret)));
            items.iter().zip(follows_flag).map(|(item, flagged)| mask_under(item, secret || flagged, found)).collect()
        }
        Value::String(text) if secret => {
            credentials(text).for_each(found);
            REDACTED.into()
        }
        Value::Number(number) if secret => {
            found(&number.to_string());
            REDACTED.into()
        }
        Value::String(text) => embedded(text).inspect(|part| found(part)).fold(text.clone(), hide).into(),
        plain => plain.clone(),
    }
}

/// The text with each credential inside it replaced.
pub(super) fn mask_text(text: &str) -> String {
    embedded(text).fold(text.into(), hide)
}

fn hide(text: String, secret: &str) -> String {
    text.replace(secret, REDACTED)
}

/// A credential, and without its scheme too if it is a header's value such as `Bearer abc`.
pub(super) fn credentials(text: &str) -> impl Iterator<Item = &str> {
    [text].into_iter().chain(text.split_once(' ').map(|(_, rest)| rest).filter(|rest| !rest.contains(' ')))
}

/// The credentials inside other text: a URL's password, the value in `token=abc`, and the word after `Bearer`.
fn embedded(text: &str) -> impl Iterator<Item = &str> {
    let passwords = text.split_whitespace().filter_map(|word| {
        let password = word.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1;
        let is_a_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        (!is_a_port).then_some(password)
    });
    let pairs = text.split([' ', '?', '&', ';']).filter_map(|pair| pair.split_once('='));
    let values = pairs.filter(|(name, _)| holds_a_secret(name)).map(|(_, value)| value);
    let bearers = text.split("Bearer ").skip(1).filter_map(|rest| rest.split([' ', '"', '\'']).next());
    // `$NAME` in a shell command only names one.
    passwords.chain(values.chain(bearers).filter(|part| !part.starts_with('$'))).filter(|part| !part.is_empty())
}
