//! Any change to a bundle is found.

use proptest::prelude::*;
use proptest::sample::{Index, subsequence};

use super::*;
use crate::fuzz::seeded;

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
