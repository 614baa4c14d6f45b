use proptest::prelude::*;

use super::*;

fn at(minute: i64) -> DateTime<Utc> {
    DateTime::UNIX_EPOCH + TimeDelta::days(20_000) + TimeDelta::minutes(minute)
}

fn report(minute: i64, head: &str, asked: &[&str], change: Option<Change>) -> PullReport {
    let asked = Some(asked.iter().map(|name| name.to_string()).collect());
    let snapshot = Snapshot { as_of: at(minute), head: Some(head.into()), asked, ..Snapshot::default() };
    PullReport {
        thread: "t".into(),
        snapshot,
        decisive: false,
        changes: change.into_iter().collect(),
        quiet_before: None,
    }
}

fn pull(reports: impl IntoIterator<Item = PullReport>) -> Pull {
    let mut pull = Pull::default();
    reports.into_iter().for_each(|report| pull.apply(report));
    pull
}

fn story() -> Vec<PullReport> {
    let asked = |name: &str, minute| Some(Change::Asked(name.into(), at(minute)));
    let reviewed = |name: &str, minute, verdict| Some(Change::Reviewed(name.into(), at(minute), verdict));
    vec![
        report(0, "a", &["core"], None),
        report(1, "a", &["core", "lee"], asked("lee", 1)),
        report(2, "a", &["core"], reviewed("lee", 2, Some(ReviewVerdict::ChangesRequested))),
        report(3, "b", &["core"], None),
        report(4, "b", &["core", "lee"], asked("lee", 4)),
        report(5, "b", &["lee"], reviewed("kim", 5, Some(ReviewVerdict::Approved))),
        report(6, "b", &["lee"], reviewed("kim", 6, None)),
    ]
}

proptest! {
    #[test]
    fn reports_in_any_order_and_twice_leave_the_same_state(reports in Just([story(), story()].concat()).prop_shuffle()) {
        let found = pull(reports);
        prop_assert_eq!(found.waiting().collect::<Vec<_>>(), [("lee", at(4))]);
        prop_assert_eq!(found.reviewers_who_gave(ReviewVerdict::Approved), ["kim"]);
        prop_assert_eq!(found, pull(story()));
    }
}

#[test]
fn each_wait_brings_one_reminder_and_a_draft_or_a_merged_pull_request_none() {
    let mut pull = pull(story());
    assert_eq!([pull.remind(|since| since < at(4)).len(), pull.remind(|_| true).len()], [0, 1]);
    pull.apply(report(7, "b", &["lee"], None));
    assert_eq!(pull.remind(|_| true), []);

    let mut draft = report(9, "b", &["lee"], Some(Change::Asked("lee".into(), at(9))));
    draft.snapshot.draft = true;
    pull.apply(draft);
    assert_eq!(pull.clocks().count(), 0);
    pull.apply(report(20, "b", &["lee"], Some(Change::Ready(at(20)))));
    assert_eq!(pull.clocks().collect::<Vec<_>>(), [("lee", at(20))]);

    let mut merged = report(21, "b", &["lee"], None);
    (merged.snapshot.closed_at, merged.snapshot.merged) = (Some(at(21)), true);
    pull.apply(merged);
    pull.apply(report(22, "b", &["lee"], None));
    assert_eq!((pull.clocks().count(), pull.commit()), (0, None));
}

#[test]
fn what_is_older_than_the_start_is_listed_and_not_announced() {
    let starting = |minute| pull([PullReport { quiet_before: Some(at(minute)), ..report(0, "a", &["lee"], None) }]);
    assert_eq!(starting(60).clocks().collect::<Vec<_>>(), [("lee", at(60))]);
    let (mut pull, mut checks) = (starting(8 * 24 * 60), Checks::default());
    checks.add(Check { name: "lint".into(), suite: None, is_whole_suite: false, failed: true, at: at(1) });
    assert_eq!((pull.check(Some(&checks)), pull.clocks().count()), (None, 0));
    assert_eq!((pull.waiting().count(), pull.failing.len()), (1, 1));
}

#[test]
fn a_commit_fails_once_however_many_events_say_so_and_a_new_run_can_mend_it() {
    let (mut pull, mut checks) = (pull(story()), Checks::default());
    let mut add = |name: &str, is_whole_suite, failed, minute| {
        checks.add(Check { name: name.into(), suite: Some(7), is_whole_suite, failed, at: at(minute) });
        (pull.check(Some(&checks)).is_some(), pull.failing.join(" "))
    };
    assert_eq!(add("lint", false, false, 1), (false, String::new()));
    assert_eq!(add("CI", true, true, 3), (true, "CI".into()));
    assert_eq!(add("test", false, true, 2), (false, "test".into()));
    assert_eq!(add("GitHub Actions", true, false, 9), (false, String::new()));
    assert_eq!(add("CI", true, true, 3), (false, String::new()));
}

#[test]
fn results_and_reviewers_are_bounded_and_a_failure_outlasts_the_passes() {
    let mut checks = Checks::default();
    for n in 0..2 * checks::MAX_RESULTS {
        checks.add(Check { name: n.to_string(), suite: None, is_whole_suite: false, failed: n == 0, at: at(0) });
    }
    assert_eq!((checks.failures().len(), json!(checks).as_array().unwrap().len()), (1, checks::MAX_RESULTS));
    let names: Vec<_> = (0..=MAX_REVIEWERS).map(|n| n.to_string()).collect();
    let crowded = pull([report(0, "a", &names.iter().map(String::as_str).collect::<Vec<_>>(), None)]);
    assert_eq!(crowded.waiting().count(), MAX_REVIEWERS);
}

#[test]
fn only_an_answer_or_a_closing_after_the_last_complaint_settles_it_whenever_that_arrives() {
    use crate::domain::case::CaseState::{Acknowledged, Resolved};
    use RemarkKind::{Answer, Closing, Complaint};
    for (remarks, state) in [
        (&[(Complaint, 1), (Answer, 1)][..], Some(Acknowledged)),
        (&[(Answer, 2), (Complaint, 1)], Some(Acknowledged)),
        (&[(Closing, 3), (Complaint, 1), (Answer, 4)], Some(Resolved)),
        (&[(Complaint, 5), (Answer, 2), (Closing, 3)], None),
        (&[(Complaint, 1), (Closing, 3), (Complaint, 5)], None),
    ] {
        let mut talk = Talk::default();
        for &(kind, minute) in remarks {
            talk.add(
                crate::domain::id::MessageId::derive(&["m"]),
                &Remark { thread: "t".into(), at: at(minute), kind },
            );
        }
        assert_eq!(talk.settles_as(), state, "{remarks:?}");
    }
}
