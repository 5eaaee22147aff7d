//! `trt acp` and `trt serve`.

use std::sync::Arc;

use terret_acp::{ServeError, Stdio};
use terret_core::CancellationToken;
use terret_core::kernel::Profile;

use super::Failure;
use super::signals::Signals;
use crate::compose::{Composition, Reloading};

pub(super) async fn stdio(composition: Composition) -> Result<(), Failure> {
    // Taken before any row is mounted, so that none can write to the protocol's stream.
    let stdio = Stdio::take()?;
    until_stopped(composition, |profile, stop| stdio.serve(profile, stop)).await
}

#[cfg(feature = "serve")]
pub(super) async fn websocket(composition: Composition, address: std::net::SocketAddr) -> Result<(), Failure> {
    until_stopped(composition, |profile, stop| terret_acp::serve_websocket(profile, address, stop)).await
}

/// Reads `HOST:PORT`. A port alone is on loopback.
#[cfg(feature = "serve")]
pub(super) fn address(text: &str) -> Result<std::net::SocketAddr, String> {
    use std::net::{Ipv4Addr, ToSocketAddrs};

    let port = text.parse::<u16>().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    port.or_else(|| text.to_socket_addrs().ok()?.next()).ok_or("expected HOST:PORT, such as 127.0.0.1:7420".into())
}

async fn until_stopped<Serving: Future<Output = Result<(), ServeError>> + Send + 'static>(
    composition: Composition,
    serve: impl FnOnce(Arc<dyn Profile>, CancellationToken) -> Serving,
) -> Result<(), Failure> {
    let signals = Signals::watch()?;
    let profile = Arc::new(Reloading::boot(composition).await?);
    // A task is woken directly, whereas the runtime's main future costs a poll of the I/O driver each time.
    let served = tokio::spawn(serve(profile.clone(), signals.stop)).await;
    profile.shutdown().await;
    served?.map_err(|error| match error {
        ServeError::Profile(_) | ServeError::NoRow | ServeError::NoToken => Failure::Usage(error.to_string()),
        error => error.into(),
    })
}
