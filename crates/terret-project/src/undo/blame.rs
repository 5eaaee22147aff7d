//! Tells a turn's changes from those that someone else made while it ran.
//!
//! A turn changes files only while a mutating call or a hook runs, and a file tool only the paths that it names. The
//! log has both, and each file has the time of its last change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use terret_core::Ctx;
use terret_core::log::{Event, Record};

use super::history::PastTurn;
use super::snapshot::{Change, Found};
use crate::documents::real_path;
use crate::hooks;

pub(super) struct Blame {
    /// The spans in which the turn was at work, in milliseconds.
    busy: Vec<(i64, i64)>,
    /// The real paths that its file tools named.
    pub(super) named: Vec<PathBuf>,
    /// Whether it ran something that may have changed any path.
    pub(super) roamed: bool,
    /// Whether it made a mutating call.
    pub(super) mutated: bool,
    /// Files that someone else changed before a call did.
    shared: Vec<PathBuf>,
}

impl Blame {
    pub(super) fn new(ctx: &Ctx, turn: &PastTurn, background_tools: &[String]) -> Self {
        let real = |path: &Path| real_path(ctx, path).unwrap_or_else(|| path.into());
        let records = &turn.records;
        // What is moved with its folder keeps a time from before the turn.
        let earlier = (i64::MIN, records.first().map_or(0, |record| record.at as i64));
        let mut blame =
            Self { busy: vec![earlier], named: Vec::new(), roamed: false, mutated: false, shared: Vec::new() };

        let (mut calls, mut since, mut lingers) = (HashMap::new(), None, false);
        for Record { at, event, .. } in records {
            let at = *at as i64;
            match event {
                Event::Call { call, intent } if intent.mutating => drop(calls.insert(&call.id, (call, intent))),
                Event::CallStarted { call } => {
                    let Some((call, intent)) = calls.get(call) else { continue };
                    blame.named.extend(intent.paths.iter().map(|path| real(path)));
                    blame.roamed |= intent.paths.is_empty() || intent.command.is_some();
                    blame.mutated = true;
                    lingers |= background_tools.contains(&call.name);
                    since.get_or_insert(at);
                }
                Event::Subagent { .. } => (blame.roamed, since) = (true, since.or(Some(at))),
                Event::Custom { kind, .. } if kind == hooks::BEGAN => {
                    (blame.roamed, since) = (true, since.or(Some(at)))
                }
                Event::StepStarted { .. } | Event::Asked { call: Some(_), .. } if !lingers => {
                    blame.busy.extend(since.take().map(|since| (since, at)));
                }
                _ => {}
            }
        }
        blame.busy.extend(since.zip(records.last()).map(|(since, last)| (since, last.at as i64)));

        let shared = turn.met.iter().filter(|(_, changed)| !blame.was_busy(*changed));
        blame.shared = shared.map(|(path, _)| real(path.as_ref())).collect();
        blame
    }

    /// Whether the turn, and nobody else, made this change to the real path.
    pub(super) fn owns(&self, path: &Path, change: &Change) -> bool {
        let reached = self.roamed || self.named.iter().any(|named| named.starts_with(path) || path.starts_with(named));
        // A folder or a deletion has no time to go by, and taking one back overwrites nothing.
        let changed = change.new.filter(|new| new.tree().is_none()).map(|new| new.found.changed);
        reached && changed.is_none_or(|changed| self.was_busy(changed)) && !self.shared.iter().any(|it| it == path)
    }

    fn was_busy(&self, changed: i64) -> bool {
        let (earliest, latest) = Found::span_of(changed);
        self.busy.iter().any(|(from, to)| earliest <= *to && latest >= *from)
    }
}
