//! `/undo`, `/redo` and `/diff`.

use std::sync::Arc;

use terret_core::log::{Event, Seq};
use terret_core::prelude::*;
use terret_core::seam::{Command, CommandInfo, CommandResult};
use terret_core::session::Turn;
use tokio::task::spawn_blocking;

use super::history::{History, Mark, PastTurn, Undone};
use super::journey::{Journey, real_cwd};
use super::snapshot::{Snapshot, Vault};
use super::{Tracker, diff};

pub(super) fn add(ctx: &Ctx, vault: &Arc<Vault>) {
    for verb in [Verb::Undo, Verb::Redo, Verb::Diff] {
        ctx.add::<dyn Command>(Arc::new(Slash { verb, vault: vault.clone() }));
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Undo,
    Redo,
    Diff,
}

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
        let tracker = turn.session.ctx().local::<Tracker>();
        drop(turn.cancel.run_until_cancelled(tracker.finishing.lock()).await.ok_or("cancelled")?);
        let history = History(turn.session.records().await?);
        Ok(CommandResult::Output(match (self.verb, input) {
            (Verb::Undo, "" | "all") => self.undo(turn, history, input == "all").await?,
            (Verb::Redo, "") => self.redo(turn, history).await?,
            (Verb::Diff, "") => self.diff(turn, history).await?,
            (Verb::Undo, _) => "Nothing was done. Use `/undo` or `/undo all`, once for each turn.".into(),
            _ => format!("Nothing was done: `/{}` takes no input.", self.info().name),
        }))
    }
}

impl Slash {
    async fn undo(&self, turn: &Turn, history: History, all: bool) -> Result<String, BoxError> {
        let Some(start) = history.turns_in_view().pop() else { return Ok("There is nothing to undo.".into()) };
        let mut past = history.turn(start);
        if let (Some(before), None) = (&past.before, &past.after) {
            let snapshots = self.now(turn, before).await?;
            past.after = Some(snapshots.clone());
            turn.session.append(Mark::After { turn: start, snapshots, met: Vec::new() }.event()).await?;
        }
        self.travel(turn, past, Journey { back: true, all }, Mark::Undone { turn: start, all }, start - 1).await
    }

    async fn redo(&self, turn: &Turn, history: History) -> Result<String, BoxError> {
        let Some(Undone { start, all, at }) = history.last_undone() else {
            return Ok("There is nothing to redo.".into());
        };
        self.travel(turn, history.turn(start), Journey { back: false, all }, Mark::Redone { turn: start }, at).await
    }

    async fn diff(&self, turn: &Turn, history: History) -> Result<String, BoxError> {
        let unchanged = || "No file has changed during this session.".to_owned();
        let Some(first) = history.first_snapshots() else { return Ok(unchanged()) };
        let (now, vault, cwd) = (self.now(turn, &first).await?, self.vault.clone(), real_cwd(&turn.session));
        let render = move || vault.compare(&first, &now).map(|comparisons| diff::markdown(&comparisons, &cwd));
        Ok(spawn_blocking(render).await??.unwrap_or_else(unchanged))
    }

    /// The same folders as they are now.
    async fn now(&self, turn: &Turn, earlier: &[Snapshot]) -> Result<Vec<Snapshot>, BoxError> {
        let folders: Vec<_> = earlier.iter().map(|snapshot| snapshot.folder.clone()).collect();
        Ok(turn.cancel.run_until_cancelled(self.vault.take(&folders)).await.ok_or("cancelled")??)
    }

    /// Moves the files, and then the model's view: if Terret stops in between, the same command finishes the work.
    /// It gives no way to a cancel, as half an undo is worse than a whole one.
    async fn travel(
        &self,
        turn: &Turn,
        past: PastTurn,
        journey: Journey,
        mark: Mark,
        to: Seq,
    ) -> Result<String, BoxError> {
        let (vault, session) = (self.vault.clone(), turn.session.clone());
        let report = spawn_blocking(move || journey.make(&vault, &session, &past)).await??;
        turn.session.append(mark.event().into_iter().chain([Event::Rewound { to }])).await?;
        Ok(report)
    }
}
