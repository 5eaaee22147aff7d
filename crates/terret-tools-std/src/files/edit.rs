use std::path::{Path, PathBuf};

use terret_core::prelude::*;
use terret_core::seam::REDACTED;

use super::change::{Current, Refusal, Revise};
use super::closest::describe_closest;
use super::splice::splice;

/// Replace text in a file. old_string must match exactly, indentation included and without Read's `number|`, and be
/// unique unless replace_all is set.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    file_path: PathBuf,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Revise for Args {
    const TOOL: &str = "Edit";

    fn path(&self) -> &Path {
        &self.file_path
    }

    fn revise(self, current: Current<'_>) -> Result<(Vec<u8>, String), Refusal> {
        let (old, new) = (self.old_string, self.new_string);
        let content = match current.content {
            None | Some([]) if old.is_empty() => return Ok((new.into(), "written".into())),
            None => return Err(Refusal::Missing),
            Some(_) if old.is_empty() => return Err(Refusal::NothingToFind),
            Some(content) => content,
        };
        let holds_secret = || current.scissors.finds_secret(content);
        if new.matches(REDACTED).count() > old.matches(REDACTED).count() && holds_secret() {
            return Err(Refusal::Secret);
        }
        match splice(content, &old, &new, self.replace_all.unwrap_or_default())? {
            Some((edited, 1)) => Ok((edited, "edited".into())),
            Some((edited, count)) => Ok((edited, format!("edited in {count} places"))),
            None if old.contains(REDACTED) && holds_secret() => Err(Refusal::Secret),
            None => Err(Refusal::NoMatch(describe_closest(content, &old, current.scissors))),
        }
    }
}
