//! How long the state of pull requests is kept.

use super::{Fixture, at, batch};
use crate::domain::pull::{Check, PullReport, Report, Snapshot, commit};
use crate::store::Batch;
use crate::store::sql::params;

on_both_databases!(
    a_closed_pull_request_is_pruned_with_its_checks_and_an_open_one_stays,
    an_erasure_takes_the_state_along
);

const DAY: i64 = 86_400;

/// Max opens two, whose checks pass, and the second is closed. A third commit belongs to neither.
async fn two_pulls(fixture: &Fixture) {
    let pull = |number: u64, closed_at| {
        let (repository, author, head) = ("acme/shop".into(), Some("Max".into()), Some(number.to_string()));
        let snapshot = Snapshot { repository, number, author, by_staff: true, head, closed_at, ..Snapshot::default() };
        let thread = number.to_string();
        Report::Pull(PullReport { thread, snapshot, decisive: false, changes: Vec::new(), quiet_before: None }.into())
    };
    let passed = Check { name: "test".into(), suite: None, is_whole_suite: false, failed: false, at: at(0) };
    let checks = ["1", "2", "3"].map(|hash| Report::Check(commit("acme/shop", hash), passed.clone()));
    let pulls = [pull(1, None), pull(2, Some(at(0)))].into_iter().chain(checks).collect();
    fixture.store.take_in(Batch { pulls, ..batch("github", &[]) }, at(0)).await.unwrap();
}

/// How many pull requests, commits and people who can push are stored.
async fn kept(fixture: &Fixture) -> Vec<usize> {
    let mut counts = Vec::new();
    for table in ["pulls", "commits", "pushers"] {
        counts.push(fixture.store.read(&format!("SELECT updated_at FROM {table}"), params![]).await.unwrap().len());
    }
    counts
}

async fn a_closed_pull_request_is_pruned_with_its_checks_and_an_open_one_stays(fixture: &Fixture) {
    two_pulls(fixture).await;
    assert_eq!(fixture.store.pulls(&["github"], at(0)).await.unwrap().len(), 2);
    assert_eq!(fixture.store.pulls(&["github"], at(1)).await.unwrap().len(), 1);
    assert_eq!(fixture.store.pulls(&["other"], at(0)).await.unwrap(), []);
    for (days, expected) in [(7, [2, 3, 1]), (9, [1, 1, 1]), (181, [0, 0, 0])] {
        fixture.store.prune_pulls(at(days * DAY)).await.unwrap();
        assert_eq!(kept(fixture).await, expected, "after {days} days");
    }
}

async fn an_erasure_takes_the_state_along(fixture: &Fixture) {
    two_pulls(fixture).await;
    assert_eq!(fixture.store.can_push(&[("Acme/shop", "max"), ("acme/other", "max")]).await.unwrap(), [true, false]);
    for (person, expected) in [("github:ada", [2, 3, 1]), ("github:max", [0, 3, 0])] {
        fixture.store.erase(person, &[], at(1)).await.unwrap();
        assert_eq!(kept(fixture).await, expected, "{person}");
    }
}
