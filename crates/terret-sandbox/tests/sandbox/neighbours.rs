//! Sessions that run at the same time, in one workspace.

use serde_json::json;
use terret_core::session::Sessions;

use crate::rig::{Kind, Rig, Sleep, until};

crate::in_each!([native, native_user]: [
    they_share_no_scratch_space_process_terminal_or_network,
    they_share_what_is_fetched,
    a_new_one_sees_the_host_as_it_now_is,
    one_goes_on_when_the_other_has_closed,
    moving_a_mount_uncovers_nothing,
]);

async fn they_share_no_scratch_space_process_terminal_or_network(kind: Kind) {
    let (mut rig, sleep) = (kind.boot().await, Sleep::new());
    let spaces = "readlink /proc/self/ns/{ipc,mnt,net,pid}; stat -c %d /dev/pts /proc /tmp /var/tmp /dev/shm";
    let first = rig.ok(&format!("touch {{/tmp,/var/tmp,/dev/shm}}/own; {spaces}")).await;
    let _job = rig.spawn(&format!("{sleep}")).await;
    until("the job", || sleep.count() == 1).await;

    rig.open_another().await;
    let second = rig.ok(spaces).await;
    assert!(first.lines().count() == 9 && first.lines().all(|own| second.lines().all(|other| own != other)));
    rig.fails("cat /tmp/own || cat /var/tmp/own || cat /dev/shm/own").await;
    rig.fails("grep -a 'slee[p]' /proc/[0-9]*/cmdline").await;
    rig.run("kill -9 -1").await;
    assert_eq!(sleep.count(), 1);
    rig.shutdown().await;
}

async fn they_share_what_is_fetched(kind: Kind) {
    let mut rig = Rig(kind.builder(json!({})).file("~/.cargo/registry/old", "").boot().await);
    rig.ok("printf 'one ' > ~/.cargo/registry/first; test ! -e ~/.cargo/registry/users").await;
    rig.on_host("printf two > ~/.cargo/registry/users");
    rig.open_another().await;
    assert_eq!(rig.ok("cat ~/.cargo/registry/{first,users}").await, "one two");
    rig.shutdown().await;
}

async fn a_new_one_sees_the_host_as_it_now_is(kind: Kind) {
    let builder = kind.builder(json!({"read": ["~/data", "~/note"]}));
    let mut rig = Rig(builder.file("~/data/f", "old").file("~/note", "old").boot().await);
    rig.ok("true").await;
    rig.on_host("cd; mv data gone; mkdir data; printf 'new ' > data/f; printf new > saved; mv saved note");
    rig.open_another().await;
    assert_eq!(rig.ok("cat ~/data/f ~/note").await, "new new");
    rig.fails("touch ~/data/made").await;
    rig.shutdown().await;
}

async fn one_goes_on_when_the_other_has_closed(kind: Kind) {
    let mut rig = kind.boot().await;
    rig.ok("true").await;
    let first = rig.open_another().await;
    rig.ok("echo kept > /tmp/own").await;
    rig.ctx().get::<Sessions>().unwrap().close(first.id()).await;
    rig.write(".env", "private");
    assert_eq!(rig.ok("! cat .env 2> /dev/null; cat /tmp/own").await, "kept\n");
    rig.shutdown().await;
}

async fn moving_a_mount_uncovers_nothing(kind: Kind) {
    let builder = kind.builder(json!({"write": ["~/src/lib"]})).file("~/src/lib/f", "real");
    let mut rig = Rig(builder.file(".env", "private").boot().await);
    rig.ok("mv ~/src ~/old; mkdir -p ~/src/lib").await;
    rig.open_another().await;
    assert_eq!(rig.ok("cat ~/src/lib/f; ls ~/old/lib").await, "real");

    // The project lies in the sandbox's scratch space.
    rig.ok(r#"mv "${PWD%/*}" /tmp/moved; mkdir -p "$PWD"; touch "$PWD/new.pem""#).await;
    rig.write("new.pem", "private");
    let ran = rig.run("cat /tmp/moved/project/new.pem new.pem").await;
    assert!(!ran.text.contains("private") && ran.note.contains("restarted"), "{ran:?}");
    rig.shutdown().await;
}
