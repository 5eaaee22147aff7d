//! Compaction and undo through the real binary.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use terret_testkit::{Reply, World};

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_trt"))
}

/// Runs one turn in a process of its own, and gives what the user was told.
fn reopen_and_prompt(world: &World, session: &str, prompt: &str) -> String {
    let editor = world.editor(&[], json!({}));
    editor.load(session).unwrap();
    editor.take_frames();
    assert_eq!(editor.prompt(session, prompt).unwrap(), "end_turn");
    editor.said()
}

#[test]
fn another_process_can_undo_and_redo() {
    let world = world();
    let file = world.write("file", "before");
    world.patch(&["{id: sandbox, plugin: 'Terret::Exec::SandboxNone', config: {}}", "{id: approvals, disabled: true}"]);
    world.model.say(Reply::call("Bash", json!({ "command": "printf after > file" })));
    let editor = world.editor(&[], json!({}));
    let session = editor.new_session();
    editor.prompt(&session, "THE PROMPT").unwrap();
    editor.kill();

    for (command, content) in [("/undo", "before"), ("/redo", "after"), ("/undo", "before")] {
        assert!(reopen_and_prompt(&world, &session, command).contains("Restored:\n- `file`"));
        assert_eq!(std::fs::read_to_string(&file).unwrap(), content);
    }
    reopen_and_prompt(&world, &session, "something else");
    assert!(!world.model.last().json().to_string().contains("THE PROMPT"));
}

#[test]
fn a_window_learnt_from_an_overflow_outlives_the_process() {
    let world = world();
    world.model.otherwise(|request| match request.json().to_string().len() {
        ..80_000 => Reply::text(["word ".repeat(2000)]),
        _ => Reply::error(400, "This model's maximum context length is 20000 tokens."),
    });
    let session = world.editor(&[], json!({})).new_session();
    for _ in 0..20 {
        reopen_and_prompt(&world, &session, "more");
    }
    let refused = world.model.requests().iter().filter(|request| request.json().to_string().len() >= 80_000).count();
    assert_eq!(refused, 1);
}

#[test]
#[ignore = "needs a llama.cpp server with a window of 8,192 tokens, at TERRET_TEST_LLAMA_URL"]
fn a_session_outgrows_a_real_window_and_goes_on() {
    let mut world = world();
    // The profile overstates the window, so that the server's own error has to correct it.
    let settings = "{providers: {openai_compat: {models: {'*': {window: 128000, max_output: 32}}}}}";
    let rows = "[{id: titles, disabled: true}, {id: loop, config: {max_steps: 2}}]";
    world.write(world.home.join(".terret/patch.yml"), format!("settings: {settings}\nrows: {rows}\n"));

    // The scripted model makes the history, as a real one would take minutes to read it.
    let editor = world.editor(&[], json!({}));
    let session = editor.new_session();
    for shelf in 0..6 {
        let notes = format!("Shelf {shelf} holds the green books, and the red ones are on the table. ").repeat(90);
        editor.prompt(&session, &notes).unwrap();
    }
    editor.close();

    world.env.insert("TERRET_BASE_URL".into(), std::env::var("TERRET_TEST_LLAMA_URL").unwrap());
    let output = world.run(&["run", "--json", "--continue", "Say OK."]);
    let events: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
    let count = |key: &str, value: &str| events.iter().filter(|event| event[key] == value).count();
    let ended = events.last().unwrap();
    assert!(ended["type"] == "turn_ended" && ended["stop"] != "failed", "{ended}");
    assert_eq!(count("value", "8192"), 1, "the window is learnt");
    assert_eq!(count("type", "compacted"), 1);
    assert_eq!(count("role", "compactor"), 1, "the summariser's request fits");
}
