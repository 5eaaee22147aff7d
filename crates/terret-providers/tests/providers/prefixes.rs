//! Wherever a log stops, the next request keeps its protocol's rules.

use serde_json::{Value, json};
use terret_core::log::{CallId, Content, Event, Message, Record, State, Stop, ToolCall};
use terret_core::tool::{Intent, Output};
use terret_testkit::Fuzz;

use crate::requests::picture;
use crate::rig::{Rig, request};

/// Any events at all, in any order, after a prompt.
fn any_log(fuzz: &mut Fuzz) -> Vec<Record> {
    let mut calls = vec![CallId("unknown".into())];
    let mut events = vec![Event::User { content: vec![Content::text("Begin.")] }];
    for seq in 2..25 {
        let (text, call) = (fuzz.pick(&["", " ", "words"]).to_owned(), fuzz.pick(&calls));
        let content = vec![fuzz.pick(&[Content::text(&text), picture()])];
        events.push(match fuzz.u8(..15) {
            0 => Event::User { content },
            1 => Event::context("row", text),
            2 | 3 => Event::StepStarted { model: fuzz.pick(&["mock/m", "other/m"]).into() },
            4 => Event::Text { text },
            5..=7 => {
                // Providers repeat ids, and use ones that others refuse.
                let provider_data = json!({"id": fuzz.pick(&["same", "echo:0"])});
                let call = ToolCall { provider_data, ..ToolCall::new("echo", json!({})) };
                calls.push(call.id.clone());
                Event::Call { call, intent: Intent::default() }
            }
            8 | 9 => {
                Event::StepEnded { stop: fuzz.pick(&[Stop::EndTurn, Stop::EndTurn, Stop::Cancelled, Stop::Failed]) }
            }
            10 => Event::CallStarted { call },
            11 | 12 => Event::CallEnded { call, output: Output { content, ..Output::default() } },
            13 => Event::Compacted { summary: "A summary.".into(), keep_from: fuzz.u64(..seq) },
            _ => Event::Rewound { to: fuzz.u64(1..seq) },
        });
    }
    (1..).zip(events).map(|(seq, event)| Record { seq, at: 0, event }).collect()
}

/// What the rules are about.
#[derive(Debug)]
enum Item<'a> {
    Call(&'a Value),
    Result(&'a Value),
    Words,
}

fn items<'a>(protocol: &str, body: &'a Value) -> Vec<Item<'a>> {
    let list = |value: &'a Value| value.as_array().into_iter().flatten();
    let mut items = Vec::new();
    for message in list(&body["messages"]).chain(list(&body["input"])) {
        match (protocol, message["type"].as_str().or(message["role"].as_str()).unwrap()) {
            ("messages", _) => {
                assert_ne!(list(&message["content"]).count(), 0, "an empty message");
                items.extend(list(&message["content"]).map(|block| match block["type"].as_str().unwrap() {
                    "tool_use" if block["input"].is_object() => Item::Call(&block["id"]),
                    "tool_result" => Item::Result(&block["tool_use_id"]),
                    "text" | "image" if block["text"].as_str().is_none_or(|text| !text.trim().is_empty()) => {
                        Item::Words
                    }
                    _ => panic!("a block that would be refused: {block}"),
                }));
            }
            (_, "function_call") => items.push(Item::Call(&message["call_id"])),
            (_, "function_call_output") => items.push(Item::Result(&message["call_id"])),
            (_, "tool") => items.push(Item::Result(&message["tool_call_id"])),
            _ => items
                .extend([Item::Words].into_iter().chain(list(&message["tool_calls"]).map(|it| Item::Call(&it["id"])))),
        }
    }
    items
}

fn check(protocol: &str, body: &Value) {
    let (mut seen, mut owed, mut answering) = (Vec::new(), Vec::new(), false);
    for item in items(protocol, body) {
        match item {
            Item::Call(id) => {
                assert!(!answering && id != "" && !seen.contains(&id), "the call {id} in {body}");
                seen.push(id);
                owed.push(id);
            }
            Item::Result(id) => {
                assert_eq!(owed.first(), Some(&id), "{body}");
                owed.remove(0);
                answering = !owed.is_empty();
            }
            Item::Words => assert!(!answering && (owed.is_empty() || protocol != "chat"), "{body}"),
        }
    }
    assert!(owed.is_empty(), "{body}");
}

#[tokio::test]
async fn any_prefix_of_any_log_is_a_well_formed_request() {
    for protocol in ["chat", "messages", "responses"] {
        let rig = Rig::speaking(protocol).await;
        for mut fuzz in Fuzz::cases(25) {
            let log = any_log(&mut fuzz);
            for end in 0..=log.len() {
                let history = State::of(&log[..end]).conversation.messages();
                let messages = history.iter().map(|message| (**message).clone()).chain([Message::user("Go on.")]);
                check(protocol, &rig.encode(&request(messages)).await);
            }
            rig.server.take_requests();
        }
    }
}
