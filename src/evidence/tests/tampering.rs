//! Any change to a bundle is found, and no bundle can crash the verifier.

use proptest::prelude::*;
use proptest::sample::{Index, subsequence};

use super::*;
use crate::evidence::folder::LEDGER;
use crate::fuzz::{self, seeded};

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_ledger_verifies_until_any_byte_is_changed_added_or_dropped(
        facts in subsequence(a_morning(), 1..20).prop_shuffle(),
        changes in prop::collection::vec((any::<Index>(), any::<Index>(), 0..3, 1..=255_u8), 4),
    ) {
        let site = Site::new();
        let dir = site.write(BundleKind::Run, facts);
        prop_assert_eq!(site.problems(&dir), "");
        for (file, at, how, byte) in changes {
            let path = dir.join(file.get(&names(&dir)));
            let intact = fs::read(&path).unwrap();
            let (mut changed, at) = (intact.clone(), at.index(intact.len()));
            match how {
                0 => changed[at] ^= byte,
                1 => changed.insert(at, byte),
                _ => drop(changed.remove(at)),
            }
            fs::write(&path, changed).unwrap();
            prop_assert_ne!(site.problems(&dir), "", "{} at {}", path.display(), at);
            fs::write(&path, intact).unwrap();
        }
    }
}

/// The forger has the key and mends the chain, so that the verifier reads all of each mutant.
#[test]
fn fuzz_signed_bundles() {
    let site = Site::new();
    let dir = site.write(BundleKind::Run, a_morning());
    let entries: String = records(&mut Head::default(), a_morning()).into_iter().map(|r| r.entry + "\n").collect();
    let (ledger, summary) = (read(&dir, LEDGER), read(&dir, SUMMARY));
    fuzz::run_at_least(40, &[&entries, &summary], "null|[]|{}|failed|blocked|passed|settled|local", |input| {
        let (text, mut head) = (String::from_utf8_lossy(input), Head::default());
        let is_summary = text.starts_with("{\n");
        let chained = text.lines().map(|entry| {
            head.advance(Sha::of(entry));
            format!("{{\"n\":{},\"link\":\"{}\",\"entry\":{entry}}}\n", head.n, head.link)
        });
        fs::write(dir.join(LEDGER), if is_summary { ledger.clone() } else { chained.collect() }).unwrap();
        fs::write(dir.join(SUMMARY), if is_summary { input } else { summary.as_bytes() }).unwrap();
        sign_again(&dir, &site.keys, |_| {});
        let problems = site.problems(&dir);
        assert!(problems.lines().all(|problem| !problem.contains(char::is_control)));
        // The summary names the chain's end, so it cannot fit other entries.
        assert!(is_summary || text.lines().eq(entries.lines()) || !problems.is_empty());
        problems.is_empty() || problems.contains("support")
    });
}
