use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::Reply;

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

/// A request that the server received.
#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `POST`.
    pub method: String,
    /// The path and query.
    pub path: String,
    /// The headers, with their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body.
    pub body: String,
    /// When its last byte arrived.
    pub at: Instant,
}

impl Request {
    /// The body as JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// The Chat Completions messages.
    pub fn messages(&self) -> Vec<Value> {
        self.json()["messages"].as_array().cloned().unwrap_or_default()
    }

    /// The text of every tool result, oldest first.
    pub fn results(&self) -> Vec<String> {
        let text =
            |message: Value| message["content"].as_str().map_or_else(|| message["content"].to_string(), String::from);
        self.messages().into_iter().filter(|message| message["role"] == "tool").map(text).collect()
    }

    /// The names of the tools on offer.
    pub fn tool_names(&self) -> Vec<String> {
        let tools = self.json()["tools"].as_array().cloned().unwrap_or_default();
        tools
            .iter()
            .filter_map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().map(String::from))
            .collect()
    }
}

/// A scripted model server on loopback.
///
/// A request that offers tools is the agent's own, and gets the next reply of the script. Any other, such as one
/// for a title, a summary or a listing, is an aside.
pub struct ModelServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

struct State {
    script: VecDeque<Reply>,
    otherwise: Responder,
    aside: Option<Responder>,
    requests: Vec<Request>,
    asides: Vec<Request>,
}

impl ModelServer {
    /// Starts one. Past its script it says `done`.
    pub fn start() -> Self {
        let server = Self::plain();
        server.aside(|request| match request.method.as_str() {
            "GET" => Reply::json(200, &json!({"object": "list", "data": [{"id": "mock-model"}]})),
            _ => Reply::text(["An aside"]),
        });
        server
    }

    /// Starts one with no asides: every request follows the script.
    pub fn plain() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let otherwise = Arc::new(|_: &Request| Reply::text(["done"]));
        let state = State { script: VecDeque::new(), otherwise, aside: None, requests: Vec::new(), asides: Vec::new() };
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::new(Mutex::new(state)) };
        let state = Arc::downgrade(&server.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| state.strong_count() > 0) {
                let state = state.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        server
    }

    /// `http://127.0.0.1:PORT`.
    pub fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The base URL, which ends in `/v1`.
    pub fn url(&self) -> String {
        self.origin() + "/v1"
    }

    /// Adds to the script.
    pub fn say(&self, reply: Reply) -> &Self {
        self.state.lock().script.push_back(reply);
        self
    }

    /// Sets what is said when the script is spent.
    pub fn otherwise(&self, respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.lock().otherwise = Arc::new(respond);
    }

    /// Sets what is said to asides.
    pub fn aside(&self, respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.lock().aside = Some(Arc::new(respond));
    }

    /// The agent's own requests so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().requests.clone()
    }

    /// The same, and forgets them.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().requests)
    }

    /// The newest of them.
    pub fn last(&self) -> Request {
        self.state.lock().requests.last().cloned().expect("the model has had no request")
    }

    /// The asides so far.
    pub fn asides(&self) -> Vec<Request> {
        self.state.lock().asides.clone()
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        // Wakes the listener once the state is gone, so that its thread ends.
        let address = self.address;
        thread::spawn(move || TcpStream::connect(address));
    }
}

fn serve(stream: TcpStream, state: &Weak<Mutex<State>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(&stream);
    while let (Some(request), Some(state)) = (read_request(&mut reader)?, state.upgrade()) {
        let reply = choose(&state, request);
        drop(state);
        write_reply(&stream, &reply)?;
        if reply.cut {
            break;
        }
    }
    Ok(())
}

fn choose(state: &Mutex<State>, request: Request) -> Reply {
    let mut state = state.lock();
    let respond = match state.aside.clone().filter(|_| !request.body.contains(r#""tools":[{"#)) {
        Some(aside) => {
            state.asides.push(request.clone());
            aside
        }
        None => {
            state.requests.push(request.clone());
            if let Some(reply) = state.script.pop_front() {
                return reply;
            }
            state.otherwise.clone()
        }
    };
    drop(state);
    respond(&request)
}

fn read_request(reader: &mut BufReader<&TcpStream>) -> io::Result<Option<Request>> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(first) = lines.next() else { return Ok(None) };
    let header =
        |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    let headers: BTreeMap<_, _> = lines.filter_map(header).collect();
    let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
    let mut body = String::with_capacity(length);
    if reader.take(length as u64).read_to_string(&mut body)? < length {
        return Ok(None);
    }
    let mut words = first.split(' ').map(String::from);
    let (method, path) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    Ok(Some(Request { method, path, headers, body, at: Instant::now() }))
}

fn write_reply(mut stream: &TcpStream, reply: &Reply) -> io::Result<()> {
    let mut out = format!("HTTP/1.1 {} Scripted\r\ntransfer-encoding: chunked\r\n", reply.status).into_bytes();
    reply.headers.iter().try_for_each(|(name, value)| write!(out, "{name}: {value}\r\n"))?;
    out.extend(b"\r\n");
    for chunk in reply.chunks.iter().filter(|chunk| !chunk.is_empty()) {
        if !reply.pace.is_zero() {
            stream.write_all(&std::mem::take(&mut out))?;
            thread::sleep(reply.pace);
        }
        write!(out, "{:x}\r\n", chunk.len())?;
        out.extend(chunk.iter().chain(b"\r\n"));
    }
    if !reply.cut {
        out.extend(b"0\r\n\r\n");
    }
    stream.write_all(&out)
}
