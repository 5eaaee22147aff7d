//! Tool calls, as an editor draws them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use terret_core::log::{CallId, Content, ToolCall};
use terret_core::seam::Exit;
use terret_core::session::Question;
use terret_core::text;
use terret_core::tool::pipeline::LONGEST_RESULT;
use terret_core::tool::{Diff, Intent, Kind, Output};

use super::{Abilities, content, map_strings, meta};
use crate::acp::{self, SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields};

/// How much of a running command's output a text card shows, in bytes.
const TAIL: usize = 8 << 10;
/// The longest string in a card's raw input, in bytes. A file's whole text would freeze an editor's panel.
const LONGEST_ARGUMENT: usize = 32 << 10;

/// The cards of the calls that have not ended.
pub(super) struct Cards {
    can: Abilities,
    cwd: PathBuf,
    open: HashMap<CallId, Card>,
}

#[derive(Default)]
struct Card {
    title: String,
    kind: Kind,
    terminal: bool,
    /// The start of what its terminal was sent, or else the end of its output.
    output: String,
    undrawn: bool,
}

impl Cards {
    pub(super) fn new(can: Abilities, cwd: &Path) -> Self {
        Self { can, cwd: cwd.into(), open: HashMap::new() }
    }

    /// An empty set for the same client and folder.
    pub(super) fn like(&self) -> Self {
        Self::new(self.can, &self.cwd)
    }

    pub(super) fn title(&self, call: &CallId) -> Option<String> {
        self.open.get(call).map(|card| card.title.clone())
    }

    pub(super) fn open(&mut self, call: &ToolCall, intent: &Intent) -> SessionUpdate {
        let terminal = has_terminal(self.can, intent);
        let card = Card { title: intent.title.clone(), kind: intent.kind, terminal, ..Card::default() };
        self.open.insert(call.id.clone(), card);
        let mut arguments = call.arguments.clone();
        map_strings(&mut arguments, &|text| text::clip(text, LONGEST_ARGUMENT));
        let info = || meta([("terminal_info", json!({ "terminal_id": call.id, "cwd": self.cwd.to_string_lossy() }))]);
        SessionUpdate::ToolCall(
            acp::ToolCall::new(wire_id(&call.id), &intent.title)
                .name(call.name.clone())
                .kind(kind(intent.kind))
                .locations(intent.paths.iter().map(|path| location(path)).collect())
                .raw_input(arguments)
                .content(terminal.then(|| terminal_of(&call.id)).into_iter().collect())
                .meta(terminal.then(info)),
        )
    }

    /// A terminal gets more output at once. A text card keeps it for the next [`redraw`](Self::redraw).
    pub(super) fn output(&mut self, call: &CallId, more: &str) -> Option<SessionUpdate> {
        let card = self.open.get_mut(call)?;
        if card.terminal {
            card.output.push_str(text::head(more, LONGEST_RESULT.saturating_sub(card.output.len())));
            return Some(update(call, ToolCallUpdateFields::new(), Some(meta([terminal_output(call, more)]))));
        }
        card.output.push_str(more);
        card.output.drain(..card.output.len() - text::tail(&card.output, TAIL).len());
        card.undrawn = true;
        None
    }

    pub(super) fn redraw(&mut self) -> impl Iterator<Item = SessionUpdate> {
        self.open.iter_mut().filter_map(|(call, card)| {
            let fields = || ToolCallUpdateFields::new().content(vec![fenced(&card.output).into()]);
            std::mem::take(&mut card.undrawn).then(|| update(call, fields(), None))
        })
    }

    pub(super) fn abandon(&mut self) -> Vec<SessionUpdate> {
        let open: Vec<_> = self.open.keys().cloned().collect();
        open.iter().map(|call| self.end(call, &Output::failure("The subagent was stopped."))).collect()
    }

    pub(super) fn end(&mut self, call: &CallId, output: &Output) -> SessionUpdate {
        let card = self.open.remove(call).unwrap_or_default();
        let status = if output.failed { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        let fields = ToolCallUpdateFields::new().status(status);
        if card.terminal {
            let result = output.text();
            let unsent = result.strip_prefix(&card.output).filter(|rest| !rest.is_empty());
            let last = unsent.map(|rest| terminal_output(call, rest)).into_iter().chain([terminal_exit(call, output)]);
            let last = meta(last);
            return update(call, fields.content(vec![terminal_of(call)]).raw_output(Value::from(result)), Some(last));
        }
        if !output.diffs.is_empty() {
            let places = output.diffs.iter().map(|diff| location(&diff.path).line(diff.line));
            let diffs = output.diffs.iter().map(diff);
            return update(call, fields.locations(Vec::from_iter(places)).content(Vec::from_iter(diffs)), None);
        }
        let shown = |piece: &Content| match piece {
            Content::Text { text } if !matches!(card.kind, Kind::Think | Kind::SwitchMode) => fenced(text).into(),
            other => content::to_block(other).into(),
        };
        update(call, fields.content(output.content.iter().map(shown).collect::<Vec<_>>()), None)
    }
}

pub(super) fn started(call: &CallId) -> SessionUpdate {
    update(call, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress), None)
}

pub(super) fn answered(question: &CallId, allowed: bool) -> SessionUpdate {
    let status = if allowed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
    update(question, ToolCallUpdateFields::new().status(status), None)
}

/// The card in a request for permission, which must say by itself all that would be allowed. It is not redacted.
pub(crate) fn proposal(question: &Question, id: &CallId, can: Abilities) -> ToolCallUpdate {
    let mut content: Vec<_> = question.diffs.iter().map(diff).collect();
    let mut fields = ToolCallUpdateFields::new().status(ToolCallStatus::Pending);
    if let Some(call) = &question.call {
        let intent = call.intent();
        content.extend(has_terminal(can, intent).then(|| terminal_of(id)));
        content.extend(intent.command.as_deref().map(|command| fenced(command).into()));
        let places: Vec<_> = intent.paths.iter().map(|path| location(path)).collect();
        fields = fields.title(intent.title.clone()).name(call.name().to_owned()).kind(kind(intent.kind));
        fields = fields.locations(places).raw_input(call.arguments().clone());
    } else {
        fields = fields.title(text::headline(&question.reason, 200)).kind(acp::ToolKind::Other);
    }
    content.push(question.reason.as_str().into());
    ToolCallUpdate::new(wire_id(id), fields.content(content))
}

pub(crate) fn wire_id(call: &CallId) -> acp::ToolCallId {
    acp::ToolCallId::new(call.0.as_str())
}

fn update(call: &CallId, fields: ToolCallUpdateFields, meta: Option<acp::Meta>) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(wire_id(call), fields).meta(meta))
}

fn kind(kind: Kind) -> acp::ToolKind {
    match kind {
        Kind::Read => acp::ToolKind::Read,
        Kind::Edit => acp::ToolKind::Edit,
        Kind::Search => acp::ToolKind::Search,
        Kind::Execute => acp::ToolKind::Execute,
        Kind::Fetch => acp::ToolKind::Fetch,
        Kind::Think => acp::ToolKind::Think,
        Kind::SwitchMode => acp::ToolKind::SwitchMode,
        Kind::Other => acp::ToolKind::Other,
    }
}

fn location(path: &Path) -> acp::ToolCallLocation {
    acp::ToolCallLocation::new(path.display().to_string())
}

fn diff(diff: &Diff) -> ToolCallContent {
    acp::Diff::new(diff.path.display().to_string(), &diff.new).old_text(diff.old.clone()).into()
}

/// Markdown that shows `text` as it is: no run of backticks in it can end the block.
fn fenced(text: &str) -> String {
    let longest_run = text.as_bytes().split(|byte| *byte != b'`').map(<[u8]>::len).max().unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.strip_suffix('\n').unwrap_or(text))
}

/// Zed hides text on a card of this kind, and shows only a terminal.
fn has_terminal(can: Abilities, intent: &Intent) -> bool {
    can.terminal_output && intent.kind == Kind::Execute
}

fn terminal_of(call: &CallId) -> ToolCallContent {
    ToolCallContent::Terminal(acp::Terminal::new(call.to_string()))
}

fn terminal_output(call: &CallId, data: &str) -> (&'static str, Value) {
    ("terminal_output", json!({ "terminal_id": call, "data": data }))
}

fn terminal_exit(call: &CallId, output: &Output) -> (&'static str, Value) {
    let (code, signal) = match output.exit {
        Some(Exit::Code(code)) => (Some(code), None),
        Some(Exit::Signal(signal)) => (None, Some(signal.to_string())),
        None => (Some(output.failed.into()), None),
    };
    ("terminal_exit", json!({ "terminal_id": call, "exit_code": code, "signal": signal }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn output_cannot_close_its_own_fence() {
        assert_eq!(super::fenced("plain\n"), "```\nplain\n```");
        assert_eq!(super::fenced("````\n![](x)"), "`````\n````\n![](x)\n`````");
    }
}
