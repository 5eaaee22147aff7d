//! Reasoning in Chat Completions: what is shown, and what goes back.

use serde_json::{Value, json};
use terret_core::log::Event;
use terret_testkit::Reply;

use crate::rig::Rig;

fn call(id: &str) -> Value {
    json!({"tool_calls": [{"id": id, "function": {"name": "echo", "arguments": "{}"}}]})
}

/// The thought that is shown, and the assistant's message as it goes back without its calls.
async fn round_trip(rig: &Rig, deltas: &[Value]) -> (String, Value) {
    rig.server.say(Reply::deltas(deltas.iter().cloned().chain([call("x")]), "tool_calls"));
    rig.prompt("go").await.unwrap();
    let thought = |event| if let Event::Thought { text } = event { Some(text) } else { None };
    let mut message = first_reply(rig);
    message.as_object_mut().unwrap().retain(|field, _| !matches!(field.as_str(), "role" | "tool_calls"));
    (rig.events().await.into_iter().filter_map(thought).collect(), message)
}

fn first_reply(rig: &Rig) -> Value {
    rig.server.last().messages().into_iter().find(|message| message["role"] == "assistant").unwrap()
}

#[tokio::test]
async fn it_goes_back_in_the_form_that_it_came_in() {
    let blocks = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]);
    for (delta, back) in [
        (json!({"reasoning_content": "hm"}), json!({"content": "", "reasoning_content": "hm"})),
        (json!({"reasoning": "hm", "reasoning_content": null}), json!({"content": "", "reasoning": "hm"})),
        (json!({"reasoning": "hm", "reasoning_content": "hm"}), json!({"content": "", "reasoning_content": "hm"})),
        (json!({"content": blocks}), json!({"content": blocks})),
    ] {
        assert_eq!(round_trip(&Rig::speaking("chat").await, &[delta]).await, ("hm".into(), back));
    }
}

#[tokio::test]
async fn a_provider_may_want_it_always_or_never_or_renamed() {
    let thought = [json!({"reasoning_content": "hm"})];
    let back = round_trip(&Rig::of("deepseek", json!({})).await, &[]).await.1;
    assert_eq!(back, json!({"content": "", "reasoning_content": ""}));
    assert_eq!(round_trip(&Rig::of("groq", json!({})).await, &thought).await.1, json!({"content": ""}));
    let back = round_trip(&Rig::with_traits(json!({"reasoning_field": "reasoning"})).await, &thought).await.1;
    assert_eq!(back, json!({"content": "", "reasoning": "hm"}));
}

#[tokio::test]
async fn details_are_merged_and_encrypted_ones_left_alone() {
    let text = |more: &str| json!({"reasoning": more, "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": more}]});
    let secret = |data: &str| json!({"type": "reasoning.encrypted", "index": 0, "data": data});
    let signed = json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "S"}, secret("1"), secret("2")]});
    let (shown, back) = round_trip(&Rig::of("openrouter", json!({})).await, &[text("a"), text("b"), signed]).await;
    let merged = json!({"type": "reasoning.text", "index": 0, "text": "ab", "signature": "S"});
    assert_eq!((shown.as_str(), &back["reasoning_details"]), ("ab", &json!([merged, secret("1"), secret("2")])));
}

#[tokio::test]
async fn a_thought_signature_stays_with_its_call_and_its_model() {
    let rig = Rig::of("gemini", json!({})).await;
    let signature = json!({"tool_calls": [{"extra_content": {"google": {"thought_signature": "S"}}}]});
    rig.server.say(Reply::deltas([call("x"), signature, call("y")], "stop"));
    let signatures = async || {
        rig.prompt("go").await.unwrap();
        [0, 1].map(|at| first_reply(&rig)["tool_calls"][at]["extra_content"]["google"]["thought_signature"].clone())
    };
    assert_eq!(signatures().await, [json!("S"), Value::Null]);
    rig.set("model", "other").await.unwrap();
    assert_eq!(signatures().await, [json!("skip_thought_signature_validator"), Value::Null]);
}
