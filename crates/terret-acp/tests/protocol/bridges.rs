//! The editor's buffers and its terminal.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use terret_core::testing::Harness;

use crate::client::Client;
use crate::{agent, bash, rows};

const READ: &str = "fs/read_text_file";
const WRITE: &str = "fs/write_text_file";

/// An editor with one buffer, which stands for every file, and which it neither saves nor reloads.
async fn editing(harness: &Harness, text: &str) -> (Client, String, Arc<Mutex<String>>) {
    let (mut client, session) =
        Client::open(harness, json!({"fs": {"readTextFile": true, "writeTextFile": true}})).await;
    let buffer = Arc::new(Mutex::new(text.to_owned()));
    let (read, written) = (buffer.clone(), buffer.clone());
    client.on(READ, move |_| Ok(json!({"content": *read.lock()})));
    client.on(WRITE, move |params| {
        *written.lock() = params["content"].as_str().unwrap().into();
        Ok(Value::Null)
    });
    (client, session, buffer)
}

fn file(path: &str) -> Value {
    json!({"file_path": path})
}

fn on_disk(harness: &Harness, path: &str) -> Vec<u8> {
    std::fs::read(harness.project().join(path)).unwrap()
}

#[tokio::test]
async fn tools_read_the_unsaved_buffer_and_write_through_the_editor() {
    let harness = rows().file("a.txt", "on disk\n").boot().await;
    let (mut client, session, buffer) = editing(&harness, "unsaved\n").await;
    client.tool(&harness, &session, "Bash", bash("touch unrelated")).await;
    assert!(client.tool(&harness, &session, "Read", file("a.txt")).await.contains("unsaved"));
    let edit = json!({"file_path": "a.txt", "old_string": "unsaved", "new_string": "edited"});
    client.tool(&harness, &session, "Edit", edit).await;
    assert_eq!((buffer.lock().clone(), on_disk(&harness, "a.txt")), ("edited\n".into(), b"on disk\n".into()));
    assert_eq!(client.received(WRITE)[0]["path"], json!(harness.project().join("a.txt")));
}

#[tokio::test]
async fn what_a_command_changed_is_never_read_stale() {
    for read_before in [true, false] {
        let harness = rows().file("a.txt", "before\n").boot().await;
        let (mut client, session, buffer) = editing(&harness, "before\n").await;
        if read_before {
            client.tool(&harness, &session, "Read", file("a.txt")).await;
        }
        client.tool(&harness, &session, "Bash", bash("echo after > a.txt")).await;
        for _ in 0..2 {
            assert!(client.tool(&harness, &session, "Read", file("a.txt")).await.contains("after"));
        }
        *buffer.lock() = "typed since\n".into();
        assert!(client.tool(&harness, &session, "Read", file("a.txt")).await.contains("typed since"));
    }
}

#[tokio::test]
async fn a_new_file_is_made_without_a_read_and_can_be_read_before_it_is_saved() {
    let harness = rows().boot().await;
    let (mut client, session, _) = editing(&harness, "").await;
    client.tool(&harness, &session, "Write", json!({"file_path": "new.txt", "content": "fresh\n"})).await;
    let first_asked = client.frames.iter().find(|frame| frame["method"] == READ || frame["method"] == WRITE);
    assert_eq!(first_asked.unwrap()["method"], WRITE);
    assert!(client.tool(&harness, &session, "Read", file("new.txt")).await.contains("fresh"));
    client.tool(&harness, &session, "Write", json!({"file_path": "deep/er/new.txt", "content": "x"})).await;
    assert!(harness.project().join("deep/er").is_dir());
}

#[tokio::test]
async fn the_editor_is_not_asked_about_what_is_outside_or_is_not_text() {
    let harness = rows().file("~/private.txt", "hidden words").file("latin.txt", b"caf\xe9 old\n").boot().await;
    std::os::unix::fs::symlink(harness.outside().join("home"), harness.project().join("link")).unwrap();
    let (mut client, session, _) = editing(&harness, "from the editor").await;
    for path in ["../home/private.txt", "link/private.txt"] {
        assert!(client.tool(&harness, &session, "Read", file(path)).await.contains("workspace"));
    }
    client.tool(&harness, &session, "Write", json!({"file_path": "link/new.txt", "content": "x"})).await;
    client.tool(&harness, &session, "Read", file("latin.txt")).await;
    client
        .tool(&harness, &session, "Edit", json!({"file_path": "latin.txt", "old_string": "old", "new_string": "new"}))
        .await;
    assert_eq!(on_disk(&harness, "latin.txt"), b"caf\xe9 new\n");
    assert!(client.received(READ).is_empty() && client.received(WRITE).is_empty());
}

#[tokio::test]
async fn a_refused_read_falls_back_to_the_disk_and_a_refused_write_stands() {
    let harness = rows().file("a.txt", "on disk\n").boot().await;
    let (mut client, session, _) = editing(&harness, "").await;
    [READ, WRITE].into_iter().for_each(|method| client.on(method, |_| Err((-1, "not today".into()))));
    assert!(client.tool(&harness, &session, "Read", file("a.txt")).await.contains("on disk"));
    let refusal = client.tool(&harness, &session, "Write", json!({"file_path": "a.txt", "content": "x"})).await;
    assert!(refusal.contains("not today") && on_disk(&harness, "a.txt") == b"on disk\n");
}

async fn with_terminal(capabilities: Value) -> (Harness, Client, String) {
    let harness = agent("ACP::Terminal").row("Terret::ACP::Service", json!({})).boot().await;
    let (mut client, session) = Client::open(&harness, capabilities).await;
    client.on("terminal/output", |_| Ok(json!({"output": "from the editor\n", "truncated": false})));
    ["terminal/kill", "terminal/release"].into_iter().for_each(|method| client.on(method, |_| Ok(json!({}))));
    (harness, client, session)
}

#[tokio::test]
async fn a_command_runs_in_the_editors_terminal_and_its_output_is_given_once() {
    let (harness, mut client, session) = with_terminal(json!({"terminal": true})).await;
    client.on("terminal/create", |_| Ok(json!({"terminalId": "t"})));
    harness.model.call("Bash", bash("make")).say("done");
    let prompt = client.begin_prompt(&session, "go").await;
    client.until(|frame| frame["params"]["update"].to_string().contains("from the editor")).await;
    let waiting = client.until_method("terminal/wait_for_exit").await;
    client.reply(&waiting, Ok(json!({"exitCode": 2}))).await;
    client.stop_reason(&prompt).await;
    let result = crate::last_result(&harness);
    assert!(result.matches("from the editor").count() == 1 && result.contains("exit code 2"), "{result}");
    assert!(client.received("terminal/create")[0]["args"].to_string().contains("make"));
    client.until_method("terminal/release").await;
}

#[tokio::test]
async fn a_terminal_is_killed_and_released_even_if_it_was_made_after_the_cancel() {
    let (harness, mut client, session) = with_terminal(json!({"terminal": true})).await;
    harness.model.call("Bash", bash("make"));
    let prompt = client.begin_prompt(&session, "go").await;
    let creating = client.until_method("terminal/create").await;
    client.cancel(&session).await;
    assert_eq!(client.stop_reason(&prompt).await, "cancelled");
    client.reply(&creating, Ok(json!({"terminalId": "t"}))).await;
    client.until_method("terminal/release").await;
    assert_eq!(client.received("terminal/kill").len(), 1);
}

#[tokio::test]
async fn with_no_terminal_on_offer_nothing_runs() {
    let (harness, mut client, session) = with_terminal(json!({})).await;
    assert!(client.tool(&harness, &session, "Bash", bash("touch made")).await.contains("offers a terminal"));
    assert!(!harness.project().join("made").exists() && client.received("terminal/create").is_empty());
}
