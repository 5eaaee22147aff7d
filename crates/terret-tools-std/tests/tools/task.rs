use std::sync::Arc;

use futures::StreamExt;
use terret_core::CancellationToken;
use terret_core::log::{Event, Stop};
use terret_core::model::{Chunk, Failure, ModelError};
use terret_core::session::Sessions;
use tokio::sync::Barrier;

use super::*;

fn task() -> Value {
    json!({"description": "look", "prompt": "the brief"})
}

async fn with(config: Value) -> Harness {
    rows().row("Terret::Std::Task", config).boot().await
}

fn open_sessions(harness: &Harness) -> usize {
    harness.ctx().get::<Sessions>().unwrap().all().len()
}

async fn results(harness: &Harness) -> Vec<String> {
    let result = |event| if let Event::CallEnded { output, .. } = event { Some(output.text()) } else { None };
    harness.events().await.into_iter().filter_map(result).collect()
}

#[tokio::test]
async fn a_child_has_a_fresh_context_and_no_more_rights() {
    let allowed = json!({"patterns": ["Task", "Read"]});
    let harness =
        rows().row("Terret::Std::Task", json!({"max_depth": 1})).row("Terret::AllowList", allowed).boot().await;
    harness.model.call("Task", task()).call("Bash", json!({"command": "touch made"})).say("the report").say("done");
    harness.prompt("the parent's words").await.unwrap();

    let child = harness.model.requests().remove(1);
    let (said, tools) = (format!("{:?}", child.messages), &child.preamble.tools);
    assert!(said.contains("the brief") && !said.contains("the parent's words"));
    assert_eq!(tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(), ["Read"]);
    assert_eq!(results(&harness).await, ["the report"]);
    assert!(!harness.project().join("made").exists() && open_sessions(&harness) == 1);

    let linked = |event| if let Event::Subagent { session, .. } = event { Some(session) } else { None };
    let child = harness.events().await.into_iter().find_map(linked).unwrap();
    let stored = harness.ctx().get::<Sessions>().unwrap().store().info(&child).await.unwrap();
    assert_eq!(stored.parent.as_ref(), Some(harness.session.id()));
}

#[tokio::test]
async fn siblings_run_together_up_to_the_turns_limit() {
    let (harness, both) = (with(json!({"max_per_turn": 2})).await, Arc::new(Barrier::new(2)));
    harness.model.calls([("Task", task()), ("Task", task()), ("Task", task())]);
    for both in [both.clone(), both] {
        let met = futures::stream::once(async move { both.wait().await });
        let reply = || futures::stream::iter([Chunk::Text("met".into()), Chunk::Stop(Stop::EndTurn)].map(Ok));
        harness.model.stream(met.flat_map(move |_| reply()).boxed());
    }
    harness.model.say("done").call("Task", task()).say("next turn").say("done");
    harness.prompt("go").await.unwrap();
    harness.prompt("again").await.unwrap();
    let refused = "this turn has reached its limit of 2 subagents; do the work yourself";
    assert_eq!(results(&harness).await, ["met", "met", refused, "next turn"]);
}

#[tokio::test]
async fn a_childs_failure_is_a_failed_call() {
    let harness = with(json!({})).await;
    harness.model.fail(ModelError::new(Failure::BadRequest, "no such model"));
    assert_has(fails(&harness, "Task", task()).await, "no such model");
    assert_eq!(open_sessions(&harness), 1);
}

#[tokio::test]
async fn a_cancel_kills_the_childs_command_and_closes_it() {
    let (harness, cancel) = (with(json!({})).await, CancellationToken::new());
    harness.model.call("Bash", json!({"command": "echo $$ > pid; sleep 600"}));
    let (output, pid) = tokio::join!(harness.call_until("Task", task(), &cancel), async {
        let _then = cancel.drop_guard_ref();
        pid_in(&harness.project().join("pid")).await
    });
    assert!(output.failed);
    until_dead(&pid).await;
    until("the child is closed", || open_sessions(&harness) == 1).await;
}
