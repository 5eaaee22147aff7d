//! An agent inside a program, with its events streamed: `cargo run --example embed -- "What is in this folder?"`.

use std::io::Write;

use terret::Options;
use terret_core::kernel::BoxError;
use terret_core::log::{Content, Event, SessionInfo};
use terret_core::session::{Sessions, Update};
use terret_core::{CancellationToken, Ctx};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    let task = std::env::args().nth(1).ok_or("give a task")?;
    let runtime = terret::boot(Options::profile("default")).await?;
    let outcome = narrate(runtime.ctx(), &task, &mut std::io::stdout()).await;
    runtime.shutdown().await;
    outcome
}

async fn narrate(ctx: &Ctx, task: &str, out: &mut impl Write) -> Result<(), BoxError> {
    let session = ctx.get::<Sessions>()?.create(SessionInfo::new(ctx.host().cwd())).await?;
    let mut turn = session.start(vec![Content::text(task)], CancellationToken::new());
    while let Some(update) = turn.next().await? {
        let Update::Logged(record) = update else { continue };
        match &record.event {
            Event::Text { text } => write!(out, "{text}")?,
            Event::Call { call, .. } => writeln!(out, "[{}]", call.name)?,
            _ => {}
        }
        out.flush()?;
    }
    Ok(writeln!(out, "\n[{:?}]", turn.finish().await?)?)
}

#[tokio::test]
async fn it_tells_of_each_call_and_each_word() -> Result<(), BoxError> {
    let script = "
        rows:
          - { id: titles, disabled: true }
          - id: models
            plugin: Terret::Models::Scripted
            config:
              replies: [{ calls: [{ tool: Glob, arguments: { pattern: '*.rs' } }] }, { say: No Rust here. }]";
    let folder = tempfile::tempdir()?;
    let host = terret_core::kernel::Host::new(folder.path().into(), [("HOME", folder.path().join("home"))]);
    let runtime = terret::boot(Options::profile("default").host(host).patch(script)).await?;
    let mut told = Vec::new();
    narrate(runtime.ctx(), "Look around.", &mut told).await?;
    runtime.shutdown().await;
    assert_eq!(String::from_utf8(told)?, "[Glob]\nNo Rust here.\n[EndTurn]\n");
    Ok(())
}
