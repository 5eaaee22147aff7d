//! A process in a container.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::exec::{CreateExecOptions, ResizeExecOptions, StartExecOptions, StartExecResults};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, Stream, StreamExt};
use terret_core::prelude::*;
use terret_core::seam::{Control, Exit, Io, Process, SandboxError, Signal, Spec};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::time::{sleep, timeout};

use super::container::{Container, Keeper, PATIENCE};

/// Puts on the mark by which the keeper finds all that the process starts, and says so before becoming the process.
const WRAPPER: &str = r#"ulimit -S -x "$0"
cd -- "$1" 2>/dev/null || { echo "there is no folder $1"; exit; }
type -P -- "$2" >/dev/null || { echo "$2: there is no such program in the image"; exit; }
printf '\6'
exec -- "${@:2}""#;
/// What the wrapper prints when all is well.
const STARTED: u8 = 6;
const BUFFER: usize = 64 << 10;

type Pieces = Pin<Box<dyn Stream<Item = Result<LogOutput, bollard::errors::Error>> + Send>>;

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
    let wrapper = ["bash".into(), "-c".into(), WRAPPER.into(), mark.to_string(), spec.cwd.to_string_lossy().into()];
    let tty = spec.io != Io::Pipes;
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
    let output = timeout(PATIENCE, started(output)).await??;
    if let Io::Terminal { rows, columns } = spec.io {
        let _ = api.resize_exec(&id, ResizeExecOptions { height: rows, width: columns }).await;
    }

    let ((stdin, mut typed), (stdout, printed), (stderr, complained)) =
        (duplex(BUFFER), duplex(BUFFER), duplex(BUFFER));
    let watcher = keeper.clone();
    let running = tokio::spawn(async move {
        // The engine ends the process's input only on a shutdown, which dropping a writer is not.
        let feed = async {
            let _ = tokio::io::copy(&mut typed, &mut input).await;
            let _ = input.shutdown().await;
            std::future::pending().await
        };
        tokio::select! {
            () = feed => {}
            () = sort(output, printed, complained) => {}
        }
        exit_of(&api, &id, &watcher).await
    });
    let exit = running.map(|joined| joined.unwrap_or_else(|_| Err(lost()))).boxed().shared();
    let control = Box::new(Handle { keeper, mark, exit, signalled: AtomicBool::new(false) });
    Ok(Process { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(stderr), control })
}

/// Waits for the wrapper, and gives the output that follows.
async fn started(mut output: Pieces) -> Result<Pieces, BoxError> {
    let mut said = String::new();
    while let Some(piece) = output.next().await {
        let bytes = piece?.into_bytes();
        if let Some(at) = bytes.iter().position(|byte| *byte == STARTED) {
            let rest = LogOutput::StdOut { message: bytes.slice(at + 1..) };
            return Ok(futures::stream::iter([Ok(rest)]).chain(output).boxed());
        }
        said += &String::from_utf8_lossy(&bytes);
    }
    Err(said.trim().into())
}

/// Sends each piece of output to its own stream. One that nobody reads any more is thrown away.
async fn sort(mut output: Pieces, mut stdout: DuplexStream, mut stderr: DuplexStream) {
    while let Some(Ok(piece)) = output.next().await {
        let stream = if matches!(piece, LogOutput::StdErr { .. }) { &mut stderr } else { &mut stdout };
        let _ = stream.write_all(piece.as_ref()).await;
    }
}

async fn exit_of(api: &bollard::Docker, id: &str, keeper: &Keeper) -> Result<Exit, SandboxError> {
    let mut pause = Duration::from_millis(1);
    loop {
        let found = api.inspect_exec(id).await.map_err(|_| lost())?;
        match found.exit_code.filter(|_| found.running != Some(true)) {
            // The engine reports a signal as a shell does.
            Some(code @ 129..=159) => {
                return if keeper.answers().await { Ok(Exit::Signal(code as i32 - 128)) } else { Err(lost()) };
            }
            Some(code) => return Ok(Exit::Code(code as i32)),
            None => sleep(pause).await,
        }
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

struct Handle {
    keeper: Arc<Keeper>,
    mark: u32,
    exit: Shared<BoxFuture<'static, Result<Exit, SandboxError>>>,
    signalled: AtomicBool,
}

#[async_trait]
impl Control for Handle {
    async fn wait(&self) -> Result<Exit, SandboxError> {
        self.exit.clone().await
    }

    fn signal(&self, signal: Signal) {
        self.signalled.store(true, Ordering::Relaxed);
        self.keeper.order(format!("{} {}", if signal == Signal::Kill { "KILL" } else { "TERM" }, self.mark));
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
