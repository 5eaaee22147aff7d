//! `trt sessions undo` and `redo`, which are the slash commands of the same names.

use std::sync::Arc;

use async_trait::async_trait;
use terret_core::Session;
use terret_core::kernel::BoxError;
use terret_core::log::{Content, Event, Stop};
use terret_core::session::{Agent, Turn, TurnError, Update};

use super::{say, terminal};
use crate::cli::signals::Signals;

pub(super) async fn run(session: Session, command: &str) -> Result<(), BoxError> {
    session.ctx().provide::<dyn Agent>(Arc::new(NoModel))?;
    let mut running = session.start(vec![Content::text(command)], Signals::watch()?.stop);
    while let Some(update) = running.next().await? {
        let Update::Logged(record) = update else { continue };
        match &record.event {
            Event::CommandOutput { text } => say(text)?,
            Event::Notice { text, .. } => terminal::tell(text),
            _ => {}
        }
    }
    match running.finish().await? {
        Stop::EndTurn => Ok(()),
        _ => Err(format!("`{command}` was stopped before it had finished").into()),
    }
}

/// Stands in for the loop, so that a command which no row answers never reaches a model.
struct NoModel;

#[async_trait]
impl Agent for NoModel {
    async fn drive(&self, _: Turn) -> Result<Stop, TurnError> {
        Err(TurnError::Other("this profile has no undo; enable its `undo` and `commands` rows".into()))
    }
}
