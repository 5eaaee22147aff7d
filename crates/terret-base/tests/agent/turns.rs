use futures::StreamExt;
use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Answer, Content, Event, Message, SessionInfo, State, Stop, StoreError};
use terret_core::model::{Chunk, Failure, ModelError};
use terret_core::session::{Sessions, TurnError};
use terret_core::testing::Harness;

use crate::support::{User, kinds, until_logged, with_tools};

fn go() -> Vec<Content> {
    vec![Content::text("go")]
}

#[tokio::test]
async fn each_request_is_the_log_so_far_and_extends_the_last() {
    let harness = with_tools(Harness::builder().row("Terret::Prompt", json!({"append": "Be brief."}))).await;
    harness.model.call("Read", json!({})).say("one").say("two");
    assert_eq!(harness.prompt("first").await.unwrap(), Stop::EndTurn);
    insta::assert_snapshot!(kinds(&harness.events().await), @"turn_started user preamble step_started call step_ended call_started call_ended step_started text step_ended turn_ended");
    harness.prompt("second").await.unwrap();

    let (requests, records) = (harness.model.requests(), harness.session.records().await.unwrap());
    let steps = records.iter().filter(|record| matches!(record.event, Event::StepStarted { .. }));
    for (request, step) in requests.iter().zip(steps) {
        let logged = State::of(&records[..step.seq as usize]).conversation;
        assert_eq!((Some(&request.preamble), &request.messages), (logged.preamble.as_ref(), &logged.messages()));
    }
    assert!(requests.len() == 3 && requests[0].preamble.system.contains("Be brief."));
    assert!(requests.windows(2).all(|w| w[0].preamble == w[1].preamble && w[1].messages.starts_with(&w[0].messages)));
}

#[tokio::test]
async fn deltas_that_are_ready_together_are_one_event() {
    let harness = Harness::builder().boot().await;
    harness.model.reply((0..1000).map(|_| Chunk::Text("ab".into())).chain([Chunk::Stop(Stop::EndTurn)]));
    harness.prompt("go").await.unwrap();
    assert!(harness.events().await.contains(&Event::Text { text: "ab".repeat(1000) }));
}

#[tokio::test]
async fn the_step_limit_stops_a_turn() {
    let harness = with_tools(Harness::builder().row("Terret::Loop", json!({"max_steps": 2}))).await;
    harness.model.call("Read", json!({})).call("Read", json!({})).say("never asked for");
    assert_eq!((harness.prompt("go").await.unwrap(), harness.model.requests().len()), (Stop::MaxSteps, 2));
}

#[tokio::test]
async fn a_failure_is_an_error_and_a_cut_stream_is_no_answer() {
    let harness = Harness::builder().boot().await;
    harness.model.fail(ModelError::new(Failure::Auth, "bad key")).reply([Chunk::Text("half".into())]).say("whole");
    assert_eq!(harness.prompt("one").await.unwrap_err().to_string(), "bad key");
    assert!(harness.prompt("two").await.unwrap_err().to_string().contains("cut off"));
    harness.prompt("three").await.unwrap();
    assert!(harness.model.requests()[2].messages.iter().all(|message| matches!(**message, Message::User { .. })));
}

#[tokio::test]
async fn a_message_in_the_inbox_keeps_the_turn_going() {
    let harness = Harness::builder().boot().await;
    let session = harness.session.clone();
    let chunks = futures::stream::iter([Chunk::Text("done".into()), Chunk::Stop(Stop::EndTurn)]).map(move |chunk| {
        if matches!(chunk, Chunk::Text(_)) {
            session.post(Event::User { content: vec![Content::text("and also")] });
        }
        Ok(chunk)
    });
    harness.model.stream(chunks.boxed()).say("that too");
    harness.prompt("go").await.unwrap();
    assert_eq!(**harness.model.requests()[1].messages.last().unwrap(), Message::user("and also"));
}

#[tokio::test]
async fn a_cancel_ends_a_stream_and_a_second_prompt_meanwhile_is_refused() {
    let (harness, cancel) = (Harness::builder().boot().await, CancellationToken::new());
    harness
        .model
        .stream(futures::stream::iter([Ok(Chunk::Text("so far".into()))]).chain(futures::stream::pending()).boxed());
    let running = harness.session.start(go(), cancel.clone());
    until_logged(&harness, |event| matches!(event, Event::Text { .. })).await;
    assert!(matches!(harness.prompt("me too").await, Err(TurnError::Store(StoreError::Busy))));
    cancel.cancel();
    assert_eq!(running.finish().await.unwrap(), Stop::Cancelled);
    assert!(kinds(&harness.events().await).ends_with("text step_ended turn_ended"));
}

#[tokio::test]
async fn closing_a_session_cancels_its_turn() {
    let harness = with_tools(Harness::builder()).await;
    harness.model.call("Bash", json!({"hang": true}));
    let running = harness.session.start(go(), CancellationToken::new());
    until_logged(&harness, |event| matches!(event, Event::CallStarted { .. })).await;
    harness.ctx().get::<Sessions>().unwrap().close(harness.session.id()).await;
    assert!(kinds(&harness.events().await).ends_with("call_ended turn_ended"));
    assert_eq!(running.finish().await.unwrap(), Stop::Cancelled);
}

/// Drops a turn where it stands, which leaves the log as a dead process would.
async fn crash_after(harness: &Harness, last: impl Fn(&Event) -> bool) {
    tokio::select! {
        _ = harness.prompt("go") => panic!("the turn ended"),
        () = until_logged(harness, last) => {}
    }
}

#[tokio::test]
async fn after_a_crash_a_started_call_is_never_run_again() {
    let harness = with_tools(Harness::builder()).await;
    harness.model.calls([("Bash", json!({"hang": true})), ("Bash", json!({}))]).say("noted");
    crash_after(&harness, |event| matches!(event, Event::CallStarted { .. })).await;
    harness.session.recover().await.unwrap();
    assert!(kinds(&harness.events().await).ends_with("call_started call_ended call_ended turn_ended"));
    harness.prompt("and now?").await.unwrap();
    let results = serde_json::to_string(&harness.model.requests()[1].messages).unwrap();
    assert!(results.contains("outcome unknown") && results.contains("never ran"));
    assert_eq!(kinds(&harness.events().await).matches("call_started").count(), 1);
}

#[tokio::test]
async fn after_a_crash_an_unanswered_approval_is_asked_again() {
    let harness =
        with_tools(Harness::builder().row("Terret::Modes", json!({})).row("Terret::Approvals", json!({}))).await;
    let user = User::join(&harness.session, None);
    harness.model.call("Bash", json!({"command": "make"})).say("made");
    crash_after(&harness, |event| matches!(event, Event::Asked { .. })).await;
    *user.answer.lock() = Some(Answer::Once);
    harness.prompt("carry on").await.unwrap();
    let messages = &harness.model.requests()[1].messages;
    assert!(
        matches!(&*messages[2], Message::Tool(result) if !result.failed) && *messages[3] == Message::user("carry on")
    );
    assert_eq!(user.asked.lock().len(), 2);
}

#[tokio::test]
async fn a_fork_into_another_folder_is_told_so_once() {
    let harness = Harness::builder().row("Terret::Prompt", json!({})).boot().await;
    harness.model.say("one").say("two").say("three");
    harness.prompt("first").await.unwrap();
    let elsewhere = SessionInfo::new(harness.project().join("elsewhere"));
    let fork = harness.ctx().get::<Sessions>().unwrap().fork(&harness.session, elsewhere).await.unwrap();
    for _ in 0..2 {
        fork.prompt(go(), CancellationToken::new()).await.unwrap();
    }
    let requests = harness.model.requests();
    assert_eq!(requests[0].preamble, requests[2].preamble);
    assert_eq!(json!(requests[2].messages).to_string().matches("/elsewhere").count(), 1);
}
