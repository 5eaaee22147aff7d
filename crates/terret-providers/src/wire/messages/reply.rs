use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use terret_core::log::{Stop, Usage};
use terret_core::text;

use crate::wire::{Complaint, Decoder, Draft, Progress, count_at, parse};

const LONGEST_EXPLANATION: usize = 2000;

#[derive(Default)]
pub(super) struct Reply {
    /// The thinking block that is arriving.
    thinking: Option<Value>,
    /// The input that the latest call began with, which stands if no more of it comes.
    input: Option<String>,
    /// The input tokens that were neither read from the cache nor written to it.
    fresh: u64,
    usage: Usage,
}

/// Every kind of event in one struct, since a tagged enum would parse each twice.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    index: Option<u64>,
    delta: Option<Delta>,
    content_block: Option<Value>,
    message: Option<Value>,
    usage: Option<Value>,
    error: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<Value>,
}

impl Decoder for Reply {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Progress, Complaint> {
        let event: Event<'_> = parse(data)?;
        let delta = event.delta.unwrap_or_default();
        match &*event.kind {
            _ if event.error.is_some() => return Err(Complaint::read(None, data, None)),
            "content_block_delta" => self.extend_block(event.index, delta, draft)?,
            "content_block_start" => {
                self.end_block(draft)?;
                draft.hold(data.len())?;
                self.begin_block(event.index, event.content_block.unwrap_or_default(), draft)?;
            }
            "content_block_stop" => self.end_block(draft)?,
            "message_start" => {
                self.count(&event.message.unwrap_or_default()["usage"], draft);
                return Ok(Progress::None);
            }
            "message_delta" => {
                self.end_block(draft)?;
                self.count(&event.usage.unwrap_or_default(), draft);
                if let (None, Some(why)) = (draft.stop, delta.stop_details.unwrap_or_default()["explanation"].as_str())
                {
                    draft.warn(format!("The provider stopped this reply: {}", text::clip(why, LONGEST_EXPLANATION)))?;
                }
                draft.stop = delta.stop_reason.as_deref().map(stop).transpose()?.or(draft.stop);
            }
            "message_stop" => {
                draft.stop.get_or_insert(Stop::EndTurn);
                return Ok(Progress::Done);
            }
            _ => return Ok(Progress::None),
        }
        Ok(Progress::More)
    }
}

impl Reply {
    fn begin_block(&mut self, index: Option<u64>, block: Value, draft: &mut Draft) -> Result<(), Complaint> {
        let text = |field: &str| block[field].as_str().unwrap_or_default().to_owned();
        match block["type"].as_str().unwrap_or_default() {
            "text" => draft.text(text("text")),
            "thinking" | "redacted_thinking" => {
                draft.thought(text("thinking"));
                self.thinking = Some(block);
            }
            "tool_use" => {
                draft.begin_call(Some(text("id")), index, text("name"))?;
                self.input =
                    block["input"].as_object().filter(|input| !input.is_empty()).map(|_| block["input"].to_string());
            }
            _ => {}
        }
        Ok(())
    }

    fn extend_block(&mut self, index: Option<u64>, delta: Delta, draft: &mut Draft) -> Result<(), Complaint> {
        draft.text(delta.text.unwrap_or_default());
        for (field, more) in [("thinking", &delta.thinking), ("signature", &delta.signature)] {
            let (Some(block), Some(more)) = (&mut self.thinking, more) else { continue };
            draft.hold(more.len())?;
            match &mut block[field] {
                Value::String(text) => text.push_str(more),
                absent => *absent = more.as_str().into(),
            }
        }
        draft.thought(delta.thinking.unwrap_or_default());
        if let Some(json) = delta.partial_json.filter(|json| !json.is_empty())
            && let Some(call) = draft.calls.iter().rposition(|call| call.index == index)
        {
            self.input = None;
            draft.add_arguments(call, &json)?;
        }
        Ok(())
    }

    fn end_block(&mut self, draft: &mut Draft) -> Result<(), Complaint> {
        self.thinking.take().into_iter().for_each(|block| draft.reasoning(block));
        self.input.take().map_or(Ok(()), |input| draft.add_arguments(draft.calls.len() - 1, &input))
    }

    /// Counts are cumulative, and an event leaves out those that it has no news of.
    fn count(&mut self, counts: &Value, draft: &mut Draft) {
        let usage = &mut self.usage;
        for (path, count) in [
            ("/input_tokens", &mut self.fresh),
            ("/cache_read_input_tokens", &mut usage.cache_read),
            ("/cache_creation_input_tokens", &mut usage.cache_write),
            ("/output_tokens", &mut usage.output),
            ("/output_tokens_details/thinking_tokens", &mut usage.reasoning),
        ] {
            *count = Some(count_at(counts, path)).filter(|news| *news > 0).unwrap_or(*count);
        }
        usage.input = self.fresh.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
        draft.usage(*usage);
    }
}

fn stop(reason: &str) -> Result<Stop, Complaint> {
    match reason {
        "max_tokens" | "model_context_window_exceeded" => Ok(Stop::MaxTokens),
        "refusal" => Ok(Stop::Refusal),
        "schema_enforcement_failed" => Err(Complaint::transient(format!("it ended the reply with `{reason}`"))),
        _ => Ok(Stop::EndTurn),
    }
}
