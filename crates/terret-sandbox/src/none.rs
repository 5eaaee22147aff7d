//! Commands on the host, with nothing between them and the machine.

use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Enclosure, Process, Sandbox, SandboxError, Spec, Workspace};

use crate::local::{Init, Launcher};
use crate::wire::{Launch, Setup};

/// Runs commands on the host, with the user's own rights. They get no credential in their environment, and they end
/// with the session, but nothing else holds them in.
#[derive(Deserialize, JsonSchema)]
struct SandboxNone {}

#[async_trait]
impl Plugin for SandboxNone {
    const NAME: &str = "Terret::Exec::SandboxNone";
    const PROVIDES: &[Service] = &[Service::of::<dyn Sandbox>()];
    const NEEDS: &[Service] = &[Service::of::<Workspace>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let bare = Arc::new(Bare(Launcher::default()));
        ctx.provide::<dyn Sandbox>(bare.clone())?;
        ctx.on_end(async move { bare.0.stop().await });
        Ok(())
    }
}

terret_core::register!(SandboxNone);

struct Bare(Launcher);

#[async_trait]
impl Sandbox for Bare {
    fn describe(&self) -> String {
        "no sandbox".into()
    }

    fn isolates(&self) -> bool {
        false
    }

    async fn start(&self, session: &Session) -> Result<Arc<dyn Enclosure>, SandboxError> {
        let launch = Launch::Init(Setup { env: session.ctx().host().child_env() });
        let ((), _, control) = self.0.call(&launch, &[]).await.map_err(|f| SandboxError::Start(f.to_string()))?;
        Ok(Arc::new(Init(control)))
    }
}

#[async_trait]
impl Enclosure for Init {
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError> {
        Init::spawn(self, spec).await
    }

    async fn stop(&self) {
        Init::stop(self).await;
    }
}
