use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use terret_core::prelude::*;
use terret_core::text::headline;

use super::listing::Listing;
use super::walk::{Walk, is_folder};
use crate::blocking::blocking;

/// Find files by name. Dotfiles are included, and git-ignored files are not.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// Such as `**/*.rs`; `*` lists a folder.
    pattern: String,
    /// Folder to search.
    path: Option<PathBuf>,
    /// Results to skip.
    offset: Option<usize>,
    no_ignore: Option<bool>,
}

impl Args {
    /// Where the walk starts, and the pattern from there. Folders that the pattern names need no search.
    fn split(&self) -> (PathBuf, &str) {
        let wild = self.pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(self.pattern.len());
        let named = self.pattern.split_at(wild).0.rfind('/').map_or(0, |slash| slash + 1);
        let (folders, rest) = self.pattern.split_at(named);
        (self.path.as_deref().unwrap_or(Path::new(".")).join(folders), if rest.is_empty() { "*" } else { rest })
    }
}

pub(super) struct GlobTool;

#[async_trait]
impl Tool for GlobTool {
    type Args = Args;
    const NAME: &str = "Glob";
    const TRAITS: Traits = Traits::PURE;

    fn intent(&self, args: &Args) -> Intent {
        Intent::new(Kind::Search, format!("Glob {}", headline(&args.pattern, 100))).path(args.split().0)
    }

    async fn run(&self, args: Args, call: &Call) -> Result<Output, ToolError> {
        let call = call.clone();
        blocking(move |abandoned| {
            let (base, pattern) = args.split();
            let glob = GlobBuilder::new(pattern.trim_end_matches('/')).literal_separator(true).build()?;
            let (glob, deep) = (globset::GlobSet::new([glob])?, pattern.contains("**"));
            let mut walk = Walk::new(&call, &base, args.no_ignore.unwrap_or_default())?;
            walk.builder.max_depth((!deep).then(|| pattern.split('/').count()));

            let (files, folders) = (!pattern.ends_with('/'), !deep || pattern.ends_with('/'));
            let listing = Listing::new(args.offset, None);
            walk.run(abandoned, || {
                |entry: &ignore::DirEntry| {
                    let (path, (wanted, mark)) =
                        (entry.path(), if is_folder(entry) { (folders, "/") } else { (files, "") });
                    if wanted
                        && entry.depth() > 0
                        && path.strip_prefix(&walk.base).is_ok_and(|path| glob.is_match(path))
                    {
                        listing.add(path, vec![format!("{}{mark}", walk.name(path).display())], 1);
                    }
                    true
                }
            });
            let page = listing.finish();
            let notes = walk.notes(page.is_some());
            let none = if deep { "No files match." } else { "No files match. Only `**/` goes into subfolders." };
            Ok((page.unwrap_or(none.into()) + &notes).into())
        })
        .await
    }
}
