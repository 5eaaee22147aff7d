use std::time::Duration;

/// A model request's failure.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What kind of failure it is, which decides what is tried next.
    pub failure: Failure,
    /// The provider's own words, and the remedy if one is known.
    pub message: String,
}

/// The kinds of [`ModelError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// There is no key, or the provider refused it.
    Auth,
    /// The account's credit or quota is spent.
    Quota,
    /// The request does not fit the model's window.
    Overflow {
        /// The window in tokens, if the provider said.
        window: Option<u64>,
    },
    /// The same request would fail again.
    BadRequest,
    /// The same request may work later.
    Transient {
        /// How long the provider asked us to wait.
        retry_after: Option<Duration>,
    },
}

impl ModelError {
    /// An error of this kind.
    pub fn new(failure: Failure, message: impl Into<String>) -> Self {
        Self { failure, message: message.into() }
    }

    /// An error that is worth a retry.
    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Failure::Transient { retry_after: None }, message)
    }
}
