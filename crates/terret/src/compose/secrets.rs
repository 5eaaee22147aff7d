//! Telling which parts of a config are credentials.

use serde_json::Value;
use terret_core::kernel::Host;
use terret_core::seam::REDACTED;

use super::yaml::Tag;

/// A key that ends so says where a credential is, as in `key_env`, or is about a model's tokens.
const NOT_THE_SECRET: [&str; 7] = ["env", "var", "file", "command", "header", "limit", "budget"];

/// Whether a key, a flag or a variable with this name holds a credential.
pub(super) fn holds_a_secret(name: &str) -> bool {
    let last = name.rsplit(['_', '-']).next().unwrap_or(name);
    let ends_in = |words: &[&str]| words.iter().any(|word| last.eq_ignore_ascii_case(word));
    ends_in(&["authorization", "auth", "cookie"]) || Host::names_a_secret(name) && !ends_in(&NOT_THE_SECRET)
}

/// Whether this entry of a map is a credential, or a map of them. Any other map is not, whatever its name: that may
/// be a server's, such as `secret-manager`.
pub(super) fn is_secret(key: &str, value: &Value) -> bool {
    let is_map = value.is_object() && Tag::of(value).is_none();
    if is_map { ["tokens", "credentials", "secrets"].contains(&key) } else { holds_a_secret(key) }
}

/// The value with every credential in it replaced. `found` is given each one.
pub(super) fn mask(value: &Value, found: &mut impl FnMut(&str)) -> Value {
    mask_under(value, false, found)
}

fn mask_under(value: &Value, secret: bool, found: &mut impl FnMut(&str)) -> Value {
    match value {
        _ if Tag::of(value).is_some() => value.clone(),
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key, mask_under(value, secret || is_secret(key, value), found))).collect()
        }
        Value::Array(items) => {
            // In a command line, a flag such as `--api-key` makes a secret of the next word.
            let is_flag = |word: &str| word.starts_with('-') && !word.contains('=') && holds_a_secret(word);
            let follows_flag = [false].into_iter().chain(items.iter().map(|item| item.as_str().is_some_and(is_flag)));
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
        Value::String(text) => {
            embedded(text).for_each(|(_, secret)| found(secret));
            mask_text(text).into()
        }
        plain => plain.clone(),
    }
}

/// The text with each credential inside it replaced.
pub(super) fn mask_text(text: &str) -> String {
    let hide = |text: String, (lead, secret)| text.replace(&format!("{lead}{secret}"), &format!("{lead}{REDACTED}"));
    embedded(text).fold(text.into(), hide)
}

/// A credential, and without its scheme too if it is a header's value such as `Bearer abc`.
pub(super) fn credentials(text: &str) -> impl Iterator<Item = &str> {
    [text].into_iter().chain(text.split_once(' ').map(|(_, rest)| rest).filter(|rest| !rest.contains(' ')))
}

/// The credentials inside other text, each with what leads up to it: a URL's password, the value in `token=abc`, and
/// the word after `Bearer`.
fn embedded(text: &str) -> impl Iterator<Item = (&'static str, &str)> {
    let passwords = text.split_whitespace().filter_map(|word| {
        let password = word.split_once("://")?.1.rsplit_once('@')?.0.split_once(':')?.1;
        let is_a_port = password.split_once('/').is_some_and(|(port, _)| port.parse::<u16>().is_ok());
        (!is_a_port).then_some((":", password))
    });
    let pairs = text.split([' ', '\n', '?', '&', ';', '"']).filter_map(|pair| pair.split_once('='));
    let values = pairs.filter(|(name, _)| holds_a_secret(name)).map(|(_, value)| ("=", value));
    let bearers = text.split("Bearer ").skip(1).filter_map(|rest| rest.split([' ', '\n', '"', '\'']).next());
    // `$NAME` in a shell command only names one.
    let others = values.chain(bearers.map(|word| ("Bearer ", word))).filter(|(_, secret)| !secret.starts_with('$'));
    passwords.chain(others).filter(|(_, secret)| !secret.is_empty())
}
