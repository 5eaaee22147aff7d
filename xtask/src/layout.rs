//! Rewrites `crates/terret/start.ld`, which has the linker keep the code that `trt` starts with in one place.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::{Result, workspace};

const OPENING: &str = "\
/* Made by `cargo xtask layout`. Starting is mostly page faults, so the code that it runs is kept together.
   A name that is out of date only costs a little of that. */
SECTIONS { .text.start : {
*(
";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A release build with its symbols: set CARGO_PROFILE_RELEASE_STRIP=false
    trt: PathBuf,
}

pub(crate) fn run(args: &Args) -> Result {
    let trt = args.trt.canonicalize()?;
    let trace = trace_a_start(&trt)?;
    let (mut own, mut patterns) = (false, BTreeSet::new());
    for line in trace.lines() {
        match line.split_once('=') {
            Some(("ob", object)) => own = Path::new(object) == trt,
            Some(("fn", name)) if own => patterns.extend(pattern(name)),
            _ => {}
        }
    }
    if patterns.is_empty() {
        return Err("the executable has no symbols; build it with CARGO_PROFILE_RELEASE_STRIP=false".into());
    }
    let script = format!("{OPENING}{}) }} }} INSERT BEFORE .text;\n", String::from_iter(patterns));
    Ok(std::fs::write(workspace().join("crates/terret/start.ld"), script)?)
}

/// Matches a function's section whatever the hash that ends its name, which differs with the toolchain and the features.
fn pattern(name: &str) -> Option<String> {
    let is_symbol = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let stem = name.rsplit_once("17h").map_or(name.into(), |(stem, _)| format!("{stem}17h*"));
    (is_symbol && !name.starts_with("0x")).then(|| format!(".text*.{stem}\n"))
}

/// What Valgrind says of a run up to a ready session.
fn trace_a_start(trt: &Path) -> Result<String> {
    let (home, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let trace = home.path().join("trace");
    let mut command = Command::new("valgrind");
    command.args(["--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no", "--separate-recs=1"]);
    command.arg(format!("--callgrind-out-file={}", trace.display())).arg(trt).arg("acp").current_dir(&project);
    command.env("TERRET_HOME", home.path()).env("TERRET_PROVIDER", "openai_compat").env("TERRET_MODEL", "any");
    command.env("TERRET_BASE_URL", "http://127.0.0.1:9/v1").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut agent = command.spawn().map_err(|error| format!("valgrind: {error}"))?;

    let (mut input, mut output) = (agent.stdin.take().unwrap(), BufReader::new(agent.stdout.take().unwrap()).lines());
    let requests = [
        ("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}})),
        ("session/new", json!({"cwd": project.path(), "mcpServers": []})),
    ];
    for (method, params) in requests {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))?;
        let answer = output.next().ok_or("trt exited")??;
        if !answer.contains(r#""result""#) {
            return Err(answer.into());
        }
    }
    drop(input);
    agent.wait()?;
    Ok(std::fs::read_to_string(trace)?)
}
