//! From a profile's name to the rows that the kernel mounts.
//!
//! [`layers`] finds the files and [`overrides`] the variables and flags. Each layer is applied in turn to the
//! [`settings`] and the [`rows`]. Then [`resolve`] gives each tag its value, so a tag sees the last layer's word.

mod dump;
mod error;
mod files;
mod format;
mod layers;
mod options;
mod overrides;
mod reload;
mod resolve;
mod rows;
pub(crate) mod schema;
mod secrets;
mod settings;
mod weight;
mod yaml;

use std::sync::Arc;

pub use error::Error;
use error::Fault;
use files::Files;
pub(crate) use files::Shipped;
use layers::Layer;
pub(crate) use layers::profile_folder;
pub use options::Options;
pub(crate) use reload::Reloading;
use resolve::{Resolver, Sensitive};
use rows::Draft;
use settings::{Settings, overlap, read_by};
use terret_core::kernel::{self, BootError, Host, Row, RowFault, Runtime};

/// A profile with all of its layers applied.
pub(crate) struct Composition {
    options: Options,
    host: Arc<Host>,
    files: Files,
    settings: Settings,
    drafts: Vec<Draft>,
    rows: Vec<Row>,
    sensitive: Sensitive,
}

impl Composition {
    pub(crate) fn load(options: Options) -> Result<Self, Error> {
        let host = match &options.host {
            Some(host) => host.clone(),
            None => Host::from_process().map_err(|error| Fault::from(error).at("the current folder"))?.into(),
        };
        Self::of(options, host, Files::default())
    }

    fn of(options: Options, host: Arc<Host>, mut files: Files) -> Result<Self, Error> {
        let mut stack = Stack::default();
        stack.extend(layers::stored(&options.profile, &host, &mut files)?)?;
        stack.extend(overrides::from_variables(&host, &stack.settings))?;
        for patch in &options.patches {
            stack.extend([Layer::given(patch, &host, &mut files)?])?;
        }
        for (setting, layer) in overrides::from_flags(&options, &host, &stack.settings) {
            if !stack.drafts.iter().flat_map(|row| read_by(&row.config.value)).any(|read| overlap(read, setting)) {
                return Err(Fault::Ineffective(setting).at(layer.origin));
            }
            stack.extend([layer])?;
        }

        let Stack { settings, drafts } = stack;
        let mut resolver = Resolver { host: &host, settings: &settings, sensitive: Sensitive::default() };
        let rows = drafts.iter().map(|draft| resolver.row(draft)).collect::<Result<_, _>>()?;
        let sensitive = resolver.sensitive;
        settings.check_all_are_read()?;
        Ok(Self { options, host, files, settings, drafts, rows, sensitive })
    }

    pub(crate) fn profile(&self) -> &str {
        &self.options.profile
    }

    pub(crate) fn host(&self) -> &Arc<Host> {
        &self.host
    }

    pub(crate) fn enabled_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| !row.disabled)
    }

    /// A sentence for each credential that the profile wanted from a variable, and does without.
    pub(crate) fn gaps(&self) -> impl Iterator<Item = String> {
        self.sensitive.unset.iter().map(|name| format!("`!env {name}` is unset or empty, so its key is left out"))
    }

    /// The message without the profile's secrets, or the values of its variables.
    pub(crate) fn scrub(&self, message: &str) -> String {
        self.sensitive.scrub(message)
    }

    /// Finds what would stop a boot, and mounts nothing.
    pub(crate) fn check(&self) -> Result<(), Error> {
        kernel::check(&self.rows).map_err(|error| self.explain(error))
    }

    pub(crate) async fn boot(&self) -> Result<Runtime, Error> {
        self.gaps().for_each(|gap| tracing::warn!("{gap}"));
        Runtime::boot(self.host.clone(), &self.rows).await.map_err(|error| self.explain(error))
    }

    /// Adds to the kernel's error the layers that it could not know of.
    fn explain(&self, BootError { row, fault }: BootError) -> Error {
        let draft = self.drafts.iter().find(|draft| draft.id == row).expect("the kernel names one of its rows");
        let mut lines = vec![self.scrub(&fault.to_string())];
        let origin = match fault {
            RowFault::Config(_) | RowFault::Mount(_) => {
                if draft.config_is_older && !draft.config.value.is_null() {
                    lines.push("A new `plugin` keeps the row's old config; add `config: {}` to clear it".into());
                }
                for path in read_by(&draft.config.value) {
                    let origins = self.settings.origins(path).join("; ");
                    lines.extend(
                        (!origins.is_empty()).then(|| format!("It reads the setting `{path}`, from {origins}")),
                    );
                }
                if draft.config_is_older { &draft.plugin.by } else { &draft.config.by }
            }
            RowFault::UnknownPlugin { .. } | RowFault::AmbiguousPlugin { .. } => &draft.plugin.by,
            RowFault::Unmet { .. } => {
                let off = self.drafts.iter().zip(&self.rows).filter(|(_, row)| row.disabled).map(|(off, _)| off);
                let patched = off.filter(|off| off.disabled.by != off.added_by);
                lines.extend(patched.map(|off| format!("Row `{}` is disabled by {}", off.id, off.disabled.by)));
                &draft.touched_by
            }
            RowFault::Conflict { other, .. } => {
                let other = self.drafts.iter().find(|draft| draft.id == other);
                lines.extend(other.map(|other| format!("Row `{}` is from {}", other.id, other.touched_by)));
                &draft.touched_by
            }
            RowFault::DuplicateId | RowFault::Cycle(_) => &draft.touched_by,
        };
        Fault::Row(lines.join("\n")).in_row(origin, &row)
    }
}

/// The layers so far.
#[derive(Default)]
struct Stack {
    settings: Settings,
    drafts: Vec<Draft>,
}

impl Stack {
    fn extend(&mut self, layers: impl IntoIterator<Item = Layer>) -> Result<(), Error> {
        for layer in layers {
            self.settings.apply(&layer);
            for patch in &layer.rows {
                rows::apply(&mut self.drafts, patch, &layer).map_err(|fault| fault.in_row(&layer.origin, &patch.id))?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use terret_testkit::Fuzz;

    use super::*;

    const PATCH: &str = "\
settings:
  workspace: [., ~/src]
  model: {main: gate/m, titler: !env TITLER}
  providers:
    gate: {base_url: 'http://localhost:1/v1', idle_timeout: 9, headers: {x-a: b}, models: {'*': {window: 9000}}}
rows:
  - {id: loop, config: {max_steps: 3}, after: store}
  - id: sandbox
    config: &grants
      allow_hosts: ['*.example.com', 'preset:npm']
  - id: second
    plugin: Terret::AllowList
    before: allow_list
    config: {patterns: ['Bash(git *)', !setting model.main]}
  - {id: mcp, disabled: false, config: {servers: {a: {command: a, args: [b], env: {K: !env TITLER}}}}}
";

    #[test]
    fn a_damaged_patch_is_taken_or_gets_an_error_that_says_where() {
        let home = tempfile::tempdir().unwrap();
        let compose = |patch: &str| {
            let host =
                Host::new(home.path().into(), [("HOME", home.path().as_os_str()), ("TITLER", "gate/t".as_ref())]);
            let composition = Composition::load(Options::profile("default").host(host).patch(patch))?;
            composition.check().map(|()| composition.dump())
        };
        compose(PATCH).unwrap();
        for mut fuzz in Fuzz::cases(300) {
            let mut value = yaml::parse(PATCH).unwrap();
            fuzz.json(&mut value);
            let words = ["!env ", "!setting ", "!setting model", "*grants", "<<: ", "&a ", "? ", "|\n", "---\n", "  "];
            for patch in [yaml::emit(&value), fuzz.text(PATCH, &words)] {
                match compose(&patch).map_err(|error| error.to_string()) {
                    Ok(dump) => drop(serde_yaml::from_str::<serde_yaml::Value>(&dump).expect(&dump)),
                    Err(error) => assert!(error.contains("a patch in the program"), "{patch}\n{error}"),
                }
            }
        }
    }
}
