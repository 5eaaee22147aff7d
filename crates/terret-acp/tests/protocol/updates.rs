//! What the user sees.

use serde_json::{Value, json};
use terret_core::log::{Event, Level, Stop, ToolCall, Usage};
use terret_core::model::Chunk;
use terret_core::testing::Harness;

use crate::client::Client;
use crate::sessions::open_session;
use crate::{bash, rows};

fn kinds(updates: &[Value]) -> Vec<&str> {
    updates.iter().map(|update| update["sessionUpdate"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_replay_is_what_was_shown_live() {
    let harness = rows().file("a.txt", "old\n").boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    let call = |tool: &str, arguments| Chunk::Call(ToolCall::new(tool, arguments));
    harness.model.reply([
        Chunk::Thought("Look first.".into()),
        Chunk::Text("Editing.".into()),
        call("Read", json!({"file_path": "a.txt"})),
        call("Edit", json!({"file_path": "a.txt", "old_string": "old", "new_string": "new"})),
        call("TodoWrite", json!({"todos": [{"content": "Test", "status": "in_progress"}]})),
        call("Missing", json!({})),
        Chunk::Usage(Usage { input: 90, output: 10, cost: Some(0.25), ..Usage::default() }),
        Chunk::Stop(Stop::EndTurn),
    ]);
    let usage = Usage { input: 140, output: 10, cost: Some(0.5), ..Usage::default() };
    harness.model.reply([Chunk::Text("Done.".into()), Chunk::Usage(usage), Chunk::Stop(Stop::EndTurn)]);
    client.prompt(&session, "go").await.unwrap();
    let mut live = client.all_updates();
    live.retain(|update| update["sessionUpdate"] != "available_commands_update");

    client.frames.clear();
    client.load(&session).await.unwrap();
    let replay = client.all_updates();
    assert_eq!(replay[1..], live);
    let transcript: Vec<_> = replay.iter().map(Value::to_string).collect();
    let transcript = transcript.join("\n").replace(harness.project().to_str().unwrap(), "/project");
    let hidden = vec![("call_[0-9a-f]{16}", "[call]"), ("no tool named `Missing`[^\"]*", "[...]")];
    insta::with_settings!({filters => hidden}, { insta::assert_snapshot!(transcript) });
}

#[tokio::test]
async fn a_replay_merges_the_deltas_of_one_message_and_no_others() {
    let harness = rows().boot().await;
    for words in [["a", "b"], ["c", "d"]] {
        let deltas = words.map(|text| Event::Text { text: text.into() });
        let step = [Event::StepStarted { model: "test/test".into() }].into_iter().chain(deltas);
        harness.session.append(step.chain([Event::StepEnded { stop: Stop::EndTurn }])).await.unwrap();
    }
    let mut client = Client::connect(&harness, json!({})).await;
    client.load(&harness.session.id().0).await.unwrap();
    let chunks = client.all_updates().into_iter().map(|chunk| json!([chunk["messageId"], chunk["content"]["text"]]));
    assert_eq!(Value::from_iter(chunks), json!([["1", "ab"], ["5", "cd"]]));
}

/// A command that prints, waits until the test has seen that, and prints again.
async fn run_in_two_halves(harness: &Harness, capabilities: Value) -> Client {
    let (mut client, session) = Client::open(harness, capabilities).await;
    harness
        .model
        .call("Bash", bash("echo ear''ly; until [ -e seen ]; do sleep 0.01; done; echo late; exit 3"))
        .say("done");
    let prompt = client.begin_prompt(&session, "go").await;
    client.until(|frame| frame.to_string().contains("early")).await;
    harness.write("seen", "");
    client.stop_reason(&prompt).await;
    client
}

#[tokio::test]
async fn command_output_is_live_in_a_terminal_and_whole_in_replay() {
    let harness = rows().boot().await;
    let mut client = run_in_two_halves(&harness, json!({"_meta": {"terminal_output": true}})).await;
    let session = client.received("session/update")[0]["sessionId"].as_str().unwrap().to_owned();
    for _ in ["live", "replayed"] {
        let (opened, updates) = (&client.updates("tool_call")[0], client.updates("tool_call_update"));
        assert_eq!(opened["content"][0]["terminalId"], opened["_meta"]["terminal_info"]["terminal_id"]);
        let shown: String = updates.iter().filter_map(|it| it["_meta"]["terminal_output"]["data"].as_str()).collect();
        assert!(shown.starts_with("early\nlate\n") && shown.matches("early").count() == 1, "{shown}");
        let last = updates.last().unwrap();
        assert_eq!((&last["status"], &last["_meta"]["terminal_exit"]["exit_code"]), (&json!("failed"), &json!(3)));
        client.frames.clear();
        client.load(&session).await.unwrap();
    }
}

#[tokio::test]
async fn without_a_terminal_it_is_live_as_fenced_text() {
    let client = run_in_two_halves(&rows().boot().await, json!({})).await;
    assert_eq!(client.updates("tool_call_update")[1]["content"][0]["content"]["text"], "```\nearly\n```");
    assert!(!client.wire().contains("terminal_"));
}

#[tokio::test]
async fn notices_and_compaction_go_to_clients_that_have_them_and_never_as_the_models_words() {
    for (capabilities, expected) in [
        (json!({"session": {"notices": {}, "compaction": {}}}), &["notice", "notice", "compaction_update"][..]),
        (json!({}), &["tool_call"]),
    ] {
        let harness = rows().boot().await;
        let (mut client, session) = Client::open(&harness, capabilities).await;
        let events = [
            Event::notice(Level::Info, "Retrying."),
            Event::notice(Level::Warning, "The budget is spent."),
            Event::Compacted { summary: "So far.".into(), keep_from: 1 },
            Event::Title { title: "The end".into() },
        ];
        open_session(&harness, &session).unwrap().append(events).await.unwrap();
        client.until_update("session_info_update").await;
        let updates = client.all_updates();
        assert_eq!(kinds(&updates), [&["available_commands_update"], expected, &["session_info_update"]].concat());
        assert!(client.wire().contains("The budget is spent."));
    }
}

#[tokio::test]
async fn commands_are_listed_after_the_answer_and_again_at_the_first_prompt() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    assert_eq!(client.until_update("available_commands_update").await["availableCommands"][0]["name"], "status");
    for _ in 0..2 {
        client.prompt(&session, "/status").await.unwrap();
    }
    assert!(client.updates("available_commands_update").len() == 2 && client.said().contains(&session));
    client.load(&session).await.unwrap();
    assert_eq!(client.text("user_message_chunk"), "/status/status");
}

/// Has a subagent write a file, with approval. Gives the client and the root session.
async fn delegate(capabilities: Value) -> (Client, String) {
    let harness = rows().row("Terret::Approvals", json!({})).boot().await;
    let (mut client, session) = Client::open(&harness, capabilities).await;
    client.choose("allow_once");
    harness.model.call("Task", json!({"description": "Make it", "prompt": "make the file"}));
    harness.model.call("Write", json!({"file_path": "made", "content": "x"})).say("the report").say("all done");
    client.prompt(&session, "go").await.unwrap();
    assert!(harness.project().join("made").exists());
    (client, session)
}

#[tokio::test]
async fn a_subagents_calls_and_questions_come_through_the_root_session() {
    let (mut client, session) = delegate(json!({})).await;
    assert!(client.frames.iter().filter_map(|frame| frame["params"].get("sessionId")).all(|id| *id == session));
    assert_eq!(client.received("session/request_permission").len(), 1);
    for _ in ["live", "replayed"] {
        let ended = client.updates("tool_call_update").into_iter().filter(|it| it["status"] == "completed");
        let opened = client.updates("tool_call").into_iter().rev();
        assert!(ended.map(|it| it["toolCallId"].clone()).eq(opened.map(|it| it["toolCallId"].clone())));
        assert_eq!((client.updates("tool_call").len(), client.said()), (2, "all done".into()));
        client.frames.clear();
        client.load(&session).await.unwrap();
    }
}

#[tokio::test]
async fn a_cancel_leaves_no_card_of_a_subagents_open() {
    let harness = rows().boot().await;
    let (mut client, session) = Client::open(&harness, json!({})).await;
    harness
        .model
        .call("Task", json!({"description": "Wait", "prompt": "wait"}))
        .call("Bash", bash("echo be''gan; sleep 600"));
    let prompt = client.begin_prompt(&session, "go").await;
    client.until(|frame| frame.to_string().contains("began")).await;
    client.cancel(&session).await;
    client.stop_reason(&prompt).await;
    assert_eq!(client.updates("tool_call_update").iter().filter(|update| update["status"] == "failed").count(), 2);
}

#[tokio::test]
async fn a_client_that_follows_subagents_gets_the_childs_own_session() {
    let (client, session) = delegate(json!({"subagents": {}})).await;
    let announced = client.updates("subagent_update");
    assert_eq!(Value::from_iter(announced.iter().map(|it| it["state"]["state"].clone())), json!(["running", "idle"]));
    let child = &announced[0]["sessionId"];
    assert_eq!(client.received("session/request_permission")[0]["sessionId"], *child);
    let chunks = client
        .received("session/update")
        .into_iter()
        .filter(|it| it["update"]["sessionUpdate"] == "agent_message_chunk");
    let speakers = Value::from_iter(chunks.map(|it| json!([it["sessionId"], it["update"]["content"]["text"]])));
    assert_eq!(speakers, json!([[child, "the report"], [session, "all done"]]));
}
