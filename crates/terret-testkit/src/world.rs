use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Editor, ModelServer};

/// An empty home, a project folder and a model server, with `trt` pointed at them.
pub struct World {
    /// The user's home. Terret's is `.terret` inside it.
    pub home: PathBuf,
    /// The folder that `trt` starts in.
    pub project: PathBuf,
    /// A folder outside both.
    pub outside: PathBuf,
    /// The model.
    pub model: ModelServer,
    /// The whole environment of `trt`.
    pub env: BTreeMap<String, String>,
    binary: PathBuf,
    _root: TempDir,
}

impl World {
    /// The API key. It has no known shape, so only its value gives it away.
    pub const KEY: &str = "plain-7c41e0d2b9a85f36";

    /// A world for this binary, usually `env!("CARGO_BIN_EXE_trt")`.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let root = TempDir::new().unwrap();
        let [home, project, outside] = ["home", "project", "outside"].map(|name| {
            let folder = root.path().canonicalize().unwrap().join(name);
            std::fs::create_dir(&folder).unwrap();
            folder
        });
        let model = ModelServer::start();
        let own = [
            ("HOME", home.display().to_string()),
            ("TERRET_PROVIDER", "openai_compat".into()),
            ("TERRET_MODEL", "mock-model".into()),
            ("TERRET_BASE_URL", model.url()),
            ("TERRET_API_KEY", Self::KEY.into()),
        ];
        let passed = std::env::vars().filter(|(name, _)| name == "PATH" || name == "DOCKER_HOST");
        let env = own.into_iter().map(|(name, value)| (name.into(), value)).chain(passed).collect();
        Self { home, project, outside, model, env, binary: binary.into(), _root: root }
    }

    /// Writes a file in the project, or anywhere if the path is absolute, and gives its path.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.project.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// Writes the home's `patch.yml`, which applies to every profile. Each row is YAML on one line.
    pub fn patch(&self, rows: &[&str]) -> PathBuf {
        self.write(self.home.join(".terret/patch.yml"), format!("rows: [{}]\n", rows.join(", ")))
    }

    /// `trt` with these arguments, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(args).current_dir(&self.project).env_clear().envs(&self.env);
        command
    }

    /// Runs `trt` to its end, with no input.
    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap()
    }

    /// Starts `trt acp` with these flags, and initialises it with these client capabilities.
    pub fn editor(&self, flags: &[&str], capabilities: Value) -> Editor {
        let editor = Editor::spawn(self.command(&[&["acp"], flags].concat()));
        editor.initialize(capabilities);
        editor
    }
}
