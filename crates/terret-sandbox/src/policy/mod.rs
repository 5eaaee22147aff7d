//! What a sandbox grants and withholds, whatever enforces it.

mod env;
mod explain;
mod git_settings;
mod secrets;
mod state;
mod toolchains;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use env::Env;
use parking_lot::Mutex;
pub(crate) use state::State;
use terret_core::kernel::Host;
use terret_core::prelude::*;
use terret_core::seam::Workspace;
pub(crate) use toolchains::Toolchains;

use crate::proxy::Hosts;
use crate::watch::{Survey, git};

/// What a row's config adds to the workspace.
#[derive(Default)]
pub(crate) struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hosts: Arc<Hosts>,
    /// Whether the network is open, and there is no proxy.
    pub online: bool,
}

/// Why a sandbox cannot be set up as it is configured.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PolicyError {
    #[error("`allow_hosts` has no effect on an open network; remove it, or set `network: none`")]
    HostsOnline,
    #[error("{} cannot be granted: {source}. Make it, or correct the `sandbox` row", path.display())]
    Grant { path: PathBuf, source: io::Error },
    #[error("{} is behind a link that commands can change; grant {} instead", path.display(), real.display())]
    Link { path: PathBuf, real: PathBuf },
    #[error("/ cannot be granted, as it holds the host's devices and sockets; name the folders that commands need")]
    Everything,
    #[error("{} cannot be used: {source}. Check its owner, or set TERRET_HOME", path.display())]
    State { path: PathBuf, source: io::Error },
}

impl Grants {
    pub(crate) fn checked(self) -> Result<Self, PolicyError> {
        if self.online && !self.hosts.is_empty() { Err(PolicyError::HostsOnline) } else { Ok(self) }
    }

    /// A few words on the network.
    pub(crate) fn network(&self) -> String {
        match (self.online, self.hosts.is_empty()) {
            (true, _) => "open network".into(),
            (false, true) => "no network".into(),
            (false, false) => format!("network only to {}", self.hosts),
        }
    }
}

/// A row's grants as real paths. Its sessions share it.
pub(crate) struct Policy {
    pub host: Arc<Host>,
    pub workspace: Arc<Workspace>,
    pub state: State,
    /// Paths that the config named, or that programs are found by, and the real paths that they lead to.
    pub aliases: Vec<(PathBuf, PathBuf)>,
    pub read: Vec<PathBuf>,
    /// The workspace, the git folders of its linked worktrees, and what the config adds.
    pub write: Vec<PathBuf>,
    /// The host's programs, where the sandbox uses them.
    pub toolchains: Toolchains,
    /// Terret's home and the user's credentials, as far as they lie inside something that is granted.
    pub secrets: Vec<PathBuf>,
    pub survey: Mutex<Survey>,
    git_settings: git_settings::GitSettings,
}

impl Policy {
    /// This looks at many paths and may run git, so call it where blocking is allowed.
    pub(crate) fn new(ctx: &Ctx, grants: &Grants, kind: &str, host_programs: bool) -> Result<Self, BoxError> {
        let (host, workspace) = (ctx.host().clone(), ctx.get::<Workspace>()?);
        let mut aliases = Vec::new();
        let mut resolve = |named: &PathBuf| {
            let path = host.expand(named);
            let real = path.canonicalize().map_err(|source| PolicyError::Grant { path: path.clone(), source })?;
            if trusted_real_path(&path, workspace.roots()).is_none() {
                return Err(PolicyError::Link { path, real });
            }
            aliases.push((path, real.clone()));
            Ok(real)
        };
        let mut read = grants.read.iter().map(&mut resolve).collect::<Result<Vec<_>, _>>()?;
        let mut write = grants.write.iter().map(&mut resolve).collect::<Result<Vec<_>, _>>()?;
        let named = [&read[..], &write].concat();
        write.extend_from_slice(workspace.roots());
        write.extend(workspace.roots().iter().filter_map(|root| git::linked_folder(root, workspace.roots())));
        write = outermost(write);
        read = outermost(read.into_iter().filter(|path| !within(path, &write)).collect());
        if read.iter().chain(&write).any(|path| path.parent().is_none()) {
            return Err(PolicyError::Everything.into());
        }
        let state = State::open(&host, workspace.roots(), kind)?;
        let toolchains =
            if host_programs { Toolchains::find(&host, &write, &mut aliases) } else { Toolchains::default() };
        let shown = [&read[..], &write, &toolchains.readable].concat();
        let secrets = secrets::find(&host, &named).into_iter().filter(|secret| within(secret, &shown)).collect();
        let git_settings = git_settings::GitSettings::read(&host, workspace.roots(), &write);
        let survey = Mutex::default();
        Ok(Self { host, workspace, state, aliases, read, write, toolchains, secrets, survey, git_settings })
    }

    /// Whether the user granted this real path, to read or to write.
    pub(crate) fn grants(&self, real: &Path) -> bool {
        within(real, &self.read) || within(real, &self.write)
    }

    /// Tells the sandbox's git who the user is, and to overlook these hidden paths.
    pub(crate) fn brief_git(&self, hidden: &[&Path]) -> io::Result<()> {
        self.git_settings.write(&self.state.home(), hidden)
    }
}

/// Whether `path` is one of these, or under one.
pub(crate) fn within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// These paths in order, without those that are under another.
pub(crate) fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    paths.sort();
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}

/// The real path, unless it is behind a link that commands can change, and so could be made to lead anywhere.
fn trusted_real_path(path: &Path, writable: &[PathBuf]) -> Option<PathBuf> {
    let real = path.canonicalize().ok()?;
    let mut on_the_way = path.ancestors().flat_map(Path::canonicalize);
    (real == path || within(&real, writable) || !on_the_way.any(|step| within(&step, writable))).then_some(real)
}

/// The folders of `PATH` that do not depend on where a command runs.
fn search_path(host: &Host) -> impl Iterator<Item = PathBuf> {
    std::env::split_paths(host.var("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute())
}
