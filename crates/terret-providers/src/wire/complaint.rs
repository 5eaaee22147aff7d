//! What a provider's error means. Bodies of every shape are read loosely, by the same rules in a response and in
//! a stream.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;
use terret_core::model::Failure;

const QUOTA: [&str; 7] = [
    "api usage limits",
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "credit balance",
    "insufficient balance",
    "insufficient credits",
];
const BUSY: [&str; 5] = ["rate_limit", "rate limit", "too many requests", "resource_exhausted", "overloaded"];
const OVERFLOW_CODES: [&str; 2] = ["context_length_exceeded", "exceed_context_size_error"];
const OVERFLOW: [&str; 13] = [
    "exceeds the context window",
    "maximum context length",
    "exceeds the available context size",
    "prompt too long",
    "prompt is too long",
    "input is too long",
    "no user query found",
    "exceed context limit",
    "exceeds the maximum number of tokens allowed",
    "maximum prompt length",
    "exceeded model token limit",
    "range of input length",
    "request_too_large",
];
/// In an overflow, the window is the first number after one of these.
const BEFORE_WINDOW: [&str; 8] = [
    "\"n_ctx\":",
    "maximum context length is",
    "maximum prompt length is",
    "available context size",
    "tokens allowed",
    "token limit:",
    "should be [1,",
    " > ",
];
const BAD_KEY: [&str; 6] = [
    "authentication_error",
    "permission_error",
    "invalid_api_key",
    "api_key_invalid",
    "api key not valid",
    "incorrect api key",
];
const BAD_REQUEST: [&str; 6] = ["\"invalid_", "not_found", "_policy", "\"image_", "_image", "data_residency"];
const BEFORE_DELAY: [&str; 3] = ["retrydelay", "retry in", "try again in"];

/// Why a request failed, before it is put in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{words}")]
pub(crate) struct Complaint {
    pub failure: Failure,
    pub status: Option<StatusCode>,
    /// The provider's own, where it gave any.
    pub words: String,
    /// The whole body, in lower case.
    body: String,
}

impl Complaint {
    pub(crate) fn new(failure: Failure, words: impl ToString) -> Self {
        Self { failure, status: None, words: words.to_string(), body: String::new() }
    }

    pub(crate) fn transient(words: impl ToString) -> Self {
        Self::new(Failure::Transient { retry_after: None }, words)
    }

    pub(crate) fn cut() -> Self {
        Self::transient("the reply was cut off before its end")
    }

    pub(crate) fn too_long(limit: usize) -> Self {
        Self::new(Failure::BadRequest, format!("the reply passed {} MiB, and was abandoned", limit >> 20))
    }

    /// Reads an error's body. One that came in a stream has no `status`, but may name one.
    pub(crate) fn read(status: Option<StatusCode>, body: &str, retry_after: Option<Duration>) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
        let named = ["code", "status", "status_code"].iter().find_map(|field| {
            let code = error[field].as_u64().or_else(|| error[field].as_str()?.parse().ok())?;
            StatusCode::from_u16(code.try_into().ok()?).ok().filter(|code| (400..600).contains(&code.as_u16()))
        });
        let status = status.or(named);
        let words = match words(error).unwrap_or_else(|| body.trim().into()) {
            words if words.is_empty() => status.and_then(|code| code.canonical_reason()).unwrap_or("an error").into(),
            words => words,
        };
        // Written out again, the body has no escapes that its sender chose, such as `\u003e`.
        let body = if json.is_null() { body.to_lowercase() } else { json.to_string().to_lowercase() };
        let mut complaint = Self { failure: Failure::BadRequest, status, words, body };
        complaint.failure = complaint.classify(retry_after);
        complaint
    }

    /// What is wrong with a successful response that is one document, unless it is a whole chat completion.
    pub(crate) fn about_document(body: &str) -> Option<Self> {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let outer = json.get(0).unwrap_or(&json);
        if !outer["error"].is_null() || outer["object"] == "error" || outer["type"] == "error" {
            return Some(Self::read(None, body, None));
        }
        let words = || format!("its answer is not a stream of events; check the base URL. It was: {}", body.trim());
        json.get("choices").is_none().then(|| Self::new(Failure::BadRequest, words()))
    }

    /// Whether the body has any of these, which must be in lower case.
    pub(crate) fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.body.contains(phrase))
    }

    /// Every whole number in its words.
    pub(crate) fn numbers(&self) -> impl Iterator<Item = u64> {
        numbers(&self.words)
    }

    fn classify(&self, retry_after: Option<Duration>) -> Failure {
        let transient = Failure::Transient { retry_after: retry_after.or_else(|| self.delay()) };
        let overflow = || Failure::Overflow { window: self.window() };
        match self.status.map(u16::from) {
            _ if self.mentions(&OVERFLOW_CODES) => overflow(),
            status if status == Some(402) || self.mentions(&QUOTA) => Failure::Quota,
            Some(401) => Failure::Auth,
            status if status == Some(429) || self.mentions(&BUSY) => transient,
            status if status == Some(413) || self.mentions(&OVERFLOW) => overflow(),
            status if status == Some(403) || self.mentions(&BAD_KEY) => Failure::Auth,
            Some(501 | 505) => Failure::BadRequest,
            Some(408 | 409 | 500..) => transient,
            Some(_) => Failure::BadRequest,
            None if self.mentions(&BAD_REQUEST) => Failure::BadRequest,
            None => transient,
        }
    }

    fn window(&self) -> Option<u64> {
        let after = |phrase: &&str| numbers(self.body.split_once(phrase)?.1.split('"').next()?).next();
        BEFORE_WINDOW.iter().find_map(after).filter(|window| *window >= 512)
    }

    /// A wait that is given in the body, such as `37s` or `1m2.5s`.
    fn delay(&self) -> Option<Duration> {
        BEFORE_DELAY.iter().find_map(|phrase| {
            let rest = self.body.split_once(phrase)?.1.trim_start_matches([' ', ':', '"', '\\']);
            let mut words = rest.split([' ', '"', '\\', ',']).map(|word| word.trim_end_matches('.'));
            let (amount, unit) = (words.next()?, words.next().unwrap_or_default());
            let span: jiff::Span = amount.parse().or_else(|_| format!("{amount} {unit}").parse()).ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
        })
    }
}

fn words(error: &Value) -> Option<String> {
    let message = error.get("message").or(error.get("detail")).unwrap_or(error);
    let said = match message {
        Value::Null => return None,
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    // OpenRouter keeps the upstream provider's words here.
    Some(error["metadata"]["raw"].as_str().map_or_else(|| said.clone(), |raw| format!("{said}: {raw}")))
}

fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit() && c != ',').filter_map(|number| number.replace(',', "").parse().ok())
}
