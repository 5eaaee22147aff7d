//! The file grows with the content, and shrinks again.

use terret_core::log::{Fork, Preamble};

use crate::*;

#[tokio::test]
async fn interleaved_streams_of_tiny_deltas_take_under_three_times_their_text() {
    let home = Home::new();
    let (runtime, store) = home.open().await;
    let stream = async |_| {
        let mut writer = store.claim(&add(&*store, []).await).await.unwrap();
        for seq in 1..=8000 {
            writer.append(&[record(seq, text("word"))]).await.unwrap();
            tokio::task::yield_now().await;
        }
    };
    futures::future::join_all((0..4).map(stream)).await;
    runtime.shutdown().await;
    assert!(home.size() < 3 * 4 * 8000 * 4, "{}", home.size());
}

#[tokio::test]
async fn the_write_ahead_log_is_folded_in_while_the_store_is_open() {
    let home = Home::new();
    let (_runtime, store) = home.open().await;
    add(&*store, (0..500).map(|_| text("word"))).await;
    assert!(home.size() > 1 << 20);
    let shrunk = async {
        while home.size() > 1 << 17 {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), shrunk).await.unwrap();
}

#[tokio::test]
async fn forks_and_preambles_are_stored_once_and_deleting_gives_everything_back() {
    let home = Home::new();
    home.seed([]).await;
    let empty = home.size();
    let preamble = Event::Preamble(Arc::new(Preamble { system: "private ".repeat(12_500), tools: Vec::new() }));
    let long = home.seed([preamble.clone(), text("private ".repeat(12_500))]).await;

    let (runtime, store) = home.open().await;
    for _ in 0..20 {
        add(&*store, [preamble.clone()]).await;
        store
            .create(&SessionInfo { fork: Some(Fork { of: long.clone(), at: 2 }), ..SessionInfo::new("/") })
            .await
            .unwrap();
    }
    store.delete(&long).await.unwrap();
    runtime.shutdown().await;
    assert!((150_000..250_000).contains(&(home.size() - empty)), "{}", home.size());

    let (runtime, store) = home.open().await;
    for info in store.list(&ListQuery::default()).await.unwrap() {
        store.delete(&info.id).await.unwrap();
    }
    runtime.shutdown().await;
    assert_eq!(home.size(), empty);
    assert!(!String::from_utf8_lossy(&std::fs::read(home.database()).unwrap()).contains("private"));
}

#[tokio::test]
async fn space_comes_back_while_another_store_has_the_file_open() {
    let home = Home::new();
    let id = home.seed([text("x".repeat(1 << 20))]).await;
    let ((_idle, bystander), (runtime, store)) = (home.open().await, home.open().await);
    bystander.info(&id).await.unwrap();
    store.delete(&id).await.unwrap();
    runtime.shutdown().await;
    assert!(home.size() < 1 << 17, "{}", home.size());
}
