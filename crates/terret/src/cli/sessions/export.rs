//! `trt sessions show` and `export`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use terret_core::Ctx;
use terret_core::kernel::BoxError;
use terret_core::log::{ListQuery, SessionInfo, Store};

use super::transcript::Transcript;
use super::{Which, archive, html, markdown, terminal};

/// How much of a tool's result `show` prints, in bytes.
const LONGEST_SHOWN: usize = 2000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: Which,
    /// Every session, as JSON Lines
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// The default follows the extension of --output, or else is jsonl
    #[arg(long, short)]
    format: Option<Format>,
    /// Write this file, which only you can read, in place of stdout
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Every event, with those of subagents: what `import` reads
    Jsonl,
    /// The conversation, with calls, results and diffs
    #[value(alias = "md")]
    Markdown,
    /// The same as one page, with timings and cost
    #[value(alias = "htm")]
    Html,
}

pub(super) async fn show(store: &dyn Store, info: SessionInfo) -> Result<(), BoxError> {
    let records = store.read(&info.id, 0, usize::MAX).await?;
    Ok(print(&markdown::render(&Transcript::new(&info, &records), LONGEST_SHOWN))?)
}

pub(super) async fn run(Args { which, all, format, output }: Args, ctx: &Ctx) -> Result<(), BoxError> {
    let by_name = || Format::from_str(output.as_ref()?.extension()?.to_str()?, true).ok();
    let format = format.or_else(by_name).unwrap_or(Format::Jsonl);
    if all && format != Format::Jsonl {
        return Err("--all writes JSON Lines; name one session for the other formats".into());
    }
    let store = ctx.get::<dyn Store>()?;
    let sessions = if all { store.list(&ListQuery::default()).await? } else { vec![which.find(ctx).await?] };
    let Some(path) = output.filter(|path| path != "-") else { return write(&*store, sessions, format, print).await };

    // What was there is replaced only by a whole export.
    let unwritable = |error| io::Error::other(format!("{} cannot be written: {error}", path.display()));
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return Err(unwritable(io::Error::other("it is not a regular file; redirect stdout instead")).into());
    }
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new("."))).map_err(unwritable)?;
    write(&*store, sessions, format, |text| file.write_all(text.as_bytes()).map_err(unwritable)).await?;
    file.as_file().sync_all().map_err(unwritable)?;
    file.persist(&path).map_err(|failed| unwritable(failed.error))?;
    Ok(())
}

async fn write(
    store: &dyn Store,
    mut sessions: Vec<SessionInfo>,
    format: Format,
    mut out: impl FnMut(&str) -> io::Result<()>,
) -> Result<(), BoxError> {
    while let Some(info) = sessions.pop() {
        let records = store.read(&info.id, 0, usize::MAX).await?;
        out(&match format {
            Format::Markdown => markdown::render(&Transcript::new(&info, &records), usize::MAX),
            Format::Html => html::render(&Transcript::new(&info, &records)),
            Format::Jsonl => {
                sessions.extend(archive::subagents(store, &info, &records).await?);
                archive::render(info, &records)?
            }
        })?;
    }
    Ok(())
}

/// A program gets the text as it is, and a terminal gets it made harmless.
pub(super) fn print(text: &str) -> io::Result<()> {
    if io::stdout().is_terminal() { terminal::print(terminal::harmless(text)) } else { terminal::print(text) }
}
