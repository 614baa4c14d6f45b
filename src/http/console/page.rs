//! The frame of every page, and the pieces that pages share. maud escapes all that is put into them.

use std::fmt::Display;

use axum::response::{Html, IntoResponse, Response};
use chrono::{DateTime, Utc};
use maud::{DOCTYPE, Markup, html};

use super::STYLE;
use crate::action::{ActionState, Mode};
use crate::http::App;
use crate::http::error::Error;
use crate::id::MessageId;
use crate::text::one_line;

pub const PER_PAGE: usize = 50;
const SECTIONS: [(&str, &str); 6] = [
    ("Today", "/"),
    ("Messages", "/console/messages"),
    ("Waiting", "/console/waiting"),
    ("Bundles", "/console/bundles"),
    ("Agent", "/console/agent"),
    ("Timers", "/console/timers"),
];

pub type Result<T = Html<String>> = std::result::Result<T, Refusal>;

/// An error, as a page.
pub struct Refusal(Error);

impl<E: Into<Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, text) = self.0.explain();
        let content = html! {
            (navigation(""))
            main #main { h1 { "That did not work" } p.banner.bad.sentence role="alert" { (text) "." } p { "Go back to try again." } }
        };
        (status, document("That did not work", content)).into_response()
    }
}

pub fn document(title: &str, body: Markup) -> Html<String> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Postroom" }
                link rel="stylesheet" href=(STYLE);
                link rel="icon" href="data:,";
            }
            body { (body) }
        }
    };
    Html(page.into_string())
}

fn navigation(current: &str) -> Markup {
    html! {
        a.skip href="#main" { "Skip to the content" }
        header {
            b { "Postroom" }
            nav aria-label="Sections" {
                @for (name, path) in SECTIONS { a href=(path) aria-current=[(name == current).then_some("page")] { (name) } }
            }
            (button("/console/logout", "Log out"))
        }
    }
}

pub fn frame(app: &App, section: &str, title: &str, content: Markup) -> Html<String> {
    let body = html! {
        (navigation(section))
        main #main {
            @if app.config.mode == Mode::Shadow {
                p.banner.warn { b { "Shadow mode." } " Postroom decides and records, and is not acting. To let it: " code { "postroom mode act" } }
            }
            h1 { (title) }
            (content)
        }
    };
    document(title, body)
}

pub fn button(action: &str, label: &str) -> Markup {
    html! { form method="post" action=(action) { button { (label) } } }
}

/// `tone` is a class of the style sheet.
pub fn pill(tone: &str, text: impl Display) -> Markup {
    html! { span.pill.(tone) { (text.to_string().replace('_', " ")) } }
}

pub fn tone(state: ActionState) -> &'static str {
    match state {
        ActionState::Done => "good",
        ActionState::Failed | ActionState::Unknown => "bad",
        ActionState::Ready | ActionState::AwaitingApproval => "warn",
        _ => "plain",
    }
}

pub fn time(app: &App, at: DateTime<Utc>) -> Markup {
    html! { time datetime=(at.to_rfc3339()) { (at.with_timezone(&app.config.owner.timezone).format("%-d %b %Y, %H:%M")) } }
}

pub fn path_of(message: &MessageId) -> String {
    format!("/console/messages/{message}")
}

pub fn subject(subject: Option<&str>) -> String {
    Some(one_line(subject.unwrap_or_default(), 160)).filter(|line| !line.is_empty()).unwrap_or("(no subject)".into())
}

pub fn empty(text: &str) -> Markup {
    html! { p.card.note { (text) } }
}
