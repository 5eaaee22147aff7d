//! Packs the executable's relocations, which makes it a megabyte smaller and quicker to start.

use std::env::var;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // An older C library cannot load such an executable, and the target's is known only if it is this machine's.
    if var("HOST") == var("TARGET") && glibc().is_some_and(|minor| minor >= 36) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc() -> Option<u32> {
    let version = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout;
    str::from_utf8(&version).ok()?.trim().strip_prefix("glibc 2.")?.parse().ok()
}
