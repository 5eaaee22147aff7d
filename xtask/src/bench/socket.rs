//! `trt serve`, and a client of it.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use terret_testkit::World;
use tungstenite::{ClientRequestBuilder, WebSocket};

const TOKEN: &str = "a-token-for-the-benchmark";

/// A server in the default profile. Dropping it kills it.
pub(super) struct Server {
    pub(super) child: Child,
    url: String,
}

pub(super) struct Client {
    socket: WebSocket<TcpStream>,
    cwd: Value,
    sent: u64,
}

impl Server {
    pub(super) fn start(world: &World) -> Self {
        let mut command = world.command(&["serve", "--profile", "default", "--listen", "127.0.0.1:0"]);
        let mut child = command.env("TERRET_SERVE_TOKEN", TOKEN).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines.find_map(|line| line.strip_prefix("listening on ").map(String::from)).unwrap();
        std::thread::spawn(move || lines.for_each(|line| eprintln!("{line}")));
        Self { child, url }
    }

    pub(super) fn connect(&self, world: &World) -> Client {
        let uri: tungstenite::http::Uri = self.url.parse().unwrap();
        let stream = TcpStream::connect(uri.authority().unwrap().as_str()).unwrap();
        stream.set_nodelay(true).unwrap();
        let request = ClientRequestBuilder::new(uri).with_header("Authorization", format!("Bearer {TOKEN}"));
        let mut client =
            Client { socket: tungstenite::client(request, stream).unwrap().0, cwd: json!(world.project), sent: 0 };
        client.call("initialize", json!({"protocolVersion": 1}));
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

impl Client {
    pub(super) fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params});
        self.socket.send(request.to_string().into()).unwrap();
    }

    /// The next frame, which must not be an error.
    pub(super) fn receive(&mut self) -> Value {
        loop {
            if let tungstenite::Message::Text(text) = self.socket.read().unwrap() {
                let frame: Value = serde_json::from_str(&text).unwrap();
                assert!(frame.get("error").is_none(), "{frame}");
                return frame;
            }
        }
    }

    pub(super) fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        std::iter::repeat_with(|| self.receive())
            .find_map(|mut frame| frame.get_mut("result").map(Value::take))
            .unwrap()
    }

    pub(super) fn new_session(&mut self) -> Value {
        self.call("session/new", json!({"cwd": self.cwd, "mcpServers": []}))["sessionId"].take()
    }
}

pub(super) fn prompt(session: &Value, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}
