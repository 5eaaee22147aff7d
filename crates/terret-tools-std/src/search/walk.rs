//! The one walk of Glob and Grep: dotfiles but not `.git`, no links followed, nothing hidden, and ignore rules obeyed.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use ignore::{DirEntry, WalkBuilder, WalkState};
use terret_core::CancellationToken;
use terret_core::prelude::*;
use terret_core::seam::{Access, Fs, Workspace};

const IGNORE_FILES: [&str; 2] = [".gitignore", ".ignore"];

pub(super) struct Walk {
    /// The real path of the folder or file where it starts.
    pub(super) base: PathBuf,
    /// Callers may narrow the walk through this.
    pub(super) builder: WalkBuilder,
    cwd: PathBuf,
    skipped: Arc<Skipped>,
    obeys_rules: bool,
}

#[derive(Default)]
struct Skipped {
    by_rules: AtomicBool,
    hidden: AtomicUsize,
    unreadable: AtomicUsize,
}

impl Walk {
    pub(super) fn new(call: &Call, path: &Path, no_ignore: bool) -> Result<Self, ToolError> {
        let (fs, workspace) = (call.ctx().get::<dyn Fs>()?, call.ctx().get::<Workspace>()?);
        let (session, skipped) = (call.session(), Arc::new(Skipped::default()));
        let base = fs.resolve(&session.absolute(path), Access::Read)?;
        base.metadata().map_err(|error| ToolError::new(format!("{}: {error}", path.display())))?;
        let cwd = session.cwd().canonicalize().unwrap_or_else(|_| session.cwd().into());

        // Outside a repository nothing marks where the project ends, so the rules of folders above do not count.
        let repository = base.ancestors().position(|folder| folder.join(".git").exists());
        let has_rules = |folder: &Path| IGNORE_FILES.iter().any(|name| folder.join(name).exists());
        skipped.by_rules.store(base.ancestors().take(repository.unwrap_or(0) + 1).any(has_rules), Relaxed);
        let mut builder = WalkBuilder::new(&base);
        builder.standard_filters(!no_ignore).hidden(false).current_dir(&base);
        builder.require_git(repository.is_some()).parents(repository.is_some() && !no_ignore);

        let noted = skipped.clone();
        builder.filter_entry(move |entry| {
            if IGNORE_FILES.iter().any(|name| entry.file_name() == *name) {
                noted.by_rules.store(true, Relaxed);
            }
            let path = entry.path();
            let hidden = workspace.hides_entry(path) || is_folder(entry) && fs.resolve(path, Access::Read).is_err();
            if hidden {
                noted.hidden.fetch_add(1, Relaxed);
            }
            !hidden && entry.file_name() != ".git"
        });
        Ok(Self { base, builder, cwd, skipped, obeys_rules: !no_ignore })
    }

    /// Gives each entry to one of several threads' visitors, which says whether it could be read.
    pub(super) fn run<V>(&self, abandoned: &CancellationToken, mut visitor: impl FnMut() -> V)
    where
        V: FnMut(&DirEntry) -> bool + Send,
    {
        self.builder.build_parallel().run(|| {
            let mut visit = visitor();
            Box::new(move |entry| {
                if !entry.is_ok_and(|entry| visit(&entry)) {
                    self.skipped.unreadable.fetch_add(1, Relaxed);
                }
                if abandoned.is_cancelled() { WalkState::Quit } else { WalkState::Continue }
            })
        });
    }

    /// A path as the model should give it back.
    pub(super) fn name<'a>(&self, real: &'a Path) -> &'a Path {
        real.strip_prefix(&self.cwd).unwrap_or(real)
    }

    /// What the walk left out, a line for each cause.
    pub(super) fn notes(&self, found_any: bool) -> String {
        let Skipped { by_rules, hidden, unreadable } = &*self.skipped;
        let mut notes = String::new();
        // Rules can also come from git's own settings, so with nothing found they are always worth a thought.
        if self.obeys_rules && self.base.is_dir() && (by_rules.load(Relaxed) || !found_any) {
            notes += "\n[Ignore rules applied; no_ignore includes ignored files.]";
        }
        for (count, cause) in [(hidden, "hidden by the profile"), (unreadable, "unreadable, or too large")] {
            if let count @ 1.. = count.load(Relaxed) {
                notes += &format!("\n[Skipped as {cause}: {count}.]");
            }
        }
        notes
    }
}

pub(super) fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_some_and(|kind| kind.is_dir())
}
