use std::borrow::Cow;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};
use terret_core::log::{Message, Part};

use super::reasoning::Replay;
use crate::config::{Effort, EffortField, MaxTokensField};
use crate::wire::Outgoing;
use crate::wire::outgoing::{CacheMarker, CallIds, Image, Piece, Quoted, joined, marked_messages};
use crate::wire::tools::{Declaration, wire_name};

/// What Gemini takes in place of a signature, on a call that it did not make.
static UNSIGNED: LazyLock<Value> =
    LazyLock::new(|| json!({ "google": { "thought_signature": "skip_thought_signature_validator" } }));

/// It has nothing that is not needed, as some servers refuse any field that they do not know.
#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_completion_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    messages: Vec<Turn<'a>>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
struct Reasoning {
    effort: Effort,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Declaration<'a>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Turn<'a> {
    System {
        content: Said<'a>,
    },
    User {
        content: Said<'a>,
    },
    Assistant {
        content: Said<'a>,
        #[serde(flatten)]
        reasoning: Replay<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
    },
    Tool {
        tool_call_id: &'a str,
        content: Said<'a>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Said<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<CacheMarker>,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
    Thinking {
        thinking: Vec<Block<'a>>,
    },
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: Quoted<Image<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: Quoted<&'a Value>,
}

impl<'a> Body<'a> {
    pub(super) fn new(outgoing: &Outgoing<'a>) -> Self {
        let (traits, cap, effort) = (&outgoing.traits, outgoing.max_output(), outgoing.effort());
        let completion_cap = traits.max_tokens_field == Some(MaxTokensField::MaxCompletionTokens);
        let nested_effort = traits.effort_field == Some(EffortField::Reasoning);
        Self {
            model: outgoing.model,
            stream: true,
            stream_options: traits.stream_usage.unwrap_or(true).then_some(StreamOptions { include_usage: true }),
            max_tokens: cap.filter(|_| !completion_cap),
            max_completion_tokens: cap.filter(|_| completion_cap),
            reasoning_effort: effort.filter(|_| !nested_effort),
            reasoning: effort.filter(|_| nested_effort).map(|effort| Reasoning { effort }),
            tools: outgoing.tools().map(|function| Tool { function }).collect(),
            messages: turns(outgoing),
        }
    }
}

fn turns<'a>(outgoing: &Outgoing<'a>) -> Vec<Turn<'a>> {
    let said = |pieces| Said::new(pieces, outgoing.caches());
    let user = |turns: &mut Vec<Turn<'a>>, pieces| {
        let out_of_turn = matches!(turns.last(), Some(Turn::User { .. } | Turn::Tool { .. }));
        if out_of_turn && outgoing.traits.alternate_roles == Some(true) {
            let content = Said::Text("Go on.".into());
            turns.push(Turn::Assistant { content, reasoning: Replay::default(), tool_calls: Vec::new() });
        }
        turns.push(Turn::User { content: said(pieces) });
    };
    let system = outgoing.system().map(|text| Turn::System { content: said(vec![Piece::Text(text.into())]) });
    let (mut turns, mut ids, mut images) = (Vec::from_iter(system), outgoing.call_ids(), Vec::new());
    let mut messages = outgoing.messages().peekable();
    while let Some(message) = messages.next() {
        match message {
            Message::User { content, .. } => user(&mut turns, outgoing.pieces(content)),
            Message::Assistant { model, parts } => turns.push(reply(outgoing, model, parts, &mut ids)),
            Message::Tool(result) => {
                // A result can hold only text, so its images follow the last result, as if from the user.
                let mut pieces = outgoing.pieces(&result.content);
                for image in pieces.iter_mut().filter(|piece| matches!(piece, Piece::Image(_))) {
                    images.push(std::mem::replace(image, Piece::Text("[The image follows the results.]".into())));
                }
                turns.push(Turn::Tool { tool_call_id: ids.of_result(&result.call), content: said(pieces) });
                if !images.is_empty() && !matches!(messages.peek(), Some(Message::Tool(_))) {
                    images.insert(0, Piece::Text("The images from those results:".into()));
                    user(&mut turns, std::mem::take(&mut images));
                }
            }
        }
    }
    if outgoing.caches() {
        let ends = marked_messages(&turns, |turn| matches!(turn, Turn::Assistant { .. }));
        ends.into_iter().chain([outgoing.system().map(|_| 0)]).flatten().for_each(|at| turns[at].mark());
    }
    turns
}

fn reply<'a>(outgoing: &Outgoing<'a>, author: &str, parts: &'a [Part], ids: &mut CallIds<'a>) -> Turn<'a> {
    let (mut texts, mut block, mut tool_calls) = (Vec::new(), None, Vec::new());
    for part in parts {
        match part {
            Part::Text(text) => texts.push(text.into()),
            Part::Reasoning(reasoning) => block = Some(reasoning).filter(|block| outgoing.replays(author, block)),
            Part::Call(call) => {
                let signature = call.provider_data.get("extra_content").filter(|_| author == outgoing.author);
                let needs_one = tool_calls.is_empty() && outgoing.traits.thought_signatures == Some(true);
                tool_calls.push(Call {
                    id: ids.of_call(author, call),
                    function: Function { name: wire_name(&call.name), arguments: Quoted(&call.arguments) },
                    extra_content: signature.or_else(|| needs_one.then(|| &*UNSIGNED)),
                });
            }
        }
    }
    let (text, reasoning) =
        (joined(texts, ""), Replay::new(block, outgoing.traits.reasoning_field, !tool_calls.is_empty()));
    let content = match reasoning.in_content {
        Some(thought) => {
            let thinking = Block::Thinking { thinking: vec![Block::text(thought.into())] };
            Said::Blocks([thinking].into_iter().chain((!text.is_empty()).then(|| Block::text(text))).collect())
        }
        None => Said::Text(text),
    };
    Turn::Assistant { content, reasoning, tool_calls }
}

impl Turn<'_> {
    fn mark(&mut self) {
        let (Self::System { content } | Self::User { content } | Self::Tool { content, .. }) = self else { return };
        let Said::Blocks(blocks) = content else { return };
        if let Some(Block::Text { cache_control, .. }) = blocks.iter_mut().rfind(|b| matches!(b, Block::Text { .. })) {
            *cache_control = Some(CacheMarker::Ephemeral);
        }
    }
}

impl<'a> Said<'a> {
    /// One string, which every server takes, unless there is an image or a marker needs a block to sit on.
    fn new(pieces: Vec<Piece<'a>>, markable: bool) -> Self {
        if !markable && let Some(text) = Piece::all_text(&pieces) {
            return Self::Text(text);
        }
        let block = |piece| match piece {
            Piece::Text(text) => Block::text(text),
            Piece::Image(image) => Block::ImageUrl { image_url: ImageUrl { url: Quoted(image) } },
        };
        Self::Blocks(pieces.into_iter().map(block).collect())
    }
}

impl<'a> Block<'a> {
    fn text(text: Cow<'a, str>) -> Self {
        Self::Text { text, cache_control: None }
    }
}
