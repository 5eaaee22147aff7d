use std::sync::Arc;

use async_trait::async_trait;

use super::plan::{Planned, plan};
use super::{BootError, BoxError, Ctx, Host, Row, RowFault, Scope};

/// A set of mounted rows. End it with [`shutdown`](Self::shutdown).
pub struct Runtime {
    root: Scope,
    mounted: Vec<Scope>,
}

impl Runtime {
    /// Mounts the enabled rows. If one fails, those before it are unmounted.
    pub async fn boot(host: Arc<Host>, rows: &[Row]) -> Result<Self, BootError> {
        let mut runtime = Self { root: Scope::root(host), mounted: Vec::new() };
        for Planned { row, rank, plugin, .. } in plan(rows)? {
            let scope = runtime.ctx().for_row(rank);
            let mounted = plugin.mount(scope.ctx()).await;
            runtime.mounted.push(scope);
            if let Err(cause) = mounted {
                runtime.shutdown().await;
                return Err(row.error(RowFault::Mount(cause)));
            }
        }
        Ok(runtime)
    }

    /// What the rows registered. Whatever is added through this ctx comes after every row.
    pub fn ctx(&self) -> &Ctx {
        self.root.ctx()
    }

    /// Runs the [`Shutdown`] hooks, then unmounts the rows in reverse, joining their tasks.
    pub async fn shutdown(&self) {
        self.ctx().dispatch(Shutdown, |_| async {}).await;
        self.root.end().await;
        for scope in self.mounted.iter().rev() {
            scope.end().await;
        }
    }
}

/// Dispatched while every row is still mounted, for work that depends on them all, such as closing sessions.
pub struct Shutdown;

impl super::Operation for Shutdown {
    type Output = ();
}

/// A source of runtimes that follows a profile as it is edited.
#[async_trait]
pub trait Profile: Send + Sync {
    /// The runtime for the profile as it now stands: the same one again, unless the profile has changed.
    ///
    /// Earlier runtimes stay mounted for the sessions that use them.
    async fn current(&self) -> Result<Arc<Runtime>, BoxError>;
}

/// A runtime is a profile that never changes.
#[async_trait]
impl Profile for Arc<Runtime> {
    async fn current(&self) -> Result<Arc<Runtime>, BoxError> {
        Ok(self.clone())
    }
}
