//! Builders for the events of Messages and Responses, in the shapes that their SDKs declare.

use serde_json::{Value, json};
use terret_testkit::Reply;

/// Events that are named for their `type`, as both protocols send them.
pub(crate) fn named(events: impl IntoIterator<Item = Value>) -> Reply {
    Reply::raw(events.into_iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())))
}

/// A whole reply in Messages. Each block is its start and its deltas.
pub(crate) fn message(blocks: impl IntoIterator<Item = (Value, Vec<Value>)>, stop_reason: &str) -> Reply {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30, "output_tokens": 1});
    let mut events = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"input_tokens": null, "output_tokens": 25, "output_tokens_details": {"thinking_tokens": 5}});
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}));
    named(events.into_iter().chain([json!({"type": "message_stop"})]))
}

pub(crate) fn text_block(text: &str) -> (Value, Vec<Value>) {
    (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})])
}

pub(crate) fn thinking_block(text: &str, signature: &str) -> (Value, Vec<Value>) {
    let deltas = [
        json!({"type": "thinking_delta", "thinking": text}),
        json!({"type": "signature_delta", "signature": signature}),
    ];
    (json!({"type": "thinking", "thinking": "", "signature": ""}), deltas.into())
}

pub(crate) fn tool_block(id: &str, pieces: &[&str]) -> (Value, Vec<Value>) {
    let deltas = pieces.iter().map(|piece| json!({"type": "input_json_delta", "partial_json": piece}));
    (json!({"type": "tool_use", "id": id, "name": "echo", "input": {}}), deltas.collect())
}

/// A whole reply in Responses.
pub(crate) fn response(events: impl IntoIterator<Item = Value>) -> Reply {
    let usage = json!({
        "input_tokens": 240,
        "input_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 30},
        "output_tokens": 25,
        "output_tokens_details": {"reasoning_tokens": 5},
    });
    let end =
        json!({"type": "response.completed", "response": {"error": null, "incomplete_details": null, "usage": usage}});
    named([json!({"type": "response.created", "response": {"usage": null}})].into_iter().chain(events).chain([end]))
}

pub(crate) fn added(item: Value) -> Value {
    json!({"type": "response.output_item.added", "output_index": 0, "item": item})
}

pub(crate) fn delta(kind: &str, text: &str) -> Value {
    json!({"type": format!("response.{kind}.delta"), "output_index": 0, "delta": text})
}

pub(crate) fn done(item: Value) -> Value {
    json!({"type": "response.output_item.done", "output_index": 0, "item": item})
}

pub(crate) fn function_call(id: &str, arguments: impl Into<Value>) -> Value {
    json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": "echo", "arguments": arguments.into()})
}
