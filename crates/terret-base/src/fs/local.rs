use std::borrow::Cow;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use cap_std::fs::Dir;
use terret_core::prelude::*;
use terret_core::seam::{Access, Folder, Fs, FsError, Readable, Workspace};

use super::{disk, git};

/// Files on this machine, held to the workspace. Terret's home is closed even inside it, and git's hooks, config and
/// pointer files cannot be written.
#[derive(Deserialize, JsonSchema)]
struct Local {}

#[async_trait]
impl Plugin for Local {
    const NAME: &str = "Terret::Fs::Local";
    const PROVIDES: &[Service] = &[Service::of::<dyn Fs>()];
    const NEEDS: &[Service] = &[Service::of::<Workspace>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let files = Files { ctx: ctx.clone(), workspace: ctx.get()?, home: OnceLock::new() };
        ctx.provide::<dyn Fs>(Arc::new(files))?;
        Ok(())
    }
}

terret_core::register!(Local);

struct Files {
    ctx: Ctx,
    workspace: Arc<Workspace>,
    /// The real path of Terret's home.
    home: OnceLock<PathBuf>,
}

impl Files {
    /// The granted folder that holds a real path, or why the path is closed.
    fn admit(&self, real: &Path, access: Access) -> Result<Cow<'_, Path>, String> {
        let root = self.root_of(real).map(Cow::from).or_else(|closed| self.lent(real, access).ok_or(closed))?;
        if self.workspace.is_hidden(real) {
            return Err(
                "it is hidden, as it may hold secrets; the user can change `hidden` in the `workspace` row".into()
            );
        }
        Ok(root)
    }

    fn root_of(&self, real: &Path) -> Result<&Path, String> {
        let home = self.ctx.host().home();
        match self.workspace.root_of(real) {
            None => Err(format!("it is outside the workspace. {}", self.workspace.remedy())),
            Some(_) if real.starts_with(self.home.get_or_init(|| disk::real_path(home).unwrap_or(home.into()))) => {
                Err("it is in Terret's own home, which is closed to tools".into())
            }
            Some(root) => Ok(root),
        }
    }

    /// The [`Readable`] folder that holds a real path. An empty workspace denies these too.
    fn lent(&self, real: &Path, access: Access) -> Option<Cow<'_, Path>> {
        let folders = self.ctx.all::<Readable>();
        let folder = folders.iter().find(|folder| real.starts_with(&folder.0))?;
        (access == Access::Read && !self.workspace.roots().is_empty()).then(|| folder.0.clone().into())
    }

    /// The granted folder and the real path, if this access is allowed.
    fn locate(&self, path: &Path, access: Access) -> Result<(PathBuf, PathBuf), FsError> {
        let denied = |reason| FsError::Denied { path: path.into(), reason };
        // An error from outside the workspace would tell what is there.
        let unresolved = |error| self.admit(path, access).map_or_else(denied, |_| failed(path, error));
        let real = disk::real_path(path).map_err(unresolved)?;
        let root = self.admit(&real, access).map_err(denied)?;
        if access == Access::Write && [path, &real].iter().any(|path| git::would_obey(path, self.ctx.host())) {
            let reason = "git hooks, config and pointer files are closed, as git would obey them outside the sandbox; \
                          ask the user to make this change";
            return Err(denied(reason.into()));
        }
        Ok((root.into(), real))
    }
}

fn failed(path: &Path, source: io::Error) -> FsError {
    FsError::Io { path: path.into(), source }
}

#[async_trait]
impl Fs for Files {
    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf, FsError> {
        Ok(self.locate(path, access)?.1)
    }

    fn open_on_disk(&self, path: &Path) -> Result<File, FsError> {
        let (root, real) = self.locate(path, Access::Read)?;
        disk::open(&root, &real).map_err(|error| failed(path, error))
    }

    fn open_folder(&self, path: &Path) -> Result<Box<dyn Folder>, FsError> {
        let (root, real) = self.locate(path, Access::Read)?;
        let handle = disk::open_folder(&root, &real, false).map_err(|error| failed(path, error))?;
        Ok(Box::new(OpenFolder { handle, real, workspace: self.workspace.clone() }))
    }

    async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), FsError> {
        let (root, real) = self.locate(path, Access::Write)?;
        let written = tokio::task::spawn_blocking(move || disk::write(&root, &real, &content)).await;
        written.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| failed(path, error))
    }
}

struct OpenFolder {
    handle: Dir,
    real: PathBuf,
    workspace: Arc<Workspace>,
}

impl Folder for OpenFolder {
    fn open(&self, name: &OsStr) -> io::Result<io::Take<File>> {
        if name.as_encoded_bytes().contains(&b'/') {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let hidden = self.workspace.hides_entry(&self.real.join(name));
        if hidden { Err(io::ErrorKind::PermissionDenied.into()) } else { disk::open_file(&self.handle, name) }
    }
}
