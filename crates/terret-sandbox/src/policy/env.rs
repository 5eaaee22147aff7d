//! The environment of a sandbox's processes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use terret_core::kernel::Host;

use super::within;

/// These lead to the host's sockets.
const SOCKETS: [&str; 8] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "DOCKER_HOST",
    "GPG_AGENT_INFO",
    "SSH_AUTH_SOCK",
    "TMUX",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
];

/// These name places to write or to find settings. Unless such a place is granted, the private home serves instead.
const PLACES: [&str; 19] = [
    "CARGO_HOME",
    "CARGO_TARGET_DIR",
    "CCACHE_DIR",
    "GIT_CONFIG_GLOBAL",
    "GOCACHE",
    "GOMODCACHE",
    "GOPATH",
    "GRADLE_USER_HOME",
    "NPM_CONFIG_CACHE",
    "PIP_CACHE_DIR",
    "TEMP",
    "TMP",
    "UV_CACHE_DIR",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
    "YARN_CACHE_FOLDER",
];

/// The user's own environment, less its credentials.
pub(crate) struct Env(BTreeMap<OsString, OsString>);

impl Env {
    pub(crate) fn of(host: &Host) -> Self {
        Self(host.child_env().into_iter().collect())
    }

    /// Leaves out what points at things that a confined process cannot reach.
    pub(crate) fn confined(mut self, writable: &[PathBuf], online: bool) -> Self {
        self.0.retain(|name, value| match &*name.to_string_lossy().to_ascii_uppercase() {
            "HTTP_PROXY" | "HTTPS_PROXY" | "ALL_PROXY" | "NO_PROXY" => online,
            name if PLACES.contains(&name) => Path::new(value).is_relative() || within(value.as_ref(), writable),
            name => !SOCKETS.contains(&name),
        });
        self
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn into_vars(self) -> Vec<(OsString, OsString)> {
        self.0.into_iter().collect()
    }
}
