//! A client that reads only when a test tells it to.

use std::collections::HashMap;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Sink, SinkExt, StreamExt};
use serde_json::{Value, json};
use terret_acp::Stdio;
use terret_core::CancellationToken;
use terret_core::kernel::Profile;
use terret_core::testing::Harness;
use terret_testkit::PATIENCE;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{last_result, schema};

pub(crate) type Outgoing = Pin<Box<dyn Sink<Vec<u8>, Error = std::io::Error> + Send>>;
/// A result, or an error's code and message.
pub(crate) type Outcome = Result<Value, (i64, String)>;
type Handler = Box<dyn FnMut(&Value) -> Outcome + Send>;

pub(crate) struct Client {
    /// Every frame that has been read.
    pub(crate) frames: Vec<Value>,
    pub(crate) cwd: PathBuf,
    outgoing: Option<Outgoing>,
    incoming: BoxStream<'static, String>,
    /// The method of each request, by its id.
    sent: HashMap<String, String>,
    handlers: HashMap<&'static str, Handler>,
}

impl Client {
    pub(crate) fn new(outgoing: Outgoing, incoming: BoxStream<'static, String>, cwd: PathBuf) -> Self {
        Self {
            frames: Vec::new(),
            cwd,
            outgoing: Some(outgoing),
            incoming,
            sent: HashMap::new(),
            handlers: HashMap::new(),
        }
    }

    /// Connects over a pair of small pipes, and sends nothing yet.
    pub(crate) fn over_stdio(profile: Arc<dyn Profile>, cwd: PathBuf) -> Self {
        let ((input, stdin), (stdout, output)) = (tokio::io::duplex(64 << 10), tokio::io::duplex(4 << 10));
        tokio::spawn(async { Stdio::over(stdin, stdout).serve(profile, CancellationToken::new()).await.unwrap() });
        let outgoing = futures::sink::unfold(input, |mut input, frame: Vec<u8>| async move {
            input.write_all(&[&frame, &b"\n"[..]].concat()).await.map(|()| input)
        });
        let mut lines = BufReader::new(output).lines();
        let incoming =
            futures::stream::poll_fn(move |context| Pin::new(&mut lines).poll_next_line(context).map(Result::unwrap));
        Self::new(Box::pin(outgoing), incoming.boxed(), cwd)
    }

    pub(crate) fn silent(harness: &Harness) -> Self {
        Self::over_stdio(Arc::new(harness.runtime.clone()), harness.project().into())
    }

    pub(crate) async fn connect(harness: &Harness, capabilities: Value) -> Self {
        let mut client = Self::silent(harness);
        client.initialize(capabilities).await;
        client
    }

    /// Connects, and makes a session.
    pub(crate) async fn open(harness: &Harness, capabilities: Value) -> (Self, String) {
        let mut client = Self::connect(harness, capabilities).await;
        let session = client.new_session().await;
        (client, session)
    }

    /// Answers this method from now on. A request with no handler is left open.
    pub(crate) fn on(&mut self, method: &'static str, handler: impl FnMut(&Value) -> Outcome + Send + 'static) {
        self.handlers.insert(method, Box::new(handler));
    }

    pub(crate) fn choose(&mut self, option: &'static str) {
        self.on("session/request_permission", move |_| {
            Ok(json!({"outcome": {"outcome": "selected", "optionId": option}}))
        });
    }

    pub(crate) async fn write(&mut self, frame: impl Into<Vec<u8>>) {
        self.outgoing.as_mut().unwrap().send(frame.into()).await.unwrap();
    }

    pub(crate) fn end_input(&mut self) {
        self.outgoing = None;
    }

    pub(crate) async fn notify(&mut self, method: &str, params: Value) {
        self.write(json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()).await;
    }

    pub(crate) async fn begin_as(&mut self, id: Value, method: &str, params: Value) -> Value {
        self.sent.insert(id.to_string(), method.into());
        self.write(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()).await;
        id
    }

    pub(crate) async fn begin(&mut self, method: &str, params: Value) -> Value {
        self.begin_as(json!(self.sent.len() + 1), method, params).await
    }

    pub(crate) async fn reply(&mut self, request: &Value, outcome: Outcome) {
        let (key, value) = match outcome {
            Ok(result) => ("result", result),
            Err((code, message)) => ("error", json!({"code": code, "message": message})),
        };
        self.write(json!({"jsonrpc": "2.0", "id": request["id"], key: value}).to_string()).await;
    }

    /// Reads one frame, or none at the end of the connection.
    pub(crate) async fn read(&mut self) -> Option<Value> {
        let line = tokio::time::timeout(PATIENCE, self.incoming.next()).await.expect("the agent fell silent")?;
        let frame: Value = serde_json::from_str(&line).unwrap();
        schema::check(&frame, self.sent.get(&frame["id"].to_string()).map(String::as_str));
        if let Some(handler) = frame["method"].as_str().and_then(|method| self.handlers.get_mut(method)) {
            let outcome = handler(&frame["params"]);
            self.reply(&frame, outcome).await;
        }
        self.frames.push(frame.clone());
        Some(frame)
    }

    /// The first such frame, reading on until there is one.
    pub(crate) async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut found = self.frames.iter().find(|frame| wanted(frame)).cloned();
        while found.is_none() {
            found = Some(self.read().await.expect("the connection ended")).filter(&wanted);
        }
        found.unwrap()
    }

    pub(crate) async fn until_method(&mut self, method: &str) -> Value {
        self.until(|frame| frame["method"] == method).await
    }

    pub(crate) async fn until_update(&mut self, kind: &str) -> Value {
        self.until(|frame| frame["params"]["update"]["sessionUpdate"] == kind).await["params"]["update"].take()
    }

    pub(crate) async fn answer(&mut self, id: &Value) -> Outcome {
        let mut response = self.until(|frame| frame.get("id") == Some(id) && frame.get("method").is_none()).await;
        match response.get("error") {
            Some(error) => Err((error["code"].as_i64().unwrap(), error["message"].as_str().unwrap().into())),
            None => Ok(response["result"].take()),
        }
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Outcome {
        let id = self.begin(method, params).await;
        self.answer(&id).await
    }

    pub(crate) async fn initialize(&mut self, capabilities: Value) -> Value {
        self.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": capabilities})).await.unwrap()
    }

    /// Calls one of the four methods that open a session, with these params on top of the usual.
    pub(crate) async fn set_up(&mut self, method: &str, mut params: Value) -> Outcome {
        params.as_object_mut().unwrap().entry("cwd").or_insert(json!(self.cwd));
        params.as_object_mut().unwrap().entry("mcpServers").or_insert(json!([]));
        self.call(method, params).await
    }

    pub(crate) async fn new_session_with(&mut self, params: Value) -> String {
        self.set_up("session/new", params).await.unwrap()["sessionId"].as_str().unwrap().into()
    }

    pub(crate) async fn new_session(&mut self) -> String {
        self.new_session_with(json!({})).await
    }

    pub(crate) async fn load(&mut self, session: &str) -> Outcome {
        self.set_up("session/load", json!({"sessionId": session})).await
    }

    pub(crate) async fn begin_prompt(&mut self, session: &str, text: &str) -> Value {
        self.begin("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})).await
    }

    pub(crate) async fn stop_reason(&mut self, prompt: &Value) -> String {
        self.answer(prompt).await.unwrap()["stopReason"].as_str().unwrap().into()
    }

    pub(crate) async fn prompt(&mut self, session: &str, text: &str) -> Outcome {
        let id = self.begin_prompt(session, text).await;
        self.answer(&id).await
    }

    /// Has the model make one call, and gives the result as the model saw it.
    pub(crate) async fn tool(&mut self, harness: &Harness, session: &str, tool: &str, arguments: Value) -> String {
        harness.model.call(tool, arguments).say("done");
        assert_eq!(self.prompt(session, "go").await.unwrap()["stopReason"], "end_turn");
        last_result(harness)
    }

    pub(crate) async fn cancel(&mut self, session: &str) {
        self.notify("session/cancel", json!({"sessionId": session})).await;
    }

    /// The params of each request or notification with this method.
    pub(crate) fn received(&self, method: &str) -> Vec<Value> {
        self.frames.iter().filter(|frame| frame["method"] == method).map(|frame| frame["params"].clone()).collect()
    }

    pub(crate) fn all_updates(&self) -> Vec<Value> {
        self.received("session/update").into_iter().map(|mut params| params["update"].take()).collect()
    }

    pub(crate) fn updates(&self, kind: &str) -> Vec<Value> {
        self.all_updates().into_iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub(crate) fn text(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    pub(crate) fn said(&self) -> String {
        self.text("agent_message_chunk")
    }

    /// Everything that has been read, as text.
    pub(crate) fn wire(&self) -> String {
        json!(self.frames).to_string()
    }
}
