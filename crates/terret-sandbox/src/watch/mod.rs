//! Follows the workspace from one command to the next, for what must be hidden from commands or closed to them.

mod audit;
pub(crate) mod git;
mod git_config;
mod stamp;
mod survey;

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(crate) use audit::Audit;
pub(crate) use survey::Survey;

use crate::policy::{Policy, outermost, within};
use crate::wire::Bind;

/// What is done to a path that commands could otherwise use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shield {
    /// It cannot be moved or removed.
    Pin,
    /// It cannot be changed.
    Close,
    /// It cannot be read either.
    Hide,
}

/// A shield over one file or folder. Covers sort parents first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cover {
    pub path: PathBuf,
    pub shield: Shield,
    /// Replacing a file from outside, as editors do, takes the mount off it. The new file is another cover.
    identity: (u64, Option<SystemTime>),
}

pub(crate) type Covers = BTreeSet<Cover>;

impl Cover {
    /// None if there is nothing there that a mount could go over.
    fn new(path: &Path, shield: Shield) -> Option<Self> {
        let found = path.symlink_metadata().ok().filter(|found| !found.is_symlink())?;
        Some(Self { path: path.into(), shield, identity: (found.ino(), found.created().ok()) })
    }

    /// The mount that enforces it, for a mounter that finds the stand-ins at `stand_ins`. None if the path has gone.
    pub(crate) fn bind(&self, policy: &Policy, stand_ins: &Path) -> Option<io::Result<Bind>> {
        let found = self.path.symlink_metadata().ok()?;
        let from = match self.shield {
            Shield::Hide => policy.state.stand_in(&found).map(|name| stand_ins.join(name)),
            Shield::Pin | Shield::Close => Ok(self.path.clone()),
        };
        Some(from.map(|from| Bind { from, to: self.path.clone(), writable: self.shield == Shield::Pin }))
    }
}

/// The paths of the covers that have this shield.
pub(crate) fn shielded(covers: &Covers, shield: Shield) -> Vec<&Path> {
    covers.iter().filter(|cover| cover.shield == shield).map(|cover| &*cover.path).collect()
}

/// The workspace at one moment.
pub(crate) struct Sight {
    hidden: Vec<PathBuf>,
    git: git::Layout,
}

impl Sight {
    pub(crate) fn take(policy: &Policy, git_folders: &BTreeSet<PathBuf>) -> Self {
        let found = policy.survey.lock().refresh(policy);
        // A hidden link hides what it leads to.
        let real = found.hidden.iter().flat_map(|path| path.canonicalize()).filter(|real| policy.grants(real));
        let real = real.filter(|real| policy.workspace.roots().iter().all(|root| !root.starts_with(real)));
        let hidden = outermost(real.chain(policy.secrets.iter().cloned()).collect());
        Self { hidden, git: git::Layout::of(&found.trees, git_folders, &policy.write) }
    }

    /// The covers that it calls for. Repositories that the session made itself are left to the audit.
    pub(crate) fn covers(&self, audit: &Audit) -> Covers {
        let pinned = self.git.folders.iter().filter(|folder| audit.guards(&folder.join("config")));
        let closed =
            audit.guarded().chain(self.git.foreign.iter().filter(|folder| audit.guards(&folder.join("commondir"))));
        let shields = pinned.map(|path| (path, Shield::Pin)).chain(closed.map(|path| (path, Shield::Close)));
        let shields = shields.filter(|(path, _)| !within(path, &self.hidden));
        let hidden = self.hidden.iter().map(|path| (path, Shield::Hide));
        shields.chain(hidden).filter_map(|(path, shield)| Cover::new(path, shield)).collect()
    }
}
