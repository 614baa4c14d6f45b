//! The messages that wait for an answer.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::Routes;
use super::page::{self, PER_PAGE, Result, button};
use super::visit::Outcome;
use crate::domain::enquiry::ClockChange;
use crate::domain::id::MessageId;
use crate::domain::text::count;
use crate::http::App;
use crate::http::error::Error;
use crate::http::extract::{Named, Query};
use crate::store::{Clock, Unanswered};

pub const PATH: &str = "/console/unanswered";

pub fn routes() -> Routes {
    Routes::new().route(PATH, get(list)).route("/console/unanswered/{id}/dismiss", post(dismiss))
}

#[derive(Deserialize)]
struct Later {
    after: Option<u64>,
}

async fn list(State(app): State<Arc<App>>, Query(Later { after }): Query<Later>) -> Result {
    let messages = app.store.unanswered(None, after.unwrap_or(0), PER_PAGE).await?;
    let (waiting, overdue) = app.store.count_unanswered(Utc::now()).await?;
    let none = app.config.lacks_answer_clock().unwrap_or("Nobody waits for an answer.");
    let content = html! {
        p.note {
            (count(waiting, "message")) " waiting, " (overdue) " overdue. A message leaves this list when somebody "
            "answers its sender or moves it out of the inbox."
        }
        (page::rows("message", &messages, none, |message, anchor| row(&app, message, anchor)))
        @if let Some(last) = messages.get(PER_PAGE - 1) { p { a href={ "?after=" (last.seq) } { "Later messages" } } }
    };
    Ok(page::frame(&app, "Unanswered", "Unanswered", content))
}

pub fn heading(app: &App, message: &Unanswered) -> Markup {
    html! {
        div {
            a href=(page::path_of(&message.id)) { (page::subject(message.subject.as_deref())) }
            p.note {
                @if message.from.is_some() { (page::sender(message.name.as_deref(), message.from.as_deref())) " · " }
                (message.source) " · " (page::time(app, message.since))
            }
        }
    }
}

pub fn row(app: &App, message: &Unanswered, anchor: &str) -> Markup {
    html! { li id=(anchor) { (heading(app, message)) div.side { (due(app, message)) (dismissal(message, anchor)) } } }
}

pub fn dismissal(message: &Unanswered, anchor: &str) -> Markup {
    button(&format!("{PATH}/{}/dismiss#{anchor}", message.id), "No answer needed")
}

fn due(app: &App, message: &Unanswered) -> Markup {
    let (tone, words) = if message.due <= Utc::now() { ("bad", "overdue since ") } else { ("plain", "due ") };
    html! { span.pill.(tone) { (words) (page::time(app, message.due)) } }
}

pub fn standing(app: &App, Clock { message, stopped, .. }: &Clock) -> Markup {
    let Some((change, at)) = stopped else { return html! { "Waits for an answer " (due(app, message)) } };
    let words = match change {
        ClockChange::Answered => "Answered ",
        ClockChange::Filed => "Filed away without an answer ",
        _ => "Settled without an answer ",
    };
    html! { (words) (page::time(app, *at)) @if *at > message.due { ", which was late" } "." }
}

async fn dismiss(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result<Outcome> {
    let message = app.store.message(&id).await?.ok_or(Error::NotFound("message"))?;
    app.store.needs_no_answer(&id, &app.actor(), Utc::now()).await?;
    let said = format!("“{}” no longer waits for an answer.", page::subject(message.subject.as_deref()));
    Ok(Outcome::new("good", said).or_to(PATH))
}
