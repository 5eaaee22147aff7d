//! `trt sessions`: the log from the command line. The doc comments here are the help text.

mod archive;
mod export;
mod html;
mod list;
mod markdown;
mod remove;
mod transcript;
mod undo;

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use terret_core::Ctx;
use terret_core::kernel::BoxError;
use terret_core::log::{ListQuery, SessionId, SessionInfo, Store, StoreError};
use terret_core::session::Sessions;

use super::terminal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List sessions, newest first
    #[command(alias = "ls")]
    List(list::Args),
    /// Print a session, with long tool results cut
    Show(Which),
    /// Make a session that continues another, and print its id
    Fork(Which),
    /// Remove sessions, with their subagents' sessions
    Rm {
        /// The sessions
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Remove old sessions, and give their space back
    Prune(remove::Prune),
    /// Write a session as JSON Lines, Markdown or one HTML page
    Export(export::Args),
    /// Add the sessions of a JSON Lines export to the store, and print their ids
    Import {
        /// The export; with none or `-`, stdin
        file: Option<PathBuf>,
    },
    /// Put back what a session's last turn changed, and take that turn out of the model's view
    Undo(Which),
    /// Return what `undo` took back
    Redo(Which),
}

#[derive(clap::Args)]
pub(crate) struct Which {
    /// The session; with none, the newest in this folder
    id: Option<String>,
}

pub(crate) async fn run(command: Command, ctx: &Ctx) -> Result<(), BoxError> {
    let sessions = ctx.get::<Sessions>()?;
    let (store, host) = (&**sessions.store(), ctx.host());
    let open = async |which: Which| Ok::<_, BoxError>(sessions.open(&which.find(ctx).await?.id).await?);
    match command {
        Command::List(args) => list::run(args, store, host).await,
        Command::Show(which) => export::show(store, which.find(ctx).await?).await,
        Command::Fork(which) => {
            let source = open(which).await?;
            let info = SessionInfo { owner: source.info().owner.clone(), ..SessionInfo::new(source.cwd()) };
            say(&sessions.fork(&source, info).await?.id().0)
        }
        Command::Rm { ids } => remove::named(store, ids).await,
        Command::Prune(args) => remove::prune(store, args).await,
        Command::Export(args) => export::run(args, ctx).await,
        Command::Import { file } => archive::import(store, file).await,
        Command::Undo(which) => undo::run(open(which).await?, "/undo").await,
        Command::Redo(which) => undo::run(open(which).await?, "/redo").await,
    }
}

impl Which {
    async fn find(self, ctx: &Ctx) -> Result<SessionInfo, BoxError> {
        let (store, here) = (ctx.get::<dyn Store>()?, ctx.host().cwd());
        if let Some(id) = self.id {
            return named(&*store, id).await;
        }
        let newest =
            store.list(&ListQuery { cwd: Some(here.into()), limit: Some(1), ..ListQuery::default() }).await?.pop();
        Ok(newest.ok_or(format!("there is no session in {}; name one from `trt sessions list`", here.display()))?)
    }
}

async fn named(store: &dyn Store, id: String) -> Result<SessionInfo, BoxError> {
    store.info(&SessionId(id.clone())).await.map_err(|error| match error {
        StoreError::NotFound => format!("`{id}`: {error}").into(),
        error => error.into(),
    })
}

/// Prints text that came from a log, and a newline.
fn say(text: &str) -> Result<(), BoxError> {
    Ok(terminal::print(terminal::harmless(text) + "\n")?)
}

/// A time of the log on the user's clock.
fn local(at: u64, format: &str) -> String {
    let time = Timestamp::from_millisecond(at as i64).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime(format).to_string()
}
