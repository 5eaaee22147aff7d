use std::sync::Arc;

use parking_lot::Mutex;
use terret_core::log::{Answer, Event};
use terret_core::prelude::*;
use terret_core::seam::SessionOption;
use terret_core::session::{Approver, Question};
use terret_core::testing::{Builder, Harness};

/// What a call claims to touch.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Claim {
    command: Option<String>,
    path: Option<String>,
    #[serde(default)]
    hang: bool,
}

/// Declares a tool that touches nothing, whatever it claims.
macro_rules! pretend {
    ($tool:ident, $traits:expr) => {
        struct $tool;

        #[async_trait]
        impl Tool for $tool {
            type Args = Claim;
            const NAME: &str = stringify!($tool);
            const TRAITS: Traits = $traits;

            fn intent(&self, claim: &Claim) -> Intent {
                Intent {
                    command: claim.command.clone(),
                    paths: claim.path.iter().map(Into::into).collect(),
                    ..Intent::default()
                }
            }

            async fn run(&self, claim: Claim, _: &Call) -> Result<Output, ToolError> {
                if claim.hang { std::future::pending().await } else { Ok("ran".into()) }
            }
        }
    };
}

pretend!(Bash, Traits::CAUTIOUS);
pretend!(Job, Traits::CAUTIOUS);
pretend!(Edit, Traits::CAUTIOUS);
pretend!(Read, Traits::PURE);

pub(crate) async fn with_tools(builder: Builder) -> Harness {
    let harness = builder.boot().await;
    let ctx = harness.ctx();
    let _ = [ctx.tool(Bash), ctx.tool(Job), ctx.tool(Edit), ctx.tool(Read)];
    harness
}

/// A user who gives one answer to everything, or none, and remembers the rules that each question offered.
#[derive(Default)]
pub(crate) struct User {
    pub(crate) answer: Mutex<Option<Answer>>,
    pub(crate) asked: Mutex<Vec<Vec<String>>>,
}

impl User {
    pub(crate) fn join(session: &Session, answer: Option<Answer>) -> Arc<Self> {
        let user = Arc::new(Self { answer: Mutex::new(answer), ..Self::default() });
        session.ctx().provide::<dyn Approver>(user.clone()).unwrap();
        user
    }
}

#[async_trait]
impl Approver for User {
    async fn approve(&self, _: &Session, question: &Question) -> Answer {
        self.asked.lock().push(question.rules.clone());
        let answer = *self.answer.lock();
        match answer {
            Some(answer) => answer,
            None => std::future::pending().await,
        }
    }
}

pub(crate) async fn set_mode(session: &Session, mode: &str) -> Result<(), BoxError> {
    let events = session.ctx().all::<dyn SessionOption>()[0].change(session, mode).await?;
    Ok(session.append(events).await.map(drop)?)
}

/// The kinds of these events, in one line.
pub(crate) fn kinds(events: &[Event]) -> String {
    let kind = |event| serde_json::to_value(event).unwrap()["type"].as_str().unwrap().to_owned();
    events.iter().map(kind).collect::<Vec<_>>().join(" ")
}

/// Lets the other futures run until the log holds such an event.
pub(crate) async fn until_logged(harness: &Harness, wanted: impl Fn(&Event) -> bool) {
    while !harness.events().await.iter().any(&wanted) {
        tokio::task::yield_now().await;
    }
}
