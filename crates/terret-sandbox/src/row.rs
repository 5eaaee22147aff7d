//! What the three rows share: each is a [`Backend`], which this makes into the `Sandbox` service.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use terret_core::prelude::*;
use terret_core::seam::{Enclosure, Process, Sandbox, SandboxError, Section, Spec, Workspace};
use tokio::sync::OnceCell;

use crate::enclosure::Supervised;
use crate::policy::{Grants, Policy};
use crate::proxy::Gate;
use crate::watch::Covers;

pub(crate) const PROVIDES: &[Service] = &[Service::of::<dyn Sandbox>()];
pub(crate) const NEEDS: &[Service] = &[Service::of::<Workspace>()];

/// One way of running commands.
#[async_trait]
pub(crate) trait Backend: Send + Sync + 'static {
    /// What it is, such as `native sandbox`.
    fn name(&self) -> String;

    /// Works out what it confines commands to. It may block.
    fn policy(&self, ctx: &Ctx, grants: &Grants) -> Result<Policy, BoxError>;

    /// Starts a sandbox, and says which of the covers it has put in force.
    async fn boot(&self, order: Boot<'_>) -> Result<(Arc<dyn Instance>, Covers), BoxError>;

    /// Ends whatever its sandboxes shared.
    async fn shut_down(&self) {}
}

/// What a sandbox is started with.
pub(crate) struct Boot<'a> {
    pub session: &'a Session,
    pub policy: &'a Arc<Policy>,
    pub grants: &'a Grants,
    pub covers: Covers,
    /// The keeper of the proxy, unless the network is open.
    pub gate: Option<&'a Arc<Gate>>,
}

/// A running sandbox.
#[async_trait]
pub(crate) trait Instance: Send + Sync {
    async fn spawn(&self, spec: Spec) -> Result<Process, SandboxError>;

    /// Whether it still runs. It is asked before each command.
    async fn is_alive(&self) -> bool;

    /// Puts in force those of these that it can while running, and gives them.
    async fn cover(&self, _covers: Covers) -> Result<Covers, BoxError> {
        Ok(Covers::new())
    }

    /// Makes sure that it sees the packages which the user has fetched since it started.
    async fn refresh(&self) {}

    /// When one of its processes last changed a file, if it can tell.
    async fn last_write(&self) -> Option<SystemTime> {
        None
    }

    async fn stop(&self);
}

/// A row that confines commands.
pub(crate) struct Confining {
    pub backend: Box<dyn Backend>,
    pub grants: Grants,
    /// Whether the last look at the workspace was quick.
    pub quick: AtomicBool,
    policy: OnceCell<Arc<Policy>>,
}

impl Confining {
    pub(crate) fn mount(ctx: &Ctx, backend: impl Backend, grants: Grants) -> Result<(), BoxError> {
        let (backend, grants) = (Box::new(backend), grants.checked()?);
        let row = Arc::new(Self { backend, grants, quick: AtomicBool::new(false), policy: OnceCell::new() });
        let service = Arc::new(Provided(row.clone()));
        ctx.provide::<dyn Sandbox>(service.clone())?;
        ctx.add::<dyn Section>(service);
        ctx.on_end(async move { row.backend.shut_down().await });
        Ok(())
    }

    async fn policy(self: &Arc<Self>, ctx: &Ctx) -> Result<Arc<Policy>, BoxError> {
        let (row, ctx) = (self.clone(), ctx.clone());
        let make = move || row.backend.policy(&ctx, &row.grants).map(Arc::new);
        self.policy.get_or_try_init(|| async { tokio::task::spawn_blocking(make).await? }).await.cloned()
    }
}

struct Provided(Arc<Confining>);

#[async_trait]
impl Sandbox for Provided {
    fn describe(&self) -> String {
        format!("{}, {}", self.0.backend.name(), self.0.grants.network())
    }

    fn isolates(&self) -> bool {
        true
    }

    async fn start(&self, session: &Session) -> Result<Arc<dyn Enclosure>, SandboxError> {
        check_folder(session)?;
        let policy = self.0.policy(session.ctx()).await.map_err(cannot_start)?;
        Ok(Supervised::start(self.0.clone(), policy, session).await?)
    }
}

#[async_trait]
impl Section for Provided {
    async fn render(&self, _: &Session) -> Option<String> {
        Some(format!(
            "Commands run in a sandbox ({}). They can write only in the workspace, $TMPDIR and a private $HOME, and \
             cannot read secrets or change git's hooks and config. If it blocks you, tell the user; do not work around it.",
            self.0.grants.network()
        ))
    }
}

/// Commands start in the session's folder, so nothing runs unless that is granted.
pub(crate) fn check_folder(session: &Session) -> Result<(), SandboxError> {
    let (workspace, folder) = (session.ctx().get::<Workspace>()?, session.cwd());
    match folder.canonicalize() {
        Ok(real) if workspace.root_of(&real).is_some() => Ok(()),
        Ok(_) => Err(cannot_start(format!("{} is outside the workspace. {}", folder.display(), workspace.remedy()))),
        Err(error) => Err(cannot_start(format!("{}: {error}", folder.display()))),
    }
}

pub(crate) fn cannot_start(cause: impl ToString) -> SandboxError {
    SandboxError::Start(cause.to_string())
}
