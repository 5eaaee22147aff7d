//! What every kind of native sandbox has: an environment, an init and a proxy.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use terret_core::seam::{Process, SandboxError, Spec};

use crate::local::{Init, Parent};
use crate::policy::{Env, outermost};
use crate::proxy::Proxy;
use crate::row::Boot;
use crate::wire::{Fault, Jail, Launch, Setup};

pub(super) struct Running {
    pub init: Init,
    proxy: Option<Proxy>,
}

impl Running {
    /// Starts the init, and gives its mount namespace, if it has one.
    pub(super) async fn start(
        parent: &Parent,
        order: &Boot<'_>,
        env: Env,
        scratch: Option<PathBuf>,
        jail: Option<Jail>,
    ) -> Result<(Self, Option<OwnedFd>), Fault> {
        let setup = Setup { env: env.into_vars(), proxy: order.gate.is_some(), scratch, jail };
        let (_, fds, control) = parent.call::<bool>(&Launch::Init(setup), &[]).await?;
        let mut fds = fds.into_iter();
        let proxy = order.gate.and_then(|gate| Some(Proxy::serve(fds.next()?, gate.clone())));
        let proxy = proxy.transpose().map_err(Fault::of("starting the proxy"))?;
        Ok((Self { init: Init(control), proxy }, fds.next()))
    }

    pub(super) async fn spawn(&self, mut spec: Spec) -> Result<Process, SandboxError> {
        spec.env.splice(..0, self.proxy.iter().flat_map(|proxy| proxy.vars.clone()));
        self.init.spawn(spec).await
    }
}

pub(super) fn environment(order: &Boot<'_>, home: &Path, scratch: &Path) -> Env {
    let policy = order.policy;
    let mut env = Env::of(&policy.host).confined(&policy.write, order.grants.online);
    policy.toolchains.vars.iter().for_each(|(name, path)| env.set(name, path));
    env.set("HOME", home);
    env.set("TMPDIR", scratch);
    env
}

/// The places of a sandbox that has no mounts, and so finds everything where the host has it.
pub(super) struct InPlace {
    pub env: Env,
    pub scratch: tempfile::TempDir,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl InPlace {
    pub(super) fn new(order: &Boot<'_>) -> std::io::Result<Self> {
        let policy = order.policy;
        let parent = Path::new(policy.host.var("TMPDIR").unwrap_or("/tmp")).canonicalize()?;
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("terret-").permissions(private).tempdir_in(parent)?;
        let mut env = environment(order, &policy.state.home(), scratch.path());
        let mut read = [&policy.read[..], &policy.toolchains.readable].concat();
        read.extend(policy.toolchains.cargo_config.iter().map(|(path, _)| path.clone()));
        // With no way to fetch packages, those that the user has are worth more than a cache that can be written.
        if !order.grants.online && order.grants.hosts.is_empty() {
            for cache in &policy.toolchains.caches {
                env.set(cache.var, &cache.home);
                read.extend(cache.parts.iter().map(|(real, _)| real.clone()));
            }
        }
        let write = policy.write.iter().cloned().chain([policy.state.home(), scratch.path().into()]).collect();
        Ok(Self { env, scratch, read: outermost(read), write })
    }
}
