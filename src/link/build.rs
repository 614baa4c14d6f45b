//! Links the release build so that a daemon keeps less of it in memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

/// Otherwise the loader reads a table of 2 MB, which stays resident. It needs glibc 2.36.
const PACK_RELOCATIONS: &str = "-Wl,-z,pack-relative-relocs";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/link");
    // Only this machine can be tried.
    if variable("PROFILE") != "release" || variable("TARGET") != variable("HOST") {
        return Ok(());
    }
    let out = PathBuf::from(variable("OUT_DIR"));
    let script = out.join("hot.ld");
    fs::write(&script, hot_code_together())?;
    for argument in [&format!("-T{}", script.display()), PACK_RELOCATIONS] {
        if links_and_runs(argument, &out)? {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
    }
    Ok(())
}

/// The kernel maps a program 64 KiB at a time, so the functions that a daemon runs keep four times their size
/// resident if they lie scattered. A name that `hot.txt` lacks, or has in vain, costs some memory and nothing else.
fn hot_code_together() -> String {
    let section = |symbol| format!(".text.{symbol} .text.unlikely.{symbol}\n");
    let sections: String = include_str!("hot.txt").lines().map(section).collect();
    format!("SECTIONS {{ .text.hot : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n")
}

/// Not every linker and C library takes each argument.
fn links_and_runs(argument: &str, out: &Path) -> io::Result<bool> {
    fs::write(out.join("probe.rs"), "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(out.join("probe.rs")).arg("--out-dir").arg(out).arg(format!("-Clink-arg={argument}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds = |command: &mut Command| command.output().is_ok_and(|output| output.status.success());
    Ok(succeeds(&mut rustc) && succeeds(&mut Command::new(out.join("probe"))))
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
