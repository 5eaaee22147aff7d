//! Anthropic Messages.

mod reply;
mod request;

use reqwest::RequestBuilder;
use reqwest::header::HeaderValue;
use url::Url;

use super::{Adapter, Decoder, Outgoing};
use crate::config::BaseUrl;

pub(super) struct Messages;

impl Adapter for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    /// Anthropic's SDKs take a base URL without the `/v1`, so gateways give theirs both ways.
    fn url(&self, base: &BaseUrl, path: &str) -> Url {
        if base.path().ends_with("/v1") { base.join(path) } else { base.join(&format!("v1/{path}")) }
    }

    fn listing_query(&self) -> &'static [(&'static str, &'static str)] {
        &[("limit", "1000")]
    }

    fn sign(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        let request = request.header("anthropic-version", "2023-06-01");
        let Some(mut key) = key.and_then(|key| HeaderValue::from_str(key).ok()) else { return request };
        key.set_sensitive(true);
        request.header("x-api-key", key)
    }

    fn encode(&self, outgoing: &Outgoing<'_>) -> serde_json::Result<Vec<u8>> {
        serde_json::to_vec(&request::Body::new(outgoing))
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<reply::Reply>::default()
    }
}
