use std::time::Duration;

use futures::FutureExt;
use serde_json::json;
use terret_core::kernel::{Descriptor, Finding};
use terret_core::seam::{Exit, Io, SandboxError, Signal};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::rig::{Kind, Rig, Sleep, until};

crate::in_each!([native, native_user, landlock, landlock_user, docker, none]: [
    pipes_and_exits_are_the_processs_own,
    a_terminal_has_its_size_and_an_end,
    what_cannot_start_says_why,
    a_kill_reaches_all_that_the_process_started_and_no_other,
    the_exit_does_not_wait_for_a_child_that_holds_the_output,
    an_earlier_survivor_does_not_hold_the_output_open,
    a_process_is_alone_until_it_leaves_something_running,
    what_a_child_prints_just_after_the_exit_is_kept,
    dropping_the_handle_kills,
    closing_the_session_ends_what_was_left_running,
    no_secret_or_descriptor_is_inherited,
    nothing_runs_outside_the_workspace,
    the_doctor_names_the_layers,
]);

async fn pipes_and_exits_are_the_processs_own(kind: Kind) {
    let rig = kind.boot().await;
    let mut process = rig.spawn("cat; echo err >&2; exit 7").await;
    process.stdin.write_all(b"in").await.unwrap();
    process.stdin.shutdown().await.unwrap();
    drop(process.stdin);
    assert_eq!(process.control.wait().await.unwrap(), Exit::Code(7));
    let (mut output, mut errors) = (String::new(), String::new());
    process.stdout.read_to_string(&mut output).await.unwrap();
    process.stderr.read_to_string(&mut errors).await.unwrap();
    assert_eq!([output, errors], ["in", "err\n"]);
    assert_eq!(process.control.wait().await.unwrap(), Exit::Code(7));
    assert_eq!(rig.run("kill -USR1 $$").await.exit, Exit::Signal(libc::SIGUSR1));
    assert_eq!(rig.ok("yes | head -1; echo named > /dev/stdout").await, "y\nnamed\n");
    rig.fails(": < /dev/tty").await;
    rig.shutdown().await;
}

async fn a_terminal_has_its_size_and_an_end(kind: Kind) {
    let rig = kind.boot().await;
    let spec = rig.spec("read -r word; stty size < /dev/tty; echo \"<$word>\"", Io::Terminal { rows: 30, columns: 99 });
    let mut process = rig.enclosure().await.spawn(spec).await.unwrap();
    process.stdin.write_all(b"typed\n").await.unwrap();
    let mut screen = String::new();
    process.stdout.read_to_string(&mut screen).await.unwrap();
    assert_eq!(screen, "typed\r\n30 99\r\n<typed>\r\n");
    rig.shutdown().await;
}

async fn what_cannot_start_says_why(kind: Kind) {
    let rig = kind.boot().await;
    let (mut program, mut folder) = (rig.spec("", Io::Pipes), rig.spec("", Io::Pipes));
    (program.argv, folder.cwd) = (vec!["no-such-program".into()], rig.project().join("no-such-folder"));
    for (spec, cause) in [(program, "no-such-program"), (folder, "no-such-folder")] {
        let error = rig.enclosure().await.spawn(spec).await.err().unwrap();
        assert!(matches!(&error, SandboxError::Spawn(why) if why.contains(cause)), "{error}");
    }
    rig.shutdown().await;
}

async fn a_kill_reaches_all_that_the_process_started_and_no_other(kind: Kind) {
    let (rig, doomed, other) = (kind.boot().await, Sleep::new(), Sleep::new());
    let _job = rig.spawn(&format!("{other}")).await;
    let process = rig.spawn(&format!("trap '' TERM; (setsid {doomed} &); setsid {doomed} & {doomed}; true")).await;
    until("the commands", || doomed.count() == 3 && other.count() == 1).await;
    process.control.signal(Signal::Terminate);
    process.control.signal(Signal::Kill);
    assert_eq!(process.control.wait().await.unwrap(), Exit::Signal(libc::SIGKILL));
    until("their end", || doomed.count() == 0).await;
    assert_eq!(other.count(), 1);
    rig.shutdown().await;
}

async fn the_exit_does_not_wait_for_a_child_that_holds_the_output(kind: Kind) {
    let (rig, sleep) = (kind.boot().await, Sleep::new());
    let mut process = rig.spawn(&format!("{sleep} & printf own; exit 3")).await;
    assert_eq!(process.control.wait().await.unwrap(), Exit::Code(3));
    until("the child", || sleep.count() == 1).await;
    process.control.signal(Signal::Kill);
    let mut output = String::new();
    process.stdout.read_to_string(&mut output).await.unwrap();
    assert_eq!(output, "own");
    rig.shutdown().await;
}

async fn an_earlier_survivor_does_not_hold_the_output_open(kind: Kind) {
    let rig = kind.boot().await;
    let earlier = rig.spawn(&format!("{} &", Sleep::new())).await;
    earlier.control.wait().await.unwrap();
    let mut process = rig.spawn("printf own").await;
    process.control.wait().await.unwrap();
    let mut output = String::new();
    timeout(Duration::from_millis(500), process.stdout.read_to_string(&mut output)).await.unwrap().unwrap();
    assert_eq!(output, "own");
    rig.shutdown().await;
}

async fn a_process_is_alone_until_it_leaves_something_running(kind: Kind) {
    for leave in ["sleep 300 &", "(setsid sleep 300 &)"] {
        let rig = kind.boot().await;
        let mut process = rig.spawn(r#"while read -r line; do eval "$line"; printf . >&2; done"#).await;
        for (command, alone) in [("sleep 0; printf %9999s", true), (leave, false)] {
            process.stdin.write_all(format!("{command}\n").as_bytes()).await.unwrap();
            process.stderr.read_u8().await.unwrap();
            assert_eq!(process.control.is_alone().await, alone, "{command}");
            if alone {
                process.stdout.read_exact(&mut [0; 9999]).now_or_never().unwrap().unwrap();
            }
        }
        rig.shutdown().await;
    }
}

async fn what_a_child_prints_just_after_the_exit_is_kept(kind: Kind) {
    let rig = kind.boot().await;
    for _ in 0..20 {
        assert_eq!(rig.ok("seq 1 30000 > >(tac)").await.lines().count(), 30000);
    }
    rig.shutdown().await;
}

async fn dropping_the_handle_kills(kind: Kind) {
    let (rig, sleep) = (kind.boot().await, Sleep::new());
    let process = rig.spawn(&format!("{sleep}; true")).await;
    until("the command", || sleep.count() == 1).await;
    drop(process);
    until("its end", || sleep.count() == 0).await;
    rig.shutdown().await;
}

async fn closing_the_session_ends_what_was_left_running(kind: Kind) {
    let (rig, sleep) = (kind.boot().await, Sleep::new());
    rig.ok(&format!("setsid {sleep} &> /dev/null &")).await;
    rig.ok("true").await;
    until("the command", || sleep.count() == 1).await;
    rig.shutdown().await;
    assert_eq!(sleep.count(), 0);
}

async fn no_secret_or_descriptor_is_inherited(kind: Kind) {
    let rig = Rig(kind.builder(json!({})).var("SOME_API_KEY", "by-name").var("ODD", "known-by-value").boot().await);
    rig.ctx().host().keep_secret("known-by-value");
    let _inheritable = rustix::io::dup(std::fs::File::open(rig.write("held", "")).unwrap()).unwrap();
    let seen = rig.ok("env; ls -l /proc/$$/fd").await;
    assert!(["by-name", "known-by-value", "held", "socket:"].iter().all(|secret| !seen.contains(secret)), "{seen}");
    rig.shutdown().await;
}

async fn nothing_runs_outside_the_workspace(kind: Kind) {
    let mut rig = kind.boot().await;
    rig.reopen_in(rig.home().into()).await;
    let error = rig.session.enclosure().await.err().unwrap().to_string();
    assert!(error.contains("outside the workspace") && error.contains("--workspace"), "{error}");
}

async fn the_doctor_names_the_layers(kind: Kind) {
    let rig = kind.boot().await;
    let plugin = Descriptor::linked().into_iter().find(|plugin| plugin.name == kind.plugin()).unwrap();
    let expected = match kind {
        Kind::Native | Kind::NativeUser => "user, mount, PID and network namespaces",
        Kind::Landlock | Kind::LandlockUser => "Landlock and seccomp alone",
        Kind::Docker => "answers",
        Kind::None => "no sandbox",
    };
    let findings = plugin.diagnose(&json!({}), rig.ctx().host()).await.unwrap();
    assert!(matches!(&findings[..], [Finding::Ready(text)] if text.contains(expected)), "{findings:?}");
}

/// Here a command can reach the sandbox's first process.
mod when_the_sandbox_dies {
    use super::*;

    crate::in_each!([landlock]: [its_processes_end_and_it_is_restarted]);

    async fn its_processes_end_and_it_is_restarted(kind: Kind) {
        let (rig, sleep) = (kind.boot().await, Sleep::new());
        let job = rig.spawn(&format!("{sleep}")).await;
        until("the job", || sleep.count() == 1).await;
        let mut killer = rig.spawn("read -r; kill -9 $PPID").await;
        killer.stdin.write_all(b"\n").await.unwrap();
        assert!(matches!(job.control.wait().await, Err(SandboxError::Lost(_))));
        until("its end", || sleep.count() == 0).await;
        let ran = rig.run("echo again").await;
        assert!(ran.text == "again\n" && ran.note.contains("restarted"), "{ran:?}");
        rig.shutdown().await;
    }
}
