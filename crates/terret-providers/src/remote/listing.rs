//! What a provider says of its own models, kept on disk for a day.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use terret_core::kernel::Host;
use terret_core::log::now;
use terret_core::model::Failure;
use terret_core::text::stable_hash;

use crate::config::{BaseUrl, Price, Thinking, Traits};
use crate::private_file;
use crate::wire::Complaint;

const FRESH_FOR_MS: u64 = 24 * 60 * 60 * 1000;

/// Where listings put the context window: OpenRouter, Anthropic, Groq, Mistral, vLLM and llama.cpp.
const WINDOW: [&str; 6] =
    ["/context_length", "/max_input_tokens", "/context_window", "/max_context_length", "/max_model_len", "/meta/n_ctx"];

pub(super) struct Listing {
    file: PathBuf,
    /// A local server's models change whenever it is restarted, so its cached listing is never fresh.
    local: bool,
    known: OnceLock<RwLock<Known>>,
    claimed: AtomicBool,
}

#[derive(Default, Serialize, Deserialize)]
struct Known {
    fetched_at: u64,
    models: Vec<(String, Traits)>,
}

impl Listing {
    pub(super) fn new(host: &Host, url: &BaseUrl) -> Self {
        let file = host.home().join(format!("cache/models/{:016x}.json", stable_hash(url.to_string())));
        Self { file, local: url.is_loopback(), known: OnceLock::new(), claimed: AtomicBool::new(false) }
    }

    fn known(&self) -> &RwLock<Known> {
        self.known.get_or_init(|| {
            let cached = std::fs::read(&self.file).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let cached: Known = cached.unwrap_or_default();
            RwLock::new(if self.local { Known { fetched_at: 0, ..cached } } else { cached })
        })
    }

    pub(super) fn traits(&self, model: &str) -> Traits {
        self.known().read().models.iter().find(|(id, _)| id == model).map(|(_, traits)| *traits).unwrap_or_default()
    }

    pub(super) fn ids(&self) -> Vec<String> {
        self.known().read().models.iter().map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn is_fresh(&self) -> bool {
        let known = self.known().read();
        !known.models.is_empty() && now().abs_diff(known.fetched_at) < FRESH_FOR_MS
    }

    /// True for the first caller that finds it stale.
    pub(super) fn claim_refresh(&self) -> bool {
        !self.is_fresh() && !self.claimed.swap(true, Ordering::Relaxed)
    }

    /// Takes in the body of `GET /models`, which can run to megabytes.
    pub(super) async fn replace(&self, body: Vec<u8>) -> Result<(), Complaint> {
        let file = self.file.clone();
        let read = tokio::task::spawn_blocking(move || {
            let known = Known { fetched_at: now(), models: parse(&body)? };
            if let Err(error) = private_file::replace(&file, &known) {
                tracing::debug!(%error, "the model listing was not cached");
            }
            Some(known)
        });
        let unreadable = || Complaint::new(Failure::BadRequest, "what it has at /models is not a list of models");
        *self.known().write() = read.await.ok().flatten().ok_or_else(unreadable)?;
        Ok(())
    }
}

fn parse(body: &[u8]) -> Option<Vec<(String, Traits)>> {
    let listing: Value = serde_json::from_slice(body).ok()?;
    let models = listing.get("data").unwrap_or(&listing).as_array()?.iter().filter_map(|model| {
        // Gemini lists `models/x`, and is asked for `x`.
        let id = model["id"].as_str()?;
        let id = id.strip_prefix("models/").filter(|_| model["owned_by"] == "google").unwrap_or(id);
        (!id.contains(char::is_control)).then(|| (id.to_owned(), traits(model)))
    });
    Some(models.collect())
}

fn traits(model: &Value) -> Traits {
    let supports = |path: &str| model.pointer(&format!("/capabilities/{path}/supported"))?.as_bool();
    let inputs = model.pointer("/architecture/input_modalities").and_then(Value::as_array);
    Traits {
        window: WINDOW.iter().find_map(|path| model.pointer(path)?.as_u64().filter(|window| *window > 0)),
        price: price(&model["pricing"]),
        vision: inputs.map(|inputs| inputs.iter().any(|input| input == "image")).or(supports("image_input")),
        thinking: match (supports("thinking/types/adaptive"), supports("thinking/types/enabled")) {
            (Some(true), _) => Some(Thinking::Adaptive),
            (_, Some(true)) => Some(Thinking::Budget),
            (_, enabled) => enabled.map(|_| Thinking::None),
        },
        ..Traits::default()
    }
}

/// OpenRouter gives dollars for one token, as text, and a negative number where the price varies.
fn price(pricing: &Value) -> Option<Price> {
    let rate = |name: &str| pricing[name].as_str()?.parse::<f64>().ok().filter(|rate| *rate >= 0.0).map(|r| r * 1e6);
    let (cache_read, cache_write) = (rate("input_cache_read"), rate("input_cache_write"));
    Some(Price { input: rate("prompt")?, output: rate("completion")?, cache_read, cache_write })
}
