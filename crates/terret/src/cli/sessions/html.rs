//! A transcript as one page. The templates escape every value, and the page's policy lets nothing run or load.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use terret_core::tool::Diff;

use super::terminal::harmless;
use super::transcript::{Call, Entry, Item, Transcript, Turn, diff_lines, duration};

pub(super) fn render(transcript: &Transcript) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (transcript.title()) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { (transcript.title()) }
                    dl { @for (label, value) in transcript.facts() { dt { (label) } dd { (value) } } }
                }
                main { @for it in &transcript.turns { (turn(it)) } }
            }
        }
    };
    harmless(&page.into_string()) + "\n"
}

fn turn(turn: &Turn) -> Markup {
    html! {
        section id={ "turn-" (turn.number) } .undone[turn.undone] {
            @if turn.number > 0 { h2 { "Turn " (turn.number) " " small { (turn.summary()) } } }
            @for entry in &turn.entries { article { (timing(turn, entry)) (item(&entry.item)) } }
        }
    }
}

/// How long the entry took, and a bar that shows which part of its turn that was.
fn timing(turn: &Turn, entry: &Entry) -> Markup {
    let share = |ms: u64| (100.0 * ms as f64 / turn.length().max(1) as f64).min(100.0);
    let offset = entry.began.saturating_sub(turn.began);
    html! {
        aside title={ (duration(offset)) " into the turn" } {
            @if let Item::Reply(_) | Item::Thought(_) | Item::Call(_) = entry.item {
                (duration(entry.length()))
                .track { .bar style=(format!("left: {:.1}%; width: {:.1}%", share(offset), share(entry.length()))) {} }
            }
        }
    }
}

fn item(item: &Item) -> Markup {
    html! {
        @match item {
            Item::User(text) => p.user { (text.trim_end()) },
            Item::Reply(text) => p.reply { (text.trim_end()) },
            Item::Note(text) => p.note { (text) },
            Item::Thought(text) => details.quiet { summary { "Thinking" } pre { (text) } },
            Item::Aside(label, text) => details.quiet { summary { (label) } pre { (text) } },
            Item::Call(it) => (call(it)),
        }
    }
}

fn call(call: &Call) -> Markup {
    let failed = call.output.is_none_or(|output| output.failed);
    html! {
        .call.failed[failed] {
            details open[failed] {
                summary { code { (call.title()) } " " span.status { (call.status()) } }
                pre.input { (call.input()) }
                @if let Some(id) = call.subagent { pre { "Subagent: " (id) } }
                @if let Some(output) = call.output { pre { (output.text()) } }
            }
            @for it in call.output.iter().flat_map(|output| &output.diffs) { (diff(it)) }
        }
    }
}

fn diff(diff: &Diff) -> Markup {
    html! {
        figure {
            figcaption { (diff.path.display()) ":" (diff.line) }
            pre {
                @for line in diff_lines(diff) {
                    @match line.chars().next() {
                        Some('+') => ins { (line) },
                        Some('-') => del { (line) },
                        _ => span { (line) },
                    }
                }
            }
        }
    }
}
