//! A transcript as one page. Every text goes through [`text`], and the page's policy lets nothing run or load.

use terret_core::tool::Diff;

use super::terminal::harmless;
use super::transcript::{Call, Entry, Item, Transcript, Turn, duration};
use crate::cli::diff;

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">"#;
const STYLE: &str = include_str!("page.css");

pub(super) fn render(transcript: &Transcript) -> String {
    let (title, heading) = (text("title", &transcript.title()), text("h1", &transcript.title()));
    let facts: String =
        transcript.facts().iter().map(|(label, value)| text("dt", label) + &text("dd", value)).collect();
    let turns: String = transcript.turns.iter().map(turn).collect();
    format!(
        "{HEAD}\n{title}\n<style>\n{STYLE}</style>\n<header>{heading}<dl>{facts}</dl></header>\n<main>\n{turns}</main>\n"
    )
}

/// An element that holds only text. `start` is its name, with any attributes.
fn text(start: &'static str, content: &str) -> String {
    let name = start.split_once(' ').map_or(start, |(name, _)| name);
    format!("<{start}>{}</{name}>", html_escape::encode_text(&harmless(content)))
}

fn turn(turn: &Turn) -> String {
    let (number, class) = (turn.number, if turn.undone { "undone" } else { "" });
    let heading = (number > 0).then(|| format!("<h2>Turn {number} {}</h2>\n", text("small", &turn.summary())));
    let row =
        |entry: &Entry| format!("<article><aside>{}</aside>{}</article>\n", timing(turn, entry), item(&entry.item));
    let rows: String = heading.into_iter().chain(turn.entries.iter().map(row)).collect();
    format!("<section id='turn-{number}' class='{class}'>\n{rows}</section>\n")
}

/// How long the entry took, and a bar that shows which part of its turn that was.
fn timing(turn: &Turn, entry: &Entry) -> String {
    let (Item::Reply(_) | Item::Thought(_) | Item::Call(_)) = entry.item else { return String::new() };
    let share = |ms: u64| (100.0 * ms as f64 / turn.length().max(1) as f64).min(100.0);
    let (left, width) = (share(entry.began.saturating_sub(turn.began)), share(entry.length()));
    let bar = format!("<div class='bar' style='left: {left:.1}%; width: {width:.1}%'></div>");
    format!("{}<div class='track'>{bar}</div>", duration(entry.length()))
}

fn item(item: &Item) -> String {
    let folded =
        |label, body| format!("<details class='quiet'>{}{}</details>", text("summary", label), text("pre", body));
    match item {
        Item::User(words) => text("p class='user'", words.trim_end()),
        Item::Reply(words) => text("p", words.trim_end()),
        Item::Note(words) => text("p class='note'", words),
        Item::Thought(words) => folded("Thinking", words),
        Item::Aside(label, words) => folded(label, words),
        Item::Call(it) => call(it),
    }
}

fn call(call: &Call) -> String {
    let (class, open) = if call.output.is_none_or(|output| output.failed) { ("failed", "open") } else { ("", "") };
    let summary = text("code", &call.title()) + " " + &text("span class='status'", call.status());
    let mut details = text("pre class='input'", &call.input());
    details.extend(call.notes.iter().map(|note| text("pre class='note'", note)));
    details.extend(call.output.map(|output| text("pre", &output.text())));
    let diffs: String = call.output.iter().flat_map(|output| &output.diffs).map(diff).collect();
    format!("<div class='call {class}'><details {open}><summary>{summary}</summary>{details}</details>{diffs}</div>")
}

fn diff(diff: &Diff) -> String {
    let line = |line: String| match line.chars().next() {
        Some('+') => text("ins", &line),
        Some('-') => text("del", &line),
        _ => text("span", &line),
    };
    let caption = text("figcaption", &format!("{}:{}", diff.path.display(), diff.line));
    format!("<figure>{caption}<pre>{}</pre></figure>", diff::lines(diff).into_iter().map(line).collect::<String>())
}
