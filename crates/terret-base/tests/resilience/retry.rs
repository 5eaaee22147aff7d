use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Content, Event, Stop};
use terret_core::model::{
    Chunk, Chunks, Failure, Inference, Model, ModelError, ModelInfo, Models, Request, Role, Script,
};
use terret_core::prelude::*;
use terret_core::session::{Logged, TurnError};
use terret_core::testing::Harness;

use crate::notices;

async fn harness() -> Harness {
    Harness::builder().row("Terret::Retry", json!({"retries": 2, "first_wait_ms": 1})).boot().await
}

fn busy(seconds: u64) -> ModelError {
    ModelError::new(Failure::Transient { retry_after: Some(Duration::from_secs(seconds)) }, "busy")
}

#[tokio::test]
async fn a_cut_reply_is_asked_for_again_and_forgotten() {
    let harness = harness().await;
    harness.model.stream(futures::stream::iter([Ok(Chunk::Text("half".into()))]).boxed()).say("whole").say("more");
    assert_eq!(harness.prompt("go").await.unwrap(), Stop::EndTurn);
    harness.prompt("on").await.unwrap();
    let history = format!("{:?}", harness.model.requests().last().unwrap());
    assert!(history.contains("whole") && !history.contains("half"));
    assert!(notices(&harness.session).await[0].contains("(1 of 2)"));
}

#[tokio::test]
async fn only_passing_failures_are_repeated_and_not_for_ever() {
    let failures = [Failure::Auth, Failure::Quota, Failure::BadRequest, Failure::Overflow { window: None }];
    for (failure, requests) in failures.map(|failure| (failure, 1)).into_iter().chain([(busy(0).failure, 3)]) {
        let harness = harness().await;
        (0..4).for_each(|_| _ = harness.model.fail(ModelError::new(failure, "its own words")));
        assert_eq!(harness.prompt("go").await.unwrap_err().to_string(), "its own words");
        assert_eq!(harness.model.requests().len(), requests);
    }
}

#[tokio::test]
async fn a_long_wait_is_reported_at_once() {
    let harness = harness().await;
    harness.model.fail(busy(7200));
    let TurnError::Model(error) = harness.prompt("go").await.unwrap_err() else { panic!() };
    assert!(error.failure == Failure::Quota && error.message.contains("resets in 2h, at "), "{error}");
}

#[tokio::test]
async fn a_short_wait_is_shown_and_can_be_cancelled() {
    let (harness, cancel) = (harness().await, CancellationToken::new());
    let on_notice = cancel.clone();
    harness.ctx().observe(move |logged: &Logged| {
        if logged.records.iter().any(|record| matches!(record.event, Event::Notice { .. })) {
            on_notice.cancel();
        }
    });
    harness.model.fail(busy(59)).say("too late");
    assert_eq!(harness.session.prompt(vec![Content::text("go")], cancel).await.unwrap(), Stop::Cancelled);
    assert_eq!(notices(&harness.session).await, ["Retrying in 59.0 s (1 of 2). busy"]);
    assert_eq!(harness.model.requests().len(), 1);
}

#[tokio::test]
async fn a_title_fails_quietly_and_a_summary_says_once_that_it_waits() {
    for (role, requests, said) in [(Role::Titler, 1, 0), (Role::Compactor, 3, 1)] {
        let harness = harness().await;
        harness.model.aside().fail(busy(0)).fail(busy(0)).fail(busy(0));
        let inference = Inference::new(&harness.session, role, Request::default(), &CancellationToken::new()).await;
        inference.unwrap().run().await.unwrap_err();
        assert_eq!((harness.model.aside().requests().len(), notices(&harness.session).await.len()), (requests, said));
    }
}

struct WithSpare {
    main: Script,
    spare: Script,
}

struct Spare(Arc<dyn Model>);

#[async_trait]
impl Models for WithSpare {
    async fn resolve(&self, session: &Session, role: Role) -> Result<Arc<dyn Model>, ModelError> {
        match role {
            Role::Fallback => Ok(Arc::new(Spare(self.spare.resolve(session, role).await?))),
            _ => self.main.resolve(session, role).await,
        }
    }
}

#[async_trait]
impl Model for Spare {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: "spare/model".into(), ..self.0.info() }
    }

    async fn stream(&self, request: &Request) -> Result<Chunks, ModelError> {
        self.0.stream(request).await
    }
}

#[tokio::test]
async fn the_fallback_takes_over_for_the_rest_of_the_turn() {
    let (harness, spare) = (harness().await, Script::default());
    let models = WithSpare { main: harness.model.clone(), spare: spare.clone() };
    harness.session.ctx().provide::<dyn Models>(Arc::new(models)).unwrap();
    harness.model.fail(busy(0)).fail(busy(0)).fail(busy(0)).say("back again");
    spare.call("missing", json!({})).say("done");

    assert_eq!(harness.prompt("go").await.unwrap(), Stop::EndTurn);
    assert_eq!((harness.model.requests().len(), spare.requests().len()), (3, 2));
    assert!(notices(&harness.session).await.last().unwrap().contains("spare/model takes over"));
    harness.prompt("again").await.unwrap();
    assert_eq!((harness.model.requests().len(), spare.requests().len()), (4, 2));
}

#[tokio::test]
async fn a_summary_that_falls_back_leaves_the_turn_with_the_main_model() {
    let (harness, spare, cancel) = (harness().await, Script::default(), CancellationToken::new());
    let models = WithSpare { main: harness.model.clone(), spare: spare.clone() };
    harness.session.ctx().provide::<dyn Models>(Arc::new(models)).unwrap();
    harness.model.say("from the main model").aside().fail(ModelError::new(Failure::Quota, "spent"));
    spare.say("from the spare");

    harness.session.log(Event::TurnStarted).await.unwrap();
    for (role, text) in [(Role::Compactor, "from the spare"), (Role::Main, "from the main model")] {
        let inference = Inference::new(&harness.session, role, Request::default(), &cancel).await.unwrap();
        assert_eq!(inference.run().await.unwrap().text, text);
    }
}
