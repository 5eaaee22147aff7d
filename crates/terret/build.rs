//! Asks the linker for an executable that starts sooner, as far as this machine's linker and C library can oblige.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    if var("PROFILE").as_deref() != Ok("release") || var("HOST") != var("TARGET") {
        return;
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("layout.ld");
    // GNU ld would spend many minutes on the script, so it comes with an option that only LLD knows.
    let layout = format!("-Wl,--no-warn-symbol-ordering,-T,{}", script.display());
    for argument in ["-Wl,-z,pack-relative-relocs", &layout] {
        if links_and_runs(argument) == Some(true) {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
}

/// Tries the argument on an empty program.
fn links_and_runs(argument: &str) -> Option<bool> {
    let program = Path::new(&var("OUT_DIR").ok()?).join("probe");
    let source = program.with_extension("rs");
    std::fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(var("RUSTC").ok()?);
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS").ok()?.split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={argument}")).arg(source).arg("-o").arg(&program);
    Some(rustc.output().ok()?.status.success() && Command::new(program).output().ok()?.status.success())
}
