//! A log as a reader wants it: turns, whole replies, and each call with its result.

use std::collections::{HashMap, HashSet};

use terret_core::log::{
    Answer, CallId, Content, Event, Record, SessionInfo, State, Stop, Todo, TodoStatus, ToolCall, Usage,
};
use terret_core::model::Role;
use terret_core::text::headline;
use terret_core::tool::{Intent, Output};

use super::local;

/// The most of a title that is shown, in bytes.
const LONGEST_TITLE: usize = 200;

pub(super) struct Transcript<'a> {
    pub(super) info: &'a SessionInfo,
    /// What comes before the first turn is in a turn with the number 0.
    pub(super) turns: Vec<Turn<'a>>,
    usage: Usage,
    models: Vec<&'a str>,
    /// Where each call is: its turn, and its place there.
    calls: HashMap<&'a CallId, (usize, usize)>,
}

#[derive(Default)]
pub(super) struct Turn<'a> {
    pub(super) number: usize,
    pub(super) began: u64,
    pub(super) ended: u64,
    pub(super) undone: bool,
    pub(super) entries: Vec<Entry<'a>>,
    usage: Usage,
    /// When the model was last asked, until its reply has an entry.
    asked: Option<u64>,
}

pub(super) struct Entry<'a> {
    pub(super) began: u64,
    pub(super) ended: u64,
    pub(super) item: Item<'a>,
}

pub(super) enum Item<'a> {
    User(String),
    Reply(String),
    Thought(String),
    Call(Call<'a>),
    /// Something long that Terret told the model: a label, and the text.
    Aside(String, String),
    Note(String),
}

pub(super) struct Call<'a> {
    pub(super) request: &'a ToolCall,
    pub(super) output: Option<&'a Output>,
    /// Its approval, and its subagent.
    pub(super) notes: Vec<String>,
    intent: &'a Intent,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(info: &'a SessionInfo, records: &'a [Record]) -> Self {
        let in_view: HashSet<_> = State::in_view(records).iter().map(|record| record.seq).collect();
        let turns = vec![Turn { began: info.created, ..Turn::default() }];
        let mut transcript = Self { info, turns, usage: Usage::default(), models: Vec::new(), calls: HashMap::new() };
        for Record { seq, at, event } in records {
            if *event == Event::TurnStarted {
                transcript.turns.push(Turn {
                    number: transcript.turns.len(),
                    began: *at,
                    ended: *at,
                    ..Turn::default()
                });
            }
            transcript.take(*at, event, in_view.contains(seq));
        }
        transcript.turns.retain(|turn| !turn.entries.is_empty());
        transcript
    }

    fn take(&mut self, at: u64, event: &'a Event, in_view: bool) {
        let current = self.turns.len() - 1;
        let turn = &mut self.turns[current];
        match event {
            Event::User { content } => {
                turn.undone = !in_view;
                turn.add(at, Item::User(Content::join(content)));
            }
            Event::StepStarted { .. } => turn.asked = Some(at),
            Event::Text { text } | Event::Thought { text } => {
                turn.stream(at, text, matches!(event, Event::Thought { .. }))
            }
            Event::Call { call, intent } => {
                self.calls.insert(&call.id, (current, turn.entries.len()));
                turn.add(at, Item::Call(Call { request: call, intent, output: None, notes: Vec::new() }));
            }
            Event::CallStarted { call }
            | Event::CallEnded { call, .. }
            | Event::Subagent { call, .. }
            | Event::Asked { call: Some(call), .. }
            | Event::Answered { call: Some(call), .. } => {
                if let Some(&(turn, place)) = self.calls.get(call) {
                    self.turns[turn].entries[place].advance(at, event);
                }
            }
            Event::Usage { role, model, usage, .. } => {
                turn.usage += *usage;
                self.usage += *usage;
                if *role == Role::Main && !self.models.contains(&model.as_str()) {
                    self.models.push(model);
                }
            }
            _ => remark(event).into_iter().for_each(|item| turn.add(at, item)),
        }
        if let Event::TurnEnded { .. } = event {
            self.turns[current].ended = at;
        }
    }

    pub(super) fn title(&self) -> String {
        headline(self.info.title.as_deref().unwrap_or("Session"), LONGEST_TITLE)
    }

    /// What heads the transcript, as labels and values.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let (info, usage) = (self.info, self.usage);
        let tokens = format!("{} in ({} cached), {} out", usage.input, usage.cache_read, usage.output);
        let facts = [
            ("Session", Some(info.id.to_string())),
            ("Fork of", info.fork.as_ref().map(|fork| fork.of.to_string())),
            ("Subagent of", info.parent.as_ref().map(ToString::to_string)),
            ("Folder", Some(info.cwd.display().to_string())),
            ("Started", Some(local(info.created, "%F %T %Z"))),
            ("Models", (!self.models.is_empty()).then(|| self.models.join(", "))),
            ("Working time", Some(duration(self.turns.iter().map(Turn::length).fold(0, u64::saturating_add)))),
            ("Tokens", (usage.tokens() > 0).then_some(tokens)),
            ("Cost", cost(&usage).or((usage.tokens() > 0).then(|| "unknown price".into()))),
        ];
        facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect()
    }
}

impl<'a> Turn<'a> {
    fn add(&mut self, at: u64, item: Item<'a>) {
        self.ended = self.ended.max(at);
        self.entries.push(Entry { began: at, ended: at, item });
    }

    fn stream(&mut self, at: u64, more: &str, thought: bool) {
        let asked = self.asked.take();
        match (self.entries.last_mut().filter(|_| asked.is_none()), thought) {
            (Some(Entry { item: Item::Reply(text), ended, .. }), false)
            | (Some(Entry { item: Item::Thought(text), ended, .. }), true) => {
                text.push_str(more);
                *ended = at;
            }
            _ => {
                let item = if thought { Item::Thought(more.into()) } else { Item::Reply(more.into()) };
                self.entries.push(Entry { began: asked.unwrap_or(at), ended: at, item });
            }
        }
        self.ended = self.ended.max(at);
    }

    pub(super) fn length(&self) -> u64 {
        if self.number == 0 { 0 } else { self.ended.saturating_sub(self.began) }
    }

    /// When it began, and what it took.
    pub(super) fn summary(&self) -> String {
        let tokens = (self.usage.tokens() > 0).then(|| format!("{} tokens", self.usage.tokens()));
        let parts = [Some(local(self.began, "%F %T")), Some(duration(self.length())), tokens, cost(&self.usage)];
        parts.into_iter().flatten().chain(self.undone.then(|| "undone".into())).collect::<Vec<_>>().join(", ")
    }
}

impl<'a> Entry<'a> {
    fn advance(&mut self, at: u64, event: &'a Event) {
        let Item::Call(call) = &mut self.item else { return };
        match event {
            Event::CallEnded { output, .. } => call.output = Some(output),
            Event::CallStarted { .. } => self.began = at,
            _ => {
                if let Some(Item::Note(note)) = remark(event) {
                    call.notes.push(note);
                }
            }
        }
        self.ended = at;
    }

    pub(super) fn length(&self) -> u64 {
        self.ended.saturating_sub(self.began)
    }
}

impl Call<'_> {
    pub(super) fn title(&self) -> String {
        let (name, title) = (&self.request.name, &self.intent.title);
        let title = if title.starts_with(name) { title.clone() } else { format!("{name}: {title}") };
        headline(&title, LONGEST_TITLE)
    }

    /// The command, or else the arguments.
    pub(super) fn input(&self) -> String {
        self.intent.command.clone().unwrap_or_else(|| format!("{:#}", self.request.arguments))
    }

    pub(super) fn status(&self) -> &'static str {
        self.output.map_or("no result", |output| if output.failed { "failed" } else { "done" })
    }
}

/// What there is to say of an event that is no part of a prompt, a reply or a result.
fn remark(event: &Event) -> Option<Item<'static>> {
    Some(match event {
        Event::Command { line } => Item::User(line.clone()),
        Event::CommandOutput { text } => Item::Reply(text.clone()),
        Event::Context { source, text } => Item::Aside(format!("Context from {source}"), text.clone()),
        Event::Compacted { summary, .. } => Item::Aside("Compacted to this summary".into(), summary.clone()),
        Event::Todos { todos } => Item::Aside("Todos".into(), todos.iter().map(todo).collect()),
        Event::Notice { text, .. } => Item::Note(text.clone()),
        Event::Setting { key, value } => {
            Item::Note(format!("Set {key} to {}.", value.as_deref().unwrap_or("its default")))
        }
        Event::Subagent { session, .. } => Item::Note(format!("The subagent's session is {session}.")),
        Event::Asked { reason, .. } => Item::Note(format!("Asked for approval: {reason}")),
        Event::Answered { answer, rules, .. } => Item::Note(match answer {
            Answer::Once => "Allowed once.".into(),
            Answer::Always => format!("Allowed from now on: {}", rules.join(", ")),
            Answer::Reject => "Rejected.".into(),
            Answer::Nobody => "Denied, as nobody was there to answer.".into(),
        }),
        Event::StepEnded { stop: Stop::Failed } => {
            Item::Note("This reply failed, and the model does not see it.".into())
        }
        Event::TurnEnded { stop, error } => Item::Note(match stop {
            Stop::EndTurn => return None,
            Stop::MaxTokens => "The model reached its output limit.".into(),
            Stop::MaxSteps => "The turn reached its step limit.".into(),
            Stop::Refusal => "The model refused.".into(),
            Stop::Halted => "The turn was stopped.".into(),
            Stop::Cancelled => "The turn was cancelled.".into(),
            Stop::Failed => format!("The turn failed: {}", error.as_deref().unwrap_or("no reason was logged")),
        }),
        _ => return None,
    })
}

fn todo(Todo { content, status }: &Todo) -> String {
    let mark = match status {
        TodoStatus::Pending => ' ',
        TodoStatus::InProgress => '>',
        TodoStatus::Completed => 'x',
    };
    format!("[{mark}] {content}\n")
}

pub(super) fn duration(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    }
}

fn cost(usage: &Usage) -> Option<String> {
    usage.cost.map(|dollars| format!("${dollars:.4}"))
}
