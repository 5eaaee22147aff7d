//! Features that are used in a turn, each timed through every interface.

use std::path::Path;

use serde_json::{Value, json};
use terret_testkit::{Reply, World};

use super::interface::{Driver, INTERFACES, Open};
use super::{Bench, figure, heading, milliseconds, row};

struct Case {
    name: &'static str,
    /// The usual size.
    size: usize,
    /// Prepares the files and the profile, or says that the case cannot run here.
    set_up: fn(&Bench<'_>, &mut World, usize) -> bool,
    /// Does the work once, and gives its time.
    round: fn(&World, &mut Driver<'_>, usize) -> f64,
}

const CASES: &[Case] = &[
    Case { name: "Stream, deltas", size: 10_000, set_up: nothing, round: stream },
    Case { name: "Shell, steps", size: 20, set_up: nothing, round: shell },
    Case { name: "Shell in Docker, steps", size: 5, set_up: docker, round: shell },
    Case { name: "Read, steps", size: 20, set_up: |_, world, _| small_file(world), round: read },
    Case { name: "MCP, calls", size: 20, set_up: mcp, round: mcp_calls },
    Case { name: "Edit, MB", size: 5, set_up: large_file, round: edit },
    Case { name: "Redact command output, MB", size: 20, set_up: nothing, round: large_output },
    Case { name: "Glob, files", size: 5000, set_up: tree, round: glob },
    Case { name: "Grep, files", size: 5000, set_up: tree, round: grep },
    Case { name: "Glob, a real tree", size: 0, set_up: real_tree, round: glob },
    Case { name: "Grep, a real tree", size: 0, set_up: real_tree, round: grep },
    Case { name: "Undo: a turn that writes, files", size: 5000, set_up: tree, round: write },
    Case { name: "Undo: `/undo`, files", size: 5000, set_up: tree, round: undo },
    Case { name: "Compaction, KB", size: 30, set_up: nothing, round: compact },
];

pub(super) fn run(bench: &Bench<'_>) {
    let mut cases = CASES.iter().filter(|case| bench.wants(case.name)).peekable();
    if cases.peek().is_some() {
        heading(&[&["A whole turn, in ms", "Size"][..], &INTERFACES.map(|(name, _)| name)].concat());
    }
    for case in cases {
        for size in [case.size, case.size * 10].into_iter().take(if case.size == 0 { 1 } else { 2 }) {
            let mut world = World::new(bench.trt);
            if !(case.set_up)(bench, &mut world, size) {
                continue;
            }
            let time = |(_, open): (_, Open)| {
                // Every round has a new session, which one small turn has warmed.
                figure(bench.median(|| {
                    let mut turn = open(&world);
                    shell(&world, &mut turn, 1);
                    (case.round)(&world, &mut turn, size)
                }))
            };
            row(
                case.name,
                [if size == 0 { String::new() } else { size.to_string() }].into_iter().chain(INTERFACES.map(time)),
            );
        }
    }
}

/// Times a turn of one call a step, and checks that the last result holds `expected`.
fn steps(world: &World, turn: &mut Driver<'_>, tool: &str, calls: impl Iterator<Item = Value>, expected: &str) -> f64 {
    calls.for_each(|arguments| _ = world.model.say(Reply::call(tool, arguments)));
    let time = milliseconds(|| turn("go"));
    let result = world.model.take_requests().pop().unwrap().results().pop().unwrap();
    assert!(result.contains(expected), "{tool} gave: {result}");
    time
}

fn nothing(_: &Bench<'_>, _: &mut World, _: usize) -> bool {
    true
}

fn stream(world: &World, turn: &mut Driver<'_>, deltas: usize) -> f64 {
    world.model.say(Reply::text(["the ", "row ", "é ", "log "].iter().cycle().take(deltas)));
    milliseconds(|| turn("go"))
}

fn shell(world: &World, turn: &mut Driver<'_>, count: usize) -> f64 {
    let sums = (0..count).map(|n| json!({"command": format!("expr {n} + 1001")}));
    steps(world, turn, "Bash", sums, &(count + 1000).to_string())
}

fn docker(bench: &Bench<'_>, world: &mut World, _: usize) -> bool {
    let row = |image| json!({"id": "sandbox", "plugin": "Terret::Sandbox::Docker", "config": {"image": image}});
    bench.args.image.as_ref().map(|image| world.patch(&[&row(image).to_string()])).is_some()
}

fn small_file(world: &World) -> bool {
    world.write("notes", "a line of a small file\n".repeat(250)).exists()
}

fn read(world: &World, turn: &mut Driver<'_>, count: usize) -> f64 {
    steps(
        world,
        turn,
        "Read",
        (1..=count).map(|n| json!({"file_path": "notes", "offset": n, "limit": 20})),
        "small file",
    )
}

fn mcp(_: &Bench<'_>, world: &mut World, _: usize) -> bool {
    let server = json!({"command": std::env::current_exe().unwrap(), "args": ["mcp-server"]});
    world.patch(&[&json!({"id": "mcp", "config": {"servers": {"bench": server}}}).to_string()]).exists()
}

fn mcp_calls(world: &World, turn: &mut Driver<'_>, count: usize) -> f64 {
    steps(world, turn, "mcp__bench__ping", (0..count).map(|n| json!({"n": n})), "pong")
}

fn large_file(_: &Bench<'_>, world: &mut World, megabytes: usize) -> bool {
    world.write("large", "a line of filler, 32 bytes long\n".repeat(megabytes << 15) + "count: 0\n").exists()
}

fn edit(world: &World, turn: &mut Driver<'_>, _: usize) -> f64 {
    let size = || world.project.join("large").metadata().unwrap().len();
    let (before, change) = (size(), json!({"file_path": "large", "old_string": "count: ", "new_string": "count: 1"}));
    let time = steps(world, turn, "Edit", [change].into_iter(), "");
    assert_eq!(size(), before + 1);
    time
}

fn large_output(world: &World, turn: &mut Driver<'_>, megabytes: usize) -> f64 {
    let command =
        format!("yes \"a log line with sk-$(printf 'a1B2%.0s' 1 2 3 4 5 6 7 8) in it\" | head -c {megabytes}000000");
    steps(world, turn, "Bash", [json!({"command": command})].into_iter(), "[REDACTED]")
}

fn tree(_: &Bench<'_>, world: &mut World, files: usize) -> bool {
    let filler = "let value = compute(first, second);\n".repeat(100);
    (0..files).all(|n| world.write(format!("d{}/f{n}.rs", n / 100), format!("{filler}fn f{n}() {{}}\n")).exists())
}

/// The tree is only searched, and undo would copy it.
fn real_tree(bench: &Bench<'_>, world: &mut World, _: usize) -> bool {
    let Some(tree) = bench.args.tree.as_deref().map(Path::canonicalize) else { return false };
    world.project = tree.unwrap();
    world.patch(&["{id: undo, disabled: true}"]).exists()
}

fn glob(world: &World, turn: &mut Driver<'_>, _: usize) -> f64 {
    steps(world, turn, "Glob", [json!({"pattern": "**/*7.rs"})].into_iter(), "7.rs")
}

fn grep(world: &World, turn: &mut Driver<'_>, _: usize) -> f64 {
    steps(world, turn, "Grep", [json!({"pattern": r"fn (f77|poll_write_ready)\("})].into_iter(), ".rs")
}

fn write(world: &World, turn: &mut Driver<'_>, _: usize) -> f64 {
    steps(world, turn, "Bash", [json!({"command": "echo more | tee -a d0/f0.rs"})].into_iter(), "more")
}

fn undo(world: &World, turn: &mut Driver<'_>, files: usize) -> f64 {
    let content = || std::fs::read(world.project.join("d0/f0.rs")).unwrap();
    let before = content();
    write(world, turn, files);
    let time = milliseconds(|| turn("/undo"));
    assert_eq!(content(), before);
    time
}

fn compact(world: &World, turn: &mut Driver<'_>, kilobytes: usize) -> f64 {
    world
        .model
        .aside(|_| Reply::text(["SUMMARY: the user asked for long answers and got them. Nothing is left. ".repeat(5)]));
    for _ in 0..10 {
        world.model.say(Reply::text(["some words".repeat(kilobytes * 10)]));
        turn("go on");
    }
    let time = milliseconds(|| turn("/compact"));
    turn("go on");
    assert!(world.model.take_requests().pop().unwrap().body.contains("SUMMARY"));
    time
}
