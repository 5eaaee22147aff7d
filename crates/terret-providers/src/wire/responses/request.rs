use std::borrow::Cow;

use serde::Serialize;
use serde_json::Value;
use terret_core::log::{Message, Part};

use crate::config::{Effort, Thinking};
use crate::wire::Outgoing;
use crate::wire::outgoing::{CallIds, Image, Piece, Quoted};
use crate::wire::tools::{Declaration, wire_name};

const LEAST_OUTPUT: u64 = 16;

#[derive(Serialize)]
pub(super) struct Body<'a> {
    model: &'a str,
    stream: bool,
    store: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    include: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning: Option<Reasoning>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<&'a str>,
    input: Vec<Item<'a>>,
}

#[derive(Serialize)]
struct Reasoning {
    #[serde(skip_serializing_if = "Option::is_none")]
    effort: Option<Effort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    summary: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    declaration: Declaration<'a>,
    /// Always sent: left out, it means strict, and the model then fills in every optional argument.
    strict: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        phase: Option<&'a str>,
        content: Vec<Block<'a>>,
    },
    FunctionCall {
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<&'a str>,
        call_id: &'a str,
        name: Cow<'a, str>,
        arguments: Quoted<&'a Value>,
    },
    FunctionCallOutput {
        call_id: &'a str,
        output: Output<'a>,
    },
    #[serde(untagged)]
    Verbatim(&'a Value),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Output<'a> {
    Text(Cow<'a, str>),
    Blocks(Vec<Block<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    InputText { text: Cow<'a, str> },
    InputImage { image_url: Quoted<Image<'a>>, detail: &'static str },
    OutputText { text: &'a str, annotations: [(); 0] },
}

impl<'a> Body<'a> {
    pub(super) fn new(outgoing: &Outgoing<'a>) -> Self {
        let reasons = outgoing.traits.thinking != Some(Thinking::None);
        let summary = (!outgoing.aside && outgoing.traits.reasoning_summary != Some(false)).then_some("auto");
        let effort = outgoing.effort();
        Self {
            model: outgoing.model,
            stream: true,
            store: false,
            include: reasons.then_some(["reasoning.encrypted_content"]),
            reasoning: (reasons && (effort.is_some() || summary.is_some())).then_some(Reasoning { effort, summary }),
            max_output_tokens: outgoing.max_output().map(|cap| cap.max(LEAST_OUTPUT)),
            tools: outgoing.tools().map(|declaration| Tool { declaration, strict: false }).collect(),
            instructions: outgoing.system(),
            input: items(outgoing),
        }
    }
}

fn items<'a>(outgoing: &Outgoing<'a>) -> Vec<Item<'a>> {
    let (mut items, mut ids) = (Vec::new(), outgoing.call_ids());
    for message in outgoing.messages() {
        match message {
            Message::User { content, .. } => {
                let content = blocks(outgoing.pieces(content));
                items.push(Item::Message { role: "user", id: None, status: None, phase: None, content });
            }
            Message::Assistant { model, parts } => items.extend(reply(outgoing, model, parts, &mut ids)),
            Message::Tool(result) => {
                let pieces = outgoing.pieces(&result.content);
                let output = Piece::all_text(&pieces).map_or_else(|| Output::Blocks(blocks(pieces)), Output::Text);
                items.push(Item::FunctionCallOutput { call_id: ids.of_result(&result.call), output });
            }
        }
    }
    items
}

/// Item ids tie a reasoning item to what followed it, so neither goes back without the other.
fn reply<'a>(outgoing: &Outgoing<'a>, author: &str, parts: &'a [Part], ids: &mut CallIds<'a>) -> Vec<Item<'a>> {
    let (mut items, mut heading, mut reasoned) = (Vec::new(), &Value::Null, false);
    for part in parts {
        match part {
            Part::Reasoning(block) if !outgoing.replays(author, block) => {}
            Part::Reasoning(block) if block["type"] == "message" => heading = block,
            Part::Reasoning(block) => {
                reasoned = true;
                items.push(Item::Verbatim(block));
            }
            Part::Text(text) => {
                let (id, phase) = (heading["id"].as_str().filter(|_| reasoned), heading["phase"].as_str());
                let content = vec![Block::OutputText { text, annotations: [] }];
                items.push(Item::Message { role: "assistant", id, status: Some("completed"), phase, content });
                heading = &Value::Null;
            }
            Part::Call(call) => items.push(Item::FunctionCall {
                id: call.provider_data["item"].as_str().filter(|_| reasoned),
                call_id: ids.of_call(author, call),
                name: wire_name(&call.name),
                arguments: Quoted(&call.arguments),
            }),
        }
    }
    while items.pop_if(|item| matches!(item, Item::Verbatim(_))).is_some() {}
    items
}

fn blocks(pieces: Vec<Piece<'_>>) -> Vec<Block<'_>> {
    let block = |piece| match piece {
        Piece::Text(text) => Block::InputText { text },
        Piece::Image(image) => Block::InputImage { image_url: Quoted(image), detail: "auto" },
    };
    pieces.into_iter().map(block).collect()
}
