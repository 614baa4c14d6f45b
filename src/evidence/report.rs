//! `report.html`: a review as one page that needs no script and loads nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chain::Sha;
use super::entry::CheckOutcome;
use super::manifest::Status;
use super::receipt::CallOutcome;
use super::review::Review;
use super::standing::{Gravity, Item, OpenItems};
use super::story::Story;
use super::summary::{Calls, Summary};
use super::wording;
use crate::domain::failure::FailureKind;
use crate::domain::text::count;

const STYLE: &str = include_str!("report.css");
/// Stories that are unfolded when the page opens.
const OPEN_STORIES: usize = 6;

pub fn page(review: &Review) -> Markup {
    let summary = &review.summary;
    let (tone, status) = match summary.status {
        Status::Completed => ("good", "Completed"),
        Status::PreflightPassed => ("good", "Preflight passed"),
        Status::Passed => ("good", "Passed"),
        Status::Rehearsed => ("warn", "Rehearsed"),
        Status::Failed => ("bad", "Failed"),
        Status::Blocked => ("bad", "Blocked"),
    };
    let content = html! {
        p.masthead { span { b { "Postroom" } " " (summary.kind) " bundle" } code { (review.id) } }
        @if review.problems.is_empty() {
            header.card.(tone) {
                h1 { (status) }
                @for why in &review.why { p { (why) } }
                (pairs(&review.particulars()))
            }
        } @else {
            header.card.bad {
                h1 { "This bundle does not verify" }
                @for problem in &review.problems { p { (problem) } }
            }
        }
        (figures(summary))
        (summary.standing.as_ref().map(standing).unwrap_or_default())
        (gates(summary))
        (checks(summary))
        (counts(summary))
        (stories(review))
        (all_calls(summary))
        (how_to_verify(summary))
    };
    document(&format!("{status} · Postroom bundle {}", review.id), STYLE, content)
}

/// A page whose policy allows its own style, and nothing else.
pub(super) fn document(title: &str, style: &'static str, content: Markup) -> Markup {
    let style_hash = BASE64_STANDARD.encode(Sha::of(style).0);
    let policy = format!("default-src 'none'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'");
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(style)) }
            }
            body { main { (content) } }
        }
    }
}

fn standing(standing: &OpenItems) -> Markup {
    html! {
        @if !standing.items.is_empty() || !standing.reconciliations.is_empty() {
            h2 { "What stands at its end" }
            ul.card.rows {
                @for Item { at, trouble, .. } in &standing.items {
                    @let grave = trouble.gravity() <= Gravity::Failing;
                    li {
                        span.pill.bad[grave].warn[!grave] { "unsettled" }
                        div { (wording::trouble(trouble)) p.note { (wording::time(*at)) " " code { (trouble.id().unwrap_or_default()) } } }
                    }
                }
                @for latest in &standing.reconciliations {
                    li { span.pill { "compared" } div { (wording::reconciliation(latest)) p.note { (wording::time(latest.at)) } } }
                }
            }
            @if standing.unlisted > 0 { p.note { (standing.unlisted) " more stand unsettled, and are not listed." } }
        }
    }
}

pub(super) fn pairs(rows: &[(&str, String)]) -> Markup {
    html! { dl { @for (name, value) in rows { dt { (name) } dd { (value) } } } }
}

fn figures(summary: &Summary) -> Markup {
    let counts = &summary.counts;
    let messages = |name: &str| counts.messages.get(name).copied().unwrap_or_default();
    let done = |kind: &str| counts.actions.get(kind).and_then(|events| events.get("done")).copied().unwrap_or_default();
    let figures = [
        (messages("received"), "received"),
        (done("draft"), "drafted"),
        (done("escalate"), "escalated"),
        (done("archive"), "archived"),
        (messages("quarantined"), "quarantined"),
    ];
    html! {
        @if figures.iter().any(|(n, _)| *n > 0) {
            ul.figures { @for (n, name) in figures { li.card.zero[n == 0] { b { (n) } (name) } } }
        }
    }
}

fn gates(summary: &Summary) -> Markup {
    html! {
        @if !summary.gates.is_empty() {
            h2 { "Gates" }
            ul.card.rows {
                @for (number, gate) in (1..).zip(&summary.gates) {
                    li { span.pill.good[gate.held].bad[!gate.held] { (gate.word()) } div { (number) ". " (gate.sentence()) } }
                }
            }
        }
    }
}

fn checks(summary: &Summary) -> Markup {
    html! {
        @if !summary.checks.is_empty() || !summary.sources.is_empty() {
            h2 { "Checks" }
            ul.card.rows {
                @for check in &summary.checks {
                    (check_row(check.outcome, &format!("{}: {}", check.component, check.capability), &check.calls))
                }
                @for sync in &summary.sources {
                    @let outcome = match sync.failure {
                        None => CheckOutcome::Ok,
                        Some(FailureKind::Blocked) => CheckOutcome::Blocked,
                        Some(_) => CheckOutcome::Failed,
                    };
                    (check_row(outcome, &format!("{}: last sync", sync.source), &sync.calls))
                }
            }
        }
    }
}

fn check_row(outcome: CheckOutcome, text: &str, calls: &[Calls]) -> Markup {
    let tone = match outcome {
        CheckOutcome::Ok => "good",
        CheckOutcome::Warning => "warn",
        CheckOutcome::Failed | CheckOutcome::Blocked => "bad",
    };
    html! { li { span.pill.(tone) { (outcome) } div { (text) (chips(calls)) } } }
}

fn chips(calls: &[Calls]) -> Markup {
    html! {
        @if !calls.is_empty() {
            div.calls { @for call in calls { code.warn[call.outcome != CallOutcome::Ok] { (call) } " " } }
        }
    }
}

fn counts(summary: &Summary) -> Markup {
    let counts = wording::counts(summary);
    html! { @if !counts.is_empty() { h2 { "Counts" } div.card { (pairs(&counts)) } } }
}

fn stories(review: &Review) -> Markup {
    html! {
        @if !review.stories.is_empty() {
            h2 { "Messages" }
            p.note {
                "Trouble and corrections come first. Times are UTC. One call may have served a whole batch. "
                @if let Some(notice) = review.cap_notice() { b { (notice) } }
            }
            div.card.stories {
                @for (index, told) in review.stories.iter().enumerate() { (story(told, index < OPEN_STORIES)) }
            }
        }
    }
}

fn story(story: &Story, open: bool) -> Markup {
    html! {
        details open[open] {
            summary { (story_heading(story)) }
            ol {
                @for step in &story.steps {
                    li.bad[step.trouble] {
                        time title={ (wording::time(step.at)) ", entry " (step.n) } { (wording::step_time(step.at)) }
                        div { (step.text) (chips(&step.calls)) }
                    }
                }
            }
            @if story.steps_left_out > 0 { p.note { (count(story.steps_left_out, "step")) " left out of the middle." } }
        }
    }
}

pub(super) fn story_heading(story: &Story) -> Markup {
    html! {
        b { (story.title()) }
        @if let Some(label) = story.label { span.pill { (label) } }
        span.outcome.bad[story.trouble] { (story.outcome) }
        code { (story.id) }
    }
}

fn all_calls(summary: &Summary) -> Markup {
    html! {
        @if !summary.calls.is_empty() {
            h2 { "Calls" }
            div.card.scroll {
                table {
                    thead { tr { th { "Call" } th { "Answer" } th { "Provenance" } th.n { "Count" } th.n { "Mean ms" } } }
                    tbody {
                        @for calls in &summary.calls {
                            tr {
                                td { code { (calls.service) " " (calls.route) } }
                                td.warn[calls.outcome != CallOutcome::Ok] { (calls.answer()) }
                                td { (calls.provenance) }
                                td.n { (calls.count) }
                                td.n { (calls.millis / calls.count.max(1)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn how_to_verify(summary: &Summary) -> Markup {
    html! {
        h2 { "Verify it yourself" }
        div.card {
            p {
                "This page proves nothing by itself. Get the operator's public key by another route than this bundle, "
                "then run this in the bundle's folder. It checks the signature, every file and the chain, and works "
                "out the status and the counts again from the ledger."
            }
            pre { "postroom bundle verify . --key /path/to/operator.pub.pem" }
            p { "Without Postroom, these check the signature and the files:" }
            pre {
                "cmp signer.pub.pem /path/to/operator.pub.pem\n"
                "openssl pkeyutl -verify -pubin -inkey signer.pub.pem -rawin -in manifest.json -sigfile manifest.sig\n"
                "grep \"$(sha256sum SHA256SUMS | cut -c1-64)\" manifest.json\n"
                "sha256sum -c SHA256SUMS"
            }
            dl {
                dt { "chain from" } dd { code { (summary.start.link) } }
                dt { "chain to" } dd { code { (summary.end.link) } }
            }
        }
        p.note {
            "A bundle holds no address, name, subject, text, order id or host. The operator can look up a message "
            "by its id with " code { "postroom why" } "."
        }
    }
}
