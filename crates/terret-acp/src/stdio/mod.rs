//! `trt acp`: one connection, to the editor that started the process.

mod lines;
mod streams;

use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use lines::{Line, Lines};
use streams::{Blocking, Input, Output};
use terret_core::kernel::Profile;
use terret_core::prelude::*;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use crate::ServeError;
use crate::connection::Connection;
use crate::hub::{Grants, Hub, Limits, Terms};
use crate::rpc::{LONGEST_FRAME, Peer};

/// How long the last answers may take to be written, once the input has ended.
const FAREWELL: Duration = Duration::from_secs(5);

const LIMITS: Limits = Limits { sessions: usize::MAX, idle: Duration::from_secs(2 * 60 * 60), absence: Duration::ZERO };

/// Lets an editor drive this profile through `trt acp`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Editors {
    /// Whether the editor may send a session to another base URL, with the `baseUrl` option.
    allow_base_url: bool,
}

#[async_trait]
impl Plugin for Editors {
    const NAME: &str = "Terret::ACP::Service";
    const PROVIDES: &[Service] = &[Service::of::<Self>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.provide(Arc::new(self))?;
        Ok(())
    }
}

terret_core::register!(Editors);

/// The editor runs as the user, on the user's machine.
struct Local;

impl Terms for Local {
    fn grants(&self, ctx: &Ctx) -> Result<Grants, ServeError> {
        let row = ctx.find::<Editors>().ok_or(ServeError::NoRow)?;
        Ok(Grants { base_url: row.allow_base_url, bridges: true, servers: true, login: true })
    }
}

/// A pair of byte streams that carry the protocol, one frame a line.
pub struct Stdio {
    input: Input,
    output: Output,
    restore: Vec<Blocking>,
}

impl Stdio {
    /// Takes the process's stdin and stdout for the protocol alone. Call it inside a runtime, before booting.
    ///
    /// From then on fd 1 leads to stderr and fd 0 to `/dev/null`, so that neither a `println!` nor a child process
    /// can disturb the stream.
    pub fn take() -> io::Result<Self> {
        let (input, output, restore) = streams::take()?;
        Ok(Self { input, output, restore })
    }

    /// Uses other streams, for a program that holds the client's end itself.
    pub fn over(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        Self { input: Box::new(input), output: Box::new(output), restore: Vec::new() }
    }

    /// Serves until the input ends or `shutdown` fires, and then cancels the running turns and closes the sessions.
    /// They stay in the store; the caller shuts the profile's runtimes down.
    ///
    /// It fails at once if the profile does not boot, or has no `acp` row.
    pub async fn serve(self, profile: Arc<dyn Profile>, shutdown: CancellationToken) -> Result<(), ServeError> {
        let Self { input, mut output, restore: _restore } = self;
        let hub = Hub::start(profile, Arc::new(Local), LIMITS).await?;
        let connection = Connection::new(hub.clone(), None);
        let mut writing = pin!(write(connection.peer(), &mut output));
        let (ended, can_write) = tokio::select! {
            read = read(&connection, input) => (read, true),
            () = shutdown.cancelled() => (Ok(()), true),
            never = hub.keep_tidy() => match never {},
            written = &mut writing => (written, false),
        };
        if !can_write {
            connection.peer().close();
        }
        hub.cancel_turns();
        let flushed = async { if can_write { writing.await } else { Ok(()) } };
        let _ = tokio::time::timeout(FAREWELL, futures::future::join(connection.finish(), flushed)).await;
        connection.peer().close();
        hub.close_all().await;
        match ended {
            Err(error) if matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset) => Ok(()),
            ended => Ok(ended?),
        }
    }
}

async fn read(connection: &Arc<Connection>, input: Input) -> io::Result<()> {
    let mut lines = Lines::new(input, LONGEST_FRAME);
    while let Some(line) = lines.next().await? {
        match line {
            Line::Whole(frame) if frame.trim_ascii().is_empty() => {}
            Line::Whole(frame) => connection.receive(&frame).await,
            Line::TooLong(start) => connection.refuse_long(&start, LONGEST_FRAME).await,
        }
    }
    Ok(())
}

async fn write(peer: &Peer, output: &mut Output) -> io::Result<()> {
    while let Some(frames) = peer.outgoing().await {
        output.write_all(&frames).await?;
        output.flush().await?;
    }
    Ok(())
}
