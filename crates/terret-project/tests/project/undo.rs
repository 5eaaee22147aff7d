use std::path::PathBuf;
use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use terret_core::CancellationToken;
use terret_core::log::{Content, SessionInfo, Stop, ToolCall};
use terret_core::model::Chunk;
use terret_core::session::Sessions;
use terret_core::testing::{Builder, Harness};
use tokio::time::sleep;

use crate::{bash, chat, read, slash, told, turn, with};

/// Longer than a tick of the clock that stamps files.
const MOMENT: Duration = Duration::from_millis(60);

fn rows() -> Builder {
    with("Undo", json!({})).file("a", "a0").file("b", "b0")
}

fn both(harness: &Harness) -> [String; 2] {
    ["a", "b"].map(|name| read(harness, name).unwrap_or_else(|| "gone".into()))
}

/// Adds a reply that makes one call. While the model thinks about it, the user writes a file.
fn call_while_the_user_writes(harness: &Harness, file: &str, tool: &str, arguments: Value) {
    let (path, call) = (harness.project().join(file), ToolCall::new(tool, arguments));
    let think = async move {
        sleep(10 * MOMENT).await;
        std::fs::write(path, "mine").unwrap();
        sleep(MOMENT).await;
        futures::stream::iter([Ok(Chunk::Call(call)), Ok(Chunk::Stop(Stop::EndTurn))])
    };
    harness.model.stream(futures::stream::once(think).flatten().boxed());
}

async fn until_it_exists(path: PathBuf) {
    while !path.exists() {
        sleep(Duration::from_millis(2)).await;
    }
    sleep(MOMENT).await;
}

#[tokio::test]
async fn undo_goes_back_a_turn_at_a_time_and_redo_returns() {
    let harness = rows().boot().await;
    let session = &harness.session;
    bash(&harness, "printf a1 > a; rm b").await;
    chat(&harness, "only talk").await;
    turn(&harness, "Write", json!({ "file_path": "b", "content": "b2" })).await;
    slash(session, "/status").await;
    let whole = session.state(|state| state.conversation.messages());

    assert_eq!(slash(session, "/undo").await, "Undid the turn “go”.\n\nRemoved:\n- `b`");
    assert_eq!(slash(session, "/undo").await, "Undid the turn “only talk”. No file was changed.");
    assert_eq!(both(&harness), ["a1", "gone"]);
    assert_eq!(slash(session, "/undo").await, "Undid the turn “go”.\n\nRestored:\n- `a`\n- `b`");
    assert_eq!(slash(session, "/undo").await, "There is nothing to undo.");
    assert_eq!(both(&harness), ["a0", "b0"]);
    assert!(session.state(|state| state.conversation.messages().is_empty()));

    for expected in [["a1", "gone"], ["a1", "gone"], ["a1", "b2"]] {
        slash(session, "/redo").await;
        assert_eq!(both(&harness), expected);
    }
    assert_eq!(slash(session, "/redo").await, "There is nothing to redo.");
    assert_eq!(session.state(|state| state.conversation.messages()), whole);
    slash(session, "/undo").await;
    assert_eq!(both(&harness), ["a1", "gone"]);
}

#[tokio::test]
async fn a_new_turn_ends_the_chance_to_redo() {
    let harness = rows().boot().await;
    bash(&harness, "printf a1 > a").await;
    slash(&harness.session, "/undo").await;
    chat(&harness, "instead").await;
    assert_eq!(told(&harness), "instead");
    assert_eq!(slash(&harness.session, "/redo").await, "There is nothing to redo.");
}

#[tokio::test]
async fn later_changes_by_the_user_are_named_and_kept() {
    let harness = rows().file("c", "c0").file("d", "d0").boot().await;
    bash(&harness, "printf a1 > a; printf b1 > b; rm c; printf d1 > d; mkdir new; touch new/ours new/kept").await;
    std::fs::remove_file(harness.project().join("b")).unwrap();
    for name in ["a", "c", "new/kept", "new/theirs"] {
        harness.write(name, "me");
    }
    let report = slash(&harness.session, "/undo").await;
    assert!(report.ends_with("changed since:\n- `a`\n- `b`\n- `c`\n- `new/kept`"), "{report}");
    let now = ["a", "b", "c", "d", "new/ours", "new/kept", "new/theirs"].map(|name| read(&harness, name));
    assert_eq!(now.map(Option::unwrap_or_default), ["me", "", "me", "d0", "", "me", "me"]);

    harness.write("d", "me");
    assert!(slash(&harness.session, "/redo").await.contains("- `d`"));
    assert_eq!(read(&harness, "d").unwrap(), "me");
}

#[tokio::test]
async fn an_edit_by_the_user_during_the_turn_is_named_and_kept() {
    let harness = rows().boot().await;
    call_while_the_user_writes(&harness, "b", "Bash", json!({ "command": "printf a1 > a" }));
    call_while_the_user_writes(&harness, "c", "Read", json!({ "file_path": "c" }));
    harness.model.call("Edit", json!({ "file_path": "c", "old_string": "mine", "new_string": "mine, ours" }));
    chat(&harness, "go").await;
    let report = slash(&harness.session, "/undo").await;
    assert!(report.contains("may have changed them:\n- `b`\n- `c`\n\n"), "{report}");
    assert_eq!(both(&harness), ["a0", "mine"]);
    assert_eq!(read(&harness, "c").unwrap(), "mine, ours");

    slash(&harness.session, "/redo").await;
    slash(&harness.session, "/undo all").await;
    assert_eq!((both(&harness), read(&harness, "c")), (["a0", "b0"].map(String::from), None));
    slash(&harness.session, "/redo").await;
    assert_eq!(both(&harness), ["a1", "mine"]);
}

#[tokio::test]
async fn the_changes_of_subagents_and_hooks_are_the_turns() {
    let hooks = json!({ "turn_end": [{ "run": "sleep 0.1; printf b1 > b" }] });
    let harness = rows().row("Terret::Project::Hooks", hooks).boot().await;
    harness.model.call("Task", json!({ "description": "Edit", "prompt": "Edit a" }));
    harness.model.call("Bash", json!({ "command": "printf a1 > a" })).say("Edited.");
    chat(&harness, "go").await;
    assert_eq!(both(&harness), ["a1", "b1"]);
    slash(&harness.session, "/undo").await;
    assert_eq!(both(&harness), ["a0", "b0"]);
}

#[tokio::test]
async fn a_fork_or_a_reopened_session_can_undo_and_redo() {
    let harness = rows().boot().await;
    bash(&harness, "printf a1 > a").await;
    let sessions = harness.ctx().get::<Sessions>().unwrap();
    let fork = sessions.fork(&harness.session, SessionInfo::new(harness.project())).await.unwrap();
    slash(&fork, "/undo").await;
    assert_eq!(both(&harness), ["a0", "b0"]);
    sessions.close(fork.id()).await;
    slash(&sessions.open(fork.id()).await.unwrap(), "/redo").await;
    assert_eq!(both(&harness), ["a1", "b0"]);
}

#[tokio::test]
async fn two_sessions_in_one_folder_each_undo_their_own() {
    let harness = rows().boot().await;
    let other = harness.ctx().get::<Sessions>().unwrap().create(SessionInfo::new(harness.project())).await.unwrap();
    bash(&harness, "printf a1 > a").await;
    harness.model.call("Bash", json!({ "command": "printf b1 > b" })).say("Done.");
    other.prompt(vec![Content::text("go")], CancellationToken::new()).await.unwrap();
    slash(&harness.session, "/undo").await;
    assert_eq!(both(&harness), ["a0", "b1"]);
    slash(&other, "/undo").await;
    assert_eq!(both(&harness), ["a0", "b0"]);
}

#[tokio::test]
async fn a_cancelled_turn_can_be_undone() {
    let harness = rows().boot().await;
    harness.model.call("Bash", json!({ "command": "printf a1 > a; touch began; sleep 100" }));
    let cancel = CancellationToken::new();
    let running = harness.session.start(vec![Content::text("go")], cancel.clone());
    until_it_exists(harness.project().join("began")).await;
    cancel.cancel();
    assert_eq!(running.finish().await.unwrap(), Stop::Cancelled);
    slash(&harness.session, "/undo").await;
    assert_eq!((both(&harness), read(&harness, "began")), (["a0", "b0"].map(String::from), None));
}

#[tokio::test]
async fn after_a_crash_only_what_is_surely_the_turns_is_taken_back() {
    let harness = rows().boot().await;
    harness.model.call("Bash", json!({ "command": "printf a1 > a" }));
    harness.model.call("Bash", json!({ "command": "rm b; touch ../began; sleep 100" }));
    tokio::select! {
        _ = harness.prompt("go") => unreachable!("the command never ends"),
        () = until_it_exists(harness.outside().join("began")) => {}
    }
    harness.write("mine", "written after the crash");
    sleep(MOMENT).await;
    assert!(slash(&harness.session, "/undo").await.contains("may have changed them:\n- `mine`\n\n"));
    assert_eq!(both(&harness), ["a0", "b0"]);
    slash(&harness.session, "/redo").await;
    assert_eq!(both(&harness), ["a1", "gone"]);
    assert!(read(&harness, "mine").is_some());
}

#[tokio::test]
async fn diff_shows_the_net_change() {
    let harness = rows().boot().await;
    assert_eq!(slash(&harness.session, "/diff").await, "No file has changed during this session.");
    bash(&harness, "printf 'a1\\n' > a; printf '\\0' > binary").await;
    bash(&harness, "printf '```\\n' > a; chmod +x b").await;
    let expected = "````diff\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a0\n\\ No newline at end of file\n+```\n````\n\n\
        Changed, and not shown (2):\n- `b` (its mode)\n- `binary` (not UTF-8 text)";
    assert_eq!(slash(&harness.session, "/diff").await, expected);
}
