//! Whether sealed bundles follow one another without a gap, an overlap or a fork.

use std::collections::HashMap;

use super::Member;
use crate::evidence::wording;

/// Each break, in words. `members` are in the order of their first entries.
pub fn breaks(members: &[Member]) -> impl Iterator<Item = String> {
    let (mut by_manifest, mut by_previous) = (HashMap::new(), HashMap::new());
    let mut furthest: Option<&Member> = None;
    members.iter().filter_map(move |member| {
        if let Some(twin) = by_manifest.get(&member.manifest.0).copied().map(Member::name) {
            return Some(format!("overlap: {} is a second copy of {twin}", member.name()));
        }
        by_manifest.insert(member.manifest.0, member);
        let sibling = by_previous.insert(member.previous.map(|previous| previous.0), member);
        let named = member.previous.and_then(|previous| by_manifest.get(&previous.0).copied());
        let before = furthest;
        furthest = furthest.filter(|furthest| furthest.end.n >= member.end.n).or(Some(member));
        let (other, fault) = match (sibling, named, before) {
            (Some(sibling), ..) => (sibling, fork(sibling, member, named)),
            (None, Some(named), _) if named.end == member.start => return None,
            (None, Some(before), _) | (None, None, Some(before)) => (before, mismatch(before, member)),
            (None, None, None) => return None,
        };
        let restored = [Some(member), sibling.map(|_| other)].into_iter().flatten().find_map(restore);
        Some(fault + &restored.unwrap_or_default())
    })
}

fn fork(first: &Member, second: &Member, shared: Option<&Member>) -> String {
    let (first, second) = (first.name(), second.name());
    match shared {
        Some(shared) => format!("fork: {first} and {second} both follow {}", shared.name()),
        None => format!("fork: {first} and {second} both continue the ledger from the same point"),
    }
}

fn mismatch(before: &Member, member: &Member) -> String {
    let (end, start, earlier, later) = (before.end.n, member.start.n, before.name(), member.name());
    if start > end {
        format!("gap: entries {} to {start} are missing, between {earlier} and {later}", end + 1)
    } else if start < end {
        format!("overlap: {earlier} and {later} both hold entry {}", start + 1)
    } else {
        format!("fork: {later} follows a bundle that is not here, and not {earlier}, which ends at the same entry")
    }
}

/// What to add to a break's sentence if this bundle records a restore.
pub fn restore(member: &Member) -> Option<String> {
    let backup = wording::time(member.restored?);
    Some(format!("; {} records a restore of the backup made at {backup}", member.name()))
}
