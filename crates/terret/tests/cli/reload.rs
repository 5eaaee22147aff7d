//! An edited profile takes effect at the next session.

use serde_json::json;

use crate::{at_home, world};

#[test]
fn new_sessions_get_an_edit_and_running_ones_keep_their_rows() {
    let world = world();
    let editor = world.editor(&[], json!({}));
    let tools = |session: &str| {
        editor.prompt(session, "go").unwrap();
        world.model.last().tool_names()
    };
    let first = editor.new_session();
    let roster = tools(&first);

    world.patch(&["{id: allow_list, config: {patterns: [Read]}}"]);
    let second = editor.new_session();
    assert_eq!(tools(&second), ["Read"]);

    at_home(&world, "patch.yml", "rows: [{id: allow_lst}]");
    for _ in 0..2 {
        let refusal = editor.call("session/new", json!({ "cwd": world.project, "mcpServers": [] })).unwrap_err();
        assert!(refusal.message.contains("did you mean `allow_list`?"), "{refusal:?}");
    }

    world.patch(&["{id: allow_list, config: {patterns: [Glob]}}"]);
    assert_eq!(tools(&editor.new_session()), ["Glob"]);
    assert_eq!((tools(&first), tools(&second)), (roster, vec!["Read".into()]));
    assert!(editor.close().success());
}
