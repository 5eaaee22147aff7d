//! The SQLite and memory stores.
#![allow(clippy::unwrap_used)]

mod faults;
mod format;
mod sharing;
mod size;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use terret_base as _;
use terret_core::kernel::{Host, Row, Runtime};
use terret_core::log::{Event, ListQuery, Record, Seq, SessionId, SessionInfo, Store, StoreError};
use terret_core::testing::store_contract;

/// Mounts one store row, with `home` as Terret's home.
async fn mount(home: &Path, plugin: &str, config: Value) -> (Runtime, Arc<dyn Store>) {
    let host = Arc::new(Host::new(home.into(), [("TERRET_HOME", home)]));
    let runtime = Runtime::boot(host, &[Row::new("store", plugin, config)]).await.unwrap();
    let store = runtime.ctx().get().unwrap();
    (runtime, store)
}

/// A home that does not exist yet. Each store that is opened on it is as separate as another process's.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn folder(&self) -> PathBuf {
        self.0.path().join("home")
    }

    fn database(&self) -> PathBuf {
        self.folder().join("sessions.db")
    }

    async fn open(&self) -> (Runtime, Arc<dyn Store>) {
        mount(&self.folder(), "Terret::Store::SQLite", json!({})).await
    }

    /// Stores a session with these events, and closes the store.
    async fn seed(&self, events: impl IntoIterator<Item = Event>) -> SessionId {
        let (runtime, store) = self.open().await;
        let id = add(&*store, events).await;
        runtime.shutdown().await;
        id
    }

    /// The database as another program sees it.
    fn outsider(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.database()).unwrap()
    }

    /// The size of every file together.
    fn size(&self) -> u64 {
        self.folder().read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
    }
}

/// Makes a session, and appends these events one at a time.
async fn add(store: &dyn Store, events: impl IntoIterator<Item = Event>) -> SessionId {
    let info = SessionInfo::new("/project");
    store.create(&info).await.unwrap();
    let mut writer = store.claim(&info.id).await.unwrap();
    for (seq, event) in (1..).zip(events) {
        writer.append(&[record(seq, event)]).await.unwrap();
    }
    info.id
}

fn record(seq: Seq, event: Event) -> Record {
    Record { seq, at: 1_800_000_000_000 + seq * 20, event }
}

fn text(text: impl Into<String>) -> Event {
    Event::Text { text: text.into() }
}

async fn events(store: &dyn Store, id: &SessionId) -> Vec<Event> {
    store.read(id, 0, usize::MAX).await.unwrap().into_iter().map(|record| record.event).collect()
}

#[tokio::test]
async fn every_store_keeps_the_contract() {
    let sqlite = "Terret::Store::SQLite";
    for (plugin, config) in [("Terret::Store::Memory", json!({})), (sqlite, json!({})), (sqlite, json!({"wal": false}))]
    {
        let home = TempDir::new().unwrap();
        let (_runtime, store) = mount(home.path(), plugin, config).await;
        store_contract(store).await;
    }
}
