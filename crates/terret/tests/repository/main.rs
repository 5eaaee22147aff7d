//! The repository agrees with the code: its crate graph, its generated files and its docs.
#![allow(clippy::unwrap_used)]

mod docs;
#[cfg(all(feature = "fortune", feature = "postgres"))]
mod generated;
mod layering;

use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}

/// The files in a folder of the repository, by name.
fn files_in(folder: &str) -> Vec<PathBuf> {
    let mut files: Vec<_> = root().join(folder).read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}
