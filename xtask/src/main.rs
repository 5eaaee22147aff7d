//! `cargo xtask`: Terret's benchmark and release tasks.

#![allow(clippy::unwrap_used, reason = "a benchmark whose work fails must stop, and not report a figure")]

mod bench;
mod dist;
mod layout;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Parser;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
enum Task {
    /// Time every feature through every interface, at a usual size and at ten times that
    Bench(bench::Args),
    /// Make a release archive, and the ACP registry's manifest and icon, in target/dist
    Dist(dist::Args),
    /// Tell the linker which of `trt`'s code runs together. It needs Valgrind
    Layout(layout::Args),
    #[command(hide = true)]
    McpServer,
}

fn main() -> Result {
    match Task::parse() {
        Task::Bench(args) => bench::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Layout(args) => layout::run(&args),
        Task::McpServer => bench::serve_mcp(),
    }
}

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Builds `trt` for release, and gives its path.
fn build_trt() -> Result<PathBuf> {
    let arguments =
        ["build", "--release", "--locked", "--package", "terret", "--message-format", "json-render-diagnostics"];
    let messages = String::from_utf8(output(Command::new(env!("CARGO")).args(arguments).current_dir(workspace()))?)?;
    let executable = |line| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into());
    Ok(messages.lines().find_map(executable).ok_or("cargo built no executable")?)
}

/// Runs a command, which must succeed, and gives its stdout.
fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(format!("{command:?}: {}", output.status).into()) }
}
