//! Work that would stall the runtime.

use std::io::{self, Read};

use terret_core::CancellationToken;
use terret_core::tool::ToolError;

/// Does `work` on another thread. Its token fires when nobody waits for the result any more.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T, ToolError> + Send + 'static,
) -> Result<T, ToolError> {
    let abandoned = CancellationToken::new();
    let _waiting = abandoned.clone().drop_guard();
    tokio::task::spawn_blocking(move || work(&abandoned)).await?
}

/// A reader that fails once the token has fired.
pub(crate) struct Until<'a, R>(pub(crate) &'a CancellationToken, pub(crate) R);

impl<R: Read> Read for Until<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_cancelled() { Err(io::Error::other("cancelled")) } else { self.1.read(buffer) }
    }
}
