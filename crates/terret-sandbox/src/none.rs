//! Commands on the host, with nothing between them and the machine.

use std::sync::Arc;

use terret_core::kernel::{Finding, Host};
use terret_core::prelude::*;
use terret_core::seam::{Enclosure, Process, Sandbox, SandboxError, Section, Spec};
use tokio::sync::Mutex;

use crate::local::{Init, Launcher};
use crate::policy::Env;
use crate::row::{self, cannot_start, check_folder};
use crate::wire::{Launch, Setup};

/// Runs commands on the host, with the user's own rights. They get no credential in their environment, and they end
/// with the session, but nothing else holds them in.
#[derive(Deserialize, JsonSchema)]
struct SandboxNone {}

#[async_trait]
impl Plugin for SandboxNone {
    const NAME: &str = "Terret::Exec::SandboxNone";
    const PROVIDES: &[Service] = row::PROVIDES;
    const NEEDS: &[Service] = row::NEEDS;

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let bare = Arc::new(Bare { launcher: Arc::default(), host: ctx.host().clone() });
        ctx.provide::<dyn Sandbox>(bare.clone())?;
        ctx.add::<dyn Section>(bare.clone());
        ctx.on_end(async move { bare.launcher.stop().await });
        Ok(())
    }

    async fn diagnose(self, _: &Host) -> Vec<Finding> {
        vec![Finding::Ready("no sandbox: commands run on the host, with your rights".into())]
    }
}

terret_core::register!(SandboxNone);

#[derive(Clone)]
struct Bare {
    launcher: Arc<Launcher>,
    host: Arc<Host>,
}

impl Bare {
    async fn launch(&self) -> Result<Init, SandboxError> {
        let setup = Setup { env: Env::of(&self.host).into_vars(), ..Setup::default() };
        let launcher = self.launcher.running().map_err(cannot_start)?;
        let (_, _, control) = launcher.call::<bool>(&Launch::Init(setup), &[]).await.map_err(cannot_start)?;
        Ok(Init(control))
    }
}

#[async_trait]
impl Sandbox for Bare {
    fn describe(&self) -> String {
        "no sandbox".into()
    }

    fn isolates(&self) -> bool {
        false
    }

    async fn start(&self, session: &Session) -> Result<Arc<dyn Enclosure>, SandboxError> {
        check_folder(session)?;
        Ok(Arc::new(Unconfined { init: Mutex::new(Some(self.launch().await?)), row: self.clone() }))
    }
}

#[async_trait]
impl Section for Bare {
    async fn render(&self, _: &Session) -> Option<String> {
        Some("Commands run on the user's machine with no sandbox. Change nothing outside the workspace unasked.".into())
    }
}

struct Unconfined {
    row: Bare,
    /// None once it has been stopped.
    init: Mutex<Option<Init>>,
}

#[async_trait]
impl Enclosure for Unconfined {
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError> {
        let mut init = self.init.lock().await;
        let init = init.as_mut().ok_or_else(|| cannot_start("the session has closed"))?;
        if !init.is_alive() {
            *init = self.row.launch().await?;
        }
        init.spawn(spec).await
    }

    async fn stop(&self) {
        if let Some(init) = self.init.lock().await.take() {
            init.stop().await;
        }
    }
}
