//! What `/undo` and `/redo` tell the user.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use super::snapshot::Omission;

/// The most paths that are listed under a heading which asks nothing of the user, and under one that may.
const MOST_DONE: usize = 30;
const MOST_LEFT: usize = 200;

/// What became of one path.
pub(super) enum Fate {
    Restored,
    Removed,
    ChangedSince,
    NotTheTurns,
    Omitted(Option<Omission>),
    Failed(String),
}

#[derive(Default)]
pub(super) struct Report {
    fates: BTreeMap<PathBuf, Fate>,
    notes: BTreeSet<String>,
}

impl Report {
    /// A later fate replaces an earlier one.
    pub(super) fn add(&mut self, path: PathBuf, fate: Fate) {
        self.fates.insert(path, fate);
    }

    pub(super) fn note(&mut self, note: &str) {
        self.notes.insert(note.into());
    }

    pub(super) fn markdown(&self, opening: &str, cwd: &Path) -> String {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (path, fate) in &self.fates {
            let (group, reason) = match fate {
                Fate::Restored => ((0, "Restored", MOST_DONE), None),
                Fate::Removed => ((1, "Removed", MOST_DONE), None),
                Fate::ChangedSince => ((2, "Left alone, because they have changed since", MOST_LEFT), None),
                Fate::NotTheTurns => ((3, "Left alone, because someone else may have changed them", MOST_LEFT), None),
                Fate::Omitted(why) => {
                    ((4, "Left alone, because no snapshot holds them", MOST_LEFT), why.map(|why| why.to_string()))
                }
                Fate::Failed(error) => ((5, "Could not be put back", MOST_LEFT), Some(error.clone())),
            };
            let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            groups.entry(group).or_default().push(format!("- {}{reason}", name(path, cwd)));
        }
        let mut text = opening.to_owned();
        if groups.is_empty() {
            text += " No file was changed.";
        }
        for ((_, heading, most), mut lines) in groups {
            if lines.len() > most {
                lines[most] = format!("- and {} more", lines.len() - most);
                lines.truncate(most + 1);
            }
            let _ = write!(text, "\n\n{heading}:\n{}", lines.join("\n"));
        }
        self.notes.iter().fold(text, |text, note| text + "\n\n" + note)
    }
}

/// A path as a Markdown code span, which nothing in its name can end.
pub(super) fn name(path: &Path, cwd: &Path) -> String {
    let short = path.strip_prefix(cwd).ok().filter(|short| !short.as_os_str().is_empty()).unwrap_or(path);
    format!("`{}`", short.to_string_lossy().replace(|c: char| c == '`' || c.is_control(), "\u{fffd}"))
}
