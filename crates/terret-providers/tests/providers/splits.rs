//! However a stream's bytes are split, and whatever ends its lines, the reply is the same. However they are
//! damaged, it ends in a stop or an error.

use proptest::collection::vec;
use proptest::prelude::any;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use terret_testkit::{PATIENCE, Reply};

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

/// Changed bytes seldom get past the JSON parser, so whole events are also dropped, repeated and moved.
fn damage(events: &mut Vec<Vec<u8>>, (kind, here, there, noise): (u8, Index, Index, Vec<u8>)) {
    let (at, other) = (here.index(events.len()), there.index(events.len()));
    let byte = there.index(events[at].len() + 1);
    match kind {
        0 => events[at].clear(),
        1 => events.insert(other, events[at].clone()),
        2 => events.swap(at, other),
        3 => events[at].truncate(byte),
        4 => events[at].iter_mut().skip(byte).zip(noise.first()).for_each(|(old, new)| *old = new & 0x7f),
        5 => drop(events[at].splice(byte..byte, noise)),
        _ => events[at] = noise,
    }
}

#[test]
fn a_damaged_stream_ends_in_a_stop_or_an_error() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for protocol in ["chat", "messages", "responses"] {
        let rig = runtime.block_on(Rig::speaking(protocol));
        let faults = vec((0..7u8, any::<Index>(), any::<Index>(), vec(any::<u8>(), 0..40)), 1..6);
        let ends = seeded(200).run(&faults, |faults| {
            let mut events = whole(protocol).chunks;
            faults.into_iter().for_each(|fault| damage(&mut events, fault));
            let reply = Reply::raw([events.concat()]);
            let outcome = runtime.block_on(async { tokio::time::timeout(PATIENCE, rig.decode(reply)).await })?;
            proptest::prop_assert!(outcome.map_or(true, |heard| heard.stop.is_some()));
            Ok(())
        });
        ends.unwrap();
    }
}
