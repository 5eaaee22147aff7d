//! Who is let in. All of this is decided before the upgrade.

use axum::http::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use terret_core::Ctx;

use super::row::Serve;

/// Why a connection is refused.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub(super) enum Refusal {
    #[error("send a valid token as `Authorization: Bearer TOKEN`")]
    Token,
    #[error("pages from this origin may not connect; list it under `origins` in the `serve` row")]
    Origin,
    #[error("this server has all the connections it may; try again later, or raise `max_connections`")]
    Full,
    #[error("this server is shutting down; connect to another")]
    Draining,
}

impl Refusal {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Token => "token",
            Self::Origin => "origin",
            Self::Full => "full",
            Self::Draining => "draining",
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let body = format!("{self}\n");
        match self {
            Self::Token => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], body).into_response(),
            Self::Origin => (StatusCode::FORBIDDEN, body).into_response(),
            Self::Full | Self::Draining => (StatusCode::SERVICE_UNAVAILABLE, body).into_response(),
        }
    }
}

/// The token that sees every session.
pub(super) fn shared_token(ctx: &Ctx) -> Option<&str> {
    ctx.host().var("TERRET_SERVE_TOKEN").map(str::trim).filter(|token| !token.is_empty())
}

/// The name of the request's token, or none for the shared one.
pub(super) fn admit(ctx: &Ctx, headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    let row = Serve::of(ctx);
    if !headers.get_all(ORIGIN).iter().all(|origin| row.origins.iter().any(|listed| origin == listed)) {
        return Err(Refusal::Origin);
    }
    let offered = offered_token(headers).ok_or(Refusal::Token)?;
    let named = row.tokens.iter().map(|(name, token)| (Some(name), token.trim()));
    // Every token is compared, so that the time does not say which one matched.
    let matching: Vec<_> = named
        .chain(shared_token(ctx).map(|token| (None, token)))
        .filter(|(_, token)| token.as_bytes().ct_eq(offered.as_bytes()).into())
        .collect();
    matching.first().map(|(name, _)| name.cloned()).ok_or(Refusal::Token)
}

/// A browser cannot set a header on a WebSocket, so a page offers the subprotocol `bearer.TOKEN` instead.
fn offered_token(headers: &HeaderMap) -> Option<&str> {
    let Some(authorization) = headers.get(AUTHORIZATION) else {
        let protocols = headers.get(SEC_WEBSOCKET_PROTOCOL)?.to_str().ok()?;
        return protocols.split(',').find_map(|protocol| protocol.trim().strip_prefix("bearer."));
    };
    let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}
