use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use terret_core::log::{Stop, Usage};

use super::calls::{self, Fragment};
use super::mould::Mould;
use super::reasoning::{CONTENT_FIELD, Gathered, PLAIN_FIELD, THINKING_BLOCK};
use crate::wire::{Complaint, Decoder, Draft, Progress, count_at, parse};

#[derive(Default)]
pub(super) struct Reply {
    reasoning: Gathered,
    refused: bool,
    /// Whether the latest event held the usage and nothing else, as the last of a whole reply does.
    closed_by_usage: bool,
    /// Whether the server counts as it goes, so that a count is no sign of the end.
    counts_throughout: bool,
    mould: Option<Mould>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Value>,
    x_groq: Option<Value>,
    error: Option<IgnoredAny>,
    /// Some servers' errors are this, with no `error` around it.
    message: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    /// From a server that does not stream.
    #[serde(borrow)]
    message: Option<Box<Delta<'a>>>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta<'a> {
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    refusal: Option<String>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
    tool_calls: Option<Vec<Fragment>>,
}

impl<'a> Event<'a> {
    /// Its content as it was written, if it has nothing else.
    fn bare_content(&self) -> Option<&'a str> {
        let (None, None, Some([choice])) = (&self.usage, &self.x_groq, self.choices.as_deref()) else { return None };
        let Choice { delta: Some(delta), finish_reason: None, error: None, .. } = choice else { return None };
        match delta {
            Delta {
                content,
                refusal: None,
                reasoning_content: None,
                reasoning: None,
                reasoning_details: None,
                tool_calls: None,
            } => content.map(RawValue::get),
            _ => None,
        }
    }
}

impl Decoder for Reply {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<Progress, Complaint> {
        if data == "[DONE]" {
            draft.stop = draft.stop.or((!draft.overflowed()).then_some(Stop::EndTurn));
            return Ok(Progress::Done);
        }
        if let Some(text) = self.mould.as_ref().and_then(|mould| mould.text_of(data)).filter(|text| !text.is_empty()) {
            self.closed_by_usage = false;
            draft.text(text);
            return Ok(Progress::More);
        }
        let event: Event = parse(data)?;
        if event.error.is_some() || event.message.is_some() && event.choices.is_none() {
            return Err(Complaint::read(None, data, None));
        }
        self.mould = event.bare_content().and_then(|content| Mould::around(content, data));
        let (before, stop_before) = (draft.size(), draft.stop);
        if let Some(choice) = event.choices.into_iter().flatten().next() {
            self.choice(choice, draft)?;
        }
        let grew = draft.size() > before;
        let counts = event.usage.as_ref().or(event.x_groq.as_ref().and_then(|groq| groq.get("usage")));
        let usage = counts.map(usage).filter(|usage| usage.tokens() > 0);
        self.counts_throughout |= usage.is_some() && (grew || before == 0);
        if grew || usage.is_some() {
            self.closed_by_usage = !grew && !self.counts_throughout;
        }
        usage.into_iter().for_each(|usage| draft.usage(usage));
        Ok(if grew || draft.stop != stop_before { Progress::More } else { Progress::None })
    }

    fn end(&mut self, draft: &mut Draft) {
        if self.closed_by_usage && draft.calls.iter().all(|call| call.is_whole()) {
            draft.stop.get_or_insert(Stop::EndTurn);
        }
        if self.refused {
            draft.stop = draft.stop.and(Some(Stop::Refusal));
        }
        std::mem::take(&mut self.reasoning).into_block().into_iter().for_each(|block| draft.reasoning(block));
    }
}

impl Reply {
    fn choice(&mut self, choice: Choice, draft: &mut Draft) -> Result<(), Complaint> {
        if let Some(error) = choice.error {
            return Err(Complaint::read(None, &error.to_string(), None));
        }
        let whole = choice.delta.is_none() && choice.message.is_some() && draft.size() == 0;
        let delta = choice.delta.or(choice.message.filter(|_| whole).map(|message| *message));
        self.delta(delta.unwrap_or_default(), draft)?;
        draft.stop = match choice.finish_reason.unwrap_or_default().to_ascii_lowercase().as_str() {
            "" if !whole => draft.stop,
            "length" | "max_tokens" | "model_length" => Some(Stop::MaxTokens),
            "content_filter" | "safety" | "refusal" | "recitation" | "prohibited_content" => Some(Stop::Refusal),
            reason @ ("error"
            | "network_error"
            | "abort"
            | "insufficient_system_resource"
            | "malformed_function_call") => {
                return Err(Complaint::transient(format!("it ended the reply with `{reason}`")));
            }
            _ => draft.stop.or(Some(Stop::EndTurn)),
        };
        Ok(())
    }

    fn delta(&mut self, delta: Delta, draft: &mut Draft) -> Result<(), Complaint> {
        // A server that sends both fields puts the same text in each.
        let fields = [(CONTENT_FIELD, delta.reasoning_content), (PLAIN_FIELD, delta.reasoning)];
        let thought = fields.into_iter().find_map(|(field, text)| Some((field, text.filter(|text| !text.is_empty())?)));
        let shown = thought.is_some();
        thought.into_iter().for_each(|(field, text)| self.think(field, text, draft));
        for detail in delta.reasoning_details.into_iter().flatten() {
            let text = detail["text"].as_str().or(detail["summary"].as_str()).filter(|_| !shown);
            draft.thought(text.unwrap_or_default().into());
            if let Value::Object(detail) = detail {
                draft.hold(self.reasoning.add_detail(detail))?;
            }
        }
        match parse(delta.content.map_or("null", RawValue::get))? {
            Value::String(text) => draft.text(text),
            Value::Array(blocks) => blocks.iter().for_each(|block| self.block(block, draft)),
            _ => {}
        }
        if let Some(refusal) = delta.refusal.filter(|refusal| !refusal.is_empty()) {
            self.refused = true;
            draft.text(refusal);
        }
        delta.tool_calls.into_iter().flatten().try_for_each(|fragment| calls::add(draft, fragment))
    }

    fn block(&mut self, block: &Value, draft: &mut Draft) {
        let thoughts = block[THINKING_BLOCK].as_array().into_iter().flatten().map(|piece| &piece["text"]);
        for thought in thoughts.chain([&block[THINKING_BLOCK]]).filter_map(Value::as_str) {
            self.think(THINKING_BLOCK, thought.into(), draft);
        }
        draft.text(block["text"].as_str().unwrap_or_default().into());
    }

    fn think(&mut self, field: &'static str, text: String, draft: &mut Draft) {
        self.reasoning.add_text(field, &text);
        draft.thought(text);
    }
}

fn usage(counts: &Value) -> Usage {
    let count = |path| count_at(counts, path);
    let input = count("/prompt_tokens");
    Usage {
        input,
        // Gemini and xAI count reasoning in the total alone.
        output: count("/completion_tokens").max(count("/total_tokens").saturating_sub(input)),
        cache_read: count("/prompt_tokens_details/cached_tokens").max(count("/prompt_cache_hit_tokens")),
        cache_write: count("/prompt_tokens_details/cache_write_tokens"),
        reasoning: count("/completion_tokens_details/reasoning_tokens"),
        cost: counts["cost"].as_f64(),
    }
}
