use serde_json::json;
use terret_core::seam::Command;

use crate::{chat, read, told, with};

#[tokio::test]
async fn files_are_listed_and_never_take_a_name() {
    let harness = with("Commands", json!({}))
        .file("~/.terret/commands/fix.md", "---\ndescription: Mine\nargument-hint: [file] [line]\n---\nFix it")
        .file(".agents/commands/fix.md", "The project's")
        .file(".agents/commands/status.md", "Not the real one")
        .file(".agents/commands/two words.md", "Cannot be typed")
        .file(".claude/commands/ship.md", "\u{feff}Ship it\r\n")
        .boot()
        .await;
    let listed: Vec<_> = harness.session.ctx().all::<dyn Command>().iter().map(|command| command.info()).collect();
    let names: Vec<_> = listed.iter().map(|info| &info.name).collect();
    assert_eq!(names, ["status", "init", "review", "fix", "ship"]);
    assert_eq!((&*listed[3].description, listed[3].hint.as_deref()), ("Mine", Some("[file] [line]")));
    assert_eq!(listed[4].description, "Ship it");
}

#[tokio::test]
async fn input_fills_the_prompt_and_stays_text() {
    let cases = [
        ("Fix $ARGUMENTS now", "a $1 $ARGUMENTS", "Fix a $1 $ARGUMENTS now"),
        ("$2 then $1, for $100 or $3", "a b", "b then a, for $100 or $3"),
        ("No slot", "extra", "No slot\n\nextra"),
        ("Status: !`touch ran` $(touch ran)", "", "Status: !`touch ran` $(touch ran)"),
    ];
    for (template, input, prompt) in cases {
        let harness = with("Commands", json!({})).file(".agents/commands/do.md", template).boot().await;
        chat(&harness, &format!("/do {input}")).await;
        assert_eq!(told(&harness), prompt);
        assert_eq!(read(&harness, "ran"), None);
    }
}

#[tokio::test]
async fn a_file_is_read_when_it_runs() {
    let harness = with("Commands", json!({})).file(".agents/commands/do.md", "").boot().await;
    assert!(harness.prompt("/do").await.unwrap_err().to_string().contains("do.md: it holds no prompt"));
    for other_encoding in [&b"caf\xe9"[..], b"U\0s\0e\0"] {
        harness.write(".agents/commands/do.md", other_encoding);
        assert!(harness.prompt("/do").await.unwrap_err().to_string().contains("do.md: it is not UTF-8"));
    }
    harness.write(".agents/commands/do.md", "Mended");
    chat(&harness, "/do").await;
    assert_eq!(told(&harness), "Mended");
}

#[tokio::test]
async fn init_and_review_prompt_the_model() {
    let harness = with("Commands", json!({})).boot().await;
    chat(&harness, "/init").await;
    chat(&harness, "/review the last tag").await;
    assert!(told(&harness).starts_with("Write an AGENTS.md") && told(&harness).ends_with("\n\nthe last tag"));
}

#[tokio::test]
async fn a_session_that_opens_with_a_command_is_named_after_it() {
    let harness = with("Commands", json!({})).row("Terret::Titles", json!({ "ask_model": false })).boot().await;
    chat(&harness, "/review main").await;
    assert_eq!(harness.session.state(|state| state.title.clone()).unwrap(), "/review main");
}
