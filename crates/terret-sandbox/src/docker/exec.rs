//! A process in a container.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::exec::{CreateExecOptions, ResizeExecOptions, StartExecOptions, StartExecResults};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use terret_core::prelude::*;
use terret_core::seam::{Control, Exit, Io, Process, SandboxError, Signal, Spec};
use tokio::io::{AsyncWriteExt, duplex};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::container::{Container, PATIENCE};
use super::keeper::Keeper;
use super::output::{self, Heard};

const WRAPPER: &str = concat!(include_str!("marks.bash"), include_str!("wrapper.bash"));
const BUFFER: usize = 64 << 10;
/// How long the output is given to close after an exit that has left something running, which may not hold it.
const LINGER: Duration = Duration::from_millis(250);
/// How long a marker may take to come through the output.
const MARKER: Duration = Duration::from_secs(1);

pub(super) fn lost() -> SandboxError {
    SandboxError::Lost("its container ended".into())
}

pub(super) async fn spawn(container: &Container, spec: Spec, mark: u32) -> Result<Process, BoxError> {
    let (api, keeper) = (container.engine.api.clone(), container.keeper.clone());
    // Half a start cannot be undone. If nobody waits for the end of it, the process is dropped, and so killed.
    tokio::spawn(start(api, container.id.clone(), keeper, spec, mark)).await?
}

async fn start(
    api: bollard::Docker,
    container: String,
    keeper: Arc<Keeper>,
    spec: Spec,
    mark: u32,
) -> Result<Process, BoxError> {
    let (tty, cwd) = (spec.io != Io::Pipes, spec.cwd.to_string_lossy());
    let io = if tty { "terminal" } else { "pipes" };
    let wrapper = ["bash", "-c", WRAPPER, "wrapper", &mark.to_string(), io, &cwd].map(String::from);
    let options = CreateExecOptions {
        cmd: Some(wrapper.into_iter().chain(spec.argv).collect()),
        env: Some(spec.env.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        attach_stdin: Some(true),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        tty: Some(tty),
        ..Default::default()
    };
    let id = api.create_exec(&container, options).await?.id;
    let options = StartExecOptions { detach: false, tty, output_capacity: Some(BUFFER) };
    let StartExecResults::Attached { output, mut input } = api.start_exec(&id, Some(options)).await? else {
        return Err("the engine did not attach".into());
    };
    let output = timeout(PATIENCE, output::started(output)).await??;
    if let Io::Terminal { rows, columns } = spec.io {
        let _ = api.resize_exec(&id, ResizeExecOptions { height: rows, width: columns }).await;
    }

    let ((stdin, mut typed), (stdout, printed), (stderr, complained)) =
        (duplex(BUFFER), duplex(BUFFER), duplex(BUFFER));
    let ((hear, heard), watcher) = (watch::channel(Heard::default()), keeper.clone());
    let mut announced = heard.clone();
    let mut streams = tokio::spawn(async move {
        // The engine ends the process's input only on a shutdown, which dropping a writer is not.
        let feed = async {
            let _ = tokio::io::copy(&mut typed, &mut input).await;
            let _ = input.shutdown().await;
            std::future::pending().await
        };
        tokio::select! {
            () = feed => {}
            () = output::sort(output, mark, [printed, complained], hear) => {}
        }
    });
    let running = tokio::spawn(async move {
        let announced = announced.wait_for(|heard| heard.status.is_some()).await.ok().and_then(|heard| heard.status);
        let _ = timeout(LINGER, &mut streams).await;
        let status = match announced {
            Some(status) => status,
            None => status_of(&api, &id).await?,
        };
        match status as i32 {
            // A signal is reported as a shell does, and may have been the end of the container.
            code @ 129..=159 => watcher.answers().await.then_some(Exit::Signal(code - 128)).ok_or_else(lost),
            code => Ok(Exit::Code(code)),
        }
    });
    let exit = running.map(|joined| joined.unwrap_or_else(|_| Err(lost()))).boxed().shared();
    let control = Box::new(Handle { keeper, mark, heard, exit, signalled: AtomicBool::new(false) });
    Ok(Process { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(stderr), control })
}

/// Asks the engine, which may learn of an exit a little after the output has closed.
async fn status_of(api: &bollard::Docker, id: &str) -> Result<i64, SandboxError> {
    let mut pause = Duration::from_millis(1);
    loop {
        let found = api.inspect_exec(id).await.map_err(|_| lost())?;
        if let Some(status) = found.exit_code.filter(|_| found.running != Some(true)) {
            return Ok(status);
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

struct Handle {
    keeper: Arc<Keeper>,
    mark: u32,
    heard: watch::Receiver<Heard>,
    exit: Shared<BoxFuture<'static, Result<Exit, SandboxError>>>,
    signalled: AtomicBool,
}

#[async_trait]
impl Control for Handle {
    async fn wait(&self) -> Result<Exit, SandboxError> {
        self.exit.clone().await
    }

    async fn is_alone(&self) -> bool {
        let (mut heard, before) = (self.heard.clone(), self.heard.borrow().markers);
        self.keeper.is_alone(self.mark).await
            && matches!(timeout(MARKER, heard.wait_for(|heard| heard.markers > before)).await, Ok(Ok(_)))
    }

    fn signal(&self, signal: Signal) {
        self.signalled.store(true, Ordering::Relaxed);
        self.keeper.signal(signal, self.mark);
    }
}

/// What a process leaves running after its own exit lives on, unless it was being stopped.
impl Drop for Handle {
    fn drop(&mut self) {
        if *self.signalled.get_mut() || self.exit.clone().now_or_never().is_none() {
            self.signal(Signal::Kill);
        }
    }
}
