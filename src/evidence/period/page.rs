//! A period as one page that needs no script and loads nothing.

use std::collections::HashSet;

use maud::{Markup, html};

use super::cases::Case;
use super::{Answer, Period, Row, Tone, Topic, timeline};
use crate::domain::text::count;
use crate::evidence::manifest::Status;
use crate::evidence::story::{Step, Story};
use crate::evidence::verify::Signer;
use crate::evidence::{report, wording};

const STYLE: &str = concat!(include_str!("../report.css"), include_str!("page.css"));
/// The rows under a question that show when the page opens.
const OPEN_ROWS: usize = 10;
const OPEN_CASES: usize = 2;
const MAX_BUNDLES: usize = 1000;

pub fn render(period: &Period) -> Markup {
    let verdict = &period.verdict;
    let dates = verdict.begins.as_ref().zip(verdict.ends.as_ref());
    let dates = dates.map(|(begins, ends)| [begins.at, ends.at].map(|at| at.format("%-d %B %Y").to_string()));
    let title = match dates {
        Some([first, last]) if first == last => first,
        Some([first, last]) => format!("{first} to {last}"),
        None => "No period".to_owned(),
    };
    let (tone, headline) = match (verdict.standing.items.len() as u64).saturating_add(verdict.standing.unlisted) {
        _ if !verdict.valid => (Tone::Bad, "This series does not verify".to_owned()),
        0 if period.answers.iter().any(|answer| answer.tone == Tone::Bad) => {
            (Tone::Warn, "Nothing is unsettled, but look at the answers in red".to_owned())
        }
        0 if !verdict.standing_is_whole => (Tone::Warn, "Nothing from this period is left unsettled".to_owned()),
        0 if verdict.signer != Signer::Trusted => {
            (Tone::Warn, "Nothing is unsettled, but the signer is unchecked".to_owned())
        }
        0 => (Tone::Good, "Nothing is left unsettled".to_owned()),
        n => {
            let tone = if verdict.standing.status() == Status::Completed { Tone::Warn } else { Tone::Bad };
            (tone, format!("{} left unsettled", count(n, "problem")))
        }
    };
    let told = period.cases.iter().flat_map(|case| &case.messages).chain(period.stories.iter().map(|story| &story.id));
    let told: HashSet<&str> = told.map(String::as_str).collect();
    let mut sections: Vec<_> = period.answers.iter().filter(|answer| has_section(period, answer)).collect();
    // A sound chain is the least of a reviewer's worries, so its particulars go last.
    sections.sort_by_key(|answer| verdict.valid && answer.topic == Topic::Completeness);
    let content = html! {
        p.masthead { span { b { "Postroom" } " review of " (title) } span { "All times are UTC" } }
        header.card.(tone) {
            h1 { (headline) }
            ul.answers {
                @for answer in &period.answers {
                    li.(answer.tone) {
                        @if has_section(period, answer) {
                            a href={ "#" (answer.topic) } { (answer.question) }
                        } @else {
                            b { (answer.question) }
                        }
                        span { (answer.answer) }
                    }
                }
            }
        }
        (timeline::picture(period))
        @for answer in sections {
            @if verdict.valid && answer.topic == Topic::Completeness { (messages(period)) }
            h2 id=(answer.topic) { (answer.question) }
            @match answer.topic {
                Topic::Completeness => (completeness(period)),
                Topic::Cases => (cases(period)),
                _ => (rows(answer, &told)),
            }
        }
        @if !verdict.valid { (messages(period)) }
        p.note {
            "No bundle holds an address, a name, a subject or a text. The operator can look up a message, an action or "
            "a person's pseudonym with " code { "postroom why" } "."
        }
    };
    report::document(&format!("Postroom review of {title}"), STYLE, content)
}

fn has_section(period: &Period, answer: &Answer) -> bool {
    match answer.topic {
        Topic::Completeness => true,
        Topic::Cases => !period.cases.is_empty(),
        _ => !answer.rows.is_empty(),
    }
}

/// `told` are the messages whose stories are on the page.
fn rows(answer: &Answer, told: &HashSet<&str>) -> Markup {
    let row = |row: &Row| {
        html! {
            li {
                span.pill.(row.tone) { (row.state) }
                time title=(wording::time(row.at)) { (wording::step_time(row.at)) }
                div {
                    (row.text)
                    @if let Some(id) = &row.id {
                        p.ids {
                            code { (id) }
                            @if let Some(message) = row.message.as_deref().filter(|message| told.contains(message)) {
                                a href={ "#" (message) } { "The message's story" }
                            }
                        }
                    }
                }
            }
        }
    };
    let (open, folded) = answer.rows.split_at(OPEN_ROWS.min(answer.rows.len()));
    html! {
        div.card.events {
            ul { @for one in open { (row(one)) } }
            @if !folded.is_empty() {
                details { summary { (folded.len()) " more" } ul { @for one in folded { (row(one)) } } }
            }
        }
        @if answer.rows_left_out > 0 { p.note { (answer.rows_left_out) " more are counted above, and left out here." } }
    }
}

fn completeness(period: &Period) -> Markup {
    let verdict = &period.verdict;
    let shown = (1..).zip(&period.bundles).skip(period.bundles.len().saturating_sub(MAX_BUNDLES));
    html! {
        div.card {
            @if !verdict.valid { ul.problems.bad { @for problem in &verdict.problems { li { (problem) } } } }
            (report::pairs(&verdict.particulars()))
            p.note {
                "This page proves nothing by itself, and no series can show that nothing was cut from its end. Get the "
                "operator's public key by another route than the bundles, and run this on their folder. The checkpoint "
                "holds the next review to the end of this one."
            }
            pre { "postroom bundle verify FOLDER --key operator.pub.pem --checkpoint reviewed.json" }
            details {
                summary { (count(verdict.bundles, "sealed bundle")) ", " (verdict.not_completed) " of them failed or blocked" }
                @if verdict.bundles > MAX_BUNDLES { p.note { "These are the last " (MAX_BUNDLES) "." } }
                div.scroll {
                    table {
                        thead { tr { th { "Bundle" } th { "Folder" } th { "Status" } th.n { "Entries" } } }
                        tbody {
                            @for (number, bundle) in shown {
                                tr {
                                    td { (number) }
                                    td { code { (bundle.name()) } }
                                    td.bad[bundle.status != Status::Completed] { (bundle.status) }
                                    td.n { (bundle.start.n.saturating_add(1)) " to " (bundle.end.n) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn cases(period: &Period) -> Markup {
    let case = |case: &Case, open: bool| {
        html! {
            details open[open] {
                summary {
                    b { (case.title) }
                    span.pill.(case.tone()) { (case.state) }
                    @if case.trouble { span.outcome.bad { "an action is unsettled" } }
                    code { (case.id) }
                }
                p.ids { @for message in &case.messages { code id=(message) { (message) } } }
                (steps(period, &case.steps, case.steps_left_out))
            }
        }
    };
    html! {
        div.card.stories {
            @for (index, one) in period.cases.iter().enumerate() { (case(one, index < OPEN_CASES && one.tone() < Tone::Good)) }
        }
    }
}

fn messages(period: &Period) -> Markup {
    let story = |story: &Story| {
        html! {
            details {
                summary { (report::story_heading(story)) }
                div id=(story.id) { (steps(period, &story.steps, story.steps_left_out)) }
            }
        }
    };
    let (routine, acted): (Vec<_>, Vec<_>) = period.stories.iter().partition(|story| story.is_routine());
    let (trouble, acted): (Vec<_>, Vec<_>) = acted.into_iter().partition(|story| story.trouble);
    html! {
        @if !period.stories.is_empty() {
            h2 { "The other messages" }
            div.card.stories {
                @for one in trouble { (story(one)) }
                @for (heading, group) in [("Acted on", acted), ("Left alone", routine)] {
                    @if !group.is_empty() {
                        details.group {
                            summary { b { (heading) } span { (group.len()) } }
                            @for one in group { (story(one)) }
                        }
                    }
                }
            }
            @if period.stories_capped {
                p.note { "Only the stories that most deserve a look are told here. The answers above cover every message." }
            }
        }
    }
}

fn steps(period: &Period, steps: &[Step], left_out: u64) -> Markup {
    html! {
        ol.steps {
            @for step in steps {
                li.bad[step.trouble] {
                    time title={ "Entry " (step.n) } { (wording::step_time(step.at)) }
                    div { (step.text) }
                    small { "bundle " (period.bundle_of(step.n)) }
                }
            }
        }
        @if left_out > 0 { p.note { (count(left_out, "step")) " left out of the middle." } }
    }
}
