//! A session store that keeps each session in one JSON file, checked by the tests that the built-in stores pass.
//!
//! It rewrites the file at each append, so it is for reading rather than for long sessions. To try it, patch the
//! `store` row with `plugin: Example::JsonStore` and `config: {folder: ~/sessions}`.

use std::cmp::Reverse;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terret_core::log::{ListQuery, Record, Seq, SessionId, SessionInfo, Store, StoreError, Writer};
use terret_core::prelude::*;

/// Keeps sessions in JSON files.
#[derive(Deserialize, JsonSchema)]
struct JsonStore {
    /// Where the files go.
    folder: PathBuf,
}

type Stored = (SessionInfo, Vec<Record>);

/// The lock on its file is the right to append, and ends with the process.
struct Claim {
    path: PathBuf,
    _lock: File,
}

impl JsonStore {
    /// An id is any text, so it is not used as a name as it is.
    fn path(&self, id: &SessionId) -> PathBuf {
        self.folder.join(id.0.bytes().map(|byte| format!("{byte:02x}")).collect::<String>() + ".json")
    }

    fn all(&self) -> Result<Vec<SessionInfo>, StoreError> {
        let paths = fs::read_dir(&self.folder).map_err(failed)?.flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension() == Some("json".as_ref())).map(|path| Ok(load(&path)?.0)).collect()
    }
}

#[async_trait]
impl Store for JsonStore {
    async fn create(&self, info: &SessionInfo) -> Result<(), StoreError> {
        let history = match &info.fork {
            Some(fork) => self.read(&fork.of, 0, fork.at as usize).await?,
            None => Vec::new(),
        };
        let path = self.path(&info.id);
        if path.exists() { Err(StoreError::Exists) } else { save(&path, &(info.clone(), history)) }
    }

    async fn info(&self, id: &SessionId) -> Result<SessionInfo, StoreError> {
        Ok(load(&self.path(id))?.0)
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<SessionInfo>, StoreError> {
        let mut found = self.all()?;
        found.retain(|info| info.parent.is_none() && query.cwd.iter().all(|cwd| *cwd == info.cwd));
        found.retain(|info| query.owner.is_none() || query.owner == info.owner);
        found.retain(|info| query.after.iter().all(|last| (info.updated, info.id.clone()) < *last));
        found.sort_by_key(|info| Reverse((info.updated, info.id.clone())));
        Ok(found.into_iter().take(query.limit.unwrap_or(usize::MAX)).collect())
    }

    async fn read(&self, id: &SessionId, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError> {
        Ok(load(&self.path(id))?.1.into_iter().skip(after as usize).take(limit).collect())
    }

    async fn claim(&self, id: &SessionId) -> Result<Box<dyn Writer>, StoreError> {
        self.info(id).await?;
        let lock = File::create(self.path(id).with_extension("lock")).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => Ok(Box::new(Claim { path: self.path(id), _lock: lock })),
            Err(TryLockError::WouldBlock) => Err(StoreError::Busy),
            Err(TryLockError::Error(error)) => Err(failed(error)),
        }
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        let _claim = match self.claim(id).await {
            Err(StoreError::NotFound) => return Ok(()),
            claim => claim?,
        };
        for child in self.all()?.iter().filter(|info| info.parent.as_ref() == Some(id)) {
            self.delete(&child.id).await?;
        }
        fs::remove_file(self.path(id)).map_err(failed)
    }
}

#[async_trait]
impl Writer for Claim {
    async fn append(&mut self, new: &[Record]) -> Result<(), StoreError> {
        let ((info, records), (title, updated)) = (load(&self.path)?, SessionInfo::changes(new));
        let (title, updated) = (title.map(String::from).or(info.title), updated.unwrap_or(info.updated));
        save(&self.path, &(SessionInfo { title, updated, ..info }, [&records, new].concat()))
    }
}

fn load(path: &Path) -> Result<Stored, StoreError> {
    serde_json::from_slice(&fs::read(path).map_err(failed)?).map_err(failed)
}

/// The rename makes an append all or nothing.
fn save(path: &Path, stored: &Stored) -> Result<(), StoreError> {
    let draft = path.with_extension("draft");
    fs::write(&draft, serde_json::to_vec(stored).map_err(failed)?)
        .and_then(|()| fs::rename(draft, path))
        .map_err(failed)
}

fn failed(error: impl Into<io::Error>) -> StoreError {
    let error = error.into();
    if error.kind() == ErrorKind::NotFound { StoreError::NotFound } else { StoreError::Unavailable(error.to_string()) }
}

#[async_trait]
impl Plugin for JsonStore {
    const NAME: &str = "Example::JsonStore";
    const PROVIDES: &[Service] = &[Service::of::<dyn Store>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let folder = ctx.host().expand(self.folder);
        fs::create_dir_all(&folder)?;
        ctx.provide::<dyn Store>(Arc::new(Self { folder }))?;
        Ok(())
    }
}

terret_core::register!(JsonStore);

fn main() -> std::process::ExitCode {
    terret::main()
}

#[tokio::test]
async fn it_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    terret_core::testing::store_contract(Arc::new(JsonStore { folder: folder.path().into() })).await;
}
