//! One session's container.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig, Mount, MountType};
use bollard::query_parameters::AttachContainerOptions;
use rustix::process::{getegid, geteuid};
use terret_core::prelude::*;
use terret_core::seam::{Process, SandboxError, Spec};

use super::bridge::Bridge;
use super::engine::{Engine, LABEL};
use super::keeper::Keeper;
use super::{Docker, exec};
use crate::proxy::Proxy;
use crate::row::{Boot, Instance};
use crate::wire::Bind;

const KEEPER: &str = concat!(include_str!("marks.bash"), include_str!("keeper.bash"));
const HOME: &str = "/home/sandbox";
/// The rest of the user's environment describes the host, not the image.
const PASSED: [&str; 5] = ["TZ", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Container {
    pub engine: Engine,
    pub id: String,
    pub keeper: Arc<Keeper>,
    marks: AtomicU32,
    proxy: Option<Proxy>,
}

impl Container {
    pub(super) async fn start(engine: Engine, config: &Docker, order: &Boot<'_>) -> Result<Self, BoxError> {
        let bridge =
            order.gate.filter(|_| !order.grants.hosts.is_empty()).map(|gate| Bridge::new(gate.clone())).transpose()?;
        let mut binds = binds(order)?;
        binds.extend(bridge.iter().flat_map(Bridge::binds));
        let body = body(&engine, config, order, &binds);
        // A cancel must not strand a container that is made and not started. One that runs ends when it is dropped.
        let started = tokio::spawn(Self::run(engine, body, bridge)).await?;
        started.map_err(|error| format!("a container of {} did not start: {error}", config.image).into())
    }

    async fn run(engine: Engine, body: ContainerCreateBody, bridge: Option<Bridge>) -> Result<Self, BoxError> {
        let id = engine.api.create_container(None, body).await?.id;
        let run = async {
            let options =
                AttachContainerOptions { stream: true, stdin: true, stdout: true, stderr: true, ..Default::default() };
            let attached = engine.api.attach_container(&id, Some(options)).await?;
            engine.api.start_container(&id, None).await?;
            let keeper = Arc::new(Keeper::greet(attached).await?);
            let mut container =
                Self { engine: engine.clone(), id: id.clone(), keeper, marks: AtomicU32::new(1 << 30), proxy: None };
            if let Some(bridge) = bridge {
                container.proxy = Some(bridge.open(&container).await?);
            }
            Ok::<_, BoxError>(container)
        };
        let started = run.await;
        if started.is_err() {
            engine.remove(&id).await;
        }
        started
    }
}

fn binds(order: &Boot<'_>) -> std::io::Result<Vec<Bind>> {
    let policy = order.policy;
    let in_place = |path: &Path, writable| Bind { from: path.into(), to: path.into(), writable };
    let mut binds = vec![Bind { from: policy.state.home(), to: HOME.into(), writable: true }];
    binds.extend(policy.read.iter().map(|path| in_place(path, false)));
    binds.extend(policy.write.iter().map(|path| in_place(path, true)));
    for cover in order.covers.iter().filter_map(|cover| cover.bind(policy, &policy.state.stand_ins())) {
        let cover = cover?;
        // The engine takes one mount a path.
        binds.retain(|bind| bind.to != cover.to);
        binds.push(cover);
    }
    Ok(binds)
}

fn body(engine: &Engine, config: &Docker, order: &Boot<'_>, binds: &[Bind]) -> ContainerCreateBody {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mount = |bind: &Bind| Mount {
        typ: Some(MountType::BIND),
        source: Some(text(&bind.from)),
        target: Some(text(&bind.to)),
        read_only: Some(!bind.writable),
        ..Default::default()
    };
    // A rootless engine may have no cgroup to enforce a limit with, and then refuses to be given one.
    let limit = |supported: Option<bool>, value: i64| (supported != Some(false)).then_some(value);
    let (info, cpus) = (&engine.info, i64::from(config.cpus.get()));
    let host_config = HostConfig {
        mounts: Some(binds.iter().map(mount).collect()),
        network_mode: Some(config.network.clone()),
        cap_drop: Some(vec!["ALL".into()]),
        security_opt: Some(vec!["no-new-privileges".into(), "label=disable".into()]),
        memory: limit(info.memory_limit, i64::from(config.memory_mb.get()) << 20),
        nano_cpus: limit(info.cpu_cfs_quota, cpus.min(info.ncpu.unwrap_or(cpus)) * 1_000_000_000),
        pids_limit: limit(info.pids_limit, config.pids.get().into()),
        auto_remove: Some(true),
        log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
        ..Default::default()
    };
    let host = &order.policy.host;
    let passed = PASSED.into_iter().filter_map(|name| Some((name, host.var(name)?)));
    let env = passed.chain([("HOME", HOME), ("TMPDIR", "/tmp")]);
    let roots = order.policy.workspace.roots().iter();
    let writable = roots.filter(|root| rustix::fs::access(*root, rustix::fs::Access::WRITE_OK).is_ok());
    ContainerCreateBody {
        image: Some(config.image.clone()),
        entrypoint: Some(["bash", "-c", KEEPER, "keeper"].map(String::from).into()),
        cmd: Some(writable.map(|root| text(root)).collect()),
        env: Some(env.map(|(name, value)| format!("{name}={value}")).collect()),
        user: Some(if engine.is_rootless() { "0:0".into() } else { format!("{}:{}", geteuid(), getegid()) }),
        working_dir: Some("/".into()),
        labels: Some(HashMap::from([(LABEL.into(), order.session.id().to_string())])),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    }
}

#[async_trait]
impl Instance for Container {
    async fn spawn(&self, mut spec: Spec) -> Result<Process, SandboxError> {
        spec.env.splice(..0, self.proxy.iter().flat_map(|proxy| proxy.vars.clone()));
        match exec::spawn(self, spec, self.marks.fetch_add(1, Ordering::Relaxed) + 1).await {
            Ok(process) => Ok(process),
            Err(error) if self.keeper.answers().await => Err(SandboxError::Spawn(error.to_string())),
            Err(_) => Err(exec::lost()),
        }
    }

    async fn is_alive(&self) -> bool {
        self.keeper.answers().await
    }

    async fn stop(&self) {
        self.engine.remove(&self.id).await;
    }
}
