//! `trt run`, as a script sees it.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use terret_testkit::{Reply, World, wait_for};

use crate::{Ended, exits, world};

fn start(world: &World, args: &[&str]) -> Child {
    world.command(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn piping(input: &[u8], world: &World, args: &[&str]) -> Ended {
    let mut child = start(world, args);
    let _ = child.stdin.take().unwrap().write_all(input);
    child.wait_with_output().unwrap().into()
}

fn events(ended: &Ended) -> Vec<Value> {
    ended.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn stdout_has_only_the_final_message() {
    let world = world();
    world.patch(&["{id: titles, disabled: true}"]);
    let mut first = Reply::call("Write", json!({ "file_path": "made.txt", "content": "made\n" }));
    first.chunks.insert(0, Reply::text(["First\u{1b}[2J, a file."]).chunks.remove(0));
    let mut failed = Reply::text(["A false start"]).cut();
    failed.chunks.truncate(1);
    world.model.say(first).say(failed).say(Reply::text(["All ", "done."]));

    let ended = exits(0, &world, &["run", "make", "it"]);
    assert_eq!(ended.stdout, "All done.\n");
    assert!(world.project.join("made.txt").exists() && world.model.last().body.contains("make it"));
    for shown in ["First\\u{1b}[2J, a file.\n", "made.txt\n  +1 -0\n", "200 tokens in, 20 out, cost unknown\n"] {
        assert!(ended.stderr.contains(shown), "{shown}: {}", ended.stderr);
    }
}

#[test]
fn a_turn_that_does_not_complete_exits_1() {
    let world = world();
    world.model.say(Reply::error(400, "no such model"));
    let ended = exits(1, &world, &["run", "go"]);
    assert!(ended.stdout.is_empty() && ended.stderr.contains("no such model"), "{ended:?}");

    world.model.otherwise(|_| Reply::deltas([json!({ "content": "Half" })], "length"));
    let ended = exits(1, &world, &["run", "go"]);
    assert!(ended.stdout.starts_with("Half") && ended.stderr.contains("output limit"), "{ended:?}");
}

#[test]
fn json_gives_the_log_and_a_session_can_go_on() {
    let world = world();
    let first = events(&exits(0, &world, &["run", "--json", "remember the reins"]));
    assert!(first.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert!(first.iter().any(|event| event["type"] == "turn_ended" && event["stop"] == "end_turn"));

    exits(0, &world, &["run", "another matter"]);
    exits(0, &world, &["run", "--continue", "and then?"]);
    assert!(world.model.last().body.contains("another matter") && !world.model.last().body.contains("the reins"));
    exits(0, &world, &["run", "--resume", first[0]["session_id"].as_str().unwrap(), "and then?"]);
    assert!(world.model.last().body.contains("the reins"));
}

#[test]
fn a_failed_turn_goes_on_with_no_new_task() {
    let world = world();
    world.model.say(Reply::error(400, "not now"));
    exits(1, &world, &["run", "go"]);
    assert_eq!(exits(0, &world, &["run", "--continue"]).stdout, "done\n");
    exits(2, &world, &["run", "--continue"]);
}

#[test]
fn the_model_flag_wins_over_a_sessions_own_choice() {
    let world = world();
    let editor = world.editor(&[], json!({}));
    let session = editor.new_session();
    editor
        .call("session/set_config_option", json!({ "sessionId": session, "configId": "model", "value": "own" }))
        .unwrap();
    editor.close();

    exits(0, &world, &["run", "--resume", &session, "go"]);
    assert_eq!(world.model.last().json()["model"], "own");
    exits(0, &world, &["run", "--resume", &session, "--model", "openai_compat/flag", "go"]);
    assert_eq!(world.model.last().json()["model"], "flag");
}

#[test]
fn stdin_is_the_task_or_is_added_to_it() {
    let world = world();
    assert_eq!(piping("\u{feff}from a pipe\r\n".as_bytes(), &world, &["run"]).code, Some(0));
    assert!(world.model.last().body.contains("\"from a pipe"));
    assert_eq!(piping(b"line 7 failed", &world, &["run", "explain this"]).code, Some(0));
    assert!(world.model.last().body.contains("explain this") && world.model.last().body.contains("line 7 failed"));
    assert!(piping(&vec![b'x'; 9 << 20], &world, &["run", "go"]).stderr.contains("over 8 MiB"));
}

#[test]
fn a_silent_stdin_does_not_hang_a_run_that_has_its_task() {
    let world = world();
    let mut child = start(&world, &["run", "go"]);
    let _open = child.stdin.take();
    let ended = Ended::from(child.wait_with_output().unwrap());
    assert!(ended.stdout == "done\n" && ended.stderr.contains("stdin is open but silent"), "{ended:?}");
}

#[test]
fn a_closed_stdout_is_an_error_and_no_panic() {
    let world = world();
    for (args, code) in [(&["run", "go"][..], 1), (&["run", "--json", "go"], 1), (&["dump-config"], 0)] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = Ended::from(world.command(args).stdout(closed).output().unwrap());
        assert!(ended.code == Some(code) && !ended.stderr.contains("panicked"), "{ended:?}");
    }
}

#[test]
fn a_signal_cancels_the_turn_and_the_log_says_so() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let world = world();
        world.model.say(Reply::text(vec!["slow "; 10_000]).paced(Duration::from_millis(20)));
        let mut child = start(&world, &["run", "--json", "go"]);
        child.stdin.take();
        wait_for("the request", || !world.model.requests().is_empty());
        kill_process(Pid::from_child(&child), signal).unwrap();
        let ended = Ended::from(child.wait_with_output().unwrap());
        assert_eq!(ended.code, Some(code));
        assert!(events(&ended).iter().any(|event| event["type"] == "turn_ended" && event["stop"] == "cancelled"));
    }
}

#[test]
fn with_no_terminal_an_ask_is_a_denial_that_says_why() {
    let world = world();
    world.model.say(Reply::call("Write", json!({ "file_path": "made.txt", "content": "" })));
    let ended = exits(0, &world, &["run", "--mode", "ask", "go"]);
    assert!(ended.stderr.contains("nobody is here") && !world.project.join("made.txt").exists(), "{ended:?}");
}

#[test]
fn the_workspace_flag_moves_the_work() {
    let world = world();
    world.model.say(Reply::call("Write", json!({ "file_path": "made.txt", "content": "" })));
    exits(0, &world, &["run", "--workspace", "../outside", "go"]);
    assert!(world.outside.join("made.txt").exists() && !world.project.join("made.txt").exists());
}

#[test]
fn the_demo_needs_no_key_and_leaves_nothing_behind() {
    let mut world = world();
    world.env.retain(|name, _| !name.starts_with("TERRET_"));
    let ended = exits(0, &world, &["run", "--profile", "demo"]);
    for shown in ["The model is scripted", "3 passed, 1 failed", "4 passed, 0 failed"] {
        assert!(ended.stderr.contains(shown), "{shown}: {}", ended.stderr);
    }
    let folder = ended.stderr.lines().find_map(|line| line.strip_prefix("Working in ")).unwrap();
    assert!(!std::path::Path::new(folder).exists() && world.project.read_dir().unwrap().next().is_none());
}
