use std::os::unix::fs::symlink;

use serde_json::json;

use crate::{chat, notices, system, with};

fn skill(description: &str) -> String {
    format!("---\ndescription: {description}\n---\nTHE STEPS\n")
}

#[tokio::test]
async fn only_names_and_descriptions_are_listed_and_the_project_wins() {
    let harness = with("Skills", json!({}))
        .file(
            ".agents/skills/x/SKILL.md",
            "\u{feff}---\r\nname: release\r\ndescription: >\r\n  Cut a\r\n  release\r\n---\r\n",
        )
        .file(".agents/skills/manual/SKILL.md", skill("Manual\ndisable-model-invocation: true"))
        .file(".agents/skills/README.md", "Not a skill")
        .file("~/.terret/skills/release/SKILL.md", skill("Shadowed"))
        .file("~/.agents/skills/notes/SKILL.md", skill("Take notes\nallowed-tools: Bash"))
        .boot()
        .await;
    chat(&harness, "go").await;
    let system = system(&harness);
    let listed: Vec<_> = system.lines().skip(1).filter_map(|line| Some(line.split_once(" (")?.0)).collect();
    assert_eq!(listed, ["- notes: Take notes", "- release: Cut a release"]);
    assert!(!system.contains("THE STEPS"));
    assert_eq!(notices(&harness).await, "");
}

#[tokio::test]
async fn a_broken_or_escaping_skill_is_named_and_the_rest_are_listed() {
    let harness = with("Skills", json!({}))
        .file(".agents/skills/good/SKILL.md", skill("Fine"))
        .file(".agents/skills/colon/SKILL.md", skill("Use when: asked"))
        .file(".agents/skills/open/SKILL.md", "---\ndescription: Never closed\n")
        .file(".agents/skills/bare/SKILL.md", "---\n# only a comment\n---\nText")
        .file("../elsewhere/SKILL.md", skill("PRIVATE"))
        .boot()
        .await;
    symlink("../../../elsewhere", harness.project().join(".agents/skills/link")).unwrap();
    chat(&harness, "go").await;
    assert!(system(&harness).contains("good: Fine") && !system(&harness).contains("PRIVATE"));
    let notices = notices(&harness).await;
    for cause in
        ["colon/SKILL.md: its front matter is not valid", "no closing", "`description`", "outside the workspace"]
    {
        assert!(notices.contains(cause), "{cause} is not in {notices}");
    }
}

#[tokio::test]
async fn a_home_skill_can_be_read_and_nothing_more() {
    let harness = with("Skills", json!({}))
        .file("~/.terret/skills/notes/SKILL.md", skill("Take notes"))
        .file("~/.terret/patch.yml", "rows: []")
        .boot()
        .await;
    let folder = harness.ctx().host().home().join("skills/notes");
    symlink("../../patch.yml", folder.join("link")).unwrap();

    assert!(harness.call("Read", json!({ "file_path": folder.join("SKILL.md") })).await.text().contains("THE STEPS"));
    assert!(harness.call("Write", json!({ "file_path": folder.join("new"), "content": "" })).await.failed);
    for outside in ["link", "../../patch.yml"] {
        assert!(harness.call("Read", json!({ "file_path": folder.join(outside) })).await.failed);
    }
}
