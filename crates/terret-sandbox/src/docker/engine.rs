//! The connection to a Docker engine, and its images.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use bollard::models::{ProgressDetail, SystemInfo};
use bollard::query_parameters::{CreateImageOptions, ListContainersOptions, RemoveContainerOptions};
use futures::StreamExt;
use terret_core::Session;
use terret_core::kernel::Host;
use terret_core::log::{Event, Level, now};
use tokio::time::timeout;

/// Marks Terret's containers.
pub(super) const LABEL: &str = "terret.sandbox";

const ANSWER: Duration = Duration::from_secs(15);
const PULL_STALL: Duration = Duration::from_secs(300);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// A container that has not started after this many seconds never will.
const ABANDONED: i64 = 60;

#[derive(Debug, thiserror::Error)]
pub(super) enum EngineError {
    #[error(
        "Docker does not answer ({0}). Start it, or use the sandbox that needs no daemon, with this in the profile's \
         patch.yml:\n\nrows:\n  - id: sandbox\n    plugin: Terret::Sandbox::Native\n    config: {{}}\n"
    )]
    Unreachable(String),
    #[error(
        "the image {0} could not be pulled ({1}). Pull it yourself with `docker pull`, set `image` in the `sandbox` \
         row, or set that row's plugin to Terret::Sandbox::Native, with `config: {{}}`"
    )]
    Pull(String, String),
}

#[derive(Clone)]
pub(super) struct Engine {
    pub api: bollard::Docker,
    pub info: std::sync::Arc<SystemInfo>,
}

impl Engine {
    pub(super) async fn connect(host: &Host) -> Result<Self, EngineError> {
        let reach = async {
            let api = match host.var("DOCKER_HOST") {
                Some(address) => bollard::Docker::connect_with_host(address)?,
                None => bollard::Docker::connect_with_defaults()?,
            };
            let api = api.negotiate_version().await?;
            Ok::<_, bollard::errors::Error>(Self { info: api.info().await?.into(), api })
        };
        match timeout(ANSWER, reach).await {
            Ok(reached) => reached.map_err(|error| EngineError::Unreachable(error.to_string())),
            Err(_) => Err(EngineError::Unreachable("it timed out".into())),
        }
    }

    /// Whether root in a container is the user who runs the engine.
    pub(super) fn is_rootless(&self) -> bool {
        self.info.security_options.iter().flatten().any(|option| option.contains("name=rootless"))
    }

    pub(super) async fn has(&self, image: &str) -> bool {
        self.api.inspect_image(image, None::<bollard::query_parameters::InspectImageOptions>).await.is_ok()
    }

    pub(super) async fn pull(&self, image: &str, session: &Session) -> Result<(), EngineError> {
        let failed = |cause: &dyn fmt::Display| EngineError::Pull(image.into(), cause.to_string());
        let tell = async |level, text: String| drop(session.log(Event::notice(level, text)).await);
        tell(Level::Warning, format!("Pulling the sandbox's image, {image}. Commands wait until it is here.")).await;
        // With no tag, the engine would pull every one.
        let tagged = image.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
        let tag = (!tagged).then(|| "latest".into());
        let options = CreateImageOptions { from_image: Some(image.into()), tag, ..Default::default() };
        let mut steps = std::pin::pin!(self.api.create_image(Some(options), None, None));
        let (mut layers, mut told) = (HashMap::new(), None::<Instant>);
        while let Some(step) = timeout(PULL_STALL, steps.next()).await.map_err(|_| failed(&"it stalled"))? {
            let step = step.map_err(|error| failed(&error))?;
            let downloading = step.progress_detail.filter(|_| step.status.as_deref() == Some("Downloading"));
            let Some(ProgressDetail { current: Some(done), total: Some(size) }) = downloading else { continue };
            layers.insert(step.id, (done, size));
            if told.is_none_or(|told| told.elapsed() > PROGRESS_EVERY) {
                let (done, size) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
                tell(Level::Info, format!("Pulling {image}: {} of {} MB.", done / 1_000_000, size / 1_000_000)).await;
                told = Some(Instant::now());
            }
        }
        Ok(())
    }

    /// Removes the containers of a Terret that died between making one and starting it. A running one ends by itself.
    pub(super) async fn sweep(&self) {
        let filters = [("label", vec![LABEL]), ("status", vec!["created", "exited", "dead"])];
        let filters = filters.map(|(name, values)| (name.into(), values.into_iter().map(String::from).collect()));
        let options = ListContainersOptions { all: true, filters: Some(filters.into()), ..Default::default() };
        for container in self.api.list_containers(Some(options)).await.unwrap_or_default() {
            if let Some(id) = container.id.filter(|_| container.created < Some(now() as i64 / 1000 - ABANDONED)) {
                self.remove(&id).await;
            }
        }
    }

    /// Kills a container, removes it, and waits until it has gone.
    pub(super) async fn remove(&self, id: &str) {
        let options = RemoveContainerOptions { force: true, v: true, ..Default::default() };
        if self.api.remove_container(id, Some(options)).await.is_err() {
            // The engine may be removing it already.
            let options = bollard::query_parameters::WaitContainerOptions { condition: "removed".into() };
            let _ = timeout(ANSWER, std::pin::pin!(self.api.wait_container(id, Some(options))).next()).await;
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_rootless() { "the rootless engine" } else { "the engine" };
        write!(f, "{kind} (version {})", self.info.server_version.as_deref().unwrap_or("unknown"))
    }
}
