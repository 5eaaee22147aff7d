use std::sync::Arc;

use terret_core::kernel::Hint;
use terret_core::log::{Content, Event, Message};
use terret_core::prelude::*;
use terret_core::seam::{Choice, OptionView, SessionOption};
use terret_core::session::{ApprovalsOn, Flow, Step, TurnError};
use terret_core::tool::{Guard, Verdict};

use super::plan::ExitPlanMode;

const KEY: &str = "mode";
/// The setting that holds the mode which an accepted plan goes back to.
const BEFORE_PLAN: &str = "modeBeforePlan";

/// How freely an agent may change things.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Mode {
    /// Ask before each change.
    #[default]
    Ask,
    /// Ask only about what the sandbox and the workspace do not contain.
    Auto,
    /// Change nothing until the user accepts a plan.
    Plan,
    /// Change nothing.
    ReadOnly,
}

/// The mode of a session that has not chosen one.
pub(super) struct StartingMode(pub(super) Mode);

impl Mode {
    /// The session's mode, which is also that of its subagents.
    pub(super) fn of(session: &Session) -> Self {
        Self::stored(session, KEY).unwrap_or_else(|| Self::starting(session))
    }

    /// The mode that follows an accepted plan.
    pub(super) fn after_plan(session: &Session) -> Self {
        let candidates = [Self::stored(session, BEFORE_PLAN), Some(Self::starting(session))];
        let working = candidates.into_iter().flatten().find(|mode| matches!(mode, Self::Ask | Self::Auto));
        working.unwrap_or(Self::offered(session)[0])
    }

    /// The event that puts a session in this mode.
    pub(super) fn setting(self) -> Event {
        Event::Setting { key: KEY.into(), value: Some(self.choice().value) }
    }

    fn starting(session: &Session) -> Self {
        session.ctx().find::<StartingMode>().map_or(Self::Auto, |starting| starting.0)
    }

    fn stored(session: &Session, key: &str) -> Option<Self> {
        Self::named(session, &session.root().setting(key)?)
    }

    fn named(session: &Session, name: &str) -> Option<Self> {
        Self::offered(session).iter().copied().find(|mode| mode.choice().value == name)
    }

    fn offered(session: &Session) -> &'static [Self] {
        let all = &[Self::Ask, Self::Auto, Self::Plan, Self::ReadOnly];
        if session.ctx().find::<ApprovalsOn>().is_some() { all } else { &all[1..] }
    }

    fn choice(self) -> Choice {
        let (value, name, description) = match self {
            Self::Ask => ("ask", "Ask", "Ask before each change"),
            Self::Auto => ("auto", "Auto", "Work freely inside the workspace and the sandbox"),
            Self::Plan => ("plan", "Plan", "Change nothing until you accept a plan"),
            Self::ReadOnly => ("read-only", "Read-only", "Change nothing, and run no command"),
        };
        Choice { value: value.into(), name: name.into(), description: Some(description.into()) }
    }

    /// What the model is told of a mode that refuses changes.
    fn restriction(self) -> Option<&'static str> {
        match self {
            Self::Ask | Self::Auto => None,
            Self::Plan => Some(
                "The session is in plan mode: you can read and search, but not change anything or run commands. \
                 When you have a plan, present it with ExitPlanMode if you have that tool, or else as your answer.",
            ),
            Self::ReadOnly => Some(
                "The session is in read-only mode: you can read and search, but not change anything or run commands. \
                 Only the user can change the mode.",
            ),
        }
    }
}

/// Offers the session modes, and enforces `plan` and `read-only`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Modes {}

#[async_trait]
impl Plugin for Modes {
    const NAME: &str = "Terret::Modes";
    const PROVIDES: &[Service] = &[Service::of::<Modes>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let modes = Arc::new(self);
        ctx.provide(modes.clone())?;
        ctx.add::<dyn Guard>(modes.clone());
        ctx.add::<dyn SessionOption>(modes.clone());
        ctx.add::<dyn Wrap<Step>>(modes);
        ctx.tool(ExitPlanMode);
        Ok(())
    }
}

terret_core::register!(Modes);

#[async_trait]
impl Guard for Modes {
    async fn check(&self, call: &Call) -> Verdict {
        let restriction = Mode::of(call.session()).restriction().filter(|_| call.traits().mutating);
        restriction.map_or(Verdict::Abstain, |reason| Verdict::Deny(reason.into()))
    }
}

#[async_trait]
impl SessionOption for Modes {
    fn key(&self) -> &str {
        KEY
    }

    fn view(&self, session: &Session) -> Option<OptionView> {
        let choices = Mode::offered(session).iter().map(|mode| mode.choice()).collect();
        Some(OptionView { name: "Mode".into(), current: Mode::of(session).choice().value, choices })
    }

    async fn change(&self, session: &Session, value: &str) -> Result<Vec<Event>, BoxError> {
        let offered = || Mode::offered(session).iter().map(|mode| mode.choice().value);
        let mode = Mode::named(session, value).ok_or_else(|| format!("no such mode{}", Hint::new(value, offered())))?;
        let before = Mode::of(session);
        let remember = Event::Setting { key: BEFORE_PLAN.into(), value: Some(before.choice().value) };
        Ok(before.restriction().is_none().then_some(remember).into_iter().chain([mode.setting()]).collect())
    }
}

/// The system prompt must not change, so the model hears of the mode in a message.
#[async_trait]
impl Wrap<Step> for Modes {
    async fn wrap(&self, step: Step, next: Next<'_, Step>) -> Result<Flow, TurnError> {
        const LIFTED: &str = "The session's mode now lets you make changes and run commands.";
        let told = step.session.state(|state| {
            state.conversation.entries().iter().rev().find_map(|entry| match &*entry.message {
                Message::User { content, source: Some(source) } if source == KEY => Some(Content::join(content)),
                _ => None,
            })
        });
        let now = Mode::of(&step.session).restriction().unwrap_or(LIFTED);
        if told.as_deref().unwrap_or(LIFTED) != now {
            step.session.stage([Event::context(KEY, now)]).await?;
        }
        next.run(step).await
    }
}
