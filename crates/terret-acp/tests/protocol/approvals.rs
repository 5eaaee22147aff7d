//! Requests for permission, and questions.

use serde_json::json;
use terret_core::log::Answer;
use terret_core::session::Question;
use terret_core::testing::Harness;

use crate::client::Client;
use crate::sessions::open_session;
use crate::{bash, last_request, rows};

const PERMISSION: &str = "session/request_permission";

async fn asking() -> (Harness, Client, String) {
    let harness = rows().row("Terret::Approvals", json!({})).boot().await;
    let (client, session) = Client::open(&harness, json!({})).await;
    (harness, client, session)
}

#[tokio::test]
async fn only_an_offered_allow_is_an_approval() {
    let (harness, mut client, session) = asking().await;
    let selected = |option| Ok(json!({"outcome": {"outcome": "selected", "optionId": option}}));
    for (answer, allowed) in [
        (selected("reject_once"), false),
        (selected("never-offered"), false),
        (Ok(json!({"outcome": {"outcome": "cancelled"}})), false),
        (Ok(json!(true)), false),
        (Err((-32601, "no".into())), false),
        (selected("allow_once"), true),
    ] {
        client.on(PERMISSION, move |_| answer.clone());
        client.tool(&harness, &session, "Write", json!({"file_path": "made", "content": "new words"})).await;
        assert_eq!(harness.project().join("made").exists(), allowed);
    }
    let position = |text| client.frames.iter().position(|frame| frame.to_string().contains(text)).unwrap();
    assert!(position(r#""tool_call""#) < position(PERMISSION));
    assert_eq!(client.received(PERMISSION)[0]["toolCall"]["content"][0]["newText"], "new words");
}

#[tokio::test]
async fn the_request_shows_the_whole_command_and_the_rule_and_no_secret() {
    let (harness, mut client, session) = asking().await;
    harness.ctx().host().keep_secret("a-private-value");
    client.choose("allow_always");
    for command in ["touch one", "touch one", "true\necho a-private-value"] {
        client.tool(&harness, &session, "Bash", bash(command)).await;
    }
    let [first, second] = &client.received(PERMISSION)[..] else { panic!("the saved rule was not used") };
    assert!(first["options"][1]["name"].as_str().unwrap().contains("Bash(touch"));
    assert_eq!(second["toolCall"]["content"][0]["content"]["text"], "```\ntrue\necho [REDACTED]\n```");
    assert!(!client.wire().contains("a-private-value"));
}

#[tokio::test]
async fn a_cancel_withdraws_the_request_whichever_the_client_sends_first() {
    for answers_first in [false, true] {
        let (harness, mut client, session) = asking().await;
        harness.model.call("Bash", bash("touch made"));
        let prompt = client.begin_prompt(&session, "go").await;
        let request = client.until_method(PERMISSION).await;
        if answers_first {
            client.reply(&request, Ok(json!({"outcome": {"outcome": "cancelled"}}))).await;
        }
        client.cancel(&session).await;
        assert_eq!(client.stop_reason(&prompt).await, "cancelled");
        assert!(answers_first || client.received("$/cancel_request") == [json!({"requestId": request["id"]})]);
        assert_eq!(client.updates("tool_call_update").last().unwrap()["status"], "failed");
        assert!(harness.model.requests().len() == 1 && !harness.project().join("made").exists());
    }
}

#[tokio::test]
async fn a_question_about_no_call_gets_a_card_that_ends() {
    let (harness, mut client, session) = asking().await;
    client.choose("allow_always");
    let question = Question { reason: "Trust this project's hooks?".into(), ..Question::default() };
    let open = open_session(&harness, &session).unwrap();
    let (answer, ended) = tokio::join!(open.ask(question), client.until_update("tool_call_update"));
    assert_eq!((answer.unwrap(), &ended["status"]), (Answer::Reject, &json!("failed")), "`always` was not offered");
    assert_eq!(client.received(PERMISSION)[0]["toolCall"]["toolCallId"], ended["toolCallId"]);
}

#[tokio::test]
async fn such_a_card_ends_before_a_cancelled_answer_even_if_the_question_outlives_the_turn() {
    let (harness, mut client, session) = asking().await;
    let _reply = crate::held_reply(&harness.model);
    let prompt = client.begin_prompt(&session, "go").await;
    let open = open_session(&harness, &session).unwrap();
    let asking =
        tokio::spawn(async move { open.ask(Question { reason: "Connect?".into(), ..Question::default() }).await });
    client.until_method(PERMISSION).await;
    client.cancel(&session).await;
    client.stop_reason(&prompt).await;
    assert_eq!(client.updates("tool_call_update").len(), 1);

    asking.abort();
    client.until_method("$/cancel_request").await;
    client.call("auth/status", json!({})).await.unwrap();
    assert_eq!(client.updates("tool_call_update").len(), 1);
}

#[tokio::test]
async fn an_accepted_plan_changes_the_mode_picker() {
    let (harness, mut client, session) = asking().await;
    client.call("session/set_mode", json!({"sessionId": session, "modeId": "plan"})).await.unwrap();
    client.choose("allow_once");
    client.tool(&harness, &session, "ExitPlanMode", json!({"plan": "1. Do it"})).await;
    assert_eq!(client.received(PERMISSION)[0]["toolCall"]["content"][0]["content"]["text"], "1. Do it");
    assert_eq!(client.updates("current_mode_update").last().unwrap()["currentModeId"], "ask");
}

#[tokio::test]
async fn the_model_can_ask_only_a_client_that_has_forms() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({"elicitation": {"form": {}}})).await;
    for (answer, expected) in [
        (json!({"action": "accept", "content": {"answer": "tabs"}}), "answered: tabs"),
        (json!({"action": "accept", "content": {"other": "neither"}}), "answered: neither"),
        (json!({"action": "decline"}), "declined"),
    ] {
        client.on("elicitation/create", move |_| Ok(answer.clone()));
        let question = json!({"question": "Which?", "options": ["tabs", "spaces"]});
        assert!(client.tool(&harness, &session, "AskUserQuestion", question).await.contains(expected));
    }
    let form = &client.received("elicitation/create")[0]["requestedSchema"];
    assert_eq!(form["properties"]["answer"]["enum"], json!(["tabs", "spaces"]));

    let (mut client, session) = Client::open(&harness, json!({"elicitation": {"url": {}}})).await;
    harness.model.say("hello");
    client.prompt(&session, "go").await.unwrap();
    assert!(!last_request(&harness).contains("AskUserQuestion"));
}
