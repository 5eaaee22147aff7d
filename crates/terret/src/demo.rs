//! A workspace that is made for the occasion.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};
use std::sync::Arc;

use terret_core::log::{Event, Level, Stop};
use terret_core::prelude::*;
use terret_core::seam::Workspace;
use terret_core::session::{Turn, TurnError};

/// Makes a temporary folder of these files the whole workspace, and removes it at exit.
#[derive(Deserialize, JsonSchema)]
struct Demo {
    /// Each file's relative path, and its text.
    files: BTreeMap<PathBuf, String>,
    /// What `trt run` asks when it is given no task.
    task: Option<String>,
    /// What the user is told at the start of each turn.
    notice: Option<String>,
}

/// The task that a profile comes with.
pub(crate) struct DefaultTask(pub(crate) String);

struct Announce(String);

#[async_trait]
impl Plugin for Demo {
    const NAME: &str = "Terret::Demo";
    const PROVIDES: &[Service] = &[Service::of::<Workspace>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let folder = tempfile::Builder::new().prefix("terret-demo-").tempdir()?;
        let root = folder.path().canonicalize()?;
        ctx.on_end(async move { drop(folder) });
        for (path, text) in self.files {
            if !path.components().all(|part| matches!(part, Component::Normal(_))) {
                return Err(format!("`{}` must be a relative path with no `..`", path.display()).into());
            }
            let path = root.join(path);
            std::fs::create_dir_all(path.parent().unwrap_or(&root))?;
            std::fs::write(path, text)?;
        }
        ctx.provide(Arc::new(Workspace::new(vec![root], &[], "Only the demo's own folder is granted.".into())?))?;
        if let Some(task) = self.task {
            ctx.provide(Arc::new(DefaultTask(task)))?;
        }
        if let Some(notice) = self.notice {
            ctx.wrap(Announce(notice));
        }
        Ok(())
    }
}

terret_core::register!(Demo);

#[async_trait]
impl Wrap<Turn> for Announce {
    async fn wrap(&self, turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        turn.session.log(Event::notice(Level::Info, &self.0)).await?;
        next.run(turn).await
    }
}
