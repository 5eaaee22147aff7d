//! The three protocols. Nothing here does I/O: an [`Adapter`] turns an [`Outgoing`] request into bytes, and its
//! [`Decoder`] turns events into a [`Draft`] of the reply.

mod chat;
mod complaint;
mod draft;
mod messages;
mod outgoing;
mod responses;
mod tools;

pub(crate) use complaint::Complaint;
pub(crate) use draft::Draft;
pub(crate) use outgoing::{Outgoing, fingerprint};
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::config::{BaseUrl, Protocol};

/// One wire protocol.
pub(crate) trait Adapter: Sync {
    /// Where requests go, below the base URL.
    fn path(&self) -> &'static str;

    fn url(&self, base: &BaseUrl, path: &str) -> Url {
        base.join(path)
    }

    /// What asks for the whole list of models, where the default is one page.
    fn listing_query(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Adds the protocol's headers, and the key if there is one.
    fn sign(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        key.into_iter().fold(request, RequestBuilder::bearer_auth)
    }

    fn encode(&self, outgoing: &Outgoing<'_>) -> serde_json::Result<Vec<u8>>;

    fn decoder(&self) -> Box<dyn Decoder>;
}

/// Reads the events of one reply.
pub(crate) trait Decoder: Send {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Progress, Complaint>;

    /// No more events will come.
    fn end(&mut self, _draft: &mut Draft) {}
}

/// What an event did for its reply.
pub(crate) enum Progress {
    /// Nothing: it only keeps the connection open.
    None,
    More,
    /// It was the last.
    Done,
}

impl Protocol {
    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Chat => &chat::Chat,
            Self::Messages => &messages::Messages,
            Self::Responses => &responses::Responses,
        }
    }
}

/// An event that cannot be read may have held part of the answer, so it is never skipped.
fn parse<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Complaint> {
    serde_json::from_str(data).map_err(|error| {
        let what = if error.is_eof() { "was cut off" } else { "cannot be read" };
        Complaint::transient(format!("it sent an event that {what}, at column {}", error.column()))
    })
}

/// One of the counts in a usage object, where any may be missing or null.
fn count_at(counts: &Value, path: &str) -> u64 {
    counts.pointer(path).and_then(Value::as_u64).unwrap_or_default()
}
