//! The file system that a workspace's sandboxes start from. It is built once for all that run at the same time.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::sync::Mutex;

use crate::local::{Launcher, Parent};
use crate::policy::{Policy, outermost, within};
use crate::wire::{Fault, Launch, Mount, Source};

pub(super) const SCRATCH: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
pub(super) const STAND_INS: &str = "/.sandbox/stand-ins";
/// Where the private home goes when the user's own is granted.
const OTHER_HOME: &str = "/.sandbox/home";

/// A running base. It ends with the last of its sandboxes.
pub(super) struct Base {
    pub parent: Parent,
    /// Where commands find the private home.
    pub home: PathBuf,
    /// The device and inode of each host path that it was built from.
    sources: Vec<Option<(u64, u64)>>,
    /// It becomes ready when the host mounts or unmounts something.
    host_mounts: File,
}

/// A row's newest base.
#[derive(Default)]
pub(super) struct Bases(Mutex<Weak<Base>>);

impl Bases {
    /// A base that shows the host as it now is.
    pub(super) async fn current(&self, launcher: &Launcher, policy: &Policy) -> Result<Arc<Base>, Fault> {
        let mut newest = self.0.lock().await;
        if let Some(base) = std::mem::take(&mut *newest).upgrade().filter(|base| base.is_current(policy)) {
            *newest = Arc::downgrade(&base);
            return Ok(base);
        }
        let base = Arc::new(Base::start(launcher, policy).await?);
        *newest = Arc::downgrade(&base);
        Ok(base)
    }

    /// No later sandbox is to use the newest base.
    pub(super) async fn retire(&self) {
        *self.0.lock().await = Weak::new();
    }
}

impl Base {
    async fn start(launcher: &Launcher, policy: &Policy) -> Result<Self, Fault> {
        let host_mounts = File::open("/proc/self/mounts").map_err(Fault::of("/proc"))?;
        let sources = sources(policy);
        let real_home = policy.host.user_home().and_then(|home| home.canonicalize().ok());
        let home = real_home.filter(|home| !policy.grants(home) && !Path::new("/tmp").starts_with(home));
        let home = home.unwrap_or(OTHER_HOME.into());

        let layers = policy.toolchains.has_caches().then(|| policy.state.claim_layers());
        let layers = layers.transpose().map_err(Fault::of("the package caches"))?;
        let request = Launch::Base(mounts(policy, &home, layers.as_ref().map(|(folder, _)| &**folder)));
        let lock = Vec::from_iter(layers.as_ref().map(|(_, lock)| lock.as_fd()));
        let ((), _, control) = launcher.running()?.call(&request, &lock).await?;
        Ok(Self { parent: Parent(control), home, sources, host_mounts })
    }

    /// It tells of a change to the host's mounts only once.
    fn is_current(&self, policy: &Policy) -> bool {
        let changes = poll(&mut [PollFd::new(&self.host_mounts, PollFlags::PRI)], Some(&Timespec::default()));
        changes == Ok(0) && self.parent.is_alive() && self.sources == sources(policy)
    }
}

fn sources(policy: &Policy) -> Vec<Option<(u64, u64)>> {
    let (toolchains, own) = (&policy.toolchains, [policy.state.home(), policy.state.stand_ins()]);
    let caches = toolchains.caches.iter().flat_map(|cache| &cache.parts).map(|(path, _)| path);
    let paths = [&own[..], &policy.read, &policy.write, &toolchains.readable].into_iter().flatten().chain(caches);
    let paths = paths.chain(toolchains.cargo_config.iter().map(|(path, _)| path));
    paths.map(|path| path.metadata().ok().map(|found| (found.dev(), found.ino()))).collect()
}

/// Everything is where the host has it, so that build output is as good outside as in.
fn mounts(policy: &Policy, home: &Path, layers: Option<&Path>) -> Vec<Mount> {
    let host = |path: &Path, writable| Source::Host { path: path.into(), writable };
    let mut mounts: Vec<_> = SCRATCH.map(|path| (PathBuf::from(path), Source::Scratch)).into();
    mounts.push((home.into(), host(&policy.state.home(), true)));
    mounts.push((STAND_INS.into(), host(&policy.state.stand_ins(), false)));

    let mut readable = [&policy.read[..], &policy.toolchains.readable].concat();
    readable.retain(|path| !within(path, &policy.write) && path.exists());
    let readable = outermost(readable);
    mounts.extend(readable.iter().map(|path| (path.clone(), host(path, false))));
    mounts.extend(policy.write.iter().map(|path| (path.clone(), host(path, true))));

    let mut in_home = Vec::new();
    in_home.extend(policy.toolchains.cargo_config.iter().map(|(path, place)| (home.join(place), host(path, false))));
    for ((path, place), layers) in
        policy.toolchains.caches.iter().flat_map(|cache| &cache.parts).zip(layers.iter().cycle())
    {
        in_home.push((home.join(place), Source::Layered { path: path.clone(), layer: layers.join(place) }));
    }
    mounts.extend(in_home.into_iter().filter(|(place, _)| !within(place, &policy.write)));

    let shown = |path: &Path| within(path, &readable) || within(path, &policy.write);
    let aliases = policy.aliases.iter().filter(|(alias, _)| !shown(alias));
    mounts.extend(aliases.map(|(alias, real)| (alias.clone(), Source::Link(real.clone()))));
    mounts.sort_by(|a, b| a.0.cmp(&b.0));
    mounts
}
