//! However a stream's bytes are split, and whatever ends its lines, the reply is the same. However they are
//! damaged, it ends in a stop or an error.

use proptest::collection::vec;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use terret_testkit::{Fuzz, PATIENCE, Reply};

use crate::rig::Rig;
use crate::streams::{added, delta, done, function_call, message, response, text_block, thinking_block, tool_block};

const TEXT: &str = "日本語 🦀\n\ndata: \"é\"";
const ARGUMENTS: [&str; 2] = [r#"{"text":"日"#, r#"本"}"#];

fn whole(protocol: &str) -> Reply {
    let fragment =
        |arguments: &str| json!({"tool_calls": [{"id": "x", "function": {"name": "echo", "arguments": arguments}}]});
    match protocol {
        "chat" => {
            let words = [json!({"reasoning": TEXT}), json!({"content": TEXT})];
            Reply::deltas(words.into_iter().chain(ARGUMENTS.map(fragment)), "tool_calls")
        }
        "messages" => message([thinking_block(TEXT, "S"), text_block(TEXT), tool_block("x", &ARGUMENTS)], "tool_use"),
        _ => response([
            delta("reasoning_summary_text", TEXT),
            delta("output_text", TEXT),
            added(function_call("x", "")),
            done(function_call("x", ARGUMENTS.concat())),
        ]),
    }
}

fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })
}

#[test]
fn any_split_gives_the_same_reply() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for protocol in ["chat", "messages", "responses"] {
        let rig = runtime.block_on(Rig::speaking(protocol));
        let expected = runtime.block_on(rig.decode(whole(protocol))).unwrap();
        assert!(expected.text == TEXT && expected.thought == TEXT && expected.calls == [r#"echo {"text":"日本"}"#]);

        let stream = String::from_utf8(whole(protocol).chunks.concat()).unwrap();
        let stream = format!("\u{feff}: a comment\n\n{}", stream.replace("data: {", "data: {\ndata:"));
        let splits = (vec(1..40usize, 1..20), select(&["\n", "\r\n", "\r"][..]));
        let same = seeded(48).run(&splits, |(sizes, line_end)| {
            let stream = stream.replace('\n', line_end);
            let mut rest = stream.as_bytes();
            // Each piece is an HTTP chunk of its own, and so is read on its own.
            let pieces = sizes.iter().cycle().map_while(|size| rest.split_off(..rest.len().clamp(1, *size)));
            proptest::prop_assert_eq!(&runtime.block_on(rig.decode(Reply::raw(pieces))).unwrap(), &expected);
            Ok(())
        });
        same.unwrap();
    }
}

/// Changed bytes seldom get past the JSON parser, so values are also replaced, and events dropped, repeated and moved.
fn damage(events: &mut Vec<Vec<u8>>, fuzz: &mut Fuzz) {
    let (at, other) = (fuzz.usize(..events.len()), fuzz.usize(..events.len()));
    let event = String::from_utf8_lossy(&events[at]).into_owned();
    let parsed = event.split_once("data: ").and_then(|(name, data)| Some((name, serde_json::from_str(data).ok()?)));
    match (fuzz.u8(..9), parsed) {
        (0, _) => events[at].clear(),
        (1, _) => events.insert(other, events[at].clone()),
        (2, _) => events.swap(at, other),
        (3, _) => events[at].insert(0, fuzz.u8(..)),
        (4, _) | (_, None) => events[at] = fuzz.text(&event, &["data: ", "event: error\n", "[DONE]"]).into(),
        (_, Some((name, mut data))) => {
            fuzz.json(&mut data);
            events[at] = format!("{name}data: {data}\n\n").into();
        }
    }
}

#[tokio::test]
async fn a_damaged_stream_ends_in_a_stop_or_an_error() {
    for protocol in ["chat", "messages", "responses"] {
        let rig = Rig::speaking(protocol).await;
        for mut fuzz in Fuzz::cases(300) {
            let mut events = whole(protocol).chunks;
            (0..fuzz.u8(1..6)).for_each(|_| damage(&mut events, &mut fuzz));
            let outcome = tokio::time::timeout(PATIENCE, rig.decode(Reply::raw([events.concat()]))).await.unwrap();
            assert!(outcome.map_or(true, |heard| heard.stop.is_some()));
            rig.server.take_requests();
        }
    }
}
