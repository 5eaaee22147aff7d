//! `trt` as people and scripts use it.
#![allow(clippy::unwrap_used)]

mod layers;
mod mistakes;
#[cfg(feature = "otlp")]
mod otlp;
mod reload;
mod run;
mod secrets;
mod setup;
#[cfg(target_os = "linux")]
mod terminal;

use std::path::PathBuf;
use std::process::Output;

use serde_yaml::Value as Yaml;
use terret_testkit::World;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_trt"))
}

/// Writes a file under Terret's home.
fn at_home(world: &World, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
    world.write(world.home.join(".terret").join(path), content)
}

/// How a run of `trt` ended.
#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl From<Output> for Ended {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), stdout, stderr }
    }
}

/// Runs `trt`, which must exit with this code.
#[track_caller]
fn exits(code: i32, world: &World, args: &[&str]) -> Ended {
    let ended = Ended::from(world.run(args));
    assert_eq!(ended.code, Some(code), "trt {args:?}: {ended:#?}");
    ended
}

/// What `trt dump-config` printed, read back as YAML.
#[derive(Debug, PartialEq)]
struct Dump(Yaml);

impl Dump {
    #[track_caller]
    fn of(world: &World, flags: &[&str]) -> Self {
        Self(serde_yaml::from_str(&exits(0, world, &[&["dump-config"], flags].concat()).stdout).unwrap())
    }

    fn ids(&self) -> Vec<&str> {
        self.0["rows"].as_sequence().unwrap().iter().map(|row| row["id"].as_str().unwrap()).collect()
    }

    fn row(&self, id: &str) -> &Yaml {
        &self.0["rows"][self.ids().iter().position(|other| *other == id).unwrap()]
    }
}

fn yaml(text: &str) -> Yaml {
    serde_yaml::from_str(text).unwrap()
}
