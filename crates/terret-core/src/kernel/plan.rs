use serde_json::Value;

use super::plugin::Configured;
use super::{BoxError, ConfigError, Descriptor, Hint, Service};

/// One line of a profile: a plugin, and its config.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    /// What patches call this row.
    pub id: String,
    /// The name of a linked plugin.
    pub plugin: String,
    /// The plugin's config.
    pub config: Value,
    /// A disabled row keeps its place, and is not mounted.
    pub disabled: bool,
}

impl Row {
    /// An enabled row.
    pub fn new(id: impl Into<String>, plugin: impl Into<String>, config: Value) -> Self {
        Self { id: id.into(), plugin: plugin.into(), config, disabled: false }
    }
}

/// A row that cannot be mounted.
#[derive(Debug, thiserror::Error)]
#[error("row `{row}`: {fault}")]
pub struct BootError {
    /// The row's id.
    pub row: String,
    /// What is wrong with it.
    pub fault: RowFault,
}

/// What is wrong with a row.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message documents its variant")]
pub enum RowFault {
    #[error("another row has this id; rename one")]
    DuplicateId,
    #[error(
        "no linked crate registers the plugin `{plugin}`{hint}\n\
         If it is from another crate, depend on that crate and add `use {crate_name} as _;` to your main.rs"
    )]
    UnknownPlugin { plugin: String, crate_name: String, hint: Hint },
    #[error("the plugin `{plugin}` is registered by both {first} and {second}; link only one, or rename one")]
    AmbiguousPlugin { plugin: String, first: &'static str, second: &'static str },
    #[error("config: {0}")]
    Config(ConfigError),
    #[error("it needs {service}, which no enabled row provides; enable or add a row with one of: {}", .plugins.join(", "))]
    Unmet { service: Service, plugins: Vec<&'static str> },
    #[error("it provides {service}, and so does row `{other}`; disable one of them")]
    Conflict { service: Service, other: String },
    #[error("these rows wait for each other's services: {}; disable or replace one", .0.join(", "))]
    Cycle(Vec<String>),
    #[error("{0}")]
    Mount(BoxError),
}

pub(super) struct Planned<'a> {
    pub(super) row: &'a Row,
    pub(super) rank: usize,
    pub(super) plugin: Box<dyn Configured>,
    descriptor: &'static Descriptor,
}

/// Finds what would stop these rows from booting, from the descriptors alone.
pub fn check(rows: &[Row]) -> Result<(), BootError> {
    plan(rows).map(drop)
}

/// The enabled rows in mount order: row order, except that a row waits for the services it needs.
pub(super) fn plan(rows: &[Row]) -> Result<Vec<Planned<'_>>, BootError> {
    let linked = Descriptor::linked();
    let mut waiting: Vec<Planned<'_>> = Vec::new();
    for (rank, row) in rows.iter().enumerate() {
        if rows[..rank].iter().any(|earlier| earlier.id == row.id) {
            return Err(row.error(RowFault::DuplicateId));
        }
        let descriptor = lookup(&row.plugin, &linked).map_err(|fault| row.error(fault))?;
        if row.disabled {
            continue;
        }
        let plugin = (descriptor.configure)(&row.config).map_err(|error| row.error(RowFault::Config(error)))?;
        for &service in descriptor.provides {
            if let Some(other) = provider(&waiting, service) {
                return Err(row.error(RowFault::Conflict { service, other: other.row.id.clone() }));
            }
        }
        waiting.push(Planned { row, rank, plugin, descriptor });
    }
    for planned in &waiting {
        if let Some(&service) = planned.descriptor.needs.iter().find(|&&need| provider(&waiting, need).is_none()) {
            let plugins = linked.iter().filter(|p| p.provides.contains(&service)).map(|p| p.name).collect();
            return Err(planned.row.error(RowFault::Unmet { service, plugins }));
        }
    }
    let mut ordered = Vec::with_capacity(waiting.len());
    while let Some(first) = waiting.first() {
        let ready = |planned: &Planned<'_>| planned.descriptor.needs.iter().all(|&n| provider(&ordered, n).is_some());
        let Some(at) = waiting.iter().position(ready) else {
            return Err(first.row.error(RowFault::Cycle(waiting.iter().map(|p| p.row.id.clone()).collect())));
        };
        ordered.push(waiting.remove(at));
    }
    Ok(ordered)
}

fn provider<'a, 'r>(rows: &'a [Planned<'r>], service: Service) -> Option<&'a Planned<'r>> {
    rows.iter().find(|planned| planned.descriptor.provides.contains(&service))
}

fn lookup(name: &str, linked: &[&'static Descriptor]) -> Result<&'static Descriptor, RowFault> {
    let mut found = linked.iter().filter(|plugin| plugin.name == name);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only),
        (Some(a), Some(b)) => {
            Err(RowFault::AmbiguousPlugin { plugin: name.into(), first: a.package, second: b.package })
        }
        _ => Err(RowFault::UnknownPlugin {
            plugin: name.into(),
            crate_name: usual_crate(name),
            hint: Hint::new(name, linked.iter().map(|plugin| plugin.name)),
        }),
    }
}

/// By convention `MyTool::Tool` lives in `my_tool`, and `Terret::Fortune::Tool` in `terret_fortune`.
fn usual_crate(plugin: &str) -> String {
    let path = plugin.rsplit_once("::").map(|(path, _)| path).filter(|path| *path != "Terret").unwrap_or(plugin);
    let mut name = String::new();
    let mut previous = '_';
    for letter in path.replace("::", "_").chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            name.push('_');
        }
        name.extend(letter.to_lowercase());
        previous = letter;
    }
    name
}

impl Row {
    pub(super) fn error(&self, fault: RowFault) -> BootError {
        BootError { row: self.id.clone(), fault }
    }
}
