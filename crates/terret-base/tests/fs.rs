//! The workspace, and the file service that is held to it.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::io::read_to_string;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use terret_base as _;
use terret_core::kernel::{Descriptor, Finding, Host};
use terret_core::seam::{Access, Fs, FsError, Readable};
use terret_core::testing::{Builder, Harness};
use terret_testkit::Fuzz;

async fn boot(builder: Builder, workspace: Value) -> (Harness, Arc<dyn Fs>) {
    let harness = builder.row("Terret::Workspace", workspace).row("Terret::Fs::Local", json!({})).boot().await;
    let files = harness.ctx().get().unwrap();
    (harness, files)
}

async fn project() -> (Harness, Arc<dyn Fs>) {
    boot(Harness::builder(), json!({"roots": "."})).await
}

fn denied<T>(result: Result<T, FsError>) -> bool {
    matches!(result, Err(FsError::Denied { .. }))
}

async fn closed(files: &dyn Fs, path: &Path) -> bool {
    denied(files.open_on_disk(path)) && denied(files.write(path, b"x".into()).await)
}

#[tokio::test]
async fn an_empty_workspace_denies_everything() {
    for roots in [json!(null), json!([]), json!("")] {
        let (harness, files) = boot(Harness::builder(), json!({"roots": roots})).await;
        assert!(closed(&*files, &harness.write("a", "a")).await, "{roots}");
    }
}

#[tokio::test]
async fn the_doctor_explains_a_root_that_grants_nothing() {
    let home = tempfile::tempdir().unwrap();
    let plugin = Descriptor::linked().into_iter().find(|plugin| plugin.name == "Terret::Workspace").unwrap();
    let diagnose = async |cwd: &Path, roots: &str| {
        let host = Host::new(cwd.into(), [("HOME", home.path())]);
        plugin.diagnose(&json!({"roots": [roots]}), &host).await.unwrap().remove(0)
    };
    for cwd in [home.path(), Path::new("/")] {
        assert!(matches!(diagnose(cwd, ".").await, Finding::Unavailable(why) if why.contains("grants nothing")));
    }
    assert!(matches!(diagnose(home.path(), "~").await, Finding::Ready(_)));
    assert!(matches!(diagnose(home.path(), "absent").await, Finding::Unavailable(why) if why.contains("absent")));
}

#[tokio::test]
async fn no_path_leads_out() {
    let (harness, files) = project().await;
    let (root, out) = (harness.project(), harness.outside());
    fs::write(out.join("secret"), "secret").unwrap();
    fs::create_dir(out.join("project-two")).unwrap();
    symlink(out, root.join("up")).unwrap();
    symlink("../secret", root.join("file")).unwrap();
    symlink("../absent", root.join("dangling")).unwrap();
    for path in ["../secret", "up/secret", "file", "dangling", "new/../../secret", "new/../up/new", "../project-two/a"]
    {
        assert!(closed(&*files, &root.join(path)).await, "{path}");
    }
    assert!(!out.join("absent").exists() && !root.join("new").exists());

    symlink("new/../loop", root.join("loop")).unwrap();
    assert!(files.write(&root.join("loop"), b"x".into()).await.is_err());
}

#[tokio::test]
async fn no_path_through_any_links_leads_out() {
    const PARTS: &[&str] = &["../", "../", "./", "/", "a/", "b/", "c/", "folder/", "new/", "project/", "secret/"];
    for mut fuzz in Fuzz::cases(30) {
        let (harness, files) = project().await;
        let (root, out) = (harness.project(), harness.outside());
        harness.write("folder/secret", "inside");
        fs::write(out.join("secret"), "outside").unwrap();
        let names_outside = || out.read_dir().unwrap().count();
        let before = names_outside();
        let path = |fuzz: &mut Fuzz| fuzz.join(PARTS, 5).trim_matches('/').to_owned();
        for link in ["a", "b", "folder/c"] {
            let base = fuzz.pick(&[".".into(), root.to_owned(), out.to_owned()]);
            symlink(base.join(path(&mut fuzz)), root.join(link)).unwrap();
        }
        for _ in 0..100 {
            let path = root.join(path(&mut fuzz));
            assert!(!files.resolve(&path, Access::Read).is_ok_and(|real| !real.starts_with(root)), "{path:?}");
            assert!(!files.open_on_disk(&path).is_ok_and(|file| read_to_string(file).unwrap() == "outside"));
            let _ = files.write(&path, b"inside".into()).await;
        }
        assert_eq!((names_outside(), &*fs::read_to_string(out.join("secret")).unwrap()), (before, "outside"));
    }
}

#[tokio::test]
async fn an_open_folder_gives_only_its_own_plain_files() {
    let (harness, files) = project().await;
    fs::write(harness.outside().join("secret"), "secret").unwrap();
    for name in ["plain", ".env", ".ssh/key", "sub/file"] {
        harness.write(name, name);
    }
    symlink("../secret", harness.project().join("link")).unwrap();
    let folder = files.open_folder(harness.project()).unwrap();
    assert_eq!(read_to_string(folder.open("plain".as_ref()).unwrap()).unwrap(), "plain");
    for name in [".env", ".ssh/key", "link", "../secret", "..", "sub", "sub/file", ""] {
        assert!(folder.open(name.as_ref()).is_err(), "{name}");
    }
    assert!(denied(files.open_folder(harness.outside())) && denied(files.open_folder(&harness.project().join(".ssh"))));
}

#[tokio::test]
async fn a_link_swapped_in_after_the_check_redirects_nothing() {
    let (harness, files) = project().await;
    let (folder, aside, secret) =
        (harness.project().join("d"), harness.project().join("e"), harness.outside().join("f"));
    let path = harness.write("d/f", "inside");
    fs::write(&secret, "secret").unwrap();
    let (done, out) = (Arc::new(AtomicBool::new(false)), harness.outside().to_owned());
    let swapper = std::thread::spawn({
        let done = done.clone();
        move || {
            while !done.load(Ordering::Relaxed) {
                let _ = (fs::rename(&folder, &aside), symlink(&out, &folder), fs::remove_file(&folder));
                let _ = (fs::remove_dir_all(&folder), fs::rename(&aside, &folder));
            }
        }
    });
    for round in 0..2000 {
        assert!(!files.open_on_disk(&path).is_ok_and(|file| read_to_string(file).unwrap() == "secret"));
        if round % 20 == 0 {
            let _ = files.write(&path, b"inside".into()).await;
        }
    }
    done.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(fs::read_to_string(secret).unwrap(), "secret");
}

#[tokio::test]
async fn secrets_are_hidden_and_their_examples_are_not() {
    let (harness, files) = project().await;
    for name in [".env", "api/.env.local", "prod.env", "keys/id_ed25519", "tls/server.key", "a.pem", ".ssh/config"] {
        assert!(closed(&*files, &harness.write(name, "x")).await, "{name}");
    }
    symlink(".env", harness.project().join("innocent")).unwrap();
    assert!(closed(&*files, &harness.project().join("innocent")).await);
    for name in [".env.example", ".env.local.sample", "id_rsa.pub", "certifi/cacert.pem", "py/.env/pyvenv.cfg"] {
        assert!(files.open_on_disk(&harness.write(name, "x")).is_ok(), "{name}");
    }
}

#[tokio::test]
async fn terrets_home_is_closed_inside_a_root_but_for_what_a_row_lends() {
    let builder = Harness::builder().file("~/.terret/patch.yml", "").file("~/.terret/skills/a.md", "");
    let (harness, files) = boot(builder, json!({"roots": "~"})).await;
    let (home, skills) = (harness.ctx().host().home(), harness.ctx().host().home().join("skills"));
    symlink("../patch.yml", skills.join("link")).unwrap();
    harness.ctx().add(Arc::new(Readable(skills.clone())));

    assert!(closed(&*files, &home.join("patch.yml")).await && closed(&*files, &skills.join("link")).await);
    assert!(files.open_on_disk(&skills.join("a.md")).is_ok());
    assert!(denied(files.resolve(&skills.join("a.md"), Access::Write)));
}

#[tokio::test]
async fn what_git_would_obey_cannot_be_written() {
    let (harness, files) = project().await;
    harness.write(".git/config", "[core] # mine\n\thooksPath = .githooks\n[include]\n\tpath = ../common.ini\n");
    for name in ["bare/HEAD", "bare/objects/pack/a", "other/.git/config", "other/scripts/a"] {
        harness.write(name, "");
    }
    symlink("../scripts", harness.project().join("other/.git/hooks")).unwrap();
    let writable = |name: &str| !denied(files.resolve(&harness.project().join(name), Access::Write));
    for name in [
        ".git/config",
        ".git/hooks/pre-commit",
        ".GIT/Hooks/pre-commit",
        ".git/modules/sub/config",
        ".git/modules/sub/hooks/post-checkout",
        ".git/worktrees/w/commondir",
        ".git/worktrees/w/config.worktree",
        "sub/.git",
        "bare/hooks/update",
        ".githooks/pre-push",
        "common.ini",
        "other/scripts/pre-commit",
    ] {
        assert!(!writable(name), "{name}");
    }
    for name in [".git/info/exclude", ".gitignore", "src/hooks/use.ts", "config", ".github/config"] {
        assert!(writable(name), "{name}");
    }
    assert!(files.open_on_disk(&harness.project().join(".git/config")).is_ok());
}

#[tokio::test]
async fn a_write_keeps_mode_and_links_and_leaves_nothing_behind() {
    let (harness, files) = project().await;
    let (script, root) = (harness.write("run.sh", "old"), harness.project());
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    symlink(&script, root.join("soft")).unwrap();
    let reader = fs::File::open(&script).unwrap();
    files.write(&root.join("soft"), b"newer".into()).await.unwrap();
    assert_eq!(read_to_string(reader).unwrap(), "old", "a reader never sees half a write");
    assert_eq!((fs::read(&script).unwrap(), script.metadata().unwrap().mode() & 0o777), (b"newer".into(), 0o750));

    fs::hard_link(&script, root.join("hard")).unwrap();
    files.write(&root.join("hard"), b"both".into()).await.unwrap();
    assert_eq!(fs::read(&script).unwrap(), b"both");
    assert!(root.join("soft").is_symlink() && fs::read_dir(root).unwrap().count() == 3);
}

#[tokio::test]
async fn only_regular_files_are_opened() {
    let (harness, files) = project().await;
    harness.write("folder/a", "");
    assert!(std::process::Command::new("mkfifo").arg(harness.project().join("pipe")).status().unwrap().success());
    for (name, cause) in [("pipe", "pipe"), ("folder", "folder"), ("", "folder")] {
        let path = harness.project().join(name);
        assert!(files.open_on_disk(&path).unwrap_err().to_string().contains(&format!("a {cause}")), "{name}");
        assert!(files.write(&path, b"x".into()).await.is_err(), "{name}");
    }
}
