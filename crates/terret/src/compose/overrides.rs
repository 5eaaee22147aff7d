//! The layers that come from `TERRET_*` variables and from flags.

use serde_json::{Value, json};
use terret_core::kernel::Host;

use super::Options;
use super::layers::Layer;
use super::settings::Settings;
use super::yaml::Tag;

pub(super) fn from_variables(host: &Host, earlier: &Settings) -> Vec<Layer> {
    // To replace it would hide the mistake, which is usually a colon with no space after it.
    if earlier.get("model").is_some_and(Value::is_string) {
        return Vec::new();
    }
    let main = match (host.var("TERRET_PROVIDER"), host.var("TERRET_MODEL")) {
        (Some(provider), Some(model)) => Some(("TERRET_PROVIDER and TERRET_MODEL", format!("{provider}/{model}"))),
        (Some(provider), None) => Some(("TERRET_PROVIDER", format!("{provider}/"))),
        (None, Some(model)) => Some(("TERRET_MODEL", with_provider(model, host, earlier))),
        (None, None) => None,
    };
    let main = main.map(|(origin, main)| layer(origin, json!({ "model": { "main": main } })));
    let url = host.var("TERRET_BASE_URL").map(|url| layer("TERRET_BASE_URL", json!({ "model": { "base_url": url } })));
    main.into_iter().chain(url).collect()
}

/// Each flag's layer, with the setting that it sets.
pub(super) fn from_flags(options: &Options, host: &Host, earlier: &Settings) -> Vec<(&'static str, Layer)> {
    let mut layers = Vec::new();
    if !options.workspace.is_empty() {
        let folders: Vec<_> =
            options.workspace.iter().map(|folder| host.expand(folder).display().to_string()).collect();
        layers.push(("workspace", layer("--workspace", json!({ "workspace": folders }))));
    }
    if let Some(model) = &options.model {
        let main = if model.contains('/') { model.clone() } else { with_provider(model, host, earlier) };
        layers.push(("model.main", layer("--model", json!({ "model": { "main": main } }))));
    }
    layers
}

fn with_provider(model: &str, host: &Host, earlier: &Settings) -> String {
    let main = earlier.get("model.main").and_then(|main| earlier.expand(main).ok()).unwrap_or_default();
    let main = if let Some(Tag::Env(name)) = Tag::of(&main) { host.var(name) } else { main.as_str() };
    match main.and_then(|main| main.split_once('/')) {
        Some((provider, _)) => format!("{provider}/{model}"),
        None => model.into(),
    }
}

fn layer(origin: &str, settings: Value) -> Layer {
    Layer::of_settings(origin, settings.as_object().cloned())
}
