//! The WebSocket server, on loopback.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use terret_acp::{ServeError, serve_websocket};
use terret_core::CancellationToken;
use terret_core::kernel::{Row, Runtime};
use terret_core::log::Stop;
use terret_core::model::{BaseUrlAllowed, Chunk};
use terret_core::testing::{Builder, Harness};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::client::Client;
use crate::sessions::{Started, open_session, stdio_server};
use crate::{ON_THE_HOST, agent, bash, held_reply};

const TOKEN: &str = "the-shared-token";

struct Server {
    harness: Harness,
    address: SocketAddr,
    shutdown: CancellationToken,
    served: JoinHandle<Result<(), ServeError>>,
}

fn rows(serve: Value) -> Builder {
    let rows = agent(ON_THE_HOST).row("Terret::ACP::Serve", serve);
    rows.var("TERRET_SERVE_TOKEN", TOKEN)
}

async fn eventually(mut ready: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !ready().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(terret_testkit::PATIENCE, waiting).await.unwrap();
}

impl Server {
    async fn start(rows: Builder) -> Self {
        let (harness, shutdown) = (rows.boot().await, CancellationToken::new());
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let served = tokio::spawn(serve_websocket(Arc::new(harness.runtime.clone()), address, shutdown.clone()));
        eventually(async || TcpStream::connect(address).await.is_ok()).await;
        Self { harness, address, shutdown, served }
    }

    /// A client, or the status of the refusal.
    async fn knock(&self, headers: &[(&'static str, &str)]) -> Result<Client, u16> {
        let mut request = format!("ws://{}/acp", self.address).into_client_request().unwrap();
        headers.iter().for_each(|(name, value)| drop(request.headers_mut().insert(*name, value.parse().unwrap())));
        let (socket, response) = match tokio_tungstenite::connect_async(request).await {
            Err(Error::Http(response)) => return Err(response.status().as_u16()),
            connected => connected.unwrap(),
        };
        assert!(response.headers().contains_key("acp-connection-id"));
        let (sink, stream) = socket.split();
        let text = |frame| std::future::ready(Ok::<_, io::Error>(Message::text(String::from_utf8(frame).unwrap())));
        let frames =
            stream.filter_map(|message| async { message.ok().filter(Message::is_text).map(|it| it.to_string()) });
        let sink = sink.sink_map_err(io::Error::other).with(text);
        Ok(Client::new(Box::pin(sink), frames.boxed(), self.harness.project().into()))
    }

    async fn connect_as(&self, token: &str, capabilities: Value) -> Client {
        let mut client = self.knock(&[("authorization", &format!("Bearer {token}"))]).await.unwrap();
        client.initialize(capabilities).await;
        client
    }

    async fn connect(&self) -> Client {
        self.connect_as(TOKEN, json!({})).await
    }

    async fn get(&self, path: &str) -> String {
        let (mut stream, mut response) = (TcpStream::connect(self.address).await.unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        stream.read_to_string(&mut response).await.unwrap();
        response
    }

    async fn until_measured(&self, line: &str) {
        eventually(async || self.get("/metrics").await.lines().any(|measured| measured == line)).await;
    }
}

#[tokio::test]
async fn it_never_starts_without_a_usable_token() {
    let harness = agent(ON_THE_HOST).var("TERRET_SERVE_TOKEN", " ").boot().await;
    let served =
        serve_websocket(Arc::new(harness.runtime.clone()), ([127, 0, 0, 1], 0).into(), CancellationToken::new());
    assert!(matches!(served.await, Err(ServeError::NoToken)));
    for (config, cause) in [
        (json!({"tokens": {"ann": ""}}), "`ann` is empty"),
        (json!({"tokens": {"ann": "same", "bob": "same"}}), "`bob` is the same"),
        (json!({"origins": ["*"]}), "not an origin"),
    ] {
        let booted =
            Runtime::boot(harness.ctx().host().clone(), &[Row::new("serve", "Terret::ACP::Serve", config)]).await;
        assert!(booted.is_err_and(|error| error.to_string().contains(cause)), "{cause}");
    }
}

#[tokio::test]
async fn the_token_and_the_origin_are_checked_before_the_upgrade() {
    let server = Server::start(rows(json!({"origins": ["https://App.example.com:443/"]}))).await;
    let (good, listed) = (("authorization", "bearer the-shared-token"), ("origin", "https://app.example.com"));
    for (headers, status) in [
        (&[][..], Some(401)),
        (&[("authorization", "Bearer the-shared-toke")], Some(401)),
        (&[("authorization", "Bearer ")], Some(401)),
        (&[("authorization", "Basic the-shared-token")], Some(401)),
        (&[listed], Some(401)),
        (&[good, ("origin", "https://app.example.com.example.net")], Some(403)),
        (&[good, ("origin", "null")], Some(403)),
        (&[good], None),
        (&[listed, ("sec-websocket-protocol", "acp, bearer.the-shared-token")], None),
    ] {
        assert_eq!(server.knock(headers).await.err(), status, "{headers:?}");
    }
    assert!(server.get("/healthz").await.ends_with("\r\n\r\nok\n"));
    server.until_measured(r#"terret_refused_connections_total{reason="token"} 5"#).await;
}

#[tokio::test]
async fn a_named_token_sees_only_its_own_sessions() {
    let server = Server::start(rows(json!({"tokens": {"ann": "token-of-ann", "bob": "token-of-bob"}}))).await;
    let (mut ann, mut bob) =
        (server.connect_as("token-of-ann", json!({})).await, server.connect_as("token-of-bob", json!({})).await);
    let (session, reply) = (ann.new_session().await, held_reply(&server.harness.model));
    reply.send(Chunk::Text("I saw token-of-bob here".into())).unwrap();
    let prompt = ann.begin_prompt(&session, "go").await;
    ann.until_update("agent_message_chunk").await;

    assert_eq!(bob.call("session/list", json!({})).await.unwrap()["sessions"], json!([]));
    let params =
        json!({"sessionId": session, "prompt": [{"type": "text", "text": "x"}], "modeId": "plan", "title": "x"});
    for method in ["load", "resume", "fork", "prompt", "set_mode", "set_title"] {
        assert_eq!(bob.set_up(&format!("session/{method}"), params.clone()).await.unwrap_err().0, -32002, "{method}");
    }
    for method in ["_terret/events", "_session/steering"] {
        assert_eq!(bob.call(method, params.clone()).await.unwrap_err().0, -32002, "{method}");
    }
    bob.cancel(&session).await;
    bob.call("session/close", params.clone()).await.unwrap();
    bob.call("session/delete", params).await.unwrap();

    reply.send(Chunk::Stop(Stop::EndTurn)).unwrap();
    drop(reply);
    assert_eq!((ann.stop_reason(&prompt).await, ann.said()), ("end_turn".into(), "I saw [REDACTED] here".into()));
    assert_eq!(ann.call("session/list", json!({})).await.unwrap()["sessions"][0]["sessionId"], session);
    server.connect().await.load(&session).await.unwrap();
}

#[tokio::test]
async fn a_remote_client_gets_no_process_base_url_or_bridge_unless_the_row_says_so() {
    for allowed in [false, true] {
        let grants = json!({"allow_base_url": allowed, "allow_editor_bridges": allowed, "allow_mcp_servers": allowed});
        let for_editors = json!({"allow_base_url": true});
        let server =
            Server::start(rows(grants).row("Terret::ACP::Service", for_editors).file("a.txt", "on disk")).await;
        let (harness, started) = (&server.harness, Started::install(&server.harness));
        let mut client = server.connect_as(TOKEN, json!({"fs": {"readTextFile": true}})).await;
        client.on("fs/read_text_file", |_| Ok(json!({"content": "unsaved"})));
        let session = client.new_session_with(json!({"mcpServers": [stdio_server("mine")]})).await;

        let read = client.tool(harness, &session, "Read", json!({"file_path": "a.txt"})).await;
        let may_move = open_session(harness, &session).unwrap().ctx().find::<BaseUrlAllowed>().is_some();
        assert_eq!([read.contains("unsaved"), may_move, started.0.lock().len() == 1], [allowed; 3]);
        assert_eq!(client.wire().contains("allow_mcp_servers"), !allowed);
        assert_eq!(client.call("logout", json!({})).await.unwrap_err().0, -32601);
    }
}

#[tokio::test]
async fn a_client_that_returns_gets_exactly_what_it_missed() {
    let server = Server::start(rows(json!({}))).await;
    let events =
        |client: &Client| Vec::from_iter(client.received("_terret/event").iter().map(|it| it["event"].clone()));
    let mut first = server.connect().await;
    let (session, reply) = (first.new_session().await, held_reply(&server.harness.model));
    first.call("_terret/events", json!({"sessionId": session})).await.unwrap();
    first.begin_prompt(&session, "go").await;
    reply.send(Chunk::Text("before ".into())).unwrap();
    first.until(|frame| frame["params"]["event"]["type"] == "text").await;
    let mut seen = events(&first);
    drop(first);
    server.until_measured("terret_connections 0").await;

    reply.send(Chunk::Text("during ".into())).unwrap();
    let mut second = server.connect().await;
    assert_eq!(second.call("_terret/events", json!({"sessionId": session, "after": 999})).await.unwrap_err().0, -32602);
    second.call("_terret/events", json!({"sessionId": session, "after": seen.last().unwrap()["seq"]})).await.unwrap();
    reply.send(Chunk::Stop(Stop::EndTurn)).unwrap();
    drop(reply);
    second.until(|frame| frame["params"]["event"]["type"] == "turn_ended").await;

    // The stream outlasts the session's being closed and opened again by someone else.
    let mut third = server.connect().await;
    third.call("session/close", json!({"sessionId": session})).await.unwrap();
    third.call("session/set_title", json!({"sessionId": session, "title": "Last"})).await.unwrap();
    second.until(|frame| frame["params"]["event"]["type"] == "title").await;
    seen.extend(events(&second));
    assert_eq!(json!(seen), json!(open_session(&server.harness, &session).unwrap().records().await.unwrap()));
    server.until_measured(r#"terret_turns_total{stop="end_turn"} 1"#).await;
}

#[tokio::test]
async fn a_pending_approval_is_asked_again_whether_or_not_the_old_connection_is_known_to_be_dead() {
    for known in [true, false] {
        let server = Server::start(rows(json!({})).row("Terret::Approvals", json!({}))).await;
        let mut first = server.connect().await;
        let session = first.new_session().await;
        server.harness.model.call("Bash", bash("echo once >> count")).say("finished");
        first.begin_prompt(&session, "the task").await;
        first.until_method("session/request_permission").await;
        let lingering = (!known).then_some(first);
        server.until_measured(&format!("terret_connections {}", usize::from(!known))).await;

        let mut second = server.connect().await;
        second.choose("allow_once");
        second.load(&session).await.unwrap();
        second.until_update("agent_message_chunk").await;
        assert_eq!(second.text("user_message_chunk"), "the task");
        assert_eq!(std::fs::read(server.harness.project().join("count")).unwrap(), b"once\n");
        if let Some(mut first) = lingering {
            first.until_method("$/cancel_request").await;
        }
    }
}

#[tokio::test]
async fn each_limit_is_a_clear_refusal() {
    let server = Server::start(rows(json!({"max_connections": 1, "max_sessions": 1, "max_frame_bytes": 1000}))).await;
    let mut client = server.connect().await;
    assert_eq!(server.knock(&[("authorization", &format!("Bearer {TOKEN}"))]).await.err(), Some(503));
    let session = client.new_session().await;
    assert!(client.set_up("session/new", json!({})).await.unwrap_err().1.contains("max_sessions"));
    assert!(client.prompt(&session, &"x".repeat(1000)).await.unwrap_err().1.contains("1000 bytes"));
    client.write("x".repeat(3000)).await;
    client.until(|frame| frame.get("id") == Some(&Value::Null)).await;
    while client.read().await.is_some() {}

    // A session that nobody views gives up its place.
    server.until_measured("terret_connections 0").await;
    server.connect().await.new_session().await;
    assert!(open_session(&server.harness, &session).is_none());
}

#[tokio::test]
async fn a_drain_lets_turns_finish_and_starts_nothing_new() {
    for (drain_secs, expected) in [(600, "end_turn"), (0, "carries it on")] {
        let server = Server::start(rows(json!({"drain_secs": drain_secs}))).await;
        let mut client = server.connect().await;
        let (session, idle) = (client.new_session().await, client.new_session().await);
        let reply = held_reply(&server.harness.model);
        let prompt = client.begin_prompt(&session, "go").await;
        server.until_measured("terret_running_turns 1").await;
        server.shutdown.cancel();
        if drain_secs > 0 {
            eventually(async || server.get("/healthz").await.contains(" 503 ")).await;
            assert_eq!(server.knock(&[("authorization", &format!("Bearer {TOKEN}"))]).await.err(), Some(503));
            assert!(client.prompt(&idle, "go").await.unwrap_err().1.contains("shutting down"));
            reply.send(Chunk::Stop(Stop::EndTurn)).unwrap();
            drop(reply);
        }
        assert!(format!("{:?}", client.answer(&prompt).await).contains(expected));
        while client.read().await.is_some() {}
        server.served.await.unwrap().unwrap();
    }
}
