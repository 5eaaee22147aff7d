use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use terret_core::prelude::*;
use terret_core::seam::REDACTED;
use terret_core::tool::Diff;

use super::BOM;
use super::change::{self, Current, Locks, Refusal, Revise};

/// Make a file and its folders, or replace a file that you have read. To change part of one, use Edit.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    file_path: PathBuf,
    content: String,
}

pub(super) struct WriteTool(pub(super) Arc<Locks>);

#[async_trait]
impl Tool for WriteTool {
    type Args = Args;
    const NAME: &str = "Write";

    fn intent(&self, args: &Args) -> Intent {
        Intent::new(Kind::Edit, format!("Write {}", args.file_path.display())).path(&args.file_path)
    }

    async fn preview(&self, args: Args, call: &Call) -> Vec<Diff> {
        change::preview(args, call).await
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        change::apply(args, call, &self.0).await
    }
}

impl Revise for Args {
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
