//! Damaged requests are answered, in frames that fit the schema, and the connection lives.

use serde_json::{Value, json};
use terret_testkit::Fuzz;

use crate::client::Client;
use crate::rows;

fn requests(client: &Client, session: &str) -> Vec<(&'static str, Value)> {
    let prompt = json!([
        {"type": "text", "text": "/status now"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource_link", "uri": "file:///a%20b.rs#L1:2", "name": "a b.rs"},
        {"type": "resource", "resource": {"uri": "file:///a.rs#L3-L4", "text": "a"}},
        {"type": "resource", "resource": {"uri": "zed://b", "blob": "AAAA", "mimeType": "image/png"}},
    ]);
    let opening =
        json!({"sessionId": session, "cwd": client.cwd, "mcpServers": [], "additionalDirectories": [client.cwd]});
    let mut requests = vec![
        (
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": {"fs": {"readTextFile": true}, "_meta": {}}}),
        ),
        ("authenticate", json!({"methodId": "key"})),
        ("session/list", json!({"cwd": client.cwd, "cursor": format!("17:{session}")})),
        ("session/set_title", json!({"sessionId": session, "title": "A title"})),
        ("session/set_mode", json!({"sessionId": session, "modeId": "plan"})),
        ("session/set_config_option", json!({"sessionId": session, "configId": "mode", "value": "read-only"})),
        ("session/prompt", json!({"sessionId": session, "prompt": prompt})),
        ("_session/steering", json!({"sessionId": session, "prompt": prompt})),
        ("_terret/events", json!({"sessionId": session, "after": 1})),
        ("session/close", json!({"sessionId": session})),
    ];
    let openers = ["session/new", "session/load", "session/resume", "session/fork"];
    requests.extend(openers.map(|method| (method, opening.clone())));
    requests
}

#[tokio::test]
async fn damaged_requests_are_answered() {
    for mut fuzz in Fuzz::cases(20) {
        let harness = rows().boot().await;
        let (mut client, session) = Client::open(&harness, json!({})).await;
        let requests = requests(&client, &session);
        for _ in 0..30 {
            let (method, mut params) = fuzz.pick(&requests);
            // With no id, whatever it becomes is owed no result.
            client
                .write(fuzz.text(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string(), &[]))
                .await;
            fuzz.json(&mut params);
            harness.model.say("An answer.");
            if let Err((_, message)) = client.call(method, params.clone()).await {
                assert!(!message.contains("crashed") && !message.contains("panicked"), "{method} {params}: {message}");
            }
        }
        client.new_session().await;
        harness.shutdown().await;
    }
}
