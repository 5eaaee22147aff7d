//! Nothing is lost or repeated when the process is killed, or the disk fills.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use terret_testkit::{Editor, Request};

use crate::*;

/// What an editor was shown: the model's words, and the outcome of each call that had one.
#[derive(Default)]
struct Shown {
    words: Vec<String>,
    outcomes: BTreeMap<String, Value>,
}

impl Shown {
    fn by(editor: &Editor) -> Self {
        let said = editor.said();
        let words = said.split('<').filter_map(|rest| Some(rest.split_once('>')?.0.to_owned())).collect();
        let updates = ["tool_call", "tool_call_update"].into_iter().flat_map(|kind| editor.updates(kind));
        let ended = updates.filter(|update| update["status"] == "completed" || update["status"] == "failed");
        Self {
            words,
            outcomes: ended.map(|update| (update["toolCallId"].to_string(), update["status"].clone())).collect(),
        }
    }

    #[track_caller]
    fn assert_includes(&self, earlier: &Self) {
        assert!(self.words.starts_with(&earlier.words), "{:?} became {:?}", earlier.words, self.words);
        assert!(earlier.outcomes.iter().all(|(call, outcome)| self.outcomes.get(call) == Some(outcome)));
    }
}

/// Streams words that are never the same, and two times in three runs commands that each leave their own mark.
fn busy_model(world: &World) {
    let replies = AtomicU32::new(0);
    world.model.otherwise(move |_| {
        let reply = replies.fetch_add(1, Ordering::Relaxed);
        let words = (0..4).map(|word| json!({"content": format!("<{reply}.{word}>")}));
        let calls = (0..reply % 3).map(|index| {
            let arguments = json!({"command": format!("echo {reply}.{index} >> marks")}).to_string();
            json!({"tool_calls": [{"index": index, "id": format!("c{reply}x{index}"), "function": {"name": "Bash", "arguments": arguments}}]})
        });
        Reply::deltas(words.chain(calls), "stop").paced(Duration::from_micros(300))
    });
}

fn assert_well_formed(request: &Request) {
    let mut awaited = Vec::new();
    for message in request.messages() {
        if message["role"] == "tool" {
            assert_eq!(awaited.pop().as_ref(), Some(&message["tool_call_id"]));
        } else {
            assert!(awaited.is_empty(), "a call has no result in {}", request.body);
            awaited.extend(message["tool_calls"].as_array().into_iter().flatten().rev().map(|call| call["id"].clone()));
        }
    }
    assert!(awaited.is_empty());
}

/// Checks each call's result against the marks that were really left. Gives how many outcomes were unknown.
fn audit(world: &World, session: &str) -> usize {
    let (log, marks, mut unknown) = (log(world, session), read(world, "marks"), 0);
    for call in log.iter().filter(|record| record["type"] == "call").map(|record| &record["call"]) {
        let events = |kind| log.iter().filter(move |record| record["type"] == kind && record["call"] == call["id"]);
        let mark = call["arguments"]["command"].as_str().unwrap().split(' ').nth(1).unwrap();
        let (runs, starts) = (marks.lines().filter(|line| *line == mark).count(), events("call_started").count());
        let [result] = &events("call_ended").map(|ended| &ended["output"]).collect::<Vec<_>>()[..] else {
            panic!("{mark} does not have exactly one result");
        };
        assert!(runs <= starts && starts <= 1, "{mark} ran {runs} times, and started {starts}");
        match (result["failed"] == true, starts) {
            (false, _) => assert_eq!(runs, 1, "{mark}"),
            (true, 0) => assert!(result.to_string().contains("never ran"), "{result}"),
            (true, _) => {
                assert!(result.to_string().contains("outcome unknown"), "{result}");
                unknown += 1;
            }
        }
    }
    unknown
}

/// Kills `trt` ten times in each of so many sessions. Gives the events after which a kill fell, and how many calls
/// were left with an unknown outcome.
fn kill_at_random(seed: u64, sessions: usize) -> (BTreeSet<String>, usize) {
    let (world, mut random) = (world(), fastrand::Rng::with_seed(seed));
    let (mut last_events, mut unknown) = (BTreeSet::new(), 0);
    world.patch(&["{id: approvals, config: {mode: ask}}"]);
    busy_model(&world);
    let resume = |session: &str, shown: &Shown| {
        let editor = world.editor(&[], json!({}));
        editor.permit("allow_once");
        editor.load(session).unwrap();
        Shown::by(&editor).assert_includes(shown);
        editor
    };
    for _ in 0..sessions {
        let (session, mut shown) = (world.editor(&[], json!({})).new_session(), Shown::default());
        for _ in 0..10 {
            if random.u8(..5) == 0 {
                // An extra one, while it opens the store and closes the last turn.
                let loading = world.editor(&[], json!({}));
                loading.begin("session/load", json!({"sessionId": session, "cwd": world.project, "mcpServers": []}));
                std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
            }
            let editor = resume(&session, &shown);
            let (replayed, wanted) = (editor.frames().len(), random.usize(..30));
            let turn = editor.begin_prompt(&session, "go on");
            let mut seen = replayed;
            wait_for("the moment to kill", || {
                let frames = editor.frames();
                let answered = frames[std::mem::replace(&mut seen, frames.len())..]
                    .iter()
                    .any(|f| f["id"] == turn.id && f["method"].is_null());
                answered || seen >= replayed + wanted
            });
            std::thread::sleep(Duration::from_micros(random.u64(..3000)));
            editor.kill();
            assert!(turn.wait().err().is_none_or(|error| error.code == 0), "the turn failed by itself");
            shown = Shown::by(&editor);
            last_events.extend(log(&world, &session).last().map(|record| record["type"].to_string()));
        }
        assert_eq!(resume(&session, &shown).prompt(&session, "finish").unwrap(), "end_turn");
        world.model.take_requests().iter().for_each(assert_well_formed);
        unknown += audit(&world, &session);
    }
    (last_events, unknown)
}

#[test]
fn ten_kills_lose_and_repeat_nothing() {
    kill_at_random(1, 1);
}

#[test]
#[ignore = "slow"]
fn two_hundred_kills_lose_and_repeat_nothing() {
    let (last_events, unknown) = kill_at_random(2, 20);
    println!("killed after {last_events:?}; {unknown} outcomes were unknown");
    assert!(last_events.len() >= 4 && unknown > 0, "the kills fell in too few places to show much");
}

#[test]
fn an_unanswered_approval_is_asked_again() {
    let world = world();
    world.patch(&["{id: approvals, config: {mode: ask}}"]);
    world.model.say(bash("echo once >> marks"));
    let first = world.editor(&[], json!({}));
    first.on("session/request_permission", |_| None);
    let session = first.new_session();
    first.begin_prompt(&session, "go");
    wait_for("the question", || !first.received("session/request_permission").is_empty());
    first.kill();

    let second = world.editor(&[], json!({}));
    second.permit("allow_once");
    second.load(&session).unwrap();
    second.prompt(&session, "go on").unwrap();
    assert_eq!((second.received("session/request_permission").len(), read(&world, "marks")), (1, "once\n".into()));
}

#[test]
fn a_disk_that_takes_no_more_fails_the_turn_and_keeps_the_session() {
    let world = world();
    let session = world.editor(&[], json!({})).new_session();
    let mut cramped = Command::new("sh");
    cramped.args(["-c", r#"trap '' XFSZ; ulimit -f 1000; exec "$0" acp"#, env!("CARGO_BIN_EXE_trt")]);
    cramped.current_dir(&world.project).env_clear().envs(&world.env);
    let editor = Editor::spawn(cramped);
    editor.initialize(json!({}));
    let words = (0..100).map(|word| format!("<{word}>{}", "x ".repeat(10_000)));
    world.model.say(Reply::text(words).paced(Duration::from_millis(1)));
    let error = editor.prompt(&session, "write at length").unwrap_err().message;
    assert!(error.contains("sessions.db") && error.contains("full"), "{error}");
    editor.close();

    let roomy = world.editor(&[], json!({}));
    roomy.load(&session).unwrap();
    Shown::by(&roomy).assert_includes(&Shown::by(&editor));
    assert_eq!(roomy.prompt(&session, "again").unwrap(), "end_turn");
}
