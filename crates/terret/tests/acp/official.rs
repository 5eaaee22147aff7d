//! The protocol's official clients, driving the real binary.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use terret_testkit::{Reply, World};

use crate::world;

const OVER_STDIO: &[&str] = &[env!("CARGO_BIN_EXE_trt"), "acp"];

fn installed() -> PathBuf {
    std::env::var_os("TERRET_TEST_ACP_CLIENTS").expect("run .ci/setup/acp-clients").into()
}

fn typescript() -> Command {
    let mut node = Command::new("node");
    node.arg(installed().join("client.mjs"));
    node
}

fn python() -> Command {
    let mut python = Command::new(installed().join("python/bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/acp/clients/client.py"));
    python
}

/// The turn's updates as the client parsed them, and then its answer.
fn turn(mut client: Command, world: &World, prompt: &str, agent: &[&str]) -> Vec<Value> {
    let output =
        client.arg(prompt).args(agent).current_dir(&world.project).env_clear().envs(&world.env).output().unwrap();
    // Both clients report a frame that they cannot parse on stderr, and carry on.
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn said(updates: &[Value]) -> Vec<&str> {
    let chunks = updates.iter().filter(|update| update["sessionUpdate"] == "agent_message_chunk");
    chunks.map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
}

fn works_with_tools(client: Command, world: &World, agent: &[&str]) {
    world.patch(&["{id: approvals, config: {mode: ask}}"]);
    world.model.say(Reply::calls([
        ("TodoWrite", json!({"todos": [{"content": "Greet", "status": "in_progress"}]})),
        ("Write", json!({"file_path": "greeting", "content": "hello\n"})),
        ("Bash", json!({"command": "cat greeting"})),
    ]));
    let updates = turn(client, world, "go", agent);
    assert_eq!(updates.iter().filter(|update| update["status"] == "completed").count(), 3);
    assert!(updates.iter().any(|update| update["content"][0]["type"] == "diff"));
    assert!(updates.iter().any(|update| update["stopReason"] == "end_turn") && said(&updates).concat() == "done");
    assert_eq!(world.model.last().results()[2].trim(), "hello");
}

#[test]
#[ignore = "needs .ci/setup/acp-clients"]
fn the_typescript_client_completes_a_turn_with_tools() {
    works_with_tools(typescript(), &world(), OVER_STDIO);
}

#[test]
#[ignore = "needs .ci/setup/acp-clients"]
fn the_python_client_completes_a_turn_with_tools() {
    works_with_tools(python(), &world(), OVER_STDIO);
}

#[cfg(feature = "serve")]
#[test]
#[ignore = "needs .ci/setup/acp-clients"]
fn the_typescript_client_does_the_same_over_websocket() {
    let mut world = world();
    let serving = crate::Serving::start(&mut world);
    works_with_tools(typescript(), &world, &[&serving.url]);
}

#[test]
#[ignore = "needs .ci/setup/acp-clients, and .ci/setup/llama"]
fn both_clients_stream_a_turn_from_a_real_model() {
    let mut world = world();
    world.env.insert("TERRET_BASE_URL".into(), std::env::var("TERRET_TEST_LLAMA_URL").unwrap());
    // A tiny model on a CPU is slow to read a long prompt, and may never stop.
    let patch = "settings: {providers: {openai_compat: {models: {mock-model: {max_output: 16}}}}}\n\
                 rows: [{id: allow_list, config: {patterns: []}}, {id: titles, disabled: true}]";
    world.write(world.home.join(".terret/patch.yml"), patch);
    for client in [typescript(), python()] {
        let updates = turn(client, &world, "Say hello in one short sentence.", OVER_STDIO);
        assert!(
            said(&updates).len() > 1 && updates.iter().any(|update| update["stopReason"].is_string()),
            "{updates:?}"
        );
    }
}
