//! The usual sandbox on Linux: a file system, processes and a network of the session's own.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Process, SandboxError, Spec};

use super::running::{Running, environment};
use crate::local::Launcher;
use crate::policy::{Policy, outermost, within};
use crate::row::{Boot, Instance};
use crate::watch::Covers;
use crate::wire::{Bind, Fault, Jail, Launch, Source, View};

const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const STAND_INS: &str = "/.sandbox/stand-ins";
/// Where the private home goes when the user's own is granted.
const OTHER_HOME: &str = "/.sandbox/home";

struct Apart {
    running: Running,
    launcher: Arc<Launcher>,
    policy: Arc<Policy>,
    spaces: Vec<OwnedFd>,
    _layers: Option<File>,
}

pub(super) async fn boot(launcher: &Arc<Launcher>, order: &Boot<'_>) -> Result<Arc<dyn Instance>, Fault> {
    let policy = order.policy;
    let real_home = policy.host.user_home().and_then(|home| home.canonicalize().ok());
    let home = real_home.filter(|home| !policy.grants(home) && !Path::new("/tmp").starts_with(home));
    let home = home.unwrap_or(OTHER_HOME.into());
    let has_caches = policy.toolchains.caches.iter().any(|cache| !cache.parts.is_empty());
    let layers =
        has_caches.then(|| policy.state.claim_layers()).transpose().map_err(Fault::of("the package caches"))?;

    let mounts = mounts(policy, &home, layers.as_ref().map(|(folder, _)| &**folder));
    let write = SCRATCH.iter().chain(&["/dev"]).map(PathBuf::from).chain([home.clone()]).chain(policy.write.clone());
    let view = Some(View { mounts, covers: binds(policy, &order.covers)? });
    let jail = Jail { read: vec!["/".into()], write: write.collect(), offline: !order.grants.online, view };
    let env = environment(order, &home, "/tmp".as_ref());
    let (running, spaces) = Running::start(launcher, order, env, None, Some(jail)).await?;
    let (launcher, policy) = (launcher.clone(), policy.clone());
    Ok(Arc::new(Apart { running, launcher, policy, spaces, _layers: layers.map(|(_, lock)| lock) }))
}

/// Everything is where the host has it, so that build output is as good outside as in.
fn mounts(policy: &Policy, home: &Path, layers: Option<&Path>) -> Vec<(PathBuf, Source)> {
    let host = |path: &Path, writable| Source::Host { path: path.into(), writable };
    let mut mounts: Vec<_> = SCRATCH.map(|path| (PathBuf::from(path), Source::Scratch)).into();
    mounts.push((home.into(), host(&policy.state.home(), true)));
    mounts.push((STAND_INS.into(), host(&policy.state.stand_ins(), false)));

    let mut readable = [&policy.read[..], &policy.toolchains.readable].concat();
    readable.retain(|path| !within(path, &policy.write) && path.exists());
    let readable = outermost(readable);
    mounts.extend(readable.iter().map(|path| (path.clone(), host(path, false))));
    mounts.extend(policy.write.iter().map(|path| (path.clone(), host(path, true))));

    let mut in_home = Vec::new();
    in_home.extend(policy.toolchains.cargo_config.iter().map(|(path, place)| (home.join(place), host(path, false))));
    for ((path, place), layers) in
        policy.toolchains.caches.iter().flat_map(|cache| &cache.parts).zip(layers.iter().cycle())
    {
        in_home.push((home.join(place), Source::Layered { path: path.clone(), layer: layers.join(place) }));
    }
    mounts.extend(in_home.into_iter().filter(|(place, _)| !within(place, &policy.write)));

    let shown = |path: &Path| within(path, &readable) || within(path, &policy.write);
    let aliases = policy.aliases.iter().filter(|(alias, _)| !shown(alias));
    mounts.extend(aliases.map(|(alias, real)| (alias.clone(), Source::Link(real.clone()))));
    mounts.sort_by(|a, b| a.0.cmp(&b.0));
    mounts
}

fn binds(policy: &Policy, covers: &Covers) -> Result<Vec<Bind>, Fault> {
    let binds = covers.iter().filter_map(|cover| cover.bind(policy, STAND_INS.as_ref()));
    binds.collect::<Result<_, _>>().map_err(Fault::of("making a stand-in for a hidden file"))
}

#[async_trait]
impl Instance for Apart {
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError> {
        self.running.spawn(spec).await
    }

    async fn is_alive(&self) -> bool {
        self.running.init.is_alive()
    }

    async fn cover(&self, covers: Covers) -> Result<Covers, BoxError> {
        let spaces: Vec<_> = self.spaces.iter().map(AsFd::as_fd).collect();
        self.launcher.call::<()>(&Launch::Cover(binds(&self.policy, &covers)?), &spaces).await?;
        Ok(covers)
    }

    async fn stop(&self) {
        self.running.init.stop().await;
    }
}
