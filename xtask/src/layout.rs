//! Rewrites `crates/terret/layout.ld`, which has the linker keep together the code that runs together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use terret_testkit::{Editor, Reply, World};

use crate::{Result, workspace};

const HEADING: &str = "\
/* Made by `cargo xtask layout`. A start is mostly page faults, a delta cache misses, and memory mapped code. So the code
   of each is kept together, and apart from what seldom runs. A name that is out of date only costs a little of that. */";

const DELTAS: usize = 200;

/// Parts of the names of functions that a plain local session does not run.
#[rustfmt::skip]
const SELDOM: &[&str] = &[
    "axum", "bollard", "clap_complete", "clap_mangen", "docker", "encoding_rs", "html5ever", "htmd", "5image", "image..",
    "image_webp", "indicatif", "markup5ever", "3png", "postgres", "regex_automata", "regex_syntax", "4ring", "ring_core",
    "rmcp", "rustls", "serde_with", "6terret3cli", "tungstenite", "webpki", "x509", "zune_",
];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A release build with its symbols: set CARGO_PROFILE_RELEASE_STRIP=false
    trt: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result {
    let trt = args.trt.canonicalize()?;
    let start = calls(&trt, |_, _, _| {})?;
    let turn = calls(&trt, |world, editor, session| {
        world.model.say(Reply::text(["word "; DELTAS]).paced(Duration::from_millis(50)));
        editor.prompt(session, "go").unwrap();
    })?;
    let each_delta = turn.iter().filter(|(name, count)| **count >= start.get(*name).unwrap_or(&0) + DELTAS * 9 / 10);
    let delta: BTreeSet<_> = each_delta.filter_map(|(name, _)| pattern(name)).collect();
    if delta.is_empty() {
        return Err("the executable has no symbols; build it with CARGO_PROFILE_RELEASE_STRIP=false".into());
    }
    let start = start.keys().filter_map(|name| pattern(name)).filter(|pattern| !delta.contains(pattern)).collect();
    let seldom = SELDOM.iter().map(|part| format!(".text*{part}*\n")).collect();
    let group = |(name, patterns)| format!("/* {name} */ *(\n{})\n", String::from_iter(patterns));
    let groups = [("a delta", delta), ("a start", start), ("seldom", seldom)].map(group).concat();
    let script = format!("{HEADING}\nSECTIONS {{ .text : {{\n{groups}*(.text .text.*)\n}} }} INSERT BEFORE .fini;\n");
    Ok(std::fs::write(workspace().join("crates/terret/layout.ld"), script)?)
}

/// Matches a function's section whatever the hash that ends its name, which differs with the toolchain and the features.
fn pattern(name: &str) -> Option<String> {
    let is_symbol = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let stem = name.rsplit_once("17h").map_or(name.into(), |(stem, _)| format!("{stem}17h*"));
    (is_symbol && !name.starts_with("0x")).then(|| format!(".text*.{stem}\n"))
}

/// How often each function of `trt` is called, in a run that opens a session and does the `work`.
fn calls(trt: &Path, work: impl FnOnce(&World, &Editor, &str)) -> Result<BTreeMap<String, usize>> {
    let world = World::new(trt);
    let trace = world.project.with_file_name("trace");
    let mut command = Command::new("valgrind");
    command.args(["--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no", "--separate-recs=1"]);
    command.arg(format!("--callgrind-out-file={}", trace.display())).arg(trt).arg("acp");
    command.current_dir(&world.project).env_clear().envs(&world.env);
    let editor = Editor::spawn(command);
    editor.initialize(json!({}));
    work(&world, &editor, &editor.new_session());
    editor.close();

    let trace = std::fs::read_to_string(trace)?;
    let (mut own, mut counts, mut callee) = (false, BTreeMap::<_, usize>::new(), "");
    let mut own_names = BTreeSet::new();
    for (key, value) in trace.lines().filter_map(|line| line.split_once('=')) {
        match key {
            "ob" => own = Path::new(value) == trt,
            "fn" => own_names.extend(own.then_some(value)),
            "cfn" => callee = value,
            "calls" => {
                *counts.entry(callee).or_default() += value.split(' ').next().unwrap_or(value).parse::<usize>()?
            }
            _ => {}
        }
    }
    Ok(own_names.into_iter().map(|name| (name.into(), counts.get(name).copied().unwrap_or(0))).collect())
}
