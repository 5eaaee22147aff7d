use serde_json::json;
use terret_core::log::{Event, Message};
use terret_core::testing::Harness;

#[tokio::test]
async fn a_command_needs_no_model_and_stays_out_of_its_sight() {
    let harness = Harness::builder().row("Terret::Commands", json!({})).row("Terret::Modes", json!({})).boot().await;
    harness.prompt(" /status ").await.unwrap();
    let events = harness.events().await;
    let Event::CommandOutput { text } = &events[2] else { panic!("{events:?}") };
    assert!(
        ["scripted/script", "128000 tokens", "$0.0000", "**Mode:** auto"].iter().all(|part| text.contains(part)),
        "{text}"
    );

    harness.model.say("it is a folder");
    harness.prompt("/usr/bin is what?").await.unwrap();
    assert_eq!(harness.model.requests()[0].messages, [Message::user("/usr/bin is what?").into()]);
}
