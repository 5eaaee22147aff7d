//! What happens to stored sessions, to a process over its lifetime, and in the kernel.

use serde_json::{Value, json};
use terret::core::kernel::Operation;
use terret::core::log::{Content, Event, Record, SessionInfo, Stop};
use terret::core::prelude::{Next, Wrap, async_trait};
use terret_testkit::{Reply, World};

use super::interface::Embedded;
use super::{Bench, figure, heading, megabytes, milliseconds, row};

type Measure = fn(&Bench<'_>, &World, usize) -> f64;

const CASES: &[(&str, usize, Measure)] = &[
    ("Start to a ready session, ms, among stored sessions", 1000, start),
    ("List the first page over ACP, ms, of sessions", 1000, list),
    ("`trt sessions list`, ms, of sessions", 1000, list_command),
    ("Load over ACP, ms, events", 10_000, load),
    ("Fork over ACP, ms, events", 10_000, fork),
    ("Export as HTML, ms, events", 10_000, export),
    ("A step with a short context, ms, after events", 10_000, late_step),
    ("Memory, MB, after turns", 1000, memory),
    ("Log size over content, for 4-byte deltas", 10_000, log_size),
    ("Hook dispatch, ns, through hooks", 5, dispatch),
];

pub(super) fn run(bench: &Bench<'_>) {
    let mut cases = CASES.iter().filter(|(name, ..)| bench.wants(name)).peekable();
    if cases.peek().is_some() {
        heading(&["Case", "Size", "At that size", "At ten times"]);
    }
    for &(name, size, measure) in cases {
        let [usual, large] = [size, size * 10].map(|size| figure(measure(bench, &World::new(bench.trt), size)));
        row(name, [size.to_string(), usual, large]);
    }
}

fn store_sessions(world: &World, count: usize) {
    let embedded = Embedded::boot(world);
    let sessions = embedded.sessions();
    (0..count).for_each(|_| embedded.block_on(sessions.store().create(&SessionInfo::new(&world.project))).unwrap());
}

/// Stores a session of this many events, all of them compacted away, and gives its id.
fn store_long_session(world: &World, events: usize) -> String {
    let embedded = Embedded::boot(world);
    let session = embedded.block_on(embedded.sessions().create(SessionInfo::new(&world.project))).unwrap();
    let turn = [
        Event::TurnStarted,
        Event::User { content: vec![Content::text("What does this function do?")] },
        Event::StepStarted { model: "openai_compat/mock-model".into() },
        Event::Text { text: "It adds two numbers. ".repeat(5) },
        Event::StepEnded { stop: Stop::EndTurn },
        Event::TurnEnded { stop: Stop::EndTurn, error: None },
    ];
    let keep_from = embedded.block_on(session.append(turn.into_iter().cycle().take(events / 6 * 6))).unwrap();
    embedded.block_on(session.log(Event::Compacted { summary: "Questions were answered.".into(), keep_from })).unwrap();
    session.id().to_string()
}

fn start(bench: &Bench<'_>, world: &World, sessions: usize) -> f64 {
    store_sessions(world, sessions);
    let mut editors = Vec::new();
    bench.median(|| {
        milliseconds(|| {
            editors.push(world.editor(&[], json!({})));
            editors[editors.len() - 1].new_session();
        })
    })
}

/// Times one request in a new process.
fn request(bench: &Bench<'_>, world: &World, method: &str, params: &Value) -> f64 {
    bench.median(|| {
        let editor = world.editor(&[], json!({}));
        milliseconds(|| drop(editor.call(method, params.clone()).unwrap()))
    })
}

fn command(bench: &Bench<'_>, world: &World, args: &[&str]) -> f64 {
    bench.median(|| milliseconds(|| assert!(world.run(args).status.success())))
}

fn list(bench: &Bench<'_>, world: &World, sessions: usize) -> f64 {
    store_sessions(world, sessions);
    request(bench, world, "session/list", &json!({"cwd": world.project}))
}

fn list_command(bench: &Bench<'_>, world: &World, sessions: usize) -> f64 {
    store_sessions(world, sessions);
    command(bench, world, &["sessions", "list"])
}

fn of_long_session(world: &World, events: usize) -> Value {
    json!({"sessionId": store_long_session(world, events), "cwd": world.project, "mcpServers": []})
}

fn load(bench: &Bench<'_>, world: &World, events: usize) -> f64 {
    request(bench, world, "session/load", &of_long_session(world, events))
}

fn fork(bench: &Bench<'_>, world: &World, events: usize) -> f64 {
    request(bench, world, "session/fork", &of_long_session(world, events))
}

fn export(bench: &Bench<'_>, world: &World, events: usize) -> f64 {
    command(bench, world, &["sessions", "export", &store_long_session(world, events), "--format", "html"])
}

fn late_step(bench: &Bench<'_>, world: &World, events: usize) -> f64 {
    let (session, editor) = (store_long_session(world, events), world.editor(&[], json!({})));
    editor.prompt(&session, "warm up").unwrap();
    bench.median(|| {
        (0..20).for_each(|n| _ = world.model.say(Reply::call("Glob", json!({"pattern": format!("*{n}")}))));
        milliseconds(|| drop(editor.prompt(&session, "go").unwrap())) / 21.0
    })
}

/// One session, which compacts whenever its window fills.
fn memory(_: &Bench<'_>, world: &World, turns: usize) -> f64 {
    world.model.otherwise(|request| {
        let usage = json!({"prompt_tokens": request.body.len() / 4, "completion_tokens": 500});
        let choice = json!({"index": 0, "delta": {"content": "some words".repeat(200)}, "finish_reason": "stop"});
        Reply::events([json!({"choices": [choice], "usage": usage})])
    });
    let editor = world.editor(&[], json!({}));
    let session = editor.new_session();
    for _ in 0..turns {
        assert_eq!(editor.prompt(&session, "go on").unwrap(), "end_turn");
        drop((editor.take_frames(), world.model.take_requests()));
    }
    megabytes(editor.pid())
}

/// The worst case: each delta is its own append, at a time of its own.
fn log_size(_: &Bench<'_>, world: &World, deltas: usize) -> f64 {
    let size_after = |deltas: usize| {
        let embedded = Embedded::boot(world);
        let (store, info) = (embedded.sessions().store().clone(), SessionInfo::new(&world.project));
        embedded.block_on(async {
            store.create(&info).await.unwrap();
            let mut writer = store.claim(&info.id).await.unwrap();
            let words = std::iter::repeat_n(Event::Text { text: "word".into() }, 500);
            let step = [Event::StepStarted { model: "m".into() }].into_iter().chain(words);
            let step = step.chain([Event::StepEnded { stop: Stop::EndTurn }]);
            for (seq, event) in (1..).zip(std::iter::repeat_n(step, deltas / 500).flatten()) {
                writer.append(&[Record { seq, at: info.created + 20 * seq, event }]).await.unwrap();
            }
        });
        drop(embedded);
        assert!(world.run(&["sessions", "prune", "--older-than", "3650d"]).status.success());
        let files = world.home.join(".terret").read_dir().unwrap().flatten();
        files
            .filter(|file| !file.path().ends_with("sessions.db-shm"))
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
    };
    let empty = size_after(0);
    (size_after(deltas) - empty) as f64 / (deltas * 4) as f64
}

struct Count(u32);

impl Operation for Count {
    type Output = u32;
}

struct AddOne;

#[async_trait]
impl Wrap<Count> for AddOne {
    async fn wrap(&self, Count(count): Count, next: Next<'_, Count>) -> u32 {
        next.run(Count(count + 1)).await
    }
}

fn dispatch(bench: &Bench<'_>, world: &World, hooks: usize) -> f64 {
    let embedded = Embedded::boot(world);
    let scope = embedded.terret.ctx().child();
    (0..hooks).for_each(|_| drop(embedded.terret.ctx().wrap(AddOne)));
    let a_million = || async {
        for _ in 0..1_000_000 {
            assert_eq!(scope.ctx().dispatch(Count(0), |Count(count)| async move { count }).await, hooks as u32);
        }
    };
    bench.median(|| milliseconds(|| embedded.block_on(a_million())))
}
