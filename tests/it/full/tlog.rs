//! Go's `sumdb/tlog` and `note` accept Postroom's checkpoints and proofs.

use std::fs;
use std::process::Command;

use crate::support::bundle::Bundle;
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::read_text;

#[test]
fn an_independent_implementation_accepts_the_checkpoints_and_the_proofs() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    // Enough entries for the store to keep hashes of two heights.
    let mut bundles = Vec::new();
    for round in 0..3 {
        maildir.deliver(&Vec::from_iter((0..90).map(|number| Mail::personal(&format!("Photos {round}.{number}")))));
        maildir.deliver([&Mail::complaint(&format!("Broken {round}"))]);
        bundles.push(postroom.once());
    }
    let export =
        postroom.json(&["bundle", "export", "--message", &postroom.logged("Broken 1").id]).ends(0, "completed");
    let proofs = export.entries().len();
    bundles.push(export);

    let check = |bundles: &[Bundle]| {
        let output = Command::new("go")
            .args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tlog/main.go")])
            .arg(postroom.path("data/signer.pub.pem"))
            .args(bundles.iter().map(Bundle::path))
            // Debian's packages are used where they lie, and nothing is fetched.
            .envs([("GO111MODULE", "off"), ("GOPATH", "/usr/share/gocode")])
            .output()
            .expect("Go is missing: tests/run --full installs it");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    assert_eq!(check(&bundles), format!("3 roots and {proofs} proofs hold\n"));

    let ledger = bundles[3].0.join("ledger.jsonl");
    fs::write(&ledger, read_text(&ledger).replace("\"complaint\"", "\"other\"")).unwrap();
    assert!(check(&bundles).contains("invalid transparency proof"));
}
