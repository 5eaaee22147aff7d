use std::path::PathBuf;
use std::sync::Arc;

use terret_core::kernel::Host;

/// Which profile to [`boot`](crate::boot), and what to lay over it. These are `trt`'s flags, for a program.
///
/// ```
/// let options = terret::Options::profile("headless").workspace("/srv/project").model("ollama/qwen3");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) profile: String,
    pub(super) patches: Vec<Patch>,
    pub(super) workspace: Vec<PathBuf>,
    pub(super) model: Option<String>,
    pub(super) host: Option<Arc<Host>>,
}

#[derive(Clone)]
pub(super) enum Patch {
    File(PathBuf),
    Text(String),
}

impl Options {
    /// The profile with this name: the home's, or else the shipped one.
    pub fn profile(name: impl Into<String>) -> Self {
        Self { profile: name.into(), patches: Vec::new(), workspace: Vec::new(), model: None, host: None }
    }

    /// Adds a patch file, as `--patch` does.
    pub fn patch_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.patches.push(Patch::File(path.into()));
        self
    }

    /// Adds a patch, given as YAML.
    pub fn patch(mut self, yaml: impl Into<String>) -> Self {
        self.patches.push(Patch::Text(yaml.into()));
        self
    }

    /// Grants a folder, as `--workspace` does. Together, these replace the profile's folders.
    pub fn workspace(mut self, folder: impl Into<PathBuf>) -> Self {
        self.workspace.push(folder.into());
        self
    }

    /// Sets the main model, as `--model` does: `provider/model`, or another model of the profile's provider.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Takes the start folder, the home and the variables from this host, and not from the process.
    pub fn host(self, host: impl Into<Arc<Host>>) -> Self {
        Self { host: Some(host.into()), ..self }
    }
}

impl From<&str> for Options {
    fn from(profile: &str) -> Self {
        Self::profile(profile)
    }
}
