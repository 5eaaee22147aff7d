//! OpenAI Responses.

use serde_json::json;
use terret_core::log::{Stop, Usage};

use crate::rig::Rig;
use crate::streams::{added, delta, done, function_call, named, response};

#[tokio::test]
async fn reasoning_goes_back_whole_with_the_items_that_followed_it() {
    let rig = Rig::speaking("responses").await;
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "E", "summary": []});
    let content = json!([{"type": "output_text", "text": "Looking.", "annotations": []}]);
    let message = json!({"type": "message", "role": "assistant", "id": "msg_1", "status": "completed", "phase": "commentary", "content": content});
    let call = function_call("c1", r#"{"text":"a"}"#);
    rig.server.say(response([
        delta("reasoning_summary_text", "hm"),
        done(reasoning.clone()),
        added(message.clone()),
        delta("output_text", "Looking."),
        done(message.clone()),
        added(function_call("c1", "")),
        delta("function_call_arguments", r#"{"text":"a"}"#),
        done(call.clone()),
    ]));
    rig.server.say(response([delta("output_text", "Done.")]));
    assert_eq!(rig.prompt("go").await.unwrap(), Stop::EndTurn);

    let output = json!({"type": "function_call_output", "call_id": "c1", "output": "echo: a"});
    assert_eq!(rig.server.last().json()["input"].as_array().unwrap()[1..], [reasoning, message, call, output]);
}

#[tokio::test]
async fn reasoning_without_content_is_shown_and_dropped() {
    let bare = json!({"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "hm"}]});
    let heard = Rig::speaking("responses").await.decode(response([done(bare)])).await.unwrap();
    assert_eq!((heard.thought.as_str(), heard.reasoning.len()), ("hm", 0));
}

#[tokio::test]
async fn items_that_come_only_finished_are_read() {
    let message = json!({"type": "message", "content": [{"type": "output_text", "text": "whole"}]});
    let reply = response([done(message), done(function_call("a", json!({"text": "a"}))), done(function_call("b", ""))]);
    let heard = Rig::speaking("responses").await.decode(reply).await.unwrap();
    assert_eq!((heard.text.as_str(), heard.calls), ("whole", vec![r#"echo {"text":"a"}"#.into(), "echo {}".into()]));
    assert_eq!(
        heard.usage,
        Usage { input: 240, output: 25, cache_read: 200, cache_write: 30, reasoning: 5, cost: None }
    );
}

#[tokio::test]
async fn an_incomplete_response_is_a_length_stop_or_a_refusal() {
    let rig = Rig::speaking("responses").await;
    for (reason, stop, calls) in
        [("max_output_tokens", Stop::MaxTokens, vec!["!echo {}"]), ("content_filter", Stop::Refusal, vec![])]
    {
        let end = json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}});
        let events = [added(function_call("a", "")), delta("function_call_arguments", "{\"te"), end];
        let heard = rig.decode(named(events)).await.unwrap();
        assert!(heard.stop == Some(stop) && heard.calls == calls, "{heard:?}");
    }
    assert_eq!(rig.decode(response([delta("refusal", "No.")])).await.unwrap().stop, Some(Stop::Refusal));
}

#[tokio::test]
async fn a_call_whose_id_is_late_or_changes_is_one_call() {
    let rig = Rig::speaking("responses").await;
    for (first, last) in [("", ""), ("", "a"), ("a", "b")] {
        let events =
            [added(function_call(first, "")), delta("function_call_arguments", "{}"), done(function_call(last, "{}"))];
        assert_eq!(rig.decode(response(events)).await.unwrap().calls, ["echo {}"]);
    }
}
