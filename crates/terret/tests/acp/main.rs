//! `trt acp` and `trt serve` as processes. The protocol itself is tested in `terret-acp`.
#![allow(clippy::unwrap_used)]

mod official;
mod process;

use terret_testkit::World;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_trt"))
}

/// A running `trt serve`, which is killed when this is dropped.
#[cfg(feature = "serve")]
struct Serving {
    process: std::process::Child,
    url: String,
}

#[cfg(feature = "serve")]
impl Serving {
    fn start(world: &mut World) -> Self {
        use std::io::{BufRead, BufReader};

        world.env.insert("TERRET_SERVE_TOKEN".into(), "a-token-for-the-test".into());
        let mut command = world.command(&["serve", "--profile", "default", "--listen", "127.0.0.1:0"]);
        let mut process = command.stderr(std::process::Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines();
        let url = lines.find_map(|line| line.unwrap().strip_prefix("listening on ").map(String::from)).unwrap();
        Self { process, url }
    }
}

#[cfg(feature = "serve")]
impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
