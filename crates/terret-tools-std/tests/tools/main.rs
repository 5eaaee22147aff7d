//! The standard tools, through the real pipeline, file service, redactor and processes.
#![allow(clippy::unwrap_used)]

mod background;
mod bash;
mod edit;
mod read;
mod roster;
mod search;
mod task;
mod web;

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use terret_core::testing::{Builder, Harness};
use {terret_base as _, terret_sandbox as _, terret_tools_std as _};

const SECRET: &str = "canary-7c1e5b90d3f2a846";

fn rows() -> Builder {
    let base = Harness::builder()
        .row("Terret::Redactor", json!({"secrets": [SECRET]}))
        .row("Terret::Workspace", json!({"roots": "."}))
        .row("Terret::Fs::Local", json!({}))
        .row("Terret::Exec::SandboxNone", json!({}));
    let tools = ["Files", "Search", "Bash", "Jobs", "Terminals", "Todo", "Ask"];
    tools.iter().fold(base, |builder, name| builder.row(&format!("Terret::Std::{name}"), json!({})))
}

async fn boot() -> Harness {
    rows().boot().await
}

/// The text of a call that must succeed.
async fn ok(harness: &Harness, tool: &str, arguments: Value) -> String {
    let output = harness.call(tool, arguments).await;
    assert!(!output.failed, "{tool} failed: {}", output.text());
    output.text()
}

/// The text of a call that must fail.
async fn fails(harness: &Harness, tool: &str, arguments: Value) -> String {
    let output = harness.call(tool, arguments).await;
    assert!(output.failed, "{tool} succeeded: {}", output.text());
    output.text()
}

#[track_caller]
fn assert_has(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "no {part:?} in {:?}", terret_core::text::clip(text, 2000));
}

#[track_caller]
fn assert_no_part_of_the_secret(text: &str) {
    assert!(!text.contains("canary") && !text.contains("f2a846"), "{}", terret_core::text::clip(text, 2000));
}

/// The path of the full copy that a long result names.
fn saved_path(text: &str) -> &str {
    text.split_whitespace().find(|word| word.starts_with("/terret/output/")).unwrap()
}

async fn until(what: &str, mut ready: impl FnMut() -> bool) {
    let wait = async {
        while !ready() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.unwrap_or_else(|_| panic!("never: {what}"));
}

/// The process id that a command writes to this file.
async fn pid_in(file: &Path) -> String {
    let read = || std::fs::read_to_string(file).unwrap_or_default();
    until("the id is written", || read().ends_with('\n')).await;
    read().trim().into()
}

async fn until_dead(pid: &str) {
    let mut probe = std::process::Command::new("bash");
    probe.args(["-c", "kill -0 $0", pid]);
    until("the process is gone", || !probe.output().unwrap().status.success()).await;
}
