//! What Write and Edit share: load a file, work out its new content, then preview that or write it.

use std::collections::HashMap;
use std::io::Read;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use terret_core::prelude::*;
use terret_core::seam::{Access, Fs, REDACTED};
use terret_core::tool::Diff;

use super::diff::hunks;
use super::seen::{Seen, Unseen, Version};
use crate::blocking::blocking;
use crate::cut::Scissors;

/// The largest file that can be changed, before or after.
pub(super) const LARGEST: usize = 128 << 20;

/// Why a file was left as it was.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error(transparent)]
    Unseen(#[from] Unseen),
    #[error("it does not exist; Write makes a new file")]
    Missing,
    #[error("it is, or would be, over {} MiB; change it with a command", LARGEST >> 20)]
    TooLarge,
    #[error("{REDACTED} stands for a secret in it, which you cannot see. Use Edit, on text that leaves the secret out")]
    Secret,
    #[error(
        "it is not UTF-8, so only ASCII can be added to it safely. Use Edit with ASCII, or convert it with a command"
    )]
    Encoding,
    #[error("old_string is empty, and the file is not")]
    NothingToFind,
    #[error("new_string is the same as old_string. Line endings follow the file's; convert them with a command")]
    Same,
    #[error("old_string is there more than once (lines {0}). Include more of the text around it, or set replace_all")]
    Ambiguous(String),
    #[error("old_string is not there. {0}")]
    NoMatch(String),
}

/// A file as it is now.
pub(super) struct Current<'a> {
    /// None if there is no such file.
    pub(super) content: Option<&'a [u8]>,
    /// Whether the model has seen all of that.
    pub(super) seen: Result<(), Unseen>,
    pub(super) scissors: &'a Scissors,
}

/// The arguments of a call that changes one file.
pub(super) trait Revise: DeserializeOwned + JsonSchema + Send + 'static {
    /// The tool's name.
    const TOOL: &str;

    fn path(&self) -> &Path;

    /// The file's new content, and a few words on what was done.
    fn revise(self, current: Current<'_>) -> Result<(Vec<u8>, String), Refusal>;
}

struct Change {
    content: Vec<u8>,
    /// Set if the model will know all of the new content.
    known: Option<Version>,
    summary: String,
    diffs: Vec<Diff>,
}

/// The tool whose arguments are `A`.
pub(super) struct Changer<A> {
    locks: Arc<Locks>,
    arguments: PhantomData<fn(A)>,
}

impl<A> Changer<A> {
    pub(super) fn new(locks: &Arc<Locks>) -> Self {
        Self { locks: locks.clone(), arguments: PhantomData }
    }
}

#[async_trait]
impl<A: Revise> Tool for Changer<A> {
    type Args = A;
    const NAME: &'static str = A::TOOL;

    fn intent(&self, args: &A) -> Intent {
        Intent::new(Kind::Edit, format!("{} {}", A::TOOL, args.path().display())).path(args.path())
    }

    async fn preview(&self, args: A, call: &Call) -> Vec<Diff> {
        let Ok(target) = Target::new(args.path(), call) else { return Vec::new() };
        plan(args, &target, call).await.map(|change| change.diffs).unwrap_or_default()
    }

    async fn run(&self, args: A, call: &Call) -> Result<Output, ToolError> {
        let (target, name) = (Target::new(args.path(), call)?, args.path().display().to_string());
        let _alone = self.locks.of(&target.real).lock_owned().await;
        let Change { content, known, summary, diffs } = plan(args, &target, call).await?;
        target.fs.write(&target.path, content).await?;

        let mut text = format!("{name}: {summary}.");
        // An editor may have formatted the file on saving it.
        if let Some(known) = known
            && let Ok(Some(saved)) = target.load().await
            && let Some(saved) = Version::of(&saved)
        {
            call.ctx().local::<Seen>().note_whole(&target.real, saved);
            if saved != known {
                text += " It was reformatted on saving; read it before you edit it again.";
            }
        }
        Ok(Output { diffs, ..text.into() })
    }
}

async fn plan(args: impl Revise, target: &Target, call: &Call) -> Result<Change, ToolError> {
    let (old, target) = (target.load().await?, target.clone());
    let (scissors, record) = (Scissors::of(call.ctx()), call.ctx().local::<Seen>());
    blocking(move |_| {
        let old = old.as_deref();
        let seen = old.filter(|old| !old.is_empty()).map_or(Ok(()), |old| record.check(&target.real, Version::of(old)));
        let knew = seen.is_ok();
        let current = Current { content: old, seen, scissors: &scissors };
        let (content, summary) = args.revise(current).map_err(|refusal| target.refuse(&refusal))?;
        let diffs = hunks(&target.path, old, &content, &scissors);
        Ok(Change { known: knew.then(|| Version::of(&content)).flatten(), content, summary, diffs })
    })
    .await
}

#[derive(Clone)]
struct Target {
    fs: Arc<dyn Fs>,
    path: PathBuf,
    real: PathBuf,
}

impl Target {
    fn new(path: &Path, call: &Call) -> Result<Self, ToolError> {
        let (fs, path) = (call.ctx().get::<dyn Fs>()?, call.session().absolute(path));
        Ok(Self { real: fs.resolve(&path, Access::Write)?, fs, path })
    }

    async fn load(&self) -> Result<Option<Vec<u8>>, ToolError> {
        let size = self.real.metadata().map_or(0, |found| found.len());
        if size > LARGEST as u64 {
            return Err(self.refuse(&Refusal::TooLarge));
        }
        let mut source = match self.fs.open(&self.path).await {
            Err(error) if error.is_missing() => return Ok(None),
            opened => opened?,
        };
        let mut content = Vec::with_capacity(size as usize);
        blocking(move |_| Ok(source.read_to_end(&mut content).map(|_| Some(content))?)).await
    }

    fn refuse(&self, refusal: &Refusal) -> ToolError {
        ToolError::new(format!("{} was not changed: {refusal}", self.path.display()))
    }
}

/// Lets one change at a time reach a file, as subagents and other sessions work side by side.
#[derive(Default)]
pub(super) struct Locks(Mutex<HashMap<PathBuf, Weak<tokio::sync::Mutex<()>>>>);

impl Locks {
    fn of(&self, real: &Path) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.0.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        let lock = locks.get(real).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(real.into(), Arc::downgrade(&lock));
        lock
    }
}
