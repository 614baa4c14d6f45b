//! The answers about a period. Each entry of these ledgers comes an hour after the one before.

use super::*;
use crate::domain::case::{ApprovalState, By, CaseChange, Operation};
use crate::domain::id::{ApprovalId, CallId, Pseudonym, RunId};
use crate::domain::run::{RunEnding, ToolOutcome};
use crate::evidence::agent::{AgentEvent, ToolName};
use crate::evidence::period::{Answer as Said, Period, Tone, Topic, page};
use crate::evidence::series::Series;

fn period(bundles: Vec<Vec<Fact>>) -> Period {
    let (site, mut joint) = (Site::new(), Joint::default());
    bundles.into_iter().for_each(|facts| drop(site.seal(&mut joint, facts)));
    Period::of(Series::find(site.parent.path()).unwrap(), &site.trusted(), &|_, _| {})
}

fn on(period: &Period, topic: Topic) -> &Said {
    period.answers.iter().find(|answer| answer.topic == topic).unwrap()
}

fn rows(period: &Period, topic: Topic) -> Vec<String> {
    on(period, topic).rows.iter().map(|row| format!("{}: {}", row.state, row.text)).collect()
}

/// The last sync was so many minutes after the first entry.
fn started_again(minutes: i64, beside_others: bool) -> Fact {
    let last_sync = Some(now() + TimeDelta::minutes(minutes));
    Fact::Started { version: "1.0.0".into(), mode: Mode::Act, last_sync, beside_others }
}

#[test]
fn a_crash_is_told_from_a_stop_and_dated_by_the_last_quiet_sync() {
    let period = period(vec![
        vec![started(), synced(1, None)],
        vec![started_again(100, false), Fact::Stopped],
        vec![started_again(170, false), started_again(299, true)],
    ]);
    assert_eq!(
        rows(&period, Topic::Outages),
        [
            "crashed: Last sign of life, with no orderly stop after it. Down for up to 20 minutes, until Mar 04 11:00:00.",
            "stopped: Stopped in good order. Down for 1 hour, until Mar 04 13:00:00.",
        ]
    );
    assert!(on(&period, Topic::Outages).answer.starts_with("It was down twice, for up to 1 hour 20 minutes in all."));
}

#[test]
fn unsettled_failures_come_before_those_that_were_put_right() {
    let (transient, about, actions) = (Some(FailureKind::Transient), Some(message(1)), vec![action(1)]);
    let retry =
        Fact::Requested { operation: Operation::Retry, message: about, actions, by: By::Operator, person: None };
    let period = period(vec![
        vec![
            synced(1, transient),
            stuck(1, ActionKind::Escalate, ActionState::Failed),
            started(),
            synced(1, transient),
        ],
        vec![synced(1, None), stuck(2, ActionKind::Send, ActionState::Unknown)],
        vec![retry, settled(1, ActionKind::Escalate, None)],
    ]);
    assert_eq!(
        rows(&period, Topic::Failures),
        [
            "unsettled: A reply by mail may or may not have gone out: no answer came, so the outcome is unknown. \
             Nobody has settled it.",
            "put right: An escalation failed: a permanent fault. A retry by the operator succeeded 6 hours later.",
            "put right: Source 1 (imap) failed twice: a temporary fault. It recovered 4 hours later.",
        ]
    );
    assert_eq!(on(&period, Topic::Failures).tone, Tone::Bad);
    assert!(page::render(&period).into_string().contains("<h1>1 problem left unsettled</h1>"));
}

#[test]
fn a_reply_shows_its_approver_or_author_and_one_with_neither_is_trouble() {
    let (approval, kim) = (ApprovalId::derive(&["1"]), Pseudonym::derive(&["kim"]));
    let (about, state) = (Some(message(1)), ApprovalState::Approved);
    let period = period(vec![
        vec![
            Fact::Asked {
                approval: approval.clone(),
                message: about.clone(),
                action: Some(action(1)),
                deadline: now(),
            },
            planned(1, ActionKind::Send, Target::Correspondent),
            planned(2, ActionKind::Reply, Target::Correspondent),
            planned(3, ActionKind::Reply, Target::Correspondent),
            Fact::Requested {
                operation: Operation::Reply,
                message: Some(message(3)),
                actions: vec![action(3)],
                by: By::Operator,
                person: None,
            },
        ],
        vec![Fact::Decided { approval, message: about, state, by: By::Approver, person: Some(kim.clone()) }],
        vec![
            settled(1, ActionKind::Send, None),
            settled(2, ActionKind::Reply, None),
            settled(3, ActionKind::Reply, None),
        ],
    ]);
    let rows = rows(&period, Topic::Replies);
    assert_eq!(rows[0], "sent: A reply went out. No approver and no author is recorded.");
    assert!(rows[1].starts_with("sent: A reply by mail went out. Approved by") && rows[1].contains(kim.as_str()));
    assert_eq!(rows[2], "sent: A reply went out. Written by the operator.");
    assert!(page::render(&period).into_string().contains("<h1>Nothing is unsettled, but look at the answers in red"));
}

#[test]
fn a_run_is_told_across_bundles_with_who_approved_its_effect() {
    let (approval, call) = (ApprovalId::derive(&["1"]), CallId::derive(&["1"]));
    let deed = |event| Fact::Agent { run: Some(RunId::derive(&["1"])), message: None, event, receipts: Vec::new() };
    let (tool, state) = (ToolName::BuiltIn("send_email".into()), ApprovalState::Approved);
    let period = period(vec![
        vec![deed(AgentEvent::Woken { parent: None, marked: false }), deed(AgentEvent::consulted(Default::default()))],
        vec![
            Fact::Decided { approval: approval.clone(), message: None, state, by: By::Operator, person: None },
            deed(AgentEvent::Calling {
                call: call.clone(),
                tool: tool.clone(),
                effect: true,
                approval: Some(approval),
            }),
            deed(AgentEvent::Called { call, tool, outcome: ToolOutcome::Done, marked: false }),
            deed(AgentEvent::Ended { ending: RunEnding::StepLimit, marked: false }),
        ],
    ]);
    assert_eq!(on(&period, Topic::Agent).answer, "It ran once and made 1 tool call, 1 of which could have an effect.");
    assert_eq!(
        rows(&period, Topic::Agent),
        [
            "failed: It was given a task, and it made 1 request to the model. Tools: send_email (done, an effect approved \
          by the operator). It ended with: step limit."
        ]
    );
}

#[test]
fn a_mail_that_only_a_reconciliation_found_is_shown_beside_the_latest_one() {
    let reconciled = |accounted, recovered| Fact::Reconciled {
        source: source(1),
        listed: 5,
        accounted,
        before_start: 1,
        unsure: None,
        recovered,
        receipts: Vec::new(),
    };
    let period = period(vec![vec![reconciled(3, 1)], vec![reconciled(4, 0)], vec![reconciled(4, 0)]]);
    assert!(on(&period, Topic::Mail).answer.ends_with("3 times, and took in 1 mail that it did not have yet."));
    assert_eq!(on(&period, Topic::Mail).rows.iter().map(|row| row.state).collect::<Vec<_>>(), ["latest", "recovered"]);
}

#[test]
fn mail_of_uncertain_age_is_not_passed_off_as_nothing_missed() {
    let (unsure, receipts) = (std::num::NonZeroU64::new(2), Vec::new());
    let counts = Fact::Reconciled {
        source: source(1),
        listed: 5,
        accounted: 2,
        before_start: 3,
        unsure,
        recovered: 0,
        receipts,
    };
    let period = period(vec![vec![counts]]);
    let said = on(&period, Topic::Mail);
    assert!(
        said.tone == Tone::Warn && said.answer.ends_with("once. It left 2 mails of uncertain age alone."),
        "{}",
        said.answer
    );
}

#[test]
fn an_outage_that_began_before_the_period_is_shown_and_so_is_a_stop_at_its_end() {
    let period = period(vec![vec![started_again(-180, false), Fact::Stopped]]);
    let said = &on(&period, Topic::Outages).answer;
    assert!(said.starts_with("It was down once, for up to 3 hours") && said.ends_with("no later start."), "{said}");
}

#[test]
fn an_effect_that_was_cut_off_is_shown_and_a_message_that_is_quarantined_again_is_not_put_right() {
    let step = |event| Fact::Agent { run: Some(RunId::derive(&["1"])), message: None, event, receipts: Vec::new() };
    let (call, tool) = (CallId::derive(&["1"]), ToolName::BuiltIn("send_email".into()));
    let quarantined = |seq| Fact::Quarantined { message: message(seq), defect: Defect::Malformed };
    let requeued = |seq| Fact::Requeued { message: Some(message(seq)), action: None };
    let period = period(vec![
        vec![
            step(AgentEvent::Calling { call, tool, effect: true, approval: None }),
            step(AgentEvent::Ended { ending: RunEnding::Cancelled, marked: false }),
        ],
        vec![quarantined(1), requeued(1), quarantined(1), quarantined(2), requeued(2), triaged(2, Label::Other, &[])],
    ]);
    assert_eq!(
        rows(&period, Topic::Agent),
        ["in doubt: It was given a task. Tools: send_email (begun, with no outcome recorded, an effect)."]
    );
    assert_eq!(
        Vec::from_iter(on(&period, Topic::Failures).rows.iter().map(|row| row.state)),
        ["unsettled", "put right"]
    );
}

#[test]
fn a_period_keeps_the_bundle_before_it_only_if_that_shows_a_gap() {
    let (site, mut joint) = (Site::new(), Joint::default());
    (0..4).for_each(|_| drop(site.seal(&mut joint, vec![synced(1, None)])));
    let today = |removed: Option<usize>| {
        let mut series = Series::find(site.parent.path()).unwrap();
        let day = series.sealed[0].sealed_at;
        for (at, member) in series.sealed.iter_mut().enumerate() {
            member.sealed_at = day - TimeDelta::days((at == 0).into());
        }
        series.sealed.retain(|member| removed.is_none_or(|at| member.start.n != at as u64));
        let series = series.within(day.date_naive()..=day.date_naive());
        (series.sealed.len(), series.breaks().len())
    };
    assert_eq!([today(None), today(Some(1))], [(3, 0), (3, 1)]);
}

#[test]
fn a_case_is_told_across_messages_and_bundles_and_every_message_is_counted() {
    let case = CaseId::derive(&["4"]);
    let changed =
        |change| Fact::CaseChanged { case: case.clone(), message: message(6), change, by: None, person: None };
    let period = period(vec![
        a_morning(),
        vec![received(6), triaged(6, Label::Complaint, &[]), changed(CaseChange::Joined)],
        vec![changed(CaseChange::Resolved), received(7)],
    ]);
    let [told] = &period.cases[..] else { panic!("{:?}", period.cases) };
    assert_eq!((told.title.as_str(), told.tone()), ("Case of message 4 and 1 more", Tone::Good));
    assert_eq!(told.steps.last().unwrap().text, "Message 6: The case was resolved.");
    assert_eq!(period.stories.iter().map(|story| story.seq.unwrap()).collect::<Vec<_>>(), [5, 3, 2, 1, 7]);
    let mail = &on(&period, Topic::Mail).answer;
    assert!(mail.starts_with("7 messages came: 5 labelled, 1 quarantined, 1 still waiting at the end. No inbox was"));
}

#[test]
fn a_series_that_does_not_verify_says_so_first_and_a_strangers_strings_stay_text() {
    const MARKUP: &str = "<script>\u{1b}[2J";
    let (site, mut joint) = (Site::new(), Joint::default());
    let component = Component { kind: MARKUP.into(), ..source(1) };
    let failing = Fact::HealthChanged { component, failure: Some(FailureKind::Permanent) };
    let dirs = [vec![started()], vec![started()], vec![failing]].map(|facts| site.seal(&mut joint, facts));
    fs::remove_dir_all(&dirs[1]).unwrap();
    fs::rename(&dirs[2], site.parent.path().join(MARKUP)).unwrap();
    let period = Period::of(Series::find(site.parent.path()).unwrap(), &site.trusted(), &|_, _| {});
    let (page, text) = (page::render(&period).into_string(), period.to_string());
    assert!(page.contains("<h1>This series does not verify</h1>") && text.starts_with("Is it complete?\n  No."));
    assert!(page.contains("gap: entries 2 to 2") && page.contains("&lt;script&gt;") && !page.contains("<script"));
    assert!(!text.contains('\u{1b}') && !page.contains('\u{1b}'));
}
