//! The sandbox on a Linux that refuses user namespaces: Landlock for files, and seccomp with a broker for the rest.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use terret_core::prelude::*;
use terret_core::seam::{Process, SandboxError, Spec};

use super::running::{InPlace, Running};
use crate::local::Launcher;
use crate::policy::{Policy, within};
use crate::row::{Boot, Instance};
use crate::watch::{Covers, Shield, shielded};
use crate::wire::{Jail, Order};

const DEVICES: [&str; 9] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
    "/dev/shm",
];

struct Brokered {
    running: Running,
    policy: Arc<Policy>,
    _scratch: tempfile::TempDir,
}

pub(super) async fn boot(launcher: &Launcher, order: Boot<'_>) -> Result<(Arc<dyn Instance>, Covers), BoxError> {
    let policy = order.policy;
    if let Some(home) = policy.host.home().canonicalize().ok().filter(|home| within(home, &policy.write)) {
        let home = home.display();
        return Err(
            format!("without them Terret's home ({home}) must be outside the workspace; set TERRET_HOME").into()
        );
    }
    let InPlace { env, scratch, read, mut write } = InPlace::new(&order)?;
    let read = read.iter().flat_map(|path| around(path, &policy.secrets)).chain(["/proc".into()]).collect();
    write.extend(DEVICES.map(PathBuf::from));
    let jail = Jail { read, write, offline: !order.grants.online, covers: Vec::new() };
    let (running, _) =
        Running::start(&*launcher.running()?, &order, env, Some(scratch.path().into()), Some(jail)).await?;
    let instance = Brokered { running, policy: policy.clone(), _scratch: scratch };
    let held = instance.cover(order.covers).await?;
    Ok((Arc::new(instance), held))
}

/// The paths that make up `path` without the secrets in it. A Landlock rule takes in all that is beneath it.
fn around(path: &Path, secrets: &[PathBuf]) -> Vec<PathBuf> {
    if within(path, secrets) {
        return Vec::new();
    }
    if !secrets.iter().any(|secret| secret.starts_with(path)) {
        return vec![path.into()];
    }
    // A rule on a link would grant whatever it leads to.
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.flat_map(|entry| around(&entry.path(), secrets)).collect()
}

#[async_trait]
impl Instance for Brokered {
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError> {
        self.running.spawn(spec).await
    }

    async fn is_alive(&self) -> bool {
        self.running.init.is_alive()
    }

    async fn cover(&self, mut covers: Covers) -> Result<Covers, BoxError> {
        covers.retain(|cover| cover.shield == Shield::Hide);
        let left_open = |path: &&Path| within(path, &self.policy.write) || !within(path, &self.policy.secrets);
        let hidden: Vec<_> =
            shielded(&covers, Shield::Hide).into_iter().filter(left_open).map(Path::to_owned).collect();
        if !hidden.is_empty() {
            self.running.init.order::<()>(&Order::Hide(hidden)).await?;
        }
        Ok(covers)
    }

    async fn last_write(&self) -> Option<SystemTime> {
        self.running.init.order(&Order::LastWrite).await.ok()?
    }

    async fn stop(&self) {
        self.running.init.stop().await;
    }
}
