//! Finding and reading the Markdown files of the user and of the project.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use terret_core::kernel::ServiceError;
use terret_core::log::{Event, Level};
use terret_core::prelude::*;
use terret_core::seam::{Access, Fs, FsError, Workspace};

/// The most entries of one folder that are looked at.
const WIDEST_FOLDER: usize = 10_000;
/// The longest front matter, in bytes.
pub(crate) const LONGEST_FRONT_MATTER: usize = 16 << 10;

/// Why a file could not be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum DocumentError {
    #[error(transparent)]
    Fs(#[from] FsError),
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error("{}: {problem}", path.display())]
    Invalid { path: PathBuf, problem: String },
}

/// Whose a file is, which decides how far it is trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    /// It is in the user's home, and may link anywhere.
    User,
    /// It came with the project, so it is held to the workspace as a tool would be.
    Project,
}

/// The start of a text file.
pub(crate) struct Document {
    path: PathBuf,
    pub(crate) text: String,
    /// Whether the file goes on.
    pub(crate) cut: bool,
}

impl Owner {
    /// Reads up to `max` bytes, or gives none if there is no such file.
    pub(crate) fn read(self, ctx: &Ctx, path: &Path, max: usize) -> Result<Option<Document>, DocumentError> {
        if !path.is_file() {
            return Ok(None);
        }
        let failed = |source: io::Error| FsError::Io { path: path.into(), source };
        let file = match self {
            Self::User => File::open(path).map_err(failed)?,
            Self::Project => ctx.get::<dyn Fs>()?.open_on_disk(path)?,
        };
        let mut bytes = Vec::new();
        file.take((max as u64).saturating_add(1)).read_to_end(&mut bytes).map_err(failed)?;
        let cut = bytes.len() > max;
        bytes.truncate(max);
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let document = Document { path: path.into(), text: text.replace("\r\n", "\n"), cut };
        // The cut itself may have split a character.
        let malformed = malformed && (!cut || text.trim_end_matches('\u{fffd}').contains('\u{fffd}'));
        if malformed || text.contains('\0') {
            return Err(document.invalid("it is not UTF-8 text; save it as UTF-8"));
        }
        Ok(Some(document))
    }

    /// What a folder holds, by name. A folder that is missing or out of bounds holds nothing.
    pub(crate) fn list(self, ctx: &Ctx, folder: &Path) -> Vec<PathBuf> {
        let Ok(entries) = folder.read_dir() else { return Vec::new() };
        if self == Self::Project && real_path(ctx, folder).is_none() {
            return Vec::new();
        }
        let mut paths: Vec<_> = entries.flatten().take(WIDEST_FOLDER).map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}

impl Document {
    /// The YAML between the `---` lines that may open the file, and the text after it.
    pub(crate) fn parts<T: DeserializeOwned + Default>(&self) -> Result<(T, &str), DocumentError> {
        let is_rule = |line: &str| line.trim_end() == "---";
        let text = self.text.trim_start();
        let Some((_, rest)) = text.split_once('\n').filter(|(first, _)| is_rule(first)) else {
            return Ok((T::default(), text.trim_end()));
        };
        let length = rest.split_inclusive('\n').take_while(|line| !is_rule(line)).map(str::len).sum();
        let (yaml, rest) = rest.split_at(length);
        if rest.is_empty() || length > LONGEST_FRONT_MATTER {
            return Err(self.invalid("its front matter has no closing `---` line within 16 KiB"));
        }
        let front: Option<T> =
            serde_yaml::from_str(&yaml.lines().map(quote_hint).collect::<String>()).map_err(|error| {
                self.invalid(format!(
                    "its front matter is not valid YAML ({error}); quote a value that holds a colon or a bracket"
                ))
            })?;
        Ok((front.unwrap_or_default(), rest.trim_start_matches('-').trim()))
    }

    pub(crate) fn invalid(&self, problem: impl Into<String>) -> DocumentError {
        DocumentError::Invalid { path: self.path.clone(), problem: problem.into() }
    }
}

/// By custom a command's hint is written `[file] [line]`, which is not YAML.
fn quote_hint(line: &str) -> String {
    match line.strip_prefix("argument-hint:").map(str::trim).filter(|hint| hint.starts_with('[')) {
        Some(hint) => format!("argument-hint: {}\n", serde_json::json!(hint)),
        None => format!("{line}\n"),
    }
}

/// The path with its links followed, if an agent may read it.
pub(crate) fn real_path(ctx: &Ctx, path: &Path) -> Option<PathBuf> {
    ctx.find::<dyn Fs>()?.resolve(path, Access::Read).ok()
}

/// The folders that an editor has added to the session, and then the session's own.
pub(crate) fn working_folders(session: &Session) -> Vec<PathBuf> {
    let added = session.setting("additionalDirectories").and_then(|list| serde_json::from_str(&list).ok());
    let mut folders: Vec<PathBuf> = added.unwrap_or_default();
    folders.push(session.cwd().into());
    folders
}

/// The folders from the workspace's root down to this one. There are none if it is outside the workspace.
pub(crate) fn folders_down_to(ctx: &Ctx, folder: &Path) -> Vec<PathBuf> {
    let (Some(workspace), Some(real)) = (ctx.find::<Workspace>(), real_path(ctx, folder)) else { return Vec::new() };
    let inside = real.ancestors().take_while(|folder| workspace.root_of(folder).is_some());
    let mut folders: Vec<_> = inside.map(Path::to_path_buf).collect();
    folders.reverse();
    folders
}

/// Each of `names` in each folder from the session's up to the workspace's root, nearest first.
pub(crate) fn project_folders(session: &Session, names: &[PathBuf]) -> Vec<(Owner, PathBuf)> {
    let folders = folders_down_to(session.ctx(), session.cwd());
    folders.iter().rev().flat_map(|folder| names.iter().map(|name| (Owner::Project, folder.join(name)))).collect()
}

/// A folder from a config: `~` is the user's home, and a relative path starts at Terret's.
pub(crate) fn home_folder(ctx: &Ctx, name: &Path) -> (Owner, PathBuf) {
    let host = ctx.host();
    (Owner::User, if name.starts_with("~") { host.expand(name) } else { host.home().join(name) })
}

/// Tells the user. A failing log is reported by the turn's own next append.
pub(crate) async fn warn(session: &Session, warnings: impl IntoIterator<Item = String>) {
    if session.parent().is_none() {
        let _ = session.append(warnings.into_iter().map(|warning| Event::notice(Level::Warning, warning))).await;
    }
}
