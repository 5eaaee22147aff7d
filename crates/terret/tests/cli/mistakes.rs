//! A mistake names the file, the row and the remedy, and exits 2.

use std::fmt::Write;

use terret_testkit::World;

use crate::{at_home, exits, world};

const PATCHES: &[&str] = &[
    "rows: [{id: broken",
    "rows:\n\t- id: loop",
    "- id: loop",
    "row: []",
    "rows: [loop]",
    "rows: [{disabled: true}]",
    "rows: [{id: loop, confg: {}}]",
    "rows: [{id: sandbx, disabled: true}]",
    "rows: [{id: loop, after: stoer}]",
    "rows: [{id: loop, after: loop}]",
    "rows: [{id: loop, before: store, after: store}]",
    "rows: [{id: loop, disabled: no}]",
    "rows: [{id: loop, plugin: 'Terret::Lop'}]",
    "rows: [{id: loop, config: [1]}]",
    "rows: [{id: loop, config: {max_step: 3}}]",
    "rows: [{id: loop, config: {max_steps: many}}]",
    "rows: [{id: loop, config: {max_steps: !env UNSET}}]",
    "rows: [{id: loop, config: {max_steps: !evn STEPS}}]",
    "rows: [{id: loop, config: {max_steps: !setting workspce}}]",
    "rows: [{id: loop, config: {max_steps: !setting a}}]\nsettings: {a: !setting b, b: !setting a}",
    "rows: [{id: fs, disabled: true}]",
    "rows: [{id: again, plugin: 'Terret::Loop', after: loop}]",
    "rows: [{id: sandbox, plugin: 'Terret::Std::Todo'}]",
    "rows: []\nrows: []",
    "settings: {modle: {main: a/b}}",
    "settings: {model: {mian: a/b}}",
];

const PROFILES: &[&str] = &[
    "bundle: [terret]",
    "bundles: terret",
    "bundles: [teret]",
    "bundles: [terret, terret]",
    "plugins: [terret/apc]",
    "rows: []",
];

fn complaint(world: &World, args: &[&str]) -> String {
    let ended = exits(2, world, args);
    assert_eq!(ended.stdout, "");
    ended.stderr.replace(world.home.to_str().unwrap(), "~")
}

#[test]
fn each_mistake_in_a_file_is_explained() {
    let mut transcript = String::new();
    for (file, mistakes) in [("patch.yml", PATCHES), ("profiles/default/profile.yml", PROFILES)] {
        let world = world();
        for mistake in mistakes {
            at_home(&world, file, mistake);
            let said = complaint(&world, &["doctor"]);
            assert_eq!(complaint(&world, &["acp"]), said);
            writeln!(transcript, "{mistake}\n{said}").unwrap();
        }
    }
    insta::assert_snapshot!(transcript);
}

#[test]
fn a_plugin_that_is_not_linked_shows_the_use_line() {
    let world = world();
    world.patch(&["{id: words, plugin: 'WordCount::Tool', after: loop}"]);
    assert!(complaint(&world, &["dump-config"]).contains("`use word_count as _;`"));
}

#[test]
fn a_file_that_cannot_be_read_is_never_taken_for_a_missing_one() {
    let world = world();
    let patch = at_home(&world, "patch.yml", b"\xff\xfer\0o\0w\0s\0:\0");
    assert!(complaint(&world, &["doctor"]).contains("save it as UTF-8"));
    at_home(&world, "patch.yml", "#".repeat(2 << 20));
    assert!(complaint(&world, &["doctor"]).contains("which is the limit"));
    at_home(&world, "patch.yml", "[".repeat(1 << 19));
    assert!(complaint(&world, &["doctor"]).contains("nested too deeply"));
    std::fs::rename(&patch, patch.with_extension("yaml")).unwrap();
    assert!(complaint(&world, &["doctor"]).contains("patch.yaml: Terret reads only files that end in .yml"));
    std::os::unix::fs::symlink("gone", &patch).unwrap();
    assert!(complaint(&world, &["doctor"]).contains("patch.yml: it cannot be read"));
}

#[test]
fn each_mistake_in_a_flag_is_explained() {
    let world = world();
    for (args, cause) in [
        (&["doctor", "--profile", "hedless"][..], "did you mean `headless`?"),
        (&["doctor", "--profile", "../zed"], "is not a profile's name"),
        (&["doctor", "--patch", "gone.yml"], "gone.yml: it cannot be read"),
        (&["doctor", "--workspace", "gone"], "--workspace"),
        (&["run", "--profile", "demo", "--workspace", "."], "it would have no effect"),
        (&["run"], "there is no task"),
        (&["run", "--resume", "gone", "go"], "no such session"),
        (&["run", "--mode", "reckless", "go"], "read-only"),
        (&["run", "--continue", "go"], "no session to continue"),
        (&["acp", "--profile", "headless"], "plugin: Terret::ACP::Service"),
    ] {
        let said = complaint(&world, args);
        assert!(said.contains(cause), "trt {args:?}: {said}");
    }
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_small_file_whose_aliases_make_it_huge_is_refused() {
    let world = world();
    for anchored in [format!("[{}]", "x, !env X, ".repeat(5000)), "x".repeat(100_000)] {
        at_home(&world, "patch.yml", format!("settings:\n  a: &a {anchored}\n  b: [{}]", "*a,".repeat(30_000)));
        assert!(exits(2, &world, &["dump-config"]).stderr.contains("its aliases"));
    }
}

#[test]
fn variables_do_not_hide_a_malformed_model_setting() {
    let world = world();
    at_home(&world, "patch.yml", "settings:\n  model:\n    titler:other");
    assert!(exits(2, &world, &["doctor"]).stderr.contains("patch.yml"));
}
