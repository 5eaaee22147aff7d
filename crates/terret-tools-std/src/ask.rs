use terret_core::prelude::*;
use terret_core::seam::Interviewer;
use terret_core::text::headline;

use crate::cut::Scissors;

/// Adds the tool `AskUserQuestion`, which is offered only where the interface can put a question to the user.
#[derive(Deserialize, JsonSchema)]
struct Ask {}

/// Ask the user one question, when only they can decide and you cannot go on without it.
#[derive(Deserialize, JsonSchema)]
struct Args {
    question: String,
    /// Suggested answers.
    options: Option<Vec<String>>,
}

#[async_trait]
impl Tool for Ask {
    type Args = Args;
    const NAME: &str = "AskUserQuestion";
    const TRAITS: Traits = Traits { concurrency: Concurrency::Serial, ..Traits::PURE };

    fn available(&self, session: &Session) -> bool {
        session.ctx().find::<dyn Interviewer>().is_some()
    }

    fn intent(&self, args: &Args) -> Intent {
        Intent::new(Kind::Other, headline(&args.question, 200))
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        if args.question.trim().is_empty() {
            return Err(ToolError::new("the question is empty"));
        }
        // This reaches the client without passing through the log.
        let scissors = Scissors::of(call.ctx());
        let options: Vec<_> = args.options.iter().flatten().map(|option| scissors.redact(option).into()).collect();
        let interviewer = call.ctx().get::<dyn Interviewer>()?;
        match interviewer.interview(call, &scissors.redact(&args.question), &options).await {
            Ok(Some(answer)) => Ok(format!("The user answered: {answer}").into()),
            Ok(None) => Ok("The user declined to answer. Use your judgement, and say what you assumed.".into()),
            Err(error) => Err(ToolError::new(format!("the question could not be asked: {error}"))),
        }
    }
}

#[async_trait]
impl Plugin for Ask {
    const NAME: &str = "Terret::Std::Ask";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(self);
        Ok(())
    }
}

terret_core::register!(Ask);
