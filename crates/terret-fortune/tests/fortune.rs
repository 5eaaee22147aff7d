//! `fortune`, through the real tool pipeline.
#![allow(clippy::unwrap_used)]

use std::collections::HashSet;

use serde_json::json;
use terret_core::testing::Harness;
use terret_fortune as _;

#[tokio::test]
async fn each_call_gives_a_line_of_the_list() {
    let harness = Harness::builder().row("Terret::Fortune::Tool", json!({})).boot().await;
    let mut given = HashSet::new();
    for _ in 0..20 {
        given.insert(harness.call("fortune", json!({})).await.text());
    }
    let list: HashSet<_> = include_str!("../src/fortunes.txt").lines().map(String::from).collect();
    assert!(given.len() > 1 && given.is_subset(&list), "{given:?}");
}
