//! Rows that keep a turn going when a provider falters, and stop one that should not go on.

mod budget;
mod retry;
mod stalls;

use terret_core::Session;
use terret_core::log::{Event, Level, Stop};
use terret_core::session::{Flow, TurnError};

/// Ends the turn, and tells the user why.
async fn halt(session: &Session, why: String) -> Result<Flow, TurnError> {
    session.log(Event::notice(Level::Warning, why)).await?;
    Ok(Flow::Stop(Stop::Halted))
}
