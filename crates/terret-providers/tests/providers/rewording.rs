//! A request that is refused for a known reason is reworded, and the lesson is kept.

use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Message, Stop};
use terret_core::model::{Failure, Request};
use terret_testkit::Reply;

use crate::requests::picture;
use crate::rig::{Rig, request};
use crate::streams::{delta, message, response, text_block, thinking_block, tool_block};

/// Makes the server refuse every request that has `offence` in it.
fn refuse(rig: &Rig, offence: &'static str, refusal: Reply, answer: Reply) {
    rig.server.otherwise(move |sent| if sent.body.contains(offence) { refusal.clone() } else { answer.clone() });
}

#[tokio::test]
async fn a_refused_field_costs_one_request_once() {
    let (chat, messages, responses) =
        (Reply::text(["a"]), message([text_block("a")], "end_turn"), response([delta("output_text", "a")]));
    for (model, answer, offence, words) in [
        ("mock/m", &chat, "\"max_tokens", "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        ("groq/m", &chat, "max_completion_tokens", "extra_forbidden: max_completion_tokens"),
        ("mock/m", &chat, "stream_options", "Unknown field: stream_options"),
        ("mock/m", &chat, "reasoning_effort", "Unrecognized request argument supplied: reasoning_effort"),
        ("anthropic/claude-x", &messages, "adaptive", "adaptive thinking is not supported on this model"),
        ("anthropic/claude-x", &messages, "20000", "max_tokens: 20000 > 8192, which is the maximum allowed"),
        ("anthropic/claude-x", &messages, "cache_control", "system.0.cache_control: Extra inputs are not permitted"),
        ("openai/m", &responses, "\"summary", "Your organization must be verified to generate reasoning summaries"),
        ("openai/m", &responses, "encrypted_content", "Encrypted content is not supported with this model."),
    ] {
        let rig = Rig::of_model(model, json!({})).await;
        rig.set("effort", "low").await.unwrap();
        refuse(&rig, offence, Reply::error(400, words), answer.clone());
        let capped = Request { max_output: Some(20_000), ..request([Message::user("go")]) };
        rig.ask(&capped).await.unwrap();
        rig.ask(&capped).await.unwrap();
        assert_eq!(rig.server.requests().len(), 3, "{words}");
    }
}

#[tokio::test]
async fn reasoning_is_sent_or_left_out_as_the_server_demands() {
    let call = json!({"tool_calls": [{"id": "x", "function": {"name": "echo"}}]});
    for (thought, words, wanted) in [
        ("hm", "property 'reasoning_content' is unsupported", false),
        ("", "The reasoning_content in the thinking mode must be passed back to the API.", true),
    ] {
        let rig = Rig::speaking("chat").await;
        rig.server.say(Reply::deltas([json!({"reasoning_content": thought}), call.clone()], "tool_calls"));
        rig.server.say(Reply::error(400, words));
        rig.prompt("go").await.unwrap();
        assert_eq!(rig.server.last().body.contains("reasoning_content"), wanted);
    }
}

#[tokio::test]
async fn refused_thinking_stays_out_and_later_thinking_goes_back() {
    let rig = Rig::speaking("messages").await;
    let step = |signature: &str| message([thinking_block("hm", signature), tool_block(signature, &[])], "tool_use");
    let refusal = Reply::error(400, "messages.1.content.0: Invalid `signature` in `thinking` block");
    rig.server.say(step("old")).say(refusal).say(step("new")).say(message([text_block("a")], "end_turn"));
    rig.prompt("go").await.unwrap();
    let body = rig.server.last().body;
    assert!(!body.contains(r#""signature":"old""#) && body.contains(r#""signature":"new""#), "{body}");
}

#[tokio::test]
async fn a_model_without_vision_does_not_break_the_session() {
    for status in [400, 404, 500] {
        let rig = Rig::speaking("chat").await;
        refuse(&rig, "image_url", Reply::error(status, "image input is not supported"), Reply::text(["a"]));
        assert_eq!(rig.session.prompt(vec![picture()], CancellationToken::new()).await.unwrap(), Stop::EndTurn);
        rig.prompt("more").await.unwrap();
        assert_eq!((rig.server.requests().len(), rig.notices().await.len()), (3, 1));
        assert!(rig.server.last().body.contains("An image was left out"));
    }
}

#[tokio::test]
async fn a_remedy_that_does_not_help_is_forgotten() {
    let rig = Rig::speaking("chat").await;
    rig.server.say(Reply::error(400, "no model named my-vision")).say(Reply::error(400, "no model named my-vision"));
    rig.session.prompt(vec![picture()], CancellationToken::new()).await.unwrap_err();
    rig.prompt("again").await.unwrap();
    assert!(rig.server.last().body.contains("image_url"));
}

#[tokio::test]
async fn the_cap_on_the_reply_is_lowered_before_an_overflow_is_reported() {
    let rig = Rig::with_traits(json!({"max_output": 32_000})).await;
    let overflow = |input: u64| {
        let asked =
            format!("you requested about {} tokens ({input} of text input, 32000 in the output)", input + 32_000);
        Reply::error(400, &format!("This endpoint's maximum context length is 128000 tokens. However, {asked}."))
    };
    rig.decode(overflow(110_000)).await.unwrap();
    assert_eq!(rig.server.last().json()["max_tokens"], 18_000);
    assert_eq!(rig.decode(overflow(127_000)).await.unwrap_err().failure, Failure::Overflow { window: Some(128_000) });
    assert_eq!(rig.server.last().json()["max_tokens"], 32_000);
}

#[tokio::test]
async fn a_field_is_switched_once_and_an_outage_teaches_nothing() {
    let capped =
        Request { max_output: Some(100), ..request([Message::User { content: vec![picture()], source: None }]) };
    for (status, words, requests) in [(400, "max_tokens is not welcome", 2), (500, "<style>background-image: none", 1)]
    {
        let rig = Rig::speaking("chat").await;
        rig.server.otherwise(move |_| Reply::error(status, words));
        rig.ask(&capped).await.unwrap_err();
        assert_eq!(rig.server.requests().len(), requests);
    }
}
