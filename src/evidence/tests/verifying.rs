use serde_json::json;

use super::*;
use crate::evidence::folder::{LEDGER, PROTOCOL, REPORT};
use crate::evidence::ledger::MAX_LINE_BYTES;
use crate::evidence::summary::unsupported;
use crate::evidence::verify::{Previous, Signer};

fn a_bundle() -> (Site, PathBuf) {
    let site = Site::new();
    let dir = site.write(BundleKind::Run, a_morning());
    (site, dir)
}

#[test]
fn the_signer_is_trusted_only_under_a_given_key() {
    let (site, dir) = a_bundle();
    let outcome = |key: Option<&str>| {
        let found = verify(&dir, &key.map(|key| Trusted::parse(key).unwrap()).unwrap_or_default());
        (found.valid, found.signer)
    };
    let saved_on_windows = format!("\u{feff}{}", site.keys.public_pem().replace('\n', "\r\n"));
    assert_eq!(outcome(Some(&saved_on_windows)), (true, Signer::Trusted));
    assert_eq!(outcome(None), (true, Signer::Unchecked));
    assert!(verify(&dir, &Trusted::default()).to_string().contains("unchecked"));
    assert!(Trusted::parse("not a key").is_err() && Trusted::parse("\n").is_err());

    sign_again(&dir, &Keys::ephemeral().unwrap(), |_| {});
    assert_eq!(outcome(Some(site.keys.public_pem())), (false, Signer::Untrusted));
    assert_eq!(outcome(None), (true, Signer::Unchecked));
}

#[test]
fn every_changed_or_removed_file_is_found() {
    let (site, dir) = a_bundle();
    assert_eq!(names(&dir).len(), 9);
    for name in names(&dir) {
        let path = dir.join(&name);
        let intact = fs::read(&path).unwrap();
        let mut flipped = intact.clone();
        flipped[intact.len() / 2] ^= 1;
        for changed in [flipped, [&intact[..], b"\n"].concat(), Vec::new()] {
            fs::write(&path, changed).unwrap();
            site.assert_refuses(&dir, &name);
            assert!(!verify(&dir, &Trusted::default()).valid);
        }
        fs::remove_file(&path).unwrap();
        site.assert_refuses(&dir, &format!("{name} is missing"));
        fs::write(&path, intact).unwrap();
        assert_eq!(site.problems(&dir), "");
    }
    site.assert_refuses(&dir.join("absent"), "cannot read the folder");
}

#[test]
fn every_added_file_or_folder_is_found_and_named_safely() {
    let (site, dir) = a_bundle();
    fs::write(dir.join(".hidden"), "").unwrap();
    fs::write(dir.join("a\u{1b}[2J"), "").unwrap();
    fs::create_dir(dir.join("empty")).unwrap();
    assert_eq!(site.problems(&dir), ".hidden has been added\na [2J has been added\nempty has been added");
}

#[test]
fn neither_a_link_nor_a_listed_path_leads_out_of_the_folder() {
    let (site, dir) = a_bundle();
    let outside = site.parent.path().join(REPORT);
    fs::copy(dir.join(REPORT), &outside).unwrap();
    let copy = folder::measure(&dir, REPORT).unwrap();
    for path in ["../report.html", outside.to_str().unwrap()] {
        sign_again(&dir, &site.keys, |manifest| manifest.files.push(ListedFile { path: path.into(), ..copy.clone() }));
        site.assert_refuses(&dir, "not a plain file name");
    }
    sign_again(&dir, &site.keys, |_| {});
    fs::remove_file(dir.join(REPORT)).unwrap();
    std::os::unix::fs::symlink(outside, dir.join(REPORT)).unwrap();
    site.assert_refuses(&dir, "report.html is not a regular file");
}

#[test]
fn oversized_files_and_lines_are_refused() {
    let (site, dir) = a_bundle();
    let grow = |name| fs::File::create(dir.join(name)).unwrap().set_len(MAX_LINE_BYTES as u64 + 2).unwrap();
    grow(LEDGER);
    site.assert_refuses(&dir, "longer than");
    grow(MANIFEST);
    site.assert_refuses(&dir, "manifest.json is larger than");
}

#[test]
fn the_right_key_cannot_sign_a_manifest_that_the_ledger_does_not_support() {
    let site = Site::new();
    type Change = fn(&mut Manifest);
    let changes: [(Change, &str); 6] = [
        (|manifest| manifest.status = Status::Completed, "the ledger supports blocked"),
        (|manifest| manifest.status = Status::Passed, "the ledger supports blocked"),
        (|manifest| manifest.provenance = Provenance::Local, "the receipts support provider"),
        (|manifest| manifest.format = 3, "format 3"),
        (|manifest| manifest.files.retain(|file| file.path != LEDGER), "does not list ledger.jsonl"),
        (|manifest| manifest.files.retain(|file| file.path != REPORT), "SHA256SUMS does not agree"),
    ];
    for (change, problem) in changes {
        let dir = site.write(BundleKind::Run, vec![synced(1, Some(FailureKind::Blocked))]);
        sign_again(&dir, &site.keys, change);
        site.assert_refuses(&dir, problem);
    }
}

#[test]
fn the_right_key_cannot_sign_a_summary_that_the_ledger_does_not_support() {
    let (site, dir) = a_bundle();
    let intact = json(&dir, SUMMARY);
    let changes: [fn(&mut Value); 8] = [
        |summary| summary["status"] = json!("passed"),
        |summary| summary["counts"]["messages"]["received"] = json!(6),
        |summary| summary["counts"]["messages"] = json!({}),
        |summary| summary["counts"]["invented"] = json!({"all": 1}),
        |summary| summary["end"]["n"] = json!(1),
        |summary| summary["calls"] = json!([]),
        |summary| drop(summary["counts"].as_object_mut().unwrap().remove("labels")),
        |summary| drop(summary["sources"][0].as_object_mut().unwrap().remove("failure")),
    ];
    for change in changes {
        let mut summary = intact.clone();
        change(&mut summary);
        fs::write(dir.join(SUMMARY), summary.to_string()).unwrap();
        sign_again(&dir, &site.keys, |_| {});
        site.assert_refuses(&dir, SUMMARY);
    }
}

#[test]
fn the_right_key_cannot_sign_a_ledger_with_a_line_changed_dropped_or_moved() {
    let (site, dir) = a_bundle();
    let changes: [(LedgerChange, &str); 4] = [
        (|lines| lines[2] = lines[2].replace(":4096", ":4097"), "line 3: the chain is broken"),
        (|lines| drop(lines.remove(0)), "line 1: the chain is broken"),
        (|lines| lines.swap(3, 4), "line 4: the chain is broken"),
        (|lines| drop(lines.pop()), "does not support"),
    ];
    site.assert_refuses_each(&dir, &changes);
}

#[test]
fn a_bundle_from_a_release_with_other_wording_and_fewer_counts_verifies() {
    let (site, dir) = a_bundle();
    let stored = json(&dir, SUMMARY);
    fs::write(dir.join(SUMMARY), stored.to_string()).unwrap();
    fs::write(dir.join(REPORT), "<p>An older page.").unwrap();
    fs::write(dir.join(PROTOCOL), "{}").unwrap();
    sign_again(&dir, &site.keys, |_| {});
    assert_eq!(site.problems(&dir), "");

    let mut later = stored.clone();
    later["gates"] = json!([]);
    later["counts"]["approvals"] = json!({"given": 1});
    later["calls"][0]["bytes"] = json!(1);
    assert_eq!(unsupported("", &stored, &later), None);
}

#[test]
fn a_sealed_bundle_must_start_where_the_one_before_it_ends() {
    let site = Site::new();
    let mut joint = Joint::default();
    let first = site.seal(&mut joint, a_morning());
    let mut beyond = joint.clone();
    let _never_published = site.stage(&mut beyond, vec![started()]);
    beyond.manifest = joint.manifest;
    let [next, gap] = [joint, beyond].map(|mut start| site.seal(&mut start, vec![started()]));

    let outcome = |dir| {
        let found = verify(dir, &Trusted::default());
        (found.valid, found.previous)
    };
    assert_eq!(outcome(&first), (true, None));
    assert_eq!(outcome(&next), (true, Some(Previous::Contiguous)));
    assert_eq!(outcome(&gap), (false, Some(Previous::NotContiguous)));

    fs::remove_dir_all(&first).unwrap();
    assert_eq!(outcome(&next), (true, Some(Previous::NotFound)));
    sign_again(&next, &site.keys, |manifest| manifest.previous = None);
    site.assert_refuses(&next, "cannot start after entry");
}
