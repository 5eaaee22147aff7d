//! WebFetch. It runs outside the sandbox, so it has a list of hosts of its own.

mod page;
mod reach;

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response};
use serde_json::json;
use terret_core::net::HostGlobs;
use terret_core::prelude::*;
use terret_core::text::headline;
use terret_core::tool::pipeline;
use tokio::sync::OnceCell;
use url::Url;

use self::page::Page;
use self::reach::{Reach, Refused};
use crate::blocking::blocking;

const MOST_REDIRECTS: usize = 10;

/// Adds the tool `WebFetch`, which reaches no host until `allow` names one.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct WebFetch {
    /// Globs of the hosts that may be fetched, such as `*.python.org`. A private, loopback or link-local address must
    /// be named here literally: no glob or host name leads to one.
    allow: HostGlobs,
    /// Globs of hosts and addresses that are refused, whatever `allow` says.
    deny: HostGlobs,
    /// The deadline for one call, in milliseconds. It covers redirects, the download and the conversion.
    timeout_ms: NonZeroU64,
    /// The most of a page that is downloaded, in bytes.
    max_bytes: usize,
}

impl Default for WebFetch {
    fn default() -> Self {
        let timeout_ms = const { NonZeroU64::new(30_000).unwrap() };
        Self { allow: HostGlobs::default(), deny: HostGlobs::default(), timeout_ms, max_bytes: 5 << 20 }
    }
}

#[async_trait]
impl Plugin for WebFetch {
    const NAME: &str = "Terret::Std::WebFetch";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let Self { allow, deny, timeout_ms, max_bytes } = self;
        let (reach, deadline) = (Arc::new(Reach { allow, deny }), Duration::from_millis(timeout_ms.get()));
        ctx.tool(Fetcher { reach, deadline, max_bytes, client: OnceCell::new() });
        Ok(())
    }
}

terret_core::register!(WebFetch);

#[derive(Debug, thiserror::Error)]
enum FetchError {
    #[error("the URL is not valid ({0}); give all of it, from https://")]
    Url(#[from] url::ParseError),
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("it redirects to {0}, which was not followed: {1}")]
    Redirect(Url, Refused),
    #[error("it redirects more than {MOST_REDIRECTS} times")]
    Loop,
    #[error("it took more than {0:?}")]
    Deadline(Duration),
    #[error("the request failed: {}", root_cause(.0))]
    Http(#[from] reqwest::Error),
}

/// What reqwest says of an error is only that there was one.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// Get a web page as Markdown, from a host that the user has allowed.
#[derive(Deserialize, JsonSchema)]
struct Args {
    url: String,
}

struct Fetcher {
    reach: Arc<Reach>,
    deadline: Duration,
    max_bytes: usize,
    /// Made at first use, as it loads the system's certificates.
    client: OnceCell<Client>,
}

#[async_trait]
impl Tool for Fetcher {
    type Args = Args;
    const NAME: &str = "WebFetch";
    const TRAITS: Traits = Traits::PURE;

    fn intent(&self, args: &Args) -> Intent {
        let host = Url::parse(&args.url).ok().and_then(|url| Some(url.host_str()?.trim_end_matches('.').to_owned()));
        Intent { host, ..Intent::new(Kind::Fetch, format!("Fetch {}", headline(&args.url, 200))) }
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        let url = Url::parse(&args.url).map_err(FetchError::from)?;
        self.reach.check(&url)?;
        let fetch = async {
            let reach = self.reach.clone();
            let client = self.client.get_or_try_init(|| blocking(|_| Ok(reach.client().map_err(FetchError::from)?)));
            let response = self.follow(client.await?, url, call).await?;
            let (page, call) = (self.download(response).await?, call.clone());
            blocking(move |abandoned| page.render(&call, abandoned)).await
        };
        tokio::time::timeout(self.deadline, fetch).await.map_err(|_| FetchError::Deadline(self.deadline))?
    }
}

impl Fetcher {
    async fn follow(&self, client: &Client, mut url: Url, call: &Call) -> Result<Response, FetchError> {
        for _ in 0..=MOST_REDIRECTS {
            let response = client.get(url.clone()).send().await?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            let Some(location) = location else { return Ok(response) };
            let next = url.join(&String::from_utf8_lossy(location.as_bytes()))?;
            if let Err(refused) = self.reach.check(&next) {
                return Err(FetchError::Redirect(next, refused));
            }
            if next.host() != url.host() && !pipeline::would_run(call, json!({ "url": next.as_str() })).await {
                return Err(FetchError::Redirect(next, Refused::Policy));
            }
            url = next;
        }
        Err(FetchError::Loop)
    }

    async fn download(&self, mut response: Response) -> Result<Page, FetchError> {
        let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut body = Vec::new();
        while body.len() <= self.max_bytes
            && let Some(chunk) = response.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        let whole = body.len() <= self.max_bytes;
        body.truncate(self.max_bytes);
        Ok(Page { url: response.url().clone(), status: response.status(), kind, body, whole })
    }
}
