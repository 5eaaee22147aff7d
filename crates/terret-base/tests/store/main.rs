//! The SQLite and memory stores.
#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use terret_base as _;
use terret_core::kernel::{Host, Row, Runtime};
use terret_core::log::Store;
use terret_core::testing::store_contract;

/// Mounts one store row, with `home` as Terret's home.
async fn mount(home: &Path, plugin: &str, config: Value) -> (Runtime, Arc<dyn Store>) {
    let host = Arc::new(Host::new(home.into(), [("TERRET_HOME", home)]));
    let runtime = Runtime::boot(host, &[Row::new("store", plugin, config)]).await.unwrap();
    let store = runtime.ctx().get().unwrap();
    (runtime, store)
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
