//! A model server on loopback, an editor on stdio and a fuzzer, for Terret's own tests and benchmarks.
//!
//! Everything here runs on plain threads, so it serves blocking and async tests alike.
//!
//! ```no_run
//! use serde_json::json;
//! use terret_testkit::{Reply, World};
//!
//! let world = World::new("target/debug/trt");
//! world.model.say(Reply::call("Bash", json!({"command": "echo hi"}))).say(Reply::text(["Done."]));
//! let editor = world.editor(&[], json!({}));
//! assert_eq!(editor.prompt(&editor.new_session(), "go").unwrap(), "end_turn");
//! assert_eq!(world.model.last().results(), ["hi\n"]);
//! ```

#![allow(clippy::unwrap_used, reason = "a test's tools fail it by panicking")]

mod editor;
mod fuzz;
mod reply;
mod server;
mod world;

use std::time::{Duration, Instant};

pub use editor::{Editor, Pending, RpcError};
pub use fuzz::Fuzz;
pub use reply::Reply;
pub use server::{ModelServer, Request};
pub use world::World;

/// How long anything is waited for before a test fails. It is long, so that a busy machine fails none.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `ready` is true, and panics if it never is.
#[track_caller]
pub fn wait_for(what: &str, mut ready: impl FnMut() -> bool) {
    let began = Instant::now();
    while !ready() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
