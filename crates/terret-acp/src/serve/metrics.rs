//! `/metrics`, in Prometheus's text format. It needs no token, so it holds counts and nothing of any session.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::json;
use terret_core::log::Event;
use terret_core::session::Logged;

use super::door::Refusal;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4";

#[derive(Default)]
pub(super) struct Metrics {
    events: AtomicU64,
    turns: Counts,
    calls: Counts,
    tokens: Counts,
    refusals: Counts,
}

/// A counter for each value of one label.
#[derive(Default)]
struct Counts(Mutex<BTreeMap<String, u64>>);

impl Counts {
    fn add(&self, value: &str, amount: u64) {
        let mut counts = self.0.lock();
        let count = counts.entry(value.into()).or_default();
        *count = count.saturating_add(amount);
    }
}

impl Metrics {
    pub(super) fn logged(&self, Logged { session, records }: &Logged) {
        self.events.fetch_add(records.len() as u64, Ordering::Relaxed);
        // A subagent's usage is logged in its parent too, and its turn is part of the parent's.
        let root = session.parent().is_none();
        for record in records {
            match &record.event {
                Event::CallEnded { output, .. } => {
                    self.calls.add(if output.failed { "failed" } else { "completed" }, 1)
                }
                Event::TurnEnded { stop, .. } if root => self.turns.add(json!(stop).as_str().unwrap_or_default(), 1),
                Event::Usage { usage, .. } if root => {
                    self.tokens.add("input", usage.input);
                    self.tokens.add("output", usage.output);
                }
                _ => {}
            }
        }
    }

    pub(super) fn refused(&self, refusal: Refusal) {
        self.refusals.add(refusal.label(), 1);
    }

    /// The page: these gauges, each with its name and help, and then the counters.
    pub(super) fn render(&self, gauges: &[(&str, &str, usize)]) -> String {
        let mut page = String::new();
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, u64)>| {
            let _ = writeln!(page, "# HELP terret_{name} {help}\n# TYPE terret_{name} {kind}");
            page.extend(samples.iter().map(|(labels, value)| format!("terret_{name}{labels} {value}\n")));
        };
        for (name, help, value) in gauges {
            family(name, "gauge", help, vec![(String::new(), *value as u64)]);
        }
        family("events_total", "counter", "Events logged.", vec![(String::new(), self.events.load(Ordering::Relaxed))]);
        for (name, help, label, counts) in [
            ("turns_total", "Turns ended.", "stop", &self.turns),
            ("tool_calls_total", "Tool calls ended.", "status", &self.calls),
            ("tokens_total", "Tokens of model requests.", "direction", &self.tokens),
            ("refused_connections_total", "Connections refused.", "reason", &self.refusals),
        ] {
            let samples =
                counts.0.lock().iter().map(|(value, count)| (format!("{{{label}={value:?}}}"), *count)).collect();
            family(name, "counter", help, samples);
        }
        page
    }
}
