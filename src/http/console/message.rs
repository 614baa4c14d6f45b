//! One message: its verdict, its actions and its text, with undo, correct, retry and dismiss.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Redirect;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantNames;

use super::page::{self, Result, button, pill};
use super::{Routes, messages};
use crate::action::{ActionKind, ActionState};
use crate::connector;
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::story;
use crate::http::App;
use crate::http::api::corrections;
use crate::http::api::wait::Wait;
use crate::http::error::Error;
use crate::http::extract::{Form, Named};
use crate::id::{ActionId, MessageId};
use crate::message::EventType;
use crate::store::{ActionView, CorrectionView, Id, MessageState, MessageView, Undoer};
use crate::text::one_line;
use crate::verdict::{Label, Verdict};

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/messages/{id}", get(show))
        .route("/console/messages/{id}/correct", post(correct))
        .route("/console/messages/{id}/withdraw", post(withdraw))
        .route("/console/undo/{id}", post(undo))
        .route("/console/retry/{id}", post(retry))
}

async fn show(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result {
    let message = app.store.message(&id).await?.ok_or(Error::NotFound("message"))?;
    let history = app.store.history(&id).await?;
    // What was quarantined may be what crashes the parser.
    let is_triaged = message.state == MessageState::Done && message.error.is_none();
    let correction = app.store.correction_for(&id).await?;
    let body = if is_triaged { app.store.original(&id).await? } else { None };
    let text = tokio::task::spawn_blocking(|| body.and_then(|body| connector::normalise(body.format, &body.raw).ok()));
    let text = text.await.ok().flatten().map(|message| message.text);
    let content = html! {
        p.note {
            @if let Some(from) = &message.from { "From " (one_line(from, 200)) " · " }
            (message.source) " · " (page::time(&app, message.received_at)) " · " code { (id) }
            @if let Some(link) = message.link.as_ref().filter(|link| link.starts_with("https://")) {
                " · " a href=(link) rel="noreferrer" { "the original" }
            }
        }
        h2 { "Verdict" }
        div.card {
            @if let Some(verdict) = &message.verdict { (judged(&app, &message, verdict, correction.as_ref())) } @else {
                p { (messages::standing(&message)) " " (message.error.as_deref().unwrap_or_default()) }
                @if message.state == MessageState::Quarantined {
                    div.fields {
                        (button(&format!("/console/retry/{id}"), "Retry"))
                        (button(&format!("/console/undo/{id}"), "Dismiss"))
                    }
                }
            }
        }
        h2 { "Actions" }
        @if message.actions.is_empty() { (page::empty("None: the message was left alone.")) } @else {
            ul.card.rows { @for action in &message.actions { (action_row(action, read_back(action, &history))) } }
        }
        h2 { "Text" }
        @if let Some(text) = text { pre.card dir="auto" { (text) } } @else { (page::empty("Its text is not kept, or cannot be read.")) }
        h2 { "History" }
        ol.card.rows {
            @for entry in &history {
                @if let Some(sentence) = story::sentence(&entry.fact) { li { div { (sentence) } span.note { (page::time(&app, entry.at)) } } }
            }
        }
    };
    Ok(page::frame(&app, "Messages", &page::subject(message.subject.as_deref()), content))
}

fn judged(app: &App, message: &MessageView, verdict: &Verdict, correction: Option<&CorrectionView>) -> Markup {
    let taught = correction.map_or(verdict.label, |correction| correction.label).to_string();
    html! {
        p { (messages::standing(message)) " " ((verdict.confidence * 100.0).round()) "% sure, decided by " (verdict.stage) }
        ul.reasons {
            @for reason in &verdict.reasons { li { (one_line(&reason.text, 400)) } }
            @if let Some(meeting) = verdict.meeting {
                li { "The answer is " (meeting.answer) @if let Some(start) = meeting.start { ", for " (page::time(app, start)) } "." }
            }
        }
        @if message.event_type == EventType::EmailReply && message.from.is_some() {
            form.fields method="post" action={ (page::path_of(&message.id)) "/correct" } {
                label { "This sender's mail is"
                    select name="label" { @for label in Label::VARIANTS { option selected[*label == taught] { (label) } } }
                }
                button { "Correct" }
                @if correction.is_some() { button formaction={ (page::path_of(&message.id)) "/withdraw" } { "Withdraw the correction" } }
            }
            @if let Some(correction) = correction {
                p.note { "This sender was corrected to " (correction.label) ", " (page::time(app, correction.corrected_at)) "." }
            }
        }
    }
}

fn read_back(action: &ActionView, history: &[Entry]) -> Option<String> {
    let settled = |entry: &&Entry| matches!(&entry.fact, Fact::Settled { action: id, .. } if *id == action.id);
    story::sentence(&history.iter().rfind(settled).filter(|_| action.state == ActionState::Done)?.fact)
}

pub fn action_row(action: &ActionView, remark: Option<impl maud::Render>) -> Markup {
    let ActionView { id, kind, state, channel, note, .. } = action;
    html! {
        li {
            div {
                b.sentence { (kind) } @if let Some(channel) = channel { " to " (channel) }
                @if let Some(note) = note { p.note.sentence { (note) } }
                @if let Some(remark) = remark { p.note { (remark) } }
            }
            div.side {
                (pill(page::tone(*state), state))
                @match state {
                    ActionState::Done if matches!(kind, ActionKind::Archive | ActionKind::Draft) => (button(&format!("/console/undo/{id}"), "Undo")),
                    ActionState::Failed | ActionState::Unknown => {
                        (button(&format!("/console/retry/{id}"), "Retry"))
                        (button(&format!("/console/undo/{id}"), "Dismiss"))
                    }
                    ActionState::Ready if note.is_some() => {
                        (button(&format!("/console/retry/{id}"), "Retry now"))
                        (button(&format!("/console/undo/{id}"), "Call off"))
                    }
                    _ => {}
                }
            }
        }
    }
}

async fn undo(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Redirect> {
    let id = app.store.resolve(&id).await?.ok_or(Error::NotFound("message or action"))?;
    app.store.dismiss_message(&id, Utc::now()).await?;
    Ok(settle(&app, &app.store.undo(&id, Undoer::Operator { teach: true }, Utc::now()).await?, id).await)
}

async fn retry(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Redirect> {
    let id = app.store.resolve(&id).await?.ok_or(Error::NotFound("message or action"))?;
    Ok(settle(&app, &app.store.retry(&id, Utc::now()).await?.1, id).await)
}

#[derive(Deserialize)]
struct Correction {
    label: Label,
}

async fn correct(
    State(app): State<Arc<App>>,
    Named(id): Named<MessageId>,
    Form(Correction { label }): Form<Correction>,
) -> Result<Redirect> {
    let (_, actions) = corrections::correct(&app, &id, label).await?;
    Ok(settle(&app, &actions, Id { message: Some(id), action: None }).await)
}

async fn withdraw(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result<Redirect> {
    if let Some(correction) = app.store.correction_for(&id).await? {
        app.store.withdraw_correction(&correction.sender, Utc::now()).await?;
    }
    Ok(Redirect::to(&page::path_of(&id)))
}

/// Waits a moment for the attempts, so that the next page shows how they went.
async fn settle(app: &App, actions: &[ActionId], about: Id) -> Redirect {
    Wait::BRIEFLY.for_attempts(app, actions).await;
    Redirect::to(&about.message.as_ref().map_or("/console/waiting".into(), page::path_of))
}
