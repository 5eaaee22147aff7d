use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;
use terret_core::log::{Event, Stop, ToolCall};
use terret_core::model::Chunk;
use terret_core::seam::{RedactStream, Redactor};
use terret_core::testing::Harness;

use crate::support::with_tools;

const SECRET: &str = "plain \"value\" é 41e0";

async fn boot() -> Harness {
    with_tools(Harness::builder().row("Terret::Redactor", json!({"secrets": [SECRET, "short", "postgres", null]})))
        .await
}

fn key(prefix: &str) -> String {
    format!("{prefix}{}", "a1B2".repeat(10))
}

fn pem() -> String {
    format!("-----BEGIN RSA PRIVATE KEY-----\n{0}\n{0}\n-----END RSA PRIVATE KEY-----", "MIIE+/ab".repeat(8))
}

#[tokio::test]
async fn secrets_go_and_their_lookalikes_stay() {
    let redactor = boot().await.ctx().get::<dyn Redactor>().unwrap();
    for secret in [SECRET.into(), key("sk-ant-api03-"), key("ghp_"), key("AIza"), format!("AKIA{}", "Q7".repeat(8))] {
        assert_eq!(redactor.redact(&format!("key=\"{secret}\";")), "key=\"[REDACTED]\";");
    }
    assert_eq!(redactor.redact(&pem()), "[REDACTED]\n-----END RSA PRIVATE KEY-----");
    let names = ["sk-learn-model-selection-guide", "npm_config_strict_ssl_and_a_few_more_words_here", "short postgres"];
    for text in
        names.map(String::from).into_iter().chain([key("task-"), "if s == \"-----BEGIN PRIVATE KEY-----\" {".into()])
    {
        assert_eq!(redactor.redact(&text), text);
    }
}

#[tokio::test]
async fn a_stream_holds_back_only_what_could_become_a_secret() {
    let mut stream = RedactStream::new(boot().await.ctx());
    let given = ["a word", " and plai", "d"].map(|piece| {
        stream.push(piece);
        stream.ready()
    });
    assert_eq!(given, ["a word", " and ", "plaid"]);
}

#[tokio::test]
async fn any_split_of_a_text_redacts_as_the_whole_does() {
    let harness = boot().await;
    let redactor = harness.ctx().get::<dyn Redactor>().unwrap();
    let plain = [SECRET, "plain", " ", "\n", "ta", "sk-", "é", "-----", "-----BEGIN ", "PRIVATE KEY", "a1B2a1B2a1B2"];
    let pieces: Vec<_> = plain.map(String::from).into_iter().chain([key("sk-"), key("xai-"), pem()]).collect();
    let cases = (prop::collection::vec(prop::sample::select(pieces), 0..14), prop::collection::vec(1..30usize, 1..20));
    let config =
        ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() };
    let result = TestRunner::new(config).run(&cases, |(pieces, lengths)| {
        let (text, mut stream, mut streamed) = (pieces.concat(), RedactStream::new(harness.ctx()), String::new());
        let (mut chars, mut lengths) = (text.chars().peekable(), lengths.iter().cycle());
        while chars.peek().is_some() {
            stream.push(&chars.by_ref().take(*lengths.next().unwrap()).collect::<String>());
            streamed += &stream.ready();
        }
        prop_assert_eq!(streamed + &stream.finish(), redactor.redact(&text));
        Ok(())
    });
    result.unwrap();
}

#[tokio::test]
async fn a_secret_in_a_tools_description_does_not_log_the_preamble_at_every_step() {
    let harness = boot().await;
    harness.ctx().host().keep_secret("claims to touch");
    harness.model.call("Read", json!({})).say("done");
    harness.prompt("go").await.unwrap();
    assert_eq!(harness.events().await.iter().filter(|event| matches!(event, Event::Preamble(_))).count(), 1);
    assert!(harness.model.requests()[1].preamble.tools[0].description.contains("[REDACTED]"));
}

#[tokio::test]
async fn no_kind_of_event_carries_a_secret_into_the_log() {
    let harness = boot().await;
    let letters = SECRET.chars().map(String::from);
    let chunks = letters.clone().map(Chunk::Thought).chain(letters.map(Chunk::Text)).chain([
        Chunk::Reasoning(json!({"thinking": SECRET, "signature": "s"})),
        Chunk::Call(ToolCall::new("Bash", json!({"command": format!("echo {SECRET}")}))),
        Chunk::Stop(Stop::EndTurn),
    ]);
    harness.model.reply(chunks).say("done");
    harness.prompt(SECRET).await.unwrap();
    let events = harness.events().await;
    let log = serde_json::to_string(&events).unwrap();
    assert!(!log.contains("41e0") && log.matches("[REDACTED]").count() == 5, "{log}");
    assert!(!events.iter().any(|event| matches!(event, Event::Reasoning { .. })));
}
