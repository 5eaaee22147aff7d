use futures::StreamExt;
use futures::channel::mpsc;
use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Content, Event, Stop};
use terret_core::model::{Chunk, Failure};
use terret_core::session::Sessions;
use terret_core::testing::Harness;

use crate::{error, wire};

async fn boot() -> Harness {
    Harness::builder().row("Terret::Redactor", json!({})).row("Terret::Titles", json!({})).boot().await
}

/// The title, once the background work has had its chance.
async fn title(harness: &Harness) -> String {
    for _ in 0..20 {
        tokio::task::yield_now().await;
    }
    harness.session.state(|state| state.title.clone()).unwrap()
}

async fn cancelled_turn(harness: &Harness) {
    let cancel = CancellationToken::new();
    cancel.cancel();
    assert_eq!(harness.session.prompt(vec![Content::text("stop")], cancel).await.unwrap(), Stop::Cancelled);
}

#[tokio::test]
async fn the_model_names_the_session_once() {
    let harness = boot().await;
    harness.model.say("One.").say("Two.").aside().say("\"Fix the parser.\"\n");
    harness.prompt("the parser is broken").await.unwrap();
    harness.prompt("and more").await.unwrap();
    assert_eq!(title(&harness).await, "Fix the parser");
    let [request] = &harness.model.aside().requests()[..] else { panic!("the titler is asked once") };
    assert!(request.preamble.tools.is_empty() && wire(request).contains("the parser is broken"));
}

#[tokio::test]
async fn the_prompt_stays_the_title_when_the_titler_is_of_no_use() {
    for reply in [Ok(""), Ok("Sure!\nHere is how to do it."), Err(error(Failure::Auth))] {
        let harness = boot().await;
        let titler = harness.model.say("Done.").aside();
        match reply {
            Ok(text) => titler.say(text),
            Err(error) => titler.fail(error),
        };
        assert_eq!(harness.prompt("\n first line\nsecond").await.unwrap(), Stop::EndTurn);
        assert_eq!(title(&harness).await, "first line…");
    }
}

#[tokio::test]
async fn no_part_of_a_secret_is_in_a_title() {
    let harness = boot().await;
    harness.ctx().host().keep_secret("SECRETSECRETSECRETSECRET");
    harness.model.say("Done.");
    harness.prompt(&format!("{} SECRETSECRETSECRETSECRET", "x".repeat(68))).await.unwrap();
    assert!(!title(&harness).await.contains("SECRET"));
    assert!(!wire(&harness.model.aside().requests()[0]).contains("SECRET"));
}

#[tokio::test]
async fn nothing_follows_a_cancelled_turn() {
    let harness = boot().await;
    cancelled_turn(&harness).await;
    assert_eq!(title(&harness).await, "stop");
    assert!(harness.model.aside().requests().is_empty());

    let (titler, reply) = mpsc::unbounded();
    harness.model.say("Done.").aside().stream(reply.map(Ok).boxed());
    harness.prompt("go").await.unwrap();
    title(&harness).await;
    assert_eq!(harness.model.aside().requests().len(), 1);
    cancelled_turn(&harness).await;
    let head = harness.session.head();
    for chunk in [Chunk::Text("Too late".into()), Chunk::Stop(Stop::EndTurn)] {
        let _ = titler.unbounded_send(chunk);
    }
    drop(titler);
    assert_eq!((title(&harness).await, harness.session.head()), ("stop".into(), head));
}

#[tokio::test]
async fn a_subagent_has_no_title() {
    let harness = boot().await;
    let child = harness.ctx().get::<Sessions>().unwrap().create_child(&harness.session).await.unwrap();
    harness.model.say("Done.");
    child.prompt(vec![Content::text("go")], CancellationToken::new()).await.unwrap();
    assert_eq!(child.state(|state| state.title.clone()), None);
}

#[tokio::test]
async fn the_users_own_title_stays() {
    let harness = boot().await;
    harness.model.say("Done.").aside().say("The model's");
    cancelled_turn(&harness).await;
    harness.session.log(Event::Title { title: "Mine".into() }).await.unwrap();
    harness.prompt("go").await.unwrap();
    assert_eq!(title(&harness).await, "Mine");
}
