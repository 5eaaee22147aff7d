//! The profile's shell commands, run before a call, after it, and at the end of a turn.

mod host;
mod script;

use std::sync::Arc;

use globset::{Glob, GlobSet};
pub(crate) use script::BEGAN;
use script::Script;
use serde_json::{Value, json};
use terret_core::log::{Content, Event, Level, Stop};
use terret_core::prelude::*;
use terret_core::session::{Turn, TurnError};
use terret_core::tool::{Execute, Guard, Verdict};

/// Runs shell commands around calls and turns. Each gets what happened as JSON on its standard input.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Hooks {
    /// Run before a call. One that fails or times out denies the call, and its output tells the model why.
    before: Vec<CallHook>,
    /// Run after a call. Their output is added to its result.
    after: Vec<CallHook>,
    /// Run at the end of each turn that the user did not cancel. The user is shown their output, and the model is told
    /// of a failure.
    turn_end: Vec<TurnHook>,
}

/// A command that runs before or after a call.
#[derive(Deserialize, JsonSchema)]
struct CallHook {
    /// Globs of the tool names that it is for. Without this, it is for every tool.
    tools: Option<Vec<String>>,
    /// The command, for `sh -c`, in the session's folder. `$HOOK_FILE` is the first path that the call touches.
    run: String,
    /// How long it may take, in milliseconds. The default is a minute.
    timeout_ms: Option<u64>,
    /// Runs it outside the session's sandbox. It must then run nothing that the model can have written.
    #[serde(default)]
    on_host: bool,
}

/// A command that runs at the end of a turn.
#[derive(Deserialize, JsonSchema)]
struct TurnHook {
    /// The command, for `sh -c`, in the session's folder.
    run: String,
    /// How long it may take, in milliseconds. The default is a minute.
    timeout_ms: Option<u64>,
    /// Runs it outside the session's sandbox. It must then run nothing that the model can have written.
    #[serde(default)]
    on_host: bool,
    /// How many times in one turn its failure sends the model back to work.
    #[serde(default)]
    retries: u32,
}

#[async_trait]
impl Plugin for Hooks {
    const NAME: &str = "Terret::Project::Hooks";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        if !self.before.is_empty() {
            ctx.add::<dyn Guard>(Arc::new(Before(Scripts::new(self.before)?)));
        }
        if !self.after.is_empty() {
            ctx.wrap(After(Scripts::new(self.after)?));
        }
        if !self.turn_end.is_empty() {
            let script = |hook: TurnHook| (Script::new(hook.run, hook.timeout_ms, hook.on_host), hook.retries);
            ctx.wrap(TurnEnd(self.turn_end.into_iter().map(script).collect()));
        }
        Ok(())
    }
}

terret_core::register!(Hooks);

struct Scripts(Vec<(Option<GlobSet>, Script)>);

impl Scripts {
    fn new(hooks: Vec<CallHook>) -> Result<Self, globset::Error> {
        let globs =
            |tools: Vec<String>| GlobSet::new(tools.iter().map(|tool| Glob::new(tool)).collect::<Result<Vec<_>, _>>()?);
        let compile = |hook: CallHook| {
            Ok((hook.tools.map(globs).transpose()?, Script::new(hook.run, hook.timeout_ms, hook.on_host)))
        };
        hooks.into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }

    fn for_call(&self, call: &Call) -> Vec<&Script> {
        let matching = self.0.iter().filter(|(tools, _)| tools.as_ref().is_none_or(|set| set.is_match(call.name())));
        matching.map(|(_, script)| script).collect()
    }
}

fn facts(event: &str, call: &Call) -> Value {
    let intent = call.intent();
    let paths: Vec<_> = intent.paths.iter().map(|path| path.to_string_lossy()).collect();
    json!({
        "event": event,
        "tool": call.name(),
        "arguments": call.arguments(),
        "paths": paths,
        "command": intent.command,
        "mutating": intent.mutating,
    })
}

struct Before(Scripts);

#[async_trait]
impl Guard for Before {
    async fn check(&self, call: &Call) -> Verdict {
        for script in self.0.for_call(call) {
            let report = script.run(call.session(), facts("before", call)).await;
            if report.failed() {
                return Verdict::Deny(report.to_string());
            }
        }
        Verdict::Abstain
    }
}

struct After(Scripts);

#[async_trait]
impl Wrap<Execute> for After {
    async fn wrap(&self, execute: Execute, next: Next<'_, Execute>) -> Output {
        let call = execute.call().clone();
        let mut output = next.run(execute).await;
        for script in self.0.for_call(&call) {
            let mut facts = facts("after", &call);
            (facts["output"], facts["failed"]) = (output.text().into(), output.failed.into());
            // The call has run, so its result stands even if the user cancels now.
            let Some(report) = call.cancel().run_until_cancelled(script.run(call.session(), facts)).await else {
                break;
            };
            if report.is_worth_telling() {
                output.content.push(Content::text(report.to_string()));
            }
        }
        output
    }
}

struct TurnEnd(Vec<(Script, u32)>);

#[async_trait]
impl Wrap<Turn> for TurnEnd {
    async fn wrap(&self, turn: Turn, next: Next<'_, Turn>) -> Result<Stop, TurnError> {
        let (session, cancel) = (turn.session.clone(), turn.cancel.clone());
        let mut outcome = next.run(turn).await;
        if session.parent().is_some() {
            return outcome;
        }
        let mut round = 0;
        loop {
            let stop = *outcome.as_ref().unwrap_or(&Stop::Failed);
            let mut again = false;
            for (script, retries) in &self.0 {
                let run = script.run(&session, json!({ "event": "turn_end", "stop": stop }));
                let Some(report) = cancel.run_until_cancelled(run).await else { return outcome };
                let (text, level) = (report.to_string(), if report.failed() { Level::Warning } else { Level::Info });
                let for_model = report.failed().then(|| Event::context("hooks", &text));
                let for_user = report.is_worth_telling().then(|| Event::notice(level, &text));
                session.append(for_user.into_iter().chain(for_model)).await?;
                again |= report.failed() && round < *retries;
            }
            if !again || stop != Stop::EndTurn {
                return outcome;
            }
            outcome = next.run(Turn { session: session.clone(), prompt: Vec::new(), cancel: cancel.clone() }).await;
            round += 1;
        }
    }
}
