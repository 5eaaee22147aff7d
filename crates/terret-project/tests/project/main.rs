//! The project's rows, with the real loop, file service and tools.
#![allow(clippy::unwrap_used)]

mod commands;
mod hooks;
mod instructions;
mod skills;
mod snapshots;
mod undo;

use serde_json::{Value, json};
use terret_core::log::{Content, Event, Message};
use terret_core::testing::{Builder, Harness};
use terret_core::{CancellationToken, Session};
use {terret_base as _, terret_project as _, terret_sandbox as _, terret_tools_std as _};

/// The rows that every test needs, and then `Terret::Project::{plugin}`.
fn with(plugin: &str, config: Value) -> Builder {
    let rows = ["Commands", "Redactor", "Fs::Local", "Exec::SandboxNone", "Std::Files", "Std::Bash", "Std::Task"];
    let builder = Harness::builder().row("Terret::Workspace", json!({ "roots": "." }));
    let builder = rows.iter().fold(builder, |builder, row| builder.row(&format!("Terret::{row}"), json!({})));
    builder.row(&format!("Terret::Project::{plugin}"), config)
}

/// One turn, in which the model makes one call.
async fn turn(harness: &Harness, tool: &str, arguments: Value) {
    harness.model.call(tool, arguments).say("Done.");
    harness.prompt("go").await.unwrap();
}

async fn bash(harness: &Harness, command: &str) {
    turn(harness, "Bash", json!({ "command": command })).await;
}

async fn chat(harness: &Harness, prompt: &str) {
    harness.model.say("Done.");
    harness.prompt(prompt).await.unwrap();
}

/// Runs a slash command, and gives its output.
async fn slash(session: &Session, line: &str) -> String {
    session.prompt(vec![Content::text(line)], CancellationToken::new()).await.unwrap();
    let output = session.records().await.unwrap().into_iter().rev().find_map(|record| match record.event {
        Event::CommandOutput { text } => Some(text),
        _ => None,
    });
    output.unwrap()
}

fn system(harness: &Harness) -> String {
    harness.model.requests().last().unwrap().preamble.system.clone()
}

/// All that the newest request told the model, after the system prompt.
fn told(harness: &Harness) -> String {
    let request = harness.model.requests().pop().unwrap();
    let texts = request.messages.iter().filter_map(|message| match &**message {
        Message::User { content, .. } => Some(Content::join(content)),
        Message::Tool(result) => Some(Content::join(&result.content)),
        Message::Assistant { .. } => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

async fn notices(harness: &Harness) -> String {
    let notices = harness.events().await.into_iter().filter_map(|event| match event {
        Event::Notice { text, .. } => Some(text),
        _ => None,
    });
    notices.collect::<Vec<_>>().join("\n")
}

fn read(harness: &Harness, path: &str) -> Option<String> {
    std::fs::read_to_string(harness.project().join(path)).ok()
}
