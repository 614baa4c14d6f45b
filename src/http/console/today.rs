//! The first page: what needs the reader, each source's health, and the last days.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use chrono::{Days, Utc};
use maud::html;

use super::page::{self, Result, pill};
use super::{Routes, agenda, chart};
use crate::http::App;
use crate::store::{Overview, SourceHealth};

pub fn routes() -> Routes {
    Routes::new().route("/", get(today))
}

async fn today(State(app): State<Arc<App>>) -> Result {
    let now = Utc::now();
    let overview = app.store.full_overview(&app.config, now).await?;
    let Overview { messages, actions, cases, approvals, sources, .. } = &overview;
    let tallies = app.store.tallies(now - Days::new(chart::DAYS + 1), now + Days::new(1)).await?;
    let ((_, overdue), agenda) = (app.store.count_unanswered(now).await?, agenda::list(&app, now).await?);
    let waiting = [
        (cases.open, "Open cases", "/console/cases?state=open&order=oldest"),
        (overdue, "Answers overdue", "/console/unanswered"),
        (approvals.pending, "Approvals", "/console/waiting#approvals"),
        (actions.failed + actions.unknown + actions.retrying, "Actions in trouble", "/console/waiting#actions"),
        (messages.quarantined, "Quarantined", "/console/messages?state=quarantined"),
    ];
    let content = html! {
        div.figures { @for (count, name, path) in waiting { a.card.some[count > 0] href=(path) { b { (count) } (name) } } }
        h2 { "What needs you, oldest first" }
        (agenda)
        h2 { "Sources" }
        @if sources.is_empty() { (page::empty("No source is configured. `postroom init` adds one.")) } @else {
            ul.card.rows {
                @for source in sources {
                    li {
                        div { b { (source.name) } @if let Some(error) = &source.error { p.note { (error) } } }
                        div.side {
                            @if let Some(at) = source.last_sync { span.note { "last sync " (page::time(&app, at)) } }
                            (pill(tone(source), source.condition()))
                        }
                    }
                }
            }
        }
        @if overview.parts().next().is_some() {
            h2 { "Channels and calendars" }
            ul.card.rows {
                @for (what, part) in overview.parts() {
                    li {
                        div { (what) " " b { (part.name) } @if let Some(error) = &part.error { p.note { (error) } } }
                        @if part.healthy { (pill("good", "healthy")) } @else { (pill("bad", "failing")) }
                    }
                }
            }
        }
        h2 { "The last " (chart::DAYS) " days" }
        (chart::by_day(&tallies, app.person().timezone, now))
        p.note { "In all, " (messages.done) " handled and " (messages.queued) " queued." }
    };
    Ok(page::frame(&app, "Today", "Today", content))
}

fn tone(source: &SourceHealth) -> &'static str {
    match (&source.error, source.healthy) {
        (Some(_), _) => "bad",
        (None, true) => "good",
        (None, false) => "warn",
    }
}
