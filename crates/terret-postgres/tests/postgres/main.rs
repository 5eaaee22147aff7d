//! The store against a real server. `.ci/setup/postgres` starts one, and prints the variables that these read.
#![allow(clippy::unwrap_used)]

mod link;
mod nodes;
mod setup;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use terret_core::kernel::{Host, Row, Runtime};
use terret_core::log::{Event, Record, Seq, SessionId, SessionInfo, Store, StoreError, Writer};
use terret_postgres as _;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_postgres::{Client, NoTls};

/// The server has room for this many tests at once. One that stops it takes them all.
const SEATS: u32 = 3;
static SERVER: Semaphore = Semaphore::const_new(SEATS as usize);

/// An empty database of one test's own.
struct Database {
    url: String,
    _seats: SemaphorePermit<'static>,
}

impl Database {
    async fn new(name: &str, seats: u32) -> Self {
        let seats = SERVER.acquire_many(seats).await.unwrap();
        let server = var("TERRET_TEST_POSTGRES");
        let admin = connect(&format!("{server}/postgres")).await;
        admin.batch_execute(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")).await.unwrap();
        admin.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        Self { url: format!("{server}/{name}"), _seats: seats }
    }

    async fn node(&self) -> (Runtime, Arc<dyn Store>) {
        mount(json!({"url": self.url})).await
    }

    async fn number(&self, sql: &str) -> i64 {
        connect(&self.url).await.query_one(sql, &[]).await.unwrap().get(0)
    }
}

fn var(name: &str) -> String {
    std::env::var(name).expect("run `eval \"$(.ci/setup/postgres)\"` first")
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn mount(config: Value) -> (Runtime, Arc<dyn Store>) {
    let host = Arc::new(Host::new("/".into(), [("HOME", "/")]));
    let runtime = Runtime::boot(host, &[Row::new("store", "Terret::Store::Postgres", config)]).await.unwrap();
    let store = runtime.ctx().get().unwrap();
    (runtime, store)
}

/// A new session, claimed.
async fn begin(store: &dyn Store) -> (SessionId, Box<dyn Writer>) {
    let info = SessionInfo::new("/");
    store.create(&info).await.unwrap();
    let writer = store.claim(&info.id).await.unwrap();
    (info.id, writer)
}

async fn take_over(store: &dyn Store, id: &SessionId) -> Box<dyn Writer> {
    for _ in 0..3000 {
        match store.claim(id).await {
            Err(StoreError::Busy) => tokio::time::sleep(Duration::from_millis(20)).await,
            claimed => return claimed.unwrap(),
        }
    }
    panic!("the session was never freed");
}

fn delta(seq: Seq, text: &str) -> [Record; 1] {
    [Record { seq, at: seq, event: Event::Text { text: text.into() } }]
}

/// The text of a log of deltas.
async fn said(store: &dyn Store, id: &SessionId) -> String {
    let text = |record: Record| match record.event {
        Event::Text { text } => text,
        other => panic!("{other:?}"),
    };
    store.read(id, 0, usize::MAX).await.unwrap().into_iter().map(text).collect()
}
