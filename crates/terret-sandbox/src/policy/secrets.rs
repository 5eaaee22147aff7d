//! Credentials that stay hidden even inside a granted folder.

use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use terret_core::kernel::Host;

const KNOWN: &[&str] = &[
    "~/.aws",
    "~/.azure",
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.config/gcloud",
    "~/.config/gh",
    "~/.config/git/credentials",
    "~/.docker",
    "~/.git-credentials",
    "~/.gitconfig",
    "~/.gnupg",
    "~/.gradle/gradle.properties",
    "~/.kube",
    "~/.local/share/keyrings",
    "~/.m2/settings.xml",
    "~/.netrc",
    "~/.npmrc",
    "~/.pgpass",
    "~/.pypirc",
    "~/.ssh",
];

/// These need hiding only from a user who can read them, such as root.
const SYSTEM: &[&str] = &[
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/letsencrypt",
    "/etc/NetworkManager/system-connections",
    "/etc/pki/tls/private",
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
    "/etc/wireguard",
];

/// Their real paths, and Terret's home. One that the config has `named` itself is the user's to give.
pub(super) fn find(host: &Host, named: &[PathBuf]) -> Vec<PathBuf> {
    let cargo = host.var("CARGO_HOME").map(Path::new).into_iter();
    let cargo = cargo.flat_map(|home| ["credentials", "credentials.toml"].map(|name| home.join(name)));
    let known = KNOWN.iter().chain(SYSTEM).map(|path| host.expand(path)).chain(cargo);
    let readable = known.filter(|path| access(path, Access::READ_OK).is_ok()).flat_map(|path| path.canonicalize());
    readable.filter(|secret| !named.contains(secret)).chain(host.home().canonicalize()).collect()
}
