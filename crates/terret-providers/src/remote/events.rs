//! Reads a response as events, within its limits of time and size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use reqwest::Response;
use sse_stream::{Sse, SseByteStream};
use terret_core::model::Chunk;
use tokio::time::{Instant, timeout, timeout_at};

use super::{body, http};
use crate::routing::Timeouts;
use crate::wire::{Complaint, Decoder, Draft, Progress};

const LONGEST_EVENT: usize = 32 << 20;
/// After the reason for stopping, how long the usage may take.
const USAGE_PATIENCE: Duration = Duration::from_secs(5);
/// After the last event, how long the end of the body may take. Reading that far keeps the connection alive.
const END_PATIENCE: Duration = Duration::from_millis(100);

/// A reply that is arriving.
pub(super) struct Events {
    /// None once the reply is over.
    source: Option<BoxStream<'static, Result<Sse, Complaint>>>,
    decoder: Box<dyn Decoder>,
    draft: Draft,
    timeouts: Timeouts,
    deadline: Deadline,
    begun: bool,
}

#[derive(Clone, Copy)]
enum Deadline {
    At(Instant),
    /// This long after the next wait begins.
    After(Duration),
}

impl Deadline {
    fn instant(&mut self) -> Instant {
        let instant = match *self {
            Self::At(instant) => instant,
            Self::After(patience) => Instant::now() + patience,
        };
        *self = Self::At(instant);
        instant
    }
}

impl Events {
    pub(super) async fn open(
        response: impl Future<Output = Result<Response, Complaint>>,
        decoder: Box<dyn Decoder>,
        draft: Draft,
        timeouts: Timeouts,
    ) -> Result<Self, Complaint> {
        let deadline = Instant::now() + timeouts.first_event;
        let source = timeout_at(deadline, response.and_then(source)).await.map_err(|_| silence(timeouts, false))??;
        Ok(Self { source: Some(source), decoder, draft, timeouts, deadline: Deadline::At(deadline), begun: false })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Chunk>, Complaint> {
        loop {
            if let Some(chunk) = self.draft.take() {
                return Ok(Some(chunk));
            }
            let Some(source) = &mut self.source else { return Ok(None) };
            // Most events are there already, and need neither the clock nor a timer.
            let next = match futures::poll!(source.next()) {
                Poll::Ready(next) => Ok(next),
                Poll::Pending => timeout_at(self.deadline.instant(), source.next()).await,
            };
            match next {
                Ok(Some(Ok(event))) => self.take_in(event).await?,
                Ok(Some(Err(cause))) => self.end(cause)?,
                Ok(None) => self.end(self.draft.unexplained_end())?,
                Err(_) => self.end(silence(self.timeouts, self.begun))?,
            }
        }
    }

    async fn take_in(&mut self, Sse { event, data, .. }: Sse) -> Result<(), Complaint> {
        let progress = match (event.as_deref(), data.as_deref().unwrap_or_default().trim()) {
            (Some("ping" | "keepalive"), _) | (_, "") => Progress::None,
            (Some("error"), data) => return Err(Complaint::read(None, data, None)),
            (_, data) => self.decoder.event(data, &mut self.draft)?,
        };
        match progress {
            Progress::None => {}
            Progress::More if self.draft.stop.is_some() => self.deadline = Deadline::After(USAGE_PATIENCE),
            Progress::More => (self.begun, self.deadline) = (true, Deadline::After(self.timeouts.idle)),
            Progress::Done => {
                if let Some(rest) = self.source.take() {
                    drop(timeout(END_PATIENCE, rest.count()).await);
                }
                self.end(self.draft.unexplained_end())?;
            }
        }
        Ok(())
    }

    /// No more will come. That is a failure, with this cause, unless the reply is whole.
    fn end(&mut self, cause: Complaint) -> Result<(), Complaint> {
        self.source = None;
        self.decoder.end(&mut self.draft);
        self.draft.finish().ok_or(cause)
    }
}

async fn source(mut response: Response) -> Result<BoxStream<'static, Result<Sse, Complaint>>, Complaint> {
    let mut start = Bytes::new();
    while start.trim_ascii().is_empty()
        && let Some(bytes) = response.chunk().await.map_err(|error| http::broken(&error))?
    {
        start = bytes;
    }
    // Whatever its content type says, a success can be one JSON error, one whole reply, or a gateway's web page.
    if matches!(start.trim_ascii_start().first(), Some(b'{' | b'[' | b'<')) {
        let mut body = start.to_vec();
        http::read_rest(&mut response, &mut body, LONGEST_EVENT).await?;
        let data = String::from_utf8_lossy(&body).into_owned();
        return match Complaint::about_document(&data) {
            Some(complaint) => Err(complaint),
            None => Ok(stream::iter([Ok(Sse::default().data(data))]).boxed()),
        };
    }
    let unparsed = Arc::new(AtomicUsize::new(0));
    let counted = unparsed.clone();
    let rest = body::pieces(response).map(move |bytes| {
        let bytes = bytes.map_err(|error| http::broken(&error))?;
        let within = counted.fetch_add(bytes.len(), Ordering::Relaxed) <= LONGEST_EVENT;
        within.then_some(bytes).ok_or_else(|| Complaint::too_long(LONGEST_EVENT))
    });
    // Some servers leave out the blank line after their last event.
    let bytes = stream::iter([Ok(start)]).chain(rest).chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    let events = SseByteStream::new(bytes).inspect_ok(move |_| unparsed.store(0, Ordering::Relaxed));
    let events = events.map_err(|error| match error {
        sse_stream::Error::Body(cause) => cause.downcast().map_or_else(Complaint::transient, |complaint| *complaint),
        error => Complaint::transient(format!("the stream is damaged: {error}")),
    });
    Ok(events.boxed())
}

fn silence(timeouts: Timeouts, begun: bool) -> Complaint {
    let (limit, name) = if begun { (timeouts.idle, "idle") } else { (timeouts.first_event, "first_event") };
    Complaint::transient(format!("it sent nothing for {} s, which is its `{name}_timeout`", limit.as_secs()))
}
