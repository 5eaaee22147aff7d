//! Settings: values that layers merge, and that rows read with `!setting a.b`.

use serde_json::{Map, Value};
use terret_core::kernel::Hint;

use super::layers::{Layer, Origin};
use super::yaml::Tag;
use super::{Error, Fault};

/// Bounds on expanding one value, as settings may refer to settings.
const DEEPEST: usize = 128;
const MOST_VALUES: usize = 200_000;

#[derive(Default)]
pub(super) struct Settings {
    pub(super) merged: Value,
    /// The path of each value that a layer other than a bundle set.
    set: Vec<(String, Origin)>,
    /// The paths that a bundle declares, or that any layer reads.
    known: Vec<String>,
}

impl Settings {
    pub(super) fn apply(&mut self, layer: &Layer) {
        let settings = Value::Object(layer.settings.clone());
        let paths = leaves(&layer.settings);
        if layer.is_bundle {
            self.known.extend(paths);
        } else {
            self.set.extend(paths.into_iter().map(|path| (path, layer.origin.clone())));
        }
        let fields = layer.rows.iter().flat_map(|row| [&row.plugin, &row.config, &row.disabled]).flatten();
        self.known.extend(fields.chain([&settings]).flat_map(read_by).map(str::to_owned));
        merge(&mut self.merged, settings);
    }

    /// A setting that nothing reads is most likely misspelt.
    pub(super) fn check_all_are_read(&self) -> Result<(), Error> {
        let unread = self.set.iter().find(|(path, _)| !self.known.iter().any(|known| overlap(path, known)));
        let Some((path, origin)) = unread else { return Ok(()) };
        // Name the first key that is wrong, rather than all that lies under it.
        let mut starts = path.match_indices('.').map(|(dot, _)| path.split_at(dot).0);
        let wrong = starts.find(|start| !self.known.iter().any(|known| overlap(start, known))).unwrap_or(path);
        let mut known = self.known.clone();
        known.sort();
        known.dedup();
        Err(Fault::UnreadSetting(wrong.into(), Hint::new(wrong, known)).at(origin))
    }

    /// The layers that set this setting or a part of it, earliest first.
    pub(super) fn origins(&self, path: &str) -> Vec<&str> {
        let mut origins: Vec<_> = self.set.iter().filter(|(set, _)| overlap(set, path)).map(|(_, by)| &**by).collect();
        origins.dedup();
        origins
    }

    pub(super) fn get(&self, path: &str) -> Option<&Value> {
        path.split('.').try_fold(&self.merged, |value, key| value.get(key))
    }

    /// The value with each `!setting` replaced. An `!env` stays as it is.
    pub(super) fn expand(&self, value: &Value) -> Result<Value, Fault> {
        self.expand_within(value, "", 0, &mut 0)
    }

    fn expand_within(&self, value: &Value, setting: &str, depth: usize, made: &mut usize) -> Result<Value, Fault> {
        *made += 1;
        if !setting.is_empty() && (depth > DEEPEST || *made > MOST_VALUES) {
            return Err(Fault::EndlessSetting(setting.into()));
        }
        let mut expand = |value, setting| self.expand_within(value, setting, depth + 1, made);
        match (Tag::of(value), value) {
            (Some(Tag::Setting(path)), _) => expand(self.get(path).ok_or_else(|| self.unknown(path))?, path),
            (_, Value::Array(items)) => items.iter().map(|item| expand(item, setting)).collect(),
            (_, Value::Object(map)) => map.iter().map(|(key, value)| Ok((key, expand(value, setting)?))).collect(),
            (_, plain) => Ok(plain.clone()),
        }
    }

    fn unknown(&self, path: &str) -> Fault {
        let top = self.merged.as_object().cloned().unwrap_or_default();
        let nested = leaves(&top).into_iter().filter(|leaf| leaf.contains('.'));
        Fault::UnknownSetting(path.into(), Hint::new(path, top.keys().cloned().chain(nested)))
    }
}

/// The paths that a value reads with `!setting`.
pub(super) fn read_by(value: &Value) -> Vec<&str> {
    match (Tag::of(value), value) {
        (Some(Tag::Setting(path)), _) => vec![path],
        (_, Value::Array(items)) => items.iter().flat_map(read_by).collect(),
        (_, Value::Object(map)) => map.values().flat_map(read_by).collect(),
        _ => Vec::new(),
    }
}

/// Whether one path is the other, or lies under it.
pub(super) fn overlap(a: &str, b: &str) -> bool {
    a.split('.').zip(b.split('.')).all(|(a, b)| a == b)
}

fn plain_map(value: &Value) -> Option<&Map<String, Value>> {
    value.as_object().filter(|_| Tag::of(value).is_none())
}

fn leaves(map: &Map<String, Value>) -> Vec<String> {
    let under = |(key, value): (&String, &Value)| match plain_map(value).filter(|inner| !inner.is_empty()) {
        Some(inner) => leaves(inner).iter().map(|leaf| format!("{key}.{leaf}")).collect(),
        None => vec![key.clone()],
    };
    map.iter().flat_map(under).collect()
}

fn merge(below: &mut Value, above: Value) {
    let (both_maps, empties) = (plain_map(below).and(plain_map(&above)).is_some(), above.is_null());
    match (below, above) {
        (Value::Object(below), Value::Object(above)) if both_maps => {
            above.into_iter().for_each(|(key, value)| merge(below.entry(key).or_insert(Value::Null), value));
        }
        // A key with nothing under it is an empty map or list, whichever it was before.
        (below, _) if empties && plain_map(below).is_some() => {}
        (Value::Array(below), _) if empties => below.clear(),
        (below, above) => *below = above,
    }
}
