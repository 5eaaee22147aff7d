//! Prompting, cancelling and steering.

use std::time::Duration;

use serde_json::{Value, json};
use terret_core::log::{Event, Stop};
use terret_core::model::{Chunk, Failure, ModelError};

use crate::client::Client;
use crate::sessions::open_session;
use crate::{held_reply, last_request, rows};

fn words(session: &str, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

#[tokio::test]
async fn a_failure_is_an_error_and_an_empty_prompt_carries_on_after_it() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    assert_eq!(client.prompt(&session, " \n").await.unwrap_err().0, -32602);
    harness.model.fail(ModelError::new(Failure::Auth, "set a key")).fail(ModelError::new(Failure::Quota, "spent"));
    assert_eq!(client.prompt(&session, "go").await, Err((-32000, "set a key".into())));
    assert_eq!(client.prompt(&session, "go").await, Err((-32603, "spent".into())));

    harness.model.reply([Chunk::Text("at last".into()), Chunk::Stop(Stop::MaxTokens)]);
    let carried_on = client.call("session/prompt", json!({"sessionId": session, "prompt": []})).await.unwrap();
    assert_eq!((&carried_on["stopReason"], client.said()), (&json!("max_tokens"), "at last".into()));
    assert!(client.updates("tool_call").is_empty() && client.updates("user_message_chunk").is_empty());
}

#[tokio::test(start_paused = true)]
async fn nothing_follows_a_cancelled_answer_until_the_next_turn() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let reply = held_reply(&harness.model);
    reply.send(Chunk::Text("so far ".into())).unwrap();
    let prompt = client.begin_prompt(&session, "go").await;
    client.until_update("agent_message_chunk").await;
    client.notify("$/cancel_request", json!({"requestId": prompt})).await;
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");

    client.frames.clear();
    let late = [Event::Custom { kind: "test.late".into(), data: Value::Null }, Event::Title { title: "Late".into() }];
    open_session(&harness, &session).unwrap().append(late).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    client.call("auth/status", json!({})).await.unwrap();
    assert_eq!(client.frames.len(), 1);
    harness.model.say("next");
    client.prompt(&session, "go").await.unwrap();
    assert_eq!(client.updates("session_info_update")[0]["title"], "Late");
}

#[tokio::test]
async fn a_cancel_stops_the_prompt_before_it_and_not_the_one_after() {
    let harness = rows().boot().await;
    let (mut client, session) = (Client::connect(&harness, json!({})).await, harness.session.id().to_string());
    harness.model.say("second");
    // All three are read together, before the session has even been opened.
    let first = client.begin_prompt(&session, "one").await;
    client.cancel(&session).await;
    let second = client.begin_prompt(&session, "two").await;
    assert_eq!(client.stop_reason(&first).await, "cancelled");
    assert_eq!(client.said(), "");
    assert_eq!((client.stop_reason(&second).await, client.said()), ("end_turn".into(), "second".into()));
}

#[tokio::test]
async fn a_running_turn_refuses_another_and_blocks_no_other_session() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let reply = held_reply(&harness.model);
    reply.send(Chunk::Text("slow ".into())).unwrap();
    let slow = client.begin_prompt(&session, "go").await;
    client.until_update("agent_message_chunk").await;
    assert!(client.prompt(&session, "too soon").await.unwrap_err().1.contains("_session/steering"));

    harness.model.say("quick");
    let other = client.new_session().await;
    client.prompt(&other, "go").await.unwrap();
    client.end_input();
    assert_eq!(client.stop_reason(&slow).await, "cancelled");
    while client.read().await.is_some() {}

    let mut client = Client::connect(&harness, json!({})).await;
    client.load(&session).await.unwrap();
    assert_eq!(client.said(), "slow ");
}

#[tokio::test]
async fn steering_joins_the_running_turn_or_says_that_there_is_none() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let reply = held_reply(&harness.model);
    harness.model.say("corrected ").say("unasked");
    reply.send(Chunk::Text("wrong ".into())).unwrap();
    let prompt = client.begin_prompt(&session, "go").await;
    client.until_update("agent_message_chunk").await;
    assert_eq!(client.call("_session/steering", words(&session, "use tabs")).await.unwrap()["outcome"], "injected");
    reply.send(Chunk::Stop(Stop::EndTurn)).unwrap();
    drop(reply);
    assert_eq!((client.stop_reason(&prompt).await, client.said()), ("end_turn".into(), "wrong corrected ".into()));
    assert!(last_request(&harness).contains("use tabs"));

    let mut careful = words(&session, "never sent");
    careful["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
    assert_eq!(client.call("_session/steering", careful).await.unwrap()["outcome"], "promptRequired");
    assert_eq!(client.call("_session/steering", words(&session, "more")).await.unwrap()["outcome"], "startedNewTurn");
    client.until(|frame| frame["params"]["update"]["content"]["text"] == "unasked").await;
    assert!(!last_request(&harness).contains("never sent"));
}

#[tokio::test]
async fn a_client_that_stops_reading_stalls_no_turn_and_loses_nothing() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let (reply, open) = (held_reply(&harness.model), open_session(&harness, &session).unwrap());
    let prompt = client.begin_prompt(&session, "go").await;
    let (mut log, mut whole) = (open.follow(0), String::new());
    let mut logged = async |wanted: fn(&Event) -> bool| {
        while !matches!(log.next().await.unwrap(), terret_core::session::Update::Logged(record) if wanted(&record.event))
        {
        }
    };
    for n in 0..2000 {
        let piece = format!("{n:>999} ");
        whole += &piece;
        reply.send(Chunk::Text(piece)).unwrap();
        logged(|event| matches!(event, Event::Text { .. })).await;
    }
    client.cancel(&session).await;
    logged(|event| matches!(event, Event::TurnEnded { .. })).await;

    // Only what was queued comes before this answer: the rest of the turn was still in the log.
    client.call("auth/status", json!({})).await.unwrap();
    assert!(client.said().len() < 600_000, "{} bytes were queued", client.said().len());
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    assert!(client.said() == whole);
}

#[tokio::test]
async fn a_prompt_takes_images_mentions_and_selections_and_replays_them() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let prompt = json!([
        {"type": "resource_link", "name": "/src/my notes.txt", "uri": "file:///src/my%20notes.txt"},
        {"type": "resource", "resource": {"text": "the lines", "uri": "file:///src/a.rs#L14:21"}},
        {"type": "image", "data": "aGk=", "mimeType": "image/png"},
    ]);
    harness.model.say("seen");
    client.call("session/prompt", json!({"sessionId": session, "prompt": prompt})).await.unwrap();
    assert!(
        ["/src/my notes.txt", "/src/a.rs:14-21", "the lines", "aGk="]
            .iter()
            .all(|it| last_request(&harness).contains(it))
    );
    client.load(&session).await.unwrap();
    assert_eq!(
        Value::from_iter(client.updates("user_message_chunk").iter().map(|chunk| chunk["content"].clone())),
        prompt
    );

    let audio = json!({"sessionId": session, "prompt": [{"type": "audio", "data": "", "mimeType": "audio/wav"}]});
    assert_eq!(client.call("session/prompt", audio).await.unwrap_err().0, -32602);
}
