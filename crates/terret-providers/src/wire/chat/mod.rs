//! OpenAI Chat Completions, as the many servers that imitate it speak it.

mod calls;
mod mould;
mod reasoning;
mod reply;
mod request;

use super::{Adapter, Decoder, Outgoing};

pub(super) struct Chat;

impl Adapter for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn encode(&self, outgoing: &Outgoing<'_>) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(outgoing))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::Reply>::default()
    }
}
