use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use terret_core::log::Stop;
use terret_core::model::Chunk;
use terret_core::prelude::*;
use terret_core::testing::Harness;

use crate::notices;

/// Count one run.
#[derive(Deserialize, JsonSchema)]
struct Args {
    #[serde(default)]
    fail: bool,
}

struct Count(Arc<AtomicUsize>);

#[async_trait]
impl Tool for Count {
    type Args = Args;
    const NAME: &str = "count";

    async fn run(&self, args: Args, _: &Call) -> Result<Output, ToolError> {
        self.0.fetch_add(1, Ordering::Relaxed);
        if args.fail { Err(ToolError::new("no")) } else { Ok("yes".into()) }
    }
}

async fn harness() -> (Harness, impl Fn() -> usize) {
    let (harness, runs) =
        (Harness::builder().row("Terret::Stalls", json!({})).boot().await, Arc::new(AtomicUsize::new(0)));
    harness.ctx().tool(Count(runs.clone()));
    (harness, move || runs.load(Ordering::Relaxed))
}

fn was_told(harness: &Harness, request: usize, words: &str) -> bool {
    format!("{:?}", harness.model.requests()[request].messages.last()).contains(words)
}

#[tokio::test]
async fn the_same_failing_call_gets_a_warning_and_then_a_stop() {
    let (harness, runs) = harness().await;
    (0..10).for_each(|_| _ = harness.model.call("count", json!({"fail": true})));
    assert_eq!((harness.prompt("go").await.unwrap(), runs()), (Stop::Halted, 5));
    assert!(was_told(&harness, 3, "failed 3 times"));
    assert!(notices(&harness.session).await[0].contains("count call 5 times"));
    assert_eq!((harness.prompt("try again").await.unwrap(), runs()), (Stop::Halted, 10));
}

#[tokio::test]
async fn calls_that_differ_or_succeed_go_on() {
    let (harness, runs) = harness().await;
    (0..8).for_each(|_| _ = harness.model.call("count", json!({})));
    (0..8).for_each(|attempt| _ = harness.model.call("count", json!({"fail": true, "attempt": attempt})));
    harness.model.say("done");
    assert_eq!((harness.prompt("go").await.unwrap(), runs()), (Stop::EndTurn, 16));
}

#[tokio::test]
async fn copies_of_a_mutating_call_run_once_and_a_flood_is_capped() {
    let (harness, runs) = harness().await;
    harness.model.calls((0..9).map(|_| ("count", json!({})))).say("done");
    assert_eq!((harness.prompt("go").await.unwrap(), runs()), (Stop::EndTurn, 1));
    harness.model.calls((0..130).map(|number| ("count", json!({"number": number})))).say("done");
    assert_eq!((harness.prompt("go").await.unwrap(), runs()), (Stop::EndTurn, 129));
    assert!(was_told(&harness, 3, "128 calls at most"));
}

#[tokio::test]
async fn an_empty_answer_is_never_the_end_of_a_turn() {
    let (harness, _) = harness().await;
    harness.model.reply([Chunk::Thought("hm".into()), Chunk::Stop(Stop::EndTurn)]).say("an answer");
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::EndTurn);
    assert!(was_told(&harness, 1, "was empty"));
    harness.model.say("").say(" \n").say("");
    assert!(harness.prompt("go").await.unwrap_err().to_string().contains("3 empty replies"));
}

#[tokio::test]
async fn a_call_written_as_text_is_asked_for_again_and_never_run() {
    let (harness, runs) = harness().await;
    let markup = r#"<tool_call>{"name": "count", "arguments": {}}</tool_call>"#;
    harness.model.say(markup).say("<function=count></function>").say(markup);
    assert_eq!((harness.prompt("go").await.unwrap(), runs()), (Stop::Halted, 0));
    assert!(was_told(&harness, 1, "written out as text"));

    harness.model.say(&format!("The file has this:\n```\n{markup}\n```"));
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::EndTurn);
    assert_eq!(harness.model.requests().len(), 4);
}
