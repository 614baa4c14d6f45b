//! One message: its text, its case and its clock, a reply, its verdict and its actions.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;
use strum::VariantNames;

use super::page::{self, Result, button};
use super::visit::{self, Outcome};
use super::{Routes, actions, cases, messages, reply, unanswered};
use crate::connector;
use crate::domain::action::{Action, ActionState};
use crate::domain::id::MessageId;
use crate::domain::message::EventType;
use crate::domain::text::one_line;
use crate::domain::verdict::{Label, Verdict};
use crate::evidence::entry::{Entry, Fact};
use crate::evidence::story;
use crate::http::App;
use crate::http::api::corrections;
use crate::http::error::Error;
use crate::http::extract::{Form, Named, Query};
use crate::store::{ActionView, CorrectionView, MessageState, MessageView};

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/messages/{id}", get(show))
        .route("/console/messages/{id}/correct", post(correct))
        .route("/console/messages/{id}/withdraw", post(withdraw))
}

pub async fn text(app: &App, message: &MessageView) -> Result<Option<String>> {
    // What was quarantined may be what crashes the parser.
    let is_triaged = message.state == MessageState::Done && message.error.is_none();
    let body = if is_triaged { app.store.original(&message.id).await? } else { None };
    let text = tokio::task::spawn_blocking(|| body.and_then(|body| connector::normalise(body.format, &body.raw).ok()));
    Ok(text.await.ok().flatten().map(|message| message.text))
}

/// What an action says to a correspondent, if anything.
pub fn words(action: Option<&Action>) -> Markup {
    html! { @if let Some(words) = action.and_then(Action::words) { pre.quote dir="auto" { (words.trim()) } } }
}

#[derive(Deserialize)]
struct Asked {
    saved: Option<String>,
}

async fn show(State(app): State<Arc<App>>, Named(name): Named<String>, Query(asked): Query<Asked>) -> Result {
    let id = app.store.resolve(&name).await?.and_then(|id| id.message).ok_or(Error::NotFound("message"))?;
    let message = app.store.message(&id).await?.ok_or(Error::NotFound("message"))?;
    let history = app.store.history(&id).await?;
    let actors = app.store.actors(&history).await?;
    let (correction, text) = (app.store.correction_for(&id).await?, text(&app, &message).await?);
    let (case, clock) =
        (app.store.cases_holding(vec![message.seq]).await?.pop(), app.store.clock_of(message.seq).await?);
    let requests = super::waiting::Request::read(&app, app.store.approvals_for(&id).await?).await?;
    let reply = reply::form(&app, &message, asked.saved.as_deref()).await?;
    let mut planned = Vec::new();
    for view in &message.actions {
        planned.push((view, actions::stored(&app, view).await));
    }
    let action_row = |(view, action): &(&ActionView, Option<Action>), anchor: &str| {
        let remark = html! {
            // An approved reply has the words of its draft.
            @if !matches!(action, Some(Action::Send { .. })) { (words(action.as_ref())) }
            @if let Some(sentence) = read_back(view, &history) { p.note { (sentence) } }
        };
        actions::row(view, action.as_ref(), remark, anchor)
    };

    let content = html! {
        p.note {
            (page::origin(&app, &message)) " · message " (message.seq)
            @if let Some(link) = message.link.as_ref().filter(|link| link.starts_with("https://")) {
                " · " a href=(link) rel="noreferrer" { "the original" }
            }
        }
        @if let Some(text) = text { pre.card.text dir="auto" { (text.trim()) } }
        @else { (page::empty("Its text is not kept, or cannot be read.")) }
        @if case.is_some() || clock.is_some() || !requests.is_empty() {
            ul.card.rows.spaced {
                @if let Some(case) = &case { (cases::row(&app, case, false, "case")) }
                @if let Some(clock) = &clock {
                    li #clock {
                        div { (unanswered::standing(&app, clock)) }
                        @if clock.stopped.is_none() { (unanswered::dismissal(&clock.message, "clock")) }
                    }
                }
                @for request in &requests { (request.row(&app, "approval")) }
            }
        }
        (reply)
        h2 { "Actions" }
        (page::rows("action", &planned, "None: the message was left alone.", action_row))
        h2 #verdict { "Verdict" }
        div.card {
            @if let Some(verdict) = &message.verdict { (judged(&app, &message, verdict, correction.as_ref())) } @else {
                p { (messages::label_pill(&message)) " " (message.error.as_deref().unwrap_or_default()) }
                @if message.state == MessageState::Quarantined {
                    div.fields {
                        (button(&format!("/console/retry/{id}"), "Retry")) (button(&format!("/console/undo/{id}"), "Dismiss"))
                    }
                }
            }
        }
        h2 { "History" }
        ol.card.rows {
            @for entry in &history {
                @if let Some(sentence) = story::sentence_naming(&entry.fact, &actors) {
                    li { div { (sentence) } span.note { (page::time(&app, entry.at)) } }
                }
            }
        }
        p.note { code { (id) } }
    };
    Ok(page::frame(&app, "Messages", &page::subject(message.subject.as_deref()), content))
}

fn judged(app: &App, message: &MessageView, verdict: &Verdict, correction: Option<&CorrectionView>) -> Markup {
    let taught = verdict.label.to_string();
    html! {
        p { (messages::label_pill(message)) " " ((verdict.confidence * 100.0).round()) "% sure, decided by " (verdict.stage) }
        ul.reasons {
            @for reason in &verdict.reasons { li { (one_line(&reason.text, 400)) } }
            @if let Some(meeting) = verdict.meeting {
                li { "The answer is " (meeting.answer) @if let Some(start) = meeting.start { ", for " (page::time(app, start)) } "." }
            }
        }
        @if visit::may_write() && message.event_type == EventType::EmailReply && message.from.is_some() {
            form.fields method="post" action={ (page::path_of(&message.id)) "/correct#verdict" } {
                label { "This mail is"
                    select name="label" { @for label in Label::VARIANTS { option selected[*label == taught] { (label) } } }
                }
                button { "Correct" }
                @if correction.is_some() { button formaction={ (page::path_of(&message.id)) "/withdraw" } { "Withdraw the correction" } }
            }
            @if let Some(correction) = correction {
                @let which = if correction.message == message.id { "This mail" } else { "Another mail of this sender" };
                p.note { (which) " was corrected to " (correction.label) ", " (page::time(app, correction.corrected_at)) "." }
            }
        }
    }
}

fn read_back(action: &ActionView, history: &[Entry]) -> Option<String> {
    let settled = |entry: &&Entry| matches!(&entry.fact, Fact::Settled { action: id, .. } if *id == action.id);
    story::sentence(&history.iter().rfind(settled).filter(|_| action.state == ActionState::Done)?.fact)
}

#[derive(Deserialize)]
struct Correction {
    label: Label,
}

async fn correct(
    State(app): State<Arc<App>>,
    Named(id): Named<MessageId>,
    Form(Correction { label }): Form<Correction>,
) -> Result<Outcome> {
    let (_, actions) = corrections::correct(&app, &id, label).await?;
    Ok(actions::outcome(&app, &actions, &format!("The label is corrected to {label}.")).await.or_to(page::path_of(&id)))
}

async fn withdraw(State(app): State<Arc<App>>, Named(id): Named<MessageId>) -> Result<Outcome> {
    if let Some(correction) = app.store.correction_for(&id).await? {
        app.store.withdraw_correction(correction.message.as_str(), &app.actor(), Utc::now()).await?;
    }
    Ok(Outcome::new("good", "The correction is withdrawn.").or_to(page::path_of(&id)))
}
