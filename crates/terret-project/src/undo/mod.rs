//! Undo: a snapshot as a turn starts, another as it ends, and commands that move between the two.
//!
//! This file takes the snapshots. [`history`] finds them in the log again, [`blame`] tells the turn's changes from
//! other people's, [`journey`] decides which files move, and [`restore`] moves them.

mod blame;
mod commands;
mod diff;
mod history;
mod journey;
mod report;
mod restore;
mod snapshot;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::Shared;
use history::Mark;
use parking_lot::Mutex;
use snapshot::{Snapshot, SnapshotError, Vault};
use terret_core::log::{Event, Level, Seq, Stop, StoreError};
use terret_core::prelude::*;
use terret_core::seam::Workspace;
use terret_core::session::{Turn, TurnError};
use terret_core::tool::Execute;
use tokio::sync::{OnceCell, oneshot};

use crate::documents::working_folders;

/// Takes snapshots of the workspace around each turn that changes it, and adds `/undo`, `/redo` and `/diff`.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Undo {
    /// A larger file is left out of snapshots.
    max_file_bytes: u32,
    /// The most bytes in one snapshot. The rest is left out.
    max_bytes: u64,
    /// The most files and folders in one snapshot. The rest is left out.
    max_files: u64,
    /// How many bytes of a folder's earlier versions are kept at least. At most about twice this is kept.
    history_bytes: u64,
    /// A folder's snapshots may be deleted when nobody has worked in it for this many days.
    keep_days: u64,
    /// Tools that leave something running. Changes made after one is called count as the turn's, until the turn ends.
    background_tools: Vec<String>,
}

impl Default for Undo {
    fn default() -> Self {
        Self {
            max_file_bytes: 8 << 20,
            max_bytes: 1 << 30,
            max_files: 500_000,
            history_bytes: 256 << 20,
            keep_days: 30,
            background_tools: ["job_start", "terminal_open", "terminal_input"].map(String::from).into(),
        }
    }
}

#[async_trait]
impl Plugin for Undo {
    const NAME: &str = "Terret::Project::Undo";
    const NEEDS: &[Service] = &[Service::of::<Workspace>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let vault = Arc::new(Vault::new(self, ctx.get()?, ctx.host().clone()));
        commands::add(ctx, &vault);
        ctx.wrap(Recorder(vault));
        ctx.wrap(Gate);
        Ok(())
    }
}

terret_core::register!(Undo);

/// What undo keeps of a session that the user talks to.
#[derive(Default)]
struct Tracker {
    folders: OnceLock<Vec<PathBuf>>,
    turn: Mutex<Option<Arc<Recording>>>,
    /// Held until a cancelled turn's last snapshot is in the log.
    finishing: Arc<tokio::sync::Mutex<()>>,
    told_of_caps: AtomicBool,
}

/// The turn that is running.
struct Recording {
    turn: Seq,
    before: Shared<oneshot::Receiver<Result<Vec<Snapshot>, SnapshotError>>>,
    /// Set by the first mutating call: whether `before` is in the log.
    logged: OnceCell<bool>,
    /// See [`Mark::After`].
    met: Mutex<Vec<(String, i64)>>,
}

struct Recorder(Arc<Vault>);

#[async_trait]
impl Wrap<Turn> for Recorder {
    async fn wrap(&self, turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        if turn.session.parent().is_some() {
            return next.run(turn).await;
        }
        let (session, cancel) = (turn.session.clone(), turn.cancel.clone());
        let tracker = session.ctx().local::<Tracker>();
        let folders = tracker.folders.get_or_init(|| {
            let finishing = tracker.finishing.clone();
            session.ctx().on_end(async move { drop(finishing.lock().await) });
            covered(&self.0.workspace, &session)
        });

        let (vault, folders, (send, before)) = (self.0.clone(), folders.clone(), oneshot::channel());
        let take = move || {
            let (vault, folders) = (vault.clone(), folders.clone());
            async move { vault.take(&folders).await }
        };
        session.ctx().spawn(take().map(|taken| drop(send.send(taken))));
        let recording = Arc::new(Recording {
            turn: session.state(|state| state.open_turn.unwrap_or(state.head)),
            before: before.shared(),
            logged: OnceCell::new(),
            met: Mutex::default(),
        });
        *tracker.turn.lock() = Some(recording.clone());
        let outcome = next.run(turn).await;
        *tracker.turn.lock() = None;

        if recording.logged.get() == Some(&true) {
            let (after, finishing) = (take(), tracker.finishing.clone().lock_owned().await);
            let finish = tokio::spawn(async move {
                if let Err(error) = recording.finish(&session, after.await).await {
                    tracing::warn!(%error, "the end of a turn was not recorded, so undo will treat it as a crash");
                }
                drop(finishing);
            });
            // Whatever the user changes once the turn is over must be in neither snapshot. Only a cancel cannot wait.
            cancel.run_until_cancelled(finish).await;
        }
        outcome
    }
}

/// Holds back the first mutating call of a turn, a subagent's too, until the snapshot is in the log.
struct Gate;

#[async_trait]
impl Wrap<Execute> for Gate {
    async fn wrap(&self, execute: Execute, next: Next<'_, Execute>) -> Output {
        let call = execute.call();
        if call.intent().mutating {
            let root = call.session().root();
            let tracker = root.ctx().local::<Tracker>();
            if let Some(recording) = { tracker.turn.lock().clone() } {
                let logged = recording.logged.get_or_try_init(|| recording.begin(root, &tracker));
                match call.cancel().run_until_cancelled(logged).await {
                    None => return Output::failure("The user cancelled before this call began, so it never ran."),
                    Some(Err(error)) => return Output::failure(format!("This call never ran: {error}")),
                    Some(Ok(_)) => recording.meet(&call.intent().paths),
                }
            }
        }
        next.run(execute).await
    }
}

impl Recording {
    async fn begin(&self, session: &Session, tracker: &Tracker) -> Result<bool, StoreError> {
        drop(tracker.finishing.lock().await);
        let closed = |error| Err(SnapshotError::io(session.cwd(), error));
        let snapshots = match self.before.clone().await.unwrap_or_else(closed) {
            Ok(snapshots) => snapshots,
            Err(error) => {
                let warning = format!("/undo will not be able to restore this turn's files: {error}");
                return session.log(Event::notice(Level::Warning, warning)).await.map(|_| false);
            }
        };
        let over_cap: Vec<_> = snapshots.iter().flat_map(|snapshot| &snapshot.over_cap).collect();
        let notice = (!over_cap.is_empty() && !tracker.told_of_caps.swap(true, Ordering::Relaxed)).then(|| {
            let names: Vec<_> = over_cap.iter().map(|path| report::name(path, session.cwd())).collect();
            let text = format!("/undo does not cover files past its size caps, such as {}.", names.join(", "));
            Event::notice(Level::Info, text)
        });
        session.append(Mark::Before { turn: self.turn, snapshots }.event().into_iter().chain(notice)).await?;
        Ok(true)
    }

    fn meet(&self, paths: &[PathBuf]) {
        let stamp = |path: &PathBuf| {
            let found = path.metadata().ok()?;
            Some((path.to_str()?.to_owned(), found.ctime() * 1_000_000_000 + found.ctime_nsec()))
        };
        self.met.lock().extend(paths.iter().filter_map(stamp));
    }

    async fn finish(&self, session: &Session, after: Result<Vec<Snapshot>, SnapshotError>) -> Result<(), BoxError> {
        let met = std::mem::take(&mut *self.met.lock());
        session.stage(Mark::After { turn: self.turn, snapshots: after?, met }.event()).await?;
        Ok(())
    }
}

/// The workspace's roots. But where a root holds many repositories and the session works in some, those alone.
fn covered(workspace: &Workspace, session: &Session) -> Vec<PathBuf> {
    let working: Vec<_> = working_folders(session).iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    let mut folders = Vec::new();
    for root in workspace.roots() {
        let repositories = working.iter().filter(|folder| folder.starts_with(root)).map(|folder| {
            let inside = folder.ancestors().take_while(|above| above.starts_with(root));
            inside.filter(|above| above.join(".git").exists()).last().map(Path::to_path_buf)
        });
        let repositories = repositories.collect::<Option<Vec<_>>>().filter(|found| !found.is_empty());
        folders.extend(repositories.unwrap_or_else(|| vec![root.clone()]));
    }
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}
