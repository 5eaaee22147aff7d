use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use terret_core::log::{Stop, Usage};

use crate::wire::draft::{DraftCall, arguments_text};
use crate::wire::{Complaint, Decoder, Draft, Progress, count_at, parse};

#[derive(Default)]
pub(super) struct Reply {
    /// Whether the present message, and the present reasoning, came as deltas. If not, the finished item is read.
    said: bool,
    thought: bool,
    reasoned: bool,
    refused: bool,
    /// The positions of the calls that have begun and not finished.
    open: Vec<usize>,
}

/// Every kind of event in one struct, since a tagged enum would parse each twice.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(default)]
    delta: Value,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    #[serde(default)]
    item: Value,
    response: Option<Response>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    error: Value,
    incomplete_details: Value,
    usage: Value,
}

impl Decoder for Reply {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Progress, Complaint> {
        let event: Event<'_> = parse(data)?;
        let delta = arguments_text(event.delta);
        match event.kind.strip_prefix("response.").unwrap_or(&event.kind) {
            kind if kind == "error" || event.error.is_some() => return Err(Complaint::read(None, data, None)),
            kind @ ("output_text.delta" | "refusal.delta") => {
                self.said = true;
                self.refused |= kind == "refusal.delta";
                draft.text(delta);
            }
            "reasoning_summary_text.delta" | "reasoning_text.delta" => {
                self.thought = true;
                draft.thought(delta);
            }
            "reasoning_summary_part.added" if event.summary_index > Some(0) => draft.thought("\n\n".into()),
            "function_call_arguments.delta" => {
                let call = self.open.iter().rfind(|call| draft.calls[**call].index == event.output_index);
                call.map_or(Ok(()), |call| draft.add_arguments(*call, &delta))?;
            }
            "output_item.added" => {
                draft.hold(data.len())?;
                self.begin_item(event.output_index, &event.item, draft)?;
            }
            "output_item.done" => {
                draft.hold(data.len())?;
                self.end_item(event.output_index, event.item, draft)?;
            }
            kind @ ("completed" | "incomplete" | "failed") => {
                draft.stop = Some(self.conclude(kind, &event.response.unwrap_or_default(), draft)?);
                return Ok(Progress::Done);
            }
            _ => return Ok(Progress::None),
        }
        Ok(Progress::More)
    }
}

impl Reply {
    fn begin_item(&mut self, index: Option<u64>, item: &Value, draft: &mut Draft) -> Result<(), Complaint> {
        match item["type"].as_str().unwrap_or_default() {
            "function_call" => self.open.push(begin_call(index, item, draft)?),
            "message" if draft.calls.is_empty() && (self.reasoned || item["phase"].is_string()) => {
                draft.reasoning(json!({ "type": "message", "id": item["id"], "phase": item["phase"] }));
            }
            _ => {}
        }
        Ok(())
    }

    fn end_item(&mut self, index: Option<u64>, mut item: Value, draft: &mut Draft) -> Result<(), Complaint> {
        let words = |list: &str, field: &str| -> Vec<&str> {
            let parts = item[list].as_array().into_iter().flatten();
            parts.filter_map(|part| part[field].as_str()).collect()
        };
        match item["type"].as_str().unwrap_or_default() {
            "message" if !std::mem::take(&mut self.said) => {
                self.refused |= !words("content", "refusal").is_empty();
                draft.text(words("content", "text").concat() + &words("content", "refusal").concat());
            }
            "reasoning" => {
                if !std::mem::take(&mut self.thought) {
                    draft.thought(words("summary", "text").join("\n\n"));
                }
                // With nothing stored on the server, an item that is only an id would be "not found".
                if item["encrypted_content"].as_str().is_some_and(|text| !text.is_empty())
                    || item["content"][0].is_object()
                {
                    if !item["summary"].is_array() {
                        item["summary"] = json!([]);
                    }
                    self.reasoned = true;
                    draft.reasoning(item);
                }
            }
            "function_call" => {
                // A gateway may give a call its id late, or change it. Taken for two calls, it would run twice.
                let open = || self.open.iter().map(|call| &draft.calls[*call]);
                let begun = (open()
                    .position(|call| call.id.is_some() && call.id.as_deref() == item["call_id"].as_str()))
                .or_else(|| open().position(|call| call.index == index));
                let at = begun.map_or_else(|| begin_call(index, &item, draft), |begun| Ok(self.open.remove(begun)))?;
                identify(&mut draft.calls[at], &item);
                let arguments = arguments_text(item["arguments"].take());
                if !arguments.is_empty() {
                    draft.calls[at].arguments = arguments;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn conclude(&self, kind: &str, response: &Response, draft: &mut Draft) -> Result<Stop, Complaint> {
        if response.usage.is_object() {
            draft.usage(usage(&response.usage));
        }
        match (kind, response.incomplete_details["reason"].as_str()) {
            ("failed", _) if response.error.is_null() => Err(Complaint::transient("it says that the response failed")),
            ("failed", _) => Err(Complaint::read(None, &response.error.to_string(), None)),
            (_, Some("content_filter")) => Ok(Stop::Refusal),
            ("incomplete", _) | (_, Some(_)) => Ok(Stop::MaxTokens),
            _ if self.refused => Ok(Stop::Refusal),
            _ => Ok(Stop::EndTurn),
        }
    }
}

fn begin_call(index: Option<u64>, item: &Value, draft: &mut Draft) -> Result<usize, Complaint> {
    let at = draft.begin_call(None, index, String::new())?;
    identify(&mut draft.calls[at], item);
    Ok(at)
}

/// Gives a call whichever of its ids and its name the item has.
fn identify(call: &mut DraftCall, item: &Value) {
    let text = |field: &str| item[field].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    call.id = text("call_id").or(call.id.take());
    call.extra.extend(text("id").map(|id| ("item".into(), id.into())));
    if let Some(name) = text("name") {
        call.name = name;
    }
}

fn usage(counts: &Value) -> Usage {
    let count = |path| count_at(counts, path);
    Usage {
        input: count("/input_tokens"),
        output: count("/output_tokens"),
        cache_read: count("/input_tokens_details/cached_tokens"),
        cache_write: count("/input_tokens_details/cache_write_tokens"),
        reasoning: count("/output_tokens_details/reasoning_tokens"),
        cost: counts["cost"].as_f64(),
    }
}
