use std::sync::Arc;

use futures::future::join_all;
use serde_json::json;

use crate::log::{
    Content, Event, Fork, ListQuery, Preamble, Record, Seq, SessionId, SessionInfo, Stop, Store, StoreError,
};

/// Text that databases, and queries built by hand, tend to get wrong.
const AWKWARD: &str = "'; --\"\\ $1 ?1 %s \0 \r\n é 日本 🦀";

/// Checks that a store keeps the [`Store`] contract, and panics if it does not. The store must be empty.
pub async fn store_contract(store: Arc<dyn Store>) {
    let store = &*store;
    lists_in_pages_newest_first(store).await;
    knows_what_it_lacks(store).await;
    keeps_a_sessions_info(store).await;
    reads_back_any_part_of_a_log(store).await;
    reads_a_long_log_whole(store).await;
    has_one_writer_at_a_time(store).await;
    keeps_concurrent_sessions_apart(store).await;
    forks_outlive_their_sources(store).await;
    deletes_subagents_with_their_parent(store).await;
}

async fn lists_in_pages_newest_first(store: &dyn Store) {
    let ids = async |query: ListQuery| -> String {
        store.list(&query).await.unwrap().into_iter().map(|info| info.id.0).collect()
    };
    assert_eq!(ids(ListQuery::default()).await, "", "the store must be empty");
    let sessions =
        [("a", 3, "/x", None), ("B", 2, "/y", Some("ann")), ("c", 2, "/x", Some("ann")), ("d", 1, "/x/y", Some("bo"))];
    for (id, updated, cwd, owner) in sessions {
        let info = SessionInfo { id: SessionId(id.into()), updated, ..SessionInfo::new(cwd) };
        store.create(&SessionInfo { owner: owner.map(Into::into), ..info }).await.unwrap();
    }
    store.create(&SessionInfo { parent: Some(SessionId("a".into())), ..SessionInfo::new("/x") }).await.unwrap();

    let all = ListQuery::default;
    assert_eq!(ids(all()).await, "acBd");
    assert_eq!(ids(ListQuery { limit: Some(2), ..all() }).await, "ac");
    assert_eq!(ids(ListQuery { limit: Some(usize::MAX), ..all() }).await, "acBd");
    assert_eq!(ids(ListQuery { after: Some((2, SessionId("c".into()))), ..all() }).await, "Bd");
    assert_eq!(ids(ListQuery { after: Some((u64::MAX, SessionId("".into()))), ..all() }).await, "acBd");
    assert_eq!(ids(ListQuery { cwd: Some("/x/".into()), ..all() }).await, "ac");
    assert_eq!(ids(ListQuery { owner: Some("ann".into()), ..all() }).await, "cB");
    assert_eq!(ids(ListQuery { owner: Some("ann".into()), cwd: Some("/y".into()), ..all() }).await, "B");
    append(store, &SessionId("d".into()), [Event::TurnStarted]).await;
    assert_eq!(ids(all()).await, "dacB");
}

async fn knows_what_it_lacks(store: &dyn Store) {
    let missing = SessionId("' OR 1=1 --".into());
    assert!(matches!(store.info(&missing).await, Err(StoreError::NotFound)));
    assert!(matches!(store.read(&missing, 0, 1).await, Err(StoreError::NotFound)));
    assert!(matches!(store.claim(&missing).await, Err(StoreError::NotFound)));
    let fork = SessionInfo { fork: Some(Fork { of: missing.clone(), at: 0 }), ..SessionInfo::new("/") };
    assert!(matches!(store.create(&fork).await, Err(StoreError::NotFound)));
    store.delete(&missing).await.unwrap();
}

async fn keeps_a_sessions_info(store: &dyn Store) {
    let info =
        SessionInfo { title: Some("first".into()), owner: Some("o'é".into()), ..SessionInfo::new("/a b/日本") };
    store.create(&info).await.unwrap();
    assert!(matches!(store.create(&info).await, Err(StoreError::Exists)));
    assert_eq!(store.info(&info.id).await.unwrap(), info);

    append(store, &info.id, [Event::Title { title: AWKWARD.into() }]).await;
    let ended = append(store, &info.id, [Event::TurnEnded { stop: Stop::EndTurn, error: None }, text("later")]).await;
    let expected = SessionInfo { title: Some(AWKWARD.into()), updated: ended[0].at, ..info };
    assert_eq!(store.info(&expected.id).await.unwrap(), expected);
}

async fn reads_back_any_part_of_a_log(store: &dyn Store) {
    let preamble = Event::Preamble(Arc::new(Preamble { system: AWKWARD.repeat(200), tools: Vec::new() }));
    let mut log = numbered(
        0,
        [
            Event::User { content: vec![Content::text(AWKWARD)] },
            preamble.clone(),
            Event::Thought { text: AWKWARD.into() },
            text(""),
            text("a"),
            Event::Thought { text: "b".into() },
            text(AWKWARD.repeat(1000)),
            text("c"),
            text("the clock was set back"),
            Event::Custom { kind: "test.any".into(), data: json!({"z": [1, 0.5, null], "a": AWKWARD}) },
            text("d"),
            preamble,
        ],
    );
    log[8].at -= 5000;
    for batch in [1, 5, log.len()] {
        let id = create(store, None).await;
        let mut writer = store.claim(&id).await.unwrap();
        writer.append(&[]).await.unwrap();
        for (number, records) in log.chunks(batch).enumerate() {
            writer.append(records).await.unwrap();
            assert_eq!(store.read(&id, (number * batch) as Seq, usize::MAX).await.unwrap(), records);
        }
        for (after, limit) in (0..log.len() + 2).flat_map(|after| [0, 1, 3, usize::MAX].map(|limit| (after, limit))) {
            let expected: Vec<_> = log.iter().skip(after).take(limit).cloned().collect();
            assert_eq!(store.read(&id, after as Seq, limit).await.unwrap(), expected, "{limit} after {after}");
        }
        assert_eq!(store.read(&id, Seq::MAX, usize::MAX).await.unwrap(), []);
    }
}

async fn reads_a_long_log_whole(store: &dyn Store) {
    let id = create(store, None).await;
    let event = |n: u32| if n < 3000 { text(n.to_string()) } else { Event::context("test", n.to_string()) };
    let log = append(store, &id, (0..6000).map(event)).await;
    assert_eq!(whole(store, &id).await, log);
    assert_eq!(store.read(&id, 2500, 3000).await.unwrap(), log[2500..5500]);
}

async fn has_one_writer_at_a_time(store: &dyn Store) {
    let id = create(store, None).await;
    let claims = join_all((0..8).map(|_| store.claim(&id))).await;
    assert_eq!(claims.iter().filter(|claim| matches!(claim, Err(StoreError::Busy))).count(), 7);
    assert!(matches!(store.delete(&id).await, Err(StoreError::Busy)));
    claims.into_iter().flatten().next().unwrap().release().await;

    drop(store.claim(&id).await.unwrap());
    // A store may need a round trip to learn that a writer was dropped.
    let freed = async {
        while store.claim(&id).await.is_err() {
            tokio::task::yield_now().await
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), freed).await.unwrap();
}

async fn keeps_concurrent_sessions_apart(store: &dyn Store) {
    let stream = async |session: u32| {
        let (id, log) = (create(store, None).await, numbered(0, (0..10).map(|n| text(format!("{session}.{n} ")))));
        let mut writer = store.claim(&id).await.unwrap();
        for record in log.chunks(1) {
            writer.append(record).await.unwrap();
            tokio::task::yield_now().await;
        }
        writer.release().await;
        assert_eq!(whole(store, &id).await, log);
    };
    join_all((0..50).map(stream)).await;
}

async fn forks_outlive_their_sources(store: &dyn Store) {
    for deletions in [[0, 1, 2, 3], [3, 2, 1, 0], [1, 0, 3, 2], [2, 1, 0, 3]] {
        let root = create(store, None).await;
        let log = append(store, &root, ["a", "b", "c", "d"].map(text)).await;
        let mut family = vec![(root, log)];
        // The last of these forks a fork, at a position that it had from its own source.
        for (source, at) in [(0, 3), (1, 4), (2, 2)] {
            let fork = Fork { of: family[source].0.clone(), at };
            let id = create(store, Some(fork.clone())).await;
            assert_eq!(store.info(&id).await.unwrap().fork, Some(fork));
            let own = append(store, &id, [text(format!("own {at}")), Event::TurnStarted]).await;
            family.push((id, [&family[source].1[..at as usize], &own].concat()));
        }
        for (step, doomed) in deletions.into_iter().enumerate() {
            for (id, log) in deletions[step..].iter().map(|alive| &family[*alive]) {
                assert_eq!(whole(store, id).await, *log);
                assert_eq!(store.read(id, 1, 3).await.unwrap(), log[1..4]);
            }
            store.delete(&family[doomed].0).await.unwrap();
            assert!(matches!(store.info(&family[doomed].0).await, Err(StoreError::NotFound)));
        }
    }
}

async fn deletes_subagents_with_their_parent(store: &dyn Store) {
    let top = SessionInfo::new("/");
    let child = SessionInfo { parent: Some(top.id.clone()), ..SessionInfo::new("/") };
    let grandchild = SessionInfo { parent: Some(child.id.clone()), ..SessionInfo::new("/") };
    for info in [&top, &child, &grandchild] {
        store.create(info).await.unwrap();
        append(store, &info.id, [text("gone")]).await;
    }
    store.delete(&top.id).await.unwrap();
    for info in [&top, &child, &grandchild] {
        store.create(info).await.unwrap();
        assert_eq!(whole(store, &info.id).await, [], "an id that is used again starts afresh");
    }
}

fn text(text: impl Into<String>) -> Event {
    Event::Text { text: text.into() }
}

fn numbered(head: Seq, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    (head + 1..).zip(events).map(|(seq, event)| Record { seq, at: 1_800_000_000_000 + seq / 2 * 150, event }).collect()
}

async fn create(store: &dyn Store, fork: Option<Fork>) -> SessionId {
    let info = SessionInfo { fork, ..SessionInfo::new("/") };
    store.create(&info).await.unwrap();
    info.id
}

async fn whole(store: &dyn Store, id: &SessionId) -> Vec<Record> {
    store.read(id, 0, usize::MAX).await.unwrap()
}

async fn append(store: &dyn Store, id: &SessionId, events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    let mut writer = store.claim(id).await.unwrap();
    let records = numbered(whole(store, id).await.len() as Seq, events);
    writer.append(&records).await.unwrap();
    writer.release().await;
    records
}
