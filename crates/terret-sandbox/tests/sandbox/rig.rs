//! A session in one kind of sandbox, and a shell that uses it as the Bash tool does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Gid, Uid, geteuid};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};
use serde_json::{Value, json};
use terret_core::log::{Event, SessionInfo};
use terret_core::seam::{Enclosure, Exit, Io, Process, Spec};
use terret_core::session::{Session, Sessions};
use terret_core::testing::{Builder, Harness};
use tokio::io::AsyncReadExt;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Native,
    /// As an ordinary user, even when the tests are run by root.
    NativeUser,
    /// With user namespaces refused.
    Landlock,
    LandlockUser,
    Docker,
    None,
}

impl Kind {
    /// Ids and seccomp filters belong to a thread and what it starts, so other tests are not affected.
    pub(crate) fn test(self, test: impl AsyncFnOnce(Self) + Send) {
        let body = || {
            if matches!(self, Self::NativeUser | Self::LandlockUser) && geteuid().is_root() {
                rustix::thread::set_thread_groups(&[]).unwrap();
                rustix::thread::set_thread_gid(Gid::from_raw(4321)).unwrap();
                rustix::thread::set_thread_uid(Uid::from_raw(4321)).unwrap();
            }
            if !self.has_mounts() && self != Self::None {
                refuse_user_namespaces();
            }
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test(self));
        };
        std::thread::scope(|scope| drop(scope.spawn(body)));
    }

    pub(crate) fn has_mounts(self) -> bool {
        matches!(self, Self::Native | Self::NativeUser | Self::Docker)
    }

    pub(crate) fn plugin(self) -> &'static str {
        match self {
            Self::Docker => "Terret::Sandbox::Docker",
            Self::None => "Terret::Exec::SandboxNone",
            _ => "Terret::Sandbox::Native",
        }
    }

    pub(crate) fn builder(self, mut config: Value) -> Builder {
        let mut builder = Harness::builder().var("PATH", "/usr/local/bin:/usr/bin:/bin");
        if self == Self::Docker {
            config["image"] = std::env::var("TERRET_TEST_IMAGE").unwrap().into();
            builder = builder.var("DOCKER_HOST", &std::env::var("DOCKER_HOST").unwrap());
        }
        builder.row("Terret::Workspace", json!({"roots": "."})).row(self.plugin(), config)
    }

    pub(crate) async fn boot(self) -> Rig {
        Rig(self.builder(json!({})).boot().await)
    }
}

fn refuse_user_namespaces() {
    let flag = libc::CLONE_NEWUSER as u64;
    let asks = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag).unwrap();
    let rules = BTreeMap::from([(libc::SYS_clone, vec![SeccompRule::new(vec![asks]).unwrap()])]);
    let (refuse, arch) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, arch).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

pub(crate) struct Rig(pub Harness);

/// What a command did.
#[derive(Debug)]
pub(crate) struct Ran {
    pub exit: Exit,
    /// Its output and errors.
    pub text: String,
    /// What the sandbox told the model.
    pub note: String,
}

impl std::ops::Deref for Rig {
    type Target = Harness;

    fn deref(&self) -> &Harness {
        &self.0
    }
}

impl Rig {
    pub(crate) fn home(&self) -> &Path {
        self.ctx().host().user_home().unwrap()
    }

    pub(crate) fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.project().join(path)).unwrap()
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.project().join(path).symlink_metadata().is_ok()
    }

    pub(crate) async fn enclosure(&self) -> Arc<dyn Enclosure> {
        self.session.enclosure().await.unwrap()
    }

    pub(crate) fn spec(&self, script: &str, io: Io) -> Spec {
        Spec { argv: ["bash", "-c", script].map(String::from).into(), cwd: self.project().into(), env: Vec::new(), io }
    }

    pub(crate) async fn spawn(&self, script: &str) -> Process {
        self.enclosure().await.spawn(self.spec(script, Io::Pipes)).await.unwrap()
    }

    pub(crate) async fn run(&self, script: &str) -> Ran {
        let enclosure = self.enclosure().await;
        enclosure.before_command().await.unwrap();
        let mut process = self.spawn(&format!("exec 2>&1 </dev/null\n{script}")).await;
        let mut text = String::new();
        process.stdout.read_to_string(&mut text).await.unwrap();
        let exit = process.control.wait().await.unwrap();
        let note = enclosure.after_command((!exit.success()).then_some(&text)).await.unwrap_or_default();
        Ran { exit, text, note }
    }

    /// The output of a command that must succeed, with nothing for the sandbox to say.
    pub(crate) async fn ok(&self, script: &str) -> String {
        let ran = self.run(script).await;
        assert!(ran.exit.success() && ran.note.is_empty(), "{script}: {ran:?}");
        ran.text
    }

    /// What the model is told of a command that must fail.
    pub(crate) async fn fails(&self, script: &str) -> String {
        let ran = self.run(script).await;
        assert!(!ran.exit.success(), "{script}: {ran:?}");
        format!("{}{}", ran.text, ran.note)
    }

    /// Runs a script as the user would, outside the sandbox.
    pub(crate) fn on_host(&self, script: &str) -> String {
        let mut shell = std::process::Command::new("bash");
        shell.args(["-ec", script]).current_dir(self.project()).env_clear().envs(self.ctx().host().child_env());
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Closes the session, and opens another in this folder.
    pub(crate) async fn reopen_in(&mut self, folder: PathBuf) {
        let sessions = self.ctx().get::<Sessions>().unwrap();
        sessions.close(self.session.id()).await;
        self.0.session = sessions.create(SessionInfo::new(folder)).await.unwrap();
    }

    /// Goes on in a new session, and gives the last one, which stays open.
    pub(crate) async fn open_another(&mut self) -> Session {
        let sessions = self.ctx().get::<Sessions>().unwrap();
        let new = sessions.create(SessionInfo::new(self.project())).await.unwrap();
        std::mem::replace(&mut self.0.session, new)
    }

    pub(crate) async fn notices(&self) -> Vec<String> {
        let text = |event| if let Event::Notice { text, .. } = event { Some(text) } else { None };
        self.events().await.into_iter().filter_map(text).collect()
    }
}

/// A `sleep` that can be told from every other on the machine.
pub(crate) struct Sleep(String);

impl Sleep {
    pub(crate) fn new() -> Self {
        Self(format!("300.{}", fastrand::u64(..)))
    }

    pub(crate) fn count(&self) -> usize {
        let lines =
            std::fs::read_dir("/proc").unwrap().flatten().flat_map(|it| std::fs::read(it.path().join("cmdline")));
        lines.filter(|line| *line == format!("sleep\0{}\0", self.0).as_bytes()).count()
    }
}

impl std::fmt::Display for Sleep {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "sleep {}", self.0)
    }
}

pub(crate) async fn until(what: &str, ready: impl Fn() -> bool) {
    let poll = async {
        while !ready() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), poll).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"));
}
