//! Dependencies point one way: `terret`, then the plugin crates, then `terret-core`, then its kernel.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::{files_in, read, root};

/// Each published crate, with what it depends on outside its tests.
fn graph() -> BTreeMap<String, Vec<String>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version", "1"]).current_dir(root());
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let name = |item: &Value| item["name"].as_str().unwrap().to_owned();
    let dependencies = |package: &Value| {
        package["dependencies"].as_array().unwrap().iter().filter(|needed| needed["kind"] != "dev").map(name).collect()
    };
    let published = metadata["packages"].as_array().unwrap().iter().filter(|package| package["publish"].is_null());
    published.map(|package| (name(package), dependencies(package))).collect()
}

#[test]
fn a_plugin_crate_depends_on_core_and_on_no_other() {
    let graph = graph();
    for (name, dependencies) in &graph {
        let ours: Vec<_> = dependencies.iter().filter(|needed| needed.starts_with("terret")).collect();
        match name.as_str() {
            "terret" => assert_eq!(ours, graph.keys().filter(|other| *other != name).collect::<Vec<_>>()),
            "terret-core" => assert!(ours.is_empty(), "{ours:?}"),
            _ => assert_eq!(ours, ["terret-core"], "{name}"),
        }
    }
}

#[test]
fn core_knows_no_http_sql_yaml_or_docker() {
    for needed in &graph()["terret-core"] {
        let heavy = ["http", "reqwest", "hyper", "axum", "sql", "postgres", "yaml", "bollard"];
        assert!(!heavy.iter().any(|word| needed.contains(word)), "every tool's author would compile {needed}");
    }
}

#[test]
fn the_kernel_knows_nothing_of_the_rest_of_core() {
    for file in files_in("crates/terret-core/src/kernel") {
        for module in ["log", "model", "net", "seam", "session", "tool"] {
            assert!(!read(&file).contains(&format!("crate::{module}")), "{} uses {module}", file.display());
        }
    }
}
