use std::mem::take;

use terret_core::log::{Event, Stop};

/// Picks a turn's final message out of its events.
#[derive(Default)]
pub(super) struct FinalAnswer {
    /// The reply that is arriving.
    draft: String,
    /// The last whole reply, which is the answer unless more follows.
    latest: String,
    /// Whether `latest` met the output limit, so that a next reply is the rest of it.
    cut_short: bool,
}

impl FinalAnswer {
    /// Takes in an event, and gives any words that have turned out not to be the answer.
    pub(super) fn follow(&mut self, event: &Event) -> Option<String> {
        let aside = match event {
            Event::Text { text } => {
                self.draft.push_str(text);
                return None;
            }
            Event::CommandOutput { text } => std::mem::replace(&mut self.latest, text.clone()),
            Event::StepStarted { .. } if !self.cut_short => take(&mut self.latest),
            Event::Call { .. } => take(&mut self.latest) + &take(&mut self.draft),
            Event::StepEnded { stop: Stop::Failed } => {
                self.draft.clear();
                return None;
            }
            Event::StepEnded { stop } => {
                self.latest.push_str(&take(&mut self.draft));
                self.cut_short = *stop == Stop::MaxTokens;
                return None;
            }
            _ => return None,
        };
        Some(aside.trim().to_owned()).filter(|aside| !aside.is_empty())
    }

    pub(super) fn text(&self) -> &str {
        self.latest.trim_start_matches(['\r', '\n']).trim_end()
    }
}
