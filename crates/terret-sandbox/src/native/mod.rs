//! The sandbox that the operating system provides: no daemon, no root, and the host's own toolchains.

mod base;
mod landlock;
mod namespaces;
mod running;
mod seatbelt;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use terret_core::kernel::{Finding, Host};
use terret_core::prelude::*;

use self::base::Bases;
use crate::local::{Launcher, Parent};
use crate::policy::{Grants, Policy};
use crate::proxy::Hosts;
use crate::row::{self, Backend, Boot, Confining, Instance};
use crate::watch::Covers;
use crate::wire::{Fault, Jail, Launch, Setup};

const ALTERNATIVES: &str = "Allow unprivileged user namespaces (on Ubuntu, with an AppArmor profile that gives trt \
                            `userns,`), or set the `sandbox` row's plugin to Terret::Sandbox::Docker.";

/// Confines commands with the operating system's own means: namespaces, Landlock and seccomp on Linux, and Seatbelt on
/// macOS. They can read system folders and the user's toolchains, and write the workspace and private scratch space.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Native {
    /// More files and folders that commands may read.
    read: Vec<PathBuf>,
    /// More files and folders that commands may read and write.
    write: Vec<PathBuf>,
    /// Whether commands have the host's network.
    network: Network,
    /// Hosts that commands may reach through the proxy: globs such as `*.example.com`, or presets such as
    /// `preset:cargo`, `preset:npm` and `preset:pypi`.
    allow_hosts: Hosts,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Network {
    /// Only the sandbox's own loopback, and `allow_hosts`.
    #[default]
    None,
    /// All that the host can reach.
    Host,
}

impl Native {
    fn grants(self) -> Grants {
        let online = self.network == Network::Host;
        Grants { read: self.read, write: self.write, hosts: Arc::new(self.allow_hosts), online }
    }
}

#[async_trait]
impl Plugin for Native {
    const NAME: &str = "Terret::Sandbox::Native";
    const PROVIDES: &[Service] = row::PROVIDES;
    const NEEDS: &[Service] = row::NEEDS;

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        Confining::mount(ctx, System::default(), self.grants())
    }

    async fn diagnose(self, _: &Host) -> Vec<Finding> {
        if let Err(error) = self.grants().checked() {
            return vec![Finding::Unavailable(error.to_string())];
        }
        let launcher = Launcher::default();
        let findings =
            if cfg!(target_os = "macos") { seatbelt::diagnose().await } else { diagnose_linux(&launcher).await };
        launcher.stop().await;
        findings
    }
}

terret_core::register!(Native);

/// Starts an empty sandbox of each kind, by the same code as a real one.
async fn diagnose_linux(launcher: &Launcher) -> Vec<Finding> {
    let attempt = async |in_base| {
        let mut parent = launcher.running()?;
        if in_base {
            parent = Arc::new(Parent(parent.call::<()>(&Launch::Base(Vec::new()), &[]).await?.2));
        }
        let jail = Jail { read: vec!["/proc".into()], write: Vec::new(), offline: true, covers: Vec::new() };
        let setup = Setup { jail: Some(jail), ..Setup::default() };
        parent.call::<bool>(&Launch::Init(setup), &[]).await.map(|(landlock, ..)| landlock)
    };
    let refusal = match attempt(true).await {
        Ok(landlock) => {
            let landlock = if landlock { "Landlock and seccomp" } else { "seccomp (this kernel lacks Landlock)" };
            return vec![Finding::Ready(format!(
                "native sandbox: user, mount, PID and network namespaces, with {landlock}"
            ))];
        }
        Err(refusal) => refusal,
    };
    match attempt(false).await {
        Ok(_) => vec![Finding::Ready(format!(
            "native sandbox: Landlock and seccomp alone, as user namespaces are refused ({refusal}). Changes to git's \
             hooks and config are undone, not prevented. For more: {ALTERNATIVES}"
        ))],
        Err(error) => vec![Finding::Unavailable(format!("native sandbox: {}", neither(&refusal, &error)))],
    }
}

fn neither(refusal: &dyn std::fmt::Display, error: &dyn std::fmt::Display) -> String {
    format!("user namespaces are refused ({refusal}), and {error}. {ALTERNATIVES}")
}

#[derive(Default)]
struct System {
    launcher: Launcher,
    bases: Bases,
    /// Why namespaces cannot be used, once that is known.
    refusal: OnceLock<String>,
}

#[async_trait]
impl Backend for System {
    fn name(&self) -> String {
        if self.refusal.get().is_some() { "native sandbox without namespaces" } else { "native sandbox" }.into()
    }

    fn policy(&self, ctx: &Ctx, grants: &Grants) -> Result<Policy, BoxError> {
        // The launcher gets ready meanwhile.
        self.launcher.warm();
        Policy::new(ctx, grants, "native", true)
    }

    async fn boot(&self, order: Boot<'_>) -> Result<(Arc<dyn Instance>, Covers), BoxError> {
        if cfg!(target_os = "macos") {
            return seatbelt::boot(&self.launcher, order).await;
        }
        let refusal = match self.refusal.get() {
            Some(refusal) => refusal,
            None => match namespaces::boot(&self.launcher, &self.bases, &order).await {
                Ok(instance) => return Ok((instance, order.covers)),
                Err(Fault::Refused(refusal)) => self.refusal.get_or_init(|| refusal),
                Err(fault) => {
                    let home = order.policy.state.home();
                    return Err(
                        format!("{fault}. If that is in the sandbox's own home, delete {}", home.display()).into()
                    );
                }
            },
        };
        landlock::boot(&self.launcher, order).await.map_err(|error| neither(refusal, &error).into())
    }

    async fn shut_down(&self) {
        self.launcher.stop().await;
    }
}
