//! The protocol's official JSON Schema.
//!
//! `schema.json` is `schema/v1/schema.json` of the npm package `@agentclientprotocol/sdk` 2.14.0, unchanged, under the
//! `LICENSE` beside it. `.ci/setup/acp-clients` checks that it still is.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};

static SCHEMA: LazyLock<Value> = LazyLock::new(|| serde_json::from_str(include_str!("schema.json")).unwrap());

/// Panics unless an agent may send this frame. `answers` is the method of the request that it responds to.
///
/// The schema's root accepts any params, as they might be an extension's, so each is held to its method's own type.
pub(crate) fn check(frame: &Value, answers: Option<&str>) {
    assert_eq!(frame["jsonrpc"], "2.0");
    let (method, body, suffixes) = match (frame["method"].as_str(), answers) {
        (Some(method), _) => (method, &frame["params"], &["Request", "Notification"][..]),
        _ if frame.get("error").is_some() => return validate("Error", &frame["error"]),
        // Forking is not yet in the stable schema; its answer has the same fields as this one.
        (None, Some("session/fork")) => ("session/new", &frame["result"], &["Response"][..]),
        (None, answers) => (answers.expect("a result that answers no request"), &frame["result"], &["Response"][..]),
    };
    if !method.starts_with('_') {
        let mut types = SCHEMA["$defs"].as_object().unwrap().iter();
        let found = types.find(|(name, it)| it["x-method"] == method && suffixes.iter().any(|end| name.ends_with(end)));
        validate(found.unwrap_or_else(|| panic!("the protocol has no {method}")).0, body);
    }
}

fn validate(name: &str, value: &Value) {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Mutex::default);
    let compile = || {
        let schema = json!({"$schema": SCHEMA["$schema"], "$defs": SCHEMA["$defs"], "$ref": format!("#/$defs/{name}")});
        Arc::new(jsonschema::validator_for(&schema).unwrap())
    };
    let validator = COMPILED.lock().entry(name.into()).or_insert_with(compile).clone();
    assert!(validator.is_valid(value), "not a valid {name}: {value}");
}

#[test]
#[should_panic = "not a valid SessionNotification"]
fn a_wrong_update_is_caught() {
    let params = json!({"sessionId": "s", "update": {"sessionUpdate": "tool_call", "toolCallId": "untitled"}});
    check(&json!({"jsonrpc": "2.0", "method": "session/update", "params": params}), None);
}
