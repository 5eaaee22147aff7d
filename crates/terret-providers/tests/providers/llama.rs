//! All three protocols against a real llama.cpp server, whose model has a window of 8,192 tokens.

use serde_json::json;
use terret_core::log::{Content, Message, Part, Stop, ToolCall, ToolResult};
use terret_core::model::{Failure, Request, Role};
use terret_core::testing::Harness;

use crate::requests::picture;
use crate::rig::{Heard, Rig, request};

async fn check(protocol: &str) {
    let url = std::env::var("TERRET_TEST_LLAMA_URL").expect("run .ci/setup/llama, and export what it prints");
    let provider = json!({"protocol": protocol, "base_url": url});
    let config = json!({"model": {"main": "llama.cpp/"}, "providers": {"llama.cpp": provider}});
    let rig = Rig::new(Harness::builder(), |_| config).await;
    assert_eq!(rig.resolve(Role::Main).await.unwrap().info().window, 8192);
    let ask = async |messages| rig.ask(&Request { max_output: Some(16), ..request(messages) }).await.map(Heard::from);

    let call = ToolCall::new("echo", json!({"text": "a"}));
    let result = ToolResult { call: call.id.clone(), content: vec![Content::text("a")], failed: false };
    let reply =
        Message::Assistant { model: "other/m".into(), parts: vec![Part::Text("Yes.".into()), Part::Call(call)] };
    let history = vec![Message::user("Echo a."), reply, Message::Tool(result), Message::user("Describe the sea.")];
    let heard = ask(history).await.unwrap();
    assert!(matches!(heard.stop, Some(Stop::EndTurn | Stop::MaxTokens)), "{heard:?}");
    assert!(heard.usage.input > 20 && (1..=16).contains(&heard.usage.output), "{heard:?}");
    assert!(!heard.text.is_empty() || !heard.calls.is_empty(), "{heard:?}");

    let heard =
        ask(vec![Message::User { content: vec![Content::text("Hi."), picture()], source: None }]).await.unwrap();
    assert!(heard.warnings[0].contains("images"), "{heard:?}");

    let error = ask(vec![Message::user("word ".repeat(9000))]).await.unwrap_err();
    assert_eq!(error.failure, Failure::Overflow { window: Some(8192) }, "{error}");
}

#[tokio::test]
#[ignore = "needs the server from .ci/setup/llama"]
async fn chat_completions() {
    check("chat").await;
}

#[tokio::test]
#[ignore = "needs the server from .ci/setup/llama"]
async fn anthropic_messages() {
    check("messages").await;
}

#[tokio::test]
#[ignore = "needs the server from .ci/setup/llama"]
async fn openai_responses() {
    check("responses").await;
}
