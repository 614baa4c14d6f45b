//! Folders of sealed bundles, and what stands from one bundle to the next.

use serde_json::json;

use super::*;
use crate::evidence::folder::{LEDGER, REPORT};
use crate::evidence::review::show;
use crate::evidence::series::{Remembered, Series, Verdict};
use crate::evidence::standing::{MAX_LISTED, Tracker};

impl Site {
    fn judge(&self, earlier: Option<&Remembered>) -> Verdict {
        Series::find(self.parent.path()).unwrap().verify(&self.trusted(), earlier, &|_, _| {}, &mut ())
    }

    /// Empty for a folder that verifies.
    fn breaks(&self) -> String {
        self.judge(None).problems.join("\n")
    }

    /// Seals one bundle for each of these messages.
    fn days(&self, joint: &mut Joint, messages: std::ops::RangeInclusive<u64>) -> Vec<PathBuf> {
        messages.map(|seq| self.seal(joint, vec![received(seq), triaged(seq, Label::Other, &[])])).collect()
    }

    /// Seals as a release of format 1 did, which judged only the entries since the last start.
    fn seal_in_format_1(&self, joint: &mut Joint, status: Status, facts: Vec<Fact>) -> PathBuf {
        let dir = self.seal(joint, facts);
        fs::remove_file(dir.join(CHECKPOINT)).unwrap();
        forge_summary(&dir, &self.keys, status, |summary| {
            summary.as_object_mut().unwrap().retain(|key, _| !["standing", "frontier"].contains(&key.as_str()));
        });
        sign_again(&dir, &self.keys, |manifest| manifest.format = 1);
        joint.manifest = Some(Sha::of(read(&dir, MANIFEST)));
        dir
    }
}

fn name(dir: &Path) -> &str {
    dir.file_name().unwrap().to_str().unwrap()
}

fn refused() -> Fact {
    stuck(1, ActionKind::Escalate, ActionState::Failed)
}

fn status(dir: &Path) -> Value {
    json(dir, MANIFEST)["status"].clone()
}

#[test]
fn a_missing_bundle_is_named_unless_it_is_the_first_or_the_last() {
    let site = Site::new();
    let days = site.days(&mut Joint::default(), 1..=4);
    let aside = site.parent.path().join(".aside");
    for (index, day) in days.iter().enumerate() {
        fs::rename(day, &aside).unwrap();
        let expected = match index {
            1 | 2 => {
                let (first, before, after) = (2 * index + 1, name(&days[index - 1]), name(&days[index + 1]));
                format!("gap: entries {first} to {} are missing, between {before} and {after}", first + 1)
            }
            _ => String::new(),
        };
        assert_eq!(site.breaks(), expected);
        fs::rename(&aside, day).unwrap();
    }
    let whole = site.judge(None);
    assert_eq!((whole.valid, whole.bundles), (true, 4));
    assert_eq!([whole.begins.unwrap().entry, whole.ends.unwrap().entry], [1, 8]);
    assert_eq!(Site::new().breaks(), "the folder holds no sealed bundle");
}

#[test]
fn a_fork_is_named_and_so_is_the_restore_that_caused_it() {
    let (site, mut joint) = (Site::new(), Joint::default());
    let shared = site.days(&mut joint, 1..=1).remove(0);
    let lost = site.days(&mut joint.clone(), 2..=3);
    let restored = site.seal(&mut joint, vec![started(), Fact::Restored { backup_at: now() }, started()]);
    site.days(&mut joint, 4..=4);
    let [shared, first, second] = [&shared, &lost[0], &restored].map(|dir| name(dir));
    let cause = format!("{second} records a restore of the backup made at 2027-03-04 09:00:00 UTC");
    assert_eq!(site.breaks(), format!("fork: {first} and {second} both follow {shared}; {cause}"));

    lost.iter().for_each(|dir| fs::remove_dir_all(dir).unwrap());
    assert_eq!(site.breaks(), "");
    site.days(&mut Joint::default(), 9..=9);
    assert!(site.breaks().contains("both continue the ledger from the same point"), "{}", site.breaks());
}

#[test]
fn a_copy_or_a_bundle_that_starts_too_early_is_an_overlap() {
    let (site, mut joint) = (Site::new(), Joint::default());
    let mut shorter = Joint::default();
    let _never_published = site.stage(&mut shorter, vec![received(1)]);
    let day = site.days(&mut joint, 1..=1).remove(0);
    let early = site.seal(&mut Joint { manifest: joint.manifest, ..shorter }, vec![started(), started()]);
    assert_eq!(site.breaks(), format!("overlap: {} and {} both hold entry 2", name(&day), name(&early)));

    for file in names(&day) {
        fs::copy(day.join(&file), early.join(&file)).unwrap();
    }
    assert!(site.breaks().starts_with("overlap: ") && site.breaks().contains("is a second copy of"));
}

#[test]
fn other_bundles_are_checked_and_stray_things_are_passed_over() {
    let site = Site::new();
    let days = site.days(&mut Joint::default(), 1..=2);
    let preflight = site.write(BundleKind::Preflight, vec![checked(CheckOutcome::Ok)]);
    let parent = site.parent.path();
    fs::write(parent.join(MANIFEST), "a stray file").unwrap();
    fs::create_dir(parent.join("notes")).unwrap();
    std::os::unix::fs::symlink(&days[0], parent.join("latest")).unwrap();
    std::os::unix::fs::symlink(parent, parent.join("loop")).unwrap();
    let verdict = site.judge(None);
    assert_eq!((verdict.valid, verdict.bundles, verdict.others, verdict.passed_over), (true, 2, 1, 4));

    fs::write(preflight.join(REPORT), "").unwrap();
    assert_eq!(site.breaks(), format!("{}: report.html has been changed", name(&preflight)));
    names(&days[1]).iter().for_each(|file| fs::remove_file(days[1].join(file)).unwrap());
    assert!(site.breaks().contains(&format!("{}: manifest.json is missing", name(&days[1]))));
}

#[test]
fn a_remembered_end_must_be_held_or_followed() {
    let (site, mut joint) = (Site::new(), Joint::default());
    let mut days = site.days(&mut joint, 1..=2);
    let mut rewritten = joint.clone();
    days.extend(site.days(&mut joint, 3..=3));
    let end = site.judge(None).end.unwrap();
    let problems = || site.judge(Some(&end)).problems.join("\n");
    assert_eq!(problems(), "");

    let aside = site.parent.path().join(".aside");
    fs::rename(&days[2], &aside).unwrap();
    assert!(problems().contains("the tail is cut, since the series ends at entry 4"), "{}", problems());
    let other = site.seal(&mut rewritten, vec![Fact::Restored { backup_at: now() }, started(), started()]);
    assert!(problems().contains("history was rewritten") && problems().contains("records a restore"), "{}", problems());
    assert!(site.judge(Some(&end)).end.is_none());

    days.iter().take(2).chain([&other]).for_each(|dir| fs::remove_dir_all(dir).unwrap());
    let later = site.days(&mut joint, 4..=5);
    assert_eq!(problems(), "", "the next month alone extends it");
    fs::remove_dir_all(&later[0]).unwrap();
    assert!(problems().contains("entries 7 to 8 are missing after it"), "{}", problems());
}

#[test]
fn a_stuck_action_stands_across_restarts_and_bundles_until_it_is_settled() {
    let (site, mut joint) = (Site::new(), Joint::default());
    let (source, receipts) = (source(1), Vec::new());
    let reconciled =
        Fact::Reconciled { source, listed: 9, accounted: 6, before_start: 2, unsure: None, recovered: 1, receipts };
    let calendar = Component { role: Role::Calendar, kind: "ics".into(), position: 1 };
    let quarantined = Fact::Quarantined { message: message(3), defect: Defect::Malformed };
    let unknown = stuck(2, ActionKind::Send, ActionState::Unknown);
    site.seal(&mut joint, vec![started(), refused(), unknown, quarantined, reconciled]);
    let unhealthy = Fact::HealthChanged { component: calendar, failure: Some(FailureKind::Transient) };
    let quiet = site.seal(&mut joint, vec![Fact::Stopped, started(), unhealthy]);
    assert_eq!((status(&quiet), site.problems(&quiet)), (json!("failed"), String::new()));
    for told in [show(&quiet).unwrap().to_string(), read(&quiet, REPORT)] {
        for words in ["An escalation failed", "may or may not have", "in quarantine", "calendar 1", "9 mails"] {
            assert!(told.contains(words) && !told.contains("No source and no action"), "no {words:?} in {told}");
        }
    }
    let half = site.seal(&mut joint, vec![settled(1, ActionKind::Escalate, None)]);
    let mended = site.seal(&mut joint, vec![settled(2, ActionKind::Send, None)]);
    assert_eq!([status(&half), status(&mended)], ["failed", "completed"]);
    assert_eq!(json(&mended, SUMMARY)["standing"]["items"].as_array().unwrap().len(), 2);
    assert_eq!(site.breaks(), "");
}

#[test]
fn the_right_key_cannot_drop_a_failure_from_a_bundle_or_between_two() {
    let (site, mut joint) = (Site::new(), Joint::default());
    let first = site.seal(&mut joint, vec![refused()]);
    let end = site.judge(None).end.unwrap();
    joint.tracker = Tracker::default();
    let forgetful = site.seal(&mut joint, vec![started()]);
    assert_eq!((status(&forgetful), site.problems(&forgetful)), (json!("completed"), String::new()));
    assert!(site.breaks().contains("says at /standing") && site.breaks().contains("the ledger supports failed"));

    forge_summary(&first, &site.keys, Status::Completed, |summary| summary["standing"]["items"] = json!([]));
    site.assert_refuses(&first, "/standing");
    forge_summary(&first, &site.keys, Status::Completed, |summary| summary["standing"] = Value::Null);
    site.assert_refuses(&first, "/standing");
    fs::remove_dir_all(first).unwrap();
    assert_eq!((site.judge(None).valid, site.judge(Some(&end)).valid), (true, false));
}

#[test]
fn more_failures_than_a_bundle_lists_are_counted_and_come_up_as_others_are_settled() {
    let (site, mut joint, all) = (Site::new(), Joint::default(), MAX_LISTED as u64 + 5);
    let failing = |seq| settled(seq, ActionKind::Archive, Some(FailureKind::Transient));
    let first = site.seal(&mut joint, (1..=all).map(failing).collect());
    let second = site.seal(&mut joint, (1..=3).map(|seq| settled(seq, ActionKind::Archive, None)).collect());
    let third = site.seal(&mut joint, (4..=all).map(|seq| settled(seq, ActionKind::Archive, None)).collect());
    assert_eq!([&first, &second, &third].map(|dir| json(dir, SUMMARY)["standing"]["unlisted"].clone()), [5, 2, 0]);
    assert_eq!((status(&third), site.breaks()), (json!("completed"), String::new()));
    fs::remove_dir_all(first).unwrap();
    assert_eq!(site.breaks(), "");
}

#[test]
fn format_1_is_judged_by_its_own_rules_and_may_only_begin_a_series() {
    let (site, mut joint) = (Site::new(), Joint::default());
    let first = site.seal_in_format_1(&mut joint, Status::Completed, vec![refused(), started()]);
    site.seal_in_format_1(&mut joint, Status::Completed, vec![received(1)]);
    assert_eq!((site.breaks(), site.judge(None).standing.items.len()), (String::new(), 1));
    assert!(!show(&first).unwrap().to_string().contains("No source and no action was left failing"));

    assert_eq!(status(&site.seal(&mut joint, vec![started()])), "failed");
    assert_eq!(site.breaks(), "");
    fs::remove_dir_all(first).unwrap();
    assert_eq!(site.breaks(), "");
    site.seal_in_format_1(&mut joint, Status::Completed, vec![started()]);
    assert!(site.breaks().ends_with("it has format 1, after a bundle of format 2"));
}

#[test]
fn a_tree_that_does_not_continue_the_one_before_is_found() {
    let (site, mut joint) = (Site::new(), Joint::default());
    site.days(&mut joint, 1..=1);
    joint.tree = tree::Frontier::new(2, vec![Sha::of("another history")]).unwrap();
    let second = site.days(&mut joint, 2..=2).remove(0);
    assert!(site.breaks().ends_with("its tree does not continue the tree of the bundles before it"));
    fs::write(second.join(LEDGER), "").unwrap();
    assert!(site.breaks().contains("ledger.jsonl has been changed"));
}

#[test]
fn a_new_key_needs_a_recorded_replacement_and_the_reviewers_trust() {
    let (old, mut joint) = (Site::new(), Joint::default());
    old.days(&mut joint, 1..=1);
    let (first_key, site) = (old.keys.public_pem().to_owned(), Site { keys: Keys::ephemeral().unwrap(), ..old });
    let problems = |pems: &str| {
        let mut series = Series::find(site.parent.path()).unwrap();
        series.verify(&Trusted::parse(pems).unwrap(), None, &|_, _| {}, &mut ()).problems.join("\n")
    };
    let both = format!("{first_key}{}", site.keys.public_pem());
    let unannounced = site.seal(&mut joint.clone(), vec![started()]);
    assert!(problems(&both).ends_with("no replacement of the key is recorded"));

    fs::remove_dir_all(unannounced).unwrap();
    site.seal(&mut joint, vec![Fact::SignerReplaced { key: Sha::of(site.keys.public_pem()) }]);
    assert_eq!(problems(&both), "");
    assert!(problems(&first_key).ends_with("get the new public key from the operator"));
}
