//! The list of cases, with search and filters, and the buttons that work on a case.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::Routes;
use super::page::{self, PER_PAGE, Result, button, choice, pill};
use super::visit::{self, Outcome};
use crate::domain::case::CaseState;
use crate::domain::id;
use crate::domain::text::{count, one_line};
use crate::http::App;
use crate::http::api::cases::{edit, find, snooze};
use crate::http::error::Error;
use crate::http::extract::{Form, Named, Query};
use crate::installation::cases::{self, NOBODY};
use crate::store::{CaseEdit, CaseSearch, CaseView};

pub const PATH: &str = "/console/cases";

pub fn routes() -> Routes {
    let verbs = [
        ("ack", Verb::Take),
        ("resolve", Verb::Resolve),
        ("assign", Verb::Assign),
        ("snooze", Verb::Snooze),
        ("reopen", Verb::Reopen),
        ("note", Verb::Note),
    ];
    verbs.into_iter().fold(Routes::new().route(PATH, get(list)), |routes, (name, verb)| {
        let act = move |State(app), Named(id), Form(fields)| act(app, id, verb, fields);
        routes.route(&format!("{PATH}/{{id}}/{name}"), post(act))
    })
}

pub fn path_of(case: &CaseView) -> String {
    format!("{PATH}/{}", case.seq)
}

/// A form sends an empty text for what is not chosen.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Filter {
    q: String,
    state: String,
    assignee: String,
    order: String,
    past: Option<u64>,
}

async fn list(State(app): State<Arc<App>>, Query(filter): Query<Filter>) -> Result {
    let unresolved = vec![CaseState::Open, CaseState::Acknowledged];
    let search = CaseSearch {
        states: match filter.state.as_str() {
            "all" => Vec::new(),
            // Whoever searches for a customer wants their resolved cases too.
            "" if !filter.q.trim().is_empty() => Vec::new(),
            state => state.parse().map_or(unresolved, |state| vec![state]),
        },
        assignees: match filter.assignee.as_str() {
            "" => Vec::new(),
            NOBODY => vec![String::new()],
            person => vec![person.into()],
        },
        snoozed: (filter.state == "snoozed").then_some(true),
        words: filter.q.clone(),
        newest_first: filter.order != "oldest",
    };
    let (found, next) = app.store.search_cases(&search, filter.past, PER_PAGE).await?;
    let states = ["open", "acknowledged", "snoozed", "resolved", "all"].map(|state| (state, state));
    let people = app.config.everybody().map(|person| (person.id.as_str(), page::name_of(&app, &person.id)));
    let people: Vec<_> = [("", "anybody"), (NOBODY, NOBODY)].into_iter().chain(people).collect();
    let none =
        if next.is_some() { "No case matches so far. Others have not been searched yet." } else { "No case matches." };
    let usual = if filter.q.trim().is_empty() { "unresolved" } else { "any" };
    let form = html! {
        form.fields role="search" {
            label.wide { "Search" input type="search" name="q" value=(filter.q) placeholder="Number, subject, sender or order"; }
            (choice("State", "state", &[&[("", usual)], &states[..]].concat(), &filter.state))
            (choice("Assignee", "assignee", &people, &filter.assignee))
            (choice("Order", "order", &[("", "newest first"), ("oldest", "oldest first")], &filter.order))
            button.primary { "Search" }
        }
    };
    let content = html! {
        (form)
        (page::rows("case", &found, none, |case, anchor| row(&app, case, false, anchor)))
        @if next.is_some() {
            p { a href={ "?" (serde_urlencoded::to_string(Filter { past: next, ..filter }).unwrap_or_default()) } { "More cases" } }
        }
    };
    Ok(page::frame(&app, "Cases", "Cases", content))
}

pub fn row(app: &App, case: &CaseView, is_overdue: bool, anchor: &str) -> Markup {
    html! {
        li id=(anchor) {
            div {
                a href=(path_of(case)) { "Case " (case.seq) ": " (page::subject(Some(&case.subject))) }
                p.note {
                    @if let Some(from) = &case.from { (one_line(from, 80)) " · " }
                    @if !case.order_ids.is_empty() { "order " (one_line(&case.order_ids.join(", "), 80)) " · " }
                    @if case.messages > 1 { (count(case.messages, "message")) " · " }
                    (page::time(app, case.since))
                }
            }
            div.side { @if is_overdue { (pill("bad", "answer overdue")) } (standing(app, case)) (buttons(case, anchor)) }
        }
    }
}

pub fn standing(app: &App, case: &CaseView) -> Markup {
    let assignee = case.assignee.as_ref().map(|id| page::name_of(app, id));
    html! {
        @match (case.snoozed_until, case.state) {
            (Some(until), _) => span.pill.plain { "snoozed until " (page::time(app, until)) },
            (None, CaseState::Open) => (pill("bad", if case.raised > 0 { "open, raised" } else { "open" })),
            (None, CaseState::Acknowledged) => (pill("warn", case.state)),
            (None, CaseState::Resolved) => (pill("good", case.state)),
        }
        @if let Some(assignee) = assignee { span.pill.meeting { (assignee) } }
    }
}

pub fn buttons(case: &CaseView, anchor: &str) -> Markup {
    let action = |verb: &str| format!("{PATH}/{}/{verb}#{anchor}", case.id);
    html! {
        @if case.state == CaseState::Resolved || case.snoozed_until.is_some() {
            (button(&action("reopen"), "Reopen"))
        } @else if case.state == CaseState::Open {
            (button(&action("ack"), "Acknowledge"))
        }
        @if case.state != CaseState::Resolved && visit::may_write() {
            form method="post" action=(action("resolve")) { button name="seen" value=(case.messages) { "Resolve" } }
        }
    }
}

#[derive(Clone, Copy)]
enum Verb {
    Take,
    Resolve,
    Assign,
    Snooze,
    Reopen,
    Note,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    /// How many messages the case held when the page was made.
    seen: Option<u64>,
    person: String,
    until: String,
    text: String,
    key: Option<String>,
}

/// It reports the case as it stands, so a second click gets the same line as the first.
async fn act(app: Arc<App>, name: String, verb: Verb, fields: Fields) -> Result<Outcome> {
    let case = find(&app, &name).await?;
    let (page, seen) = (path_of(&case), fields.seen);
    let change = match verb {
        Verb::Take => Ok(CaseEdit::Take),
        Verb::Resolve => Ok(CaseEdit::Resolve { seen }),
        Verb::Assign => cases::assign(&app.config, &case, &fields.person).map_err(Error::malformed),
        Verb::Snooze => snooze(&app, &case, &fields.until),
        Verb::Reopen => Ok(cases::reopen(&app.config, &case, Utc::now())),
        Verb::Note => cases::note(&fields.text, fields.key.unwrap_or_else(id::random)).map_err(Error::malformed),
    };
    let (_, case) = edit(&app, &case, change?).await?;
    let title = format!("Case {} ({})", case.seq, one_line(&page::subject(Some(&case.subject)), 60));
    let assignee = case.assignee.as_ref().map(|id| page::name_of(&app, id));
    let said = match (verb, case.state, assignee) {
        (Verb::Resolve, CaseState::Open | CaseState::Acknowledged, _) => {
            let text = format!(
                "{title} is not resolved: more has come since you loaded the page. Read it, and resolve again."
            );
            return Ok(Outcome::new("warn", text).to(format!("{page}?seen={}#new", seen.unwrap_or_default())));
        }
        (Verb::Take, CaseState::Acknowledged, Some(person)) => format!("{title} is acknowledged, and {person} has it."),
        (Verb::Take | Verb::Resolve | Verb::Reopen, state, _) => format!("{title} is {state}."),
        (Verb::Assign, _, person) => format!("{title} is assigned to {}.", person.unwrap_or(NOBODY)),
        (Verb::Snooze, ..) => {
            format!(
                "{title} is snoozed until {}.",
                case.snoozed_until.map(|at| page::in_words(&app, at)).unwrap_or_default()
            )
        }
        (Verb::Note, ..) => "The note is added.".into(),
    };
    Ok(Outcome::new("good", said).or_to(page))
}
