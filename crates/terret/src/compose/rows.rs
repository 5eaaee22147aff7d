//! Applying a layer's changes to the list of rows.

use serde_json::Value;
use terret_core::kernel::Hint;

use super::Fault;
use super::format::RowPatch;
use super::layers::{Layer, Origin};

/// A value, and the layer that decided it.
pub(super) struct Decided {
    pub(super) value: Value,
    pub(super) by: Origin,
}

/// A row whose tags have not been resolved.
pub(super) struct Draft {
    pub(super) id: String,
    pub(super) plugin: Decided,
    pub(super) config: Decided,
    pub(super) disabled: Decided,
    /// Whether the plugin was replaced after the config was written.
    pub(super) config_is_older: bool,
    pub(super) added_by: Origin,
    pub(super) placed_by: Origin,
    /// The last layer that changed anything here.
    pub(super) touched_by: Origin,
}

pub(super) fn apply(rows: &mut Vec<Draft>, patch: &RowPatch, layer: &Layer) -> Result<(), Fault> {
    let decided = |value: &Value| Decided { value: value.clone(), by: layer.origin.clone() };
    let position = |rows: &[Draft], id: &str| rows.iter().position(|row| row.id == id);
    let hint = |rows: &[Draft], id: &str| Hint::new(id, rows.iter().map(|row| &row.id));
    let anchor = match (&patch.before, &patch.after) {
        (Some(_), Some(_)) => return Err(Fault::TwoAnchors),
        (before, after) => before.as_ref().or(after.as_ref()),
    };

    let (mut at, mut row) = match position(rows, &patch.id) {
        Some(at) => (at, rows.remove(at)),
        None if patch.plugin.is_some() && (anchor.is_some() || layer.is_bundle) => {
            let [plugin, config, disabled] = [Value::Null, Value::Null, false.into()].each_ref().map(decided);
            let [added_by, placed_by, touched_by] = [&layer.origin; 3].map(Origin::clone);
            (
                rows.len(),
                Draft {
                    id: patch.id.clone(),
                    plugin,
                    config,
                    disabled,
                    config_is_older: false,
                    added_by,
                    placed_by,
                    touched_by,
                },
            )
        }
        None => return Err(Fault::UnknownRow(hint(rows, &patch.id))),
    };
    let replaced = patch.plugin.as_ref().is_some_and(|plugin| *plugin != row.plugin.value);
    row.config_is_older = patch.config.is_none() && (row.config_is_older || replaced);
    for (field, value) in
        [(&mut row.plugin, &patch.plugin), (&mut row.config, &patch.config), (&mut row.disabled, &patch.disabled)]
    {
        if let Some(value) = value {
            *field = decided(value);
        }
    }
    if let Some(anchor) = anchor {
        at = match position(rows, anchor) {
            Some(at) => at + usize::from(patch.after.is_some()),
            None if *anchor == patch.id => return Err(Fault::OwnAnchor),
            None => return Err(Fault::UnknownAnchor(anchor.clone(), hint(rows, anchor))),
        };
        row.placed_by = layer.origin.clone();
    }
    row.touched_by = layer.origin.clone();
    rows.insert(at, row);
    Ok(())
}
