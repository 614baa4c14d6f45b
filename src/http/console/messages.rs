//! The list of messages, newest first, with search and filters.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::get;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use strum::VariantNames;

use super::Routes;
use super::page::{self, PER_PAGE, Result, pill};
use crate::domain::text::one_line;
use crate::domain::verdict::Label;
use crate::http::App;
use crate::http::extract::Query;
use crate::store::{MessageState, MessageView, Search};

pub fn routes() -> Routes {
    Routes::new().route("/console/messages", get(list))
}

/// A form sends an empty text for what is not chosen.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Filter {
    q: String,
    label: String,
    source: String,
    state: String,
    before: Option<u64>,
}

async fn list(State(app): State<Arc<App>>, Query(filter): Query<Filter>) -> Result {
    let given = |text: &str| Some(one_line(text, 200)).filter(|text| !text.is_empty());
    let (label, state) = (filter.label.parse().ok(), filter.state.parse().ok());
    let search = Search { words: filter.q.clone(), since: None, source: given(&filter.source), label, state };
    let (messages, next) = app.store.search(&search, filter.before, PER_PAGE).await?;
    let form = html! {
        form.fields role="search" {
            label.wide { "Search" input type="search" name="q" value=(filter.q) placeholder="Subject, name, address or order"; }
            (choice("Label", "label", Label::VARIANTS, &filter.label))
            (choice("Source", "source", &app.source_names(), &filter.source))
            (choice("State", "state", &["queued", "done", "quarantined"], &filter.state))
            button.primary { "Search" }
        }
    };
    let content = html! {
        (form)
        @match (messages.is_empty(), next) {
            (true, None) => (page::empty("No message matches.")),
            (true, Some(_)) => (page::empty("No message matches so far. Older ones have not been searched yet.")),
            (false, _) => ul.card.rows { @for message in &messages { (row(&app, message)) } },
        }
        @if next.is_some() {
            p { a href={ "?" (serde_urlencoded::to_string(Filter { before: next, ..filter }).unwrap_or_default()) } { "Older messages" } }
        }
    };
    Ok(page::frame(&app, "Messages", "Messages", content))
}

fn choice(title: &str, name: &str, values: &[&str], chosen: &str) -> Markup {
    let options: Vec<_> = [("", "any")].into_iter().chain(values.iter().map(|&value| (value, value))).collect();
    page::choice(title, name, &options, chosen)
}

fn row(app: &App, message: &MessageView) -> Markup {
    html! {
        li {
            div {
                a href=(page::path_of(&message.id)) { (page::subject(message.subject.as_deref())) }
                p.note { (page::origin(app, message)) }
            }
            div.side {
                @for action in message.actions.iter().take(3) {
                    (pill(page::tone(action.state), format!("{} {}", action.kind, action.state)))
                }
                (label_pill(message))
            }
        }
    }
}

/// Its label or, with none, why not.
pub fn label_pill(message: &MessageView) -> Markup {
    match (message.label, message.state) {
        (Some(label), _) => pill(&label.to_string(), label),
        (None, MessageState::Done) if message.error.is_some() => pill("other", "dismissed"),
        (None, state) => pill(if state == MessageState::Quarantined { "bad" } else { "warn" }, state),
    }
}
