//! One case: its conversation and notes, its buttons, and a reply.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use chrono::{DateTime, Utc};
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, Result, choice, pill};
use super::{Routes, actions, cases, message, reply, unanswered, visit};
use crate::domain::case::CaseState;
use crate::domain::id;
use crate::domain::text::{count, one_line};
use crate::http::App;
use crate::http::api::cases::find;
use crate::http::extract::{Named, Query};
use crate::installation::cases::{NOBODY, possible_assignees};
use crate::store::{CaseNote, CaseView, MessageView};

/// Each is read from its bytes, so a private chat of many years must not be shown whole.
const SHOWN: usize = 30;

pub fn routes() -> Routes {
    Routes::new().route("/console/cases/{id}", get(show))
}

#[derive(Deserialize)]
struct Asked {
    /// The reader had seen this many messages, and the rest are marked as new.
    seen: Option<usize>,
    saved: Option<String>,
}

async fn show(State(app): State<Arc<App>>, Named(name): Named<String>, Query(asked): Query<Asked>) -> Result {
    let case = find(&app, &name).await?;
    let messages = app.store.messages_of(&case, SHOWN).await?;
    let unseen = asked.seen.map_or(0, |seen| (case.messages as usize).saturating_sub(seen));
    let first_new = messages.len().saturating_sub(unseen);
    let mut story: Vec<(DateTime<Utc>, Markup)> = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        story.push((message.received_at, turn(&app, message, position.checked_sub(first_new)).await?));
    }
    story.extend(app.store.notes_of(&case).await?.iter().map(|it| (it.at, note(&app, it))));
    story.sort_by_key(|(at, _)| *at);
    let latest = messages.iter().find(|message| Some(&message.id) == case.message.as_ref()).or(messages.last());
    let reply = match latest {
        Some(latest) => reply::form(&app, latest, asked.saved.as_deref()).await?,
        None => html! {},
    };

    let content = html! {
        p.note {
            @if !case.order_ids.is_empty() { "Order " (one_line(&case.order_ids.join(", "), 200)) " · " }
            (case.source) " · since " (page::time(&app, case.since))
        }
        div.side { (cases::standing(&app, &case)) (cases::buttons(&case, "main")) }
        @if visit::may_write() && case.state != CaseState::Resolved { (handing_on(&app, &case)) }
        h2 { "Conversation" }
        @if let left_out @ 1.. = case.message_ids.len().saturating_sub(SHOWN) {
            p.note { "It begins with " (count(left_out, "earlier message")) ", which Messages can find." }
        }
        ol.talk { @for (_, item) in story { (item) } }
        (reply)
        @if visit::may_write() && latest.is_some_and(|latest| messages.iter().any(|other| other.from != latest.from)) {
            p.banner.warn { "Several people have written in this case. To answer one of the others, open their message." }
        }
        @if visit::may_write() {
            h2 #note { "Note for the team" }
            form.card.stack method="post" action={ (cases::path_of(&case)) "/note#note" } {
                input type="hidden" name="key" value=(id::random());
                textarea name="text" rows="2" maxlength="4000" required aria-label="Note" placeholder="The customer never sees this." {}
                div.side { button { "Add the note" } }
            }
        }
    };
    Ok(page::frame(&app, "Cases", &format!("Case {}: {}", case.seq, page::subject(Some(&case.subject))), content))
}

fn handing_on(app: &App, case: &CaseView) -> Markup {
    let people = possible_assignees(&app.config, case);
    let people = people.iter().map(|person| (person.id.as_str(), page::name_of(app, &person.id)));
    let people: Vec<_> = [(NOBODY, NOBODY)].into_iter().chain(people).collect();
    let spans = [("2h", "in 2 hours"), ("tomorrow", "the next working day"), ("3d", "in 3 days"), ("7d", "in a week")];
    html! {
        div.side.apart {
            form.fields method="post" action={ (cases::path_of(case)) "/assign" } {
                (choice("Assignee", "person", &people, case.assignee.as_deref().unwrap_or(NOBODY)))
                button { "Assign" }
            }
            form.fields method="post" action={ (cases::path_of(case)) "/snooze" } {
                (choice("Comes back", "until", &spans, "tomorrow"))
                button { "Snooze" }
            }
        }
    }
}

/// A message and the replies that Postroom has sent to it. `new` is its position among those that are new to the reader.
async fn turn(app: &App, message: &MessageView, new: Option<usize>) -> Result<Markup> {
    let (text, clock) = (message::text(app, message).await?, app.store.clock_of(message.seq).await?);
    let mut replies = Vec::new();
    for view in message.actions.iter().filter(|view| view.kind.reaches_correspondent()) {
        replies.push((view, actions::stored(app, view).await));
    }
    Ok(html! {
        li.card.new[new.is_some()] id=[(new == Some(0)).then_some("new")] {
            p {
                @if new.is_some() { (pill("warn", "new")) " " }
                a href=(page::path_of(&message.id)) { (page::subject(message.subject.as_deref())) }
            }
            p.note { (page::origin(app, message)) }
            @if let Some(text) = text { pre.text dir="auto" { (text.trim()) } }
            @else { p.note { "Its text is not kept, or cannot be read." } }
            @if let Some(clock) = &clock { p.note { (unanswered::standing(app, clock)) } }
        }
        @for (view, action) in &replies {
            li.card.ours { ul.rows { (actions::row(view, action.as_ref(), message::words(action.as_ref()), view.id.as_str())) } }
        }
    })
}

fn note(app: &App, CaseNote { at, author, text }: &CaseNote) -> Markup {
    let author = author.as_ref().map_or("the operator", |id| page::name_of(app, id));
    html! {
        li.card.ours.aside {
            p.note { "Note by " (author) " · " (page::time(app, *at)) }
            pre dir="auto" { (text) }
        }
    }
}
