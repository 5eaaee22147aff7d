//! How a stream is framed, and how it ends.

use std::time::Duration;

use serde_json::{Value, json};
use terret_core::log::{Message, Stop, Usage};
use terret_core::model::Failure;
use terret_testkit::Reply;

use crate::rig::{Heard, Rig, request};
use crate::streams::{added, delta, message, response, text_block};

const TRANSIENT: Failure = Failure::Transient { retry_after: None };

fn said(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}]})
}

fn finish(reason: &str) -> Value {
    json!({"choices": [{"delta": {}, "finish_reason": reason}]})
}

fn usage() -> Value {
    json!({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}})
}

async fn end_of(reply: Reply) -> Result<Option<Stop>, Failure> {
    Rig::speaking("chat").await.decode(reply).await.map(|heard| heard.stop).map_err(|error| error.failure)
}

#[tokio::test]
async fn a_reply_is_whole_with_a_reason_or_done_or_a_closing_usage() {
    let whole = Ok(Some(Stop::EndTurn));
    assert_eq!(end_of(Reply::events([said("a"), finish("stop")]).cut()).await, whole);
    assert_eq!(end_of(Reply::raw([format!("data: {}\n\ndata: [DONE]", said("a"))])).await, whole);
    assert_eq!(end_of(Reply::events([said("a"), usage()])).await, whole);
}

#[tokio::test]
async fn any_other_ending_is_a_cut() {
    let half_a_call =
        json!({"choices": [{"delta": {"tool_calls": [{"function": {"name": "echo", "arguments": "{"}}]}}]});
    let mut counted = said("a");
    counted["usage"] = usage()["usage"].clone();
    for reply in [
        Reply::events([said("a")]),
        Reply::events([said("a")]).cut(),
        Reply::events([half_a_call, usage()]),
        Reply::events([counted.clone()]),
        Reply::events([counted, usage()]),
        Reply::events([said("a"), finish("error")]),
        Reply::raw([r#"data: {"choices": [{"del"#]),
        Reply::raw([""]),
    ] {
        assert_eq!(end_of(reply.clone()).await, Err(TRANSIENT), "{reply:?}");
    }
}

#[tokio::test]
async fn the_other_protocols_know_a_cut_too() {
    let whole = [
        ("messages", message([text_block("a")], "end_turn"), 2),
        ("responses", response([delta("output_text", "a")]), 1),
    ];
    for (protocol, mut reply, lost) in whole {
        reply.chunks.truncate(reply.chunks.len() - lost);
        assert_eq!(Rig::speaking(protocol).await.decode(reply).await.unwrap_err().failure, TRANSIENT);
    }
}

#[tokio::test]
async fn stop_reasons_are_true() {
    for (reason, stop) in [("length", Stop::MaxTokens), ("content_filter", Stop::Refusal), ("eos", Stop::EndTurn)] {
        assert_eq!(end_of(Reply::events([said("a"), finish(reason), usage()])).await, Ok(Some(stop)));
    }
    assert_eq!(end_of(Reply::deltas([json!({"refusal": "No."})], "stop")).await, Ok(Some(Stop::Refusal)));
}

#[tokio::test]
async fn usage_after_the_reason_is_read_and_priced() {
    let rig = Rig::with_traits(json!({"price": {"input": 2.0, "output": 10.0, "cache_read": 0.5}})).await;
    let mut counts = json!({
        "prompt_tokens": 1_000_000,
        "completion_tokens": 400_000,
        "total_tokens": 1_500_000,
        "prompt_tokens_details": {"cached_tokens": 500_000},
        "completion_tokens_details": {"reasoning_tokens": 100_000},
    });
    let heard = async |counts: &Value| {
        rig.decode(Reply::events([said("a"), finish("stop"), json!({"usage": counts})])).await.unwrap().usage
    };
    let priced = Usage {
        input: 1_000_000,
        output: 500_000,
        cache_read: 500_000,
        cache_write: 0,
        reasoning: 100_000,
        cost: Some(6.25),
    };
    assert_eq!(heard(&counts).await, priced);
    counts["cost"] = json!(0.25);
    assert_eq!(heard(&counts).await.cost, Some(0.25));
}

#[tokio::test]
async fn a_server_that_does_not_stream_is_understood() {
    let whole = json!({"choices": [{"message": {"content": "all at once"}, "finish_reason": "stop"}]});
    let heard = Rig::speaking("chat").await.decode(Reply::json(200, &whole)).await.unwrap();
    assert_eq!((heard.text.as_str(), heard.stop), ("all at once", Some(Stop::EndTurn)));
}

#[tokio::test]
async fn pings_do_not_hold_off_the_time_limits() {
    for (start, limit) in [(String::new(), "first_event_timeout"), (format!("data: {}\n\n", said("a")), "idle_timeout")]
    {
        let rig = Rig::of("mock", json!({limit: 1})).await;
        let pings = [": ping\n\n", "data: {\"choices\": []}\n\n"].repeat(2000).into_iter().map(String::from);
        let error = rig
            .decode(Reply::raw([start].into_iter().chain(pings)).paced(Duration::from_millis(50)))
            .await
            .unwrap_err();
        assert!(error.failure == TRANSIENT && error.message.contains(limit), "{error}");
    }
}

#[tokio::test]
async fn an_event_without_an_end_is_abandoned() {
    let endless = ["data: ".to_owned()].into_iter().chain(std::iter::repeat_n("x".repeat(1 << 20), 34));
    let error = Rig::speaking("chat").await.decode(Reply::raw(endless)).await.unwrap_err();
    assert!(error.failure == Failure::BadRequest && error.message.contains("32 MiB"), "{error}");
}

#[tokio::test]
async fn everything_that_is_held_counts_towards_the_limit() {
    let big = "x".repeat(1 << 20);
    let signed = |n| json!({"tool_calls": [{"index": n, "function": {"name": "echo"}, "extra_content": big}]});
    let details = json!({"reasoning_details": vec![json!({}); 140_000]});
    let heading = added(json!({"type": "message", "id": big, "phase": "commentary"}));
    for (protocol, reply) in [
        ("chat", Reply::deltas((0..17).map(signed), "stop")),
        ("chat", Reply::deltas([details], "stop")),
        ("responses", response(vec![heading; 17])),
    ] {
        let error = Rig::speaking(protocol).await.decode(reply).await.map(|heard| heard.stop).unwrap_err();
        assert!(error.message.contains("16 MiB"), "{error}");
    }
}

#[tokio::test]
async fn lm_studio_ends_empty_when_the_prompt_is_too_long() {
    let rig = Rig::of("lmstudio", json!({})).await;
    for reply in [Reply::raw([""]), Reply::raw(["data: [DONE]\n\n"])] {
        assert_eq!(rig.decode(reply).await.unwrap_err().failure, Failure::Overflow { window: None });
    }
}

#[tokio::test]
async fn a_server_that_cuts_the_prompt_is_reported_once() {
    let long = request([Message::user("word ".repeat(20_000))]);
    for (provider, counted, warnings) in
        [("ollama", 3000, 1), ("mock", 4096, 1), ("mock", 3000, 0), ("ollama", 20_000, 0)]
    {
        let rig = Rig::of(provider, json!({})).await;
        rig.server.otherwise(move |_| Reply::events([said("a"), json!({"usage": {"prompt_tokens": counted}})]));
        let heard = Heard::from([rig.ask(&long).await.unwrap(), rig.ask(&long).await.unwrap()].concat());
        assert_eq!(heard.warnings.iter().filter(|text| text.contains("OLLAMA_CONTEXT_LENGTH")).count(), warnings);
    }
}
