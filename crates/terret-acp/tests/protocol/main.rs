//! The server as a client meets it, over real rows and a scripted model. Every frame is checked against the schema.
#![allow(clippy::unwrap_used)]

mod approvals;
mod bridges;
mod client;
mod frames;
mod fuzz;
mod schema;
#[cfg(feature = "serve")]
mod serving;
mod sessions;
mod turns;
mod updates;

use futures::StreamExt;
use serde_json::{Value, json};
use terret_core::log::{Content, Message};
use terret_core::model::{Chunk, Script};
use terret_core::testing::{Builder, Harness};
use tokio::sync::mpsc;
use {terret_base as _, terret_sandbox as _, terret_tools_std as _};

/// The rows of an ordinary agent, with this sandbox, and no way in.
fn agent(sandbox: &str) -> Builder {
    let plugins =
        ["Redactor", "Fs::Local", "Commands", "Modes", "Std::Files", "Std::Bash", "Std::Task", "Std::Todo", "Std::Ask"];
    plugins
        .iter()
        .chain([&sandbox])
        .fold(Harness::builder(), |rows, plugin| rows.row(&format!("Terret::{plugin}"), json!({})))
}

/// An agent for an editor, whose commands run on the host.
fn rows() -> Builder {
    agent(ON_THE_HOST).row("Terret::ACP::Service", json!({}))
}

const ON_THE_HOST: &str = "Exec::SandboxNone";

fn bash(command: &str) -> Value {
    json!({ "command": command })
}

/// Adds a reply whose chunks the test sends one by one. Until it ends, the turn is running.
fn held_reply(model: &Script) -> mpsc::UnboundedSender<Chunk> {
    let (sender, mut chunks) = mpsc::unbounded_channel();
    model.stream(futures::stream::poll_fn(move |context| chunks.poll_recv(context)).map(Ok).boxed());
    sender
}

/// The model's newest request, as JSON text.
fn last_request(harness: &Harness) -> String {
    json!(harness.model.requests().last().unwrap()).to_string()
}

/// The newest tool result that the model was given.
fn last_result(harness: &Harness) -> String {
    let request = harness.model.requests().pop().unwrap();
    let result = request.messages.iter().rev().find_map(|message| match &**message {
        Message::Tool(result) => Some(Content::join(&result.content)),
        _ => None,
    });
    result.unwrap()
}
