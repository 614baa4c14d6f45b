//! The frame of every page, and the pieces that pages share. maud escapes all that is put into them.

use std::fmt::Display;

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use chrono::{DateTime, Datelike, Utc};
use maud::{DOCTYPE, Markup, html};

use super::{STYLE, visit};
use crate::domain::action::{ActionState, Mode};
use crate::domain::case::Actor;
use crate::domain::id::MessageId;
use crate::domain::local_time;
use crate::domain::text::one_line;
use crate::http::App;
use crate::http::access::Access;
use crate::http::error::Error;
use crate::store::MessageView;

pub const PER_PAGE: usize = 50;
const SECTIONS: [(&str, &str); 10] = [
    ("Today", "/"),
    ("Cases", super::cases::PATH),
    ("Unanswered", super::unanswered::PATH),
    ("Waiting", super::waiting::PATH),
    ("Messages", "/console/messages"),
    ("Pull requests", super::pulls::PATH),
    ("Weekly report", "/console/report"),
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
        refusal(status, &text)
    }
}

pub fn refusal(status: StatusCode, text: &str) -> Response {
    let is_missing = status == StatusCode::NOT_FOUND;
    let title = if is_missing { "Nothing is here" } else { "That did not work" };
    let content = html! {
        header { b { a href="/" { "Postroom" } } }
        main #main {
            h1 { (title) }
            p.banner.bad.sentence role="alert" { (text) "." }
            p { @if is_missing { "Check the address" } @else { "Go back to try again" } ", or go to " a href="/" { "Today" } "." }
        }
    };
    (status, document(title, content)).into_response()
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

fn navigation(app: &App, current: &str) -> Markup {
    let (is_operator, has_pulls) = (app.actor() == Actor::Operator, app.config.github_sources().next().is_some());
    let is_offered =
        |path: &str| (is_operator || Access::to(path) == Access::Team) && (has_pulls || path != super::pulls::PATH);
    html! {
        a.skip href="#main" { "Skip to the content" }
        header {
            b { a href="/" { "Postroom" } }
            form method="post" action=(super::login::LOG_OUT) {
                span.note {
                    @if is_operator { "Operator" } @else { (name_of(app, &app.person().id)) }
                    @if !app.principal.may_write { " (viewer)" }
                }
                button { "Log out" }
            }
            nav aria-label="Sections" {
                @for (name, path) in SECTIONS.into_iter().filter(|(_, path)| is_offered(path)) {
                    a href=(path) aria-current=[(name == current).then_some("page")] { (name) }
                }
            }
        }
    }
}

pub fn frame(app: &App, section: &str, title: &str, content: Markup) -> Html<String> {
    let body = html! {
        (navigation(app, section))
        main #main {
            @if let Some(notice) = visit::notice() {
                p.banner.notice.sentence.(notice.tone) role="status" { (notice.text) }
                // The second half of a double click would land on whatever has moved under the pointer.
                div.shield {}
            }
            @let shadowed = Vec::from_iter(app.source_names().into_iter().filter(|name| app.config.mode_of(name) == Mode::Shadow));
            @if app.config.mode == Mode::Shadow && shadowed.len() == app.source_names().len() {
                p.banner.warn { b { "Shadow mode." } " Postroom decides and records, and is not acting. To let it: " code { "postroom mode act" } }
            } @else if !shadowed.is_empty() {
                p.banner.warn { b { "Shadow mode." } " Postroom decides and records, and is not acting on " (shadowed.join(", ")) "." }
            }
            h1 { (title) }
            (content)
        }
    };
    document(title, body)
}

/// A viewer gets none.
pub fn button(action: &str, label: &str) -> Markup {
    html! { @if visit::may_write() { form method="post" action=(action) { button { (label) } } } }
}

/// Each option is a value and its words.
pub fn choice(title: &str, name: &str, options: &[(&str, &str)], chosen: &str) -> Markup {
    html! {
        label {
            (title)
            select name=(name) { @for (value, words) in options { option value=(value) selected[*value == chosen] { (words) } } }
        }
    }
}

/// A list, or `none`. `row` is given an anchor for its position, at which the page opens again after its button.
pub fn rows<T>(name: &str, items: &[T], none: &str, row: impl Fn(&T, &str) -> Markup) -> Markup {
    html! {
        @if items.is_empty() { (empty(none)) } @else {
            ul.card.rows { @for (position, item) in items.iter().enumerate() { (row(item, &format!("{name}-{position}"))) } }
        }
        // The last row's place, for when that row has gone.
        div id={ (name) "-" (items.len()) } {}
    }
}

/// `tone` is a class of the style sheet.
pub fn pill(tone: &str, text: impl Display) -> Markup {
    html! { span.pill.(tone) { (text.to_string().replace('_', " ")) } }
}

pub fn tone(state: ActionState) -> &'static str {
    match state {
        ActionState::Done => "good",
        ActionState::Failed => "bad",
        ActionState::Unknown | ActionState::Ready | ActionState::AwaitingApproval => "warn",
        _ => "plain",
    }
}

/// In the reader's zone, and with its year only if that is another.
pub fn in_words(app: &App, at: DateTime<Utc>) -> String {
    let [at, now] = [at, Utc::now()].map(|time| time.with_timezone(&app.person().timezone));
    at.format(if at.year() == now.year() { "%a %-d %b, %H:%M" } else { "%-d %b %Y, %H:%M" }).to_string()
}

pub fn time(app: &App, at: DateTime<Utc>) -> Markup {
    html! { time datetime=(at.to_rfc3339()) title=(local_time::in_words(at, app.person().timezone)) { (in_words(app, at)) } }
}

/// The name of the person with this id or, with none, the id.
pub fn name_of<'a>(app: &'a App, id: &'a str) -> &'a str {
    app.config.person(id).and_then(|person| person.name.as_deref()).unwrap_or(id)
}

/// A stranger chooses their name, so the address always stands beside it.
pub fn sender(name: Option<&str>, address: Option<&str>) -> Markup {
    let address = one_line(address.unwrap_or("an unknown sender"), 120);
    html! { @if let Some(name) = name { bdi { (one_line(name, 80)) } " <" (address) ">" } @else { (address) } }
}

/// Who wrote a message, where and when.
pub fn origin(app: &App, message: &MessageView) -> Markup {
    html! {
        @if message.from.is_some() { (sender(message.name.as_deref(), message.from.as_deref())) " · " }
        (message.source) " · " (time(app, message.date.map_or(message.received_at, |date| date.min(message.received_at))))
    }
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
