use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{PATIENCE, wait_for};

type Handler = Arc<dyn Fn(&Value) -> Option<Value> + Send + Sync>;

/// A JSON-RPC error. Code 0 means that the agent exited without answering.
#[derive(Debug, Clone, PartialEq)]
pub struct RpcError {
    /// The code.
    pub code: i64,
    /// The message.
    pub message: String,
}

/// An ACP client that drives an agent over its stdio. Dropping it kills the agent.
pub struct Editor {
    child: Mutex<Child>,
    reader: Mutex<Option<JoinHandle<()>>>,
    wire: Arc<Wire>,
    stderr: NamedTempFile,
    cwd: PathBuf,
    next_id: AtomicU64,
}

#[derive(Default)]
struct Wire {
    stdin: Mutex<Option<ChildStdin>>,
    frames: Mutex<Vec<Value>>,
    waiting: Mutex<HashMap<u64, mpsc::Sender<Value>>>,
    handlers: Mutex<HashMap<String, Handler>>,
}

/// A request that has been sent.
pub struct Pending {
    /// Its id.
    pub id: u64,
    response: mpsc::Receiver<Value>,
}

impl Pending {
    /// Waits for its response.
    #[track_caller]
    pub fn wait(self) -> Result<Value, RpcError> {
        let mut response = match self.response.recv_timeout(PATIENCE) {
            Ok(response) => response,
            Err(mpsc::RecvTimeoutError::Timeout) => panic!("request {} got no response", self.id),
            Err(_) => json!({"error": {"code": 0, "message": "the agent exited"}}),
        };
        match response.get("error") {
            Some(error) => Err(RpcError {
                code: error["code"].as_i64().unwrap(),
                message: error["message"].as_str().unwrap().into(),
            }),
            None => Ok(response["result"].take()),
        }
    }
}

impl Editor {
    /// Starts the agent, and sends nothing yet. Sessions are made in the command's working folder.
    pub fn spawn(mut command: Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.reopen().unwrap());
        let mut child = command.spawn().unwrap();
        let wire = Arc::new(Wire { stdin: Mutex::new(child.stdin.take()), ..Wire::default() });
        let (stdout, reading) = (BufReader::new(child.stdout.take().unwrap()), wire.clone());
        let reader = Mutex::new(Some(thread::spawn(move || reading.read(stdout))));
        let cwd = command.get_current_dir().map(PathBuf::from).unwrap_or_default();
        Self { child: Mutex::new(child), reader, wire, stderr, cwd, next_id: AtomicU64::new(1) }
    }

    /// Answers this method of the agent's with the handler's result, or never if that is none.
    pub fn on(&self, method: &str, handler: impl Fn(&Value) -> Option<Value> + Send + Sync + 'static) {
        self.wire.handlers.lock().insert(method.into(), Arc::new(handler));
    }

    /// Answers each permission request with the first option whose kind begins so, such as `allow_once`.
    pub fn permit(&self, kind: &'static str) {
        self.on("session/request_permission", move |params| {
            let option =
                params["options"].as_array()?.iter().find(|o| o["kind"].as_str().unwrap().starts_with(kind))?;
            Some(json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}}))
        });
    }

    /// Writes these bytes as they are.
    pub fn write(&self, bytes: &[u8]) {
        self.wire.write(bytes);
    }

    /// Sends a notification.
    pub fn notify(&self, method: &str, params: Value) {
        self.wire.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Sends a request.
    pub fn begin(&self, method: &str, params: Value) -> Pending {
        let (id, (sender, response)) = (self.next_id.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.wire.waiting.lock().insert(id, sender);
        if !self.wire.send(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})) {
            self.wire.waiting.lock().remove(&id);
        }
        Pending { id, response }
    }

    /// Sends a request, and waits for its response.
    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Result<Value, RpcError> {
        self.begin(method, params).wait()
    }

    /// Sends `initialize`.
    #[track_caller]
    pub fn initialize(&self, capabilities: Value) -> Value {
        let hello = self.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities}));
        hello.unwrap_or_else(|error| panic!("{error:?}\n{}", self.stderr()))
    }

    /// Makes a session, and gives its id.
    #[track_caller]
    pub fn new_session(&self) -> String {
        let session = self.call("session/new", json!({"cwd": self.cwd, "mcpServers": []})).unwrap();
        session["sessionId"].as_str().unwrap().into()
    }

    /// Sends `session/load`.
    pub fn load(&self, session: &str) -> Result<Value, RpcError> {
        self.call("session/load", json!({"sessionId": session, "cwd": self.cwd, "mcpServers": []}))
    }

    /// Begins a turn.
    pub fn begin_prompt(&self, session: &str, text: &str) -> Pending {
        self.begin("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}))
    }

    /// Runs a turn, and gives its stop reason.
    #[track_caller]
    pub fn prompt(&self, session: &str, text: &str) -> Result<String, RpcError> {
        Ok(self.begin_prompt(session, text).wait()?["stopReason"].as_str().unwrap().into())
    }

    /// Sends `session/cancel`.
    pub fn cancel(&self, session: &str) {
        self.notify("session/cancel", json!({"sessionId": session}));
    }

    /// Every frame that the agent has sent. A line that is not JSON is there as a string.
    pub fn frames(&self) -> Vec<Value> {
        self.wire.frames.lock().clone()
    }

    /// The same, and forgets them.
    pub fn take_frames(&self) -> Vec<Value> {
        std::mem::take(&mut self.wire.frames.lock())
    }

    /// The params of each request or notification with this method.
    pub fn received(&self, method: &str) -> Vec<Value> {
        self.wire.frames.lock().iter().filter(|frame| frame["method"] == method).map(|f| f["params"].clone()).collect()
    }

    /// Each session update of this kind, such as `tool_call`.
    pub fn updates(&self, kind: &str) -> Vec<Value> {
        let updates = self.received("session/update").into_iter().map(|mut params| params["update"].take());
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    /// The text of all the chunks of this kind, such as `user_message_chunk`.
    pub fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    /// All that the agent has said.
    pub fn said(&self) -> String {
        self.text("agent_message_chunk")
    }

    /// What the agent has written to stderr.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.stderr.path()).unwrap()).into_owned()
    }

    /// The agent's process id.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Closes the agent's stdin, and waits for it to exit.
    pub fn close(&self) -> ExitStatus {
        self.wire.stdin.lock().take();
        wait_for("the agent to exit", || self.child.lock().try_wait().unwrap().is_some());
        self.kill()
    }

    /// Sends SIGKILL, and waits until all that the agent had written has been read.
    pub fn kill(&self) -> ExitStatus {
        let mut child = self.child.lock();
        let status = child.kill().and_then(|()| child.wait()).unwrap();
        drop(self.reader.lock().take().map(JoinHandle::join));
        status
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Wire {
    fn write(&self, bytes: &[u8]) -> bool {
        self.stdin.lock().as_mut().is_some_and(|stdin| stdin.write_all(bytes).is_ok())
    }

    fn send(&self, frame: &Value) -> bool {
        self.write(format!("{frame}\n").as_bytes())
    }

    fn read(self: Arc<Self>, stdout: impl BufRead) {
        for line in stdout.lines().map_while(Result::ok) {
            let frame = serde_json::from_str(&line).unwrap_or(Value::String(line));
            self.frames.lock().push(frame.clone());
            match (frame["method"].as_str(), frame.get("id")) {
                (Some(_), Some(_)) => {
                    let wire = self.clone();
                    thread::spawn(move || wire.answer(&frame));
                }
                (None, Some(id)) => {
                    let waiting = id.as_u64().and_then(|id| self.waiting.lock().remove(&id));
                    drop(waiting.map(|sender| sender.send(frame)));
                }
                _ => {}
            }
        }
        self.stdin.lock().take();
        self.waiting.lock().clear();
    }

    fn answer(&self, request: &Value) {
        let handler = self.handlers.lock().get(request["method"].as_str().unwrap()).cloned();
        let (key, value) = match handler.map(|handler| handler(&request["params"])) {
            Some(Some(result)) => ("result", result),
            Some(None) => return,
            None => ("error", json!({"code": -32601, "message": "method not found"})),
        };
        self.send(&json!({"jsonrpc": "2.0", "id": request["id"], key: value}));
    }
}
