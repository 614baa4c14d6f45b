//! libFuzzer on the target of `src/fuzz` that `POSTROOM_FUZZ_TARGET` names.
//!
//! If `POSTROOM_FUZZ_SEEDS` names a folder, it writes each target's seeds under that, lists the targets and exits.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, process};

use postroom::fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("POSTROOM_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("set POSTROOM_FUZZ_TARGET to a target's name")
});

fn start() {
    if let Some(dir) = env::var_os("POSTROOM_FUZZ_SEEDS") {
        for target in TARGETS {
            target.write_seeds(&Path::new(&dir).join(target.name)).expect("cannot write the seeds");
            println!("{}", target.name);
        }
        process::exit(0);
    }
    // Tables are built at their first use, and that must not count as one input's time or coverage.
    for sample in (TARGET.samples)() {
        (TARGET.check)(&sample);
    }
}

libfuzzer_sys::fuzz_target!(init: start(), |input: &[u8]| {
    (TARGET.check)(input);
});
