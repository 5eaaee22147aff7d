//! The difference between snapshots, as a unified diff.

use std::path::Path;
use std::time::{Duration, Instant};

use similar::TextDiff;

use super::report::name;
use super::snapshot::{Change, Comparison, Node, Pack, Shape};

/// The longest diff, in bytes. Files past it are only named.
const LONGEST: usize = 200_000;
const MOST_NAMED: usize = 200;
/// After this, diffs are still right and no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

/// None if nothing differs.
pub(super) fn markdown(comparisons: &[Comparison], cwd: &Path) -> Option<String> {
    let deadline = Instant::now() + PATIENCE;
    let (mut patch, mut named) = (String::new(), Vec::new());
    for comparison in comparisons {
        for change in &comparison.changes {
            if [change.old, change.new].iter().flatten().all(|node| node.tree().is_some()) {
                continue;
            }
            let path = comparison.folder.join(&change.path);
            let shown = path.strip_prefix(cwd).unwrap_or(&path);
            match hunks(comparison, change, shown, LONGEST - patch.len(), deadline) {
                Ok(hunks) => patch += &hunks,
                Err(why) => named.push(format!("- {} ({why})", name(&path, cwd))),
            }
        }
    }

    let mut parts = Vec::new();
    if !patch.is_empty() {
        let longest_run = patch.split(|c| c != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest_run.max(2) + 1);
        parts.push(format!("{fence}diff\n{patch}{fence}"));
    }
    if !named.is_empty() {
        let count = named.len();
        named.truncate(MOST_NAMED);
        parts.push(format!("Changed, and not shown ({count}):\n{}", named.join("\n")));
    }
    (!parts.is_empty()).then(|| parts.join("\n\n"))
}

/// Fails with the reason why the change cannot be shown in `room` bytes.
fn hunks(sides: &Comparison, change: &Change, path: &Path, room: usize, deadline: Instant) -> Result<String, String> {
    let (old, new) = (text(&sides.old, change.old)?, text(&sides.new, change.new)?);
    let label = |side: &str, text: &Option<String>| match text {
        Some(_) => format!("{side}/{}", path.display()),
        None => "/dev/null".into(),
    };
    let (old_label, new_label) = (label("a", &old), label("b", &new));
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    if old == new {
        return Err(if change.old.zip(change.new).is_some() { "its mode" } else { "empty" }.into());
    }
    let diff = TextDiff::configure().deadline(deadline).diff_lines(&old, &new);
    let hunks = diff.unified_diff().header(&old_label, &new_label).to_string();
    if hunks.len() <= room { Ok(hunks) } else { Err("too long".into()) }
}

fn text(pack: &Pack, node: Option<Node>) -> Result<Option<String>, String> {
    if let Some(why) = node.and_then(|node| node.omission()) {
        return Err(why.to_string());
    }
    let Some((node, object)) = node.and_then(|node| Some((node, node.bytes()?))) else { return Ok(None) };
    let bytes = pack.read(object).map_err(|error| error.to_string())?;
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).ok_or("not UTF-8 text")?;
    Ok(Some(if node.found.shape == Shape::Link { format!("link to {text}\n") } else { text }))
}
