use super::*;
use crate::evidence::folder::{LEDGER, REPORT};
use crate::evidence::review::{list, show};
use crate::evidence::story::MAX_STORIES;

#[test]
fn the_page_and_the_terminal_tell_the_same_stories_trouble_first() {
    let site = Site::new();
    let dir = site.write(BundleKind::Run, a_morning());
    let review = show(&dir).unwrap();
    let outcomes: Vec<_> = review.stories.iter().map(|story| (story.seq.unwrap(), story.outcome.as_str())).collect();
    assert_eq!(
        outcomes,
        [(5, "quarantined"), (4, "escalated"), (3, "reply drafted"), (2, "archived"), (1, "left alone")]
    );
    for told in [review.to_string(), read(&dir, REPORT)] {
        for words in [
            "No source and no action was left failing.",
            "5 received, 4 triaged",
            "imap UID FETCH ×2",
            "Labelled meeting (95%): carries a calendar invitation; the calendar is busy then. Answer: decline.",
            "webhook POST: refused 503",
            "Done: archived. Read back as ",
        ] {
            assert!(told.contains(words), "no {words:?} in {told}");
        }
    }
    assert!(review.stories[0].trouble && !review.stories[1].trouble, "a failure that was put right is no trouble");
    let archived = review.stories[3].steps.last().unwrap();
    assert_eq!(archived.calls.iter().map(|calls| &calls.route).collect::<Vec<_>>(), ["UID MOVE", "UID FETCH"]);
}

#[test]
fn an_undone_action_gives_way_to_its_undo() {
    let site = Site::new();
    let restored = Fact::Settled {
        action: action(2),
        message: Some(message(1)),
        kind: ActionKind::Restore,
        state: ActionState::Done,
        failure: None,
        skip: None,
        read_back: None,
        undid: Some(action(1)),
    };
    let dir = site.write(BundleKind::Run, vec![received(1), settled(1, ActionKind::Archive, None), restored]);
    assert_eq!(show(&dir).unwrap().stories[0].outcome, "restored to the inbox");
}

#[test]
fn a_blocked_bundle_says_what_was_refused() {
    let site = Site::new();
    let run = site.write(BundleKind::Run, vec![synced(2, Some(FailureKind::Blocked))]);
    assert_eq!(
        show(&run).unwrap().why,
        ["The last sync of source 2 (imap) failed: a credential is missing or refused."]
    );
    let preflight = site.write(BundleKind::Preflight, vec![checked(CheckOutcome::Blocked)]);
    assert!(read(&preflight, REPORT).contains("Check of source 1 (imap), login: blocked."));
}

#[test]
fn a_long_ledger_keeps_the_whole_story_of_late_trouble_and_says_that_it_is_capped() {
    let site = Site::new();
    let last = 2 * MAX_STORIES as u64;
    let mut facts: Vec<_> = (1..=last).map(received).collect();
    facts.extend((0..100).map(|_| settled(last, ActionKind::Archive, Some(FailureKind::Transient))));
    let dir = site.write(BundleKind::Run, facts);
    let review = show(&dir).unwrap();
    let first = &review.stories[0];
    assert_eq!((review.stories.len(), first.seq), (MAX_STORIES, Some(last)));
    assert_eq!((first.steps[0].n, first.steps.last().unwrap().n), (last, last + 100));
    assert!(first.steps_left_out > 0 && first.steps.len() as u64 + first.steps_left_out == 101);
    assert_eq!(review.summary.counts.messages["received"], last);
    assert!(read(&dir, REPORT).contains("Only the 300 stories") && review.to_string().contains("Only the 300 stories"));
}

#[test]
fn a_strangers_strings_stay_text() {
    const MARKUP: &str = "<script>\u{1b}[2J\u{202e}";
    let site = Site::new();
    let component = Component { kind: MARKUP.into(), ..source(1) };
    let receipts = vec![Receipt { code: Some(MARKUP.into()), status: Some(400), ..call(MARKUP, MARKUP) }];
    let check = Fact::Checked { component, capability: MARKUP.into(), outcome: CheckOutcome::Failed, receipts };
    let repeat = Fact::Repeated { message: serde_json::from_value(MARKUP.into()).unwrap() };
    let dir = site.write(BundleKind::Preflight, vec![check, repeat]);
    sign_again(&dir, &site.keys, |manifest| manifest.id = MARKUP.into());
    let page = read(&dir, REPORT);
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && page.contains("default-src 'none'"));
    for told in [page, show(&dir).unwrap().to_string(), verify(&dir, &Trusted::default()).to_string()] {
        assert!(told.contains("[2J") && !told.contains(['\u{1b}', '\u{202e}']));
    }
}

#[test]
fn show_gives_the_ledgers_status_and_warns_of_a_false_one() {
    let site = Site::new();
    let dir = site.write(BundleKind::Preflight, vec![checked(CheckOutcome::Failed)]);
    sign_again(&dir, &site.keys, |manifest| manifest.status = Status::PreflightPassed);
    let review = show(&dir).unwrap();
    assert_eq!(serde_json::to_value(&review).unwrap()["status"], "failed");
    assert!(review.to_string().starts_with("This bundle does NOT verify"));
    fs::write(dir.join(LEDGER), "{}\n").unwrap();
    assert!(show(&dir).unwrap_err().to_string().contains("ledger.jsonl, line 1"));
}

#[test]
fn the_list_is_oldest_first_and_marks_damage() {
    let site = Site::new();
    assert!(list(&site.parent.path().join("absent"), &|_, _| {}).unwrap().is_empty());
    let mut joint = Joint::default();
    let [first, second, _hidden] = [a_morning(), vec![started()], vec![]].map(|facts| site.stage(&mut joint, facts));
    fs::create_dir(site.parent.path().join("notes")).unwrap();
    let ids = [first.id.clone(), second.id.clone()];
    fs::write(second.publish().unwrap().join(REPORT), "").unwrap();
    first.publish().unwrap();
    let words = |line: String| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let lines: Vec<_> =
        list(site.parent.path(), &|_, _| {}).unwrap().iter().map(|listed| words(listed.to_string())).collect();
    assert_eq!(
        lines,
        [format!("{} completed 5 messages", ids[0]), format!("{} damaged report.html has been changed", ids[1])]
    );
}
