//! The contract, the tables, and TLS.

use futures::future::join_all;
use terret_core::log::ListQuery;
use terret_core::testing::store_contract;

use crate::*;

async fn refusal(url: String) -> Option<String> {
    let (runtime, store) = mount(json!({"url": url})).await;
    let listed = store.list(&ListQuery::default()).await;
    runtime.shutdown().await;
    listed.err().map(|error| error.to_string())
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn it_keeps_the_contract_and_deleting_leaves_nothing() {
    let database = Database::new("contract", 1).await;
    let (_runtime, store) = database.node().await;
    store_contract(store.clone()).await;
    for info in store.list(&ListQuery::default()).await.unwrap() {
        take_over(&*store, &info.id).await.release().await;
        store.delete(&info.id).await.unwrap();
    }
    let rows = "SELECT (SELECT count(*) FROM terret_sessions) + (SELECT count(*) FROM terret_events)";
    assert_eq!(database.number(rows).await, 0);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn nodes_can_start_together_on_an_empty_database() {
    let database = Database::new("together", 1).await;
    assert_eq!(join_all((0..6).map(|_| refusal(database.url.clone()))).await, [const { None }; 6]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_newer_format_is_refused() {
    let database = Database::new("newer", 1).await;
    assert_eq!(refusal(database.url.clone()).await, None);
    database.number("UPDATE terret_format SET version = 2 RETURNING 0::int8").await;
    assert!(refusal(database.url.clone()).await.unwrap().contains("has format 2, which is newer"));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_log_of_small_deltas_stays_small() {
    let database = Database::new("small", 1).await;
    let (_runtime, store) = database.node().await;
    let (_, mut writer) = begin(&*store).await;
    for seq in 1..=1000 {
        writer.append(&delta(seq, "word")).await.unwrap();
    }
    let size = database.number("SELECT sum(pg_column_size(terret_events.*)) FROM terret_events").await;
    assert!(size < 2 * 4 * 1000, "{size}");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn tls_checks_what_sslmode_asks_for() {
    let database = Database::new("tls", 1).await;
    let (named, ca) = (&database.url, var("TERRET_TEST_POSTGRES_CA"));
    let unnamed = named.replace("@localhost", "@127.0.0.1");
    for (url, expected) in [
        (format!("{named}?sslmode=verify-full&sslrootcert={ca}"), None),
        (format!("{unnamed}?sslmode=verify-ca&sslrootcert={ca}"), None),
        (format!("{unnamed}?sslmode=require"), None),
        (format!("{unnamed}?sslmode=verify-full&sslrootcert={ca}"), Some("not valid for name")),
        (format!("{named}?sslmode=verify-full"), Some("UnknownIssuer")),
        (format!("{named}?sslrootcert=/no/such.pem"), Some("/no/such.pem cannot be read")),
        (named.replace("@localhost", "wrong@localhost"), Some("password authentication failed")),
    ] {
        match (refusal(url).await, expected) {
            (Some(error), Some(cause)) => assert!(error.contains(cause), "{error}"),
            (error, cause) => assert_eq!(error.as_deref(), cause),
        }
    }
}

#[tokio::test]
async fn a_server_that_hangs_up_is_named_in_the_error() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://me:long-password@{}/logs", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let error = refusal(url).await.unwrap();
    assert!(error.contains("127.0.0.1/logs cannot be reached") && !error.contains("long-password"), "{error}");
}
