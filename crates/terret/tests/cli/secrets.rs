//! A credential in a profile is never shown.

use serde_json::json;
use terret_testkit::{Reply, World};

use crate::{at_home, exits, world};

const SERVERS: &str = "
rows:
  - id: mcp
    disabled: true
    config:
      api_key: hush-literal
      password: 1234567890
      tokens: { ann: hush-named }
      secret-manager: { tokens: 5000, key_env: ITS_KEY }
      anything: !env INNOCENT
      headers: { Authorization: Bearer hush-header, Accept: text/plain }
      url: postgres://ann:hush-p@ss@db.example:5432/log?sslpassword=x&token=hush-query
      args: [--api-key, hush-word, --token=hush-flag, --verbose]
";

#[test]
fn the_dump_masks_every_kind() {
    let mut world = world();
    world.env.insert("INNOCENT".into(), "hush-variable".into());
    at_home(&world, "patch.yml", SERVERS);
    let dump = exits(0, &world, &["dump-config"]).stdout;
    assert!(!dump.contains("hush") && !dump.contains("1234567890") && !dump.contains(World::KEY), "{dump}");
    for shown in [
        "anything: !env INNOCENT",
        "Accept: text/plain",
        "ann:[REDACTED]@db.example:5432",
        "--verbose",
        "tokens: 5000",
        "ITS_KEY",
    ] {
        assert!(dump.contains(shown), "{shown}: {dump}");
    }
}

#[test]
fn an_error_does_not_repeat_one() {
    let mut world = world();
    world.env.insert("INNOCENT".into(), "hush-variable".into());
    for row in [
        "{id: loop, config: {max_steps: !env INNOCENT}}",
        "{id: loop, config: {max_steps: 'https://ann:hush-password@example.com'}}",
        "{id: loop, config: 'api_key=hush-typo'}",
        "{id: loop, after: {api_key: hush-misplaced}}",
    ] {
        world.patch(&[row]);
        let said = exits(2, &world, &["doctor"]).stderr;
        assert!(said.contains("row `loop`") && !said.contains("hush"), "{said}");
    }
}

#[test]
fn one_that_the_profile_holds_is_kept_from_the_model() {
    let mut world = world();
    world.env.insert("GATE".into(), "hush-from-a-variable".into());
    let gateway =
        "{base_url: 'http://127.0.0.1:9/v1', headers: {X-Gate: !env GATE, Authorization: Bearer hush-literal}}";
    at_home(&world, "patch.yml", format!("settings: {{providers: {{gateway: {gateway}}}}}"));
    world.write("notes.txt", "one: hush-from-a-variable\ntwo: hush-literal\n");
    world.model.say(Reply::call("Read", json!({ "file_path": "notes.txt" })));
    exits(0, &world, &["run", "go"]);
    let read = world.model.last().results().remove(0);
    assert!(read.contains("two: [REDACTED]") && !read.contains("hush"), "{read}");

    world.env.remove("GATE");
    assert!(exits(0, &world, &["doctor"]).stdout.contains("`!env GATE` is unset"));
}
