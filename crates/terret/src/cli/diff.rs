//! A change to a file, as the terminal and the exports show it.

use std::time::Duration;

use similar::TextDiff;
use terret_core::tool::Diff;

/// After this, the rest is compared coarsely.
const PATIENCE: Duration = Duration::from_millis(200);

/// The lines of a change, each after its `+`, `-` or space.
pub(super) fn lines(Diff { old, new, .. }: &Diff) -> Vec<String> {
    let diff = TextDiff::configure().timeout(PATIENCE).diff_lines(old.as_deref().unwrap_or_default(), new.as_str());
    diff.iter_all_changes()
        .map(|line| format!("{}{}", line.tag(), line.value().trim_end_matches(['\r', '\n'])))
        .collect()
}
