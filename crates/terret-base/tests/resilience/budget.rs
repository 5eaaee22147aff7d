use serde_json::{Value, json};
use terret_core::CancellationToken;
use terret_core::log::{Content, Stop, ToolCall, Usage};
use terret_core::model::Chunk;
use terret_core::session::Sessions;
use terret_core::testing::Harness;

use crate::notices;

/// A model that never finishes, and uses 100 tokens a step.
async fn spending(limits: Value, cost: Option<f64>) -> Harness {
    let harness = Harness::builder().row("Terret::Budget", limits).boot().await;
    for _ in 0..10 {
        let usage = Usage { input: 90, output: 10, cost, ..Usage::default() };
        harness.model.reply([
            Chunk::Call(ToolCall::new("missing", json!({}))),
            Chunk::Usage(usage),
            Chunk::Stop(Stop::EndTurn),
        ]);
    }
    harness
}

#[tokio::test]
async fn a_turns_budget_begins_again_and_a_sessions_does_not() {
    for (limits, requests, why) in [
        (json!({"turn": {"tokens": 150}}), [2, 4], "200 of 150 tokens"),
        (json!({"turn": {"cost": 0.75}}), [3, 6], "`turn.cost`"),
        (json!({"session": {"tokens": 150}}), [2, 2], "`session.tokens`"),
    ] {
        let harness = spending(limits, Some(0.25)).await;
        for requests in requests {
            assert_eq!(harness.prompt("go").await.unwrap(), Stop::Halted);
            assert_eq!(harness.model.requests().len(), requests);
        }
        assert!(notices(&harness.session).await[1].contains(why));
        assert_eq!(harness.session.state(|state| state.conversation.open_calls().count()), 0);
    }
}

#[tokio::test]
async fn a_budget_in_dollars_is_not_spent_blind() {
    let harness = spending(json!({"session": {"cost": 5}}), None).await;
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::Halted);
    assert!(notices(&harness.session).await[0].contains("price is unknown"));
}

#[tokio::test]
async fn a_subagent_spends_its_parents_budget() {
    let harness = spending(json!({"session": {"tokens": 250}}), None).await;
    let child = harness.ctx().get::<Sessions>().unwrap().create_child(&harness.session).await.unwrap();
    assert_eq!(child.prompt(vec![Content::text("go")], CancellationToken::new()).await.unwrap(), Stop::Halted);
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::Halted);
    assert_eq!(harness.model.requests().len(), 3);
}
