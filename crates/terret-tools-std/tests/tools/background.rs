use terret_core::log::Event;

use super::*;

#[tokio::test]
async fn a_collect_waits_and_gives_each_byte_once() {
    let harness = boot().await;
    ok(&harness, "Bash", json!({"command": "export WORD=first"})).await;
    let command = "echo $WORD; echo $$ > pid; until [ -e go ]; do sleep 0.01; done; sleep 1; echo second >&2; exit 3";
    assert_eq!(ok(&harness, "job_start", json!({"command": command})).await, "Started job1");
    pid_in(&harness.project().join("pid")).await;
    assert_eq!(
        ok(&harness, "job_collect", json!({"id": "job1", "timeout": 50})).await,
        "first\n[job1 is still running]"
    );
    harness.write("go", "");
    assert_eq!(fails(&harness, "job_collect", json!({"id": "job1"})).await, "second\n[job1 has ended: exit code 3]");
    assert!(harness.session.take_inbox().is_empty(), "it was collected, so there is nothing to tell");
    assert_has(fails(&harness, "job_collect", json!({"id": "1"})).await, "job1");
}

#[tokio::test]
async fn the_model_is_told_when_a_job_ends() {
    let harness = boot().await;
    ok(&harness, "job_start", json!({"command": "true"})).await;
    let notice = Event::context("jobs", "The background job job1 has ended: exit code 0. job_collect has its output.");
    until("the notice comes", || harness.session.take_inbox() == [notice.clone()]).await;
}

#[tokio::test]
async fn a_secret_is_not_split_between_collects() {
    let harness = boot().await;
    let (start, rest) = SECRET.split_at(12);
    let command = format!("printf {start}; echo $$ > pid; until [ -e go ]; do sleep 0.01; done; echo {rest}");
    ok(&harness, "job_start", json!({"command": command})).await;
    pid_in(&harness.project().join("pid")).await;
    assert_eq!(ok(&harness, "job_collect", json!({"id": "job1", "timeout": 50})).await, "[job1 is still running]");
    harness.write("go", "");
    assert_has(ok(&harness, "job_collect", json!({"id": "job1"})).await, "[REDACTED]\n");
}

#[tokio::test]
async fn a_stop_or_the_sessions_end_kills_all_that_a_job_started() {
    let harness = boot().await;
    ok(&harness, "job_start", json!({"command": "trap '' TERM; sleep 600 & echo $! > one"})).await;
    ok(&harness, "job_start", json!({"command": "sleep 600 & echo $! > two; wait"})).await;
    let (one, two) = (pid_in(&harness.project().join("one")).await, pid_in(&harness.project().join("two")).await);
    ok(&harness, "job_stop", json!({"id": "job1"})).await;
    until_dead(&one).await;
    harness.shutdown().await;
    until_dead(&two).await;
}

#[tokio::test]
async fn jobs_are_bounded_in_number() {
    let harness = boot().await;
    for _ in 0..16 {
        ok(&harness, "job_start", json!({"command": "sleep 600"})).await;
    }
    assert_has(fails(&harness, "job_start", json!({"command": "true"})).await, "stop one first");
    ok(&harness, "job_stop", json!({"id": "job2"})).await;
    ok(&harness, "job_start", json!({"command": "true"})).await;
    harness.shutdown().await;
}

/// Types, and reads until the answer comes.
async fn converse(harness: &Harness, text: &str, answer: &str) -> String {
    let mut seen = harness.call("terminal_input", json!({"name": "t", "text": text})).await.text();
    for _ in 0..20 {
        if !seen.contains(answer) {
            seen += &harness.call("terminal_read", json!({"name": "t"})).await.text();
        }
    }
    assert_has(&seen, answer);
    seen
}

#[tokio::test]
async fn a_terminal_is_interactive() {
    let harness = boot().await;
    ok(&harness, "terminal_open", json!({"name": "t"})).await;
    assert_has(fails(&harness, "terminal_open", json!({"name": "t"})).await, "open already");
    let seen =
        converse(&harness, "test -t 0 && printf '1%%\\r\\e[1m%s %s\\e[0m\\n' $((6*7)) $PAGER\n", "\n42 cat\n").await;
    assert!(!seen.contains(['\r', '\x1b']), "{seen:?}");
    converse(&harness, "bash -c 'echo $((6*8)); exec sleep 600'\n", "48\n").await;
    converse(&harness, "\u{3}", "^C").await;
    converse(&harness, "exit 5\n", "t has ended: exit code 5").await;
    assert_has(fails(&harness, "terminal_input", json!({"name": "t", "text": "a"})).await, "has ended");
}

#[tokio::test]
async fn a_terminal_takes_its_arguments_as_they_are_and_dies_when_closed() {
    let harness = boot().await;
    let argv = ["bash", "-c", "echo \"$0\"; echo $$ > pid; sleep 600", "a b; $(c) 'd'"];
    let opened = ok(&harness, "terminal_open", json!({"name": "t", "argv": argv})).await;
    let pid = pid_in(&harness.project().join("pid")).await;
    assert_has(opened + &ok(&harness, "terminal_close", json!({"name": "t"})).await, "a b; $(c) 'd'\n");
    until_dead(&pid).await;
    assert_has(fails(&harness, "terminal_read", json!({"name": "t"})).await, "not known");
}
