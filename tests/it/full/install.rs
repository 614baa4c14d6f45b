//! Installed outside the checkout in three ways, Postroom runs the demo and the main job.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::main_job::does_the_main_job;
use crate::support::dovecot::Dovecot;
use crate::support::postroom::Postroom;
use crate::support::process::run;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn works(program: PathBuf) {
    let (dovecot, mut demo) = (Dovecot::start(), Postroom::unconfigured());
    let mut postroom = Postroom::watching(dovecot.source());
    (demo.program, postroom.program) = (program.clone(), program);
    demo.json(&["demo", "--dir", "demo"]).ends(0, "completed");
    does_the_main_job(&dovecot, postroom);
}

/// Unoptimised and in a build folder that lasts, since only the packaging is in question.
fn cargo_install(root: &Path, from: &[&str]) -> PathBuf {
    let build = std::env::var_os("POSTROOM_TEST_INSTALL_BUILD")
        .map_or(Path::new(env!("CARGO_TARGET_TMPDIR")).join("install"), Into::into);
    let mut cargo = Command::new(env!("CARGO"));
    run(cargo
        .args(["install", "--debug", "--locked", "--root"])
        .arg(root)
        .arg("--target-dir")
        .arg(build)
        .args(from)
        .current_dir(root));
    root.join("bin/postroom")
}

#[test]
fn from_the_debian_package() {
    let folder = tempfile::tempdir().unwrap();
    let build = Path::new(PROJECT).join("deploy/debian/build");
    let package = run(Command::new(build).arg(env!("CARGO_BIN_EXE_postroom")).arg(folder.path()));
    run(Command::new("dpkg-deb").args(["--extract", &package]).arg(folder.path()));
    let installed = ["lib/systemd/system/postroom.service", "usr/share/man/man1/postroom.1.gz"];
    assert!(installed.iter().all(|file| folder.path().join(file).exists()));
    works(folder.path().join("usr/bin/postroom"));
}

#[test]
fn from_the_crate_and_from_git() {
    let [packed, cloned] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let package = ["package", "--no-verify", "--allow-dirty", "--target-dir"];
    run(Command::new(env!("CARGO")).args(package).arg(packed.path()).current_dir(PROJECT));
    let name = concat!("postroom-", env!("CARGO_PKG_VERSION"));
    run(Command::new("tar").args(["-xf", &format!("package/{name}.crate")]).current_dir(packed.path()));
    works(cargo_install(packed.path(), &["--path", name]));

    let commit = run(Command::new("git").args(["rev-parse", "HEAD"]).current_dir(PROJECT));
    works(cargo_install(cloned.path(), &["--git", &format!("file://{PROJECT}"), "--rev", &commit, "postroom"]));
}
