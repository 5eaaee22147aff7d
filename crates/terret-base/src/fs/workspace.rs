use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terret_core::kernel::{Finding, Host};
use terret_core::prelude::*;
use terret_core::seam::Workspace;

/// Those that hide have no braces, as a plain name, prefix or suffix is matched without a regex.
#[rustfmt::skip]
const HIDDEN: &[&str] = &[
    ".env", ".env.*", "*.env",
    "!.env*.{example,sample,template,dist,defaults}",
    "!{example,sample,template}.env",
    ".ssh", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "id_ecdsa_sk", "id_ed25519_sk",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.ppk",
    // Certificates are public, and a virtualenv cannot speak TLS without its copy.
    "!{cacert,cert,ca,chain,fullchain,roots,public}.pem",
];

const HOW_TO_GRANT: &str = "The user can grant a folder in the profile's `settings.workspace`, or with `--workspace`.";

/// The folders that the file tools and the sandbox are held to.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
struct Folders {
    /// The granted folders. With none, every file operation is denied. `~` is the user's home. A relative path starts
    /// where Terret did, and grants nothing if it turns out to be `/` or the home folder.
    roots: Option<Roots>,
    /// Globs of the paths that are hidden from tools and commands, at any depth. The last match wins, and `!` makes
    /// an exception.
    hidden: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a folder or a list of folders")]
enum Roots {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

impl Default for Folders {
    fn default() -> Self {
        Self { roots: None, hidden: HIDDEN.iter().map(|&glob| glob.into()).collect() }
    }
}

#[derive(Debug, thiserror::Error)]
enum WorkspaceError {
    #[error("the workspace folder {} cannot be used: {source}; make it, or correct `settings.workspace`", path.display())]
    Root { path: PathBuf, source: io::Error },
    #[error("`hidden` has a bad pattern: {0}")]
    Hidden(#[from] globset::Error),
}

impl Folders {
    fn resolve(self, host: &Host) -> Result<Workspace, WorkspaceError> {
        let named = match self.roots {
            None => Vec::new(),
            Some(Roots::One(root)) => vec![root],
            Some(Roots::Many(roots)) => roots,
        };
        let (mut roots, mut remedy) = (Vec::new(), String::new());
        for named in named.iter().filter(|named| !named.as_os_str().is_empty()) {
            let path = host.expand(named);
            let root = real_folder(&path).map_err(|source| WorkspaceError::Root { path, source })?;
            if named.is_relative() && !named.starts_with("~") && is_too_wide(&root, host) {
                let root = root.display();
                remedy += &format!("Starting in / or the home folder ({root}) grants nothing; start in a project. ");
            } else if !roots.contains(&root) {
                roots.push(root);
            }
        }
        remedy += &format!("The workspace is {}. {HOW_TO_GRANT}", listed(&roots));
        Ok(Workspace::new(roots, &self.hidden, remedy)?)
    }
}

fn real_folder(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    if real.is_dir() { Ok(real) } else { Err(io::ErrorKind::NotADirectory.into()) }
}

fn is_too_wide(root: &Path, host: &Host) -> bool {
    root.parent().is_none() || host.user_home().and_then(|home| home.canonicalize().ok()).is_some_and(|h| h == root)
}

fn listed(roots: &[PathBuf]) -> String {
    let names: Vec<_> = roots.iter().map(|root| root.to_string_lossy()).collect();
    if names.is_empty() { "empty, so every file operation is denied".into() } else { names.join(", ") }
}

#[async_trait]
impl Plugin for Folders {
    const NAME: &str = "Terret::Workspace";
    const PROVIDES: &[Service] = &[Service::of::<Workspace>()];

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.provide(Arc::new(self.resolve(ctx.host())?))?;
        Ok(())
    }

    async fn diagnose(self, host: &Host) -> Vec<Finding> {
        vec![match self.resolve(host) {
            Ok(workspace) if workspace.roots().is_empty() => Finding::Unavailable(workspace.remedy().into()),
            Ok(workspace) => Finding::Ready(format!("the workspace is {}", listed(workspace.roots()))),
            Err(error) => Finding::Unavailable(error.to_string()),
        }]
    }
}

terret_core::register!(Folders);
