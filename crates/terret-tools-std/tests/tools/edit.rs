use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Access, Folder, Fs, FsError};

use super::*;

/// The file after the edit, or the refusal, which must have left the file alone.
async fn edit(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, String> {
    let harness = boot().await;
    let path = harness.write("f", content);
    let output = harness.call("Edit", json!({"file_path": "f", "old_string": old, "new_string": new})).await;
    let after = fs::read(path).unwrap();
    assert_eq!(output.failed, after == content, "{}", output.text());
    if output.failed { Err(output.text()) } else { Ok(after) }
}

#[tokio::test]
async fn an_edit_changes_only_what_it_must() {
    let cases: [(&[u8], &str, &str, &[u8]); 8] = [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\r\nb\nc\r\nd\re", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\re"),
        (b"a\nb\r\nc\n", "b", "b\nB", b"a\nb\r\nB\r\nc\n"),
        (b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"\xef\xbb\xbfa\n", "a", "$0\\1", b"\xef\xbb\xbf$0\\1\n"),
        (b"caf\xe9 = 1\n", "= 1", "= 2", b"caf\xe9 = 2\n"),
        (
            "say “a”  \nx = 1\nit’s\n".as_bytes(),
            "say \"a\"\nx = 1",
            "say \"a\"\nx = 2",
            "say “a”  \nx = 2\nit’s\n".as_bytes(),
        ),
    ];
    for (content, old, new, expected) in cases {
        assert_eq!(edit(content, old, new).await.as_deref(), Ok(expected), "{old:?}");
    }
}

#[tokio::test]
async fn a_doubtful_edit_is_refused_with_its_reason() {
    let secret = format!("key = {SECRET}\nport = 1\n");
    let cases: [(&[u8], &str, &str, &str); 8] = [
        (b"x\ny\nx\n", "x", "z", "lines 1, 3"),
        (b"aaa", "aa", "b", "more than once"),
        (b"a \nb\na\t\nb\n", "a\nb", "c", "is not there"),
        (b"a", "a", "a", "the same"),
        (b"a", "", "b", "empty"),
        (b"\x93\xfa x", "x", "é", "not UTF-8"),
        (secret.as_bytes(), "key = [REDACTED]\nport = 1", "key = [REDACTED]\nport = 2", "stands for a secret"),
        (secret.as_bytes(), "port = 1", "copy = [REDACTED]", "stands for a secret"),
    ];
    for (content, old, new, reason) in cases {
        assert_has(edit(content, old, new).await.unwrap_err(), reason);
    }
}

#[tokio::test]
async fn a_miss_shows_the_closest_region() {
    let content = b"use std::io;\n\nfn total(items: &[u8]) -> u8 {\n\titems.iter().sum() \n}\n\nfn other() {}\n";
    let refusal = edit(content, "fn total(items: &[u8]) -> u8 {\n    items.iter().sum()", "x").await.unwrap_err();
    assert_has(refusal, ":\n3|fn total(items: &[u8]) -> u8 {\n4|→items.iter().sum()·\n");
}

#[tokio::test]
async fn diffs_are_hunks_with_their_lines() {
    let harness = boot().await;
    let line = |n| if n % 5000 == 100 { "old\n".into() } else { format!("{n}\n") };
    harness.write("f", (1..=10_000).map(line).collect::<String>());
    let arguments = json!({"file_path": "f", "old_string": "old", "new_string": "new", "replace_all": true});
    let diffs = harness.call("Edit", arguments).await.diffs;
    let hunks: Vec<_> = diffs.iter().map(|diff| (diff.line, diff.new.as_str())).collect();
    assert_eq!(hunks, [(97, "97\n98\n99\nnew\n101\n102\n103\n"), (5097, "5097\n5098\n5099\nnew\n5101\n5102\n5103\n")]);

    let made = harness.call("Write", json!({"file_path": "new/deep/f", "content": "all of it"})).await.diffs.remove(0);
    assert_eq!((made.old, made.new.as_str()), (None, "all of it"));
}

#[tokio::test]
async fn write_erases_nothing_that_the_model_has_not_seen() {
    let harness = boot().await;
    let (path, write) =
        (harness.write("f", "a\nb\nc\n"), |content: &str| json!({"file_path": "f", "content": content}));
    assert_has(fails(&harness, "Write", write("x")).await, "have not read it");
    ok(&harness, "Read", json!({"file_path": "f", "limit": 2})).await;
    assert_has(fails(&harness, "Write", write("x")).await, "line 3");
    ok(&harness, "Read", json!({"file_path": "f", "offset": 3})).await;
    harness.write("f", "a\nb\nc\n");
    ok(&harness, "Edit", json!({"file_path": "f", "old_string": "a", "new_string": "A"})).await;
    ok(&harness, "Write", write("mine\n")).await;

    harness.write("f", "mine\ntheirs\n");
    ok(&harness, "Edit", json!({"file_path": "f", "old_string": "mine", "new_string": "ours"})).await;
    assert_has(fails(&harness, "Write", write("x")).await, "has changed");
    assert_eq!(fs::read(path).unwrap(), b"ours\ntheirs\n");
}

#[tokio::test]
async fn write_keeps_what_read_does_not_show() {
    let harness = boot().await;
    let rewrite = async |old: &[u8], content: &str| {
        let path = harness.write("f", old);
        ok(&harness, "Read", json!({"file_path": "f"})).await;
        harness.call("Write", json!({"file_path": "f", "content": content})).await;
        fs::read(path).unwrap()
    };
    assert_eq!(rewrite(b"\xef\xbb\xbfa\r\n", "b\nc\n").await, b"\xef\xbb\xbfb\r\nc\r\n");
    assert_eq!(rewrite(b"caf\xe9\n", "caf\u{fffd}!\n").await, b"caf\xe9\n");
    assert_eq!(rewrite(SECRET.as_bytes(), "[REDACTED]\nmore").await, SECRET.as_bytes());
    assert_eq!(rewrite(&[b'x'; 5000], "x").await.len(), 5000);
    assert_eq!(rewrite(b"no secret", "[REDACTED]").await, b"[REDACTED]");
}

#[tokio::test]
async fn edits_side_by_side_lose_nothing() {
    let harness = boot().await;
    let path = harness.write("f", "a b c d");
    let edit = |old: &str| {
        ok(&harness, "Edit", json!({"file_path": "f", "old_string": old, "new_string": old.to_uppercase()}))
    };
    futures::future::join_all(["a", "b", "c", "d"].map(edit)).await;
    assert_eq!(fs::read(path).unwrap(), b"A B C D");
}

/// An editor that formats on save.
struct Formatter(Arc<dyn Fs>);

#[async_trait]
impl Fs for Formatter {
    fn resolve(&self, path: &Path, access: Access) -> Result<PathBuf, FsError> {
        self.0.resolve(path, access)
    }

    fn open_on_disk(&self, path: &Path) -> Result<fs::File, FsError> {
        self.0.open_on_disk(path)
    }

    fn open_folder(&self, path: &Path) -> Result<Box<dyn Folder>, FsError> {
        self.0.open_folder(path)
    }

    async fn write(&self, path: &Path, content: Vec<u8>) -> Result<(), FsError> {
        self.0.write(path, content.to_ascii_uppercase()).await
    }
}

#[tokio::test]
async fn a_format_on_save_is_reported_and_is_no_conflict() {
    let harness = boot().await;
    harness.session.ctx().provide::<dyn Fs>(Arc::new(Formatter(harness.ctx().get().unwrap()))).unwrap();
    assert_has(ok(&harness, "Write", json!({"file_path": "f", "content": "a"})).await, "reformatted");
    assert_eq!(ok(&harness, "Write", json!({"file_path": "f", "content": "B"})).await, "f: replaced.");
}

#[tokio::test]
async fn a_file_past_the_limit_is_refused_unread() {
    let harness = boot().await;
    fs::File::create(harness.project().join("f")).unwrap().set_len(1 << 40).unwrap();
    assert_has(
        fails(&harness, "Edit", json!({"file_path": "f", "old_string": "a", "new_string": "b"})).await,
        "128 MiB",
    );
}
