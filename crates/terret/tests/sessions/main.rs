//! Stored sessions through the real binary: `trt sessions`, crashes, and nodes that share Postgres.
#![allow(clippy::unwrap_used)]

mod commands;
mod crashes;
#[cfg(all(feature = "postgres", feature = "serve"))]
mod fleet;
mod page;

use serde_json::{Value, json};
use terret_testkit::{Reply, World, wait_for};

/// A log whose texts try to be more than text.
const HOSTILE: &str = include_str!("hostile.jsonl");

fn world() -> World {
    let mut world = World::new(env!("CARGO_BIN_EXE_trt"));
    world.env.insert("TZ".into(), "UTC".into());
    world
}

/// A world that has imported `HOSTILE`, as the session `hostile`.
fn hostile_world() -> World {
    let world = world();
    world.write("hostile.jsonl", HOSTILE);
    assert_eq!(sessions(&world, &["import", "hostile.jsonl"]), "hostile\n");
    world
}

/// The stdout of a command that must succeed.
#[track_caller]
fn succeed(world: &World, args: &[&str]) -> String {
    let output = world.run(args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn sessions(world: &World, args: &[&str]) -> String {
    succeed(world, &[&["sessions"], args].concat())
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The session's records, which must be numbered without a gap.
fn log(world: &World, session: &str) -> Vec<Value> {
    let records = json_lines(&sessions(world, &["export", session])).split_off(1);
    assert!(records.iter().zip(1..).all(|(record, seq)| record["seq"] == seq));
    records
}

fn bash(command: &str) -> Reply {
    Reply::call("Bash", json!({"command": command}))
}

/// The text of a file in the project, or nothing if it is not there.
fn read(world: &World, path: &str) -> String {
    std::fs::read_to_string(world.project.join(path)).unwrap_or_default()
}
