//! Listing, adding and cancelling timers.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use chrono::Utc;
use maud::html;
use serde::Deserialize;

use super::Routes;
use super::page::{self, PER_PAGE, Result, button, pill};
use super::visit::Outcome;
use crate::config::timer::Spec;
use crate::domain::text::one_line;
use crate::http::App;
use crate::http::api::timers;
use crate::http::extract::{Form, Named, Query};

const PATH: &str = "/console/timers";

pub fn routes() -> Routes {
    Routes::new().route(PATH, get(list).post(add)).route("/console/timers/{id}/cancel", post(cancel))
}

#[derive(Deserialize)]
struct Later {
    after: Option<u64>,
}

async fn list(State(app): State<Arc<App>>, Query(Later { after }): Query<Later>) -> Result {
    let timers = app.store.timers(after.unwrap_or(0), PER_PAGE).await?;
    let content = html! {
        form.fields method="post" action=(PATH) {
            label.wide { "Text" input name="text" required placeholder="Check the backups"; }
            label { "Fires" select name="kind" { option { "after" } option { "at" } option { "every" } option { "cron" } } }
            label { "When" input name="when" required placeholder="2 hours"; }
            button.primary { "Add" }
        }
        p.note { "Such as after " code { "90s" } ", at " code { "2027-03-04 09:00" } ", every " code { "1h" } " or cron " code { "0 9 * * mon" } "." }
        @if timers.is_empty() { (page::empty("No timer is set.")) } @else {
            ul.card.rows {
                @for (position, timer) in timers.iter().enumerate() {
                    li id={ "timer-" (position) } {
                        div {
                            @if let Some(name) = &timer.name { b { (name) } ": " } (one_line(&timer.text, 200))
                            p.note { (timer.schedule) @if let Some(at) = timer.next_at { " · next " (page::time(&app, at)) } }
                        }
                        div.side {
                            @if timer.next_at.is_some() { (button(&format!("{PATH}/{}/cancel#timer-{position}", timer.id), "Cancel")) } @else { (pill("plain", timer.state)) }
                        }
                    }
                }
            }
        }
        @if let Some(last) = timers.get(PER_PAGE - 1) { p { a href={ "?after=" (last.seq) } { "More timers" } } }
    };
    Ok(page::frame(&app, "Timers", "Timers", content))
}

#[derive(Deserialize)]
struct NewTimer {
    text: String,
    kind: String,
    when: String,
}

async fn add(State(app): State<Arc<App>>, Form(NewTimer { text, kind, when }): Form<NewTimer>) -> Result<Outcome> {
    let [at, after, every, cron] = ["at", "after", "every", "cron"].map(|name| (name == kind).then(|| when.clone()));
    timers::add(&app, Spec { text, at, after, every, cron, ..Spec::default() }).await?;
    Ok(Outcome::new("good", "The timer is set.").or_to(PATH))
}

async fn cancel(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Outcome> {
    let said = match app.store.cancel_timer(&id, Utc::now()).await? {
        Some(timer) => format!("The timer “{}” is cancelled.", one_line(&timer.text, 80)),
        None => "That timer is cancelled or has ended, and will not fire again.".into(),
    };
    Ok(Outcome::new("good", said).or_to(PATH))
}
