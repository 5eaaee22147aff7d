//! `/undo`, `/redo` and `/diff`.

use std::path::PathBuf;
use std::sync::Arc;

use terret_core::log::{Content, Event};
use terret_core::prelude::*;
use terret_core::seam::{Command, CommandInfo, CommandResult};
use terret_core::session::Turn;
use terret_core::text;
use tokio::task::spawn_blocking;

use super::blame::Blame;
use super::history::{History, Mark, PastTurn};
use super::report::{Fate, Report, name};
use super::restore::{Move, restore};
use super::snapshot::{Comparison, Omission, Shape, Snapshot, SnapshotError, Vault};
use super::{Tracker, diff};

pub(super) fn add(ctx: &Ctx, vault: &Arc<Vault>) {
    for verb in [Verb::Undo, Verb::Redo, Verb::Diff] {
        ctx.add::<dyn Command>(Arc::new(Slash { verb, vault: vault.clone() }));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verb {
    Undo,
    Redo,
    Diff,
}

#[derive(Clone)]
struct Slash {
    verb: Verb,
    vault: Arc<Vault>,
}

#[async_trait]
impl Command for Slash {
    fn info(&self) -> CommandInfo {
        match self.verb {
            Verb::Undo => CommandInfo::new("undo", "Take back the last turn, and its changes to files"),
            Verb::Redo => CommandInfo::new("redo", "Bring back the turn that was last undone"),
            Verb::Diff => CommandInfo::new("diff", "Show how files have changed during this session"),
        }
    }

    async fn run(&self, turn: &Turn, input: &str) -> Result<CommandResult, BoxError> {
        if !input.is_empty() {
            return Ok(CommandResult::Output(format!("`/{}` takes no input, so nothing was done.", self.info().name)));
        }
        let tracker = turn.session.ctx().local::<Tracker>();
        drop(turn.cancel.run_until_cancelled(tracker.finishing.lock()).await.ok_or("cancelled")?);
        let history = History(turn.session.records().await?);
        Ok(CommandResult::Output(match self.verb {
            Verb::Undo => self.undo(turn, history).await?,
            Verb::Redo => self.redo(turn, history).await?,
            Verb::Diff => self.diff(turn, history).await?,
        }))
    }
}

impl Slash {
    async fn undo(&self, turn: &Turn, history: History) -> Result<String, BoxError> {
        let Some(start) = history.turns_in_view().pop() else { return Ok("There is nothing to undo.".into()) };
        let mut past = history.turn(start);
        if let (Some(before), None) = (&past.before, &past.after) {
            let snapshots = self.now(turn, before).await?;
            turn.session
                .append(Mark::After { turn: start, snapshots: snapshots.clone(), met: Vec::new() }.event())
                .await?;
            past.after = Some(snapshots);
        }
        // Files first: if Terret stops in between, undoing again finishes the work.
        let report = self.move_files(&turn.session, past, "Undid").await?;
        let mark = Mark::Undone { turn: start }.event();
        turn.session.append(mark.into_iter().chain([Event::Rewound { to: start - 1 }])).await?;
        Ok(report)
    }

    async fn redo(&self, turn: &Turn, history: History) -> Result<String, BoxError> {
        let Some((start, to)) = history.last_undone() else { return Ok("There is nothing to redo.".into()) };
        let report = self.move_files(&turn.session, history.turn(start), "Redid").await?;
        turn.session.append(Mark::Redone { turn: start }.event().into_iter().chain([Event::Rewound { to }])).await?;
        Ok(report)
    }

    async fn diff(&self, turn: &Turn, history: History) -> Result<String, BoxError> {
        let unchanged = || "No file has changed during this session.".to_owned();
        let Some(first) = history.first_snapshots() else { return Ok(unchanged()) };
        let (now, vault, cwd) = (self.now(turn, &first).await?, self.vault.clone(), real_cwd(&turn.session));
        let render = move || compare(&vault, &first, &now).map(|comparisons| diff::markdown(&comparisons, &cwd));
        Ok(spawn_blocking(render).await??.unwrap_or_else(unchanged))
    }

    /// The same folders as they are now.
    async fn now(&self, turn: &Turn, earlier: &[Snapshot]) -> Result<Vec<Snapshot>, BoxError> {
        let folders: Vec<_> = earlier.iter().map(|snapshot| snapshot.folder.clone()).collect();
        Ok(turn.cancel.run_until_cancelled(self.vault.take(&folders)).await.ok_or("cancelled")??)
    }

    /// Once begun, this is not cancelled: half an undo is worse than a whole one.
    async fn move_files(&self, session: &Session, past: PastTurn, did: &'static str) -> Result<String, BoxError> {
        let (this, session) = (self.clone(), session.clone());
        let work = move || {
            let blame = Blame::new(session.ctx(), &past, &this.vault.config.background_tools);
            let (mut report, cwd) = (Report::default(), real_cwd(&session));
            if let Some((before, after)) = past.before.as_ref().zip(past.after.as_ref()) {
                for comparison in compare(&this.vault, before, after)? {
                    this.apply(&comparison, &blame, &mut report)?;
                }
                this.note_gaps(before, &blame, &cwd, &mut report);
            } else if blame.mutated {
                report.notes.push("The turn has no snapshot, so any changes that it made to files remain.".into());
            }
            Ok::<_, SnapshotError>(report.markdown(&format!("{did} the turn{}.", quote(&past)), &cwd))
        };
        Ok(spawn_blocking(work).await??)
    }

    fn apply(&self, comparison: &Comparison, blame: &Blame, report: &mut Report) -> Result<(), SnapshotError> {
        let (base, back) = (&comparison.folder, self.verb == Verb::Undo);
        let mut moves = Vec::new();
        for change in &comparison.changes {
            let path = base.join(&change.path);
            let (from, to) = if back { (change.new, change.old) } else { (change.old, change.new) };
            // A file that outgrew its cap can still go back. Nothing else without a copy is replaced or removed.
            let replaceable = from.is_some_and(|from| from.found.shape != Shape::Folder) && to.is_some();
            let omission =
                to.and_then(|to| to.omission()).or(from.filter(|_| !replaceable).and_then(|it| it.omission()));
            match omission.or_else(|| self.vault.workspace.is_hidden(&path).then_some(Omission::Hidden)) {
                Some(why) => report.add(path, Fate::Omitted(why)),
                None if blame.owns(&path, change) => moves.push(Move { path: &change.path, from, to }),
                None => report.add(path, Fate::NotTheTurns),
            }
        }
        let root = self.vault.open(base).map_err(|error| SnapshotError::io(base, error))?;
        restore(base, &root, if back { &comparison.old } else { &comparison.new }, &moves, report);
        Ok(())
    }

    /// Says where the turn may have changed things that no snapshot looked at.
    fn note_gaps(&self, snapshots: &[Snapshot], blame: &Blame, cwd: &std::path::Path, report: &mut Report) {
        for path in &blame.named {
            if !snapshots.iter().any(|snapshot| self.vault.reaches(snapshot, path)) {
                report.add(path.clone(), Fate::Uncovered);
            }
        }
        if !blame.roamed {
            return;
        }
        let unseen = snapshots.iter().flat_map(|snapshot| self.vault.unseen_folders(snapshot));
        let mut gaps: Vec<_> = unseen.take(10).map(|folder| format!("inside {}", name(&folder, cwd))).collect();
        let narrowed = snapshots.iter().filter(|snapshot| !self.vault.workspace.roots().contains(&snapshot.folder));
        gaps.extend(narrowed.map(|snapshot| format!("outside {}", name(&snapshot.folder, cwd))));
        if !gaps.is_empty() {
            report.notes.push(format!("Snapshots do not cover what commands changed {}.", gaps.join(", ")));
        }
    }
}

fn compare(vault: &Vault, old: &[Snapshot], new: &[Snapshot]) -> Result<Vec<Comparison>, SnapshotError> {
    let pairs = old.iter().filter_map(|old| Some((old, new.iter().find(|new| new.folder == old.folder)?)));
    pairs.map(|(old, new)| vault.compare(old, new)).collect()
}

fn real_cwd(session: &Session) -> PathBuf {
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
