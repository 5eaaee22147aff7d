//! The streams and the signals of the process.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use terret_testkit::{Reply, World, wait_for};

use crate::world;

/// Two requests, as a script would send them: without waiting, and with no last newline.
fn requests(world: &World) -> String {
    let request = |id, method, params| json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let hello = request(1, "initialize", json!({"protocolVersion": 1}));
    format!("{hello}\r\n{}", request(2, "session/new", json!({"cwd": world.project, "mcpServers": []})))
}

fn assert_answered(output: &str) {
    let frames: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(frames[0]["result"]["protocolVersion"] == 1 && frames[1]["result"]["sessionId"].is_string(), "{output}");
}

fn terminate(pid: u32) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::TERM).unwrap();
}

#[test]
fn files_carry_the_protocol() {
    let world = world();
    let (input, output) = (world.write("in", requests(&world)), world.project.join("out"));
    let status =
        world.command(&["acp"]).stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap()).status();
    assert!(status.unwrap().success());
    assert_answered(&std::fs::read_to_string(output).unwrap());
}

#[test]
fn one_socket_carries_it_and_is_left_blocking() {
    let (world, (mut ours, theirs)) = (world(), UnixStream::pair().unwrap());
    let end = || OwnedFd::from(theirs.try_clone().unwrap());
    ours.write_all(requests(&world).as_bytes()).and_then(|()| ours.shutdown(Shutdown::Write)).unwrap();
    assert!(world.command(&["acp"]).stdin(end()).stdout(end()).status().unwrap().success());
    assert!(!rustix::fs::fcntl_getfl(&theirs).unwrap().contains(rustix::fs::OFlags::NONBLOCK));
    drop(theirs);
    let mut output = String::new();
    ours.read_to_string(&mut output).unwrap();
    assert_answered(&output);
}

#[cfg(target_os = "linux")]
#[test]
fn the_usual_descriptors_no_longer_lead_to_the_editor() {
    let world = world();
    let editor = world.editor(&[], json!({}));
    let leads_to = |fd| std::fs::read_link(format!("/proc/{}/fd/{fd}", editor.pid())).unwrap();
    assert_eq!((leads_to(0), leads_to(1)), ("/dev/null".into(), leads_to(2)));
}

#[test]
fn sigterm_answers_the_running_prompt_and_another_process_takes_the_session_up() {
    let world = world();
    world.model.say(Reply::call("Bash", json!({"command": "touch began; sleep 600"})));
    let editor = world.editor(&[], json!({}));
    let session = editor.new_session();
    let prompt = editor.begin_prompt(&session, "the first words");
    wait_for("the command", || world.project.join("began").exists());
    let other = world.editor(&[], json!({}));
    assert!(other.prompt(&session, "too soon").unwrap_err().message.contains("another"));

    terminate(editor.pid());
    assert_eq!(prompt.wait().unwrap()["stopReason"], "cancelled");
    editor.close();
    assert_eq!(other.prompt(&session, "go on").unwrap(), "end_turn");
    assert!(world.model.last().body.contains("the first words") && other.close().success());
}

#[test]
fn an_approval_that_a_crash_left_open_is_asked_again_at_the_next_prompt() {
    let world = world();
    world.patch(&["{id: approvals, config: {mode: ask}}"]);
    world.model.say(Reply::call("Bash", json!({"command": "echo once >> count"})));
    let editor = world.editor(&[], json!({}));
    editor.on("session/request_permission", |_| None);
    let session = editor.new_session();
    editor.begin_prompt(&session, "go");
    wait_for("the question", || !editor.received("session/request_permission").is_empty());
    editor.kill();

    let editor = world.editor(&[], json!({}));
    editor.permit("allow_once");
    editor.load(&session).unwrap();
    assert!(editor.updates("tool_call").len() == 1 && editor.updates("tool_call_update").is_empty());
    editor.call("session/prompt", json!({"sessionId": session, "prompt": []})).unwrap();
    assert_eq!(std::fs::read(world.project.join("count")).unwrap(), b"once\n");
}

#[cfg(feature = "serve")]
#[test]
fn a_server_needs_a_token_and_ends_well_on_sigterm() {
    let mut world = world();
    let refused = world.run(&["serve", "--listen", "127.0.0.1:0"]);
    assert!(
        refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains("TERRET_SERVE_TOKEN")
    );
    let mut serving = crate::Serving::start(&mut world);
    terminate(serving.process.id());
    assert!(serving.process.wait().unwrap().success());
}
