//! Rewording a request that a server has refused for a reason that is known.
//!
//! A remedy applies only if it changes the request, and is remembered only if the server then answers.

use std::collections::HashSet;

use terret_core::model::Failure;

use crate::config::{MaxTokensField, Protocol, ReasoningField, Thinking, Traits};
use crate::wire::{Complaint, Outgoing, fingerprint};

/// A reply needs at least this many tokens, or compacting is the better cure.
const LEAST_ROOM: u64 = 4096;

/// What a model's refusals have taught.
#[derive(Clone, Default)]
pub(super) struct Lessons {
    pub traits: Traits,
    /// The fingerprints of the images, reasoning blocks and efforts that it refused.
    pub withheld: HashSet<u64>,
    /// The tokens that the window leaves for the reply. It holds for one request only.
    pub room: Option<u64>,
}

pub(super) enum Remedy {
    Quirk(Traits),
    Room(u64),
    /// Leave these out, and tell the user so if it costs them anything.
    Withhold(Vec<u64>, Option<&'static str>),
}

impl Lessons {
    /// Gives what the user should be told.
    pub(super) fn learn(&mut self, remedy: Remedy) -> Option<&'static str> {
        match remedy {
            Remedy::Quirk(traits) => self.traits = traits,
            Remedy::Room(tokens) => self.room = Some(tokens),
            Remedy::Withhold(fingerprints, loss) => {
                self.withheld.extend(fingerprints);
                return loss;
            }
        }
        None
    }

    pub(super) fn absorb(&mut self, newer: Self) {
        self.traits = newer.traits.or(self.traits);
        self.withheld.extend(newer.withheld);
    }
}

/// `learned` is never taken back, so two remedies cannot undo each other in turn.
pub(super) fn remedy(complaint: &Complaint, sent: &Outgoing<'_>, learned: Traits) -> Option<Remedy> {
    let status = complaint.status.map(u16::from);
    match complaint.failure {
        Failure::Overflow { window: Some(window) } => room(complaint, window, sent.max_output()?).map(Remedy::Room),
        Failure::Overflow { .. } if status == Some(413) => without_images(sent),
        Failure::BadRequest => reword(complaint, sent, learned),
        // llama.cpp answers 500 to what its template or its model cannot take.
        Failure::Transient { .. }
            if status == Some(500) && complaint.mentions(&["not support", "unsupported", "must alternate"]) =>
        {
            reword(complaint, sent, learned)
        }
        _ => None,
    }
}

fn reword(complaint: &Complaint, sent: &Outgoing<'_>, learned: Traits) -> Option<Remedy> {
    let when = |words: &[&str]| complaint.mentions(words).then_some(());
    let reasoning =
        ["signature", "thinking block", "`thinking`", "different conversation", "encrypted content", "'rs_"];
    let quirks = learned.or(quirks(complaint, sent));
    (quirks.or(sent.traits) != sent.traits)
        .then_some(Remedy::Quirk(quirks))
        .or_else(|| when(&["image", "vision", "multimodal", "multi-modal"]).and_then(|()| without_images(sent)))
        .or_else(|| when(&reasoning).and_then(|()| withhold(sent.reasoning_fingerprints(), None)))
        .or_else(|| {
            when(&["effort", "support thinking"])?;
            let loss = "The model does not take this reasoning effort, so it runs at its default.";
            withhold(sent.effort().iter().map(fingerprint).collect(), Some(loss))
        })
}

/// The traits that the complaint shows the model to have.
fn quirks(complaint: &Complaint, sent: &Outgoing<'_>) -> Traits {
    let says = |words: &[&str]| complaint.mentions(words);
    let mut found = Traits::default();
    if says(&["max_tokens", "max_completion_tokens", "max_output_tokens"]) {
        let cap = sent.max_output().unwrap_or_default();
        let allowed = complaint.numbers().filter(|number| (1000..cap).contains(number)).max();
        found.max_output = allowed.filter(|_| says(&["maximum", "at most", "less than", "range"]));
        if found.max_output.is_none() && cap > 0 && sent.protocol == Protocol::Chat {
            found.max_tokens_field = Some(match sent.traits.max_tokens_field {
                Some(MaxTokensField::MaxCompletionTokens) => MaxTokensField::MaxTokens,
                _ => MaxTokensField::MaxCompletionTokens,
            });
        }
    }
    match sent.protocol {
        Protocol::Chat => {
            found.stream_usage = says(&["stream_options"]).then_some(false);
            found.alternate_roles = says(&["must alternate", "unexpected role"]).then_some(true);
            found.thought_signatures = says(&["thought_signature"]).then_some(true);
            found.short_call_ids = says(&["length of 9"]).then_some(true);
            found.plain_schemas = says(&["function_declarations"]).then_some(true);
            if says(&["reasoning_content", ".reasoning", "'reasoning'"]) {
                let wanted = says(&["passed back", "missing"]);
                found.reasoning_field =
                    Some(if wanted { ReasoningField::ReasoningContent } else { ReasoningField::None });
            }
        }
        Protocol::Messages if says(&["adaptive"]) => {
            let was_adaptive = sent.traits.thinking == Some(Thinking::Adaptive);
            found.thinking = Some(if was_adaptive { Thinking::Budget } else { Thinking::Adaptive });
        }
        Protocol::Messages => {}
        Protocol::Responses => {
            found.reasoning_summary = says(&["reasoning.summary", "reasoning summaries"]).then_some(false);
            found.thinking = says(&["encrypted content is not supported"]).then_some(Thinking::None);
        }
    }
    found.cache_markers = says(&["cache_control"]).then_some(false);
    found
}

fn without_images(sent: &Outgoing<'_>) -> Option<Remedy> {
    withhold(sent.image_fingerprints(), Some("The model refused this session's images, so they are left out."))
}

fn withhold(fingerprints: Vec<u64>, loss: Option<&'static str>) -> Option<Remedy> {
    (!fingerprints.is_empty()).then_some(Remedy::Withhold(fingerprints, loss))
}

/// What the window leaves for a reply, where it was the cap on the reply that made the request too large.
/// Such a complaint quotes the cap, and either the input or the sum of the two.
fn room(complaint: &Complaint, window: u64, cap: u64) -> Option<u64> {
    complaint.numbers().find(|number| *number == cap)?;
    let largest = complaint.numbers().filter(|number| ![window, cap].contains(number)).max()?;
    let is_sum = complaint.mentions(&["you requested"]);
    let input = if is_sum { largest.checked_sub(cap)? } else { largest };
    window.checked_sub(input).filter(|room| (LEAST_ROOM..cap).contains(room))
}
