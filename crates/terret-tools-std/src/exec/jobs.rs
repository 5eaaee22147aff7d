use std::convert::identity;
use std::sync::atomic::{AtomicU64, Ordering};

use terret_core::log::Event;
use terret_core::prelude::*;
use terret_core::seam::{Sandbox, Signal};
use terret_core::text::headline;

use super::background::{Background, Table};
use super::patience;
use super::shell::Shell;

/// Adds the tools `job_start`, `job_collect` and `job_stop`, for commands that run in the background.
#[derive(Deserialize, JsonSchema)]
struct Jobs {}

#[async_trait]
impl Plugin for Jobs {
    const NAME: &str = "Terret::Std::Jobs";
    const NEEDS: &[Service] = &[Service::of::<dyn Sandbox>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(Start);
        ctx.tool(Collect);
        ctx.tool(Stop);
        Shell::rest_between_turns(ctx);
        Ok(())
    }
}

terret_core::register!(Jobs);

/// Numbers a session's jobs.
#[derive(Default)]
struct Job(AtomicU64);

/// Start a bash command in the background, in Bash's folder and sandbox. You are told when it ends, so do not poll.
#[derive(Deserialize, JsonSchema)]
struct StartArgs {
    command: String,
}

struct Start;

#[async_trait]
impl Tool for Start {
    type Args = StartArgs;
    const NAME: &str = "job_start";

    fn intent(&self, args: &StartArgs) -> Intent {
        Intent::new(Kind::Execute, format!("Start {}", headline(&args.command, 200))).command(&args.command)
    }

    async fn run(&self, args: StartArgs, call: &Call) -> Result<Output, ToolError> {
        let (ctx, session) = (call.ctx(), call.session());
        let jobs = ctx.local::<Table<Job>>();
        jobs.make_room()?;
        let process = ctx.local::<Shell>().run(session, &args.command, false).await?.process;

        let id = format!("job{}", ctx.local::<Job>().0.fetch_add(1, Ordering::Relaxed) + 1);
        let (owner, job) = (session.clone(), format!("The background job {id}"));
        let tell =
            move |ending| owner.post(Event::context("jobs", format!("{job} {ending}. job_collect has its output.")));
        jobs.add(Background::watch(session, id.clone(), process, tell).await?);
        Ok(format!("Started {id}").into())
    }
}

/// Wait for a job to end, and get its new output.
#[derive(Deserialize, JsonSchema)]
struct CollectArgs {
    id: String,
    /// Most milliseconds to wait; default 30000. Use 0 for a server.
    timeout: Option<u64>,
}

struct Collect;

#[async_trait]
impl Tool for Collect {
    type Args = CollectArgs;
    const NAME: &str = "job_collect";
    const TRAITS: Traits = Traits::PURE;

    fn intent(&self, args: &CollectArgs) -> Intent {
        Intent::new(Kind::Other, format!("Collect {}", headline(&args.id, 50)))
    }

    async fn run(&self, args: CollectArgs, call: &Call) -> Result<Output, ToolError> {
        let job = call.ctx().local::<Table<Job>>().get(&args.id)?;
        job.wait(patience(args.timeout, 30_000)).await;
        Ok(job.report(call, identity).await)
    }
}

/// Stop a job, and get its last output.
#[derive(Deserialize, JsonSchema)]
struct StopArgs {
    id: String,
}

struct Stop;

#[async_trait]
impl Tool for Stop {
    type Args = StopArgs;
    const NAME: &str = "job_stop";
    const TRAITS: Traits = super::OWN_PROCESS;

    fn intent(&self, args: &StopArgs) -> Intent {
        Intent::new(Kind::Other, format!("Stop {}", headline(&args.id, 50)))
    }

    async fn run(&self, args: StopArgs, call: &Call) -> Result<Output, ToolError> {
        let job = call.ctx().local::<Table<Job>>().get(&args.id)?;
        job.stop(&[Signal::Terminate, Signal::Kill]).await;
        Ok(Output { failed: !job.has_ended(), ..job.report(call, identity).await })
    }
}
