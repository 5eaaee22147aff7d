//! A release archive for this platform.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::process::Command;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Result, build_trt, output, workspace};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder's URL once its files are published, for the manifest; by default, the folder on this machine
    #[arg(long)]
    base_url: Option<String>,
}

pub(crate) fn run(args: &Args) -> Result {
    let trt = build_trt()?;
    let dist = trt.parent().unwrap().with_file_name("dist");
    let platform = format!("{}-{ARCH}", if OS == "macos" { "darwin" } else { OS });
    let name = format!("terret-{VERSION}-{platform}");
    let tree = dist.join(&name);
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }

    let generated: [(&str, &[&str]); 4] = [
        ("share/bash-completion/completions/trt", &["completions", "bash"]),
        ("share/zsh/site-functions/_trt", &["completions", "zsh"]),
        ("share/fish/vendor_completions.d/trt.fish", &["completions", "fish"]),
        ("share/man/man1/trt.1", &["man"]),
    ];
    for (path, arguments) in generated {
        fs::create_dir_all(tree.join(path).parent().unwrap())?;
        fs::write(tree.join(path), output(Command::new(&trt).args(arguments))?)?;
    }
    fs::create_dir(tree.join("bin"))?;
    fs::copy(&trt, tree.join("bin/trt"))?;
    for file in ["README.md", "CHANGELOG.md", "LICENSE"] {
        fs::copy(workspace().join(file), tree.join(file))?;
    }
    let archive = format!("{name}.tar.gz");
    output(Command::new("tar").args(["-czf", &archive, &name]).current_dir(&dist))?;
    fs::remove_dir_all(&tree)?;

    let base = args.base_url.clone().unwrap_or_else(|| format!("file://{}", dist.display()));
    let base = base.trim_end_matches('/');
    let digest = Sha256::digest(fs::read(dist.join(&archive))?);
    let manifest = json!({
        "id": "terret",
        "name": "Terret",
        "version": VERSION,
        "description": "A sandboxed coding agent in which everything is a plugin",
        "license": "MIT",
        "license_url": format!("{base}/LICENSE"),
        "distribution": {"binary": {platform: {
            "archive": format!("{base}/{archive}"),
            "sha256": digest.iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
            "cmd": format!("./{name}/bin/trt"),
            "args": ["acp"],
        }}},
    });
    fs::write(dist.join("agent.json"), format!("{manifest:#}\n"))?;
    fs::write(dist.join("icon.svg"), include_str!("../assets/icon.svg"))?;
    fs::copy(workspace().join("LICENSE"), dist.join("LICENSE"))?;
    println!("{}", dist.display());
    Ok(())
}
