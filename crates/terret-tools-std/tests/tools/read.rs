use terret_core::log::Content;

use super::*;

#[tokio::test]
async fn files_as_people_save_them_read_alike() {
    let harness = boot().await;
    for content in ["a\n\tb\n", "a\r\n\tb\r\n", "\u{feff}a\n\tb"] {
        harness.write("f", content);
        assert_eq!(ok(&harness, "Read", json!({"file_path": "f"})).await, "1|a\n2|\tb\n");
    }
    harness.write("f", "");
    assert_has(ok(&harness, "Read", json!({"file_path": "f"})).await, "empty");
}

#[tokio::test]
async fn a_page_says_where_the_next_begins() {
    let harness = boot().await;
    harness.write("f", (1..=2500).map(|n| format!("line {n}\n")).collect::<String>());
    assert_has(
        ok(&harness, "Read", json!({"file_path": "f"})).await,
        "2000|line 2000\n[There is more. Read on with offset 2001",
    );
    assert_eq!(ok(&harness, "Read", json!({"file_path": "f", "offset": 2500, "limit": 9})).await, "2500|line 2500\n");
    assert_has(ok(&harness, "Read", json!({"file_path": "f", "offset": u64::MAX})).await, "ends at line 2500");
}

#[tokio::test]
async fn a_long_line_is_cut_clear_of_characters_and_secrets() {
    let harness = boot().await;
    for before in 3975..4001 {
        harness.write("f", format!("{}{SECRET}{}\nnext", " ".repeat(before), "日".repeat(9000)));
        let text = ok(&harness, "Read", json!({"file_path": "f"})).await;
        assert!(text.len() < 4200 && text.ends_with("2|next\n") && !text.contains('\u{fffd}'));
        assert_no_part_of_the_secret(&text);
    }
}

#[tokio::test]
async fn neither_a_page_nor_a_hunk_begins_inside_a_key() {
    let harness = boot().await;
    let body = format!("{}\n", "Zm9v".repeat(16)).repeat(6);
    harness.write("f", format!("a\n-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\nport = 1\n"));
    let page = ok(&harness, "Read", json!({"file_path": "f", "offset": 5})).await;
    let edit = harness.call("Edit", json!({"file_path": "f", "old_string": "= 1", "new_string": "= 2"})).await;
    assert!(
        page.contains("10|port") && edit.diffs.len() == 1 && !format!("{page}{edit:?}").contains("Zm9v"),
        "{page}{edit:?}"
    );
}

#[tokio::test]
async fn images_come_as_images_and_other_binaries_are_refused() {
    let harness = boot().await;
    harness.write("picture", b"\x89PNG\r\n\x1a\n\0\0");
    let output = harness.call("Read", json!({"file_path": "picture"})).await;
    assert_eq!(output.content, [Content::Image { mime: "image/png".into(), base64: "iVBORw0KGgoAAA==".into() }]);
    harness.write("program.png", b"\x7fELF\0\0");
    assert_has(fails(&harness, "Read", json!({"file_path": "program.png"})).await, "binary");
}
