//! Installed outside the checkout in two ways, the release build runs the demo and the main job.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::main_job::does_the_main_job;
use crate::support::dovecot::Dovecot;
use crate::support::postroom::{Postroom, program};
use crate::support::process::run;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn works(program: PathBuf) {
    assert!(!program.starts_with(PROJECT), "run this with `tests/run --full`, which installs the release build");
    let (dovecot, mut demo) = (Dovecot::start(), Postroom::unconfigured());
    let mut postroom = Postroom::watching(dovecot.source());
    (demo.program, postroom.program) = (program.clone(), program);
    demo.json(&["demo", "--dir", "demo"]).ends(0, "completed");
    does_the_main_job(&dovecot, postroom);
}

#[test]
fn from_the_debian_package() {
    let folder = tempfile::tempdir().unwrap();
    let build = Path::new(PROJECT).join("deploy/debian/build");
    let package = run(Command::new(build).arg(program()).arg(folder.path()));
    run(Command::new("dpkg-deb").args(["--extract", &package]).arg(folder.path()));
    let installed = ["lib/systemd/system/postroom.service", "usr/share/man/man1/postroom.1.gz"];
    assert!(installed.iter().all(|file| folder.path().join(file).exists()));
    works(folder.path().join("usr/bin/postroom"));
}

/// `tests/run --full` has installed it so, before any test that a build would starve.
#[test]
fn from_a_git_url() {
    works(program());
}
