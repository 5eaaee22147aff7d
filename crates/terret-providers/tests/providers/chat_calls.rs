//! The ways in which servers cut calls into fragments.

use std::collections::HashSet;

use serde_json::{Value, json};
use terret_testkit::Reply;

use crate::rig::Rig;

const A_AND_B: [&str; 2] = [r#"echo {"text":"a"}"#, r#"echo {"text":"b"}"#];

fn fragments(fragments: Value, finish: &str) -> Reply {
    Reply::deltas(fragments.as_array().unwrap().iter().map(|fragment| json!({"tool_calls": [fragment]})), finish)
}

async fn calls(of: Value, finish: &str) -> Vec<String> {
    Rig::speaking("chat").await.decode(fragments(of, finish)).await.unwrap().calls
}

fn echo(arguments: impl Into<Value>) -> Value {
    json!({"name": "echo", "arguments": arguments.into()})
}

fn more(arguments: &str) -> Value {
    json!({"arguments": arguments})
}

#[tokio::test]
async fn every_known_way_of_fragmenting_gives_the_same_two_calls() {
    let (a, b, open) = (r#"{"text":"a"}"#, r#"{"text":"b"}"#, r#"{"text":"#);
    let (end_a, end_b) = (r#""a"}"#, r#""b"}"#);
    let ways = json!({
        "interleaved by index": [
            {"index": 0, "id": "x", "function": echo(open)}, {"index": 1, "id": "y", "function": echo(open)},
            {"index": 0, "function": more(end_a)}, {"index": 1, "function": more(end_b)},
        ],
        "no index": [{"id": "x", "function": echo(a)}, {"id": "y", "function": echo(open)}, {"function": more(end_b)}],
        "no index and empty ids": [
            {"id": "", "function": echo(open)}, {"id": "", "type": "", "function": more(end_a)},
            {"id": "", "function": echo(b)},
        ],
        "all at index 0": [{"index": 0, "id": "x", "function": echo(a)}, {"index": 0, "id": "y", "function": echo(b)}],
        "id and name on every fragment": [
            {"index": 0, "id": "x", "function": echo(open)}, {"index": 0, "id": "x", "function": echo(end_a)},
            {"index": 0, "id": "x", "function": echo("")}, {"index": 1, "id": "y", "function": echo(b)},
        ],
        "one id for both": [
            {"index": 0, "id": "x", "function": echo(open)}, {"index": 1, "id": "x", "function": echo(b)},
            {"index": 0, "id": "x", "function": more(end_a)},
        ],
        "a new id on every fragment": [
            {"index": 0, "id": "1", "function": echo(open)}, {"index": 0, "id": "2", "function": more(end_a)},
            {"index": 1, "id": "3", "function": echo(b)},
        ],
        "the name in pieces": [
            {"index": 0, "id": "x", "function": {"name": "ec"}}, {"index": 0, "function": {"name": "ho", "arguments": a}},
            {"index": 1, "id": "y"}, {"index": 1, "function": echo(b)},
        ],
        "sent again whole": [
            {"index": 0, "id": "x", "function": echo(a)}, {"index": 0, "id": "x", "function": echo(a)},
            {"index": 1, "id": "y", "function": echo(b)},
        ],
        "arguments as objects": [
            {"index": 0, "id": "x", "function": echo(json!({"text": "a"}))},
            {"index": 1, "id": "y", "function": echo(json!({"text": "b"}))},
        ],
    });
    for (way, fragments) in ways.as_object().unwrap() {
        for finish in ["tool_calls", "stop"] {
            assert_eq!(calls(fragments.clone(), finish).await, A_AND_B, "{way}");
        }
    }
}

#[tokio::test]
async fn no_arguments_are_an_empty_object() {
    let bare = json!([{"id": "x", "function": echo("")}, {"id": "y", "function": {"name": "echo"}}]);
    assert_eq!(calls(bare, "tool_calls").await, ["echo {}", "echo {}"]);
}

#[tokio::test]
async fn the_call_that_the_output_limit_cut_is_faulty_even_if_it_parses() {
    for last in [r#"{"text":"b"#, "{}"] {
        let cut = json!([{"id": "x", "function": echo(r#"{"text":"a"}"#)}, {"id": "y", "function": echo(last)}]);
        assert_eq!(calls(cut, "length").await, [A_AND_B[0], "!echo {}"]);
    }
}

#[tokio::test]
async fn what_is_not_a_named_object_is_faulty() {
    let bad = json!([{"id": "z", "function": more("{}")}, {"id": "x", "index": 1, "function": echo("[1]")}]);
    assert_eq!(calls(bad, "tool_calls").await, ["!unnamed {}", "!echo {}"]);
}

#[tokio::test]
async fn a_filtered_reply_makes_no_call() {
    assert!(calls(json!([{"id": "x", "function": echo("{}")}]), "content_filter").await.is_empty());
}

#[tokio::test]
async fn a_cut_off_call_is_answered_and_goes_back_as_valid_json() {
    let rig = Rig::speaking("chat").await;
    rig.server.say(fragments(json!([{"id": "x", "function": echo(r#"{"text":"ha"#)}]), "length"));
    rig.prompt("go").await.unwrap();
    let sent = rig.server.last();
    assert!(sent.results()[0].contains("output limit"));
    assert!(sent.body.contains(r#""arguments":"{}""#));
}

#[tokio::test]
async fn reused_ids_are_made_unique_and_each_request_extends_the_last() {
    let rig = Rig::speaking("chat").await;
    for _ in 0..3 {
        rig.server.say(fragments(json!([{"id": "echo:0", "function": echo("{}")}, {"function": echo("{}")}]), "stop"));
    }
    rig.prompt("go").await.unwrap();
    let messages = rig.server.last().messages();
    let made = messages.iter().flat_map(|message| message["tool_calls"].as_array()).flatten();
    let made: Vec<_> = made.map(|call| &call["id"]).collect();
    let answered: Vec<_> = messages.iter().filter_map(|message| message.get("tool_call_id")).collect();
    assert_eq!((made[0], &made), (&json!("echo:0"), &answered));
    assert_eq!(made.iter().collect::<HashSet<_>>().len(), 6);
    for pair in rig.server.requests().windows(2) {
        assert!(pair[1].body.starts_with(pair[0].body.strip_suffix("]}").unwrap()));
    }
}
