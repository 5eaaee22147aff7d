//! One WebSocket, with one frame in each text message.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, close_code};
use futures::stream::{SplitSink, SplitStream};
use futures::{FutureExt, SinkExt, StreamExt};
use tokio::time::{Instant, interval_at, timeout};
use tokio_util::sync::CancellationToken;

use crate::connection::Connection;
use crate::rpc::Peer;

/// How often the client is pinged, which also keeps proxies from dropping a quiet connection.
const PING: Duration = Duration::from_secs(20);
/// A client that sends nothing for this long, not even a pong, is gone.
const SILENCE: Duration = Duration::from_secs(90);
/// How long the last answers may take to be written.
const FAREWELL: Duration = Duration::from_secs(3);

type Sink = SplitSink<WebSocket, Message>;

/// Serves until either side ends the connection, or `closing` fires. Its turns go on.
pub(super) async fn converse(
    socket: WebSocket,
    connection: Arc<Connection>,
    longest: usize,
    closing: CancellationToken,
) {
    let ((mut sink, stream), peer) = (socket.split(), connection.peer());
    let listening = async {
        let leaving = async {
            closing.cancelled().await;
            let _ = timeout(FAREWELL, connection.finish()).await;
            Some(CloseFrame { code: close_code::AWAY, reason: "the server is shutting down".into() })
        };
        let farewell = tokio::select! {
            biased;
            farewell = leaving => farewell,
            farewell = read(&connection, stream, longest) => farewell,
            () = peer.closed().cancelled() => None,
        };
        peer.close();
        farewell
    };
    let speaking = async {
        let out_of_time = peer.closed().cancelled().then(|()| tokio::time::sleep(FAREWELL));
        tokio::select! {
            _ = write(peer, &mut sink) => peer.close(),
            () = out_of_time => {}
        }
    };
    let (farewell, ()) = tokio::join!(listening, speaking);
    let _ = timeout(FAREWELL, sink.send(Message::Close(farewell))).await;
    // If the client closed first, this writes the reply that it is owed.
    let _ = timeout(FAREWELL, sink.close()).await;
}

/// Gives the reason to close with, if the client is owed one.
async fn read(connection: &Arc<Connection>, mut stream: SplitStream<WebSocket>, longest: usize) -> Option<CloseFrame> {
    loop {
        match timeout(SILENCE, stream.next()).await.ok()?? {
            Ok(Message::Text(frame)) if frame.len() > longest => {
                connection.refuse_long(frame.as_bytes(), longest).await
            }
            Ok(Message::Text(frame)) => connection.receive(frame.as_bytes()).await,
            Ok(Message::Close(_)) => return None,
            // The transport's specification has binary messages ignored.
            Ok(Message::Binary(_) | Message::Ping(_) | Message::Pong(_)) => {}
            Err(error) => {
                let error = error.into_inner();
                let tungstenite::Error::Capacity(_) = error.downcast_ref()? else { return None };
                connection.refuse_long(&[], longest).await;
                let reason = format!("a frame may have at most {longest} bytes").into();
                return Some(CloseFrame { code: close_code::SIZE, reason });
            }
        }
    }
}

async fn write(peer: &Peer, sink: &mut Sink) -> Result<(), axum::Error> {
    let mut pings = interval_at(Instant::now() + PING, PING);
    loop {
        tokio::select! {
            frames = peer.outgoing() => {
                let Some(frames) = frames else { return Ok(()) };
                for frame in String::from_utf8_lossy(&frames).lines() {
                    sink.feed(Message::text(frame)).await?;
                }
                sink.flush().await?;
            }
            _ = pings.tick() => sink.send(Message::Ping(Default::default())).await?,
        }
    }
}
