use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::json;
use terret_core::CancellationToken;
use terret_core::log::{Content, SessionInfo};
use terret_core::session::Sessions;
use terret_core::testing::Harness;

use crate::{bash, notices, read, slash, turn, with};

/// The type, mode and content of everything in a folder.
fn state(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut all = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let found = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => target.into_os_string().into_encoded_bytes(),
            Err(_) if found.is_file() => std::fs::read(&path).unwrap(),
            Err(_) => Vec::new(),
        };
        if found.is_dir() {
            all.extend(state(&path));
        }
        all.insert(path, (found.mode(), content));
    }
    all
}

fn store(harness: &Harness) -> PathBuf {
    harness.ctx().host().home().join("undo")
}

fn stored(harness: &Harness) -> String {
    let bytes: Vec<_> = state(&store(harness)).into_values().flat_map(|(_, content)| content).collect();
    String::from_utf8_lossy(&bytes).into()
}

#[tokio::test]
async fn any_run_of_commands_is_undone_and_redone_exactly() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let harness = with("Undo", json!({})).boot().await;
        let mut states = vec![state(harness.project())];
        for _ in 0..6 {
            let steps = (0..10).map(|_| {
                let names = ["x", "y", "'é z'", "x/x", "x/y", "y/x", "x/x/y"];
                let [one, other] = [(); 2].map(|()| random.choice(names).unwrap());
                match random.u8(..8) {
                    0 | 1 => format!("echo {} > {one}", random.u8(..10)),
                    2 => format!("rm -rf {one}; mkdir -p {one}"),
                    3 => format!("rm -rf {one}"),
                    4 => format!("mv {one} {other}"),
                    5 => format!("ln -sfn {other} {one}"),
                    6 => format!("chmod 75{} {one}", random.u8(..2)),
                    _ => format!("touch -r {one} ../time; echo {} > {one}; touch -r ../time {one}", random.u8(..10)),
                }
            });
            bash(&harness, &steps.collect::<Vec<_>>().join("; ")).await;
            states.push(state(harness.project()));
        }
        let back = states.iter().rev().skip(1).map(|state| ("/undo", state));
        for (command, expected) in back.chain(states.iter().skip(1).map(|state| ("/redo", state))) {
            let report = slash(&harness.session, command).await;
            assert_eq!(state(harness.project()), *expected, "seed {seed}: {report}");
            assert!(!report.contains("Left alone") && !report.contains("Could not"), "seed {seed}: {report}");
        }
    }
}

#[tokio::test]
async fn what_is_left_out_is_never_stored_and_is_named() {
    let harness = with("Undo", json!({ "max_file_bytes": 100 }))
        .file(".gitignore", "\u{feff}*.log\r\n!kept.log\r\nbuild/\r\n")
        .file("build/out", "PRIVATE")
        .file("run.log", "PRIVATE")
        .file("kept.log", "before")
        .file("large", "PRIVATE".repeat(20))
        .file(".env", "PRIVATE")
        .file("config", "key = PRIVATE-and-registered")
        .file(".git/HEAD", "PRIVATE")
        .file("../outside/file", "PRIVATE")
        .boot()
        .await;
    harness.ctx().host().keep_secret("PRIVATE-and-registered");
    symlink("../outside", harness.project().join("link")).unwrap();
    let touched = ["build/out", "run.log", "large", ".env", "config", ".git/HEAD", "link/file"];
    bash(&harness, &format!("for file in kept.log {}; do echo more >> $file; done", touched.join(" "))).await;

    assert_eq!(
        slash(&harness.session, "/undo").await,
        "Undid the turn “go”.\n\nRestored:\n- `kept.log`\n\nLeft alone, because no snapshot holds them:\n\
         - `.env` (hidden)\n- `config` (it holds a secret)\n- `large` (over `max_file_bytes`)\n- `run.log` (ignored)\n\n\
         Snapshots do not cover what commands changed inside `build`."
    );
    assert!(touched.iter().all(|path| read(&harness, path).unwrap().ends_with("more\n")));
    assert!(!stored(&harness).contains("PRIVATE"));
    assert!(state(&store(&harness)).values().all(|(mode, _)| mode & 0o077 == 0));
    assert!(notices(&harness).await.contains("`large`"));

    turn(&harness, "Write", json!({ "file_path": "build/new", "content": "" })).await;
    assert!(slash(&harness.session, "/undo").await.ends_with("\n- `build/new`"));
}

#[tokio::test]
async fn a_file_that_crosses_a_rule_is_not_lost() {
    let harness = with("Undo", json!({ "max_file_bytes": 100 }))
        .file(".gitignore", "precious")
        .file("precious", "mine")
        .file("small", "before")
        .boot()
        .await;
    bash(&harness, "rm .gitignore; seq 1000 > small").await;
    slash(&harness.session, "/undo").await;
    assert_eq!(
        [".gitignore", "precious", "small"].map(|it| read(&harness, it).unwrap()),
        ["precious", "mine", "before"]
    );
}

#[tokio::test]
async fn files_past_the_total_cap_are_not_taken_for_new() {
    let harness = with("Undo", json!({ "max_files": 2 })).file("a", "a").file("b", "b").file("c", "c").boot().await;
    bash(&harness, "rm a").await;
    slash(&harness.session, "/undo").await;
    assert_eq!(["a", "b", "c"].map(|it| read(&harness, it).unwrap()), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_restore_follows_no_link() {
    let harness = with("Undo", json!({})).file("folder/file", "before").file("../outside/keep", "").boot().await;
    bash(&harness, "rm folder/file").await;
    std::fs::remove_dir(harness.project().join("folder")).unwrap();
    symlink("../outside", harness.project().join("folder")).unwrap();
    assert!(slash(&harness.session, "/undo").await.ends_with("changed since:\n- `folder/file`"));
    assert_eq!(read(&harness, "../outside/file"), None);
}

#[tokio::test]
async fn unchanged_files_are_stored_once() {
    let harness = with("Undo", json!({})).file("deep/large", "UNCHANGED").boot().await;
    for count in 0..3 {
        bash(&harness, &format!("echo {count} > deep/small; touch deep/large")).await;
    }
    assert_eq!(stored(&harness).matches("UNCHANGED").count(), 1);
}

#[tokio::test]
async fn history_is_bounded_and_an_expired_turn_is_refused_whole() {
    let harness = with("Undo", json!({ "history_bytes": 15_000 })).boot().await;
    let version = |count: usize| format!("{count:10000}");
    for count in 0..20 {
        bash(&harness, &format!("printf %10000s {count} > file")).await;
    }
    assert!(stored(&harness).len() < 100_000);
    let mut count = 19;
    let refusal = loop {
        match harness.prompt("/undo").await {
            Ok(_) => count -= 1,
            Err(error) => break error.to_string(),
        }
    };
    assert!(count < 19 && refusal.contains("no longer kept"), "{refusal}");
    assert_eq!(read(&harness, "file"), Some(version(count)));
}

#[tokio::test]
async fn a_damaged_copy_is_never_restored() {
    let harness = with("Undo", json!({})).file("file", "ORIGINAL").boot().await;
    bash(&harness, "printf new > file").await;
    for (path, (_, mut bytes)) in state(&store(&harness)) {
        if let Some(at) = bytes.windows(8).position(|window| window == b"ORIGINAL") {
            bytes[at] = b'X';
            std::fs::write(path, bytes).unwrap();
        }
    }
    assert!(slash(&harness.session, "/undo").await.contains("damaged"));
    assert_eq!(read(&harness, "file").unwrap(), "new");
}

#[tokio::test]
async fn a_failed_snapshot_warns_and_blocks_nothing() {
    let harness = with("Undo", json!({})).file("~/.terret/undo", "not a folder").boot().await;
    bash(&harness, "printf new > file").await;
    assert!(notices(&harness).await.contains("will not be able to restore"));
    assert!(slash(&harness.session, "/undo").await.contains("has no snapshot"));
    assert_eq!(read(&harness, "file").unwrap(), "new");
}

#[tokio::test]
async fn a_root_of_many_repositories_is_covered_where_the_session_works() {
    let files = ["ours/.git/HEAD", "ours/file", "ours/inner/file", "theirs/file"];
    let harness = files.iter().fold(with("Undo", json!({})), |rows, path| rows.file(path, *path)).boot().await;
    let sessions = harness.ctx().get::<Sessions>().unwrap();
    let session = sessions.create(SessionInfo::new(harness.project().join("ours/inner"))).await.unwrap();
    harness.model.call("Bash", json!({ "command": "rm ../file" })).say("Done.");
    session.prompt(vec![Content::text("go")], CancellationToken::new()).await.unwrap();
    assert!(slash(&session, "/undo").await.contains("do not cover what commands changed outside"));
    assert!(read(&harness, "ours/file").is_some() && !stored(&harness).contains("theirs"));
}
