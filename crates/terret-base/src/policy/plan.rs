use terret_core::log::Answer;
use terret_core::prelude::*;
use terret_core::session::Question;

use super::modes::Mode;

/// Show the user your finished plan. If they accept it, plan mode ends and you carry it out.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Plan {
    /// The plan, in Markdown.
    plan: String,
}

pub(super) struct ExitPlanMode;

#[async_trait]
impl Tool for ExitPlanMode {
    type Args = Plan;
    const NAME: &str = "ExitPlanMode";
    const TRAITS: Traits = Traits { concurrency: Concurrency::Serial, ..Traits::PURE };

    fn available(&self, session: &Session) -> bool {
        session.parent().is_none() && Mode::of(session) == Mode::Plan
    }

    fn intent(&self, _: &Plan) -> Intent {
        Intent::new(Kind::SwitchMode, "Carry out this plan?")
    }

    async fn run(&self, Plan { plan }: Plan, call: &Call) -> Result<Output, ToolError> {
        let session = call.session();
        match session.ask(Question { call: Some(call.clone()), reason: plan, ..Question::default() }).await? {
            Answer::Once | Answer::Always => {
                session.log(Mode::after_plan(session).setting()).await?;
                Ok("The user accepted the plan. Carry it out.".into())
            }
            Answer::Reject => Err(ToolError::new("The user rejected the plan. Ask them what to change.")),
            Answer::Nobody => Err(ToolError::new("Nobody is here to accept the plan. Give it as your answer.")),
        }
    }
}
