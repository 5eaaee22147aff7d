//! `trt sessions`.

use std::os::unix::fs::PermissionsExt;

use crate::*;

fn ids(world: &World, flags: &[&str]) -> Vec<String> {
    let listed = json_lines(&sessions(world, &[&["list", "--json"], flags].concat()));
    listed.iter().map(|info| info["id"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn refusal(world: &World, args: &[&str]) -> String {
    let output = world.run(&[&["sessions"], args].concat());
    assert!(!output.status.success() && output.stdout.is_empty());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn list_and_show_cannot_drive_the_terminal() {
    let world = hostile_world();
    let printed = sessions(&world, &["list"]) + "\n" + &sessions(&world, &["show", "hostile"]);
    assert!(!printed.contains(|letter: char| letter.is_control() && letter != '\n'));
    insta::assert_snapshot!(printed);
}

#[test]
fn a_fork_goes_its_own_way_and_outlives_its_source() {
    let world = hostile_world();
    succeed(&world, &["run", "the first question"]);
    let source = ids(&world, &["--here"]).concat();
    let fork = sessions(&world, &["fork"]).trim().to_owned();
    succeed(&world, &["run", "--resume", &source, "only for the source"]);
    assert_eq!(ids(&world, &["-n", "2"]), [&*source, &fork]);

    assert!(refusal(&world, &["rm", &source, "misspelt"]).contains("`misspelt`: there is no such session"));
    sessions(&world, &["rm", &source]);
    succeed(&world, &["run", "--resume", &fork, "only for the fork"]);
    let request = world.model.last().body;
    assert!(request.contains("the first question") && !request.contains("only for the source"));
    assert_eq!(ids(&world, &[]), [&fork, "hostile"]);
}

#[test]
fn prune_takes_the_old_and_spares_the_busy() {
    let world = hostile_world();
    world.model.say(Reply::text(["long ".repeat(40_000)]));
    succeed(&world, &["run", "write at length"]);
    assert!(refusal(&world, &["prune"]).contains("--older-than"));
    assert!(refusal(&world, &["prune", "--older-than", "30"]).contains("such as 30d"));
    assert!(refusal(&world, &["prune", "--older-than", "6m"]).contains("`mo` for months"));
    assert!(sessions(&world, &["prune", "--older-than", "6mo", "--dry-run"]).starts_with("hostile "));
    assert_eq!(sessions(&world, &["prune", "--older-than", "30d", "--keep", "2"]), "Sessions removed: 0\n");
    assert_eq!(sessions(&world, &["prune", "--older-than", "30d"]), "Sessions removed: 1\n");

    let editor = world.editor(&[], json!({}));
    world.model.say(bash("touch began; sleep 600"));
    let busy = editor.new_session();
    let _turn = editor.begin_prompt(&busy, "wait");
    wait_for("the command", || world.project.join("began").exists());
    assert!(refusal(&world, &["rm", &busy]).contains("another turn is driving this session"));
    assert_eq!(sessions(&world, &["prune", "--keep", "0"]), "Sessions removed: 1\n");
    assert_eq!(ids(&world, &[]), [busy]);
    editor.close();
    assert!(world.home.join(".terret/sessions.db").metadata().unwrap().len() < 150_000);
}

#[test]
fn an_export_moves_every_session_with_its_subagents() {
    let (from, to) = (hostile_world(), world());
    from.model.say(Reply::call("Task", json!({"description": "Look", "prompt": "the subagent's task"})));
    succeed(&from, &["run", "delegate"]);
    sessions(&from, &["export", "--all", "-o", "all.jsonl"]);
    assert_eq!(from.project.join("all.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let exported = read(&from, "all.jsonl");
    assert_eq!(json_lines(&exported).iter().filter(|line| line["type"] == "session").count(), 3);

    to.write("saved.jsonl", format!("\u{feff}{}\r\n", exported.replace('\n', "\r\n")));
    assert_eq!(sessions(&to, &["import", "saved.jsonl"]).lines().count(), 2);
    assert_eq!(sessions(&to, &["export", "--all"]), exported);
}

#[test]
fn a_bad_import_names_the_line_and_adds_nothing() {
    let world = hostile_world();
    let good = HOSTILE.replace("\"hostile\"", "\"other\"");
    let lines: Vec<_> = good.lines().collect();
    for (file, cause) in [
        (String::new(), "is empty"),
        ("# A Markdown export".into(), "line 1: this is not the header"),
        (lines[..9].join("\n"), "line 9: the file is cut short"),
        ([&lines[..4], &lines[5..]].concat().join("\n"), "line 5: event 5 is where event 4 should be"),
        (good.replace("\"todos\",", "\"unheard_of\","), "line 20: this is not an event"),
        (good.replace("\"format\":1", "\"format\":2"), "upgrade Terret"),
        (good.replace("\"other\"", "\"../other\""), "letters, digits and hyphens"),
        (good.clone() + HOSTILE, "`hostile`: a session with this id is already stored"),
    ] {
        world.write("bad.jsonl", file);
        let error = refusal(&world, &["import", "bad.jsonl"]);
        assert!(error.contains(cause), "{error}");
        assert_eq!(ids(&world, &[]), ["hostile"]);
    }
    assert!(refusal(&world, &["import", "/dev/zero"]).contains("line 1: this line is longer than 128 MiB"));
}

#[test]
fn undo_and_redo_never_ask_the_model() {
    let world = world();
    world.write("notes.txt", "before\n");
    world.model.say(bash("echo after > notes.txt"));
    succeed(&world, &["run", "change it"]);
    let asked = world.model.requests().len();

    assert!(sessions(&world, &["undo"]).contains("notes.txt"));
    assert_eq!(read(&world, "notes.txt"), "before\n");
    sessions(&world, &["redo"]);
    assert_eq!(read(&world, "notes.txt"), "after\n");
    world.patch(&["{id: undo, disabled: true}"]);
    assert!(refusal(&world, &["undo"]).contains("this profile has no undo"));
    assert_eq!(world.model.requests().len(), asked);
}
