//! What waits for a person: approvals, cases, and actions in trouble.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Redirect;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::page::{self, PER_PAGE, Result, button, pill};
use super::{Routes, message};
use crate::case::{Actor, CaseState};
use crate::http::App;
use crate::http::api::approvals;
use crate::http::error::Error;
use crate::http::extract::{Form, Named};
use crate::id::{ApprovalId, CaseId};
use crate::store::{ApprovalView, CaseView};
use crate::text::one_line;

const PATH: &str = "/console/waiting";

pub fn routes() -> Routes {
    let settling = |state| post(move |State(app), Named(id)| settle(app, id, state));
    Routes::new()
        .route(PATH, get(list))
        .route("/console/approvals/{id}", post(decide))
        .route("/console/cases/{id}/ack", settling(CaseState::Acknowledged))
        .route("/console/cases/{id}/resolve", settling(CaseState::Resolved))
}

async fn list(State(app): State<Arc<App>>) -> Result {
    let mut approvals = Vec::new();
    for approval in app.store.approvals(true, 0, PER_PAGE).await? {
        let words = match &approval.action {
            Some(action) => app.store.action(action).await?.and_then(|action| action.words().map(str::to_owned)),
            None => None,
        };
        approvals.push((approval, words));
    }
    let open = app.store.cases(Some(CaseState::Open), 0, PER_PAGE).await?;
    let taken = app.store.cases(Some(CaseState::Acknowledged), 0, PER_PAGE).await?;
    let troubles = app.store.troubled_actions(PER_PAGE).await?;
    let content = html! {
        h2 #approvals { "Approvals" }
        (rows(approvals.iter().map(|(approval, words)| approval_row(&app, approval, words.as_deref())), "Nothing waits for an answer."))
        h2 #cases { "Open cases" }
        (rows(open.iter().map(|case| case_row(&app, case)), "No case is open."))
        h2 { "Acknowledged cases" }
        (rows(taken.iter().map(|case| case_row(&app, case)), "None."))
        h2 #actions { "Actions in trouble" }
        (rows(troubles.iter().map(|action| {
            message::action_row(action, action.message.as_ref().map(|id| html! { a href=(page::path_of(id)) { "Its message" } }))
        }), "None."))
    };
    Ok(page::frame(&app, "Waiting", "Waiting", content))
}

fn rows(rows: impl ExactSizeIterator<Item = Markup>, none: &str) -> Markup {
    let count = rows.len();
    html! {
        @if count == 0 { (page::empty(none)) } @else { ul.card.rows { @for row in rows { (row) } } }
        @if count == PER_PAGE { p.note { "These are the oldest " (count) ". More appear as you settle them." } }
    }
}

fn approval_row(app: &App, approval: &ApprovalView, words: Option<&str>) -> Markup {
    html! {
        li {
            div {
                p.lines { (approval.question) }
                @if let Some(words) = words { pre.quote dir="auto" { (words) } }
                p.note {
                    "With no answer by " (page::time(app, approval.deadline)) ", the answer is no. "
                    @if let Some(id) = &approval.message { a href=(page::path_of(id)) { "Its message" } }
                }
            }
            form.side method="post" action={ "/console/approvals/" (approval.id) } {
                @if approval.action.is_none() { input name="answer" maxlength="1000" placeholder="In words, if you like" aria-label="Answer"; }
                button.primary name="approve" value="true" { "Approve" }
                button name="approve" value="false" { "Reject" }
            }
        }
    }
}

fn case_row(app: &App, case: &CaseView) -> Markup {
    html! {
        li {
            div {
                a href=[case.message.as_ref().map(page::path_of)] { (page::subject(Some(&case.subject))) }
                p.note {
                    @if let Some(from) = &case.from { (one_line(from, 80)) " · " }
                    @if !case.order_ids.is_empty() { "order " (one_line(&case.order_ids.join(", "), 80)) " · " }
                    (page::time(app, case.opened_at))
                }
            }
            div.side {
                @if case.state == CaseState::Open {
                    @if case.raised > 0 { (pill("bad", "raised")) }
                    (button(&format!("/console/cases/{}/ack", case.id), "Acknowledge"))
                }
                (button(&format!("/console/cases/{}/resolve", case.id), "Resolve"))
            }
        }
    }
}

#[derive(Deserialize)]
struct Decision {
    approve: bool,
    answer: Option<String>,
}

async fn decide(
    State(app): State<Arc<App>>,
    Named(id): Named<ApprovalId>,
    Form(Decision { approve, answer }): Form<Decision>,
) -> Result<Redirect> {
    let answer = answer.filter(|answer| !answer.trim().is_empty());
    approvals::decide(&app, &id, approve, answer).await?;
    Ok(Redirect::to(PATH))
}

async fn settle(app: Arc<App>, id: CaseId, state: CaseState) -> Result<Redirect> {
    app.store.settle_case(&id, state, Actor::Operator, Utc::now()).await?.ok_or(Error::NotFound("case"))?;
    Ok(Redirect::to(PATH))
}
