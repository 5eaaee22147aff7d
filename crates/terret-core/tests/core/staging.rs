//! Staged events: in the state at once, and shown only when they are stored.

use std::sync::Arc;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use terret_core::CancellationToken;
use terret_core::log::{
    Event, ListQuery, MemoryStore, Record, Seq, SessionId, SessionInfo, Stop, Store, StoreError, Writer,
};
use terret_core::session::{Agent, Session, Sessions, Turn, TurnError, Update};
use terret_core::testing::Harness;

#[derive(Clone, Copy)]
enum Outage {
    Refused,
    /// Every write is refused.
    Lasting,
    AnswerLost,
}

/// A memory store that counts the records of each write, and fails on demand.
#[derive(Default)]
struct Watched {
    store: MemoryStore,
    watch: Arc<Mutex<Watch>>,
}

#[derive(Default)]
struct Watch {
    writes: Vec<usize>,
    outage: Option<Outage>,
}

#[async_trait]
impl Store for Watched {
    async fn create(&self, info: &SessionInfo) -> Result<(), StoreError> {
        self.store.create(info).await
    }

    async fn info(&self, id: &SessionId) -> Result<SessionInfo, StoreError> {
        self.store.info(id).await
    }

    async fn list(&self, query: &ListQuery) -> Result<Vec<SessionInfo>, StoreError> {
        self.store.list(query).await
    }

    async fn read(&self, id: &SessionId, after: Seq, limit: usize) -> Result<Vec<Record>, StoreError> {
        self.store.read(id, after, limit).await
    }

    async fn claim(&self, id: &SessionId) -> Result<Box<dyn Writer>, StoreError> {
        Ok(Box::new(WatchedWriter(self.store.claim(id).await?, self.watch.clone())))
    }

    async fn delete(&self, id: &SessionId) -> Result<(), StoreError> {
        self.store.delete(id).await
    }
}

struct WatchedWriter(Box<dyn Writer>, Arc<Mutex<Watch>>);

#[async_trait]
impl Writer for WatchedWriter {
    async fn append(&mut self, records: &[Record]) -> Result<(), StoreError> {
        let outage = self.1.lock().outage.take();
        self.1.lock().outage = outage.filter(|outage| matches!(outage, Outage::Lasting));
        if matches!(outage, None | Some(Outage::AnswerLost)) {
            self.0.append(records).await?;
            self.1.lock().writes.push(records.len());
        }
        outage.map_or(Ok(()), |_| Err(StoreError::Unavailable("it is away".into())))
    }
}

type Work = BoxFuture<'static, ()>;

struct Once(Mutex<Option<Work>>);

#[async_trait]
impl Agent for Once {
    async fn drive(&self, _: Turn) -> Result<Stop, TurnError> {
        let work = self.0.lock().take();
        work.unwrap().await;
        Ok(Stop::EndTurn)
    }
}

/// Runs `work` as a turn. Gives the titles in the store, which a follower must have been shown, and the writes.
async fn in_a_turn(work: impl FnOnce(Session, Arc<Mutex<Watch>>) -> Work) -> (Vec<String>, Vec<usize>) {
    let (harness, store) = (Harness::builder().boot().await, Arc::new(Watched::default()));
    let sessions = Sessions::new(harness.ctx().clone(), store.clone());
    let session = sessions.create(SessionInfo::new(harness.project())).await.unwrap();
    let work = work(session.clone(), store.watch.clone());
    session.ctx().provide::<dyn Agent>(Arc::new(Once(Mutex::new(Some(work))))).unwrap();

    let (mut running, mut shown) = (session.start(Vec::new(), CancellationToken::new()), Vec::new());
    while let Some(Update::Logged(record)) = running.next().await.unwrap() {
        shown.push(Record::clone(&record));
    }
    let lasting = store.watch.lock().outage.take().is_some();
    assert_eq!(running.finish().await.is_err(), lasting);
    let stored = store.read(session.id(), 0, usize::MAX).await.unwrap();
    assert_eq!(shown, stored);
    assert!(stored.iter().map(|record| record.seq).eq(1..=session.head()));
    session.recover().await.unwrap();
    assert!(session.state(|state| state.open_turn.is_none() && state.head == session.head()));
    let titles = session.records().await.unwrap().into_iter().filter_map(|record| match record.event {
        Event::Title { title } => Some(title),
        _ => None,
    });
    (titles.collect(), store.watch.lock().writes.clone())
}

fn title(title: &str) -> [Event; 1] {
    [Event::Title { title: title.into() }]
}

#[tokio::test]
async fn they_are_stored_with_the_next_append_and_shown_no_sooner() {
    let (titles, writes) = in_a_turn(|session, watch| {
        Box::pin(async move {
            let mut follower = session.follow(0);
            session.stage(title("one")).await.unwrap();
            assert_eq!(session.state(|state| state.title.clone()).unwrap(), "one");
            assert!(follower.next().now_or_never().is_none() && watch.lock().writes.is_empty());
            session.append(title("two")).await.unwrap();
        })
    })
    .await;
    assert_eq!((titles, writes), (vec!["one".into(), "two".into()], vec![3, 1]));
}

#[tokio::test]
async fn they_are_stored_as_soon_as_the_turn_waits() {
    let (titles, writes) = in_a_turn(|session, _| {
        Box::pin(async move {
            session.stage(title("one")).await.unwrap();
            session.follow(1).next().await.unwrap();
        })
    })
    .await;
    assert_eq!((titles, writes), (vec!["one".into()], vec![2, 1]));
}

#[tokio::test]
async fn a_failed_write_neither_loses_nor_repeats_them() {
    for (outage, expected) in [(Outage::Refused, &["one", "three"][..]), (Outage::AnswerLost, &["one", "two", "three"])]
    {
        let (titles, _) = in_a_turn(|session, watch| {
            Box::pin(async move {
                session.stage(title("one")).await.unwrap();
                watch.lock().outage = Some(outage);
                session.append(title("two")).await.unwrap_err();
                session.stage(title("three")).await.unwrap();
            })
        })
        .await;
        assert_eq!(titles, expected);
    }
}

#[tokio::test]
async fn a_turn_ends_when_the_store_stays_away() {
    let (titles, _) = in_a_turn(|session, watch| {
        Box::pin(async move {
            session.append(title("one")).await.unwrap();
            watch.lock().outage = Some(Outage::Lasting);
            session.stage(title("two")).await.unwrap();
        })
    })
    .await;
    assert_eq!(titles, ["one"]);
}

#[tokio::test]
async fn outside_a_turn_they_are_stored_at_once() {
    let harness = Harness::builder().boot().await;
    harness.session.stage(title("one")).await.unwrap();
    let store = harness.ctx().get::<Sessions>().unwrap().store().clone();
    assert_eq!(store.info(harness.session.id()).await.unwrap().title.unwrap(), "one");
}
