//! A container for each session.

mod bridge;
mod container;
mod engine;
mod exec;
mod keeper;
mod output;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use terret_core::kernel::{Finding, Host};
use terret_core::prelude::*;

use self::container::Container;
use self::engine::Engine;
use crate::policy::{Grants, Policy};
use crate::proxy::Hosts;
use crate::row::{self, Backend, Boot, Confining, Instance};
use crate::watch::Covers;

/// Runs each session's commands in a container, with the workspace mounted at its own path.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Docker {
    /// The image, which is pulled on first use. It needs `bash`.
    image: String,
    /// `none`, or the Docker network to join, such as `bridge`.
    network: String,
    /// With `network: none`, hosts that commands may reach through the proxy: globs such as `*.example.com`, or
    /// presets such as `preset:cargo`, `preset:npm` and `preset:pypi`.
    allow_hosts: Hosts,
    /// More of the host's files and folders to mount, read-only.
    read: Vec<PathBuf>,
    /// More of the host's files and folders to mount, writable.
    write: Vec<PathBuf>,
    /// The most memory that a container may use, in MiB.
    memory_mb: NonZeroU32,
    /// The most processors that it may keep busy.
    cpus: NonZeroU32,
    /// The most processes and threads that it may have.
    pids: NonZeroU32,
}

impl Default for Docker {
    fn default() -> Self {
        Self {
            image: "buildpack-deps:bookworm".into(),
            network: "none".into(),
            allow_hosts: Hosts::default(),
            read: Vec::new(),
            write: Vec::new(),
            memory_mb: const { NonZeroU32::new(8192).unwrap() },
            cpus: const { NonZeroU32::new(8).unwrap() },
            pids: const { NonZeroU32::new(4096).unwrap() },
        }
    }
}

impl Docker {
    fn take_grants(&mut self) -> Grants {
        let (read, write) = (std::mem::take(&mut self.read), std::mem::take(&mut self.write));
        Grants { read, write, hosts: Arc::new(std::mem::take(&mut self.allow_hosts)), online: self.network != "none" }
    }
}

#[async_trait]
impl Plugin for Docker {
    const NAME: &str = "Terret::Sandbox::Docker";
    const PROVIDES: &[Service] = row::PROVIDES;
    const NEEDS: &[Service] = row::NEEDS;

    async fn mount(mut self, ctx: &Ctx) -> Result<(), BoxError> {
        let grants = self.take_grants();
        Confining::mount(ctx, self, grants)
    }

    async fn diagnose(mut self, host: &Host) -> Vec<Finding> {
        let examine = async {
            self.take_grants().checked()?;
            let engine = Engine::connect(host).await?;
            let image = if engine.has(&self.image).await { "is there" } else { "will be pulled on first use" };
            Ok::<_, BoxError>(format!("Docker sandbox: {engine} answers, and the image {} {image}", self.image))
        };
        vec![examine.await.map_or_else(|error| Finding::Unavailable(error.to_string()), Finding::Ready)]
    }
}

terret_core::register!(Docker);

#[async_trait]
impl Backend for Docker {
    fn name(&self) -> String {
        format!("Docker sandbox ({})", self.image)
    }

    fn policy(&self, ctx: &Ctx, grants: &Grants) -> Result<Policy, BoxError> {
        Policy::new(ctx, grants, "docker", false)
    }

    async fn boot(&self, order: Boot<'_>) -> Result<(Arc<dyn Instance>, Covers), BoxError> {
        let engine = Engine::connect(&order.policy.host).await?;
        if !tokio::join!(engine.has(&self.image), engine.sweep()).0 {
            engine.pull(&self.image, order.session).await?;
        }
        Ok((Arc::new(Container::start(engine, self, &order).await?), order.covers))
    }
}
