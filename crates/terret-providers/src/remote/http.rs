use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response};
use terret_core::model::Failure;

use crate::config::BaseUrl;
use crate::wire::Complaint;

const MOST_REDIRECTS: usize = 5;
const LONGEST_ERROR: usize = 64 << 10;
const ERROR_PATIENCE: Duration = Duration::from_secs(5);

/// The connections to one origin.
pub(super) struct Connections {
    pub client: Client,
    /// Whether a request may be given a connection that an earlier one left open.
    pooled: AtomicBool,
}

impl Connections {
    /// Only `https` loads the system's certificates, which takes tens of milliseconds.
    pub(super) async fn to(url: &BaseUrl, connect: Duration) -> Result<Self, Complaint> {
        // It fails only if a provider is installed already.
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, and needs no C toolchain beyond cc")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let within_origin = Policy::custom(|attempt| {
            let stays = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
            if stays && attempt.previous().len() <= MOST_REDIRECTS { attempt.follow() } else { attempt.stop() }
        });
        let builder = Client::builder()
            .user_agent(concat!("terret/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(connect)
            .redirect(within_origin);
        let builder = if url.is_loopback() { builder.no_proxy() } else { builder };
        let built = match url.is_https() {
            true => tokio::task::spawn_blocking(|| builder.build()).await.map_err(Complaint::transient)?,
            false => builder.tls_certs_only([]).build(),
        };
        let client = built
            .map_err(|error| Complaint::new(Failure::BadRequest, format!("no HTTP client: {}", root_cause(&error))))?;
        Ok(Self { client, pooled: AtomicBool::new(false) })
    }

    /// Sends a request, and gives the response if it is a success.
    ///
    /// A server may close an idle connection just as it is reused, and llama.cpp does so after every stream. That is no
    /// failure of the request, which goes again at once.
    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response, Complaint> {
        let spare = request.try_clone().filter(|_| self.pooled.load(Ordering::Relaxed));
        let sent = match (request.send().await, spare) {
            (Err(error), Some(spare)) if !error.is_connect() && !error.is_timeout() => spare.send().await,
            (sent, _) => sent,
        };
        self.pooled.store(sent.is_ok(), Ordering::Relaxed);
        successful(sent.map_err(|error| broken(&error))?).await
    }
}

async fn successful(mut response: Response) -> Result<Response, Complaint> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    if let Some(target) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
        let target = String::from_utf8_lossy(target.as_bytes());
        // A redirect usually keeps the query, where gateways take keys.
        let target = target.split('?').next().unwrap_or_default();
        let words =
            format!("it redirects to {target}, where no request follows; if you trust that, make it the base URL");
        return Err(Complaint::new(Failure::BadRequest, words));
    }
    let mut body = Vec::new();
    // The status says enough, if the body never comes.
    drop(tokio::time::timeout(ERROR_PATIENCE, read_rest(&mut response, &mut body, LONGEST_ERROR)).await);
    Err(Complaint::read(Some(status), &String::from_utf8_lossy(&body), retry_after(response.headers())))
}

/// Adds the rest of a response to `body`.
pub(super) async fn read_rest(response: &mut Response, body: &mut Vec<u8>, limit: usize) -> Result<(), Complaint> {
    while let Some(bytes) = response.chunk().await.map_err(|error| broken(&error))? {
        body.extend_from_slice(&bytes);
        if body.len() > limit {
            return Err(Complaint::too_long(limit));
        }
    }
    Ok(())
}

pub(super) fn broken(error: &reqwest::Error) -> Complaint {
    let cause = root_cause(error);
    match error.is_connect() {
        true if cause.contains("certificate") => {
            let remedy = "to trust a private authority, add it to the system's store or set SSL_CERT_FILE";
            Complaint::new(Failure::BadRequest, format!("could not connect: {cause}; {remedy}"))
        }
        true if error.is_timeout() => Complaint::transient("could not connect within `connect_timeout`"),
        true => Complaint::transient(format!("could not connect: {cause}")),
        false => Complaint::transient(format!("the connection failed: {cause}")),
    }
}

/// The outer errors say little, and quote the URL, which may hold a key.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.last().map_or_else(|| "no cause is known".into(), ToString::to_string)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| headers.get(name)?.to_str().ok();
    let seconds = |name, unit: f64| Duration::try_from_secs_f64(text(name)?.parse::<f64>().ok()? * unit).ok();
    seconds("retry-after-ms", 1e-3).or_else(|| seconds(RETRY_AFTER.as_str(), 1.0)).or_else(|| {
        let date = jiff::fmt::rfc2822::parse(text(RETRY_AFTER.as_str())?).ok()?;
        date.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()
    })
}
