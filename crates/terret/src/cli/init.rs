//! `trt init`: a profile for an editor, and the editor's own settings.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde_json::json;
use terret_core::kernel::Host;

use super::args::Choice;
use super::{Failure, terminal};
use crate::compose::{Shipped, profile_folder};

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Editor {
    Zed,
    Jetbrains,
    Neovim,
}

pub(super) fn run(editor: Editor, choice: &Choice, host: &Host) -> Result<(), Failure> {
    let (usual_name, destination) = match editor {
        Editor::Zed => ("zed", "Zed's settings.json"),
        Editor::Jetbrains => ("jetbrains", "~/.jetbrains/acp.json"),
        Editor::Neovim => ("neovim", "the options of avante.nvim"),
    };
    let name = choice.profile.as_deref().unwrap_or(usual_name);
    let folder = profile_folder(name, host)?;
    if ["profile.yml", "patch.yml"].iter().any(|file| folder.join(file).symlink_metadata().is_ok()) {
        terminal::tell(&format!("{} already exists, and was left as it is.", folder.display()));
    } else {
        let workspace = workspace(choice, host);
        write_profile(&folder, &workspace, choice.model.as_deref())
            .map_err(|error| format!("{} cannot be written: {error}", folder.display()))?;
        terminal::tell(&format!("Wrote {}, with the workspace {}.", folder.display(), json!(workspace)));
        if workspace.is_empty() {
            terminal::tell("This folder is too wide to grant. Add your project to `workspace` in profile.yml.");
        }
    }
    terminal::tell(&format!("Check it with `trt doctor --profile {name}`, and add this to {destination}:\n"));
    Ok(terminal::print(settings(editor, name, host)?)?)
}

fn workspace(choice: &Choice, host: &Host) -> Vec<String> {
    let here = [host.cwd().to_owned()];
    let home = host.user_home().and_then(|home| home.canonicalize().ok());
    let too_wide = |folder: &PathBuf| folder.parent().is_none() || Some(folder) == home.as_ref();
    let folders = if choice.workspace.is_empty() { &here[..] } else { &choice.workspace };
    folders.iter().filter(|folder| !too_wide(folder)).map(|folder| folder.display().to_string()).collect()
}

/// Every editor starts from the shipped `zed` profile.
fn write_profile(folder: &Path, workspace: &[String], model: Option<&str>) -> io::Result<()> {
    let shipped = Shipped::named("zed").expect("it is built in");
    let mut profile = shipped.profile.replace("workspace: []", &format!("workspace: {}", json!(workspace)));
    profile.extend(model.map(|model| format!("  model:\n    main: {}\n", json!(model))));
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for (file, text) in [("patch.yml", shipped.patch), ("profile.yml", &profile)] {
        let path = folder.join(file);
        File::create_new(&path)?.write_all(text.as_bytes()).inspect_err(|_| drop(fs::remove_file(&path)))?;
    }
    Ok(())
}

/// An editor often starts without the shell's variables, so this gives the binary's whole path, and the home.
fn settings(editor: Editor, profile: &str, host: &Host) -> io::Result<String> {
    let (command, args) = (json!(std::env::current_exe()?.to_string_lossy()), ["acp", "--profile", profile]);
    let home = host.var("TERRET_HOME").map(|_| json!(host.home().to_string_lossy()));
    let env = home.as_ref().map_or(json!({}), |home| json!({ "TERRET_HOME": home }));
    let servers = |server| format!("{:#}\n", json!({ "agent_servers": { "terret": server } }));
    Ok(match editor {
        Editor::Zed => servers(json!({ "type": "custom", "command": command, "args": args, "env": env })),
        Editor::Jetbrains => servers(json!({ "command": command, "args": args, "env": env })),
        Editor::Neovim => format!(
            r#"provider = "terret",
acp_providers = {{
  terret = {{
    command = {command},
    args = {{ {} }},
    env = {{ HOME = os.getenv("HOME"){} }},
  }},
}},
"#,
            args.map(|arg| json!(arg).to_string()).join(", "),
            home.map(|home| format!(", TERRET_HOME = {home}")).unwrap_or_default()
        ),
    })
}
