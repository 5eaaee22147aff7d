//! `trt sessions rm` and `prune`.

use jiff::{Span, ZonedDateTime};
use terret_core::kernel::BoxError;
use terret_core::log::{ListQuery, Store, StoreError};

use super::{list, say, terminal};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("rule").required(true).multiple(true))]
pub(crate) struct Prune {
    /// Only those with no turn for this long, such as 30d, 12h or 6mo
    #[arg(long, value_name = "AGE", group = "rule", value_parser = time_ago)]
    older_than: Option<u64>,
    /// Keep the newest N, however old
    #[arg(long, value_name = "N", group = "rule")]
    keep: Option<usize>,
    /// List what would be removed, and remove nothing
    #[arg(long)]
    dry_run: bool,
}

fn time_ago(age: &str) -> Result<u64, &'static str> {
    if age.ends_with(['m', 'M']) {
        return Err("write `mo` for months, or `min` for minutes");
    }
    let then = age.parse::<Span>().and_then(|age| ZonedDateTime::now().checked_sub(age.abs()));
    let then = then.map_err(|_| "expected a number and a unit, such as 30d, 12h or 6mo")?;
    Ok(then.timestamp().as_millisecond().try_into().unwrap_or(0))
}

/// Removes nothing if one of the ids is unknown.
pub(super) async fn named(store: &dyn Store, ids: Vec<String>) -> Result<(), BoxError> {
    let mut doomed = Vec::new();
    for id in ids {
        doomed.push(super::named(store, id).await?.id);
    }
    for id in doomed {
        store.delete(&id).await.map_err(|error| format!("`{id}` was not removed: {error}"))?;
    }
    Ok(())
}

pub(super) async fn prune(store: &dyn Store, Prune { older_than, keep, dry_run }: Prune) -> Result<(), BoxError> {
    let sessions = store.list(&ListQuery::default()).await?.into_iter().skip(keep.unwrap_or(0));
    let doomed: Vec<_> = sessions.filter(|info| older_than.is_none_or(|then| info.updated < then)).collect();
    if dry_run {
        terminal::tell(&format!("Sessions that would be removed: {}", doomed.len()));
        return if doomed.is_empty() { Ok(()) } else { say(&list::table(&doomed)) };
    }
    let mut removed = 0;
    for info in doomed {
        let idle = match store.info(&info.id).await {
            Ok(now) if now.updated != info.updated => Err(StoreError::Busy),
            _ => store.delete(&info.id).await,
        };
        match idle {
            Ok(()) => removed += 1,
            Err(StoreError::Busy) => terminal::tell(&format!("Kept {}, which is in use.", info.id)),
            Err(error) => return Err(error.into()),
        }
    }
    say(&format!("Sessions removed: {removed}"))
}
