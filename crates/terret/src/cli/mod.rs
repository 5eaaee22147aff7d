//! `trt`. Each command composes a profile and hands it to a library; none has agent logic of its own.

mod args;
mod diff;
mod init;
mod inspect;
mod logging;
mod manual;
mod models;
mod new;
#[cfg(feature = "otlp")]
mod otlp;
mod run;
mod serve;
mod sessions;
mod signals;
mod terminal;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use args::{Cli, Command};
use terret_core::Ctx;
use terret_core::kernel::{BoxError, Host};
use tokio::runtime::Builder;

use crate::compose::Composition;

/// How long blocking work may hold up the exit. A read of stdin never ends by itself.
const LAST_WAIT: Duration = Duration::from_millis(250);

/// Why a command did not do its job, which decides the exit code.
enum Failure {
    /// Bad usage or config: exit 2.
    Usage(String),
    /// The work itself failed: exit 1.
    Work(BoxError),
    /// A signal stopped it: exit 128 plus the signal's number.
    Signal(u8),
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(error: E) -> Self {
        match error.into() {
            error if error.is::<crate::Error>() => Self::Usage(error.to_string()),
            error => Self::Work(error),
        }
    }
}

/// Runs `trt` on the process's arguments, with every plugin that is linked into this binary.
pub fn main() -> ExitCode {
    let cli = Cli::of_process();
    let host = match Host::from_process() {
        Ok(host) => Arc::new(host),
        Err(error) => {
            terminal::tell(&format!("error: the current folder cannot be used: {error}"));
            return ExitCode::from(2);
        }
    };
    let (code, message) = match start(cli, &host) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Signal(number)) => return ExitCode::from(128 + number),
        Err(Failure::Work(error)) => (1, error.to_string()),
        Err(Failure::Usage(message)) => (2, message),
    };
    terminal::tell(&format!("error: {}", logging::redact(&host, &message).replace('\n', "\n  ")));
    ExitCode::from(code)
}

fn start(cli: Cli, host: &Arc<Host>) -> Result<(), Failure> {
    let _flush = logging::start(host)?;
    let mut builder = match cli.command {
        #[cfg(feature = "serve")]
        Command::Serve { .. } => Builder::new_multi_thread(),
        _ => Builder::new_current_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(dispatch(cli, host));
    runtime.shutdown_timeout(LAST_WAIT);
    outcome
}

async fn dispatch(Cli { command, choice }: Cli, host: &Arc<Host>) -> Result<(), Failure> {
    let compose = |usual_profile| Composition::load(choice.options(usual_profile, host));
    match command {
        Command::Run(args) => run::run(args, compose("default")?, choice.model.is_some()).await,
        Command::Acp { .. } => serve::stdio(compose("default")?).await,
        #[cfg(feature = "serve")]
        Command::Serve { listen } => serve::websocket(compose("headless")?, listen).await,
        Command::Init { editor } => init::run(editor, &choice, host),
        Command::DumpConfig => inspect::dump_config(&compose("default")?),
        Command::Doctor => inspect::doctor(&compose("default")?).await,
        Command::Plugins => inspect::plugins(),
        Command::Sessions(command) => booted(&compose("default")?, async |ctx| sessions::run(command, ctx).await).await,
        Command::Models(command) => booted(&compose("default")?, async |ctx| models::run(command, ctx).await).await,
        Command::New(args) => new::run(&args, host),
        Command::Schema { file } => manual::schema(file),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man => manual::man_page(),
    }
}

/// Does the work between a boot and a shutdown.
async fn booted<E: Into<Failure>>(
    composition: &Composition,
    work: impl AsyncFnOnce(&Ctx) -> Result<(), E>,
) -> Result<(), Failure> {
    let runtime = composition.boot().await?;
    let outcome = work(runtime.ctx()).await;
    runtime.shutdown().await;
    outcome.map_err(Into::into)
}
