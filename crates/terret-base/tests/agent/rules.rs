//! Rules under fuzzing, with bash itself as the judge of what a command does.

use std::process::{Command, Stdio};

use serde_json::json;
use terret_core::kernel::{Row, check};
use terret_testkit::Fuzz;

use crate::policy::{allow_list, runs};

#[rustfmt::skip]
const SHELL: &[&str] = &[
    "ok ", "ok ", "ok a", "bad", " bad ", "bad;", " ", " ", ";", "; ok ", "&", " && ", " | ", "|&", "\n", "\nok ", "(", ")",
    "$(", "$(ok a)", "`", "<(", ">(", "'", "'a'", "\"", "\"a\"", "\\", "#", " #", "$", "$'", "$\"", "${", "$x", "$[", "{", "}",
    "[", "]", "!", "=", "x=", ">", "<", "2>&1", ">&", ">/dev/null", "<<", "<<<", "-", "*", ",", "\t", "\r", "é",
];

#[tokio::test]
async fn whatever_a_rule_allows_runs_nothing_else_and_writes_nothing() {
    // There is no program to find, so `bad`, like any other name, leaves a file.
    let prelude = "PATH=/nonexistent; ok() { :; }; command_not_found_handle() { : >ran; }; eval \"$1\"; wait";
    let (mut allowed, mut escaped) = (0, Vec::new());
    for mut fuzz in Fuzz::cases(100) {
        let harness = allow_list(json!({"patterns": ["Bash(ok *)"]})).await;
        for _ in 0..30 {
            let command = format!("ok {}", fuzz.join(SHELL, 7));
            if !runs(&harness, &command).await {
                continue;
            }
            allowed += 1;
            let mut bash = Command::new("bash");
            bash.args(["-c", prelude, "bash", &command]).current_dir(harness.project()).stdin(Stdio::null());
            bash.output().unwrap();
            for made in harness.project().read_dir().unwrap() {
                std::fs::remove_file(made.unwrap().path()).unwrap();
                escaped.push(command.clone());
            }
        }
    }
    assert_eq!(escaped, [""; 0]);
    assert!(allowed > 100, "only {allowed} commands were tried");
}

#[tokio::test]
async fn a_damaged_rule_is_refused_or_can_be_applied() {
    for mut fuzz in Fuzz::cases(200) {
        let rule = fuzz.pick(&["Bash(git {status,log}*)", "mcp__[a-c]*", r"Edit(src/**/\*.rs)"]);
        let config = json!({"patterns": ["Read", fuzz.text(rule, &["{a,b}", "[!", "**", "[z-a]"])], "deny": [fuzz.text(rule, &[])]});
        if check(&[Row::new("rules", "Terret::AllowList", config.clone())]).is_ok() {
            let harness = allow_list(config).await;
            terret_core::tool::pipeline::might_offer(harness.ctx(), "mcp__a__");
            for (tool, claim) in [("Bash", json!({"command": "git status"})), ("Edit", json!({"path": "src/a.rs"}))] {
                let result = harness.call(tool, claim).await.text();
                assert!(result == "ran" || result.contains("was denied"), "{result}");
            }
        }
    }
}
