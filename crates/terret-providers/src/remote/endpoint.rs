use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use terret_core::model::{Failure, ModelError};
use terret_core::seam::REDACTED;
use terret_core::{Ctx, text};
use tokio::sync::OnceCell;

use super::http::{self, Connections};
use super::lessons::Lessons;
use super::listing::Listing;
use crate::config::{BaseUrl, Traits};
use crate::keys::Source;
use crate::routing::Provider;
use crate::wire::Complaint;

const LISTING_PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_LISTING: usize = 32 << 20;
const LONGEST_MESSAGE: usize = 2000;

/// A provider at one URL: its connections, its key, and what is known of its models.
pub(crate) struct Endpoint {
    pub provider: Arc<Provider>,
    ctx: Ctx,
    url: BaseUrl,
    is_main: bool,
    /// Whether this is the origin that the provider's key and headers were configured for.
    trusted: bool,
    connections: OnceCell<Connections>,
    /// What the credential command printed. The lock keeps it from running twice at once.
    printed_key: tokio::sync::Mutex<Option<SecretString>>,
    listing: Listing,
    lessons: Mutex<HashMap<String, Lessons>>,
    truncated: AtomicBool,
}

impl Endpoint {
    pub(crate) fn new(ctx: &Ctx, provider: Arc<Provider>, url: BaseUrl, is_main: bool) -> Self {
        Self {
            trusted: provider.base_url.as_ref().is_some_and(|own| own.origin() == url.origin()),
            listing: Listing::new(ctx.host(), &url),
            ctx: ctx.clone(),
            connections: OnceCell::new(),
            printed_key: tokio::sync::Mutex::default(),
            lessons: Mutex::default(),
            truncated: AtomicBool::new(false),
            provider,
            url,
            is_main,
        }
    }

    pub(crate) fn key_source(&self) -> Result<Option<Source>, ModelError> {
        if self.trusted { self.provider.checked_key_source(self.ctx.host(), self.is_main) } else { Ok(None) }
    }

    pub(crate) async fn key(&self) -> Result<Option<SecretString>, ModelError> {
        let Some(source) = self.key_source()? else { return Ok(None) };
        if !matches!(source, Source::Command(_)) {
            return Ok(Some(source.read(self.ctx.host()).await?));
        }
        let mut printed = self.printed_key.lock().await;
        if printed.is_none() {
            *printed = Some(source.read(self.ctx.host()).await?);
        }
        Ok(printed.clone())
    }

    /// Drops a key that the credential command printed, which may have expired, and says whether there was one.
    pub(super) async fn forget_key(&self) -> bool {
        self.printed_key.lock().await.take().is_some()
    }

    /// A request with the key and the headers that this origin may have. Give it to [`send`](Self::send).
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<RequestBuilder, Complaint> {
        let key = self.key().await.map_err(|error| Complaint::new(error.failure, error.message))?;
        let adapter = self.provider.protocol.adapter();
        let mut url = adapter.url(&self.url, path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = self.connections().await?.client.request(method, url);
        let request = adapter
            .sign(request.header(CONTENT_TYPE, "application/json"), key.as_ref().map(ExposeSecret::expose_secret));
        Ok(if self.trusted { request.headers(self.provider.headers.clone()) } else { request })
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Complaint> {
        self.connections().await?.send(request).await
    }

    async fn connections(&self) -> Result<&Connections, Complaint> {
        self.connections.get_or_try_init(|| Connections::to(&self.url, self.provider.timeouts.connect)).await
    }

    /// The complaint as the user reads it: whose it is, its own words without any secret, and the remedy.
    pub(super) fn explain(&self, Complaint { failure, status, words, .. }: Complaint) -> ModelError {
        let words = self.ctx.host().secrets().iter().fold(words, |words, secret| words.replace(secret, REDACTED));
        let remedy = match (failure, status.map(u16::from), self.key_source()) {
            (Failure::Auth, ..) if !self.trusted => " (A session's own base URL is sent no key.)".into(),
            (Failure::Auth, _, Ok(Some(source))) => format!(" (The key is from {source}.)"),
            (Failure::Auth, _, Ok(None)) => format!(" (No key was sent: {}.)", self.provider.key_advice(self.is_main)),
            (_, Some(404), _) => " (Check the model's id, and the base URL, which usually ends in /v1.)".into(),
            _ => String::new(),
        };
        let status = status.map(|status| format!(" answered {}", status.as_u16())).unwrap_or_default();
        let words = text::clip(&words, LONGEST_MESSAGE);
        ModelError::new(failure, format!("{} at {}{status}: {words}{remedy}", self.provider.name, self.url))
    }

    /// The profile's word on a model, then the provider's, then the catalog's.
    pub(crate) fn traits(&self, model: &str) -> Traits {
        let provider = &self.provider;
        provider.configured.traits(model).or(self.listing.traits(model)).or(provider.catalogued.traits(model))
    }

    /// The models that are known without asking, the default first.
    pub(crate) fn known_models(&self) -> Vec<String> {
        let (provider, listed) = (&self.provider, self.listing.ids());
        let suggested = provider.catalogued.ids().filter(|_| listed.is_empty());
        let ids = provider.default_model.iter().chain(provider.configured.ids()).chain(suggested).chain(&listed);
        let mut seen = HashSet::new();
        ids.filter(|id| seen.insert(*id)).cloned().collect()
    }

    pub(crate) async fn default_model(&self) -> Result<String, ModelError> {
        if let Some(model) = self.provider.default_model.as_ref().or(self.provider.configured.ids().next()) {
            return Ok(model.clone());
        }
        if !self.listing.is_fresh() {
            self.refresh_listing().await.map_err(|error| {
                ModelError::new(error.failure, format!("No model is named, and none could be listed. {error}"))
            })?;
        }
        self.known_models().into_iter().next().ok_or_else(|| {
            self.explain(Complaint::new(Failure::BadRequest, "it lists no model; load one, or set TERRET_MODEL"))
        })
    }

    pub(crate) async fn refresh_listing(&self) -> Result<(), ModelError> {
        let fetch = async {
            let request = self.request(Method::GET, "models", self.provider.protocol.adapter().listing_query()).await?;
            let mut response = self.send(request.timeout(LISTING_PATIENCE)).await?;
            let mut body = Vec::new();
            http::read_rest(&mut response, &mut body, LONGEST_LISTING).await?;
            self.listing.replace(body).await
        };
        fetch.await.map_err(|complaint| self.explain(complaint))
    }

    /// Refreshes a stale listing in the background, once. It follows a reply, so it never delays a request, and never
    /// contacts a provider that the user has not called.
    pub(super) fn refresh_listing_later(self: &Arc<Self>) {
        if self.listing.claim_refresh() {
            let endpoint = self.clone();
            self.ctx.spawn(async move {
                if let Err(error) = endpoint.refresh_listing().await {
                    tracing::debug!(%error, "no model listing");
                }
            });
        }
    }

    pub(super) fn lessons(&self, model: &str) -> Lessons {
        self.lessons.lock().get(model).cloned().unwrap_or_default()
    }

    pub(super) fn remember(&self, model: &str, lessons: Lessons) {
        self.lessons.lock().entry(model.into()).or_default().absorb(lessons);
    }

    pub(super) fn first_truncation(&self) -> bool {
        !self.truncated.swap(true, Ordering::Relaxed)
    }
}
