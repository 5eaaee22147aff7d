use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::Sandbox;
use terret_core::session::ApprovalsOn;
use terret_core::tool::{Guard, Verdict};

use super::allow_list::denied_by;
use super::modes::{Mode, Modes, StartingMode};
use super::rule::{self, Rule};
use super::subject::{LazySubject, Subject};

/// Asks the user before a call. Where nobody can answer, the call is denied.
#[derive(Deserialize, JsonSchema)]
struct Approvals {
    /// The mode that a session starts in.
    #[serde(default)]
    mode: Mode,
    /// Calls that need no approval, such as `Bash(cargo test*)`. The allow list must permit them too.
    #[serde(default)]
    allow: Vec<Rule>,
    /// Calls that need it in every mode.
    #[serde(default)]
    ask: Vec<Rule>,
    /// Calls that are refused without asking.
    #[serde(default)]
    deny: Vec<Rule>,
}

#[async_trait]
impl Plugin for Approvals {
    const NAME: &str = "Terret::Approvals";
    const PROVIDES: &[Service] = &[Service::of::<ApprovalsOn>()];
    const NEEDS: &[Service] = &[Service::of::<Modes>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.provide(Arc::new(ApprovalsOn))?;
        ctx.provide(Arc::new(StartingMode(self.mode)))?;
        ctx.add::<dyn Guard>(Arc::new(self));
        Ok(())
    }
}

terret_core::register!(Approvals);

#[async_trait]
impl Guard for Approvals {
    fn admits(&self, _: &Session, tool: &str) -> Verdict {
        self.deny.iter().find(|rule| rule.covers(tool)).map_or(Verdict::Abstain, denied_by)
    }

    async fn check(&self, call: &Call) -> Verdict {
        let subject = Subject::lazy(call);
        if let Some(rule) = self.deny.iter().find(|rule| rule.catches(call, &subject)) {
            return denied_by(rule);
        }
        let every_time = |reason| Verdict::Ask { reason, rules: Vec::new() };
        if let Some(rule) = self.ask.iter().find(|rule| rule.catches(call, &subject)) {
            return every_time(format!("The profile asks about `{}`.", rule.text()));
        }
        let reason = match call.traits().approval {
            Approval::Always => return every_time(format!("{} always needs approval.", call.name())),
            Approval::Policy => concern(call),
            Approval::Never => None,
        };
        match reason {
            Some(reason) if !self.already_allowed(call, &subject) => {
                Verdict::Ask { reason: reason.into(), rules: rules_for(call, &subject) }
            }
            _ => Verdict::Abstain,
        }
    }

    fn might_admit(&self, prefix: &str) -> Verdict {
        self.deny.iter().find(|rule| rule.covers_all(prefix)).map_or(Verdict::Abstain, denied_by)
    }
}

impl Approvals {
    fn already_allowed(&self, call: &Call, subject: &LazySubject<'_>) -> bool {
        let saved = call.session().root().state(|state| state.rules.clone());
        let saved: Vec<Rule> = saved.into_iter().filter_map(|rule| rule.try_into().ok()).collect();
        rule::allow(self.allow.iter().chain(&saved), call, subject)
    }
}

/// Why the session's mode wants this call approved, if it does.
fn concern(call: &Call) -> Option<&'static str> {
    let intent = call.intent();
    let isolated = || call.ctx().find::<dyn Sandbox>().is_none_or(|sandbox| sandbox.isolates());
    match Mode::of(call.session()) {
        _ if !intent.mutating => None,
        _ if intent.command.is_some() && !isolated() => Some("This command would run outside any sandbox."),
        Mode::Ask => Some("The session asks before each change."),
        _ if intent.host.is_some() || intent.command.is_none() && intent.paths.is_empty() => {
            Some("This call can change things outside the workspace and the sandbox.")
        }
        _ => None,
    }
}

/// What "always" would allow: these very commands, this host, or else the tool.
fn rules_for(call: &Call, subject: &LazySubject<'_>) -> Vec<String> {
    if call.intent().command.is_none() && call.intent().host.is_none() {
        return vec![call.name().to_owned()];
    }
    let mut rules: Vec<_> = subject.parts.iter().flatten().map(|part| Rule::exactly(call.name(), part)).collect();
    rules.dedup();
    rules
}
