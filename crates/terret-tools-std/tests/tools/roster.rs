use std::sync::Arc;

use terret_core::log::TodoStatus;
use terret_core::prelude::*;
use terret_core::seam::Interviewer;
use terret_core::tool::pipeline;

use super::*;

struct TakesTheLast;

#[async_trait]
impl Interviewer for TakesTheLast {
    async fn interview(&self, _: &Call, _: &str, choices: &[String]) -> Result<Option<String>, BoxError> {
        Ok(choices.last().cloned())
    }
}

#[tokio::test]
async fn the_whole_roster_is_small() {
    let harness = rows().row("Terret::Std::WebFetch", json!({})).row("Terret::Std::Task", json!({})).boot().await;
    harness.session.ctx().provide::<dyn Interviewer>(Arc::new(TakesTheLast)).unwrap();
    let roster = pipeline::offered(&harness.session);
    let size = serde_json::to_string(&roster).unwrap().len();
    assert!(size < 7000, "every request pays for these {size} bytes");
    let lines = roster.iter().map(|tool| format!("{}: {}\n  {}\n", tool.name, tool.description, tool.parameters));
    insta::assert_snapshot!(lines.collect::<String>());
}

#[tokio::test]
async fn a_question_needs_someone_to_put_it() {
    let (harness, question) = (boot().await, json!({"question": "Which?", "options": ["a", "b"]}));
    assert_has(fails(&harness, "AskUserQuestion", question.clone()).await, "no tool named");
    harness.session.ctx().provide::<dyn Interviewer>(Arc::new(TakesTheLast)).unwrap();
    assert_eq!(ok(&harness, "AskUserQuestion", question).await, "The user answered: b");
    assert_has(ok(&harness, "AskUserQuestion", json!({"question": "Why?"})).await, "declined");
}

#[tokio::test]
async fn todos_are_in_the_log() {
    let harness = boot().await;
    let todo =
        |content: &str, status: &str| json!({"todos": [{"content": content, "status": status, "activeForm": "x"}]});
    assert_eq!(ok(&harness, "TodoWrite", todo("Test", "in_progress")).await, "0 of 1 done.");
    assert_has(fails(&harness, "TodoWrite", todo("Test", "finished")).await, "`completed`");
    fails(&harness, "TodoWrite", todo(" ", "pending")).await;
    assert_eq!(harness.session.state(|state| state.conversation.todos[0].status), TodoStatus::InProgress);
}
