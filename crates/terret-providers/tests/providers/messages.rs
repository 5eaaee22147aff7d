//! Anthropic Messages.

use serde_json::{Value, json};
use terret_core::log::{CallId, Message, Stop, ToolResult, Usage};
use terret_providers::Providers;

use crate::requests::picture;
use crate::rig::{KEY, Rig, request};
use crate::streams::{message, named, text_block, thinking_block, tool_block};

#[tokio::test]
async fn blocks_go_back_exactly_and_in_order() {
    let rig = Rig::speaking("messages").await;
    let redacted = json!({"type": "redacted_thinking", "data": "opaque"});
    let blocks = [
        thinking_block("hm", "S1"),
        (redacted.clone(), Vec::new()),
        text_block("Looking."),
        tool_block("toolu_1", &["", r#"{"text""#, r#":"a"}"#]),
        thinking_block("", "S2"),
        tool_block("toolu_2", &[]),
    ];
    rig.server.say(message(blocks, "tool_use")).say(message([text_block("Done.")], "end_turn"));
    assert_eq!(rig.prompt("go").await.unwrap(), Stop::EndTurn);

    let sent = rig.server.last();
    let back = json!([
        {"type": "thinking", "thinking": "hm", "signature": "S1"},
        redacted,
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "toolu_1", "name": "echo", "input": {"text": "a"}},
        {"type": "thinking", "thinking": "", "signature": "S2"},
        {"type": "tool_use", "id": "toolu_2", "name": "echo", "input": {}},
    ]);
    assert_eq!(sent.messages()[1]["content"], back);
    assert_eq!((sent.path.as_str(), sent.headers["x-api-key"].as_str()), ("/v1/messages", KEY));
    assert!(sent.headers.contains_key("anthropic-version") && !sent.headers.contains_key("authorization"));
}

#[tokio::test]
async fn cached_tokens_are_added_to_the_input() {
    let heard = Rig::speaking("messages").await.decode(message([text_block("a")], "end_turn")).await.unwrap();
    assert_eq!(
        heard.usage,
        Usage { input: 240, output: 25, cache_read: 200, cache_write: 30, reasoning: 5, cost: None }
    );
}

#[tokio::test]
async fn stop_reasons_are_true() {
    let rig = Rig::speaking("messages").await;
    for (reason, stop, calls) in [
        ("tool_use", Stop::EndTurn, vec!["echo {}"]),
        ("max_tokens", Stop::MaxTokens, vec!["!echo {}"]),
        ("model_context_window_exceeded", Stop::MaxTokens, vec!["!echo {}"]),
        ("refusal", Stop::Refusal, vec![]),
    ] {
        let heard = rig.decode(message([tool_block("t", &["{}"])], reason)).await.unwrap();
        assert!(heard.stop == Some(stop) && heard.calls == calls, "{reason}: {heard:?}");
    }
}

#[tokio::test]
async fn input_that_comes_whole_with_its_block_is_kept() {
    let whole = (json!({"type": "tool_use", "id": "t", "name": "echo", "input": {"text": "a"}}), Vec::new());
    let heard = Rig::speaking("messages").await.decode(message([whole], "tool_use")).await.unwrap();
    assert_eq!(heard.calls, [r#"echo {"text":"a"}"#]);
}

#[tokio::test]
async fn the_style_of_thinking_follows_the_model() {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    for (model, effort, thinking, output_config) in [
        ("claude-opus-5-6", "default", adaptive.clone(), Value::Null),
        ("claude-opus-5-6", "high", adaptive, json!({"effort": "high"})),
        ("claude-haiku-4-5", "default", Value::Null, Value::Null),
        ("claude-haiku-4-5", "low", json!({"type": "enabled", "budget_tokens": 4096}), Value::Null),
    ] {
        let rig = Rig::of_model(&format!("anthropic/{model}"), json!({})).await;
        rig.set("effort", effort).await.unwrap();
        let body = rig.encode(&request([Message::user("go")])).await;
        assert_eq!((&body["thinking"], &body["output_config"]), (&thinking, &output_config), "{model} {effort}");
    }
}

#[tokio::test]
async fn a_failed_result_with_an_image_says_so_in_words() {
    let failed = Message::Tool(ToolResult { call: CallId("c".into()), content: vec![picture()], failed: true });
    let body = Rig::speaking("messages").await.encode(&request([failed])).await;
    let result = &body["messages"][0]["content"][0];
    assert!(result["is_error"].is_null() && result["content"][1]["type"] == "image", "{result}");
    assert_eq!(result["content"][0]["text"], "The call failed.");
}

#[tokio::test]
async fn a_refusal_keeps_its_explanation_and_null_fields_are_absent_ones() {
    let delta = json!({"stop_reason": "refusal", "stop_details": {"type": "refusal", "explanation": "its own words"}});
    let events = [json!({"type": "message_delta", "delta": delta}), json!({"type": "message_stop", "delta": null})];
    let heard = Rig::speaking("messages").await.decode(named(events)).await.unwrap();
    assert!(heard.stop == Some(Stop::Refusal) && heard.warnings[0].ends_with("its own words"), "{heard:?}");
}

#[tokio::test]
async fn the_listing_is_asked_for_whole() {
    let rig = Rig::speaking("messages").await;
    rig.ctx().get::<Providers>().unwrap().summary("mock").await.unwrap();
    let asked = format!("{:?}{:?}", rig.server.asides(), rig.server.requests());
    assert!(asked.contains("/v1/models?limit=1000"), "{asked}");
}
