//! The connection. Short transactions run on the caller's task, as a hop to a thread would cost more than they do;
//! whatever waits, for a lock or for the disk, happens elsewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rusqlite::Connection;
use terret_core::log::StoreError;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::fault::{Fault, Result};
use super::file::DatabaseFile;

/// How long another process may keep the file locked.
const PATIENCE: Duration = Duration::from_secs(5);
/// A checkpoint comes after this many writes, or when there has been none for `QUIET`.
const CHECKPOINT_WRITES: u32 = 1000;
const QUIET: Duration = Duration::from_millis(500);

pub(super) struct Database {
    file: DatabaseFile,
    /// Opened on first use.
    connection: Mutex<Option<Open>>,
    /// How many writes there have been since the last checkpoint.
    writes: AtomicU32,
    /// Fires at the first of those, and when they reach `CHECKPOINT_WRITES`.
    written: Notify,
    /// Held by a checkpoint's thread, which outlives the task that started it.
    checkpointing: Arc<Mutex<()>>,
}

struct Open {
    db: Connection,
    has_written: bool,
}

impl Database {
    pub(super) fn new(file: DatabaseFile) -> Self {
        Self {
            file,
            connection: Mutex::default(),
            writes: AtomicU32::new(0),
            written: Notify::new(),
            checkpointing: Arc::default(),
        }
    }

    /// Runs `work` on one snapshot.
    pub(super) async fn read<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T, StoreError> {
        self.patiently(|open| transaction(&open.db, "BEGIN", &work)).await
    }

    /// Runs `work` as the only writer. If the future is dropped, nothing was written.
    pub(super) async fn write<T>(&self, work: impl Fn(&Connection) -> Result<T>) -> Result<T, StoreError> {
        let written = self.patiently(|open| {
            // SQLite flushes a log's header so that the frames of its last use cannot pass for new ones. A new log
            // has none, and that flush would be most of the time it takes to start.
            let unflushed = !open.has_written && self.file.wal_is_empty();
            if unflushed {
                open.db.execute_batch("PRAGMA synchronous = OFF")?;
            }
            let written = transaction(&open.db, "BEGIN IMMEDIATE", &work);
            if unflushed {
                open.db.execute_batch("PRAGMA synchronous = NORMAL")?;
            }
            open.has_written = open.db.total_changes() > 0;
            written
        });
        let written = written.await?;
        if matches!(self.writes.fetch_add(1, Ordering::Relaxed), 0 | CHECKPOINT_WRITES) {
            self.written.notify_one();
        }
        Ok(written)
    }

    /// Like [`write`](Self::write), on another thread, for work that grows with a log.
    pub(super) async fn write_at_length(
        self: Arc<Self>,
        work: impl Fn(&Connection) -> Result<()> + Send + 'static,
    ) -> Result<(), StoreError> {
        let runtime = tokio::runtime::Handle::current();
        let written = spawn_blocking(move || runtime.block_on(self.write(work))).await;
        written.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }

    /// Keeps the write-ahead log short, and gets it onto the disk, without holding up appends. It never returns.
    pub(super) async fn keep_checkpointing(self: Arc<Self>) {
        loop {
            self.written.notified().await;
            let mut seen = 0;
            while let writes @ ..CHECKPOINT_WRITES = self.writes.load(Ordering::Relaxed)
                && writes != seen
            {
                seen = writes;
                tokio::select! { () = sleep(QUIET) => {}, () = self.written.notified() => {} }
            }
            self.writes.store(0, Ordering::Relaxed);
            let began = Instant::now();
            self.checkpoint().await;
            // Under a heavy load, writers still get most of the time.
            sleep(began.elapsed() * 4).await;
        }
    }

    /// Leaves all that this process wrote in the database itself, and on the disk.
    pub(super) async fn close(&self) {
        let has_written = self.connection.lock().await.take().is_some_and(|open| open.has_written);
        // SQLite folds the log in and removes it, unless another process has it open.
        if has_written && self.file.companion("-wal").is_ok_and(|wal| wal.exists()) {
            self.checkpoint().await;
        }
    }

    async fn checkpoint(&self) {
        let (file, alone) = (self.file.clone(), self.checkpointing.clone().lock_owned().await);
        let checkpoint = move || {
            let _alone = alone;
            file.checkpoint()
        };
        if let Ok(Err(fault)) = spawn_blocking(checkpoint).await {
            tracing::debug!("a checkpoint was put off: {}", fault.explain(&self.file.path));
        }
    }

    async fn patiently<T>(&self, attempt: impl Fn(&mut Open) -> Result<T>) -> Result<T, StoreError> {
        let mut waited = Duration::ZERO;
        loop {
            let outcome = match &mut *self.connection.lock().await {
                Some(open) => attempt(open),
                closed => self.file.open().and_then(|db| attempt(closed.insert(Open { db, has_written: false }))),
            };
            match outcome {
                Err(Fault::Locked) if waited < PATIENCE => {
                    let pause = Duration::from_millis(1) + waited / 32;
                    sleep(pause).await;
                    waited += pause;
                }
                outcome => return outcome.map_err(|fault| fault.explain(&self.file.path)),
            }
        }
    }
}

/// Unlike rusqlite's own transactions, this does not parse `BEGIN` and `COMMIT` each time.
fn transaction<T>(db: &Connection, begin: &str, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    let run = |sql| db.prepare_cached(sql)?.execute([]);
    run(begin)?;
    let outcome = work(db).and_then(|value| Ok(run("COMMIT").map(|_| value)?));
    if !db.is_autocommit() {
        run("ROLLBACK")?;
    }
    outcome
}
