//! Checkpoints, and exports whose entries come with proofs.

use std::ops::Range;

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use sha2::Sha256;

use super::*;
use crate::evidence::checkpoint::Checkpoint;
use crate::evidence::folder::{LEDGER, REPORT};

fn whole_tree(records: &[Record]) -> MemoryBackedTree<Sha256, String> {
    let mut tree = MemoryBackedTree::new();
    records.iter().for_each(|record| tree.push(record.entry.clone()));
    tree
}

/// The entries about the complaint of a morning, with proofs that `ct_merkle` has made by itself.
fn an_export(site: &Site) -> PathBuf {
    let mut head = Head::default();
    let records = records(&mut head, a_morning());
    let tree = whole_tree(&records);
    let root = Sha((*tree.root().as_bytes()).into());
    let mut writer = Writer::with_proofs(site.parent.path(), head, root, now()).unwrap();
    for (index, record) in records.iter().enumerate().filter(|(_, record)| record.entry.contains(message(4).as_str())) {
        let proof = tree.prove_inclusion(index).as_bytes().as_chunks().0.iter().copied().map(Sha).collect();
        writer.push_proven(record, proof).unwrap();
    }
    writer.finish(&site.keys).unwrap().publish().unwrap()
}

#[test]
fn an_export_with_proofs_verifies_and_has_the_checkpoint_of_the_sealed_bundle() {
    let site = Site::new();
    let (sealed, export) = (site.write(BundleKind::Run, a_morning()), an_export(&site));
    assert_eq!(site.problems(&export), "");
    assert_eq!(read(&export, CHECKPOINT), read(&sealed, CHECKPOINT));
    assert_eq!(read(&export, LEDGER).lines().count(), 6);
    assert!(read(&export, REPORT).contains("They cannot show that no entry was left out."));
}

#[test]
fn the_right_key_cannot_sign_an_entry_or_a_proof_that_is_not_the_trees() {
    let site = Site::new();
    let dir = an_export(&site);
    let changes: [(LedgerChange, &str); 4] = [
        (|lines| lines[0] = lines[0].replace(":4096", ":4097"), "does not lead to the checkpoint"),
        (|lines| lines[0] = lines[0].replace("[\"", &format!("[\"{}\",\"", Sha::default())), "does not lead to"),
        (|lines| lines.swap(0, 1), "comes after entry"),
        (|lines| lines.insert(1, lines[0].clone()), "comes after entry"),
    ];
    site.assert_refuses_each(&dir, &changes);
}

#[test]
fn a_sealed_bundles_checkpoint_must_be_of_its_ledger_and_by_its_signer() {
    let site = Site::new();
    let dir = site.write(BundleKind::Run, a_morning());
    let root = Checkpoint::parse(read(&dir, CHECKPOINT).as_bytes()).unwrap().root;
    for (text, problem) in [
        (
            Checkpoint::sign(tree::Root { hash: Sha::default(), ..root }, &site.keys).unwrap(),
            "does not support the tree",
        ),
        (Checkpoint::sign(root, &Keys::ephemeral().unwrap()).unwrap(), "checkpoint is not signed by"),
        ("postroom\n1\n\n".to_owned(), "checkpoint is not valid"),
    ] {
        fs::write(dir.join(CHECKPOINT), text).unwrap();
        sign_again(&dir, &site.keys, |_| {});
        site.assert_refuses(&dir, problem);
    }
    fs::remove_file(dir.join(CHECKPOINT)).unwrap();
    sign_again(&dir, &site.keys, |_| {});
    site.assert_refuses(&dir, "does not list checkpoint");
}

/// The hash of these leaves of a tree of which only `records` are known. Any hash will do for the other subtrees.
fn sparse_hash(leaves: Range<u64>, records: &[Record]) -> Sha {
    let middle = leaves.start + (leaves.end - leaves.start).next_power_of_two() / 2;
    match records.iter().find(|record| leaves.contains(&(record.n - 1))) {
        None => Sha::of(format!("{leaves:?}")),
        Some(record) if middle == leaves.start => tree::leaf(&record.entry),
        Some(_) => tree::parent(sparse_hash(leaves.start..middle, records), sparse_hash(middle..leaves.end, records)),
    }
}

#[test]
fn sixty_entries_of_a_million_take_less_than_200_kb() {
    let (site, end) = (Site::new(), Head { n: 1_000_000, link: Sha::default() });
    let scatter = |(fact, n): (Fact, u64)| Head { n: 7 * n, ..end }.append(now(), fact).unwrap();
    let records: Vec<_> = a_morning().into_iter().cycle().zip(0..60_u64).map(scatter).collect();
    let mut writer = Writer::with_proofs(site.parent.path(), end, sparse_hash(0..end.n, &records), now()).unwrap();
    for record in &records {
        let ranges = tree::proof_ranges(record.n, end.n).unwrap();
        assert_eq!(ranges.len(), 20);
        writer.push_proven(record, ranges.into_iter().map(|leaves| sparse_hash(leaves, &records)).collect()).unwrap();
    }
    let dir = writer.finish(&site.keys).unwrap().publish().unwrap();
    let bytes: u64 = names(&dir).iter().map(|name| dir.join(name).metadata().unwrap().len()).sum();
    assert!(site.problems(&dir).is_empty() && bytes < 200_000, "{bytes}");
}
