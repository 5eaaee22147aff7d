//! A stdio server that behaves in every way that one can.

#![allow(clippy::unwrap_used)]

use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use terret_base as _;
use terret_core::CancellationToken;
use terret_core::log::{Content, Event};
use terret_core::testing::{Builder, Harness};
use terret_mcp as _;

fn with_server(env: Value, mut config: Value) -> Builder {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/server.sh");
    config["servers"] = json!({"s": {"command": "sh", "args": [script], "env": env}});
    Harness::builder().var("OPENAI_API_KEY", "the-provider-key").row("Terret::MCP", config)
}

/// Runs a turn, and gives the names of the tools that the model was offered.
async fn offered(harness: &Harness) -> Vec<String> {
    harness.model.say("ok");
    harness.prompt("go").await.unwrap();
    harness.model.requests().last().unwrap().preamble.tools.iter().map(|tool| tool.name.clone()).collect()
}

async fn connected(config: Value) -> Harness {
    let harness = with_server(json!({"GIVEN": "yes"}), config).boot().await;
    assert_eq!(offered(&harness).await.len(), 5);
    harness
}

async fn notices(harness: &Harness) -> String {
    let text = |event| if let Event::Notice { text, .. } = event { Some(text) } else { None };
    harness.events().await.into_iter().filter_map(text).collect()
}

async fn until(ready: impl AsyncFn() -> bool) {
    let wait = async {
        while !ready().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn tools_run_under_safe_names_with_no_provider_key_in_reach() {
    let harness = connected(json!({})).await;
    assert_eq!(harness.call("mcp__s__env", json!({})).await.text(), "given=yes key=");
    let odd = offered(&harness).await.pop().unwrap();
    let output = harness.call(&odd, json!({})).await;
    assert!(odd.starts_with("mcp__s__odd_name_") && output.failed && output.text() == "it went wrong");
}

#[tokio::test]
async fn a_changed_list_is_offered_and_an_image_stays_one() {
    let harness = connected(json!({})).await;
    harness.call("mcp__s__grow", json!({})).await;
    until(async || offered(&harness).await.len() == 6).await;
    let image = Content::Image { mime: "image/png".into(), base64: "AAAA".into() };
    assert_eq!(harness.call("mcp__s__picture", json!({})).await.content, [image]);
}

#[tokio::test]
async fn a_crash_fails_one_call_and_nothing_outlives_the_session() {
    let harness = connected(json!({})).await;
    assert!(harness.call("mcp__s__crash", json!({})).await.failed);
    assert!(!harness.call("mcp__s__env", json!({})).await.failed);
    harness.shutdown().await;
    let started = std::fs::read_to_string(harness.project().join("started")).unwrap();
    let dead = |pid: &str| {
        let state = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap().stdout;
        matches!(state.trim_ascii().first(), None | Some(b'Z'))
    };
    assert_eq!(started.lines().count(), 4);
    until(async || started.lines().all(dead)).await;
}

#[tokio::test]
async fn a_cancel_reaches_the_server() {
    let (harness, cancel) = (connected(json!({})).await, CancellationToken::new());
    let (output, ()) = tokio::join!(harness.call_until("mcp__s__hang", json!({}), &cancel), async {
        until(async || harness.project().join("hanging").exists()).await;
        cancel.cancel();
    });
    assert!(output.failed);
    until(async || harness.project().join("cancelled").exists()).await;
}

#[tokio::test]
async fn a_call_that_hangs_times_out() {
    let output = connected(json!({"call_seconds": 1})).await.call("mcp__s__hang", json!({})).await;
    assert!(output.failed && output.text().contains("call_seconds"));
}

#[tokio::test]
async fn a_slow_server_holds_up_no_prompt_and_joins_later() {
    let harness = with_server(json!({}), json!({"wait_seconds": 0})).file("hold", "").boot().await;
    assert!(offered(&harness).await.is_empty() && notices(&harness).await.contains("slow"));
    std::fs::remove_file(harness.project().join("hold")).unwrap();
    until(async || offered(&harness).await.len() == 5).await;
}

#[tokio::test]
async fn a_failed_start_is_reported_without_the_servers_variables() {
    let harness = with_server(json!({"FAIL_WITH": "hunter2"}), json!({})).boot().await;
    assert!(offered(&harness).await.is_empty());
    assert!(notices(&harness).await.ends_with("cannot log in with [REDACTED]"));
}

#[tokio::test]
async fn a_server_that_failed_is_tried_again() {
    let harness = with_server(json!({}), json!({})).file("broken", "").boot().await;
    assert!(offered(&harness).await.is_empty());
    std::fs::remove_file(harness.project().join("broken")).unwrap();
    until(async || offered(&harness).await.len() == 5).await;
}

#[tokio::test]
async fn a_failure_does_not_quote_the_path_or_query_of_a_url() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let servers = json!({"s": {"url": format!("http://{closed}/k/in-the-path?t=in-the-query")}});
    let harness = Harness::builder().row("Terret::MCP", json!({"servers": servers})).boot().await;
    assert!(offered(&harness).await.is_empty());
    let told = notices(&harness).await;
    assert!(told.contains("`s` failed") && !told.contains("in-the-"), "{told}");
}

#[tokio::test]
async fn a_server_that_policy_could_not_admit_is_never_started() {
    let harness =
        with_server(json!({}), json!({})).row("Terret::AllowList", json!({"patterns": ["mcp__t__*"]})).boot().await;
    assert!(offered(&harness).await.is_empty() && notices(&harness).await.contains("`mcp__s__*`"));
    assert!(!harness.project().join("started").exists());
}
