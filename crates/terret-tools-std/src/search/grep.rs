use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Take;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use grep_regex::RegexMatcherBuilder;
use grep_searcher::SearcherBuilder;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::TypesBuilder;
use terret_core::CancellationToken;
use terret_core::prelude::*;
use terret_core::seam::{Folder, Fs};
use terret_core::text::headline;

use super::listing::Listing;
use super::scan::{Mode, Query};
use super::walk::Walk;
use crate::blocking::blocking;
use crate::cut::Scissors;
use crate::saved::Saved;

const MOST_CONTEXT: usize = 100;
const NO_MATCHES: &str = "No matches.";

/// Search file contents with a ripgrep regex. Binary and git-ignored files are skipped.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    pattern: String,
    /// File or folder to search.
    path: Option<PathBuf>,
    /// Only such files: `*.{ts,tsx}`.
    glob: Option<String>,
    /// Only this file type: `rust`, `py`.
    #[serde(rename = "type")]
    file_type: Option<String>,
    /// Default files_with_matches; content gives numbered lines.
    output_mode: Option<Mode>,
    /// Ignore case.
    #[serde(rename = "-i")]
    ignore_case: Option<bool>,
    /// Lines after.
    #[serde(rename = "-A")]
    after: Option<usize>,
    /// Lines before.
    #[serde(rename = "-B")]
    before: Option<usize>,
    /// Lines around.
    #[serde(rename = "-C", alias = "context")]
    around: Option<usize>,
    multiline: Option<bool>,
    /// Most results; default 200.
    head_limit: Option<usize>,
    /// Results to skip.
    offset: Option<usize>,
    no_ignore: Option<bool>,
}

pub(super) struct GrepTool;

#[async_trait]
impl Tool for GrepTool {
    type Args = Args;
    const NAME: &str = "Grep";
    const TRAITS: Traits = Traits::PURE;

    fn intent(&self, args: &Args) -> Intent {
        Saved::declare(Intent::new(Kind::Search, format!("Grep {}", headline(&args.pattern, 100))), args.path())
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        let call = call.clone();
        blocking(move |abandoned| Ok(search(&args, &call, abandoned)?.into())).await
    }
}

fn search(args: &Args, call: &Call, abandoned: &CancellationToken) -> Result<String, ToolError> {
    let (query, listing) = (args.query(call)?, Listing::new(args.offset, args.head_limit));
    if let Some(saved) = Saved::open(call.ctx(), args.path())? {
        query.scanner(&listing, abandoned).scan_named(args.path(), saved)?;
        return Ok(listing.finish().unwrap_or(NO_MATCHES.into()));
    }

    let fs = call.ctx().get::<dyn Fs>()?;
    let mut walk = Walk::new(call, args.path(), args.no_ignore.unwrap_or_default())?;
    if !walk.base.is_dir() {
        query.scanner(&listing, abandoned).scan_named(walk.name(&walk.base), fs.open_on_disk(&walk.base)?)?;
        return Ok(listing.finish().unwrap_or(NO_MATCHES.into()));
    }
    if let Some(name) = given(&args.file_type) {
        walk.builder.types(TypesBuilder::new().add_defaults().select(name).build()?);
    }
    // As an override of the walk, a glob would also bring ignored files back.
    let globs = args.globs(&walk.base)?;
    walk.run(abandoned, || {
        let (mut scanner, walk, globs) = (query.scanner(&listing, abandoned), &walk, &globs);
        let mut opener = Opener { fs: &*fs, folder: None };
        move |entry: &ignore::DirEntry| {
            let path = entry.path();
            let wanted = entry.file_type().is_some_and(|kind| kind.is_file()) && !is_excluded(globs, path);
            !wanted || opener.open(path).is_some_and(|file| scanner.scan(|| walk.name(path), file).is_ok())
        }
    });
    let page = listing.finish();
    let notes = walk.notes(page.is_some());
    Ok(page.unwrap_or(NO_MATCHES.into()) + &notes)
}

/// A thread meets the files of a folder one after another, so it keeps the last folder open.
struct Opener<'a> {
    fs: &'a dyn Fs,
    folder: Option<(OsString, Box<dyn Folder>)>,
}

impl Opener<'_> {
    fn open(&mut self, path: &Path) -> Option<Take<File>> {
        // The walk's paths are plain, and `Path::parent` would be much of the cost of a small file.
        let path = path.as_os_str().as_bytes();
        let (parent, name) = path.split_at(memchr::memrchr(b'/', path)? + 1);
        let (parent, name) = (OsStr::from_bytes(parent), OsStr::from_bytes(name));
        if self.folder.as_ref().is_none_or(|(open, _)| open != parent) {
            self.folder = Some((parent.into(), self.fs.open_folder(parent.as_ref()).ok()?));
        }
        self.folder.as_ref()?.1.open(name).ok()
    }
}

fn is_excluded(globs: &Override, file: &Path) -> bool {
    let mut paths = file.ancestors().take_while(|path| *path != globs.path());
    !globs.is_empty() && paths.any(|path| globs.matched(path, path != file).is_ignore())
}

/// Some models fill the arguments that they do not mean with empty strings.
fn given(argument: &Option<String>) -> Option<&str> {
    argument.as_deref().filter(|text| !text.is_empty())
}

impl Args {
    fn path(&self) -> &Path {
        self.path.as_deref().unwrap_or(Path::new("."))
    }

    fn globs(&self, base: &Path) -> Result<Override, ignore::Error> {
        let mut globs = OverrideBuilder::new(base);
        if let Some(glob) = given(&self.glob) {
            globs.add(glob.trim_start_matches("./"))?;
        }
        globs.build()
    }

    fn query(&self, call: &Call) -> Result<Query, ToolError> {
        let multiline = self.multiline.unwrap_or_default();
        let mut regex = RegexMatcherBuilder::new();
        regex.case_insensitive(self.ignore_case.unwrap_or_default()).multi_line(true).dot_matches_new_line(multiline);
        // `$` matches before CRLF as well as LF, while lines still end at LF.
        regex.crlf(true).line_terminator((!multiline).then_some(b'\n'));
        let matcher = regex.build(&self.pattern).map_err(|error| match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => ToolError::new(format!("{error}; set multiline")),
            _ => error.into(),
        })?;

        let context = |side: Option<usize>| side.max(self.around).unwrap_or(0).min(MOST_CONTEXT);
        let (before, after) = (context(self.before), context(self.after));
        let mode = self.output_mode.unwrap_or(if before + after > 0 { Mode::Content } else { Mode::FilesWithMatches });
        let mut searcher = SearcherBuilder::new();
        searcher.multi_line(multiline);
        if mode == Mode::Content {
            searcher.before_context(before).after_context(after);
        }
        Ok(Query::new(matcher, searcher, mode, Scissors::of(call.ctx())))
    }
}
