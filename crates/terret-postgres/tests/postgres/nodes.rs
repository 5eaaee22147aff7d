//! Who drives a session when nodes, the network and the server fail.

use futures::FutureExt;
use futures::future::join_all;

use crate::link::Link;
use crate::*;

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_node_that_ends_frees_its_sessions_without_waiting_for_the_lease() {
    let database = Database::new("ended", 1).await;
    let (runtime, first) = mount(json!({"url": database.url, "lease_seconds": 3600})).await;
    let (_runtime, second) = database.node().await;
    let (id, writer) = begin(&*first).await;
    assert!(matches!(second.claim(&id).await, Err(StoreError::Busy)));
    assert!(matches!(second.delete(&id).await, Err(StoreError::Busy)));

    std::mem::forget(writer);
    runtime.shutdown().await;
    take_over(&*second, &id).await.append(&delta(1, "mine")).await.unwrap();
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_node_that_was_cut_off_is_fenced_only_where_it_was_replaced() {
    let database = Database::new("cut_off", 1).await;
    let link = Link::to(&database.url).await;
    let (_runtime, first) = mount(json!({"url": link.url, "lease_seconds": 1})).await;
    let (_runtime, second) = database.node().await;
    let ((lost, mut stale), (_, mut kept)) = (begin(&*first).await, begin(&*first).await);
    stale.append(&delta(1, "a")).await.unwrap();

    link.cut.send_replace(true);
    let late = tokio::spawn(async move { (stale.append(&delta(2, "stale")).await, stale) });
    let mut heir = take_over(&*second, &lost).await;
    link.cut.send_replace(false);

    let (refusal, stale) = late.await.unwrap();
    assert!(matches!(refusal, Err(StoreError::Fenced)));
    stale.release().await;
    heir.append(&delta(2, "b")).await.unwrap();
    kept.append(&delta(1, "still mine")).await.unwrap();
    assert_eq!(said(&*first, &lost).await, "ab");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_write_whose_answer_is_lost_happens_once() {
    let database = Database::new("in_doubt", 1).await;
    let link = Link::to(&database.url).await;
    let (_runtime, store) = mount(json!({"url": link.url})).await;
    *link.lose_answer_to.lock() = Some("/doubtful");
    let info = SessionInfo::new("/doubtful");
    store.create(&info).await.unwrap();
    assert!(link.lose_answer_to.lock().replace("twice?").is_none());

    let mut writer = store.claim(&info.id).await.unwrap();
    for (seq, text) in [(1, "once, "), (2, "twice?"), (3, " no")] {
        writer.append(&delta(seq, text)).await.unwrap();
    }
    assert!(link.lose_answer_to.lock().is_none());
    assert!(writer.append(&delta(3, "again")).await.is_err());
    assert_eq!(said(&*store, &info.id).await, "once, twice? no");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_caller_that_gives_up_can_tell_what_happened() {
    let database = Database::new("given_up", 1).await;
    let (_runtime, store) = database.node().await;
    let (id, mut writer) = begin(&*store).await;
    assert!(writer.append(&delta(1, "a")).now_or_never().is_none());
    assert_eq!(said(&*store, &id).await, "a");
    writer.append(&delta(2, "b")).await.unwrap();
    writer.release().await;

    assert!(store.claim(&id).now_or_never().is_none());
    take_over(&*store, &id).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_restart_of_the_server_is_ridden_out() {
    let database = Database::new("restarted", SEATS).await;
    let (_runtime, store) = database.node().await;
    let (id, mut writer) = begin(&*store).await;
    let mut count = 0;
    for mode in ["fast", "immediate"] {
        let restart = format!("cd / && {} restart -m {mode} >/dev/null", var("TERRET_TEST_POSTGRES_CTL"));
        let restart = tokio::task::spawn_blocking(|| std::process::Command::new("sh").arg("-c").arg(restart).status());
        while !restart.is_finished() {
            count += 1;
            writer.append(&delta(count, &format!("{count} "))).await.unwrap();
        }
        assert!(restart.await.unwrap().unwrap().success());
    }
    assert_eq!(said(&*store, &id).await, (1..=count).map(|n| format!("{n} ")).collect::<String>());
    // A claim is granted only once the node has its lock again, which also guards the claim from before.
    begin(&*store).await;
    assert!(matches!(database.node().await.1.claim(&id).await, Err(StoreError::Busy)));
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_thousand_sessions_share_ten_connections() {
    let database = Database::new("thousand", 1).await;
    let (_runtime, store) = database.node().await;
    let mut sessions = join_all((0..1000).map(|_| begin(&*store))).await;
    join_all(sessions.iter_mut().map(async |(id, writer)| writer.append(&delta(1, &id.0)).await.unwrap())).await;
    let ours = "SELECT count(*) FROM pg_stat_activity WHERE datname = 'thousand' AND application_name = 'terret'";
    assert!((1..=10).contains(&database.number(ours).await));
    join_all(sessions.iter().map(async |(id, _)| assert_eq!(said(&*store, id).await, id.0))).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn an_append_wakes_a_follower_on_another_node() {
    let database = Database::new("followed", 1).await;
    let ((_first, driver), (_second, follower)) = (database.node().await, database.node().await);
    let (id, mut writer) = begin(&*driver).await;
    // Each wait is dropped long before it would poll, so only a notification can end one.
    for seq in 1..600 {
        writer.append(&delta(seq, "x")).await.unwrap();
        if tokio::time::timeout(Duration::from_millis(100), follower.changed(&id)).await.is_ok() {
            return;
        }
    }
    panic!("no notification came");
}
