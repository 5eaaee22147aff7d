//! Takes one turn's files back, or forward again: which may move, and what to say of the rest.

use std::path::{Path, PathBuf};

use terret_core::log::{Content, Event};
use terret_core::{Session, text};

use super::blame::Blame;
use super::history::PastTurn;
use super::report::{Fate, Report, name};
use super::restore::{Move, restore};
use super::snapshot::{Comparison, Node, Omission, Shape, Snapshot, SnapshotError, Vault};

/// The most folders that one note names.
const MOST_GAPS: usize = 10;

#[derive(Clone, Copy)]
pub(super) struct Journey {
    pub(super) back: bool,
    /// Whether everything that changed during the turn moves, whoever changed it.
    pub(super) all: bool,
}

impl Journey {
    /// Gives the report for the user. This blocks.
    pub(super) fn make(self, vault: &Vault, session: &Session, past: &PastTurn) -> Result<String, SnapshotError> {
        let blame = Blame::new(session.ctx(), past, &vault.config.background_tools);
        let (mut report, cwd) = (Report::default(), real_cwd(session));
        if let Some((before, after)) = past.before.as_ref().zip(past.after.as_ref()) {
            for comparison in vault.compare(before, after)? {
                self.move_files(vault, &comparison, &blame, &mut report)?;
            }
            note_gaps(vault, before, &blame, &cwd, &mut report);
        } else if blame.mutated {
            report.note("The turn has no snapshot, so any changes that it made to files remain.");
        }
        let did = if self.back { "Undid" } else { "Redid" };
        Ok(report.markdown(&format!("{did} the turn{}.", quote(past)), &cwd))
    }

    fn move_files(
        self,
        vault: &Vault,
        sides: &Comparison,
        blame: &Blame,
        report: &mut Report,
    ) -> Result<(), SnapshotError> {
        let (base, mut moves) = (&sides.folder, Vec::new());
        for change in &sides.changes {
            let path = base.join(&change.path);
            let (from, to) = if self.back { (change.new, change.old) } else { (change.old, change.new) };
            match lacks_a_copy(from, to).or_else(|| vault.workspace.is_hidden(&path).then_some(Omission::Hidden)) {
                Some(why) => report.add(path, Fate::Omitted(Some(why))),
                None if self.all || blame.owns(&path, change) => moves.push(Move { path: &change.path, from, to }),
                None if self.back => {
                    report.add(path, Fate::NotTheTurns);
                    report.note("To take back other people's changes too, `/redo` and then `/undo all`.");
                }
                None => {}
            }
        }
        let root = vault.open(base).map_err(|error| SnapshotError::io(base, error))?;
        restore(base, &root, if self.back { &sides.old } else { &sides.new }, &moves, report);
        Ok(())
    }
}

/// A file that has since outgrown its cap can still go back. Nothing else without a copy is replaced or removed.
fn lacks_a_copy(from: Option<Node>, to: Option<Node>) -> Option<Omission> {
    let lost = from.filter(|from| to.is_none() || from.found.shape == Shape::Folder);
    to.into_iter().chain(lost).find_map(|node| node.omission())
}

/// Says where the turn may have changed things that no snapshot looked at.
fn note_gaps(vault: &Vault, snapshots: &[Snapshot], blame: &Blame, cwd: &Path, report: &mut Report) {
    for path in &blame.named {
        if !snapshots.iter().any(|snapshot| vault.reaches(snapshot, path)) {
            report.add(path.clone(), Fate::Omitted(None));
        }
    }
    let unseen = snapshots.iter().flat_map(|snapshot| vault.unseen_folders(snapshot));
    let mut gaps: Vec<_> = unseen.take(MOST_GAPS).map(|folder| format!("inside {}", name(&folder, cwd))).collect();
    let narrowed = snapshots.iter().filter(|snapshot| !vault.workspace.roots().contains(&snapshot.folder));
    gaps.extend(narrowed.map(|snapshot| format!("outside {}", name(&snapshot.folder, cwd))));
    if blame.roamed && !gaps.is_empty() {
        report.note(&format!("Snapshots do not cover what commands changed {}.", gaps.join(", ")));
    }
}

pub(super) fn real_cwd(session: &Session) -> PathBuf {
    session.cwd().canonicalize().unwrap_or_else(|_| session.cwd().into())
}

/// How the turn began, so that the user knows which one it was.
fn quote(past: &PastTurn) -> String {
    let said = past.records.iter().find_map(|record| match &record.event {
        Event::User { content } => Some(Content::join(content)),
        Event::Command { line } => Some(line.clone()),
        _ => None,
    });
    said.map(|said| format!(" “{}”", text::headline(&said, 60))).unwrap_or_default()
}
