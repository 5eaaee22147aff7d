//! Terret's side of the helper processes, which run commands on this machine.

mod process;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::de::DeserializeOwned;
use terret_core::seam::{Io, Process, SandboxError, Spec};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use crate::helper::{LAUNCHER, ROLE};
use crate::wire::{self, Fault, Launch, Order, Program};

/// How long a helper may take to answer, or to end.
const PATIENCE: Duration = Duration::from_secs(20);

/// A helper that forks others: the launcher, or a base.
pub(crate) struct Parent(pub UnixStream);

impl Parent {
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: &Launch,
        fds: &[BorrowedFd<'_>],
    ) -> Result<(T, Vec<OwnedFd>, UnixStream), Fault> {
        timeout(PATIENCE, wire::call(&self.0, request, fds)).await.map_err(Fault::of("the helper process"))?
    }

    pub(crate) fn is_alive(&self) -> bool {
        is_open(&self.0)
    }

    pub(crate) async fn stop(&self) {
        close(&self.0).await;
    }
}

/// A row's launcher. It starts when first needed, and again if it has died.
#[derive(Default)]
pub(crate) struct Launcher(Mutex<Option<(Arc<Parent>, Child)>>);

impl Launcher {
    pub(crate) fn running(&self) -> Result<Arc<Parent>, Fault> {
        self.start().map_err(Fault::of("starting the helper process"))
    }

    /// Starts it ahead of the first request, which reports any failure.
    pub(crate) fn warm(&self) {
        let _ = self.start();
    }

    fn start(&self) -> io::Result<Arc<Parent>> {
        let mut running = self.0.lock();
        if let Some((parent, _)) = running.as_ref().filter(|(parent, _)| parent.is_alive()) {
            return Ok(parent.clone());
        }
        let (control, far) = UnixStream::pair()?;
        // The link still leads to this program after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        command.arg0("terret-sandbox").current_dir("/").env_clear().env(ROLE, LAUNCHER);
        // This is about how the process itself was linked, so the process is the one to ask.
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.stdin(OwnedFd::from(far.into_std()?)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(running.insert((Arc::new(Parent(control)), command.spawn()?)).0.clone())
    }

    pub(crate) async fn stop(&self) {
        let Some((parent, mut child)) = self.0.lock().take() else { return };
        parent.stop().await;
        let _ = timeout(PATIENCE, child.wait()).await;
    }
}

/// The handle to one session's init. Dropping it ends all of the init's processes.
pub(crate) struct Init(pub UnixStream);

impl Init {
    pub(crate) async fn order<T: DeserializeOwned>(&self, order: &Order) -> Result<T, Fault> {
        Ok(wire::call(&self.0, order, &[]).await?.0)
    }

    pub(crate) async fn spawn(&self, Spec { argv, cwd, env, io }: Spec) -> Result<Process, SandboxError> {
        let terminal = match io {
            Io::Pipes => None,
            Io::Terminal { rows, columns } => Some((rows, columns)),
        };
        match wire::call(&self.0, &Order::Spawn(Program { argv, cwd, env, terminal }), &[]).await {
            Ok(((), fds, line)) => process::adopt(fds, line).map_err(|error| SandboxError::Spawn(error.to_string())),
            Err(gone @ Fault::Gone(_)) => Err(SandboxError::Lost(gone.to_string())),
            Err(fault) => Err(SandboxError::Spawn(fault.to_string())),
        }
    }

    pub(crate) fn is_alive(&self) -> bool {
        is_open(&self.0)
    }

    pub(crate) async fn stop(&self) {
        close(&self.0).await;
    }
}

/// A helper never writes to its control socket, so one that can be read has closed.
fn is_open(control: &UnixStream) -> bool {
    !matches!(poll(&mut [PollFd::new(&control.as_fd(), PollFlags::IN)], Some(&Timespec::default())), Ok(1))
}

/// Tells a helper to end, and waits until it has.
async fn close(control: &UnixStream) {
    let _ = rustix::net::shutdown(control, rustix::net::Shutdown::Write);
    let _ = timeout(PATIENCE, control.async_io(Interest::READABLE, || Ok(rustix::io::read(control, &mut [0])?))).await;
}
