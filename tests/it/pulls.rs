//! A pull request's state, and the notifications, lists and cases that follow from it.

use std::collections::BTreeMap;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::github::{Delivery, GitHub, Repository, deliver, hook_source};
use crate::support::postroom::{Daemon, Entry, Postroom};
use crate::support::receiver::Receiver;
use crate::support::{postgres, wait_until};
use crate::telegram::COMPLAINT;

/// An installation with a channel named `oncall`.
fn watching(source: Entry) -> (Postroom, Receiver) {
    let (mut postroom, oncall) = (Postroom::watching(source), Receiver::start());
    postroom.add("notify", oncall.channel());
    (postroom, oncall)
}

/// What the channel has been told, once no work is left, without the repository's name.
fn told(postroom: &Postroom, channel: &Receiver) -> Vec<String> {
    wait_until("nothing is left to do", || {
        let status = postroom.status();
        status["messages"]["queued"] == 0 && status["actions"]["ready"] == 0
    });
    let subject = |it: &Value| it["subject"].as_str().unwrap().trim_start_matches("acme/shop").to_owned();
    channel.notifications("message").iter().map(subject).collect()
}

fn deliver_all(daemon: &Daemon, deliveries: &[Delivery]) {
    deliveries.iter().for_each(|delivery| deliver(daemon, delivery));
}

/// Opened, review requested, checks failed, stale, approved, merged. `examples` are as in [`Repository`].
pub fn story(by_webhook: bool, database: Option<String>, examples: BTreeMap<String, Value>) {
    let github = GitHub::start();
    (github.state().repository.clock, github.state().repository.examples) =
        (Utc::now() - TimeDelta::hours(1), examples);
    let source = if by_webhook { hook_source() } else { github.source() };
    let (mut postroom, oncall) = watching(source.clone());
    postroom.set("route", json!([{ "action": "approved", "repo": "Acme/*", "notify": "oncall" }]));
    let days = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
    postroom.set("owner", json!({ "timezone": zone_at_noon(), "working_days": days }));
    if let Some(url) = database {
        postroom.set("database", url);
    }
    let (mut expected, mut sent) = (Vec::new(), Vec::new());
    let mut step = |postroom: &Postroom, happens: fn(&mut Repository) -> Vec<Delivery>, news: Option<&'static str>| {
        sent.extend(happens(&mut github.state().repository));
        if by_webhook {
            // Everything comes again, and backwards.
            let daemon = postroom.start();
            sent.iter().chain(sent.iter().rev()).for_each(|delivery| deliver(&daemon, delivery));
            daemon.stop();
        }
        postroom.once();
        expected.extend(news);
        assert_eq!(told(postroom, &oncall), expected, "by webhook: {by_webhook}");
    };

    step(&postroom, |it| vec![it.open_from_a_branch("Totals", "Adds them up.")], None);
    step(&postroom, |it| vec![it.request_review(1, "lee")], Some("#1 review requested from lee: Totals"));
    step(&postroom, |it| it.end_checks(1, "failure"), Some("#1 checks failed: Totals"));
    postroom.replace("source", source.with("stale_after", "30m"));
    step(&postroom, |_| Vec::new(), Some("#1 still waits for lee: Totals"));
    step(&postroom, |it| [vec![it.push(1)], it.end_checks(1, "success")].concat(), None);
    step(&postroom, |it| vec![it.review_as(1, "APPROVED", "Good.")], Some("#1 review approved: Totals"));
    step(&postroom, |it| vec![it.merge(1)], None);

    assert_eq!(postroom.subjects().last().unwrap(), "acme/shop#1 merged: Totals");
    let failed = &oncall.notifications("message")[1];
    assert!(failed["summary"].as_str().unwrap().contains("test"), "{failed}");
    assert_eq!(failed["link"], "https://git.example.com/acme/shop/pull/1");
}

/// A zone in which the last hour lies within working hours.
fn zone_at_noon() -> String {
    format!("Etc/GMT{:+}", i64::from(chrono::Timelike::hour(&Utc::now())) - 12)
}

#[test]
fn each_step_of_a_pull_requests_life_is_notified_once_by_webhook_and_by_polling() {
    story(true, Some(postgres::create_database()), BTreeMap::new());
    story(false, None, BTreeMap::new());
}

#[test]
fn a_failure_that_comes_first_is_kept_and_one_for_an_older_commit_changes_nothing() {
    let ((postroom, oncall), mut repository) = (watching(hook_source()), Repository::new());
    let daemon = postroom.start();
    let opened = repository.open_from_a_branch("Early", "");
    deliver_all(&daemon, &[repository.end_checks(1, "timed_out"), vec![opened]].concat());
    let opened = repository.open_from_a_branch("Late", "");
    let late = repository.end_checks(2, "failure");
    deliver_all(&daemon, &[vec![repository.push(2), opened], late, repository.end_checks(2, "cancelled")].concat());
    assert_eq!(told(&postroom, &oncall), ["#1 checks failed: Early"]);

    // A new commit can fail again.
    deliver_all(&daemon, &[vec![repository.push(1)], repository.end_checks(1, "failure")].concat());
    assert_eq!(told(&postroom, &oncall).len(), 2);
}

#[test]
fn routes_choose_by_repository_and_reviewer_and_submitted_is_every_review() {
    let ((mut postroom, oncall), mut repository) = (watching(hook_source()), Repository::new());
    let lee = Receiver::start();
    let routes = json!([
        { "reviewer": ["@Lee", "acme/core"], "action": ["review_requested", "submitted"], "notify": "lee" },
        { "repo": "acme/other", "notify": "oncall" },
    ]);
    let daemon = postroom.add("notify", lee.channel().with("name", "lee")).set("route", routes).start();
    repository.clock = Utc::now() - TimeDelta::minutes(10);
    deliver(&daemon, &repository.open("Totals", ""));
    deliver(&daemon, &repository.event(1, "review_requested", json!({ "requested_team": { "slug": "core" } })));
    for state in ["APPROVED", "CHANGES_REQUESTED", "COMMENTED"] {
        deliver(&daemon, &repository.review_as(1, state, ""));
    }
    assert_eq!((told(&postroom, &lee).len(), told(&postroom, &oncall).len()), (4, 0));
    deliver(&daemon, &repository.request_review(1, "kim"));
    assert_eq!(told(&postroom, &oncall), ["#1 review requested from kim: Totals"]);
}

#[test]
fn the_digest_and_the_console_list_what_waits_fails_and_was_merged() {
    let ((mut postroom, oncall), mut repository) =
        (watching(hook_source().with("stale_after", "30d")), Repository::new());
    let daemon = postroom.start();
    // The digest covers yesterday.
    repository.clock = (Utc::now() - TimeDelta::days(1)).date_naive().and_hms_opt(12, 0, 0).unwrap().and_utc();
    let opened = ["Waits <b>", "An outsider's", "Done", "Given up"].map(|title| repository.open(title, ""));
    let changes = [repository.request_review(1, "lee"), repository.merge(3), repository.event(4, "closed", json!({}))];
    deliver_all(&daemon, &[opened.to_vec(), changes.to_vec(), repository.end_checks(2, "failure")].concat());
    assert_eq!(told(&postroom, &oncall), ["#1 review requested from lee: Waits <b>"]);

    let page = Api::operator(&postroom, &daemon).get("/console/pulls").text;
    for words in ["#1: Waits &lt;b&gt;", "waits for lee", "fails test, lint, coverage", "acme/shop#3: Done"] {
        assert!(page.contains(words), "{words} is not in {page}");
    }
    assert!(!page.contains("Given up"));
    daemon.stop();

    postroom.set("owner", json!({ "timezone": "UTC" })).set("digest", json!({ "at": "00:00" })).once();
    let digest = oncall.notifications("digest")[0]["summary"].as_str().unwrap().to_owned();
    let lists = "Waiting for review: 1\n  acme/shop#1: Waits <b> (lee)\n\
        Failing checks: 1\n  acme/shop#2: An outsider's (test, lint, coverage)\nRecently merged: 1\n  acme/shop#3: Done";
    assert!(digest.contains(lists), "{digest}");
}

#[test]
fn a_token_that_cannot_read_some_checks_or_any_still_polls_the_rest() {
    for (denied, failures) in [(&["check_runs", "statuses"][..], 1), (&["check_runs", "workflow_runs", "statuses"], 0)]
    {
        let github = GitHub::start();
        github.state().denied = denied.to_vec();
        github.state().repository.open_from_a_branch("Totals", "");
        github.state().repository.end_checks(1, "failure");
        let (postroom, oncall) = watching(github.source());
        let advice = if failures == 0 { "access to Actions and Commit statuses" } else { "access to Commit statuses" };
        postroom.run(&["--preflight-only"]).exits(0).says(advice);
        postroom.once();
        assert_eq!((told(&postroom, &oncall).len(), postroom.log().len()), (failures, 1 + failures));
    }
}

#[test]
fn what_was_open_before_the_start_is_watched_but_its_past_stays_quiet() {
    let github = GitHub::start();
    github.state().repository.open_from_a_branch("Totals", "");
    github.state().repository.request_review(1, "lee");
    github.state().repository.end_checks(1, "failure");
    let (postroom, oncall) = watching(github.source().with("start", "now"));
    postroom.once();
    assert_eq!(postroom.log(), []);
    github.state().calls.clear();
    postroom.once();
    assert!(github.state().calls.iter().all(|(_, status)| *status == 304), "an unchanged answer costs no quota");

    github.state().repository.clock = Utc::now();
    github.state().repository.end_checks(1, "failure");
    postroom.once();
    assert_eq!(told(&postroom, &oncall), ["#1 checks failed: Totals"]);
}

#[test]
fn staff_and_fixes_raise_no_complaint_an_answer_takes_a_case_and_closing_resolves_it() {
    let ((postroom, oncall), mut repository) = (watching(hook_source().with("staff", ["Kim"])), Repository::new());
    let daemon = postroom.start();
    let cases = |deliveries: &[Delivery]| {
        deliver_all(&daemon, deliveries);
        told(&postroom, &oncall);
        let cases = Api::operator(&postroom, &daemon).get("/api/cases").is(200);
        Vec::from_iter(cases["items"].as_array().unwrap().iter().map(|case| case["state"].as_str().unwrap().to_owned()))
    };
    let fix = format!("Fixes the double charge. A customer wrote: {COMPLAINT}");
    let opened = [repository.open_from_a_branch("Billing", COMPLAINT), repository.open("Billing", &fix)];
    assert_eq!(cases(&opened), [""; 0]);
    assert_eq!(cases(&["max", "kim"].map(|login| repository.comment_by(2, login, COMPLAINT))), [""; 0]);

    assert_eq!(cases(&[repository.comment(2, COMPLAINT), repository.comment_by(2, "ada", "Sorry")]), ["open"]);
    assert_eq!(cases(&[repository.comment_by(2, "max", "I will look into it.")]), ["acknowledged"]);
    assert_eq!(cases(&[repository.merge(2)]), ["resolved"]);

    // Naming the order joins its case, and gives no right to close that.
    assert_eq!(cases(&[repository.open("Billing", COMPLAINT), repository.event(3, "closed", json!({}))]), ["open"]);
}

#[test]
fn proposing_a_public_repositorys_own_branch_makes_nobody_staff() {
    let github = GitHub::start();
    let (postroom, oncall) = watching(github.source());
    github.state().repository.open_from_a_public_branch("Help", COMPLAINT);
    github.state().repository.open_from_a_branch("Billing", COMPLAINT);
    postroom.once();
    let authors = Vec::from_iter(oncall.notifications("complaint").iter().map(|it| it["from"].clone()));
    assert_eq!(authors, ["github:eve"]);
}

#[test]
fn failed_checks_on_a_public_repositorys_own_branch_are_notified_whoever_proposed_it() {
    let ((postroom, oncall), mut repository) = (watching(hook_source()), Repository::new());
    let daemon = postroom.start();
    deliver(&daemon, &repository.open_from_a_public_branch("Totals", "Adds them up."));
    deliver_all(&daemon, &repository.end_checks(1, "failure"));
    assert_eq!(told(&postroom, &oncall), ["#1 checks failed: Totals"]);
}
