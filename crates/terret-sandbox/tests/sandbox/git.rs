use serde_json::json;

use crate::rig::{Kind, Rig, until};

crate::in_each!([native, native_user, landlock, landlock_user, docker]: [
    commits_are_the_users,
    hooks_and_config_stay_as_they_were,
    the_users_own_changes_stay,
    a_linked_worktree_commits,
    a_pointer_alone_grants_nothing,
    a_new_repository_can_be_set_up_but_not_armed,
    a_worktree_can_be_added_and_removed,
    a_job_cannot_arm_a_repository_between_commands,
]);

const IDENTITY: &str = "[user]\nname = Ada \\\"A\\\" L\nemail = ada@example.com\n[http]\nextraHeader = private\n";
/// A repository and a worktree of it, both outside the workspace.
const ELSEWHERE: &str = "git init -q ../main; cd ../main; git commit --allow-empty -m first; git worktree add ../other";

async fn with_identity(kind: Kind) -> Rig {
    Rig(kind.builder(json!({})).file("~/.gitconfig", IDENTITY).boot().await)
}

async fn in_repository(kind: Kind) -> Rig {
    let rig = with_identity(kind).await;
    rig.on_host("git init -q; git commit -q --allow-empty -m first");
    rig
}

async fn commits_are_the_users(kind: Kind) {
    let rig = in_repository(kind).await;
    rig.on_host(
        "echo tracked > test.key; touch -d @1000000 test.key; git add .; git commit -qm key; echo private > .env",
    );
    rig.ok("echo a > a; git add -A && git commit -qam inside && git gc -q").await;
    assert_eq!(rig.on_host("git show --name-only --format='%an %s'"), "Ada \"A\" L inside\n\na\n");
    assert!(!rig.ok("git config --list").await.contains("private"));
    rig.shutdown().await;
}

async fn hooks_and_config_stay_as_they_were(kind: Kind) {
    let rig = in_repository(kind).await;
    rig.on_host(
        "echo mine > .git/hooks/pre-push; mkdir own; git config core.hooksPath own; git config include.path ../common
         touch common; git init -q --separate-git-dir .git/module nested
         mkdir .git/modules; mv .git/module .git/modules/m
         echo 'gitdir: ../.git/modules/m' > nested/.git",
    );
    let state = "cat .git/config .git/hooks/pre-push common nested/.git .git/modules/m/config
                 ls .git/hooks own; ls -d .git/co*";
    let before = rig.on_host(state);
    for change in [
        "echo x > .git/hooks/pre-commit",
        "rm .git/hooks/pre-push",
        "git config core.pager x",
        "echo x > own/pre-commit",
        "echo '[core] pager = x' > common",
        "echo ../elsewhere > .git/commondir",
        "echo '[core] pager = x' > .git/config.worktree",
        "git -C nested config core.pager x",
        "echo 'gitdir: ../.git' > nested/.git",
        "mkdir -p mine && touch mine/pre-commit && mv .git/hooks .git/old && ln -s ../mine .git/hooks",
        "test ! -e copy && cp -r .git copy && echo x > copy/hooks/pre-commit && mv -T .git moved && mv copy .git",
    ] {
        let ran = rig.run(change).await;
        assert!(!ran.exit.success() || ran.note.contains("undone"), "{change}: {ran:?}");
        let real =
            |listing: String| listing.lines().filter(|line| !line.ends_with(".sample")).collect::<Vec<_>>().join("\n");
        assert_eq!(real(rig.on_host(state)), real(before.clone()), "{change}");
    }
    assert!(rig.notices().await.iter().any(|notice| notice.contains("commondir")));
    rig.shutdown().await;
}

async fn the_users_own_changes_stay(kind: Kind) {
    let rig = with_identity(kind).await;
    rig.ok("touch a").await;
    for pager in ["first", "second"] {
        rig.on_host(&format!("git init -q; git config core.pager {pager}; echo {pager} > .git/hooks/pre-push"));
        rig.ok("touch a").await;
        rig.run("git config core.pager x; echo x > .git/hooks/pre-push").await;
        assert_eq!(rig.on_host("git config core.pager; cat .git/hooks/pre-push"), format!("{pager}\n{pager}\n"));
    }
    rig.shutdown().await;
}

async fn a_linked_worktree_commits(kind: Kind) {
    let rig = with_identity(kind).await;
    rig.on_host(&format!("{ELSEWHERE}; git worktree add -q ../project; touch own"));
    rig.ok("echo a > a; git add a && git commit -qm inside").await;
    assert_eq!(rig.on_host("git -C ../main log -1 --format=%s project"), "inside\n");
    rig.fails("cat ../main/own").await;
    rig.run("git config core.pager x; echo x > ../main/.git/hooks/pre-commit; git worktree prune; echo x > .git").await;
    rig.on_host("git status; git -C ../other status; test -z \"$(git config core.pager)\"");
    rig.on_host("test ! -e ../main/.git/hooks/pre-commit");
    rig.shutdown().await;
}

async fn a_pointer_alone_grants_nothing(kind: Kind) {
    let rig = with_identity(kind).await;
    rig.on_host(&format!("{ELSEWHERE}; cp ../other/.git ../project"));
    rig.fails("cat ../main/.git/HEAD").await;
    rig.shutdown().await;
}

async fn a_new_repository_can_be_set_up_but_not_armed(kind: Kind) {
    let rig = with_identity(kind).await;
    rig.ok("git init -q && git config user.name Bo").await;
    rig.ok(
        "git remote add origin https://example.com/r && git commit -q --allow-empty -m first && git clone -q . copy",
    )
    .await;
    rig.ok("rm -rf copy").await;
    rig.write("src/main.c", "");
    let ran = rig.run("git config core.hooksPath src; git config user.name Cy; echo x > .git/hooks/pre-commit").await;
    assert!(ran.note.contains("undone") && !rig.has(".git/hooks/pre-commit") && rig.has("src/main.c"), "{ran:?}");
    let config = rig.read(".git/config");
    assert!(config.contains("Cy") && config.contains("example.com") && !config.contains("src"), "{config}");
    assert!(rig.on_host("cat ~/.terret/sandbox/*/undone/config.*").contains("hooksPath"));
    rig.shutdown().await;
}

async fn a_worktree_can_be_added_and_removed(kind: Kind) {
    let rig = in_repository(kind).await;
    rig.ok("git worktree add -q side").await;
    rig.ok("git -C side commit -q --allow-empty -m side").await;
    rig.ok("git worktree remove side").await;
    assert_eq!(rig.on_host("git log -1 --format=%s side; ls"), "side\n");
    rig.shutdown().await;
}

async fn a_job_cannot_arm_a_repository_between_commands(kind: Kind) {
    let rig = in_repository(kind).await;
    rig.ok("(until test -e go; do sleep 0.01; done; echo x > .git/hooks/pre-commit; touch tried) &> /dev/null &").await;
    rig.write("go", "");
    until("the job", || rig.has("tried")).await;
    rig.shutdown().await;
    assert!(!rig.has(".git/hooks/pre-commit"));
}
