//! What is sent, for one history that has a little of everything.

use serde_json::{Value, json};
use terret_core::log::{CallId, Content, Message, Part, ToolCall, ToolResult};
use terret_core::model::Request;
use terret_testkit::Reply;

use crate::rig::{Heard, Rig, offering, request};

pub(crate) fn picture() -> Content {
    Content::Image { mime: "image/png".into(), base64: "AAAA".into() }
}

fn id(number: u64) -> CallId {
    CallId(format!("call_{number:016x}"))
}

fn call(number: u64, own_id: &str) -> Part {
    let call = ToolCall::new("echo", json!({"text": "a \"b\""}));
    Part::Call(ToolCall { id: id(number), provider_data: json!({"id": own_id}), ..call })
}

fn result(number: u64, content: Vec<Content>, failed: bool) -> Message {
    Message::Tool(ToolResult { call: id(number), content, failed })
}

/// The first reply is another model's, and the second is `author`'s, with this reasoning.
fn history(author: &str, reasoning: Value) -> Request {
    let attached = Content::Resource { uri: "file:///a".into(), name: "/a".into(), text: Some("A".into()) };
    let foreign = vec![Part::Reasoning(json!({"reasoning": "foreign"})), Part::Text("First.".into()), call(1, "x")];
    let own = vec![Part::Reasoning(reasoning), call(2, "own_2"), call(3, "echo:3")];
    let messages = [
        Message::user("Some context."),
        Message::User { content: vec![Content::text("Look."), Content::text(" "), attached, picture()], source: None },
        Message::Assistant { model: "other/model".into(), parts: foreign },
        result(1, vec![Content::text("")], false),
        Message::Assistant { model: author.into(), parts: own },
        result(2, vec![Content::text("A picture:"), picture()], false),
        result(3, vec![Content::text("It failed.")], true),
        Message::user("And now?"),
    ];
    Request { max_output: Some(8000), ..request(messages) }
}

/// The body with one line for each field and each message.
async fn sent(model: &str, reasoning: Value) -> String {
    let rig = Rig::of_model(model, json!({})).await;
    rig.set("effort", "medium").await.unwrap();
    let body = rig.encode(&history(model, reasoning)).await;
    let lines = body.as_object().unwrap().iter().map(|(field, value)| match value {
        Value::Array(items) => items.iter().fold(format!("{field}:"), |lines, item| format!("{lines}\n  {item}")),
        value => format!("{field}: {value}"),
    });
    [rig.server.last().path].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

#[tokio::test]
async fn chat_completions() {
    insta::assert_snapshot!(sent("openai_compat/m", json!({"reasoning_content": "own"})).await);
}

#[tokio::test]
async fn claude_through_openrouter() {
    let details =
        json!({"reasoning": "own", "reasoning_details": [{"type": "reasoning.text", "text": "own", "signature": "S"}]});
    insta::assert_snapshot!(sent("openrouter/anthropic/claude", details).await);
}

#[tokio::test]
async fn mistral() {
    insta::assert_snapshot!(sent("mistral/m", json!({"thinking": "own"})).await);
}

#[tokio::test]
async fn anthropic_messages() {
    let thinking = json!({"type": "thinking", "thinking": "own", "signature": "S"});
    insta::assert_snapshot!(sent("anthropic/claude-opus-5-6", thinking).await);
}

#[tokio::test]
async fn openai_responses() {
    let item = json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "E"});
    insta::assert_snapshot!(sent("openai/gpt-6.2-sol", item).await);
}

async fn declared(provider: &str, name: &str, schema: Value) -> (Rig, Request, Value) {
    let (rig, request) = (Rig::of(provider, json!({})).await, offering(name, schema, [Message::user("go")]));
    let function = rig.encode(&request).await["tools"][0]["function"].take();
    (rig, request, function)
}

#[tokio::test]
async fn an_unfit_tool_name_is_changed_on_the_wire_alone() {
    let name = format!("mcp__my.server__{}", "é".repeat(70));
    let (rig, request, function) = declared("mock", &name, json!({})).await;
    let wire = function["name"].as_str().unwrap();
    assert!(wire.len() == 64 && wire.starts_with("mcp__my_server__") && wire.is_ascii(), "{wire}");
    assert_eq!(function["parameters"], json!({"type": "object", "properties": {}}));
    rig.server.say(Reply::call(wire, json!({})));
    assert_eq!(Heard::from(rig.ask(&request).await.unwrap()).calls, [format!("{name} {{}}")]);
}

#[tokio::test]
async fn alternatives_at_the_root_of_a_schema_become_one_object() {
    let branch = |kind: &str, field: &str| json!({"properties": {"kind": {"const": kind}, field: {}}, "required": ["kind", field]});
    let flat = json!({
        "type": "object",
        "properties": {"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "x": {}, "y": {}},
        "required": ["kind"],
    });
    assert_eq!(
        declared("mock", "t", json!({"oneOf": [branch("a", "x"), branch("b", "y")]})).await.2["parameters"],
        flat
    );
}

#[tokio::test]
async fn gemini_gets_its_subset_of_json_schema() {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "const": {"type": ["string", "null"], "const": "a"},
            "list": {"type": "array", "uniqueItems": true, "items": {"$ref": "#/$defs/item"}},
            "loop": {"$ref": "#/properties/loop"},
        },
        "$defs": {"item": {"type": "integer"}},
    });
    let properties = json!({"const": {"type": "string", "enum": ["a"]}, "list": {"type": "array", "items": {"type": "integer"}}, "loop": {}});
    assert_eq!(
        declared("gemini", "t", schema).await.2["parameters"],
        json!({"type": "object", "properties": properties})
    );
}
