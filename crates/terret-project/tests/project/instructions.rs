use std::os::unix::fs::symlink;

use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Content, Event, SessionInfo};
use terret_core::session::Sessions;
use terret_core::testing::Builder;

use crate::{chat, notices, system, told, turn, with};

fn rows() -> Builder {
    with("Instructions", json!({}))
}

#[tokio::test]
async fn they_come_from_the_home_and_then_from_the_root_down() {
    let files = [
        ("~/.terret/AGENTS.md", "HOME"),
        ("AGENTS.md", "ROOT"),
        ("CLAUDE.md", "SHADOWED"),
        ("a/AGENTS.md", " \n"),
        ("a/CLAUDE.md", "MIDDLE"),
        ("a/b/AGENTS.md", "NEAREST"),
        ("a/b/c/AGENTS.md", "DEEPER"),
        ("../AGENTS.md", "ABOVE"),
    ];
    let harness = files.into_iter().fold(rows(), |rows, (path, text)| rows.file(path, text)).boot().await;
    let sessions = harness.ctx().get::<Sessions>().unwrap();
    let session = sessions.create(SessionInfo::new(harness.project().join("a/b"))).await.unwrap();
    harness.model.say("Done.");
    session.prompt(vec![Content::text("go")], CancellationToken::new()).await.unwrap();

    let system = system(&harness);
    let shouted: Vec<_> = system.lines().filter(|line| files.iter().any(|(_, text)| text == line)).collect();
    assert_eq!(shouted, ["HOME", "ROOT", "MIDDLE", "NEAREST"]);
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = "\u{feff}one\r\ntwo\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [b"\xef\xbb\xbfone\r\ntwo\r\n".to_vec(), utf16] {
        let harness = rows().file("AGENTS.md", bytes).boot().await;
        chat(&harness, "go").await;
        assert!(system(&harness).ends_with(">\none\ntwo\n</instructions>"), "{}", system(&harness));
    }
}

#[tokio::test]
async fn a_link_leaks_nothing_that_a_tool_could_not_read() {
    for target in ["../private.md", ".env"] {
        let harness = rows().file(target, "PRIVATE").boot().await;
        symlink(target, harness.project().join("AGENTS.md")).unwrap();
        chat(&harness, "go").await;
        chat(&harness, "again").await;
        assert!(!system(&harness).contains("PRIVATE") && !told(&harness).contains("PRIVATE"));
        assert_eq!(notices(&harness).await.matches("Instructions left out").count(), 1);
    }
}

#[tokio::test]
async fn a_long_file_is_cut_and_the_user_told() {
    let harness = with("Instructions", json!({ "max_bytes": 9 })).file("AGENTS.md", "beginning END").boot().await;
    chat(&harness, "go").await;
    assert!(system(&harness).contains("beginning") && !system(&harness).contains("END"));
    assert!(notices(&harness).await.contains("max_bytes"));
}

#[tokio::test]
async fn a_nested_file_is_told_once_and_again_after_a_compaction() {
    let harness = rows().file("a/AGENTS.md", "NESTED").file("a/b/file", "text").boot().await;
    chat(&harness, "go").await;
    assert!(!system(&harness).contains("NESTED"));
    for _ in 0..2 {
        for _ in 0..2 {
            turn(&harness, "Read", json!({ "file_path": "a/b/file" })).await;
            assert_eq!(told(&harness).matches("NESTED").count(), 1);
        }
        let keep_from = harness.session.head() + 1;
        harness.session.log(Event::Compacted { summary: "Summary".into(), keep_from }).await.unwrap();
    }
}

#[tokio::test]
async fn a_change_is_appended_once_and_the_system_prompt_stays() {
    let harness = rows().file("AGENTS.md", "FIRST with a-registered-secret").boot().await;
    harness.ctx().host().keep_secret("a-registered-secret");
    chat(&harness, "one").await;
    let frozen = system(&harness);
    chat(&harness, "two").await;
    assert_eq!(told(&harness), "one\ntwo");

    let path = harness.write("AGENTS.md", "SECOND");
    chat(&harness, "three").await;
    chat(&harness, "four").await;
    std::fs::remove_file(path).unwrap();
    chat(&harness, "five").await;
    chat(&harness, "six").await;
    assert_eq!(system(&harness), frozen);
    assert_eq!(["SECOND", "no longer any"].map(|news| told(&harness).matches(news).count()), [1, 1]);
}

#[tokio::test]
async fn a_folder_that_the_editor_adds_brings_its_own() {
    let harness = rows().file("a/AGENTS.md", "ADDED").file("../outside/AGENTS.md", "OUTSIDE").boot().await;
    let value = Some(json!([harness.project().join("a"), harness.outside().join("outside")]).to_string());
    harness.session.log(Event::Setting { key: "additionalDirectories".into(), value }).await.unwrap();
    chat(&harness, "go").await;
    assert!(system(&harness).contains("ADDED") && !system(&harness).contains("OUTSIDE"));
}
