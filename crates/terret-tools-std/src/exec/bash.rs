use std::num::NonZeroU64;
use std::time::Duration;

use terret_core::log::Event;
use terret_core::prelude::*;
use terret_core::seam::{Control, Exit, Process, Sandbox, Signal};
use terret_core::text::headline;
use tokio::time::sleep;

use super::capture::{Capture, without_escapes};
use super::drain::{self, Ended, Left};
use super::shell::{Shell, Started};
use super::state::Report;
use super::{GRACE, annotate};

const SURVIVORS: &str = "something that it started is still running, and its output is lost; job_start would keep it";

/// Adds the tool `Bash`.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Bash {
    /// How long a command may run when its call names no timeout, in milliseconds.
    timeout_ms: NonZeroU64,
    /// The longest timeout that a call may name, in milliseconds.
    max_timeout_ms: NonZeroU64,
}

impl Default for Bash {
    fn default() -> Self {
        const { Self { timeout_ms: NonZeroU64::new(120_000).unwrap(), max_timeout_ms: NonZeroU64::new(600_000).unwrap() } }
    }
}

#[async_trait]
impl Plugin for Bash {
    const NAME: &str = "Terret::Std::Bash";
    const NEEDS: &[Service] = &[Service::of::<dyn Sandbox>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(self);
        Shell::rest_between_turns(ctx);
        Ok(())
    }
}

terret_core::register!(Bash);

/// Run a bash command, with no input. The working folder and exported variables carry over to the next call; nothing
/// else does. Start servers and watchers with job_start.
#[derive(Deserialize, JsonSchema)]
struct Args {
    command: String,
    /// Milliseconds, usually 120000.
    timeout: Option<u64>,
}

#[async_trait]
impl Tool for Bash {
    type Args = Args;
    const NAME: &str = "Bash";

    fn intent(&self, args: &Args) -> Intent {
        Intent::new(Kind::Execute, headline(&args.command, 200)).command(&args.command)
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        let limit = args.timeout.and_then(NonZeroU64::new).map_or(self.timeout_ms, |ms| ms.min(self.max_timeout_ms));
        let (shell, enclosure) = (call.ctx().local::<Shell>(), call.session().enclosure().await?);
        let Started { process, exports } = shell.run(call.session(), &args.command, true).await?;
        let Process { mut stdin, mut stdout, mut stderr, control } = process;

        let (mut capture, mut report, mut timed_out) = (Capture::new(call.ctx()), Report::default(), false);
        let show = |bytes: &[u8]| call.progress(&without_escapes(capture.push(bytes)));
        let ended = tokio::select! {
            biased;
            () = call.cancel().cancelled() => None,
            ended = drain::until_done(&*control, (&mut stdin, &mut stdout, &mut stderr), &mut report, show) => Some(ended),
            ended = enforce(Duration::from_millis(limit.get()), &*control, &mut timed_out) => Some(ended),
        };
        if ended.is_none() || timed_out {
            control.signal(Signal::Kill);
        }
        // After a cancel the rest is never read, and so the output may stop in the middle of a secret.
        let text = capture.take(call, ended.is_none());
        let Some(Ended { exit, left }) = ended else {
            let session = call.session().clone();
            // A subagent's own scope is about to end.
            call.session().root().ctx().spawn(async move {
                let _ = control.wait().await;
                enclosure
                    .after_command(None)
                    .await
                    .into_iter()
                    .for_each(|note| session.post(Event::context("sandbox", note)));
            });
            return Ok(Output::failure(annotate(text, ["the user cancelled the command, and it was killed".into()])));
        };

        if let Some(exports) = exports.as_ref().filter(|_| !timed_out) {
            shell.adopt(exports, &report);
        }
        let survivors = left == Left::Survivors && !timed_out;
        if left == Left::Shell && !timed_out {
            shell.keep(Started { process: Process { stdin, stdout, stderr, control }, exports });
        } else {
            shell.start_next(call.session(), enclosure.clone());
            // With nobody reading, the next write of a survivor would kill it.
            call.ctx().spawn(drain::until_closed(stdout, |_| {}));
        }
        let failure = match &exit {
            _ if timed_out => Some(format!("timed out after {limit} ms, and was killed; job_start has no time limit")),
            Ok(exit) => (!exit.success()).then(|| describe(*exit)),
            Err(error) => Some(error.to_string()),
        };
        let failed = failure.is_some();
        let blocked = enclosure.after_command(failed.then_some(&text)).await;
        let notes = [failure, survivors.then(|| SURVIVORS.into()), blocked];
        Ok(Output { failed, exit: exit.ok(), ..annotate(text, notes.into_iter().flatten()).into() })
    }
}

/// Stops the command at its limit. It returns only if even a kill does not end it.
async fn enforce(limit: Duration, control: &dyn Control, timed_out: &mut bool) -> Ended {
    sleep(limit).await;
    *timed_out = true;
    for signal in [Signal::Terminate, Signal::Kill] {
        control.signal(signal);
        sleep(GRACE).await;
    }
    Ended { exit: Ok(Exit::Signal(9)), left: Left::Survivors }
}

fn describe(exit: Exit) -> String {
    match exit {
        Exit::Code(code @ 129..=159) => format!("{exit}, which is how bash reports signal {}", code - 128),
        _ => exit.to_string(),
    }
}
