//! The host's programs, and what they need in order to run.

use std::path::{Path, PathBuf};

use terret_core::kernel::Host;

use super::{outermost, search_path, trusted_real_path, within};

const SYSTEM: &[&str] = &[
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/gnu/store",
    "/home/linuxbrew/.linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/nix/var/nix/profiles",
    "/opt",
    "/run/current-system",
    "/sbin",
    "/snap",
    "/sys",
    "/usr",
    "/var/lib/dpkg",
];

/// Installations that hold no credential: the variable that locates each, and its usual place in a home folder.
const INSTALLED: &[(Option<&str>, Option<&str>)] = &[
    (Some("RUSTUP_HOME"), Some(".rustup")),
    (Some("PYENV_ROOT"), Some(".pyenv")),
    (Some("UV_PYTHON_INSTALL_DIR"), Some(".local/share/uv/python")),
    (Some("NVM_DIR"), Some(".nvm")),
    (Some("VOLTA_HOME"), Some(".volta")),
    (Some("RBENV_ROOT"), Some(".rbenv")),
    (Some("ASDF_DATA_DIR"), Some(".asdf")),
    (Some("MISE_DATA_DIR"), Some(".local/share/mise")),
    (Some("SDKMAN_CANDIDATES_DIR"), Some(".sdkman/candidates")),
    (Some("PLAYWRIGHT_BROWSERS_PATH"), Some(".cache/ms-playwright")),
    (None, Some(".cache/pypoetry/virtualenvs")),
    (None, Some(".config/mise/config.toml")),
    (None, Some(".ghcup")),
    (None, Some(".local/lib")),
    (None, Some(".local/pipx/venvs")),
    (None, Some(".local/share/fnm")),
    (None, Some(".local/share/pipx/venvs")),
    (None, Some(".local/share/pypoetry/venv")),
    (None, Some(".local/share/uv/tools")),
    (None, Some(".tool-versions")),
    (Some("CONDA_PREFIX"), None),
    (Some("DOTNET_ROOT"), None),
    (Some("GOROOT"), None),
    (Some("JAVA_HOME"), None),
    (Some("VIRTUAL_ENV"), None),
    (Some("NODE_EXTRA_CA_CERTS"), None),
    (Some("REQUESTS_CA_BUNDLE"), None),
    (Some("SSL_CERT_DIR"), None),
    (Some("SSL_CERT_FILE"), None),
];

/// Package caches: the variable that locates each, its place in a home folder, and the parts of it that are packages.
const CACHES: &[(&str, &str, &[&str])] = &[
    ("CARGO_HOME", ".cargo", &["registry", "git"]),
    ("GOPATH", "go", &["pkg/mod"]),
    ("MAVEN_USER_HOME", ".m2", &["repository"]),
];

/// A folder that holds one of these is a whole installation, and not just a place with a `bin`.
const WHOLE: [&str; 4] = ["conda-meta", "pyvenv.cfg", "release", "pkg/tool"];

/// What commands may read of the host, beyond what the user granted.
#[derive(Default)]
pub(crate) struct Toolchains {
    /// Real paths, none under another.
    pub readable: Vec<PathBuf>,
    /// Variables that locate installations, as the sandbox's home may not be theirs.
    pub vars: Vec<(&'static str, PathBuf)>,
    pub caches: Vec<Cache>,
    /// Cargo's config file, if it holds no token, and its place in a home folder.
    pub cargo_config: Option<(PathBuf, &'static str)>,
}

/// The packages that the user has already fetched with one tool.
pub(crate) struct Cache {
    pub var: &'static str,
    pub home: PathBuf,
    /// Each part's real path, and its place in a home folder.
    pub parts: Vec<(PathBuf, PathBuf)>,
}

impl Toolchains {
    pub(crate) fn has_caches(&self) -> bool {
        self.caches.iter().any(|cache| !cache.parts.is_empty())
    }

    /// Adds to `aliases` each path that is found through a link.
    pub(super) fn find(host: &Host, writable: &[PathBuf], aliases: &mut Vec<(PathBuf, PathBuf)>) -> Self {
        let (homes, real_path) = (homes(host, writable), |path: &Path| trusted_real_path(path, writable));
        let locate = |var: Option<&str>, usual: Option<&str>| {
            let set = var.and_then(|var| host.var(var)).map(PathBuf::from).filter(|path| path.is_absolute());
            set.or_else(|| homes.iter().filter_map(|home| Some(home.join(usual?))).find(|path| path.exists()))
        };
        let mut found = Self::default();
        let mut wanted: Vec<_> = SYSTEM.iter().map(PathBuf::from).chain(search_path(host).flat_map(around)).collect();
        for &(var, usual) in INSTALLED {
            let Some(path) = locate(var, usual) else { continue };
            found.vars.extend(var.map(|var| (var, path.clone())));
            wanted.push(path);
        }
        let real_homes: Vec<_> = homes.iter().flat_map(|home| home.canonicalize()).collect();
        for (path, real) in wanted.into_iter().filter_map(|path| real_path(&path).map(|real| (path, real))) {
            let holds_a_home = real_homes.iter().any(|home| home.starts_with(&real));
            let system = SYSTEM.iter().any(|folder| path == Path::new(folder));
            if system || !holds_a_home && real.components().count() > 2 {
                found.readable.push(real.clone());
                aliases.push((path, real));
            }
        }
        found.readable = outermost(found.readable);
        for &(var, usual, parts) in CACHES {
            let Some(home) = locate(Some(var), Some(usual)) else { continue };
            let part = |part: &&str| Some((real_path(&home.join(part))?, Path::new(usual).join(part)));
            found.caches.push(Cache { var, parts: parts.iter().filter_map(part).collect(), home });
        }
        let config = locate(Some("CARGO_HOME"), Some(".cargo")).and_then(|home| real_path(&home.join("config.toml")));
        let harmless =
            |path: &PathBuf| path.is_file() && std::fs::read_to_string(path).is_ok_and(|text| !text.contains("token"));
        found.cargo_config = config.filter(harmless).map(|path| (path, ".cargo/config.toml"));
        found
    }
}

/// The user's home, then any other that `PATH` leads into, as in `/home/other/.cargo/bin`.
fn homes(host: &Host, writable: &[PathBuf]) -> Vec<PathBuf> {
    let mut homes: Vec<_> = host.user_home().map(Path::to_owned).into_iter().collect();
    for folder in search_path(host) {
        let dotted =
            folder.ancestors().find(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.'));
        homes.extend(
            dotted
                .and_then(Path::parent)
                .map(Path::to_owned)
                .filter(|home| !homes.contains(home) && !within(home, writable)),
        );
    }
    homes
}

/// A folder of programs, and what they load from beside it.
fn around(folder: PathBuf) -> Vec<PathBuf> {
    match folder.parent().filter(|_| folder.ends_with("bin")) {
        Some(prefix) if WHOLE.iter().any(|mark| prefix.join(mark).exists()) => vec![prefix.into(), folder],
        Some(prefix) => ["bin", "lib", "lib64", "libexec", "include"].map(|name| prefix.join(name)).into(),
        None => vec![folder],
    }
}
