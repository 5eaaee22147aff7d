use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;
use terret_testkit::{Editor, Reply, World, wait_for};

/// An MCP server that dies whenever it is called.
const DYING_SERVER: &str = r#"
while read -r line; do
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"die","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) exit 1 ;;
    *) continue ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
done"#;

/// What the model does is written in the prompt, so a cancel leaves no script half spent.
fn misbehave(request: &terret_testkit::Request) -> Reply {
    let messages = request.messages();
    let last = messages.last().unwrap();
    match last["content"].to_string() {
        _ if last["role"] == "tool" => Reply::text(["done"]),
        said if said.contains("<sleep>") => Reply::call("Bash", json!({"command": "sleep 600 & sleep 600"})),
        said if said.contains("<flood>") => Reply::call("Bash", json!({"command": "yes | head -c 3000000"})),
        said if said.contains("<job>") => Reply::call("job_start", json!({"command": "sleep 600"})),
        said if said.contains("<terminal>") => Reply::call("terminal_open", json!({"name": "t", "argv": ["bash"]})),
        said if said.contains("<task>") => Reply::call("Task", json!({"description": "wait", "prompt": "<sleep>"})),
        said if said.contains("<mcp>") => Reply::call("mcp__s__die", json!({})),
        said if said.contains("<slow>") => Reply::text(["slow "; 5000]).paced(Duration::from_millis(2)),
        said if said.contains("<cut>") => Reply::events([json!({"choices": [{"delta": {"content": "half"}}]})]).cut(),
        said if said.contains("<garbage>") => Reply::raw([&b"data: {\xff\n\n"[..]]),
        _ => Reply::error(503, "busy"),
    }
}

/// One session's life: a few turns that go wrong, most of them cancelled at a random moment.
fn one_session(world: &World, editor: &Editor, random: &mut fastrand::Rng) {
    const PROMPTS: [&str; 10] = ["sleep", "flood", "job", "terminal", "task", "mcp", "slow", "cut", "garbage", "busy"];
    let session = editor.new_session();
    for _ in 0..5 {
        let turn = editor.begin_prompt(&session, &format!("<{}>", PROMPTS[random.usize(..PROMPTS.len())]));
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
        editor.cancel(&session);
        assert!(turn.wait().err().is_none_or(|error| error.code != 0), "{}", editor.stderr());
    }
    editor.call("session/close", json!({"sessionId": session})).unwrap();
    drop((editor.take_frames(), world.model.take_requests()));
}

fn descendants(pid: u32) -> usize {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = tasks.filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok()).collect();
    lists.split_whitespace().map(|child| 1 + descendants(child.parse().unwrap())).sum()
}

fn descriptors(pid: u32) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

fn heap_megabytes(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    kilobytes.unwrap().parse::<usize>().unwrap() / 1024
}

/// Runs for `TERRET_SOAK_SECONDS`, or 20, and then waits for everything to be as it was after the first sessions.
/// `all_gone` is given the number of processes under Terret.
fn soak(world: &World, sandbox: serde_json::Value, all_gone: impl Fn(usize) -> bool) {
    let mcp = json!({"id": "mcp", "config": {"servers": {"s": {"command": "sh", "args": ["-c", DYING_SERVER]}}}});
    world.patch(&[&mcp.to_string(), &sandbox.to_string()]);
    world.model.otherwise(misbehave);
    let (editor, mut random) = (world.editor(&[], json!({})), fastrand::Rng::with_seed(7));
    editor.permit("allow_once");
    (0..6).for_each(|_| one_session(world, &editor, &mut random));
    let pid = editor.pid();
    let before = (descriptors(pid), heap_megabytes(pid));

    let seconds = std::env::var("TERRET_SOAK_SECONDS").map_or(20, |seconds| seconds.parse().unwrap());
    let (began, mut sessions) = (Instant::now(), 0);
    while began.elapsed().as_secs() < seconds {
        one_session(world, &editor, &mut random);
        sessions += 1;
    }
    wait_for("every process to end", || all_gone(descendants(pid)));
    // The pool keeps a few connections to the model, however many requests there were.
    wait_for("the descriptors to close", || descriptors(pid) <= before.0 + 4);
    let after = (descriptors(pid), heap_megabytes(pid));
    println!("{sessions} sessions; descriptors and heap MB: {before:?} before, {after:?} after");
    assert!(after.1 <= before.1 + 8 && !editor.stderr().contains("panicked") && editor.close().success());
}

#[test]
#[ignore = "takes half a minute"]
fn nothing_leaks_in_the_native_sandbox() {
    let only_the_launcher = |processes| processes == 1;
    soak(&World::new(env!("CARGO_BIN_EXE_trt")), json!({"id": "sandbox", "disabled": false}), only_the_launcher);
}

#[test]
#[ignore = "needs a Docker engine: .ci/setup/docker"]
fn nothing_leaks_in_docker() {
    let (world, image) = (World::new(env!("CARGO_BIN_EXE_trt")), std::env::var("TERRET_TEST_IMAGE").unwrap());
    let ours = format!("volume={}", world.project.display());
    let no_container = |processes| {
        let listing = Command::new("docker").args(["ps", "--all", "--quiet", "--filter", &ours]).output().unwrap();
        processes == 0 && listing.status.success() && listing.stdout.is_empty()
    };
    soak(
        &world,
        json!({"id": "sandbox", "plugin": "Terret::Sandbox::Docker", "config": {"image": image}}),
        no_container,
    );
}
