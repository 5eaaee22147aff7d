//! Undo's own events. All that it knows is read from the log, so it works in any process, and in a fork.

use serde::{Deserialize, Serialize};
use terret_core::log::{Event, Record, Seq, State, Stop};

use super::snapshot::Snapshot;

/// A turn is named by the position of its `TurnStarted`.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", content = "data")]
pub(super) enum Mark {
    /// The turn is about to change something.
    #[serde(rename = "undo.before")]
    Before { turn: Seq, snapshots: Vec<Snapshot> },
    /// It has ended. This comes late after a cancel, and after a crash only with the undo.
    #[serde(rename = "undo.after")]
    After {
        turn: Seq,
        snapshots: Vec<Snapshot>,
        /// Each file that a call was about to change, and the time of its last change before that, in nanoseconds.
        met: Vec<(String, i64)>,
    },
    /// It was undone. The `Rewound` follows.
    #[serde(rename = "undo.undone")]
    Undone { turn: Seq, all: bool },
    /// The last turn to be undone is back.
    #[serde(rename = "undo.redone")]
    Redone { turn: Seq },
}

impl Mark {
    /// None if a folder's name is not text.
    pub(super) fn event(&self) -> Option<Event> {
        let mut json = serde_json::to_value(self).ok()?;
        Some(Event::Custom { kind: json["kind"].as_str()?.into(), data: json["data"].take() })
    }

    fn of(record: &Record) -> Option<Self> {
        match &record.event {
            Event::Custom { kind, data } if kind.starts_with("undo.") => {
                serde_json::from_value(serde_json::json!({ "kind": kind, "data": data })).ok()
            }
            _ => None,
        }
    }
}

/// A session's whole log.
pub(super) struct History(pub(super) Vec<Record>);

/// One turn, as the log has it.
pub(super) struct PastTurn {
    pub(super) records: Vec<Record>,
    /// None if it made no mutating call, or its snapshot failed.
    pub(super) before: Option<Vec<Snapshot>>,
    /// Without a snapshot of its own end, the next that the session took.
    pub(super) after: Option<Vec<Snapshot>>,
    pub(super) met: Vec<(String, i64)>,
}

/// A turn that can be brought back.
pub(super) struct Undone {
    pub(super) start: Seq,
    pub(super) all: bool,
    /// The last position at which the model still saw it.
    pub(super) at: Seq,
}

impl History {
    /// The turns that the model still sees, oldest first. One that only ran a slash command does not count.
    pub(super) fn turns_in_view(&self) -> Vec<Seq> {
        let (mut turns, mut open) = (Vec::new(), None);
        for record in State::in_view(&self.0) {
            match record.event {
                Event::TurnStarted => open = Some(record.seq),
                _ if reaches_the_model(record) => turns.extend(open.take()),
                _ => {}
            }
        }
        turns
    }

    /// The turn that a redo would bring back. A new turn ends the chance.
    pub(super) fn last_undone(&self) -> Option<Undone> {
        let mut undone = Vec::new();
        for record in &self.0 {
            match Mark::of(record) {
                Some(Mark::Undone { turn, all }) => undone.push(Undone { start: turn, all, at: record.seq }),
                Some(Mark::Redone { .. }) => drop(undone.pop()),
                _ if reaches_the_model(record) => undone.clear(),
                _ => {}
            }
        }
        undone.pop()
    }

    /// The first snapshots of the turns that the model still sees.
    pub(super) fn first_snapshots(&self) -> Option<Vec<Snapshot>> {
        State::in_view(&self.0).into_iter().find_map(|record| match Mark::of(record)? {
            Mark::Before { snapshots, .. } => Some(snapshots),
            _ => None,
        })
    }

    pub(super) fn turn(&self, start: Seq) -> PastTurn {
        let onwards = &self.0[self.0.partition_point(|record| record.seq < start)..];
        let end = onwards.iter().position(|record| matches!(record.event, Event::TurnEnded { .. }));
        let records = while_alive(&onwards[..end.map_or(onwards.len(), |end| end + 1)]).to_vec();
        let mut past = PastTurn { records, before: None, after: None, met: Vec::new() };
        for mark in onwards.iter().filter_map(Mark::of) {
            match mark {
                Mark::Before { turn, snapshots } if turn == start => past.before = Some(snapshots),
                Mark::Before { snapshots, .. } => drop(past.after.get_or_insert(snapshots)),
                Mark::After { turn, snapshots, met } if turn == start => {
                    (past.after, past.met) = (Some(snapshots), met);
                    break;
                }
                _ => {}
            }
        }
        past
    }
}

fn reaches_the_model(record: &Record) -> bool {
    matches!(record.event, Event::User { .. } | Event::StepStarted { .. })
}

/// A turn that failed with no last snapshot was closed by a later process, with events that share one time. This
/// leaves those out.
fn while_alive(turn: &[Record]) -> &[Record] {
    let ends = |start| turn.iter().any(|it| matches!(Mark::of(it), Some(Mark::After { turn, .. }) if turn == start));
    match turn {
        [first, .., Record { at, event: Event::TurnEnded { stop: Stop::Failed, .. }, .. }]
            if first.at != *at && !ends(first.seq) =>
        {
            &turn[..turn.iter().rposition(|record| record.at != *at).map_or(0, |last| last + 1)]
        }
        _ => turn,
    }
}
