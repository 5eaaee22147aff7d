//! `trt` beside another ACP agent, on the same scripted model.

use std::process::Command;

use serde_json::json;
use terret_testkit::{Editor, Reply, World};

use super::{Bench, figure, heading, milliseconds, percentile, row};

const DELTAS: usize = 10_000;
const STEPS: usize = 20;

pub(super) fn run(bench: &Bench<'_>) {
    if !bench.wants("peer") {
        return;
    }
    heading(&["Agent", "Start to a ready session, ms", "Streaming, µs a delta", "A shell step, ms"]);
    // Both go through a shell, so that neither gets a head start.
    let peer = bench.args.peer.as_deref().map(|line| ("peer", line, bench.args.peer_shell.as_str()));
    for (name, line, shell) in [("trt", "exec \"$0\" acp", "Bash")].into_iter().chain(peer) {
        let world = World::new(bench.trt);
        let round = |_| {
            let mut command = Command::new("sh");
            command.args(["-c", line]).arg(bench.trt).current_dir(&world.project).env_clear().envs(&world.env);
            command.env("MODEL_URL", world.model.url()).env("MODEL_KEY", World::KEY);
            measure(&world, command, shell)
        };
        // The first round makes the agent's home, and does not count.
        let rounds: Vec<_> = (0..=bench.args.rounds.max(1)).map(round).collect();
        row(name, (0..3).map(|column| figure(percentile(rounds[1..].iter().map(|round| round[column]).collect(), 50))));
    }
}

fn measure(world: &World, command: Command, shell: &str) -> [f64; 3] {
    let began = std::time::Instant::now();
    let editor = Editor::spawn(command);
    editor.initialize(json!({}));
    let session = editor.new_session();
    let start = began.elapsed().as_secs_f64() * 1000.0;

    editor.permit("allow");
    (0..STEPS).for_each(|n| _ = world.model.say(Reply::call(shell, json!({"command": format!("expr {n} + 1001")}))));
    editor.prompt(&session, "go").unwrap();
    let requests = world.model.take_requests();
    assert!(requests[STEPS].results()[STEPS - 1].contains(&(STEPS + 1000).to_string()), "the commands did not run");
    let step =
        percentile(requests.windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f64() * 1000.0).collect(), 50);

    editor.take_frames();
    world.model.say(Reply::text(["word "; DELTAS]));
    let stream = milliseconds(|| drop(editor.prompt(&session, "go").unwrap()));
    assert_eq!(editor.said().matches("word").count(), DELTAS, "text was lost");
    world.model.take_requests();
    [start, stream * 1000.0 / DELTAS as f64, step]
}
