//! The pull requests that wait for review, fail their checks, or were merged lately.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};

use super::Routes;
use super::page::{self, Result, pill};
use crate::domain::pull::{Pull, PullList, ReviewVerdict};
use crate::domain::text::one_line;
use crate::http::App;

pub const PATH: &str = "/console/pulls";
const MERGED_WITHIN: TimeDelta = TimeDelta::days(7);
const LISTED: usize = 200;

pub fn routes() -> Routes {
    Routes::new().route(PATH, get(list))
}

async fn list(State(app): State<Arc<App>>) -> Result {
    let pulls = app.store.pulls(&app.source_names(), Utc::now() - MERGED_WITHIN).await?;
    let lists = [PullList::Waiting, PullList::Failing, PullList::Other, PullList::Merged];
    let lists = lists.map(|list| (list, list.among(&pulls)));
    let content = html! {
        @if lists.iter().all(|(_, found)| found.is_empty()) { (page::empty("No open pull request is known.")) }
        @for (list, found) in lists.iter().filter(|(_, found)| !found.is_empty()) {
            h2 { (list) }
            ul.card.rows { @for pull in found.iter().take(LISTED) { (row(&app, *list, pull)) } }
            @if found.len() > LISTED { p.note { "And " (found.len() - LISTED) " more." } }
        }
    };
    Ok(page::frame(&app, "Pull requests", "Pull requests", content))
}

fn row(app: &App, list: PullList, pull: &Pull) -> Markup {
    let snapshot = &pull.snapshot;
    let verdicts =
        [(ReviewVerdict::Approved, "good", "approved"), (ReviewVerdict::ChangesRequested, "warn", "changes requested")];
    html! {
        li {
            div {
                a href=[&snapshot.link] rel="noreferrer" { (snapshot.name()) ": " (snapshot.title) }
                p.note {
                    "By " (snapshot.author.as_deref().unwrap_or("somebody"))
                    @for (name, since) in pull.waiting() { " · waits for " (name) " since " (page::time(app, since)) }
                    @if list == PullList::Failing { " · fails " (one_line(&pull.failing.join(", "), 200)) }
                    @if let Some(at) = snapshot.closed_at { " · merged " (page::time(app, at)) }
                }
            }
            div.side {
                @if snapshot.draft { (pill("plain", "draft")) }
                @for (verdict, tone, words) in verdicts {
                    @for name in pull.reviewers_who_gave(verdict) { span.pill.(tone) { (words) " by " (name) } }
                }
            }
        }
    }
}
