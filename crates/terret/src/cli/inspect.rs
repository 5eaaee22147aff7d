//! The commands that look at a profile or at the binary, and mount nothing.

use futures::future::join_all;
use serde_json::Value;
use terret_core::kernel::{Bundle, Descriptor, Finding, Service};
use terret_core::seam::Sandbox;

use super::{Failure, logging, terminal};
use crate::compose::Composition;

pub(super) fn dump_config(composition: &Composition) -> Result<(), Failure> {
    composition.check()?;
    Ok(terminal::print(composition.dump())?)
}

/// It fails only for a mistake in the profile. A missing key or sandbox is a finding.
pub(super) async fn doctor(composition: &Composition) -> Result<(), Failure> {
    composition.check()?;
    let linked = Descriptor::linked();
    let (mut used, mut spare) = (Vec::new(), Vec::new());
    for row in composition.enabled_rows() {
        let plugin = linked.iter().find(|plugin| plugin.name == row.plugin);
        used.extend(plugin.map(|plugin| (row.id.as_str(), *plugin, &row.config)));
    }
    for plugin in linked.iter().filter(|plugin| plugin.provides.contains(&Service::of::<dyn Sandbox>())) {
        if composition.enabled_rows().all(|row| row.plugin != plugin.name) {
            spare.push((plugin.name, *plugin, &Value::Null));
        }
    }
    let (mut rows, others) = tokio::join!(findings(composition, &used), findings(composition, &spare));
    rows.extend(composition.gaps().map(|gap| line("profile", &Finding::Unavailable(gap))));

    let (profile, home) = (composition.profile(), composition.host().home().display());
    let report = format!(
        "The profile `{profile}` is valid, with {} enabled rows. Terret's home is {home}.\n{}\nOther sandboxes:\n{}",
        used.len(),
        rows.concat(),
        others.concat()
    );
    Ok(terminal::print(terminal::harmless(&logging::redact(composition.host(), &report)))?)
}

async fn findings(composition: &Composition, subjects: &[(&str, &Descriptor, &Value)]) -> Vec<String> {
    let diagnose = async |(label, plugin, config): &(&str, &Descriptor, &Value)| {
        let found = plugin.diagnose(config, composition.host()).await;
        let found = found.unwrap_or_else(|error| vec![Finding::Unavailable(format!("it needs a config: {error}"))]);
        found.iter().map(|finding| composition.scrub(&line(label, finding))).collect()
    };
    join_all(subjects.iter().map(diagnose)).await
}

fn line(label: &str, finding: &Finding) -> String {
    let (mark, text) = match finding {
        Finding::Ready(text) => ("ok", text),
        Finding::Unavailable(text) => ("no", text),
    };
    format!("  {mark}  {label}: {}\n", text.replace('\n', "\n      "))
}

pub(super) fn plugins() -> Result<(), Failure> {
    let plugins = Descriptor::linked().into_iter().map(|plugin| {
        let schema = plugin.schema();
        let about = schema.get("description").and_then(Value::as_str).unwrap_or_default().replace('\n', " ");
        let summary = about.split_inclusive(". ").next().unwrap_or_default();
        format!("  {:<32} {:<17} {}\n", plugin.name, plugin.package, summary.trim_end())
    });
    let bundles = Bundle::linked().into_iter().map(|bundle| format!("  {:<32} {}\n", bundle.name, bundle.package));
    let (plugins, bundles): (String, String) = (plugins.collect(), bundles.collect());
    Ok(terminal::print(format!("Plugins:\n{plugins}\nBundles:\n{bundles}"))?)
}
