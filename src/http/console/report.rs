//! The weekly report.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use chrono::{Days, Utc};
use maud::html;
use serde::Deserialize;

use super::page::{self, Result};
use super::{Routes, unanswered};
use crate::domain::text::one_line;
use crate::http::App;
use crate::http::extract::Query;
use crate::installation::report::{Report, span_in_words};

pub fn routes() -> Routes {
    Routes::new().route("/console/report", get(show))
}

#[derive(Deserialize)]
struct Earlier {
    #[serde(default)]
    weeks_back: u8,
}

async fn show(State(app): State<Arc<App>>, Query(Earlier { weeks_back }): Query<Earlier>) -> Result {
    let now = Utc::now();
    let report = Report::of_week(&app.config, &app.store, now - Days::new(7 * u64::from(weeks_back)), now).await?;
    let span = |seconds: Option<u64>| seconds.map_or("none yet".into(), span_in_words);
    let figures = [
        (report.people.to_string(), if report.people == 1 { "Person wrote" } else { "People wrote" }),
        (span(report.median_seconds), "Median to a first answer"),
        (span(report.slowest_tenth_seconds), "The slowest tenth took at least this"),
    ];
    let content = html! {
        p.note.side {
            span { (page::time(&app, report.since)) " to " (page::time(&app, report.until)) }
            @if let Some(back) = weeks_back.checked_add(1) { a href={ "?weeks_back=" (back) } { "The week before" } }
            @if let Some(back) = weeks_back.checked_sub(1) { a href={ "?weeks_back=" (back) } { "The week after" } }
        }
        div.figures.few {
            @for (figure, name) in figures { div.card { b { (figure) } (name) } }
            div.card.some[report.late > 0] { b { (report.late) } "Late" }
        }
        p.note {
            "Messages with an answer clock: " (report.messages) ". Answered: " (report.answered) ". Needed no answer: "
            (report.settled) ". Still waiting: " (report.waiting) ". Times count working hours only."
        }
        h2 { "Late" }
        (page::rows("late", &report.late_messages, "Nothing was late.", |message, _| html! {
            li { (unanswered::heading(&app, message)) span.note { "was due " (page::time(&app, message.due)) } }
        }))
        @if report.late > report.late_messages.len() { p.note { "These are the first " (report.late_messages.len()) "." } }
        h2 { "Archived: " (report.archived) }
        (page::rows("sender", &report.archived_by_sender, "Nothing was archived.", |it, _| html! {
            li.tight {
                a href={ "/console/messages?" (serde_urlencoded::to_string([("q", &it.sender)]).unwrap_or_default()) } {
                    (one_line(&it.sender, 80))
                }
                b { (it.archived) }
            }
        }))
    };
    Ok(page::frame(&app, "Weekly report", "Weekly report", content))
}
