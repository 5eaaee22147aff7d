//! Files as the editor has them, through `fs/read_text_file` and `fs/write_text_file`.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::de::IgnoredAny;
use terret_core::kernel::{ServiceError, Wrap};
use terret_core::seam::{Access, Folder, Fs, FsError};
use terret_core::session::Session;
use terret_core::tool::Execute;

use super::Audience;
use super::freshness::Freshness;
use crate::acp;

/// A longer file is read from the disk and written to it, in bytes.
const LONGEST_BUFFER: usize = 4 << 20;
const READ_WAIT: Duration = Duration::from_secs(10);
/// Saving may run a formatter.
const WRITE_WAIT: Duration = Duration::from_secs(60);

/// The profile's [`Fs`], with the editor's buffers in front of it. Every path passes that one's check first.
pub(super) struct Buffers {
    disk: Arc<dyn Fs>,
    audience: Arc<Audience>,
    freshness: Arc<Freshness>,
    session_id: acp::SessionId,
    cwd: PathBuf,
    real_cwd: PathBuf,
}

enum OnDisk {
    Missing(FsError),
    Text {
        text: String,
        changed: SystemTime,
    },
    /// It is too long for a frame, or an editor's string would not keep its bytes.
    Other,
}

impl Buffers {
    pub(super) fn install(session: &Session, audience: Arc<Audience>) -> Result<(), ServiceError> {
        let ctx = session.ctx();
        let Some(disk) = ctx.find::<dyn Fs>() else { return Ok(()) };
        let (cwd, freshness) = (session.cwd().to_owned(), Arc::<Freshness>::default());
        let (session_id, real_cwd) = (session.id().to_string().into(), cwd.canonicalize().unwrap_or(cwd.clone()));
        ctx.add::<dyn Wrap<Execute>>(freshness.clone());
        ctx.provide::<dyn Fs>(Arc::new(Self { disk, audience, freshness, session_id, cwd, real_cwd }))?;
        Ok(())
    }

    /// A real path as the editor knows it, which differs if it opened the project through a link.
    fn in_editor(&self, real: &Path) -> PathBuf {
        real.strip_prefix(&self.real_cwd).map_or_else(|_| real.into(), |inside| self.cwd.join(inside))
    }

    async fn on_disk(&self, path: &Path) -> Result<OnDisk, FsError> {
        let file = match self.disk.open_on_disk(path) {
            Err(error) if error.is_missing() => return Ok(OnDisk::Missing(error)),
            file => file?,
        };
        let read = tokio::task::spawn_blocking(|| read_text(file)).await;
        read.map_err(io::Error::other).flatten().map_err(|source| FsError::Io { path: path.into(), source })
    }

    /// The editor's text, if it will give it. Editors fail in many ways for a file that is not theirs.
    async fn buffer(&self, real: &Path) -> Option<String> {
        let editor = self.audience.one(|can| can.read_files).filter(|_| real.to_str().is_some())?;
        let request = acp::ReadTextFileRequest::new(self.session_id.clone(), self.in_editor(real));
        let read = editor.peer.request_within::<acp::ReadTextFileResponse>(READ_WAIT, "fs/read_text_file", request);
        Some(read.await.ok()?.content)
    }
}

#[async_trait]
impl Fs for Buffers {
    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf, FsError> {
        self.disk.resolve(path, access)
    }

    fn open_on_disk(&self, path: &Path) -> Result<File, FsError> {
        self.disk.open_on_disk(path)
    }

    fn open_folder(&self, path: &Path) -> Result<Box<dyn Folder>, FsError> {
        self.disk.open_folder(path)
    }

    async fn open(&self, path: &Path) -> Result<Box<dyn Read + Send>, FsError> {
        let real = self.disk.resolve(path, Access::Read)?;
        let text = match self.on_disk(path).await? {
            OnDisk::Other => return self.disk.open(path).await,
            OnDisk::Missing(error) if self.freshness.is_unsaved(&real) => self.buffer(&real).await.ok_or(error)?,
            OnDisk::Missing(error) => return Err(error),
            OnDisk::Text { text, changed } => match self.buffer(&real).await {
                Some(buffer) if !self.freshness.disk_is_newer(&real, &text, changed, &buffer) => buffer,
                _ => text,
            },
        };
        Ok(Box::new(Cursor::new(text)))
    }

    async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), FsError> {
        let real = self.disk.resolve(path, Access::Write)?;
        let failed = |source| FsError::Io { path: path.into(), source };
        let editor = self.audience.one(|can| can.write_files).filter(|_| real.to_str().is_some());
        let (Some(editor), Some(text)) = (editor, as_text(&content)) else {
            return self.disk.write(path, content).await;
        };
        match (self.on_disk(path).await?, real.parent()) {
            (OnDisk::Other, _) => return self.disk.write(path, content).await,
            // Not every editor makes the folders of a new file.
            (OnDisk::Missing(_), Some(folder)) if !folder.exists() => self.disk.write(path, Vec::new()).await?,
            _ => {}
        }
        let request = acp::WriteTextFileRequest::new(self.session_id.clone(), self.in_editor(&real), text);
        match editor.peer.request_within::<IgnoredAny>(WRITE_WAIT, "fs/write_text_file", request).await {
            Ok(_) => {}
            // The workspace may be wider than the editor's project. Inside that, the editor's refusal stands.
            Err(_) if !real.starts_with(&self.real_cwd) => return self.disk.write(path, content).await,
            Err(error) => return Err(failed(io::Error::other(error))),
        }
        let buffer = self.buffer(&real).await;
        let saved = match self.on_disk(path).await? {
            OnDisk::Text { text, .. } => Some(text),
            OnDisk::Missing(_) | OnDisk::Other => None,
        };
        self.freshness.written(&real, saved.as_deref(), buffer.as_deref().unwrap_or(text));
        Ok(())
    }
}

fn read_text(file: File) -> io::Result<OnDisk> {
    let metadata = file.metadata()?;
    if metadata.len() > LONGEST_BUFFER as u64 {
        return Ok(OnDisk::Other);
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    file.take(LONGEST_BUFFER as u64 + 1).read_to_end(&mut bytes)?;
    // Unlike the time of modification, this one cannot be carried over from another file.
    let since_epoch = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
    let changed = SystemTime::UNIX_EPOCH + since_epoch;
    Ok(as_text(&bytes).map_or(OnDisk::Other, |text| OnDisk::Text { text: text.into(), changed }))
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| text.len() <= LONGEST_BUFFER && !text.contains('\0'))
}
