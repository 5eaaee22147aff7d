//! The command line. The doc comments here are the help text and the man page.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Parser, Subcommand, ValueHint};
use terret_core::kernel::Host;

use super::{init, manual, models, new, run, sessions};
use crate::Options;

/// A harness for AI coding agents in which everything is a plugin.
#[derive(Parser)]
#[command(name = "trt", version, after_help = "To see it work, with no key: trt run --profile demo")]
pub(super) struct Cli {
    #[command(subcommand)]
    pub(super) command: Command,
    #[command(flatten)]
    pub(super) choice: Choice,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Profile")]
pub(super) struct Choice {
    /// One of the home's profiles, or a shipped one: default, zed, headless, demo
    #[arg(long, short, global = true, value_name = "NAME")]
    pub(super) profile: Option<String>,
    /// A patch to apply after the profile's own; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// A folder that the agent may work in, in place of the profile's; may be repeated
    #[arg(long, short, global = true, value_name = "DIR", value_parser = folder, value_hint = ValueHint::DirPath)]
    pub(super) workspace: Vec<PathBuf>,
    /// The main model: PROVIDER/MODEL, or another model of the profile's provider
    #[arg(long, short, global = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub(super) model: Option<String>,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Do one task: the answer goes to stdout, and progress to stderr
    Run(run::Args),
    /// Serve an editor over ACP, on stdin and stdout
    Acp {
        /// Do what `trt login` does; an editor adds this to the command that it was given
        #[arg(long, hide = true)]
        login: bool,
    },
    /// Serve ACP over WebSocket, at /acp; the default profile is `headless`
    #[cfg(feature = "serve")]
    Serve {
        /// The address and port to listen on
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420", value_parser = super::serve::address)]
        listen: std::net::SocketAddr,
    },
    /// Write a profile for an editor, and print the editor's settings
    Init {
        /// The editor, which is also the profile's name unless --profile gives another
        editor: init::Editor,
    },
    /// Print the settings and every row, with the layer that decided each
    DumpConfig,
    /// Check a profile without booting it, and say which keys and sandboxes are available
    Doctor,
    /// List the plugins and bundles that are linked into this binary
    Plugins,
    /// Work with stored sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    #[command(flatten)]
    Models(models::Command),
    /// Write a crate with one tool, its bundle, a test, and a `trt` that links it
    New(new::Args),
    /// Print the JSON Schema of profile.yml or patch.yml, with this binary's plugins
    Schema {
        /// Which file
        file: manual::File,
    },
    /// Print a shell's completion script
    #[command(hide = true)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page
    #[command(hide = true)]
    Man,
}

impl Cli {
    pub(super) fn of_process() -> Self {
        match Self::parse() {
            Self { command: Command::Acp { login: true }, choice } => {
                Self { choice, ..Self::parse_from(["trt", "login"]) }
            }
            cli => cli,
        }
    }
}

impl Choice {
    pub(super) fn options(&self, usual_profile: &str, host: &Arc<Host>) -> Options {
        let options = Options::profile(self.profile.as_deref().unwrap_or(usual_profile)).host(host.clone());
        let options = self.patch.iter().fold(options, Options::patch_file);
        let options = self.workspace.iter().fold(options, Options::workspace);
        self.model.iter().fold(options, Options::model)
    }
}

fn folder(path: &str) -> Result<PathBuf, String> {
    let real = std::fs::canonicalize(path).map_err(|error| error.to_string())?;
    if real.is_dir() { Ok(real) } else { Err("it is not a folder".into()) }
}
