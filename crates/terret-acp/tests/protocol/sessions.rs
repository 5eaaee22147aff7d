//! A session's life, and what an editor says when it opens one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use terret_core::Session;
use terret_core::kernel::{BoxError, Profile, Runtime};
use terret_core::log::SessionId;
use terret_core::model::BaseUrlAllowed;
use terret_core::seam::{Server, ToolServers};
use terret_core::session::Sessions;
use terret_core::testing::Harness;

use crate::client::Client;
use crate::{ON_THE_HOST, agent, held_reply, last_request, last_result, rows};

pub(crate) fn open_session(harness: &Harness, id: &str) -> Option<Session> {
    harness.ctx().get::<Sessions>().unwrap().find(&SessionId(id.into()))
}

/// Notes each server that it is asked to start.
#[derive(Default)]
pub(crate) struct Started(pub(crate) Mutex<Vec<String>>);

impl Started {
    pub(crate) fn install(harness: &Harness) -> Arc<Self> {
        let started = Arc::<Self>::default();
        harness.ctx().provide::<dyn ToolServers>(started.clone()).unwrap();
        started
    }
}

#[async_trait]
impl ToolServers for Started {
    async fn attach(&self, _: &Session, server: Server) -> Result<(), BoxError> {
        self.0.lock().push(server.name);
        Ok(())
    }
}

pub(crate) fn stdio_server(name: &str) -> Value {
    json!({"name": name, "command": "/bin/true", "args": [], "env": []})
}

#[tokio::test]
async fn the_list_is_paged_and_filtered_by_folder() {
    let harness = rows().boot().await;
    let mut client = Client::connect(&harness, json!({})).await;
    let (folder, mut made) = (harness.project().join("sub"), BTreeSet::new());
    for _ in 0..130 {
        made.insert(client.new_session_with(json!({"cwd": folder})).await);
    }
    let first = client.call("session/list", json!({"cwd": format!("{}/", folder.display())})).await.unwrap();
    let second = client.call("session/list", json!({"cwd": folder, "cursor": first["nextCursor"]})).await.unwrap();
    let listed = [&first, &second].map(|page| page["sessions"].as_array().unwrap());
    assert_eq!((listed.map(Vec::len), second.get("nextCursor")), ([100, 30], None));
    assert_eq!(made, listed.into_iter().flatten().map(|it| it["sessionId"].as_str().unwrap().into()).collect());
    assert_eq!(client.call("session/list", json!({"cursor": "made up"})).await.unwrap_err().0, -32602);
}

#[tokio::test]
async fn a_session_is_renamed_resumed_closed_and_deleted() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    harness.model.say("the answer").say("again");
    client.prompt(&session, "the question").await.unwrap();
    let named = json!({"sessionId": session});
    for _ in 0..2 {
        client.call("session/close", named.clone()).await.unwrap();
    }
    assert!(open_session(&harness, &session).is_none());

    client.frames.clear();
    assert_eq!(
        client.call("session/set_title", json!({"sessionId": session, "title": " "})).await.unwrap_err().0,
        -32602
    );
    client.call("session/set_title", json!({"sessionId": session, "title": " Mine "})).await.unwrap();
    assert_eq!(client.call("session/list", json!({})).await.unwrap()["sessions"][0]["title"], "Mine");
    client.set_up("session/resume", named.clone()).await.unwrap();
    client.prompt(&session, "more").await.unwrap();
    assert_eq!(client.said(), "again");
    assert!(last_request(&harness).contains("the question"));

    for _ in 0..2 {
        client.call("session/delete", named.clone()).await.unwrap();
    }
    assert_eq!(client.load(&session).await.unwrap_err().0, -32002);
}

#[tokio::test]
async fn closing_answers_the_running_prompt_first() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let _reply = held_reply(&harness.model);
    let prompt = client.begin_prompt(&session, "go").await;
    client.call("session/close", json!({"sessionId": session})).await.unwrap();
    assert!(client.frames.iter().any(|frame| frame["id"] == prompt && frame["result"]["stopReason"] == "cancelled"));
}

#[tokio::test]
async fn a_fork_shares_the_past_and_nothing_after() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    harness.model.say("one").say("two").say("three");
    client.prompt(&session, "shared past").await.unwrap();
    let fork = client.set_up("session/fork", json!({"sessionId": session})).await.unwrap();
    client.prompt(&session, "only in the source").await.unwrap();
    client.prompt(fork["sessionId"].as_str().unwrap(), "go").await.unwrap();
    assert!(last_request(&harness).contains("shared past") && !last_request(&harness).contains("only in the source"));
}

#[tokio::test]
async fn a_subagents_session_is_not_the_users() {
    let harness = rows().boot().await;
    let child = harness.ctx().get::<Sessions>().unwrap().create_child(&harness.session).await.unwrap();
    let mut client = Client::connect(&harness, json!({})).await;
    assert_eq!(client.load(&child.id().0).await.unwrap_err().0, -32002);
    assert_eq!(client.prompt(&child.id().0, "go").await.unwrap_err().0, -32002);
    client.call("session/delete", json!({"sessionId": child.id()})).await.unwrap();
    assert!(open_session(&harness, &child.id().0).is_some());
}

#[tokio::test]
async fn folders_count_only_inside_the_workspace_and_the_user_learns_how_to_grant_others() {
    let harness = rows().file("docs/a.md", "").boot().await;
    let mut client = Client::connect(&harness, json!({})).await;
    let (inside, outside) = (harness.project().join("docs"), harness.outside().join("home"));
    let instructions = json!({"mode": "append", "content": [{"type": "text", "text": "Answer in verse."}]});
    let params = json!({"additionalDirectories": [inside, outside], "systemPrompt": instructions});
    let session = client.new_session_with(params).await;
    assert!(client.all_updates().is_empty(), "an editor drops what comes before the answer");
    harness.model.say("hello");
    client.prompt(&session, "go").await.unwrap();

    let system = harness.model.requests()[0].preamble.system.clone();
    assert!(system.contains("Answer in verse.") && system.contains(inside.to_str().unwrap()));
    assert!(!last_request(&harness).contains(outside.to_str().unwrap()));
    let card = client.updates("tool_call")[0].to_string();
    assert!(card.contains("Terret: ") && card.contains("Only the test's project is granted."));
    assert_eq!(client.said(), "hello");

    let replacing = json!({"systemPrompt": {"mode": "override", "content": [{"type": "text", "text": "x"}]}});
    assert_eq!(client.set_up("session/new", replacing).await.unwrap_err().0, -32602);
}

#[tokio::test(start_paused = true)]
async fn the_editors_servers_start_once_and_again_after_an_idle_session_was_closed() {
    let harness = rows().boot().await;
    let started = Started::install(&harness);
    let mut client = Client::connect(&harness, json!({})).await;
    let remote = |kind| json!({"type": kind, "name": "web", "url": "http://127.0.0.1/mcp", "headers": []});
    let refusal = client.set_up("session/new", json!({"mcpServers": [stdio_server("a"), remote("sse")]})).await;
    assert!(refusal.unwrap_err().1.contains("SSE") && started.0.lock().is_empty());

    let servers = json!([stdio_server("local"), remote("http")]);
    let session = client.new_session_with(json!({"mcpServers": servers})).await;
    client.set_up("session/load", json!({"sessionId": session, "mcpServers": servers})).await.unwrap();
    assert_eq!(*started.0.lock(), ["local", "web"]);

    tokio::time::sleep(Duration::from_secs(3 * 60 * 60)).await;
    assert!(open_session(&harness, &session).is_none());
    harness.model.say("back");
    client.prompt(&session, "go").await.unwrap();
    assert_eq!((client.said(), started.0.lock().len()), ("back".into(), 4));
}

#[tokio::test]
async fn options_change_one_session_and_take_effect_before_a_prompt_sent_after_them() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    harness.model.call("Write", json!({"file_path": "made", "content": "x"})).say("done");
    let change = json!({"sessionId": session, "configId": "mode", "value": "read-only"});
    let change = client.begin("session/set_config_option", change).await;
    client.prompt(&session, "go").await.unwrap();
    assert!(last_result(&harness).contains("read-only") && !harness.project().join("made").exists());

    let option = client.answer(&change).await.unwrap()["configOptions"][0].take();
    assert_eq!((&option["category"], &option["currentValue"]), (&json!("mode"), &json!("read-only")));
    assert_eq!(client.updates("current_mode_update")[0]["currentModeId"], "read-only");
    assert_eq!(client.load(&session).await.unwrap()["modes"]["currentModeId"], "read-only");
    assert_eq!(client.set_up("session/new", json!({})).await.unwrap()["modes"]["currentModeId"], "auto");

    let unknown =
        client.call("session/set_config_option", json!({"sessionId": session, "configId": "x", "value": "y"})).await;
    assert!(unknown.is_err_and(|(code, message)| code == -32602 && message.ends_with("it has: mode")));
    assert_eq!(
        client.call("session/set_mode", json!({"sessionId": session, "modeId": "x"})).await.unwrap_err().0,
        -32602
    );
}

struct Edited(Mutex<Option<Arc<Runtime>>>);

#[async_trait]
impl Profile for Edited {
    async fn current(&self) -> Result<Arc<Runtime>, BoxError> {
        Ok(self.0.lock().clone().ok_or("patch.yml is broken")?)
    }
}

#[tokio::test]
async fn an_edited_profile_holds_from_the_next_session_and_running_ones_keep_their_rows() {
    let old = rows().boot().await;
    let new = agent(ON_THE_HOST).row("Terret::ACP::Service", json!({"allow_base_url": true})).boot().await;
    let profile = Arc::new(Edited(Mutex::new(Some(old.runtime.clone()))));
    let mut client = Client::over_stdio(profile.clone(), old.project().into());
    client.initialize(json!({})).await;
    let first = client.new_session().await;

    *profile.0.lock() = None;
    assert_eq!(client.set_up("session/new", json!({})).await.unwrap_err().1, "patch.yml is broken");
    client.call("session/list", json!({})).await.unwrap();

    *profile.0.lock() = Some(new.runtime.clone());
    let second = client.new_session().await;
    old.model.say("old ");
    new.model.say("new");
    client.prompt(&first, "go").await.unwrap();
    client.prompt(&second, "go").await.unwrap();
    assert_eq!(client.said(), "old new");
    let may_move = |harness, id| open_session(harness, id).unwrap().ctx().find::<BaseUrlAllowed>().is_some();
    assert_eq!((may_move(&old, &first), may_move(&new, &second)), (false, true));
}
