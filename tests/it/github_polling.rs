//! Polling GitHub, alone and beside the webhook.

use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::support::github::{Delivery, GitHub, REPOSITORY, Repository, SECRET, TOKEN, deliver, hook_source, refusal};
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::wait_until;

const STORY: [&str; 11] = [
    "acme/shop#1 opened: Totals",
    "acme/shop#1 review requested from lee: Totals",
    "acme/shop#1 review requested from core: Totals",
    "acme/shop#1 review changes requested: Totals",
    "acme/shop#1 review comment: Totals",
    "acme/shop#1 comment: Totals",
    "acme/shop#1 comment: Totals",
    "acme/shop#1 comment: Totals",
    "acme/shop#1 closed: Totals",
    "acme/shop#1 reopened: Totals",
    "acme/shop#1 merged: Totals",
];

fn story(repository: &mut Repository) -> Vec<Delivery> {
    vec![
        repository.open("Totals", "Adds them up."),
        repository.request_review(1, "lee"),
        repository.event(1, "review_requested", json!({ "requested_team": { "slug": "core" } })),
        repository.review(1, "Nearly."),
        repository.review_comment(1, "Off by one."),
        repository.comment(1, "One"),
        repository.comment(1, "Two"),
        repository.comment(1, "Three"),
        repository.event(1, "closed", json!({})),
        repository.event(1, "reopened", json!({})),
        repository.merge(1),
    ]
}

fn with_pulls(count: usize) -> GitHub {
    let github = GitHub::start();
    for _ in 0..count {
        github.state().repository.open("Totals", "");
    }
    github
}

#[test]
fn it_catches_up_in_order_and_a_late_webhook_adds_nothing() {
    let github = GitHub::start();
    let mut postroom = Postroom::watching(github.source());
    postroom.once();
    let deliveries = story(&mut github.state().repository);
    let bundle = postroom.once();
    assert_eq!(postroom.subjects(), STORY);
    postroom.verify(&bundle);
    let evidence = bundle.text();
    assert!(evidence.contains("GET /repos/{repo}/pulls/{number}/reviews"));
    assert!(!evidence.contains(TOKEN) && !evidence.contains("acme"));

    let daemon = postroom.replace("source", hook_source()).start();
    deliveries.iter().for_each(|delivery| deliver(&daemon, delivery));
    assert_eq!(postroom.subjects(), STORY);
}

#[test]
fn a_request_for_review_whose_delivery_comes_after_the_poll_and_a_second_off_is_one_message() {
    let github = with_pulls(0);
    let postroom = Postroom::watching(github.source().with("webhook_secret", SECRET));
    postroom.once();
    github.state().repository.open("Totals", "");
    let mut late = github.state().repository.request_review(1, "lee");
    postroom.once();

    let changed = &mut late.1["pull_request"]["updated_at"];
    *changed = json!(changed.as_str().unwrap().parse::<chrono::DateTime<Utc>>().unwrap() + TimeDelta::seconds(1));
    let daemon = postroom.start();
    deliver(&daemon, &late);
    assert_eq!(postroom.log().len(), 2);
}

#[test]
fn a_token_and_a_new_name_bring_only_what_the_webhook_missed() {
    let github = GitHub::start();
    let mut deliveries = story(&mut github.state().repository);
    // The two paths can disagree on a time by a second.
    let time = &mut deliveries[1].1["pull_request"]["updated_at"];
    *time = json!(time.as_str().unwrap().parse::<chrono::DateTime<Utc>>().unwrap() + TimeDelta::seconds(1));
    let mut postroom = Postroom::watching(hook_source());
    let daemon = postroom.start();
    deliveries.iter().for_each(|delivery| deliver(&daemon, delivery));
    daemon.stop();

    github.state().repository.retitle(1, "Sums");
    github.state().repository.edit_last_comment(1, "Four");
    postroom.replace("source", github.source().with("name", "code")).once();
    assert_eq!(postroom.subjects(), [&STORY[..], &["acme/shop#1 comment edited: Sums"]].concat());
}

#[test]
fn an_unchanged_repository_costs_one_conditional_call_and_a_change_is_taken_once() {
    let github = with_pulls(7);
    let postroom = Postroom::watching(github.source());
    postroom.once();
    assert_eq!(postroom.subjects(), Vec::from_iter((1..=7).map(|n| format!("acme/shop#{n} opened: Totals"))));
    github.take_statuses();
    postroom.once();
    assert_eq!(github.take_statuses(), [304]);

    github.state().repository.retitle(7, "Sums");
    github.state().repository.comment(7, "Hello");
    postroom.once();
    assert_eq!(postroom.subjects()[7..], ["acme/shop#7 comment: Sums"]);
    // Two pages of the four, and the lists of one pull request.
    assert_eq!(github.take_statuses(), [200; 6]);
}

#[test]
fn it_starts_from_the_first_run_even_if_that_failed() {
    let github = with_pulls(1);
    github.state().repository.comment(1, "Before");
    github.state().scripted.push_back(("/pulls", refusal(502, "Bad Gateway", &[])));
    let postroom = Postroom::watching(github.source().with("start", "now"));
    postroom.once_failing();
    assert_eq!(github.take_statuses(), [502]);

    github.state().repository.clock = Utc::now() - TimeDelta::minutes(1);
    github.state().repository.comment(1, "After");
    let commented = Utc::now().timestamp();
    wait_until("the comment's second has passed", || Utc::now().timestamp() > commented);
    postroom.once();
    assert_eq!(postroom.subjects(), ["acme/shop#1 comment: Totals"]);
}

#[test]
fn a_failure_halfway_keeps_what_was_read_and_no_etag() {
    let github = with_pulls(3);
    github.state().scripted.push_back(("/3/reviews", refusal(500, "Server Error", &[])));
    let postroom = Postroom::watching(github.source());
    postroom.once_failing();
    assert_eq!(postroom.log().len(), 2);
    github.take_statuses();
    postroom.once();
    assert_eq!((postroom.log().len(), github.take_statuses()), (3, vec![200; 6]));
}

#[test]
fn a_rate_limit_stops_all_calls_and_is_no_refused_token() {
    let reset = (Utc::now().timestamp() + 600).to_string();
    for limit in [
        refusal(403, "Slow down", &[("retry-after", "30")]),
        refusal(403, "Slow down", &[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &reset)]),
        refusal(403, "You have exceeded a secondary rate limit", &[]),
        refusal(429, "Slow down", &[]),
    ] {
        let github = with_pulls(1);
        github.state().scripted.push_back(("/pulls", limit));
        let postroom = Postroom::watching(github.source().with("repos", [REPOSITORY, "acme/old-name"]));
        postroom.json(&["run", "--once"]).says("rate limit").ends(1, "failed");
        assert_eq!(github.take_statuses().len(), 1);
    }
}

#[test]
fn the_daemon_goes_on_after_a_rate_limit() {
    let github = with_pulls(1);
    github.state().scripted.push_back(("/pulls", refusal(429, "Slow down", &[("retry-after", "1")])));
    let postroom = Postroom::watching(github.source().with("poll", "100ms"));
    let _daemon = postroom.start();
    wait_until("the first is taken", || postroom.log().len() == 1);
    github.state().repository.comment(1, "Hello");
    wait_until("the comment is taken", || postroom.log().len() == 2);
}

#[test]
fn a_missing_repository_holds_up_no_other_and_a_renamed_one_is_followed() {
    let github = with_pulls(3);
    let mut postroom = Postroom::watching(github.source().with("repos", ["acme/gone", "acme/old-name"]));
    postroom.json(&["run", "--once"]).says("acme/gone").says("not visible").ends(1, "failed");
    assert_eq!(postroom.log().len(), 3);
    postroom.replace("source", github.source()).once();
    assert_eq!(postroom.log().len(), 3);
}

#[test]
fn neither_a_link_nor_a_redirect_takes_the_token_elsewhere() {
    let (github, elsewhere) = (with_pulls(3), Receiver::start());
    github.state().links_to = elsewhere.url("");
    github.state().scripted.push_back(("/pulls", refusal(307, "Moved", &[("location", &elsewhere.url("/pulls"))])));
    let postroom = Postroom::watching(github.source());
    for status in [307, 200] {
        postroom.json(&["run", "--once"]).says("another host").ends(1, "failed");
        assert_eq!(github.take_statuses(), [status]);
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_silent_server_meets_the_deadline() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let source = GitHub::start().source().with("api_url", url).with("timeout", "200ms");
    let postroom = Postroom::watching(source);
    let bundle = postroom.json(&["run", "--once"]).says("deadline").ends(1, "failed");
    assert!(bundle.text().contains("no_answer"));
}

#[test]
fn a_row_that_cannot_be_read_is_quarantined_and_a_page_that_is_none_fails() {
    let github = GitHub::start();
    let pages = ["<html>Sign in</html>", r#"[{"number": "seven"}]"#];
    github.state().scripted.extend(pages.map(|page| ("/pulls", (200, Vec::new(), page.to_owned()))));
    let postroom = Postroom::watching(github.source());
    postroom.json(&["run", "--once"]).says("api_url").ends(1, "failed");
    postroom.run(&["run", "--once"]);
    assert_eq!(postroom.status()["messages"]["quarantined"], 1);
}

#[test]
fn the_preflight_reads_each_repository_and_says_what_is_wrong() {
    let github = with_pulls(1);
    let mut postroom = Postroom::unconfigured();
    let mut preflight = |source| postroom.replace("source", source).json(&["--preflight-only"]);
    preflight(github.source()).ends(0, "preflight_passed");
    assert_eq!(github.take_statuses(), [200]);
    preflight(github.source().with("repos", [REPOSITORY, "acme/gone"])).says("acme/gone").ends(1, "failed");
    let refused = preflight(github.source().with("token", "ghp_expired")).says("Bad credentials");
    assert!(!refused.text().contains("ghp_expired"));
    refused.ends(3, "blocked");
    let denied = refusal(403, "Resource not accessible", &[("x-accepted-github-permissions", "pull_requests=read")]);
    github.state().scripted.push_back(("/pulls", denied));
    preflight(github.source()).says("pull_requests=read").ends(3, "blocked");
}
