use serde_json::json;
use terret_core::kernel::{BoxError, Ctx, ServiceError};
use terret_core::log::StoreError;
use terret_core::model::{Failure, ModelError};
use terret_core::session::TurnError;
use terret_core::text;

use crate::ServeError;
use crate::acp::{self, ErrorCode};

/// The longest message of an error response, in bytes.
const LONGEST_MESSAGE: usize = 8 << 10;

/// Why a request is refused. No message repeats what the client sent.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the frame is not JSON in UTF-8")]
    NotJson,
    #[error("the frame is not a JSON-RPC 2.0 message: {0}")]
    NotRpc(&'static str),
    #[error("the frame is longer than the limit of {0} bytes, and was dropped; send less at once")]
    TooLong(usize),
    #[error("send `initialize` first")]
    Uninitialized,
    #[error("there is no such method")]
    UnknownMethod,
    #[error("invalid params: {0}")]
    Params(String),
    #[error("the request was cancelled")]
    Cancelled,
    #[error("a turn of this session is running; wait for it, cancel it, or correct it with `_session/steering`")]
    Running,
    #[error("{0} requests are unanswered on this connection, which is the limit; wait for some of them")]
    TooManyRequests(usize),
    #[error("{0} sessions are in use, which is the limit; close one, or raise `max_sessions`")]
    TooManySessions(usize),
    #[error("this server is shutting down; connect to another, or try again when it is back")]
    Draining,
    #[error("the request crashed its handler; the message is on stderr")]
    Panicked,
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error(transparent)]
    Profile(#[from] ServeError),
    #[error(transparent)]
    Other(#[from] BoxError),
}

impl Fault {
    pub(crate) fn params(problem: impl ToString) -> Self {
        Self::Params(problem.to_string())
    }

    /// The error as it goes on the wire, through the redactor of `ctx`.
    pub(crate) fn to_wire(&self, ctx: &Ctx) -> acp::Error {
        acp::Error::new(self.code().into(), text::clip(&ctx.redact(&self.to_string()), LONGEST_MESSAGE))
            .data(self.passes().then(|| json!({ "retryable": true })))
    }

    fn code(&self) -> ErrorCode {
        match self {
            Self::NotJson => ErrorCode::ParseError,
            Self::NotRpc(_) | Self::TooLong(_) | Self::Uninitialized => ErrorCode::InvalidRequest,
            Self::UnknownMethod => ErrorCode::MethodNotFound,
            Self::Params(_) => ErrorCode::InvalidParams,
            Self::Cancelled => ErrorCode::RequestCancelled,
            Self::Model(ModelError { failure: Failure::Auth, .. }) => ErrorCode::AuthRequired,
            Self::Store(StoreError::NotFound) => ErrorCode::ResourceNotFound,
            _ => ErrorCode::InternalError,
        }
    }

    /// Whether nothing was done, and the same request may succeed later.
    fn passes(&self) -> bool {
        matches!(
            self,
            Self::Running
                | Self::TooManyRequests(_)
                | Self::TooManySessions(_)
                | Self::Draining
                | Self::Store(StoreError::Busy)
        )
    }
}

impl From<TurnError> for Fault {
    fn from(error: TurnError) -> Self {
        match error {
            TurnError::Model(error) => error.into(),
            TurnError::Store(error) => error.into(),
            other => Self::Other(other.into()),
        }
    }
}
