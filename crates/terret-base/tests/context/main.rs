//! Compaction, titles and images, around the real loop.
#![allow(clippy::unwrap_used)]

mod compaction;
mod images;
mod titles;

use terret_base as _;
use terret_core::log::Event;
use terret_core::model::{Failure, ModelError, Request};
use terret_core::testing::Harness;

/// A request's messages, as one text to search.
fn wire(request: &Request) -> String {
    serde_json::to_string(&request.messages).unwrap()
}

fn last(harness: &Harness) -> String {
    wire(harness.model.requests().last().unwrap())
}

fn error(failure: Failure) -> ModelError {
    ModelError::new(failure, "the provider's words")
}

async fn notices(harness: &Harness) -> String {
    let notices = harness.events().await.into_iter().filter_map(|event| match event {
        Event::Notice { text, .. } => Some(text),
        _ => None,
    });
    notices.collect::<Vec<_>>().join("\n")
}
