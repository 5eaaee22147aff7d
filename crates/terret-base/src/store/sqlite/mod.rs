//! The default store: one SQLite file that any number of processes share.

mod claims;
mod database;
mod events;
mod fault;
mod file;
mod sessions;

use std::path::PathBuf;
use std::sync::Arc;

use claims::{Claim, Claims};
use database::Database;
use file::DatabaseFile;
use terret_core::kernel::{Finding, Host};
use terret_core::log::rows::{self, Packer};
use terret_core::log::{ListQuery, Record, Seq, SessionId, SessionInfo, Store, StoreError, Writer};
use terret_core::prelude::*;

/// Keeps sessions in a SQLite file, which several processes can share.
#[derive(Deserialize, JsonSchema)]
struct Sqlite {
    /// The file. The default is `sessions.db` in Terret's home.
    path: Option<PathBuf>,
    /// Whether to use a write-ahead log, which is much faster but unsafe on a network file system. The default is to
    /// use one unless the file is on such a system.
    wal: Option<bool>,
}

impl Sqlite {
    fn file(self, host: &Host) -> DatabaseFile {
        let path = self.path.map_or_else(|| host.home().join("sessions.db"), |path| host.expand(path));
        DatabaseFile { path, wal: self.wal }
    }
}

#[async_trait]
impl Plugin for Sqlite {
    const NAME: &str = "Terret::Store::SQLite";
    const PROVIDES: &[Service] = &[Service::of::<dyn Store>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        let file = self.file(ctx.host());
        let claims = Arc::new(Claims::new(file.clone()));
        let database = Arc::new(Database::new(file));
        ctx.spawn(database.clone().keep_checkpointing());
        ctx.provide::<dyn Store>(Arc::new(SqliteStore { database: database.clone(), claims }))?;
        ctx.on_end(async move { database.close().await });
        Ok(())
    }

    async fn diagnose(self, host: &Host) -> Vec<Finding> {
        let file = self.file(host);
        vec![match file.check() {
            Ok(()) => Finding::Ready(format!("sessions are kept in {}", file.path.display())),
            Err(fault) => Finding::Unavailable(fault.explain(&file.path).to_string()),
        }]
    }
}

terret_core::register!(Sqlite);

struct SqliteStore {
    database: Arc<Database>,
    claims: Arc<Claims>,
}

#[async_trait]
impl Store for SqliteStore {
    async fn create(&self, info: &SessionInfo) -> Result<(), StoreError> {
        self.database.write(|db| sessions::create(db, info)).await
    }

    async fn info(&self, id: &SessionId) -> Result<SessionInfo, StoreError> {
        self.database.read(|db| sessions::info(db, id)).await
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<SessionInfo>, StoreError> {
        self.database.read(|db| sessions::list(db, query)).await
    }

    async fn read(&self, id: &SessionId, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError> {
        let page = |seq, count| self.database.read(move |db| events::page(db, sessions::log(db, id)?, seq, count));
        rows::read(after, limit, page).await
    }

    async fn claim(&self, id: &SessionId) -> Result<Box<dyn Writer>, StoreError> {
        // It writes nothing, but must not overlap a deletion, or the last append of the writer before.
        let claimed = self.database.write(|db| {
            // A newer Terret may have upgraded the file since it was opened.
            file::has_tables(db)?;
            let log = sessions::log(db, id)?;
            Ok((self.claims.take(log.key)?, events::head(db, log)?))
        });
        let (claim, head) = claimed.await?;
        Ok(Box::new(SqliteWriter { database: self.database.clone(), claim, head, packer: Packer::default() }))
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        let (id, claims) = (id.clone(), self.claims.clone());
        match self.database.clone().write_at_length(move |db| sessions::delete(db, &claims, &id)).await {
            Err(StoreError::NotFound) => Ok(()),
            deleted => deleted,
        }
    }
}

struct SqliteWriter {
    database: Arc<Database>,
    claim: Claim,
    head: Seq,
    packer: Packer,
}

#[async_trait]
impl Writer for SqliteWriter {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let Some(first) = records.first() else { return Ok(()) };
        if first.seq != self.head + 1 {
            return Err(rows::out_of_order());
        }
        let mut packer = std::mem::take(&mut self.packer);
        let (rows, key) = (packer.pack(records)?, self.claim.key());
        let write = self.database.write(|db| {
            events::append(db, key, records, &rows)?;
            sessions::update(db, key, records)
        });
        write.await?;
        (self.head, self.packer) = (self.head + records.len() as Seq, packer);
        Ok(())
    }
}
