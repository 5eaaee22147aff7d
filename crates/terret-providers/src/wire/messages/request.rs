use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use terret_core::log::{Message, Part};

use crate::config::{Effort, Thinking};
use crate::wire::Outgoing;
use crate::wire::outgoing::{CacheMarker, CallIds, Piece, marked_messages};
use crate::wire::tools::{Declaration, wire_name};

const LEAST_BUDGET: u64 = 1024;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    stream: bool,
    max_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<ThinkingConfig>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ThinkingConfig {
    Adaptive { display: &'static str },
    Enabled { budget_tokens: u64 },
}

#[derive(Serialize)]
struct OutputConfig {
    effort: Effort,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: Cow<'a, str>,
    description: &'a str,
    input_schema: Cow<'a, Value>,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "snake_case")]
enum Turn<'a> {
    User(Vec<Marked<'a>>),
    Assistant(Vec<Block<'a>>),
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: Block<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheMarker>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: Cow<'a, str>,
        input: &'a Value,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "base64")]
struct Source<'a> {
    media_type: &'a str,
    data: &'a str,
}

impl<'a> Body<'a> {
    pub(super) fn new(outgoing: &Outgoing<'a>) -> Self {
        let max_tokens = outgoing.max_output().unwrap_or_default();
        let (thinking, effort) = thinking(outgoing, max_tokens);
        let cache_control = outgoing.caches().then_some(CacheMarker::Ephemeral);
        let system = outgoing.system().map(|text| Marked { block: Block::Text { text: text.into() }, cache_control });
        let tool = |Declaration { name, description, parameters }| Tool { name, description, input_schema: parameters };
        Self {
            model: outgoing.model,
            stream: true,
            max_tokens,
            thinking,
            output_config: effort.map(|effort| OutputConfig { effort }),
            tools: outgoing.tools().map(tool).collect(),
            system: system.into_iter().collect(),
            messages: turns(outgoing),
        }
    }
}

fn thinking(outgoing: &Outgoing<'_>, max_tokens: u64) -> (Option<ThinkingConfig>, Option<Effort>) {
    let adaptive = Some(ThinkingConfig::Adaptive { display: "summarized" });
    match (outgoing.traits.thinking.unwrap_or(Thinking::Budget), outgoing.effort()) {
        _ if outgoing.aside => (None, None),
        // Some adaptive models refuse to have thinking turned off, and none has a level below `low`.
        (Thinking::Adaptive, Some(Effort::None)) => (None, Some(Effort::Low)),
        (Thinking::Adaptive, Some(Effort::Minimal)) => (adaptive, Some(Effort::Low)),
        (Thinking::Adaptive, effort) => (adaptive, effort),
        (Thinking::None, _) | (Thinking::Budget, None) => (None, None),
        (Thinking::Budget, Some(effort)) => {
            let budget_tokens = budget(effort).min(max_tokens / 4 * 3);
            ((budget_tokens >= LEAST_BUDGET).then_some(ThinkingConfig::Enabled { budget_tokens }), None)
        }
    }
}

fn budget(effort: Effort) -> u64 {
    match effort {
        Effort::None => 0,
        Effort::Minimal => LEAST_BUDGET,
        Effort::Low => 4096,
        Effort::Medium => 10_240,
        Effort::High => 20_480,
        Effort::Xhigh | Effort::Max => 32_000,
    }
}

/// The results of one reply share a message. Other messages of the user stay apart, and the API joins them.
fn turns<'a>(outgoing: &Outgoing<'a>) -> Vec<Turn<'a>> {
    let blocks = |content| outgoing.pieces(content).into_iter().map(Block::from);
    let unmarked = |block| Marked { block, cache_control: None };
    let (mut turns, mut ids) = (Vec::new(), outgoing.call_ids());
    for message in outgoing.messages() {
        match message {
            Message::User { content, .. } => turns.push(Turn::User(blocks(content).map(unmarked).collect())),
            Message::Assistant { model, parts } => turns.push(Turn::Assistant(reply(outgoing, model, parts, &mut ids))),
            Message::Tool(result) => {
                let mut content: Vec<_> = blocks(&result.content).collect();
                // A result that is marked as an error may hold only text.
                let is_error = result.failed && content.iter().all(|block| matches!(block, Block::Text { .. }));
                if result.failed && !is_error {
                    content.insert(0, Block::Text { text: "The call failed.".into() });
                }
                let block = unmarked(Block::ToolResult { tool_use_id: ids.of_result(&result.call), content, is_error });
                match turns.last_mut() {
                    Some(Turn::User(results)) => results.push(block),
                    _ => turns.push(Turn::User(vec![block])),
                }
            }
        }
    }
    for at in marked_messages(&turns, |turn| matches!(turn, Turn::Assistant(_))).into_iter().flatten() {
        if let (true, Turn::User(blocks)) = (outgoing.caches(), &mut turns[at])
            && let Some(last) = blocks.last_mut()
        {
            last.cache_control = Some(CacheMarker::Ephemeral);
        }
    }
    turns
}

fn reply<'a>(outgoing: &Outgoing<'a>, author: &str, parts: &'a [Part], ids: &mut CallIds<'a>) -> Vec<Block<'a>> {
    let blocks = parts.iter().filter_map(|part| match part {
        Part::Text(text) => (!text.trim().is_empty()).then(|| Block::Text { text: text.into() }),
        Part::Reasoning(block) => outgoing.replays(author, block).then_some(Block::Verbatim(block)),
        Part::Call(call) => {
            Some(Block::ToolUse { id: ids.of_call(author, call), name: wire_name(&call.name), input: &call.arguments })
        }
    });
    let mut blocks: Vec<_> = blocks.collect();
    // A message may not end in thinking.
    while blocks.pop_if(|block| matches!(block, Block::Verbatim(_))).is_some() {}
    blocks
}

impl<'a> From<Piece<'a>> for Block<'a> {
    fn from(piece: Piece<'a>) -> Self {
        match piece {
            Piece::Text(text) => Self::Text { text },
            Piece::Image(image) => Self::Image { source: Source { media_type: image.mime, data: image.base64 } },
        }
    }
}
