//! A reply as it is put together, whatever the protocol.

use std::collections::{HashMap, VecDeque};

use serde::de::IgnoredAny;
use serde_json::{Map, Value};
use terret_core::log::{Stop, ToolCall, Usage};
use terret_core::model::{Chunk, Failure};

use super::{Complaint, Outgoing, tools};
use crate::config::Overflow;

/// The most that is held back until the end of a reply, in bytes.
const MOST_HELD: usize = 16 << 20;
/// What a call or a block counts for when it is empty, so that their number is bounded too.
const OVERHEAD: usize = 4 << 10;

const CUT_OFF: &str = "This call did not run: your reply reached the output limit before the call was complete. \
    Make it again with less in it; for example, write a long file in several parts.";

/// Text is passed on at once. Calls are held to the end, when it is known whether they are whole.
pub(crate) struct Draft {
    /// Why the reply ended, once that is known. Without it, the reply was cut.
    pub stop: Option<Stop>,
    pub(super) calls: Vec<DraftCall>,
    ready: VecDeque<Chunk>,
    held: usize,
    said: usize,
    real_names: HashMap<String, String>,
    ends_empty_on_overflow: bool,
}

#[derive(Default)]
pub(super) struct DraftCall {
    pub id: Option<String>,
    /// Where the protocol's later events find it.
    pub index: Option<u64>,
    pub name: String,
    pub arguments: String,
    /// What the provider wants back with it, besides its id.
    pub extra: Map<String, Value>,
    reasoning_after: Vec<Value>,
}

impl Draft {
    pub(crate) fn new(outgoing: &Outgoing<'_>) -> Self {
        Self {
            stop: None,
            calls: Vec::new(),
            ready: VecDeque::new(),
            held: 0,
            said: 0,
            real_names: tools::real_names(&outgoing.request.preamble.tools),
            ends_empty_on_overflow: outgoing.traits.overflow == Some(Overflow::EndsEmpty),
        }
    }

    pub(crate) fn take(&mut self) -> Option<Chunk> {
        self.ready.pop_front()
    }

    pub(super) fn text(&mut self, text: String) {
        if !text.is_empty() {
            self.said += text.len();
            self.ready.push_back(Chunk::Text(text));
        }
    }

    pub(super) fn thought(&mut self, text: String) {
        if !text.is_empty() {
            self.said += text.len();
            self.ready.push_back(Chunk::Thought(text));
        }
    }

    /// A finished reasoning block, which keeps its place among the calls.
    pub(super) fn reasoning(&mut self, block: Value) {
        match self.calls.last_mut() {
            Some(call) => call.reasoning_after.push(block),
            None => self.ready.push_back(Chunk::Reasoning(block)),
        }
    }

    pub(super) fn usage(&mut self, usage: Usage) {
        self.ready.push_back(Chunk::Usage(usage));
    }

    pub(super) fn warn(&mut self, warning: String) -> Result<(), Complaint> {
        self.ready.push_back(Chunk::Warning(warning));
        self.hold(OVERHEAD)
    }

    /// A measure of how much has arrived.
    pub(super) fn size(&self) -> usize {
        self.said + self.held
    }

    /// Counts something that is kept until the end of the reply.
    pub(super) fn hold(&mut self, bytes: usize) -> Result<(), Complaint> {
        self.held += bytes;
        if self.held > MOST_HELD { Err(Complaint::too_long(MOST_HELD)) } else { Ok(()) }
    }

    /// Begins a call, and gives its position.
    pub(super) fn begin_call(
        &mut self,
        id: Option<String>,
        index: Option<u64>,
        name: String,
    ) -> Result<usize, Complaint> {
        self.hold(OVERHEAD + name.len())?;
        self.calls.push(DraftCall { id: id.filter(|id| !id.is_empty()), index, name, ..DraftCall::default() });
        Ok(self.calls.len() - 1)
    }

    pub(super) fn add_arguments(&mut self, call: usize, more: &str) -> Result<(), Complaint> {
        self.calls[call].arguments.push_str(more);
        self.hold(more.len())
    }

    /// Whether the server has sent nothing, which is how this one says that the prompt did not fit.
    pub(super) fn overflowed(&self) -> bool {
        self.ends_empty_on_overflow && self.size() == 0
    }

    /// What it means if the events end here, with no reason for stopping.
    pub(crate) fn unexplained_end(&self) -> Complaint {
        let empty = "the reply was empty, as it is when the prompt does not fit the model's context";
        if self.overflowed() { Complaint::new(Failure::Overflow { window: None }, empty) } else { Complaint::cut() }
    }

    /// Releases the calls and the stop, unless the reply was cut.
    pub(crate) fn finish(&mut self) -> Option<()> {
        let stop = self.stop?;
        let calls = if stop == Stop::Refusal { Vec::new() } else { std::mem::take(&mut self.calls) };
        let count = calls.len();
        for (number, mut call) in (1..).zip(calls) {
            let reasoning = std::mem::take(&mut call.reasoning_after);
            if let Some(real) = self.real_names.get(&call.name) {
                call.name.clone_from(real);
            }
            // A cut-off call can be valid JSON that lacks its last argument.
            self.ready.push_back(Chunk::Call(call.finish(stop == Stop::MaxTokens && number == count)));
            self.ready.extend(reasoning.into_iter().map(Chunk::Reasoning));
        }
        self.ready.push_back(Chunk::Stop(stop));
        Some(())
    }
}

impl DraftCall {
    pub(super) fn is_whole(&self) -> bool {
        self.arguments.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok()
    }

    fn finish(mut self, cut_off: bool) -> ToolCall {
        let parsed = match self.arguments.trim() {
            _ if cut_off => Err(CUT_OFF.into()),
            _ if self.name.is_empty() => Err("This call did not run: it names no tool.".into()),
            "" | "null" => Ok(Map::new()),
            json => serde_json::from_str(json)
                .map_err(|error| format!("This call did not run: its arguments are not a JSON object ({error}).")),
        };
        let fault = parsed.as_ref().err().cloned();
        let name = if self.name.is_empty() { "unnamed".into() } else { self.name };
        self.extra.extend(self.id.map(|id| ("id".into(), id.into())));
        let provider_data = if self.extra.is_empty() { Value::Null } else { self.extra.into() };
        ToolCall { provider_data, fault, ..ToolCall::new(name, parsed.unwrap_or_default().into()) }
    }
}

/// Arguments as JSON text, whether they came as that or as an object.
pub(super) fn arguments_text(arguments: Value) -> String {
    match arguments {
        Value::Null => String::new(),
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// The bytes that a value counts for while it is held.
pub(super) fn size_of_json(value: &Value) -> usize {
    value.as_str().map_or_else(|| value.to_string().len(), str::len)
}
