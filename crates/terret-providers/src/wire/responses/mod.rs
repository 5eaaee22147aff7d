//! OpenAI Responses, with nothing stored on the server: the log is the only history.
//!
//! Two kinds of reasoning block are logged. One is a `reasoning` item, whole. The other is the heading of a `message`
//! item, its `id` and `phase`, and comes just before that message's text.

mod reply;
mod request;

use super::{Adapter, Decoder, Outgoing};

pub(super) struct Responses;

impl Adapter for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn encode(&self, outgoing: &Outgoing<'_>) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(outgoing))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::Reply>::default()
    }
}
