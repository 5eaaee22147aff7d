//! The benchmark. Every figure's work is checked before it counts, and the output is Markdown.

mod fleet;
mod interface;
mod peer;
mod socket;
mod store;
mod turns;

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::{Value, json};

use crate::{Result, build_trt};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the cases whose names contain one of these
    only: Vec<String>,
    /// How many times each case runs; the median is given
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Time this binary, and do not build one
    #[arg(long)]
    trt: Option<PathBuf>,
    /// A large tree of real files, for Glob and Grep
    #[arg(long)]
    tree: Option<PathBuf>,
    /// An image with bash, for the Docker steps
    #[arg(long)]
    image: Option<String>,
    /// A database, for the fleet on Postgres
    #[arg(long)]
    postgres: Option<String>,
    /// The command of another ACP agent, to time beside trt. It finds the scripted model, which speaks Chat
    /// Completions, in $MODEL_URL and $MODEL_KEY
    #[arg(long)]
    peer: Option<String>,
    /// What that agent calls its shell tool, whose argument must be `command`
    #[arg(long, default_value = "bash")]
    peer_shell: String,
}

struct Bench<'a> {
    args: &'a Args,
    trt: &'a Path,
}

pub(crate) fn run(args: &Args) -> Result {
    let trt = args.trt.as_ref().map_or_else(build_trt, |path| Ok(path.canonicalize()?))?;
    let bench = Bench { args, trt: &trt };
    turns::run(&bench);
    store::run(&bench);
    fleet::run(&bench);
    peer::run(&bench);
    Ok(())
}

impl Bench<'_> {
    fn wants(&self, case: &str) -> bool {
        self.args.only.is_empty()
            || self.args.only.iter().any(|part| case.to_lowercase().contains(&part.to_lowercase()))
    }

    fn median(&self, mut round: impl FnMut() -> f64) -> f64 {
        percentile((0..self.args.rounds.max(1)).map(|_| round()).collect(), 50)
    }
}

fn percentile(mut samples: Vec<f64>, rank: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() * rank / 100]
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1000.0
}

/// Three significant digits, or a whole number.
fn figure(value: f64) -> String {
    format!("{value:.*}", (2 - value.log10().floor() as i32).clamp(0, 4) as usize)
}

/// The proportional set size of a process, in MB. It is known only on Linux.
fn megabytes(pid: u32) -> f64 {
    let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let kilobytes = rollup.lines().find_map(|line| line.strip_prefix("Pss:")?.split_whitespace().next()?.parse().ok());
    kilobytes.unwrap_or(f64::NAN) / 1024.0
}

fn heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

fn row(name: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {name} | {} |", cells.into_iter().collect::<Vec<_>>().join(" | "));
}

/// A stdio MCP server with one tool, `ping`.
pub(crate) fn serve_mcp() -> Result {
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "bench", "version": "1"}})
            }
            Some("tools/list") => {
                json!({"tools": [{"name": "ping", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}]})
            }
            Some("tools/call") => json!({"content": [{"type": "text", "text": "pong"}]}),
            _ => continue,
        };
        writeln!(std::io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}))?;
    }
    Ok(())
}
