//! Two `trt serve` nodes on one Postgres. `.ci/setup/postgres` starts the server.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use terret_testkit::PATIENCE;
use tungstenite::client::IntoClientRequest;
use tungstenite::{Message, WebSocket};

use crate::*;

const TOKEN: &str = "a-token-for-the-two-nodes";

/// A world whose store is an empty database of this name.
fn fleet(name: &str, lease_seconds: u32) -> World {
    let var = |name| std::env::var(name).expect("run `eval \"$(.ci/setup/postgres)\"` first");
    let (mut world, server) = (world(), var("TERRET_TEST_POSTGRES"));
    let (drop, create) = (format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)"), format!("CREATE DATABASE {name}"));
    let made = Command::new("psql").args([&format!("{server}/postgres"), "-c", &drop, "-c", &create]).output().unwrap();
    assert!(made.status.success(), "{made:?}");
    let url = format!("{server}/{name}?sslmode=verify-full&sslrootcert={}", var("TERRET_TEST_POSTGRES_CA"));
    world.env.extend([("DATABASE_URL".into(), url), ("TERRET_SERVE_TOKEN".into(), TOKEN.into())]);
    let config = format!("{{url: !env DATABASE_URL, lease_seconds: {lease_seconds}}}");
    world.patch(&[&format!("{{id: store, plugin: 'Terret::Store::Postgres', config: {config}}}")]);
    world
}

/// A server, and one client of it.
struct Node {
    process: Child,
    socket: WebSocket<TcpStream>,
    sent: u64,
    /// The records that `_terret/events` has brought.
    followed: Vec<Value>,
}

impl Node {
    fn start(world: &World) -> Self {
        let mut command = world.command(&["serve", "--profile", "default", "--listen", "127.0.0.1:0"]);
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut stderr = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = stderr.find_map(|line| Some(line.strip_prefix("listening on ")?.to_owned())).unwrap();
        std::thread::spawn(move || stderr.for_each(|line| eprintln!("{line}")));

        let mut request = url.into_client_request().unwrap();
        request.headers_mut().insert("authorization", format!("Bearer {TOKEN}").parse().unwrap());
        let stream = TcpStream::connect(request.uri().authority().unwrap().as_str()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let socket = tungstenite::client(request, stream).unwrap().0;
        let mut node = Self { process, socket, sent: 0, followed: Vec::new() };
        node.call("initialize", json!({"protocolVersion": 1}));
        node
    }

    fn send(&mut self, method: &str, params: Value) {
        self.sent += 1;
        let frame = json!({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params});
        self.socket.send(Message::text(frame.to_string())).unwrap();
    }

    fn receive(&mut self) -> Value {
        let Message::Text(text) = self.socket.read().unwrap() else { return Value::Null };
        let frame: Value = serde_json::from_str(&text).unwrap();
        self.followed.extend((frame["method"] == "_terret/event").then(|| frame["params"]["event"].clone()));
        frame
    }

    /// The response to the newest request.
    fn answer(&mut self) -> Value {
        let id = self.sent;
        std::iter::repeat_with(|| self.receive()).find(|frame| frame["id"] == id && frame["method"].is_null()).unwrap()
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        self.answer()
    }

    /// Starts a turn in a new session, and returns while its command runs.
    fn begin(&mut self, world: &World) -> String {
        world.model.say(bash("echo first >> marks; until [ -e go ]; do sleep 0.05; done"));
        let made = self.call("session/new", json!({"cwd": world.project, "mcpServers": []}));
        let session = made["result"]["sessionId"].as_str().unwrap().to_owned();
        self.send("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": "go"}]}));
        wait_for("the command", || read(world, "marks") == "first\n");
        session
    }

    fn carry_on(&mut self, session: &str) -> Value {
        self.call("session/prompt", json!({"sessionId": session, "prompt": []}))
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// Stops the first node in the middle of a command, and has the second finish the session.
fn hand_over(world: &World, signal: Signal) -> (Node, String) {
    let (mut first, mut second) = (Node::start(world), Node::start(world));
    let session = first.begin(world);
    assert_eq!(second.call("session/list", json!({}))["result"]["sessions"][0]["sessionId"], session);
    second.call("_terret/events", json!({"sessionId": session, "after": 0}));
    assert_eq!(second.carry_on(&session)["error"]["data"]["retryable"], true);
    let before = log(world, &session);

    first.signal(signal);
    world.model.say(bash("echo second >> marks"));
    wait_for("the other node to finish", || second.carry_on(&session)["result"]["stopReason"] == "end_turn");

    let results = world.model.last().results();
    assert!(results.len() == 2 && results[0].contains("outcome unknown"), "{results:?}");
    assert_eq!(read(world, "marks"), "first\nsecond\n");
    let after = log(world, &session);
    assert!(after.starts_with(&before));
    while second.followed.len() < after.len() {
        second.receive();
    }
    assert_eq!(second.followed[..after.len()], after);
    (first, session)
}

#[test]
#[ignore = "needs Postgres"]
fn a_killed_node_is_replaced_without_waiting_for_its_lease() {
    hand_over(&fleet("fleet_killed", 3600), Signal::KILL);
}

#[test]
#[ignore = "needs Postgres"]
fn a_frozen_node_is_replaced_and_can_do_nothing_when_it_thaws() {
    let world = fleet("fleet_frozen", 3);
    let (mut thawed, session) = hand_over(&world, Signal::STOP);
    let (finished, asked) = (log(&world, &session), world.model.requests().len());
    world.write("go", "");
    thawed.signal(Signal::CONT);

    let answer = thawed.answer();
    assert!(answer["error"]["message"].as_str().unwrap().contains("taken over"), "{answer}");
    assert_eq!((log(&world, &session), world.model.requests().len()), (finished, asked));

    let again = json!({"sessionId": session, "prompt": [{"type": "text", "text": "and now?"}]});
    assert_eq!(thawed.call("session/prompt", again)["result"]["stopReason"], "end_turn");
    assert_eq!((world.model.last().results().len(), read(&world, "marks")), (2, "first\nsecond\n".into()));
}

#[test]
#[ignore = "needs Postgres"]
fn sessions_move_from_sqlite_to_postgres_unchanged() {
    let (exported, to) = (sessions(&hostile_world(), &["export", "--all"]), fleet("fleet_moved", 5));
    to.write("all.jsonl", &exported);
    sessions(&to, &["import", "all.jsonl"]);
    assert_eq!(sessions(&to, &["export", "--all"]), exported);
}
