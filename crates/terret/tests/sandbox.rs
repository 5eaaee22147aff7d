//! The default profile's sandbox, through the real binary.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::process::Command;

use serde_json::json;
use terret_testkit::{Reply, World, wait_for};

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_trt"))
}

#[test]
fn an_agent_tests_and_commits_cargo_and_python_projects() {
    let world = world();
    world.write(world.home.join(".gitconfig"), "[user]\nname = Ada\nemail = ada@example.com\n");
    // Building Terret has put this crate in the user's cache, which is all that the sandbox has to build from.
    world.write("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2024\"\n[dependencies]\nitoa = \"1\"\n");
    world.write("src/lib.rs", "#[test]\nfn formats() { assert_eq!(itoa::Buffer::new().format(4), \"4\") }\n");
    world.write("test_a.py", "import unittest\nclass A(unittest.TestCase):\n  def test(self): self.assertTrue(4)\n");
    world.write(".gitignore", "target\n.venv\n__pycache__\n");
    world.write(".env", "PASSWORD=private\n");
    let git = |args: &[&str]| Command::new("git").args(args).current_dir(&world.project).output().unwrap().stdout;
    git(&["init"]);
    let steps = [
        ("cargo test --offline --lib", "1 passed"),
        ("python3 -m venv --without-pip .venv && .venv/bin/python -m unittest", "Ran 1 test"),
        ("git add -A && git commit -m work", "5 files changed"),
    ];
    for (command, _) in steps {
        world.model.say(Reply::call("Bash", json!({"command": command})));
    }
    world.model.say(Reply::text(["Done."]));

    let mut trt = world.command(&["run", "go"]);
    let toolchain = std::env::vars().filter(|(name, _)| name == "CARGO_HOME" || name.starts_with("RUSTUP_"));
    assert!(trt.envs(toolchain).output().unwrap().status.success());
    let results = world.model.last().results();
    assert!(results.len() == 3 && results.iter().zip(steps).all(|(said, step)| said.contains(step.1)), "{results:#?}");
    assert_eq!(git(&["log", "--format=%an: %s"]), b"Ada: work\n");
}

#[test]
fn nothing_outlives_a_killed_terret() {
    for plugin in ["Terret::Sandbox::Native", "Terret::Exec::SandboxNone"] {
        let (world, seconds) = (world(), format!("300.{}", std::process::id()));
        world.patch(&[&format!("{{id: sandbox, plugin: '{plugin}', config: {{}}}}")]);
        world
            .model
            .say(Reply::call("Bash", json!({"command": format!("(setsid sleep {seconds} &); sleep {seconds}")})));
        let sleepers = || {
            let processes = std::fs::read_dir("/proc").unwrap().flatten();
            let lines = processes.flat_map(|process| std::fs::read(process.path().join("cmdline")));
            lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count()
        };
        let editor = world.editor(&[], json!({}));
        editor.permit("allow_once");
        let _turn = editor.begin_prompt(&editor.new_session(), "go");
        wait_for("the commands", || sleepers() == 2);
        editor.kill();
        wait_for("their end", || sleepers() == 0);
    }
}
