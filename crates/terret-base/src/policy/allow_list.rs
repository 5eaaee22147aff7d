use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::tool::{Guard, Verdict};

use super::rule::{self, Rule};
use super::subject::Subject;

/// Says which tools an agent has. One that is not named here is neither offered nor run.
#[derive(Deserialize, JsonSchema)]
struct AllowList {
    /// What may be called: globs of tool names, or rules such as `Bash(git status*)`.
    #[serde(default)]
    patterns: Vec<Rule>,
    /// What may not, even if a pattern allows it.
    #[serde(default)]
    deny: Vec<Rule>,
}

#[async_trait]
impl Plugin for AllowList {
    const NAME: &str = "Terret::AllowList";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.add::<dyn Guard>(Arc::new(self));
        Ok(())
    }
}

terret_core::register!(AllowList);

const REMEDY: &str = "The user can add it to `patterns` in the profile's `allow_list` row.";

pub(super) fn denied_by(rule: &Rule) -> Verdict {
    Verdict::Deny(format!("the profile has the deny rule `{}`.", rule.text()))
}

#[async_trait]
impl Guard for AllowList {
    fn admits(&self, _: &Session, tool: &str) -> Verdict {
        match self.deny.iter().find(|rule| rule.covers(tool)) {
            Some(rule) => denied_by(rule),
            None if self.patterns.iter().any(|rule| rule.names(tool)) => Verdict::Allow,
            None => Verdict::Deny(format!("it is not on the allow list. {REMEDY}")),
        }
    }

    async fn check(&self, call: &Call) -> Verdict {
        let subject = Subject::lazy(call);
        match self.deny.iter().find(|rule| rule.catches(call, &subject)) {
            Some(rule) => denied_by(rule),
            None if rule::allow(&self.patterns, call, &subject) => Verdict::Allow,
            None => {
                let rules: Vec<_> =
                    self.patterns.iter().filter(|rule| rule.names(call.name())).map(Rule::text).collect();
                Verdict::Deny(format!("every part of a call must match one of: {}. {REMEDY}", rules.join(", ")))
            }
        }
    }

    fn might_admit(&self, prefix: &str) -> Verdict {
        match self.deny.iter().find(|rule| rule.covers_all(prefix)) {
            Some(rule) => denied_by(rule),
            None if self.patterns.iter().any(|rule| rule.might_name(prefix)) => Verdict::Allow,
            None => Verdict::Deny(REMEDY.into()),
        }
    }
}
