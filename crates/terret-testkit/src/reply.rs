use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

/// An HTTP response. The builders speak Chat Completions; [`raw`](Self::raw) speaks anything.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status.
    pub status: u16,
    /// The headers.
    pub headers: Vec<(String, String)>,
    /// The body, one HTTP chunk each.
    pub chunks: Vec<Vec<u8>>,
    /// The wait before each chunk. With none, all go in one write.
    pub pace: Duration,
    /// Drop the connection rather than end the body.
    pub cut: bool,
}

impl Reply {
    /// An event stream of exactly these chunks.
    pub fn raw(chunks: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        let headers = vec![("content-type".into(), "text/event-stream".into())];
        Self {
            status: 200,
            headers,
            chunks: chunks.into_iter().map(Into::into).collect(),
            pace: Duration::ZERO,
            cut: false,
        }
    }

    /// An event stream of these values, each a `data:` event.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        Self::raw(events.into_iter().map(|event| format!("data: {event}\n\n")))
    }

    /// A whole Chat Completions reply of these deltas, with usage.
    pub fn deltas(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Self {
        let last = json!({
            "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10},
        });
        let events = deltas.into_iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}));
        let mut reply = Self::events(events.chain([last]));
        reply.chunks.push("data: [DONE]\n\n".into());
        reply
    }

    /// Text, one delta for each piece.
    pub fn text(pieces: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::deltas(pieces.into_iter().map(|piece| json!({"content": piece.as_ref()})), "stop")
    }

    /// One call.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::calls([(tool, arguments)])
    }

    /// Several calls.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let delta = |(index, (name, arguments)): (usize, (&str, Value))| {
            let id = format!("mock_{}", MADE.fetch_add(1, Ordering::Relaxed));
            let function = json!({"name": name, "arguments": arguments.to_string()});
            json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
        };
        Self::deltas(calls.into_iter().enumerate().map(delta), "tool_calls")
    }

    /// A JSON body.
    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            headers: vec![("content-type".into(), "application/json".into())],
            ..Self::raw([body.to_string()])
        }
    }

    /// An error in OpenAI's form.
    pub fn error(status: u16, message: &str) -> Self {
        Self::json(status, &json!({"error": {"message": message}}))
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Waits this long before each chunk.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    /// Drops the connection after the last chunk.
    pub fn cut(self) -> Self {
        Self { cut: true, ..self }
    }
}
