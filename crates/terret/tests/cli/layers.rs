//! What the layers of a profile come to.

use serde_json::json;
use terret::Options;
use terret::core::kernel::Host;
use terret::core::seam::Workspace;
use terret_testkit::Reply;

use crate::{Dump, at_home, exits, world, yaml};

const PROFILE: &str = "bundles: [terret]\nplugins: [terret/acp]\nsettings:\n  workspace: [.]\n";
const PATCH: &str = "rows:\n  - id: acp\n    plugin: Terret::ACP::Service\n    config: {}\n    after: loop\n";

#[test]
fn the_shipped_profiles_are_what_they_say() {
    let world = world();
    let [default, zed, headless] = ["default", "zed", "headless"].map(|name| Dump::of(&world, &["--profile", name]));
    for base in [&zed, &headless] {
        assert_eq!(base.row("sandbox")["plugin"], "Terret::Sandbox::Docker");
        assert_eq!(base.row("sandbox")["config"]["network"], "none");
        assert_eq!(base.row("approvals")["disabled"], true);
        assert_eq!(base.0["settings"]["workspace"], yaml("[]"));
    }
    assert!(zed.ids().contains(&"acp") && !headless.ids().contains(&"acp"));

    assert_eq!(default, Dump::of(&world, &[]));
    assert_eq!(default.row("sandbox")["plugin"], "Terret::Sandbox::Native");
    assert_eq!(*default.row("approvals"), yaml("{id: approvals, plugin: 'Terret::Approvals', config: {mode: auto}}"));
    let mut roster = headless.row("allow_list")["config"]["patterns"].as_sequence().unwrap().clone();
    roster.push("mcp__*".into());
    assert_eq!(default.row("allow_list")["config"]["patterns"].as_sequence(), Some(&roster));
}

#[test]
fn each_layer_wins_over_the_one_before() {
    let mut world = world();
    world.env.retain(|name, _| !name.starts_with("TERRET_"));
    let setting = |main: &str| format!("settings: {{model: {{main: {main}}}}}\n");
    let main = |world: &_, flags: &[&str]| Dump::of(world, flags).row("models")["config"]["model"].clone();

    at_home(&world, "profiles/default/profile.yml", "settings: {model: {main: ollama/profile, titler: ollama/small}}");
    assert_eq!(main(&world, &[])["main"], "ollama/profile");
    at_home(&world, "profiles/default/patch.yml", setting("ollama/own"));
    assert_eq!(main(&world, &[])["main"], "ollama/own");
    at_home(&world, "patch.yml", setting("ollama/home"));
    assert_eq!(main(&world, &[])["main"], "ollama/home");
    world.env.insert("TERRET_MODEL".into(), "org/variable".into());
    assert_eq!(main(&world, &[])["main"], "ollama/org/variable");
    world.write("flag.yml", setting("vllm/file"));
    assert_eq!(main(&world, &["--patch", "flag.yml"])["main"], "vllm/file");
    assert_eq!(
        main(&world, &["--model", "flag", "--patch", "flag.yml"]),
        yaml("{main: vllm/flag, titler: ollama/small}")
    );
}

#[test]
fn a_patch_replaces_disables_inserts_and_moves() {
    let world = world();
    let patch = world.patch(&[
        "{id: sandbox, config: {image: other}}",
        "{id: titles, disabled: true}",
        "{id: acp, plugin: 'Terret::ACP::Service', before: store}",
        "{id: loop, after: acp}",
    ]);
    let dump = Dump::of(&world, &["--profile", "headless"]);
    assert_eq!(dump.row("sandbox")["config"], yaml("{image: other}"));
    assert_eq!(dump.row("titles")["disabled"], true);
    assert_eq!(dump.ids()[..3], ["acp", "loop", "store"]);

    let text = exits(0, &world, &["dump-config", "--profile", "headless"]).stdout;
    assert!(text.contains(&format!("# bundle terret; config from {}\n  - id: sandbox", patch.display())), "{text}");
}

#[test]
fn a_patch_alone_goes_on_top_of_the_shipped_profile_and_a_profile_replaces_it() {
    let world = world();
    at_home(&world, "profiles/default/patch.yml", "rows: [{id: loop, config: {max_steps: 7}}]");
    let dump = Dump::of(&world, &[]);
    assert!(dump.ids().contains(&"acp") && dump.row("loop")["config"]["max_steps"] == 7);

    at_home(&world, "profiles/default/profile.yml", "# nothing yet\n");
    assert!(!Dump::of(&world, &[]).ids().contains(&"acp"));
}

#[test]
fn tags_take_the_last_word_and_a_variable_can_be_a_number() {
    let mut world = world();
    world.env.extend([("STEPS".into(), "1".into()), ("QUIET".into(), "true".into())]);
    let rows = "[{id: loop, config: {max_steps: !setting limits.steps}}, {id: titles, disabled: !env QUIET}]";
    at_home(&world, "patch.yml", format!("settings: {{limits: {{steps: 9}}}}\nrows: {rows}"));
    world.write("later.yml", "settings: {limits: {steps: !env STEPS}}");
    assert_eq!(Dump::of(&world, &[]).row("titles")["disabled"], true);

    world.model.say(Reply::call("Glob", json!({ "pattern": "*" })));
    assert!(exits(1, &world, &["run", "--patch", "later.yml", "go"]).stderr.contains("step limit"));
}

#[test]
fn files_as_people_save_them_give_the_same_rows() {
    let world = world();
    let dump = |save: &dyn Fn(&str) -> String| {
        at_home(&world, "profiles/own/profile.yml", save(PROFILE));
        at_home(&world, "profiles/own/patch.yml", save(PATCH));
        Dump::of(&world, &["--profile", "own"])
    };
    let clean = dump(&str::to_owned);
    assert_eq!(dump(&|text| text.replace('\n', "\r\n")), clean);
    assert_eq!(dump(&|text| format!("\u{feff}{text}")), clean);
    assert_eq!(dump(&|text| format!("---\n# a comment\n{}", text.trim_end())), clean);
    for nothing in ["", "\u{feff}", "# a comment\n", "rows:\nsettings:\n  model:\n"] {
        at_home(&world, "patch.yml", nothing);
        assert_eq!(dump(&str::to_owned), clean, "{nothing:?}");
    }
}

#[cfg(feature = "fortune")]
#[test]
fn a_bundle_adds_a_tool_that_is_denied_until_it_is_permitted() {
    let world = world();
    at_home(&world, "profiles/headless/profile.yml", "bundles:\n  - terret\n  - terret-fortune\n");
    exits(0, &world, &["run", "--profile", "headless", "go"]);
    assert!(!world.model.last().tool_names().contains(&"fortune".into()));

    at_home(&world, "profiles/headless/patch.yml", "rows: [{id: allow_list, config: {patterns: [Read, fortune]}}]");
    exits(0, &world, &["run", "--profile", "headless", "go"]);
    assert_eq!(world.model.last().tool_names(), ["Read", "fortune"]);
}

#[tokio::test]
async fn a_program_boots_the_same_profile() {
    let world = world();
    let options = Options::profile("headless").host(Host::new(world.project.clone(), &world.env));
    let runtime = terret::boot(options.clone().workspace("../outside")).await.unwrap();
    assert_eq!(runtime.ctx().get::<Workspace>().unwrap().roots(), [world.outside.as_path()]);
    runtime.shutdown().await;

    let error = terret::boot(options.patch("rows: [{id: loop, after: nowhere}]")).await.err().unwrap();
    assert!(error.to_string().contains("row `loop`: there is no row `nowhere`"), "{error}");
}
