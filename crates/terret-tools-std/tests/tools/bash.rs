use terret_core::CancellationToken;
use terret_core::seam::Exit;
use terret_core::session::Update;

use super::*;

async fn bash(harness: &Harness, command: &str) -> String {
    harness.call("Bash", json!({"command": command})).await.text()
}

#[tokio::test]
async fn the_folder_and_exports_carry_over_and_nothing_else() {
    let harness = rows().var("GONE", "1").boot().await;
    bash(&harness, "mkdir \"it's é\" && cd it* && export KEPT=$'a\\n\"$b\\\\' && unset GONE; PLAIN=1; f() { :; }")
        .await;
    bash(&harness, "set -eux; export SHELLOPTS; declare -rx FIXED=1; exec 9>/dev/null; trap 'echo bye' EXIT").await;
    bash(&harness, "export LAST=2; exit 3").await;
    let state =
        bash(&harness, r#"false; FIXED=0; echo "${PWD##*/}|$KEPT|$GONE|$PLAIN|$FIXED|$LAST|$(type -t f)""#).await;
    assert_eq!(state, "it's é|a\n\"$b\\|||0|2|\n");
}

#[tokio::test]
async fn a_command_never_runs_in_the_wrong_folder() {
    let harness = boot().await;
    bash(&harness, "mkdir sub && cd sub").await;
    std::fs::remove_dir(harness.project().join("sub")).unwrap();
    assert_has(fails(&harness, "Bash", json!({"command": "touch made"})).await, "Nothing ran");
    assert_eq!(bash(&harness, "ls; pwd").await.trim(), harness.project().to_str().unwrap());
}

#[tokio::test]
async fn results_read_as_they_would_in_a_terminal() {
    let harness = boot().await;
    for (command, expected) in [
        ("echo a; echo b >&2; echo c", "a\nb\nc\n"),
        ("cat", "[no output]"),
        ("printf a; exit 37", "a\n[exit code 37]"),
        ("kill -9 $$", "[killed by signal 9]"),
        ("set -e; false; echo no", "[exit code 1]"),
        ("trap 'echo bye >&2' EXIT; echo hi", "hi\nbye\n"),
        (r"printf 'a\0b'", "a␀b"),
        ("exec echo replaced", "replaced\n"),
        (r"printf '\e[31mred\e[0m\tcaf\xe9'", "red\tcaf\u{fffd}"),
        (r"printf '\xe6\x97'; sleep 0.05; printf '\xa5'", "日"),
        ("echo $GIT_EDITOR $PAGER $GIT_TERMINAL_PROMPT $# # a comment", "true cat 0 0\n"),
    ] {
        assert_eq!(bash(&harness, command).await, expected, "{command}");
    }
    assert_has(bash(&harness, "cat <<EOF\nnever closed").await, "never closed\n");
    assert_has(bash(&harness, "echo 'open").await, "[exit code 2]");
    assert_has(fails(&harness, "Bash", json!({"command": "echo a\0b"})).await, "NUL");
    assert_eq!(harness.call("Bash", json!({"command": "exit 4"})).await.exit, Some(Exit::Code(4)));
}

#[tokio::test]
async fn it_returns_at_the_exit_and_what_is_left_may_go_on_writing() {
    let harness = boot().await;
    let text =
        bash(&harness, "(until [ -e go ]; do sleep 0.01; done; echo more && echo $$ > done) & echo started").await;
    assert!(text.starts_with("started\n") && text.contains("still running"), "{text}");
    harness.write("go", "");
    pid_in(&harness.project().join("done")).await;
}

#[tokio::test]
async fn a_timeout_kills_even_what_ignores_it_and_keeps_the_output() {
    let harness = boot().await;
    let command = "trap '' TERM; sleep 600 & echo partial; echo $! > pid; wait";
    let text = fails(&harness, "Bash", json!({"command": command, "timeout": 1000})).await;
    assert!(text.starts_with("partial\n[timed out after 1000 ms"), "{text}");
    until_dead(&pid_in(&harness.project().join("pid")).await).await;
}

#[tokio::test]
async fn output_is_live_and_a_cancel_keeps_it() {
    let (harness, cancel) = (boot().await, CancellationToken::new());
    let mut follower = harness.session.follow(0);
    let call = harness.call_until("Bash", json!({"command": "sleep 600 & echo $! > pid; echo early; wait"}), &cancel);
    let (output, ()) = tokio::join!(call, async {
        while !matches!(follower.next().await.unwrap(), Update::Live { text, .. } if text.contains("early")) {}
        cancel.cancel();
    });
    assert!(output.failed && output.text().starts_with("early\n[the user cancelled"), "{output:?}");
    until_dead(&pid_in(&harness.project().join("pid")).await).await;
    assert_eq!(bash(&harness, "echo alive").await, "alive\n");
}

#[tokio::test]
async fn long_output_keeps_its_ends_and_a_copy_to_page() {
    let harness = boot().await;
    let text = bash(&harness, "seq 300000").await;
    assert!(text.len() < 31_000 && text.starts_with("1\n2\n") && text.ends_with("299999\n300000\n"));
    let path = saved_path(&text);
    assert_has(
        ok(&harness, "Read", json!({"file_path": path, "offset": 150_000, "limit": 1})).await,
        "150000|150000\n",
    );
    assert_has(ok(&harness, "Grep", json!({"pattern": "^", "path": path, "output_mode": "count"})).await, ":300000");

    let flood = bash(&harness, "yes 0123456789abcde | head -c 50000000; echo last").await;
    assert!(flood.ends_with("last\n") && flood.contains("the first part"));
    assert_has(
        ok(&harness, "Read", json!({"file_path": saved_path(&flood), "offset": 2_200_000})).await,
        "ends at line 20",
    );
    bash(&harness, "yes 0123456789abcde | head -c 20000000").await;
    assert_has(fails(&harness, "Read", json!({"file_path": path})).await, "no longer kept");
}

#[tokio::test]
async fn no_cut_shows_part_of_a_secret() {
    let harness = boot().await;
    for shift in [0, 7, 13] {
        harness.write("f", " ".repeat(shift) + &format!("{SECRET} ").repeat(3000) + &" ".repeat(shift));
        assert_no_part_of_the_secret(&bash(&harness, "cat f").await);
    }
}

#[tokio::test]
async fn a_bash_that_stays_is_as_good_as_a_new_one() {
    let harness = boot().await;
    harness.write("tool", "#!/bin/sh\necho own");
    bash(&harness, "mkdir bin sub; export PATH=$PWD/bin:$PATH; cd sub").await;
    for (command, expected) in [
        ("seq 5000 | wc -l | xargs; cat", "5000\n"),
        ("cp ../tool ../bin/seq && chmod +x ../bin/seq", "[no output]"),
        ("seq", "own\n"),
        ("mv ../sub ../old && mkdir ../sub", "[no output]"),
        ("touch made; ls ../sub", "made\n"),
        ("break; continue; echo on", "on\n"),
        ("echo a && sh -c 'exit 3'", "a\n[exit code 3]"),
        ("rm made && rmdir ../sub", "[no output]"),
        ("touch elsewhere", "[exit code 1]"),
        ("ls", "bin\nold\ntool\n"),
    ] {
        let text = bash(&harness, command).await;
        assert!(text.ends_with(expected), "{command}: {text}");
    }
}

#[tokio::test]
async fn a_function_from_the_environment_is_no_program() {
    let harness = rows().var("BASH_FUNC_activate%%", "() { export ACTIVE=1; set -f; }").boot().await;
    bash(&harness, "activate").await;
    assert_eq!(bash(&harness, "echo $ACTIVE /de?").await, "1 /dev\n");
}

#[tokio::test]
async fn a_command_that_times_out_can_tidy_up() {
    let command = "trap 'sleep 0.1; echo tidied; exit' TERM; sleep 600 & wait";
    assert_has(fails(&boot().await, "Bash", json!({"command": command, "timeout": 500})).await, "tidied");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_one_command_left_is_neither_heard_nor_killed_with_the_next() {
    let harness = boot().await;
    harness.write("stray", "echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo stray; echo 1 > said; sleep 600");
    bash(&harness, "setsid -f sh stray").await;
    let pid = pid_in(&harness.project().join("pid")).await;
    assert_eq!(bash(&harness, "touch go; until [ -e said ]; do sleep 0.01; done; echo own").await, "own\n");
    fails(&harness, "Bash", json!({"command": "sleep 600", "timeout": 50})).await;
    assert_eq!(bash(&harness, &format!("kill {pid} && echo alive")).await, "alive\n");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_bash_stays_only_during_a_turn_and_may_die() {
    let harness = boot().await;
    let own = async || bash(&harness, "echo $$").await.trim().to_owned();
    let first = own().await;
    assert_eq!(own().await, first);

    assert!(std::process::Command::new("sh").args(["-c", &format!("kill -9 {first}")]).status().unwrap().success());
    until_dead(&first).await;
    let second = own().await;
    assert_eq!(own().await, second);

    harness.model.say("done");
    harness.prompt("go").await.unwrap();
    until_dead(&second).await;
}
