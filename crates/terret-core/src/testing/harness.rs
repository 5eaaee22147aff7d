use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use crate::kernel::{BoxError, Ctx, Descriptor, Host, Plugin, Row, Runtime, Service};
use crate::log::{Content, Event, MemoryStore, SessionInfo, Stop, Store, ToolCall};
use crate::model::{Models, Script};
use crate::seam::Workspace;
use crate::session::{Agent, Session, Sessions, TurnError};
use crate::tool::{Guard, Output, Verdict, pipeline};

/// Rows booted in a temporary folder, with one session open.
///
/// Unless one of the rows provides its own, there is a memory store, a workspace of the [`project`](Self::project)
/// folder and a scripted [`model`](Self::model), and the loop too if `terret-base` is linked. Every tool is
/// allowed, unless a guard denies it.
pub struct Harness {
    /// The booted rows.
    pub runtime: Arc<Runtime>,
    /// A session in the project folder.
    pub session: Session,
    /// The model's script.
    pub model: Script,
    folder: TempDir,
}

/// Chooses the rows and the environment of a [`Harness`].
#[derive(Default)]
pub struct Builder {
    rows: Vec<Row>,
    vars: Vec<(String, String)>,
    files: Vec<(PathBuf, Vec<u8>)>,
}

impl Builder {
    /// Adds a row of this linked plugin.
    pub fn row(mut self, plugin: &str, config: Value) -> Self {
        self.rows.push(Row::new(format!("{plugin}#{}", self.rows.len()), plugin, config));
        self
    }

    /// Sets an environment variable. Only `PATH` and a temporary `HOME` are set otherwise.
    pub fn var(mut self, name: &str, value: &str) -> Self {
        self.vars.push((name.into(), value.into()));
        self
    }

    /// Writes a file before booting: in the project, or in the home if the path begins with `~`.
    pub fn file(mut self, path: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), content.into()));
        self
    }

    /// Boots the rows, and panics if that fails.
    pub async fn boot(mut self) -> Harness {
        let folder = TempDir::new().unwrap();
        let [project, home] = ["project", "home"].map(|name| folder.path().canonicalize().unwrap().join(name));
        [&project, &home].into_iter().for_each(|folder| std::fs::create_dir(folder).unwrap());
        let usual =
            [("PATH".into(), std::env::var("PATH").unwrap_or_default()), ("HOME".into(), home.display().to_string())];
        let host = Host::new(project.clone(), usual.into_iter().chain(self.vars));
        self.files.iter().for_each(|(path, content)| write(&host.expand(path), content));

        let linked = Descriptor::linked();
        for filler in [Folder::NAME, Memory::NAME, Open::NAME, Scripted::NAME, "Terret::Loop"] {
            let plugin = |name: &str| linked.iter().find(|plugin| plugin.name == name);
            let mut provided = self.rows.iter().filter_map(|row| plugin(&row.plugin)).flat_map(|p| p.provides);
            if plugin(filler).is_some_and(|filler| !provided.any(|service| filler.provides.contains(service))) {
                self.rows.push(Row::new(filler, filler, json!({})));
            }
        }
        let runtime = Runtime::boot(Arc::new(host), &self.rows).await.unwrap_or_else(|error| panic!("{error}"));
        runtime.ctx().add::<dyn Guard>(Arc::new(AllowAll));
        let model = runtime.ctx().find::<Script>().map(Arc::unwrap_or_clone).unwrap_or_default();
        let session = runtime.ctx().get::<Sessions>().unwrap().create(SessionInfo::new(project)).await.unwrap();
        Harness { runtime: Arc::new(runtime), session, model, folder }
    }
}

impl Harness {
    /// Begins to choose the rows.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Boots one row of this plugin, with an empty config.
    pub async fn of<P: Plugin>() -> Self {
        Self::builder().row(P::NAME, json!({})).boot().await
    }

    /// What the rows registered.
    pub fn ctx(&self) -> &Ctx {
        self.runtime.ctx()
    }

    /// The workspace, and the session's folder.
    pub fn project(&self) -> &Path {
        self.session.cwd()
    }

    /// The temporary folder that holds the project and the home. It is outside the workspace.
    pub fn outside(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file in the project, and gives its path.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project().join(path);
        write(&path, content.as_ref());
        path
    }

    /// Sends one call through the whole pipeline, and gives the result as it was logged.
    pub async fn call(&self, tool: &str, arguments: Value) -> Output {
        self.call_until(tool, arguments, &CancellationToken::new()).await
    }

    /// Like [`call`](Self::call), with a way to cancel.
    pub async fn call_until(&self, tool: &str, arguments: Value, cancel: &CancellationToken) -> Output {
        let request = ToolCall::new(tool, arguments);
        let id = request.id.clone();
        let call = pipeline::prepare(&self.session, request, cancel).await;
        let step =
            [Event::StepStarted { model: "test/test".into() }, call.event(), Event::StepEnded { stop: Stop::EndTurn }];
        self.session.append(step).await.unwrap();
        pipeline::run(&self.session, vec![call]).await.unwrap();
        let result = self.events().await.into_iter().rev().find_map(|event| match event {
            Event::CallEnded { call, output } if call == id => Some(output),
            _ => None,
        });
        result.unwrap()
    }

    /// Runs a whole turn against the script. This needs the loop: depend on `terret-base`, and say
    /// `use terret_base as _;` in the test.
    pub async fn prompt(&self, text: &str) -> Result<Stop, TurnError> {
        assert!(self.ctx().find::<dyn Agent>().is_some(), "a turn needs the loop: add `use terret_base as _;`");
        self.session.prompt(vec![Content::text(text)], CancellationToken::new()).await
    }

    /// Every event of the session so far.
    pub async fn events(&self) -> Vec<Event> {
        self.session.records().await.unwrap().into_iter().map(|record| record.event).collect()
    }

    /// Closes the sessions and unmounts the rows, as Terret does when it exits.
    pub async fn shutdown(&self) {
        self.ctx().get::<Sessions>().unwrap().close_all().await;
        self.runtime.shutdown().await;
    }
}

fn write(path: &Path, content: &[u8]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

struct AllowAll;

impl Guard for AllowAll {
    fn admits(&self, _: &Session, _: &str) -> Verdict {
        Verdict::Allow
    }

    fn might_admit(&self, _: &str) -> Verdict {
        Verdict::Allow
    }
}

/// Declares a plugin that does nothing but provide one service.
macro_rules! filler {
    ($plugin:ident, $service:ty, needs [$($need:ty),*], |$ctx:ident| $make:expr) => {
        #[derive(Deserialize, JsonSchema)]
        struct $plugin {}

        #[async_trait]
        impl Plugin for $plugin {
            const NAME: &'static str = concat!("Terret::Testing::", stringify!($plugin));
            const PROVIDES: &'static [Service] = &[Service::of::<$service>()];
            const NEEDS: &'static [Service] = &[$(Service::of::<$need>()),*];

            async fn mount(self, $ctx: &Ctx) -> Result<(), BoxError> {
                $ctx.provide::<$service>($make)?;
                Ok(())
            }
        }

        crate::register!($plugin);
    };
}

filler!(Folder, Workspace, needs [], |ctx| {
    Arc::new(Workspace::new(vec![ctx.host().cwd().into()], &[], "Only the test's project is granted.".into())?)
});
filler!(Memory, dyn Store, needs [], |ctx| Arc::new(MemoryStore::default()));
filler!(Open, Sessions, needs [dyn Store], |ctx| Arc::new(Sessions::new(ctx.clone(), ctx.get()?)));
filler!(Scripted, dyn Models, needs [], |ctx| ctx.local::<Script>());
