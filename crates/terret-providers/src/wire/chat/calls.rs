//! Puts calls together from fragments, where neither an index nor an id can be relied on.

use serde::Deserialize;
use serde_json::Value;

use crate::wire::draft::{DraftCall, arguments_text, size_of_json};
use crate::wire::{Complaint, Draft};

#[derive(Deserialize)]
pub(super) struct Fragment {
    index: Option<u64>,
    id: Option<String>,
    function: Option<Function>,
    /// Gemini's signature.
    extra_content: Option<Value>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    #[serde(default)]
    arguments: Value,
}

pub(super) fn add(
    draft: &mut Draft,
    Fragment { index, id, function, extra_content }: Fragment,
) -> Result<(), Complaint> {
    let Function { name, arguments } = function.unwrap_or_default();
    let (id, name, arguments) = (id.filter(|id| !id.is_empty()), name.unwrap_or_default(), arguments_text(arguments));
    let found = find(&draft.calls, id.as_deref(), index, !name.is_empty());
    let at = match found.map(|at| (at, &draft.calls[at])) {
        Some((at, call)) if !begins_another(call, index, &name, &arguments) => at,
        // The whole of a call, sent once more.
        Some((_, call)) if id.is_some() && call.index == index && call.name == name && call.arguments == arguments => {
            return Ok(());
        }
        None if id.is_none() && name.is_empty() && arguments.is_empty() && extra_content.is_none() => return Ok(()),
        _ => draft.begin_call(None, index, String::new())?,
    };
    let new_id = id.as_ref().filter(|_| draft.calls[at].id.is_none());
    draft.hold(name.len() + new_id.map_or(0, String::len) + extra_content.as_ref().map_or(0, size_of_json))?;
    let call = &mut draft.calls[at];
    call.id = call.id.take().or(id);
    if call.name != name {
        call.name.push_str(&name);
    }
    call.extra.extend(extra_content.map(|content| ("extra_content".into(), content)));
    draft.add_arguments(at, &arguments)
}

/// The call that a fragment seems to continue: by its id, then by its index, and with neither the latest.
fn find(calls: &[DraftCall], id: Option<&str>, index: Option<u64>, named: bool) -> Option<usize> {
    let latest = |fits: &dyn Fn(&DraftCall) -> bool| calls.iter().rposition(fits);
    let in_place = |call: &DraftCall| index.is_none() || call.index == index;
    let Some(id) = id else { return latest(&in_place) };
    let same_id = |call: &DraftCall| call.id.as_deref() == Some(id);
    latest(&|call| same_id(call) && in_place(call)).or_else(|| latest(&same_id)).or_else(|| {
        // A new id begins a new call, unless it is the call's first, or comes on a mere piece of its arguments.
        let continues = |call: &DraftCall| if named { call.name.is_empty() } else { !call.is_whole() };
        latest(&in_place).filter(|at| continues(&calls[*at]))
    })
}

/// Whether a fragment that seems to continue `call` is in truth the start of the next.
fn begins_another(call: &DraftCall, index: Option<u64>, name: &str, arguments: &str) -> bool {
    if name.is_empty() || call.name.is_empty() {
        return false;
    }
    let moved = index.is_some() && call.index != index;
    moved || (name != call.name || arguments.trim_start().starts_with('{')) && call.is_whole()
}
