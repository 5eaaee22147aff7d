//! Gets the proxy a port inside a container that has no network.
//!
//! This executable is run there once, to listen on loopback and pass the listener out. It brings its own loader and
//! libraries, so the image needs nothing.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terret_core::prelude::*;
use terret_core::seam::{Io, Spec};
use tokio::io::AsyncReadExt;
use tokio::net::UnixListener;
use tokio::time::timeout;

use super::container::{Container, PATIENCE};
use crate::helper::{BRIDGE, BRIDGE_SOCKET, ROLE};
use crate::proxy::{Gate, Proxy};
use crate::row::Instance;
use crate::wire::{self, Bind};

const FOLDER: &str = "/.sandbox/bridge";

pub(super) struct Bridge {
    gate: Arc<Gate>,
    socket: tempfile::NamedTempFile<UnixListener>,
    program: PathBuf,
    libraries: BTreeSet<PathBuf>,
}

impl Bridge {
    pub(super) fn new(gate: Arc<Gate>) -> Result<Self, BoxError> {
        let maps = std::fs::read_to_string("/proc/self/maps")
            .map_err(|_| "with Docker, `allow_hosts` needs Linux; use Terret::Sandbox::Native, or name a `network`")?;
        let mapped = maps.lines().filter_map(|line| line.get(line.find('/')?..));
        let libraries =
            mapped.filter(|path| path.contains(".so")).map(PathBuf::from).filter(|path| path.is_file()).collect();
        let socket = tempfile::Builder::new().prefix("terret-").make(|path| UnixListener::bind(path))?;
        Ok(Self { gate, socket, program: std::env::current_exe()?, libraries })
    }

    pub(super) fn binds(&self) -> Vec<Bind> {
        let bind = |from: &Path, to| Bind { from: from.into(), to, writable: false };
        let files = self.libraries.iter().chain([&self.program]).map(|path| bind(path, inside(path).into()));
        files.chain([bind(self.socket.path(), BRIDGE_SOCKET.into())]).collect()
    }

    pub(super) async fn open(self, container: &Container) -> Result<Proxy, BoxError> {
        let is_loader =
            |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"));
        let mut argv = Vec::new();
        if let Some(loader) = self.libraries.iter().find(is_loader) {
            // Their files may have longer names than those that they are asked for by, so they are loaded up front.
            let libraries: Vec<_> =
                self.libraries.iter().filter(|path| *path != loader).map(|path| inside(path)).collect();
            argv.extend([
                inside(loader),
                "--library-path".into(),
                FOLDER.into(),
                "--preload".into(),
                libraries.join(":"),
            ]);
        }
        argv.push(inside(&self.program));
        let spec = Spec { argv, cwd: "/".into(), env: vec![(ROLE.into(), BRIDGE.into())], io: Io::Pipes };
        let mut process = container.spawn(spec).await?;
        let mut said = String::new();
        timeout(PATIENCE, process.stderr.read_to_string(&mut said)).await??;
        if !process.control.wait().await?.success() {
            let needs = "`allow_hosts` needs an engine on this machine, and an image of the same architecture";
            return Err(format!("{needs}: {}", said.trim()).into());
        }
        let (line, _) = timeout(PATIENCE, self.socket.as_file().accept()).await??;
        Ok(Proxy::serve(wire::await_fds(&line).await?.pop().ok_or("no listener came")?, self.gate)?)
    }
}

fn inside(path: &Path) -> String {
    format!("{FOLDER}/{}", path.file_name().unwrap_or_default().display())
}
