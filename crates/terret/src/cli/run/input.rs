//! The prompt, from the arguments and from stdin.

use std::io::{self, IsTerminal};
use std::time::Duration;

use terret_core::Ctx;
use terret_core::log::Content;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::cli::{Failure, terminal};
use crate::demo::DefaultTask;

/// The most that is taken from stdin, in bytes.
const LONGEST: u64 = 8 << 20;
/// How long a run that has its task waits for piped input to begin. Many callers leave stdin open, and send nothing.
const FIRST_BYTE: Duration = Duration::from_secs(3);

/// It is empty if there is no task anywhere.
pub(super) async fn prompt(words: &[String], ctx: &Ctx) -> Result<Vec<Content>, Failure> {
    let (dashes, words): (Vec<&str>, Vec<&str>) = words.iter().map(String::as_str).partition(|word| *word == "-");
    let (task, usual) = (words.join(" "), ctx.find::<DefaultTask>());
    let has_task = !task.trim().is_empty();
    let piped = match (dashes.is_empty(), has_task) {
        (true, _) if io::stdin().is_terminal() => String::new(),
        (true, false) if usual.is_some() => String::new(),
        (optional, _) => read_stdin(optional && has_task).await?,
    };
    Ok(match (has_task, piped.trim().is_empty()) {
        (true, true) => vec![Content::text(task)],
        (true, false) => {
            vec![
                Content::text(task),
                Content::Resource { uri: "stdin:".into(), name: "stdin".into(), text: Some(piped) },
            ]
        }
        (false, false) => vec![Content::text(piped.trim())],
        (false, true) => usual.iter().map(|task| Content::text(&task.0)).collect(),
    })
}

async fn read_stdin(optional: bool) -> Result<String, Failure> {
    let mut stdin = BufReader::new(tokio::io::stdin().take(LONGEST + 1));
    let unreadable = |error| Failure::Usage(format!("stdin cannot be read: {error}"));
    if optional {
        let Ok(first) = tokio::time::timeout(FIRST_BYTE, stdin.fill_buf()).await else {
            terminal::tell(
                "warning: stdin is open but silent, and is left out. Add `-` to wait for it, or `</dev/null`.",
            );
            return Ok(String::new());
        };
        first.map_err(unreadable)?;
    }
    let mut bytes = Vec::new();
    if stdin.read_to_end(&mut bytes).await.map_err(unreadable)? as u64 > LONGEST {
        let limit = LONGEST >> 20;
        return Err(Failure::Usage(format!("stdin is over {limit} MiB; save it in the workspace, and name the file")));
    }
    if bytes.contains(&0) {
        return Err(Failure::Usage("stdin is not UTF-8 text, as it holds NUL bytes; convert it first".into()));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}
