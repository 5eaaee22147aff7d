use async_trait::async_trait;

use super::{Call, Output};
use crate::kernel::Operation;
use crate::log::ToolCall;
use crate::session::Session;

/// What a guard says of a call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing. If every guard abstains, the call is denied.
    Abstain,
    /// It may run, unless another guard is stricter.
    Allow,
    /// If it is otherwise allowed, the user must approve it too.
    Ask {
        /// Why, as a sentence for the user.
        reason: String,
        /// The rules that answering "always" would save.
        rules: Vec<String>,
    },
    /// It must not run. The model is given the reason.
    Deny(String),
}

/// A check on calls. The strictest verdict wins in any order; row order only decides whose reason is given.
#[async_trait]
pub trait Guard: Send + Sync {
    /// The verdict on a tool, whatever its arguments. A tool is offered to the model only if this allows it.
    fn admits(&self, _session: &Session, _tool: &str) -> Verdict {
        Verdict::Abstain
    }

    /// The verdict on one call of a tool that was admitted.
    async fn check(&self, _call: &Call) -> Verdict {
        Verdict::Abstain
    }

    /// Whether any tool whose name begins so could be admitted. A tool server is not started otherwise.
    fn might_admit(&self, _prefix: &str) -> Verdict {
        Verdict::Abstain
    }
}

/// The only hook that can change a call. It runs before anything is parsed, checked or logged.
#[async_trait]
pub trait Rewrite: Send + Sync {
    /// Changes the call's name or arguments, or leaves it be.
    async fn rewrite(&self, session: &Session, call: &mut ToolCall);
}

/// The operation of running a call that has passed its checks. A hook can change the output, and not the call.
pub struct Execute(pub(super) Call);

impl Execute {
    /// The call.
    pub fn call(&self) -> &Call {
        &self.0
    }
}

impl Operation for Execute {
    type Output = Output;
}

/// The verdicts so far, on one call.
#[derive(Default)]
pub(super) struct Tally {
    allowed: bool,
    pub(super) asks: Vec<(String, Vec<String>)>,
}

impl Tally {
    /// Fails with the reason of a denial.
    pub(super) fn add(&mut self, verdict: Verdict) -> Result<(), String> {
        match verdict {
            Verdict::Abstain => {}
            Verdict::Allow => self.allowed = true,
            Verdict::Ask { reason, rules } => self.asks.push((reason, rules)),
            Verdict::Deny(reason) => return Err(reason),
        }
        Ok(())
    }

    /// The tally of these verdicts, if they come to an allow.
    pub(super) fn allowing(verdicts: impl IntoIterator<Item = Verdict>) -> Result<Self, String> {
        let mut tally = Self::default();
        verdicts.into_iter().try_for_each(|verdict| tally.add(verdict))?;
        if tally.allowed { Ok(tally) } else { Err("no row allows it; the profile needs an `allow_list` row".into()) }
    }
}
