use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::path::PathBuf;

use bstr::ByteSlice;
use terret_core::prelude::*;
use terret_core::seam::{Access, Fs};

use super::BOM;
use super::seen::{self, Seen, Version};
use crate::blocking::{Until, blocking};
use crate::cut::{REACH, Scissors};
use crate::image;
use crate::saved::Saved;

const PAGE_LINES: usize = 2000;
const PAGE_BYTES: usize = 60_000;
const LONGEST_LINE: usize = 4000;
const LARGEST_IMAGE: usize = 20 << 20;
/// A NUL this near the start marks a binary file, as it does for git.
const SNIFFED: usize = 8000;

/// Read a text file, as lines that start `number|`, or an image. Relative paths start at the session's folder.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    file_path: PathBuf,
    /// First line, from 1.
    offset: Option<usize>,
    /// Most lines; default 2000.
    limit: Option<usize>,
}

pub(super) struct ReadTool;

#[async_trait]
impl Tool for ReadTool {
    type Args = Args;
    const NAME: &str = "Read";
    const TRAITS: Traits = Traits::PURE;

    fn intent(&self, args: &Args) -> Intent {
        Saved::declare(Intent::new(Kind::Read, format!("Read {}", args.file_path.display())), &args.file_path)
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        let path = call.session().absolute(&args.file_path);
        let (source, real): (Box<dyn Read + Send>, _) = match Saved::open(call.ctx(), &path)? {
            Some(saved) => (Box::new(saved), path.clone()),
            None => {
                let fs = call.ctx().get::<dyn Fs>()?;
                (fs.open(&path).await?, fs.resolve(&path, Access::Read)?)
            }
        };
        let first = args.offset.unwrap_or(1).max(1);
        let lines = first..first.saturating_add(args.limit.filter(|&limit| limit > 0).unwrap_or(PAGE_LINES));
        let (scissors, seen) = (Scissors::of(call.ctx()), call.ctx().local::<Seen>());
        blocking(move |abandoned| {
            let shown = show(Until(abandoned, source), lines, &scissors);
            let (page, version) = shown.map_err(|error| ToolError::new(format!("{}: {error}", path.display())))?;
            version.into_iter().for_each(|version| seen.note(&real, version, page.whole.iter().cloned()));
            Ok(page.output)
        })
        .await
    }
}

struct Page {
    output: Output,
    /// The lines that it shows in full.
    whole: Vec<Range<usize>>,
}

fn show(mut source: impl Read, lines: Range<usize>, scissors: &Scissors) -> io::Result<(Page, Option<Version>)> {
    let mut start = Vec::with_capacity(16 << 10);
    source.by_ref().take(seen::LARGEST as u64 + 1).read_to_end(&mut start)?;
    let version = Version::of(&start);

    if let Some(mime) = image::media_type(&start) {
        source.take((LARGEST_IMAGE + 1 - start.len()) as u64).read_to_end(&mut start)?;
        if start.len() > LARGEST_IMAGE {
            return Err(io::Error::other(format!(
                "the image is over {} MiB; make a smaller copy",
                LARGEST_IMAGE >> 20
            )));
        }
        return Ok((Page { output: image::output(mime, &start), whole: Vec::new() }, version));
    }
    if start.iter().take(SNIFFED).any(|&byte| byte == 0) {
        return Err(io::Error::other(
            "it has NUL bytes, so it is binary or UTF-16; inspect or convert it with a command",
        ));
    }
    let text = start.strip_prefix(BOM).unwrap_or(&start);
    let lines = lines.start - lines_of_secret_before(lines.start, text, scissors)..lines.end;
    Ok((page(text.chain(BufReader::with_capacity(64 << 10, source)), lines, scissors)?, version))
}

/// How many lines earlier a page must begin, so as not to begin within a secret.
fn lines_of_secret_before(line: usize, text: &[u8], scissors: &Scissors) -> usize {
    let Some(feed) = line.checked_sub(2).and_then(|feeds| text.find_iter("\n").nth(feeds)) else { return 0 };
    let before = String::from_utf8_lossy(&text[feed.saturating_sub(REACH)..=feed]);
    scissors.split(&before, before.len()).1.matches('\n').count()
}

fn page(mut source: impl BufRead, lines: Range<usize>, scissors: &Scissors) -> io::Result<Page> {
    let mut number = 1;
    while number < lines.start && source.skip_until(b'\n')? > 0 {
        number += 1;
    }
    let (mut text, mut line, mut whole, mut run_start) = (String::new(), Vec::new(), Vec::new(), number);
    while number < lines.end && text.len() < PAGE_BYTES {
        line.clear();
        if source.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let rest = if line.ends_with(b"\n") { 0 } else { source.skip_until(b'\n')? };
        let shown = String::from_utf8_lossy(ByteSlice::lines(&*line).next().unwrap_or_default());
        let _ = if rest == 0 {
            writeln!(text, "{number}|{shown}")
        } else {
            whole.push(std::mem::replace(&mut run_start, number + 1)..number);
            let head = scissors.split(&shown, shown.len().saturating_sub(1)).0;
            writeln!(text, "{number}|{head}… [line cut: {} bytes in all; Grep can show a part]", line.len() + rest)
        };
        number += 1;
    }
    let more = !source.fill_buf()?.is_empty();
    whole.push(run_start..if more { number } else { usize::MAX });
    match number - 1 {
        _ if more => text += &format!("[There is more. Read on with offset {number}.]"),
        0 => text += "[The file is empty.]",
        count if text.is_empty() => text += &format!("[The file ends at line {count}.]"),
        _ => {}
    }
    Ok(Page { output: text.into(), whole })
}
