use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use terret_core::log::{
    CallId, Content, Event, Level, Message, Part, Record, SessionInfo, State, Stop, StoreError, ToolCall,
};
use terret_core::session::{Logged, Sessions, Update};
use terret_core::testing::Harness;
use terret_core::tool::Intent;

fn numbered(events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    (1..).zip(events).map(|(seq, event)| Record { seq, at: 0, event }).collect()
}

fn user(text: &str) -> Event {
    Event::User { content: vec![Content::text(text)] }
}

fn reply(text: &str, stop: Stop) -> [Event; 3] {
    [Event::StepStarted { model: "m".into() }, Event::Text { text: text.into() }, Event::StepEnded { stop }]
}

fn said(records: &[Record]) -> Vec<String> {
    let text = |message: &Arc<Message>| match &**message {
        Message::User { content, .. } => Content::join(content),
        Message::Assistant { parts, .. } => format!("{parts:?}"),
        Message::Tool(result) => Content::join(&result.content),
    };
    State::of(records).conversation.messages().iter().map(text).collect()
}

#[test]
fn a_failed_reply_is_dropped_and_a_cancelled_one_is_kept() {
    let log =
        numbered([user("q")].into_iter().chain(reply("half", Stop::Failed)).chain(reply("part", Stop::Cancelled)));
    assert_eq!(said(&log), ["q", r#"[Text("part")]"#]);
}

#[test]
fn a_rewind_can_itself_be_rewound() {
    let mut events = vec![user("one"), user("two"), Event::Title { title: "kept".into() }, Event::Rewound { to: 1 }];
    assert_eq!(said(&numbered(events.clone())), ["one"]);
    assert_eq!(State::of(&numbered(events.clone())).title.as_deref(), Some("kept"));
    events.extend([Event::Rewound { to: 3 }, user("three")]);
    assert_eq!(said(&numbered(events)), ["one", "two", "three"]);
}

/// Any events at all, in any order. `Call`s get distinct ids afterwards.
fn any_event() -> impl Strategy<Value = Event> {
    let id = || (0..8).prop_map(|n| CallId(format!("{n}")));
    prop_oneof![
        Just(user("u")),
        Just(Event::context("row", "c")),
        Just(Event::StepStarted { model: "m".into() }),
        Just(Event::Text { text: "t".into() }),
        Just(Event::Reasoning { block: json!({}) }),
        Just(Event::Call { call: ToolCall::new("T", json!({})), intent: Intent::default() }),
        Just(Event::Call { call: ToolCall::new("T", json!({})), intent: Intent::default() }),
        proptest::sample::select(&[Stop::EndTurn, Stop::EndTurn, Stop::Cancelled, Stop::Failed])
            .prop_map(|stop| Event::StepEnded { stop }),
        id().prop_map(|call| Event::CallStarted { call }),
        id().prop_map(|call| Event::CallEnded { call, output: "r".into() }),
        (0..60u64).prop_map(|keep_from| Event::Compacted { summary: "s".into(), keep_from }),
        (0..60u64).prop_map(|to| Event::Rewound { to }),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_prefix_of_any_log_pairs_each_call_with_one_result(mut events in prop::collection::vec(any_event(), 0..60)) {
        let calls = events.iter_mut().filter_map(|event| if let Event::Call { call, .. } = event { Some(call) } else { None });
        calls.enumerate().for_each(|(n, call)| call.id = CallId(format!("{n}")));
        let log = numbered(events);
        for end in 0..=log.len() {
            let mut owed = Vec::new();
            for message in State::of(&log[..end]).conversation.messages() {
                if let Message::Tool(result) = &*message {
                    prop_assert_eq!(owed.pop(), Some(result.call.clone()));
                    continue;
                }
                prop_assert!(owed.is_empty());
                if let Message::Assistant { parts, .. } = &*message {
                    prop_assert!(!parts.is_empty());
                    owed.extend(parts.iter().rev().filter_map(|part| if let Part::Call(call) = part { Some(call.id.clone()) } else { None }));
                }
            }
            prop_assert!(owed.is_empty());
        }
    }
}

#[tokio::test]
async fn a_follower_that_sleeps_stalls_nobody_and_misses_nothing() {
    let harness = Harness::builder().boot().await;
    let mut follower = harness.session.follow(0);
    for n in 0..1000 {
        harness.session.log(Event::notice(Level::Info, n.to_string())).await.unwrap();
    }
    let mut seen = Vec::new();
    while let Some(Update::Logged(record)) = follower.next_until(1000).await.unwrap() {
        seen.push(record.seq);
    }
    assert_eq!(seen, (1..=1000).collect::<Vec<_>>());
}

#[tokio::test]
async fn what_the_store_refuses_is_never_shown() {
    let harness = Harness::builder().boot().await;
    harness.ctx().observe(|_: &Logged| panic!("an observer heard of it"));
    let mut follower = harness.session.follow(0);
    let store = harness.ctx().get::<Sessions>().unwrap().store().clone();
    let _elsewhere = store.claim(harness.session.id()).await.unwrap();
    assert!(matches!(harness.session.log(user("lost")).await, Err(StoreError::Busy)));
    assert!(futures::FutureExt::now_or_never(follower.next()).is_none() && harness.session.head() == 0);
}

#[tokio::test]
async fn a_session_catches_up_with_another_process_and_with_its_own_rest() {
    let harness = Harness::builder().boot().await;
    let store = harness.ctx().get::<Sessions>().unwrap().store().clone();
    let elsewhere = Sessions::new(harness.ctx().clone(), store).open(harness.session.id()).await.unwrap();
    harness.session.log(user("here")).await.unwrap();
    elsewhere.log(user("there")).await.unwrap();
    harness.session.rest();
    assert!(harness.session.state(|state| state.conversation.entries().is_empty()));
    assert_eq!(harness.session.log(user("here again")).await.unwrap(), 3);
    assert_eq!(harness.session.state(|state| state.conversation.entries().len()), 3);
}

#[tokio::test]
async fn a_fork_leaves_out_the_running_turn() {
    let harness = Harness::builder().boot().await;
    harness.session.append([user("shared"), Event::TurnStarted, user("running")]).await.unwrap();
    let sessions = harness.ctx().get::<Sessions>().unwrap();
    let fork = sessions.fork(&harness.session, SessionInfo::new(harness.project())).await.unwrap();
    assert_eq!(said(&fork.records().await.unwrap()), ["shared"]);
}

#[test]
fn the_outcome_of_an_interrupted_subagent_is_unknown() {
    let call = ToolCall::new("Task", json!({}));
    let log = numbered([
        Event::StepStarted { model: "m".into() },
        Event::Call { call: call.clone(), intent: Intent::default() },
        Event::StepEnded { stop: Stop::EndTurn },
        Event::CallStarted { call: call.id.clone() },
        Event::Subagent { call: call.id, session: SessionInfo::new("/").id },
    ]);
    assert!(said(&log)[1].contains("outcome unknown"));
}
