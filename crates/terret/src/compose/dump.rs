//! What `trt dump-config` prints: YAML, with comments that name the layer behind each value.

use serde_json::{Value, json};
use terret_core::kernel::Row;

use super::rows::Draft;
use super::secrets::mask;
use super::{Composition, yaml};

impl Composition {
    /// The settings and every row in order. Secrets are masked, and an `!env` is shown by name alone.
    pub(crate) fn dump(&self) -> String {
        let mut lines = vec![
            format!("# Profile: {}", self.options.profile),
            format!("# A relative path starts at {}", self.host.cwd().display()),
            "settings:".into(),
        ];
        for (name, value) in self.settings.merged.as_object().into_iter().flatten() {
            let origins = self.settings.origins(name);
            lines.push(format!("  # {}", if origins.is_empty() { "default".into() } else { origins.join("; ") }));
            lines.extend(self.shown(json!({ name: value })));
        }
        lines.push("rows:".into());
        for (draft, row) in self.drafts.iter().zip(&self.rows) {
            lines.push(format!("  # {}", provenance(draft)));
            lines.extend(self.shown(json!([fields(draft, row)])));
        }
        lines.join("\n") + "\n"
    }

    fn shown(&self, value: Value) -> Vec<String> {
        let value = self.settings.expand(&value).unwrap_or(value);
        yaml::emit(&mask(&value, &mut |_| {})).lines().map(|line| format!("  {line}")).collect()
    }
}

fn fields(draft: &Draft, row: &Row) -> Value {
    let mut fields = json!({ "id": row.id, "plugin": row.plugin });
    if row.disabled {
        fields["disabled"] = true.into();
    }
    if !draft.config.value.is_null() {
        fields["config"] = draft.config.value.clone();
    }
    fields
}

/// The layer that added the row, then each later one with the fields that it decided.
fn provenance(draft: &Draft) -> String {
    let Draft { plugin, config, disabled, placed_by, added_by, .. } = draft;
    let mut changed =
        vec![("plugin", &plugin.by), ("config", &config.by), ("disabled", &disabled.by), ("place", placed_by)];
    changed.retain(|(_, by)| *by != added_by);
    let changes = changed.chunk_by(|a, b| a.1 == b.1).map(|same| {
        let fields: Vec<_> = same.iter().map(|(field, _)| *field).collect();
        format!("{} from {}", fields.join(", "), same[0].1)
    });
    [added_by.to_string()].into_iter().chain(changes).collect::<Vec<_>>().join("; ")
}
