//! `trt serve`: the same connections, over WebSocket.

mod door;
mod metrics;
mod row;
mod socket;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::{State, WebSocketUpgrade};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use door::Refusal;
use metrics::Metrics;
use row::Serve;
use terret_core::kernel::{Ctx, Profile};
use terret_core::session::{Logged, Session};
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::ServeError;
use crate::connection::Connection;
use crate::hub::{Grants, Hub, Limits, Terms};

/// How long cancelled turns may take to end.
const LAST_TURNS: Duration = Duration::from_secs(5);
/// The buffers of each socket, in bytes. The defaults would be most of an idle connection's memory.
const BUFFER: usize = 16 << 10;

struct Server {
    hub: Arc<Hub>,
    /// The row as it was at the start, for the limits.
    row: Arc<Serve>,
    metrics: Arc<Metrics>,
    connections: TaskTracker,
    closing: CancellationToken,
}

/// A client that is not on this machine may do only what the `serve` row says.
struct Remote(Arc<Metrics>);

impl Terms for Remote {
    fn grants(&self, ctx: &Ctx) -> Result<Grants, ServeError> {
        let row = Serve::of(ctx);
        let (base_url, bridges, servers) = (row.allow_base_url, row.allow_editor_bridges, row.allow_mcp_servers);
        Ok(Grants { base_url, bridges, servers, login: false })
    }

    fn opened(&self, session: &Session) {
        let metrics = self.0.clone();
        session.ctx().observe(move |logged: &Logged| metrics.logged(logged));
    }
}

/// Serves the protocol at `ws://LISTEN/acp`, with `/healthz` and `/metrics`, and prints that address on stderr.
///
/// When `shutdown` fires it drains: it refuses new connections and turns, lets the running turns finish or cancels
/// them, and returns. The caller then shuts the profile's runtimes down. It fails at once if there is no token.
pub async fn serve_websocket(
    profile: Arc<dyn Profile>,
    listen: SocketAddr,
    shutdown: CancellationToken,
) -> Result<(), ServeError> {
    let runtime = profile.current().await.map_err(ServeError::Profile)?;
    let (ctx, row) = (runtime.ctx(), Serve::of(runtime.ctx()));
    match door::shared_token(ctx) {
        Some(token) => ctx.host().keep_secret(token),
        None if row.tokens.is_empty() => return Err(ServeError::NoToken),
        None => {}
    }
    let (idle, absence) = (seconds(row.idle_secs.get()), seconds(row.approval_wait_secs));
    let (limits, metrics) = (Limits { sessions: row.max_sessions.get(), idle, absence }, Arc::<Metrics>::default());
    let hub = Hub::start(profile, Arc::new(Remote(metrics.clone())), limits).await?;
    let server =
        Arc::new(Server { hub, row, metrics, connections: TaskTracker::new(), closing: CancellationToken::new() });

    let listener = TcpListener::bind(listen).await.map_err(|source| ServeError::Listen { address: listen, source })?;
    eprintln!("listening on ws://{}/acp", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes =
        Router::new().route("/acp", get(connect)).route("/healthz", get(health)).route("/metrics", get(measure));
    tokio::select! {
        served = axum::serve(listener, routes.with_state(server.clone())) => Ok(served?),
        never = server.hub.keep_tidy() => match never {},
        () = async { shutdown.cancelled().await; server.drain().await } => Ok(()),
    }
}

impl Server {
    async fn admit(&self, headers: &HeaderMap) -> Result<(Option<String>, TaskTrackerToken), Refusal> {
        let owner = door::admit(self.hub.working().await.ctx(), headers)?;
        let place = self.connections.token();
        if self.hub.turns.is_closed() {
            return Err(Refusal::Draining);
        }
        if self.connections.len() > self.row.max_connections.get() {
            return Err(Refusal::Full);
        }
        Ok((owner, place))
    }

    async fn drain(&self) {
        let turns = &self.hub.turns;
        turns.close();
        let _ = timeout(seconds(self.row.drain_secs), turns.wait()).await;
        self.hub.abandon_turns();
        let _ = timeout(LAST_TURNS, turns.wait()).await;
        self.hub.cancel_turns();
        self.closing.cancel();
        self.connections.close();
        self.connections.wait().await;
        self.hub.close_all().await;
    }
}

async fn connect(
    State(server): State<Arc<Server>>,
    headers: HeaderMap,
    upgrade: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refusal> {
    let (owner, place) = server.admit(&headers).await.inspect_err(|refusal| server.metrics.refused(*refusal))?;
    let longest = server.row.max_frame_bytes.get();
    // A frame somewhat over the limit is still read, so that it can be refused without ending the connection.
    let readable = longest.saturating_mul(2);
    let upgraded = upgrade.map(|upgrade| {
        let upgrade = upgrade.protocols(["acp"]).read_buffer_size(BUFFER).write_buffer_size(BUFFER);
        let response = upgrade.max_message_size(readable).max_frame_size(readable).on_upgrade(async move |socket| {
            let _place = place;
            socket::converse(socket, Connection::new(server.hub.clone(), owner), longest, server.closing.clone()).await;
        });
        ([("acp-connection-id", uuid::Uuid::new_v4().to_string())], response)
    });
    Ok(upgraded.into_response())
}

async fn health(State(server): State<Arc<Server>>) -> impl IntoResponse {
    if server.hub.turns.is_closed() {
        (StatusCode::SERVICE_UNAVAILABLE, "draining\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn measure(State(server): State<Arc<Server>>) -> impl IntoResponse {
    let gauges = [
        ("connections", "Open connections.", server.connections.len()),
        ("sessions", "Open sessions.", server.hub.all().len()),
        ("running_turns", "Turns in progress.", server.hub.turns.len()),
    ];
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], server.metrics.render(&gauges))
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}
