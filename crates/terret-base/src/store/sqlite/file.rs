//! The database file: making it, recognising it, and choosing its journal.

use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::fault::{Fault, Result};

/// The version of the stored format, kept as SQLite's `user_version`.
pub(super) const FORMAT: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Trrt");
/// Only the owner may read a log. SQLite gives its journals the mode of the database.
pub(super) const PRIVATE: u32 = 0o600;

#[derive(Clone)]
pub(super) struct DatabaseFile {
    pub(super) path: PathBuf,
    pub(super) wal: Option<bool>,
}

impl DatabaseFile {
    /// Opens the database, making it if need be. One that this version cannot use is refused before any change.
    pub(super) fn open(&self) -> Result<Connection> {
        self.create()?;
        let (mut db, has_tables) = self.connect()?;
        self.make_private()?;
        if !has_tables {
            // The file then shrinks whenever something is deleted.
            db.execute_batch("PRAGMA auto_vacuum = FULL")?;
        }
        // A file that has left the write-ahead log stays so, as another machine may see it over a network.
        let wal = self.wal.or_else(|| if is_remote(&self.path) { Some(false) } else { (!has_tables).then_some(true) });
        let journal = wal.map_or("", |wal| if wal { "= WAL" } else { "= DELETE" });
        if db.query_one(&format!("PRAGMA journal_mode {journal}"), [], |row| row.get::<_, String>(0))? == "wal" {
            db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0")?;
        }
        db.execute_batch("PRAGMA secure_delete = FAST")?;
        if !has_tables {
            make_tables(&mut db)?;
        }
        Ok(db)
    }

    /// Says whether [`open`](Self::open) would refuse the file, and changes nothing.
    pub(super) fn check(&self) -> Result<()> {
        if self.path.exists() { self.connect().map(drop) } else { Ok(()) }
    }

    /// Moves the write-ahead log into the database, on disk, and starts a new one. This blocks.
    pub(super) fn checkpoint(&self) -> Result<()> {
        let (db, _) = self.connect()?;
        db.busy_timeout(Duration::from_millis(100))?;
        // Writers carry on during the first pass, and wait only for what they added meanwhile. The write that ends
        // this changes nothing: it spares the next append the flush of the new log's header.
        let passes = "PRAGMA synchronous = NORMAL; PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)";
        Ok(db.execute_batch(&format!("{passes}; PRAGMA application_id = {APPLICATION_ID}"))?)
    }

    /// Whether there is a write-ahead log, and nothing has been written to it.
    pub(super) fn wal_is_empty(&self) -> bool {
        self.companion("-wal").and_then(std::fs::metadata).is_ok_and(|wal| wal.len() == 0)
    }

    /// The path of a file that is kept beside the database, wherever links lead.
    pub(super) fn companion(&self, suffix: &str) -> io::Result<PathBuf> {
        let mut path = self.path.canonicalize()?.into_os_string();
        path.push(suffix);
        Ok(path.into())
    }

    /// It never opens a file that exists: closing that would drop this process's SQLite locks.
    fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.path.parent().unwrap_or(&self.path))?;
        match File::options().write(true).create_new(true).mode(PRIVATE).open(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    /// A file that was copied here may be open to others, and then so are the journals just made for it.
    fn make_private(&self) -> io::Result<()> {
        if self.path.metadata()?.permissions().mode() & 0o077 != 0 {
            for path in [self.companion("-wal")?, self.companion("-shm")?, self.path.clone()] {
                if path.exists() {
                    std::fs::set_permissions(path, Permissions::from_mode(PRIVATE))?;
                }
            }
        }
        Ok(())
    }

    fn connect(&self) -> Result<(Connection, bool)> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags)?;
        db.busy_timeout(Duration::ZERO)?;
        db.set_prepared_statement_cache_capacity(32);
        match has_tables(&db) {
            Ok(has_tables) => Ok((db, has_tables)),
            Err(refusal) => {
                db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !self.wal_is_empty())?;
                Err(refusal)
            }
        }
    }
}

/// Tells a database of this format from an empty one, and refuses any other.
pub(super) fn has_tables(db: &Connection) -> Result<bool> {
    let number = |sql| db.prepare_cached(sql)?.query_one([], |row| row.get::<_, i32>(0));
    // In this order, tables that another process makes meanwhile are never taken for another program's.
    let empty = number("PRAGMA schema_version")? == 0;
    match (number("PRAGMA application_id")?, number("PRAGMA user_version")?) {
        (APPLICATION_ID, FORMAT) => Ok(true),
        (_, format) if format > FORMAT => Err(Fault::Newer(format)),
        (0, _) if empty => Ok(false),
        _ => Err(Fault::Foreign),
    }
}

fn make_tables(db: &mut Connection) -> Result<()> {
    let making = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if !has_tables(&making)? {
        making.execute_batch(include_str!("schema.sql"))?;
        making.execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}"))?;
    }
    Ok(making.commit()?)
}

/// Whether other kernels may be using the file. They could not share the memory that a write-ahead log needs.
#[cfg(target_os = "linux")]
fn is_remote(path: &Path) -> bool {
    const NFS: u32 = 0x6969;
    const SMB: u32 = 0x517b;
    const SMB2: u32 = 0xfe53_4d42;
    const CIFS: u32 = 0xff53_4d42;
    const NINE_P: u32 = 0x0102_1997;
    const CEPH: u32 = 0x00c3_6400;
    const AFS: u32 = 0x5346_414f;
    /// Also sshfs, virtiofs and the shared folders of Docker Desktop.
    const FUSE: u32 = 0x6573_5546;
    rustix::fs::statfs(path)
        .is_ok_and(|fs| matches!(fs.f_type as u32, NFS | SMB | SMB2 | CIFS | NINE_P | CEPH | AFS | FUSE))
}

#[cfg(not(target_os = "linux"))]
fn is_remote(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|fs| fs.f_flags & libc::MNT_LOCAL as u32 == 0)
}
