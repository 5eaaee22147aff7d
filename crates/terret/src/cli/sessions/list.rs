//! `trt sessions list`.

use std::num::NonZeroUsize;

use terret_core::kernel::{BoxError, Host};
use terret_core::log::{ListQuery, SessionInfo, Store};
use terret_core::text::headline;

use super::{local, say, terminal};

const LONGEST_TITLE: usize = 80;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the sessions of this folder
    #[arg(long)]
    here: bool,
    /// At most this many
    #[arg(long, short = 'n', value_name = "N", default_value = "50")]
    limit: NonZeroUsize,
    /// Every session, however many
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// One JSON object a line
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(args: Args, store: &dyn Store, host: &Host) -> Result<(), BoxError> {
    let limit = if args.all { usize::MAX } else { args.limit.get() };
    let query =
        ListQuery { cwd: args.here.then(|| host.cwd().into()), limit: limit.checked_add(1), ..ListQuery::default() };
    let found = store.list(&query).await?;
    let shown = &found[..found.len().min(limit)];
    if args.json {
        for info in shown {
            super::export::print(&(serde_json::to_string(info)? + "\n"))?;
        }
    } else if shown.is_empty() {
        terminal::tell("There are no sessions yet.");
    } else {
        say(&table(shown))?;
    }
    if found.len() > limit {
        terminal::tell(&format!("These are the newest {limit}; --all lists the rest too."));
    }
    Ok(())
}

pub(super) fn table(sessions: &[SessionInfo]) -> String {
    let folder = |info: &SessionInfo| headline(&info.cwd.to_string_lossy(), usize::MAX);
    let width = sessions.iter().map(|info| folder(info).chars().count()).max().unwrap_or(0).min(LONGEST_TITLE);
    let line = |info: &SessionInfo| {
        let title = headline(info.title.as_deref().unwrap_or("(no title)"), LONGEST_TITLE);
        format!("{}  {}  {:width$}  {title}", info.id, local(info.updated, "%F %R"), folder(info))
    };
    sessions.iter().map(line).collect::<Vec<_>>().join("\n")
}
