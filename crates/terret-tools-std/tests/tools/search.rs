use super::*;

async fn tree() -> Harness {
    let harness = boot().await;
    for name in [".github/ci.yml", "src/a.rs", "src/deep/b.rs", "top.rs", "target/c.rs", ".git/d.rs", ".env"] {
        harness.write(name, "one\r\nNeedle\r\nthree\r\n");
    }
    harness.write(".gitignore", "target/\n");
    harness.write("binary.rs", "\0Needle");
    std::fs::write(harness.outside().join("out.rs"), "Needle").unwrap();
    std::os::unix::fs::symlink(harness.outside(), harness.project().join("link")).unwrap();
    harness
}

/// The results, without the notes.
async fn found(harness: &Harness, tool: &str, arguments: Value) -> String {
    ok(harness, tool, arguments).await.lines().filter(|line| !line.starts_with('[')).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn glob_lists_what_the_pattern_names() {
    let harness = tree().await;
    let absolute = format!("{}/src/*.rs", harness.project().display());
    for (arguments, expected) in [
        (json!({"pattern": "**/*.{rs,yml}"}), ".github/ci.yml binary.rs src/a.rs src/deep/b.rs top.rs"),
        (json!({"pattern": "**/c.rs", "no_ignore": true}), "target/c.rs"),
        (json!({"pattern": "target/*"}), "target/c.rs"),
        (json!({"pattern": "*", "path": "src"}), "src/a.rs src/deep/"),
        (json!({"pattern": absolute}), "src/a.rs"),
    ] {
        assert_eq!(found(&harness, "Glob", arguments).await, expected);
    }
    for pattern in ["../*", "link/*"] {
        assert_has(fails(&harness, "Glob", json!({"pattern": pattern})).await, "outside the workspace");
    }
}

#[tokio::test]
async fn grep_has_each_of_its_modes() {
    let harness = tree().await;
    for (arguments, expected) in [
        (json!({"pattern": "Needle$"}), ".github/ci.yml src/a.rs src/deep/b.rs top.rs"),
        (json!({"pattern": "needle", "-i": true, "glob": "*.rs", "path": "src"}), "src/a.rs src/deep/b.rs"),
        (json!({"pattern": "Needle", "path": "binary.rs"}), "binary.rs"),
        (json!({"pattern": "Needle", "glob": "!src"}), ".github/ci.yml top.rs"),
        (json!({"pattern": "Needle", "glob": "c.rs"}), "No matches."),
        (json!({"pattern": "Needle", "glob": "c.rs", "no_ignore": true}), "target/c.rs"),
        (json!({"pattern": "e", "type": "yaml", "output_mode": "count"}), ".github/ci.yml:3"),
        (json!({"pattern": "Ne", "path": "top.rs", "output_mode": "content", "-B": 1}), "top.rs-1-one top.rs:2:Needle"),
        (
            json!({"pattern": "le.*th", "path": "top.rs", "output_mode": "content", "multiline": true}),
            "top.rs:2:Needle top.rs:3:three",
        ),
        (
            json!({"pattern": "Needle", "glob": "", "type": "", "path": "", "head_limit": 2, "offset": 1}),
            "src/a.rs src/deep/b.rs",
        ),
    ] {
        assert_eq!(found(&harness, "Grep", arguments.clone()).await, expected, "{arguments}");
    }
}

#[tokio::test]
async fn a_search_says_what_it_left_out() {
    let harness = tree().await;
    insta::assert_snapshot!(ok(&harness, "Grep", json!({"pattern": "Needle", "head_limit": 1})).await, @r"
    .github/ci.yml
    [Cut: 3 more of 4 lines. Narrow it, or go on with offset 1.]
    [Ignore rules applied; no_ignore includes ignored files.]
    [Skipped as hidden by the profile: 1.]
    ");
    for (arguments, cause) in [
        (json!({"pattern": "("}), "unclosed group"),
        (json!({"pattern": "a\\nb"}), "set multiline"),
        (json!({"pattern": "a", "path": ".env"}), "hidden"),
        (json!({"pattern": "a", "path": "absent"}), "absent"),
    ] {
        assert_has(fails(&harness, "Grep", arguments).await, cause);
    }
}

#[tokio::test]
async fn a_match_in_a_huge_line_gets_a_window_and_its_true_number() {
    let harness = boot().await;
    harness.write("f", format!("a\n{}needle{}\nneedle\n", "x".repeat(9 << 20), "y".repeat(5 << 20)));
    let text = ok(&harness, "Grep", json!({"pattern": "needle", "output_mode": "content"})).await;
    assert!(text.len() < 500 && text.starts_with("f:2:…xx") && text.ends_with("yy…\nf:3:needle"), "{text}");
    assert_has(text, "xneedley");

    for gap in (75..100).chain(270..300) {
        harness.write("f", format!("{0}{SECRET}{1}needle{1}{SECRET}{0}", " ".repeat(500), " ".repeat(gap)));
        assert_no_part_of_the_secret(
            &ok(&harness, "Grep", json!({"pattern": "needle", "output_mode": "content"})).await,
        );
    }
}
