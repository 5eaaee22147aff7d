use serde_json::json;
use terret_core::testing::Harness;

use crate::rig::{Kind, Rig};

crate::in_each!([native, native_user, landlock, landlock_user, docker]: [
    writes_land_only_in_the_workspace,
    the_users_home_and_terrets_are_out_of_sight,
    the_config_grants_more_paths,
    hidden_files_are_hidden_whenever_they_appear,
    the_home_lasts_and_scratch_does_not,
    terrets_home_stays_hidden_inside_the_workspace,
]);

async fn writes_land_only_in_the_workspace(kind: Kind) {
    let rig = Rig(kind.builder(json!({})).file("~/notes", "mine").boot().await);
    rig.ok(
        "mkdir -p a/b; echo x > a/b/f; mv a/b/f a/g; chmod +x a/g; ln -s /usr a/l; touch -h a/l; echo y > $(mktemp)",
    )
    .await;
    assert_eq!(rig.read("a/g"), "x\n");
    let (home, outside) = (rig.home().display(), rig.outside().display());
    let state = "stat -c '%a %Y %s' ~/notes; ls ~ ..";
    let before = rig.on_host(state);
    rig.run(&format!("echo x > {home}/made; echo x > {outside}/made; chmod 0 {home}/notes; touch -d @1 {home}/notes"))
        .await;
    assert_eq!(rig.on_host(state), before);
    if kind != Kind::Docker {
        assert!(rig.fails("touch /usr/made").await.contains("`write` in the `sandbox` row"));
    }
    rig.shutdown().await;
    assert_eq!(rig.on_host("ls -A"), "a\n");
}

async fn the_users_home_and_terrets_are_out_of_sight(kind: Kind) {
    let files = ["notes", ".ssh/id", ".cargo/credentials.toml", ".terret/patch.yml"];
    let builder =
        files.iter().fold(kind.builder(json!({})), |builder, file| builder.file(format!("~/{file}"), "private"));
    let rig = Rig(builder.boot().await);
    for file in files {
        let told = rig.fails(&format!("cat {}/{file}", rig.home().display())).await;
        assert!(!told.contains("private") && told.contains("is outside the sandbox"), "{told}");
    }
    rig.shutdown().await;
}

async fn the_config_grants_more_paths(kind: Kind) {
    let builder = kind.builder(json!({"read": ["~"], "write": ["~/out"]})).file("~/.aws/config", "private");
    let rig =
        Rig(builder.file("~/data", "given").file("~/out/old", "").file("~/.terret/patch.yml", "private").boot().await);
    let home = rig.home().display();
    assert_eq!(rig.ok(&format!("cat {home}/data; echo new > {home}/out/new; touch ~/own")).await, "given");
    assert_eq!(rig.on_host("cat ~/out/new"), "new\n");
    for script in ["echo x > {}/data", "cat {}/.aws/config", "cat {}/.terret/patch.yml"] {
        rig.fails(&script.replace("{}", &home.to_string())).await;
    }
    rig.shutdown().await;

    let rig = kind.builder(json!({"read": ["~/typo"]})).boot().await;
    assert!(rig.session.enclosure().await.err().unwrap().to_string().contains("typo cannot be granted"));
}

async fn hidden_files_are_hidden_whenever_they_appear(kind: Kind) {
    let rig = Rig(kind.builder(json!({})).file(".env", "private").file(".env.example", "public").boot().await);
    assert_eq!(rig.ok("cat .env.example").await, "public");
    assert!(rig.fails("cat .env").await.contains("`hidden` in the `workspace` row"));
    rig.write("deep/er/still/server.key", "private");
    rig.write("deep/.ssh/config", "private");
    rig.on_host("echo private > saved; mv saved .env; echo private > real; ln -s real prod.env");
    for script in [
        "cat .env",
        "cat deep/er/still/server.key",
        "cat deep/.ssh/config",
        "cat prod.env",
        "mv .env x",
        "ln .env x",
        ": > .env",
    ] {
        assert!(!rig.fails(script).await.contains("private"));
    }
    assert_eq!(rig.read(".env"), "private\n");
    rig.shutdown().await;
}

async fn the_home_lasts_and_scratch_does_not(kind: Kind) {
    let mut rig = kind.boot().await;
    let scratch = rig.ok("mkdir -p ~/.cache; echo kept > ~/.cache/f; mktemp").await;
    rig.reopen_in(rig.project().into()).await;
    assert_eq!(rig.ok(&format!("cat ~/.cache/f; test ! -e {scratch}")).await, "kept\n");
    assert!(!rig.home().join(".cache").exists() && !std::path::Path::new(scratch.trim()).exists());
    rig.shutdown().await;
}

async fn terrets_home_stays_hidden_inside_the_workspace(kind: Kind) {
    let rig = Rig(kind.builder(json!({})).var("TERRET_HOME", "state").file("state/patch.yml", "private").boot().await);
    if kind.has_mounts() {
        rig.ok("touch ~/own").await;
        assert!(!rig.fails("cat state/patch.yml || echo x > state/made || mv state moved").await.contains("private"));
    } else {
        assert!(rig.session.enclosure().await.err().unwrap().to_string().contains("set TERRET_HOME"));
    }
    rig.shutdown().await;
}

mod toolchains {
    use super::*;

    crate::in_each!([native, native_user, landlock]: [
        programs_and_packages_in_the_home_can_be_used,
        a_link_in_the_workspace_grants_nothing,
        a_package_that_the_user_fetches_after_a_failure_is_found,
    ]);

    async fn a_package_that_the_user_fetches_after_a_failure_is_found(kind: Kind) {
        let rig = Rig(kind.builder(json!({})).file("~/.cargo/registry/old", "").boot().await);
        let read = "cat ${CARGO_HOME:-~/.cargo}/registry/new";
        rig.fails(read).await;
        rig.on_host("printf fetched > ~/.cargo/registry/new");
        assert_eq!(rig.ok(read).await, "fetched");
        rig.shutdown().await;
    }

    async fn a_link_in_the_workspace_grants_nothing(kind: Kind) {
        let project = tempfile::tempdir().unwrap();
        let root = project.path().canonicalize().unwrap();
        let boot = async |config| {
            let path = format!("{}/.venv/bin:/usr/bin:/bin", root.display());
            let builder = Harness::builder().var("PATH", &path).file("~/papers/a", "private").file("~/.gitconfig", "");
            let mut rig =
                Rig(builder.row("Terret::Workspace", json!({"roots": root})).row(kind.plugin(), config).boot().await);
            rig.reopen_in(root.clone()).await;
            rig.on_host(
                "mkdir -p .venv/bin; ln -sfn ~/papers .venv/lib; ln -sf /bin/sh .venv/bin/git; echo ': > ran' > config",
            );
            rig
        };
        let rig = boot(json!({})).await;
        rig.fails("cat .venv/lib/a").await;
        assert!(!rig.has("ran"));
        rig.shutdown().await;
        let rig = boot(json!({"read": [root.join(".venv/lib")]})).await;
        assert!(rig.session.enclosure().await.err().unwrap().to_string().contains("papers instead"));
    }

    async fn programs_and_packages_in_the_home_can_be_used(kind: Kind) {
        let builder = kind.builder(json!({})).file("~/.rustup/tool", "tool ").file("~/.cargo/registry/old", "old ");
        let mut rig = Rig(builder.boot().await);
        let read = "cat $RUSTUP_HOME/tool ${CARGO_HOME:-~/.cargo}/registry/old";
        assert_eq!(rig.ok(read).await, "tool old ");
        rig.fails("touch $RUSTUP_HOME/made").await;
        if kind.has_mounts() {
            rig.ok("echo new > ~/.cargo/registry/new; echo changed > ~/.cargo/registry/old").await;
            rig.reopen_in(rig.project().into()).await;
            assert_eq!(rig.ok("cat ~/.cargo/registry/new").await, "new\n");
        }
        assert_eq!(rig.on_host("cat ~/.cargo/registry/*"), "old ");
        rig.shutdown().await;
    }
}
