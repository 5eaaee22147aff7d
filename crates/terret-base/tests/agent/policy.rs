use serde_json::{Value, json};
use terret_core::kernel::{Row, check};
use terret_core::log::{Answer, Event};
use terret_core::session::Sessions;
use terret_core::testing::Harness;
use terret_core::tool::pipeline;

use crate::support::{User, kinds, set_mode, with_tools};

pub(crate) async fn allow_list(config: Value) -> Harness {
    with_tools(Harness::builder().row("Terret::Fs::Local", json!({})).row("Terret::AllowList", config)).await
}

async fn approvals(config: Value) -> Harness {
    with_tools(Harness::builder().row("Terret::Modes", json!({})).row("Terret::Approvals", config)).await
}

pub(crate) async fn runs(harness: &Harness, command: &str) -> bool {
    !harness.call("Bash", json!({"command": command})).await.failed
}

fn offered(harness: &Harness) -> Vec<String> {
    pipeline::offered(&harness.session).iter().map(|spec| spec.name.clone()).collect()
}

#[tokio::test]
async fn only_what_the_allow_list_names_is_offered_or_run() {
    let harness = allow_list(json!({"patterns": ["R*", "{Edit,Job}", "mcp__git__*"], "deny": ["Job"]})).await;
    assert_eq!(offered(&harness), ["Edit", "Read"]);
    assert!(harness.call("Bash", json!({})).await.text().contains("`patterns`"));
    assert!(
        pipeline::might_offer(harness.ctx(), "mcp__git__") && !pipeline::might_offer(harness.ctx(), "mcp__other__")
    );
    assert!(offered(&allow_list(json!({})).await).is_empty());
}

#[tokio::test]
async fn every_part_of_a_command_must_be_allowed() {
    let harness = allow_list(json!({"patterns": ["Bash(git status*)", "Bash(head *)"]})).await;
    for command in
        ["git status", "git  status -s 2>&1 | head -n \"$N\"", "(git status 'a;b') >/dev/null && git status # rm"]
    {
        assert!(runs(&harness, command).await, "{command}");
    }
    let more_than_it_says = [
        "git status && rm x",
        "git status; rm x",
        "git status\nrm x",
        "git status 'a'\n\\rm x",
        "git status & rm x",
        "git status $(rm x)",
        "git status \"`rm x`\"",
        "git status <(rm x)",
        "git status > ~/.bashrc",
        "GIT_PAGER=rm git status",
        "PATH=.; git status",
        "for PATH in .; do git status; done",
        "git() { rm x; }; git status",
        "git status ${x:=a} ${x@P}",
        "git status $((a[$x]))",
        "head -1 <<E\n`rm x`\nE",
        "\"git status/../rm\" x",
        "git status 'unclosed",
        "git status\r#; rm x",
        "export PATH=.; git status",
        "",
        "# nothing",
    ];
    for command in more_than_it_says {
        assert!(!runs(&harness, command).await, "{command:?}");
    }
}

#[tokio::test]
async fn a_deny_sees_through_the_usual_disguises() {
    let harness = allow_list(json!({"patterns": ["*"], "deny": ["Bash(rm *)"]})).await;
    let disguised = [
        "rm x",
        "ls && rm x",
        "echo $(rm x)",
        "/bin/rm x",
        "\\rm x",
        "'r'm x",
        "A=1 rm x",
        "sudo -u me rm x",
        "find . -exec rm {} +",
        "bash -c 'ls; rm x'",
        "env sh -c \"eval 'rm x'\"",
        "if true; then rm x; fi",
        "rm x (",
        "ls 'a'\n\\rm x",
    ];
    for command in disguised {
        assert!(!runs(&harness, command).await, "{command}");
    }
    assert!(harness.call("Job", json!({"command": "rm x"})).await.failed);
    for command in ["git rm x", "echo rm x", "for f in *; do wc \"$f\"; done", "cat <<'E'\nrm x\nE"] {
        assert!(runs(&harness, command).await, "{command}");
    }
}

#[tokio::test]
async fn a_path_rule_is_not_met_by_a_detour() {
    let harness = allow_list(json!({"patterns": ["Edit(src/*)", "Read"], "deny": ["Read(private/*)"]})).await;
    let _ = [harness.write("src/a.rs", ""), harness.write("private/b", "")];
    std::os::unix::fs::symlink("../private", harness.project().join("src/link")).unwrap();
    let cases = [
        ("Edit", "src/a.rs", true),
        ("Edit", "./src/new/c.rs", true),
        ("Edit", "src/../top", false),
        ("Edit", "src/link/b", false),
        ("Read", "src/a.rs", true),
        ("Read", "src/link/b", false),
    ];
    for (tool, path, allowed) in cases {
        assert_eq!(!harness.call(tool, json!({"path": path})).await.failed, allowed, "{tool} {path}");
    }
}

#[test]
fn a_bad_rule_is_a_config_error() {
    for rule in ["Bash(git", "git status", "Bash([)", ""] {
        let error = check(&[Row::new("allow_list", "Terret::AllowList", json!({"patterns": [rule]}))]).unwrap_err();
        assert!(error.to_string().contains("is not a rule"), "{error}");
    }
}

#[tokio::test]
async fn ask_mode_asks_about_changes_and_logs_both_sides() {
    let harness = approvals(json!({"allow": ["Bash(ls*)"]})).await;
    assert!(harness.call("Edit", json!({"path": "a"})).await.text().contains("nobody is here"));
    let user = User::join(&harness.session, Some(Answer::Reject));
    assert!(
        runs(&harness, "ls -l").await && !harness.call("Read", json!({})).await.failed && user.asked.lock().is_empty()
    );
    assert!(!runs(&harness, "make").await);
    assert!(kinds(&harness.events().await).ends_with("asked answered call_ended"));
}

#[tokio::test]
async fn always_saves_exactly_the_rules_that_it_offered() {
    let harness = approvals(json!({})).await;
    let user = User::join(&harness.session, Some(Answer::Always));
    let looped = "for f in *.[ch]; do wc $f; done";
    assert!(runs(&harness, "git status && rm *.o").await && runs(&harness, looped).await);
    assert_eq!(user.asked.lock()[0], ["Bash(git status)", r"Bash(rm \*.o)"]);
    *user.answer.lock() = Some(Answer::Reject);
    assert!(runs(&harness, "rm *.o; git status").await && runs(&harness, looped).await);
    assert!(!runs(&harness, "rm main.c x.o").await && !runs(&harness, "git status && rm x").await);
}

#[tokio::test]
async fn auto_mode_asks_only_about_what_is_not_contained() {
    let harness = approvals(json!({"mode": "auto", "ask": ["Bash(git push*)"], "deny": ["Edit(*.lock)"]})).await;
    let user = User::join(&harness.session, Some(Answer::Once));
    assert!(runs(&harness, "make").await && !harness.call("Edit", json!({"path": "a"})).await.failed);
    assert!(harness.call("Edit", json!({"path": "Cargo.lock"})).await.failed && user.asked.lock().is_empty());
    assert!(runs(&harness, "make && git push").await && !harness.call("Job", json!({})).await.failed);
    assert_eq!(*user.asked.lock(), [vec![], vec!["Job"]]);
}

#[tokio::test]
async fn read_only_refuses_before_asking_and_binds_subagents() {
    let mut harness = approvals(json!({"allow": ["Bash"]})).await;
    let user = User::join(&harness.session, Some(Answer::Once));
    set_mode(&harness.session, "read-only").await.unwrap();
    harness.session = harness.ctx().get::<Sessions>().unwrap().create_child(&harness.session).await.unwrap();
    set_mode(&harness.session, "auto").await.unwrap();
    assert!(
        !runs(&harness, "make").await && harness.call("Edit", json!({})).await.failed && user.asked.lock().is_empty()
    );
    assert!(!harness.call("Read", json!({})).await.failed);
}

#[tokio::test]
async fn without_approvals_there_is_no_ask_mode() {
    let harness = with_tools(Harness::builder().row("Terret::Modes", json!({}))).await;
    assert!(set_mode(&harness.session, "ask").await.is_err() && !harness.call("Job", json!({})).await.failed);
}

#[tokio::test]
async fn plan_mode_ends_when_the_user_accepts_and_goes_back_to_the_mode_before() {
    let harness = approvals(json!({"mode": "auto"})).await;
    let user = User::join(&harness.session, Some(Answer::Reject));
    for mode in ["ask", "plan"] {
        set_mode(&harness.session, mode).await.unwrap();
    }
    let plan = json!({"plan": "Run make."});
    assert!(harness.call("ExitPlanMode", plan.clone()).await.failed && !runs(&harness, "make").await);

    *user.answer.lock() = Some(Answer::Once);
    harness.model.call("ExitPlanMode", plan).call("Bash", json!({"command": "make"})).say("made");
    harness.prompt("plan it").await.unwrap();
    assert_eq!((harness.session.setting("mode").as_deref(), user.asked.lock().len()), (Some("ask"), 3));
    let told = harness.events().await.into_iter().filter(|event| matches!(event, Event::Context { .. })).count();
    assert!(told == 2 && !offered(&harness).contains(&"ExitPlanMode".into()));
}
