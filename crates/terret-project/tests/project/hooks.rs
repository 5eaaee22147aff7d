use std::time::Duration;

use serde_json::{Value, json};
use terret_core::CancellationToken;
use terret_core::log::Stop;
use terret_core::testing::Harness;

use crate::{chat, notices, read, told, with};

/// A harness with one hook, in the sandbox and then on the host.
async fn each_place(when: &str, hook: Value) -> Vec<Harness> {
    let mut harnesses = Vec::new();
    for on_host in [false, true] {
        let mut hook = hook.clone();
        hook["on_host"] = on_host.into();
        harnesses.push(with("Hooks", json!({ when: [hook] })).var("MY_API_KEY", "a-private-value").boot().await);
    }
    harnesses
}

fn write(name: &str) -> Value {
    json!({ "file_path": name, "content": "text" })
}

async fn until(mut ready: impl FnMut() -> bool) {
    let wait = async {
        while !ready() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(20), wait).await.unwrap();
}

/// Whether the process whose id is in the file `pid` is dead.
fn is_dead(harness: &Harness) -> bool {
    let pid = read(harness, "pid").unwrap();
    let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.is_empty() || state.starts_with(b"Z")
}

#[tokio::test]
async fn a_before_hook_denies_by_failing() {
    let hook = json!({ "tools": ["Wr*"], "run": "if grep -q forbidden; then echo not that one >&2; exit 2; fi" });
    for harness in each_place("before", hook).await {
        let denied = harness.call("Write", write("forbidden")).await;
        assert!(denied.failed && denied.text().ends_with("exit code 2:\nnot that one"), "{}", denied.text());
        assert_eq!(read(&harness, "forbidden"), None);
        assert!(!harness.call("Write", write("fine")).await.failed);
        assert!(!harness.call("Bash", json!({ "command": "echo forbidden" })).await.failed);
    }
}

#[tokio::test]
async fn a_hook_gets_the_call_as_data_and_no_secret() {
    let name = "a b'$(touch ran)`touch ran`";
    for harness in each_place("after", json!({ "run": "cat > input; cat \"$HOOK_FILE\"; env > env" })).await {
        let output = harness.call("Write", write(name)).await;
        assert!(!output.failed && output.text().ends_with("ran:\ntext"), "{}", output.text());
        let input: Value = serde_json::from_str(&read(&harness, "input").unwrap()).unwrap();
        assert_eq!((&input["event"], &input["tool"]), (&json!("after"), &json!("Write")));
        assert_eq!((&input["arguments"], &input["failed"]), (&write(name), &json!(false)));
        assert!(read(&harness, "ran").is_none() && !read(&harness, "env").unwrap().contains("a-private-value"));
    }
}

#[tokio::test]
async fn a_late_hook_denies_and_dies_with_its_children() {
    let hook = json!({ "run": "sleep 100 & echo $! > pid; wait", "timeout_ms": 1500 });
    for harness in each_place("before", hook).await {
        assert!(harness.call("Write", write("file")).await.text().contains("timeout_ms"));
        assert_eq!(read(&harness, "file"), None);
        until(|| is_dead(&harness)).await;
    }
}

#[tokio::test]
async fn a_cancel_kills_the_hook_and_keeps_the_result() {
    for harness in each_place("after", json!({ "run": "sleep 100 & echo $! > new; mv new pid; wait" })).await {
        let cancel = CancellationToken::new();
        let (output, ()) = tokio::join!(harness.call_until("Write", write("file"), &cancel), async {
            until(|| read(&harness, "pid").is_some()).await;
            cancel.cancel();
        });
        assert!(!output.failed);
        until(|| is_dead(&harness)).await;
    }
}

#[tokio::test]
async fn a_flood_is_cut_and_unread_input_blocks_nothing() {
    for harness in each_place("after", json!({ "run": "yes | head -c 5000000" })).await {
        let output = harness.call("Write", json!({ "file_path": "file", "content": "x".repeat(1 << 20) })).await.text();
        assert!(output.len() < 20_000 && output.ends_with("left out]"));
    }
}

#[tokio::test]
async fn a_turn_end_hook_sends_the_model_back_only_so_often() {
    let harness = with("Hooks", json!({ "turn_end": [{ "run": "echo BROKEN; false", "retries": 2 }] })).boot().await;
    harness.model.say("One.").say("Two.").say("Three.");
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::EndTurn);
    assert_eq!(harness.model.requests().len(), 3);
    assert_eq!(told(&harness).matches(":\nBROKEN").count(), 2);
    assert_eq!(notices(&harness).await.matches(":\nBROKEN").count(), 3);
}

#[tokio::test]
async fn a_quiet_turn_end_hook_says_nothing() {
    let harness = with("Hooks", json!({ "turn_end": [{ "run": "cat >> ended" }] })).boot().await;
    chat(&harness, "one").await;
    chat(&harness, "two").await;
    assert_eq!(read(&harness, "ended").unwrap().matches(r#""stop":"end_turn""#).count(), 2);
    assert_eq!((told(&harness), notices(&harness).await), ("one\ntwo".into(), String::new()));
}
