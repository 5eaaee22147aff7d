//! The commands that set things up, or describe them.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use terret_testkit::Editor;

use crate::{Dump, at_home, exits, world};

#[test]
fn init_prints_settings_that_start_the_agent() {
    for editor in ["zed", "jetbrains"] {
        let world = world();
        let settings: Value = serde_json::from_str(&exits(0, &world, &["init", editor]).stdout).unwrap();
        let server = &settings["agent_servers"]["terret"];
        let mut command = Command::new(server["command"].as_str().unwrap());
        command.args(server["args"].as_array().unwrap().iter().filter_map(Value::as_str));
        command.env_clear().envs(&world.env).current_dir(&world.project);
        let agent = Editor::spawn(command);
        agent.initialize(json!({}));
        assert_eq!(agent.prompt(&agent.new_session(), "go").unwrap(), "end_turn");
    }
}

#[test]
fn init_grants_the_folder_as_text_and_overwrites_nothing() {
    let world = world();
    let odd = world.outside.join("a: [b], #c \"d\"");
    fs::create_dir(&odd).unwrap();
    assert!(
        exits(0, &world, &["init", "neovim", "--workspace", odd.to_str().unwrap()]).stdout.contains("acp_providers")
    );
    assert_eq!(Dump::of(&world, &["--profile", "neovim"]).0["settings"]["workspace"][0].as_str(), odd.to_str());

    let own = at_home(&world, "profiles/neovim/profile.yml", "# mine\n");
    assert!(exits(0, &world, &["init", "neovim"]).stderr.contains("already exists"));
    assert_eq!(fs::read_to_string(own).unwrap(), "# mine\n");

    exits(0, &world, &["init", "zed", "--workspace", world.home.to_str().unwrap()]);
    assert_eq!(Dump::of(&world, &["--profile", "zed"]).0["settings"]["workspace"], crate::yaml("[]"));
}

#[test]
fn doctor_passes_a_valid_profile_with_no_key_and_no_docker_and_boots_nothing() {
    let mut world = world();
    world.env.retain(|name, _| !name.starts_with("TERRET_"));
    world.env.insert("DOCKER_HOST".into(), format!("unix://{}/none.sock", world.outside.display()));
    let report = exits(0, &world, &["doctor", "--profile", "zed"]).stdout;
    for finding in ["no  sandbox: ", "no  models: ", "Terret::Sandbox::Native: "] {
        assert!(report.contains(finding), "{finding}: {report}");
    }
    assert!(!world.home.join(".terret/sessions.db").exists());
}

#[test]
fn the_binary_describes_itself() {
    let world = world();
    assert!(exits(0, &world, &["plugins"]).stdout.contains("Terret::Loop "));
    assert!(exits(0, &world, &["completions", "bash"]).stdout.contains("dump-config"));
    let page = exits(0, &world, &["man"]).stdout;
    assert!(page.contains(".SH \"TRT RUN\"") && page.contains("\\-\\-resume"), "{page}");
}

#[test]
fn new_refuses_what_could_not_build_and_overwrites_nothing() {
    let world = world();
    world.write("taken/notes.txt", "mine");
    for args in [&["new", "taken"][..], &["new", "9lives"], &["new", "match"], &["new", "fine", "--from", "."]] {
        exits(2, &world, args);
    }
    assert_eq!(world.project.read_dir().unwrap().count(), 1);

    exits(0, &world, &["new", "word-count", "--from", "git@example.com:me/terret.git"]);
    let manifest = fs::read_to_string(world.project.join("word-count/Cargo.toml")).unwrap();
    assert!(manifest.contains(r#"terret-core = { git = "ssh://git@example.com/me/terret.git" }"#), "{manifest}");
}

#[test]
#[ignore = "builds Terret a second time"]
fn what_new_writes_builds_and_passes_as_it_is() {
    let world = world();
    exits(0, &world, &["new", "word-count"]);
    let (folder, target) = (world.project.join("word-count"), concat!(env!("CARGO_TARGET_TMPDIR"), "/new"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.arg("test").current_dir(&folder).env("CARGO_TARGET_DIR", target).env("CARGO_PROFILE_DEV_DEBUG", "false");
    assert!(cargo.status().unwrap().success());

    let mut trt = Command::new(format!("{target}/debug/trt"));
    trt.args(["run", "--patch", "config/try.yml", "go"]).current_dir(&folder).env_clear().envs(&world.env);
    assert!(trt.status().unwrap().success());
    assert!(world.model.last().tool_names().contains(&"word_count".into()));
}
