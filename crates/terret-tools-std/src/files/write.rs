use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use terret_core::prelude::*;
use terret_core::seam::REDACTED;

use super::BOM;
use super::change::{Current, Refusal, Revise};

/// Make a file and its folders, or replace a file that you have read. To change part of one, use Edit.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    file_path: PathBuf,
    content: String,
}

impl Revise for Args {
    const TOOL: &str = "Write";

    fn path(&self) -> &Path {
        &self.file_path
    }

    fn revise(self, current: Current<'_>) -> Result<(Vec<u8>, String), Refusal> {
        let Some(old) = current.content else { return Ok((self.content.into(), "created".into())) };
        if old == self.content.as_bytes() {
            return Ok((self.content.into(), "it already had this content".into()));
        }
        current.seen?;
        if self.content.contains(REDACTED) && current.scissors.finds_secret(old) {
            return Err(Refusal::Secret);
        }
        if self.content.contains(char::REPLACEMENT_CHARACTER) && !old.is_utf8() {
            return Err(Refusal::Encoding);
        }
        Ok((in_the_style_of(old, self.content), "replaced".into()))
    }
}

/// Read shows neither a byte order mark nor CRLF, so the model cannot be expected to write them back.
fn in_the_style_of(old: &[u8], content: String) -> Vec<u8> {
    let (crlf, lines) = (old.find_iter("\r\n").count(), old.find_iter("\n").count());
    let content = if crlf * 2 > lines && !content.contains('\r') { content.replace('\n', "\r\n") } else { content };
    let mark = if old.starts_with(BOM) && !content.as_bytes().starts_with(BOM) { BOM } else { &[] };
    [mark, content.as_bytes()].concat()
}
