//! An action's row, what is said of its outcome, and its buttons: undo, dismiss and retry.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, Result, button, pill};
use super::visit::{self, Outcome};
use super::{Routes, waiting};
use crate::domain::action::{Action, ActionKind, ActionState};
use crate::domain::id::ActionId;
use crate::domain::text::one_line;
use crate::http::App;
use crate::http::api::wait::Wait;
use crate::http::error::Error;
use crate::http::extract::{Form, Named};
use crate::store::{ActionView, Id, MessageView, Undoer};

pub fn routes() -> Routes {
    Routes::new()
        .route("/console/undo/{id}", post(undo))
        .route("/console/retry/{id}", post(retry))
        .route("/console/retry/{id}/again", get(warn))
}

/// An action with what it holds, and the message that it concerns.
pub struct Described {
    pub view: ActionView,
    pub action: Option<Action>,
    pub message: Option<MessageView>,
}

impl Described {
    pub async fn read(app: &App, view: ActionView) -> Result<Self> {
        let message = match &view.message {
            Some(id) => app.store.message(id).await?,
            None => None,
        };
        Ok(Self { action: stored(app, &view).await, message, view })
    }
}

/// An action whose stored form is damaged has failed for that, and must still be shown.
pub async fn stored(app: &App, view: &ActionView) -> Option<Action> {
    app.store.action(&view.id).await.ok().flatten()
}

/// "the reply to ada@example.net".
fn name(view: &ActionView, action: Option<&Action>) -> String {
    let what = match view.kind {
        ActionKind::Draft => "the draft",
        ActionKind::Withdraw => "the draft's removal",
        ActionKind::Archive => "the move to the archive",
        ActionKind::Restore => "the move back to the inbox",
        ActionKind::Escalate => "the escalation",
        ActionKind::Alert | ActionKind::Notify => "the notification",
        ActionKind::Send | ActionKind::Reply => "the reply",
    };
    match action.and_then(Action::mail).map(|reply| &reply.to.address).or(view.channel.as_ref()) {
        Some(to) => format!("{what} to {}", one_line(to, 80)),
        None => what.into(),
    }
}

/// Whether a correspondent may already have what a retry would send.
pub fn may_have_gone(view: &ActionView) -> bool {
    view.state == ActionState::Unknown && view.kind.reaches_correspondent()
}

/// `anchor` is the row's place on its page.
pub fn row(view: &ActionView, action: Option<&Action>, remark: Markup, anchor: &str) -> Markup {
    let ActionView { id, kind, state, note, .. } = view;
    let [undo, retry] = ["undo", "retry"].map(|verb| format!("/console/{verb}/{id}#{anchor}"));
    html! {
        li id=(anchor) {
            div {
                b.sentence { (name(view, action)) }
                (remark)
                @if may_have_gone(view) {
                    p.note { "It may have arrived, so Postroom will not send it again unless you say so." }
                } @else if let Some(note) = note {
                    p.note.sentence { (note) }
                }
            }
            div.side {
                @if may_have_gone(view) {
                    (pill("warn", "may have been sent"))
                    (button(&undo, "It arrived"))
                    (button(&retry, "Send again…"))
                } @else {
                    (pill(page::tone(*state), state))
                    @match state {
                        ActionState::Done if kind.is_reversible() => (button(&undo, "Undo")),
                        ActionState::Failed | ActionState::Unknown => { (button(&retry, "Retry")) (button(&undo, "Dismiss")) }
                        ActionState::Ready if note.is_some() => { (button(&retry, "Retry now")) (button(&undo, "Call off")) }
                        _ => {}
                    }
                }
            }
        }
    }
}

/// For a list of actions about different messages.
pub fn trouble_row(app: &App, Described { view, action, message }: &Described, anchor: &str) -> Markup {
    let about = html! {
        @if let Some(message) = message {
            p { a href=(page::path_of(&message.id)) { (page::subject(message.subject.as_deref())) } }
            p.note { (page::origin(app, message)) }
        } @else if let Some(notification) = action.as_ref().and_then(Action::notification) {
            p { (page::subject(Some(&notification.headline()))) }
        }
    };
    row(view, action.as_ref(), about, anchor)
}

/// Waits a moment for the attempts, and says how they went. The worst comes first.
pub async fn outcome(app: &App, ids: &[ActionId], otherwise: &str) -> Outcome {
    let (_, views) = Wait::BRIEFLY.for_attempts(app, ids).await;
    let Some(view) = views.iter().find(|view| view.state != ActionState::Done).or(views.first()) else {
        return Outcome::new("good", otherwise);
    };
    let (name, why) = (name(view, stored(app, view).await.as_ref()), view.note.as_deref().unwrap_or_default());
    let done = match view.kind {
        ActionKind::Draft => "saved",
        ActionKind::Withdraw | ActionKind::Archive | ActionKind::Restore => "done",
        _ => "sent",
    };
    let (tone, text) = match view.state {
        ActionState::Done => ("good", format!("{name} was {done}.")),
        ActionState::Undone => ("good", format!("{name} is undone.")),
        ActionState::Ready if why.is_empty() => ("warn", format!("{name} is waiting for its turn.")),
        ActionState::Ready => ("warn", format!("{name} was not {done} yet, and will be tried again: {why}.")),
        ActionState::Unknown => {
            ("warn", format!("{name} may have been {done}: Postroom got no answer, and will not repeat it."))
        }
        ActionState::Skipped if view.skip.is_some_and(|skip| skip.was_asked_for()) => {
            ("good", format!("{name} is closed: {why}."))
        }
        _ => ("bad", format!("{name} was not {done}: {why}.")),
    };
    Outcome::new(tone, text)
}

async fn find(app: &App, id: &str) -> Result<(Id, String)> {
    let id = app.store.resolve(id).await?.ok_or(Error::NotFound("message or action"))?;
    let page = id.message.as_ref().map_or(waiting::PATH.into(), page::path_of);
    Ok((id, page))
}

async fn undo(State(app): State<Arc<App>>, Named(id): Named<String>) -> Result<Outcome> {
    let (id, page) = find(&app, &id).await?;
    let dismissed = app.store.dismiss_message(&id, &app.actor(), Utc::now()).await?;
    let actions = app.store.undo(&id, Undoer::Person { actor: app.actor(), teach: true }, Utc::now()).await?;
    // An action that is being tried just now cannot be dismissed, and the line must then say how it stands.
    let actions = if actions.is_empty() { Vec::from_iter(id.action) } else { actions };
    let otherwise = if dismissed { "The message is dismissed." } else { "That has been dealt with." };
    Ok(outcome(&app, &actions, otherwise).await.or_to(page))
}

#[derive(Deserialize)]
struct Retry {
    /// How often a reply that may have arrived had been tried when its sender was warned.
    after_attempts: Option<u64>,
}

async fn retry(State(app): State<Arc<App>>, Named(id): Named<String>, Form(form): Form<Retry>) -> Result<Outcome> {
    let (id, page) = find(&app, &id).await?;
    let views = match (&id.action, &id.message) {
        (Some(action), _) => app.store.actions(std::slice::from_ref(action)).await?,
        (None, Some(message)) => app.store.message(message).await?.map(|it| it.actions).unwrap_or_default(),
        (None, None) => Vec::new(),
    };
    if let Some(doubtful) = views.iter().find(|view| may_have_gone(view) && form.after_attempts != Some(view.attempts))
    {
        let warning = Outcome::new("warn", "This reply may have arrived already, so it was not sent again.");
        return Ok(warning.to(format!("/console/retry/{}/again#main", doubtful.id)));
    }
    // A second click must not put back into the queue what the first has just tried.
    let is_repeat = form.after_attempts.is_some() && !views.iter().any(may_have_gone);
    let actions = if is_repeat { Vec::new() } else { app.store.retry(&id, &app.actor(), Utc::now()).await?.1 };
    let actions = id.action.map_or(actions, |action| vec![action]);
    let outcome = outcome(&app, &actions, "The message is back in the queue.").await;
    Ok(if form.after_attempts.is_some() { outcome.to(page) } else { outcome.or_to(page) })
}

async fn warn(State(app): State<Arc<App>>, Named(id): Named<ActionId>) -> Result {
    let view = app.store.actions(std::slice::from_ref(&id)).await?.pop().ok_or(Error::NotFound("action"))?;
    let Described { view, action, message } = Described::read(&app, view).await?;
    let content = html! {
        div.card {
            p {
                b.sentence { (name(&view, action.as_ref())) }
                @if let Some(message) = &message {
                    " about " a href=(page::path_of(&message.id)) { (page::subject(message.subject.as_deref())) }
                }
            }
            @if let Some(words) = action.as_ref().and_then(Action::words) { pre.quote dir="auto" { (words) } }
            @if may_have_gone(&view) {
                p {
                    "Postroom handed it over and never heard back, so it cannot tell whether it went out. Look in the "
                    "Sent folder or the chat first. If it did go out, sending it again means that they get it twice."
                }
                @if visit::may_write() {
                    div.side {
                        (button(&format!("/console/undo/{id}"), "It arrived"))
                        form method="post" action={ "/console/retry/" (id) } {
                            button name="after_attempts" value=(view.attempts) { "Send it a second time" }
                        }
                    }
                }
            } @else {
                p { (pill(page::tone(view.state), view.state)) " There is nothing left to decide." }
            }
        }
    };
    Ok(page::frame(&app, "Waiting", "Send it a second time?", content))
}
