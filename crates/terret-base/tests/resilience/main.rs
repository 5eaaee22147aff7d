//! Retries, budgets and stalls, through whole turns against a scripted model.
#![allow(clippy::unwrap_used)]

mod budget;
mod retry;
mod stalls;

use terret_base as _;
use terret_core::Session;
use terret_core::log::Event;

async fn notices(session: &Session) -> Vec<String> {
    let events = session.records().await.unwrap().into_iter().map(|record| record.event);
    events.filter_map(|event| if let Event::Notice { text, .. } = event { Some(text) } else { None }).collect()
}
