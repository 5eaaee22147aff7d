//! The handshake, and what a client can get wrong.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use terret_acp::Stdio;
use terret_core::kernel::BoxError;
use terret_core::seam::Extension;
use terret_core::{CancellationToken, Session};

use crate::client::Client;
use crate::{ON_THE_HOST, agent, rows};

#[tokio::test]
async fn any_version_is_answered_with_one_and_only_what_works_is_advertised() {
    let mut client = Client::silent(&rows().boot().await);
    assert_eq!(client.call("session/list", json!({})).await.unwrap_err().0, -32600);
    let mut hello = client.call("initialize", json!({"protocolVersion": 99_999})).await.unwrap();
    assert_eq!(hello["agentInfo"]["version"].take(), env!("CARGO_PKG_VERSION"));
    insta::assert_json_snapshot!(hello);
    assert_eq!(client.initialize(json!({"auth": {"terminal": true}})).await["authMethods"][1]["type"], "terminal");
}

#[tokio::test]
async fn a_profile_without_the_row_is_told_the_lines_to_add() {
    let profile = Arc::new(agent(ON_THE_HOST).boot().await.runtime);
    let served = Stdio::over(tokio::io::empty(), tokio::io::sink()).serve(profile, CancellationToken::new()).await;
    assert!(served.unwrap_err().to_string().contains("  - id: acp\n    plugin: Terret::ACP::Service\n"));
}

#[tokio::test]
async fn a_bad_frame_gets_an_error_that_does_not_repeat_it() {
    let harness = rows().boot().await;
    let mut client = Client::connect(&harness, json!({})).await;
    let request = |rest: &str| format!(r#"{{"jsonrpc":"2.0","id":"a",{rest}}}"#).into_bytes();
    let long = request(&format!(r#""method":"session/prompt","params":"{}""#, "hunter2 ".repeat(4 << 20)));
    for (frame, id, code) in [
        (b"hunter2".to_vec(), Value::Null, -32700),
        (b"\xff\xfe{".to_vec(), Value::Null, -32700),
        (vec![b'['; 100_000], Value::Null, -32700),
        (b"[1,2]".to_vec(), Value::Null, -32600),
        (br#"{"jsonrpc":"2.0"}"#.to_vec(), Value::Null, -32600),
        (br#"{"jsonrpc":"2.0","id":{},"method":"logout"}"#.to_vec(), Value::Null, -32600),
        (br#"{"id":4,"method":"logout"}"#.to_vec(), json!(4), -32600),
        (request(r#""method":7"#), json!("a"), -32600),
        (request(r#""method":"hunter2""#), json!("a"), -32601),
        (request(r#""method":"_hunter2","params":{"sessionId":"x"}"#), json!("a"), -32601),
        (request(r#""method":"session/prompt","params":{"sessionId":"x","prompt":"hunter2"}"#), json!("a"), -32602),
        (request(r#""method":"session/new","params":{"cwd":"hunter2","mcpServers":[]}"#), json!("a"), -32602),
        (request(r#""method":"session/prompt","params":{"sessionId":"hunter2","prompt":[]}"#), json!("a"), -32002),
        (long, json!("a"), -32600),
    ] {
        client.write(frame).await;
        let answer = client.read().await.unwrap();
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{answer}");
    }
    assert!(!client.wire().contains("hunter2"));
    assert_eq!(client.call("session/new", json!({})).await.unwrap_err().1, "invalid params: `params` lacks `cwd`");
    client.new_session().await;
}

#[tokio::test]
async fn only_requests_are_answered_and_their_ids_come_back_unchanged() {
    let mut client = Client::connect(&rows().boot().await, json!({})).await;
    client.frames.clear();
    client.write(" \r").await;
    client.write(r#"{"jsonrpc":"2.0","id":77,"result":null}"#).await;
    client.notify("no/such", json!({})).await;
    client.notify("session/cancel", json!({"sessionId": 7})).await;
    client.notify("$/cancel_request", json!({"requestId": 12345})).await;
    for id in [json!("é\"1"), json!(0), json!(-3), json!(u64::MAX), json!(1.5), Value::Null] {
        client.begin_as(id.clone(), "auth/status", Value::Null).await;
        assert_eq!(
            client.read().await.unwrap(),
            json!({"jsonrpc": "2.0", "id": id, "result": {"state": "authenticated"}})
        );
    }
    client.write("\u{feff}{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"auth/status\"}\r").await;
    assert_eq!(client.read().await.unwrap()["result"]["state"], "authenticated");
}

struct Echo;

#[async_trait]
impl Extension for Echo {
    fn method(&self) -> &str {
        "_test/echo"
    }

    async fn call(&self, session: Option<&Session>, params: Value) -> Result<Value, BoxError> {
        match params["do"].as_str() {
            Some("hang") => std::future::pending().await,
            Some("panic") => panic!("as asked"),
            Some(error) => Err(error.into()),
            None => Ok(json!({"session": session.map(Session::id), "say": params["say"]})),
        }
    }
}

#[tokio::test]
async fn a_row_adds_a_method_which_can_neither_leak_nor_hang_nor_crash_the_agent() {
    let harness = rows().boot().await;
    harness.ctx().add::<dyn Extension>(Arc::new(Echo));
    harness.ctx().host().keep_secret("a-private-value");
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let echoed = client.call("_test/echo", json!({"sessionId": session, "say": "a-private-value"})).await.unwrap();
    assert_eq!(echoed, json!({"session": session, "say": "[REDACTED]"}));
    assert_eq!(client.call("_test/echo", json!({"do": "a-private-value"})).await, Err((-32603, "[REDACTED]".into())));
    assert_eq!(client.call("_test/echo", json!({"do": "panic"})).await.unwrap_err().0, -32603);

    let hanging = client.begin("_test/echo", json!({"do": "hang"})).await;
    client.notify("$/cancel_request", json!({"requestId": hanging})).await;
    assert_eq!(client.answer(&hanging).await.unwrap_err().0, -32800);
}

#[tokio::test]
async fn requests_past_the_limit_are_refused_and_the_reader_goes_on() {
    let harness = rows().boot().await;
    harness.ctx().add::<dyn Extension>(Arc::new(Echo));
    let mut client = Client::connect(&harness, json!({})).await;
    let first = client.begin("_test/echo", json!({"do": "hang"})).await;
    for _ in 1..4096 {
        client.begin("_test/echo", json!({"do": "hang"})).await;
    }
    assert!(client.call("auth/status", json!({})).await.unwrap_err().1.starts_with("4096 requests"));
    client.notify("$/cancel_request", json!({"requestId": first})).await;
    client.answer(&first).await.unwrap_err();
    client.call("auth/status", json!({})).await.unwrap();
}
