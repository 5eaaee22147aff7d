//! The usual sandbox on Linux: a file system, processes and a network of the session's own.

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::prelude::*;
use terret_core::seam::{Process, SandboxError, Spec};

use super::base::{Base, Bases, SCRATCH, STAND_INS};
use super::running::{Running, environment};
use crate::local::Launcher;
use crate::policy::Policy;
use crate::row::{Boot, Instance};
use crate::watch::Covers;
use crate::wire::{Bind, Fault, Jail, Launch};

struct Apart {
    running: Running,
    policy: Arc<Policy>,
    /// Until it has stopped.
    base: Mutex<Option<Arc<Base>>>,
    mount_space: Option<OwnedFd>,
}

pub(super) async fn boot(launcher: &Launcher, bases: &Bases, order: &Boot<'_>) -> Result<Arc<dyn Instance>, Fault> {
    match boot_from(bases.current(launcher, order.policy).await?, order).await {
        Err(Fault::Moved(_)) => bases.retire().await,
        booted => return booted,
    }
    boot_from(bases.current(launcher, order.policy).await?, order).await
}

async fn boot_from(base: Arc<Base>, order: &Boot<'_>) -> Result<Arc<dyn Instance>, Fault> {
    let policy = order.policy;
    let write = SCRATCH.iter().chain(&["/dev"]).map(PathBuf::from).chain([base.home.clone()]);
    let (write, covers) = (write.chain(policy.write.clone()).collect(), binds(policy, &order.covers)?);
    let jail = Jail { read: vec!["/".into()], write, offline: !order.grants.online, covers };
    let env = environment(order, &base.home, "/tmp".as_ref());
    let (running, mount_space) = Running::start(&base.parent, order, env, None, Some(jail)).await?;
    Ok(Arc::new(Apart { running, policy: policy.clone(), base: Mutex::new(Some(base)), mount_space }))
}

impl Apart {
    async fn ask_base(&self, request: Launch) -> Result<(), Fault> {
        let base = self.base.lock().clone().ok_or_else(|| Fault::Gone("it was stopped".into()))?;
        let space = Vec::from_iter(self.mount_space.as_ref().map(AsFd::as_fd));
        base.parent.call::<()>(&request, &space).await.map(drop)
    }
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
        self.ask_base(Launch::Cover(binds(&self.policy, &covers)?)).await?;
        Ok(covers)
    }

    async fn refresh(&self) {
        if self.policy.toolchains.has_caches() {
            // A base that has gone has taken this sandbox with it, which the next check finds.
            let _ = self.ask_base(Launch::Refresh).await;
        }
    }

    async fn stop(&self) {
        self.running.init.stop().await;
        let last = self.base.lock().take().and_then(Arc::into_inner);
        if let Some(base) = last {
            base.parent.stop().await;
        }
    }
}
