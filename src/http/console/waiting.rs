//! What waits for a person: approvals, open cases, and actions in trouble.

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use chrono::Utc;
use maud::{Markup, html};
use serde::Deserialize;

use super::actions::{self, Described};
use super::page::{self, PER_PAGE, Result, pill};
use super::visit::{self, Outcome};
use super::{Routes, cases};
use crate::domain::case::{ApprovalState, CaseState};
use crate::domain::id::ApprovalId;
use crate::http::App;
use crate::http::error::Error;
use crate::http::extract::{Form, Named, Query};
use crate::store::ApprovalView;

pub const PATH: &str = "/console/waiting";

pub fn routes() -> Routes {
    Routes::new().route(PATH, get(list)).route("/console/approvals/{id}", post(decide))
}

/// A pending approval, with the words that it would send.
pub struct Request {
    pub approval: ApprovalView,
    words: Option<String>,
}

impl Request {
    pub async fn read(app: &App, approvals: Vec<ApprovalView>) -> Result<Vec<Self>> {
        let mut requests = Vec::new();
        for approval in approvals.into_iter().filter(|approval| approval.deadline > Utc::now()) {
            let action = match &approval.action {
                Some(action) => app.store.action(action).await?,
                None => None,
            };
            // The question about a chat's reply has the words in it.
            let words = action.and_then(|action| action.mail().map(|reply| reply.text.clone()));
            requests.push(Self { approval, words });
        }
        Ok(requests)
    }

    pub fn row(&self, app: &App, anchor: &str) -> Markup {
        let Self { approval, words } = self;
        html! {
            li id=(anchor) {
                div {
                    p.lines { (approval.question) }
                    @if let Some(words) = words { pre.quote dir="auto" { (words.trim()) } }
                    p.note {
                        "With no answer by " (page::time(app, approval.deadline)) ", the answer is no. "
                        @if let Some(id) = &approval.message { a href=(page::path_of(id)) { "Its message" } }
                    }
                }
                @if visit::may_write() {
                    form.side method="post" action={ "/console/approvals/" (approval.id) "#" (anchor) } {
                        @if approval.action.is_none() {
                            input name="answer" maxlength="1000" placeholder="In words, if you like" aria-label="Answer";
                        }
                        button.primary name="approve" value="true" { "Approve" }
                        button name="approve" value="false" { "Reject" }
                    }
                } @else { (pill("warn", "awaiting approval")) }
            }
        }
    }
}

pub async fn troubles(app: &App, limit: usize) -> Result<Vec<Described>> {
    let mut troubles = Vec::new();
    for view in app.store.troubled_actions(limit).await? {
        troubles.push(Described::read(app, view).await?);
    }
    Ok(troubles)
}

#[derive(Deserialize)]
struct Later {
    after: Option<u64>,
}

async fn list(State(app): State<Arc<App>>, Query(Later { after }): Query<Later>) -> Result {
    let approvals = app.store.approvals(true, after.unwrap_or(0), PER_PAGE).await?;
    let next = approvals.get(PER_PAGE - 1).map(|last| last.seq);
    let (requests, troubles) = (Request::read(&app, approvals).await?, troubles(&app, PER_PAGE).await?);
    let open = app.store.cases(Some(CaseState::Open), 0, PER_PAGE).await?;
    let content = html! {
        h2 #approvals { "Approvals" }
        (page::rows("approval", &requests, "Nothing waits for an answer.", |it, anchor| it.row(&app, anchor)))
        @if let Some(next) = next { p { a href={ "?after=" (next) } { "More approvals" } } }
        h2 #actions { "Actions in trouble" }
        (page::rows("action", &troubles, "None.", |it, anchor| actions::trouble_row(&app, it, anchor)))
        @if troubles.len() == PER_PAGE { p.note { "These are the oldest " (PER_PAGE) ". More appear as you settle them." } }
        h2 #cases { "Open cases" }
        (page::rows("case", &open, "No case is open.", |it, anchor| cases::row(&app, it, false, anchor)))
        p { a href=(cases::PATH) { @if open.len() == PER_PAGE { "These are the oldest. See all cases" } @else { "All cases" } } }
    };
    Ok(page::frame(&app, "Waiting", "Waiting", content))
}

#[derive(Deserialize)]
struct Decision {
    approve: bool,
    answer: Option<String>,
}

/// It reports the request as it stands, so a second click gets the same line as the first.
async fn decide(
    State(app): State<Arc<App>>,
    Named(id): Named<ApprovalId>,
    Form(Decision { approve, answer }): Form<Decision>,
) -> Result<Outcome> {
    let answer = answer.filter(|answer| !answer.trim().is_empty());
    let decided = app.store.decide(&id, approve, answer, app.actor(), Utc::now()).await?;
    let (_, approval) = decided.ok_or(Error::NotFound("approval"))?;
    let outcome = match (approval.state, approve) {
        (ApprovalState::Approved, true) => {
            actions::outcome(&app, approval.action.as_slice(), "The request is approved.").await
        }
        (ApprovalState::Rejected, false) if approval.action.is_some() => {
            Outcome::new("good", "The request is rejected, and nothing was sent.")
        }
        (ApprovalState::Rejected, false) => Outcome::new("good", "The request is rejected."),
        (ApprovalState::Cancelled, _) => Outcome::new(
            "bad",
            "Nothing was sent: the draft has been edited, sent or deleted, or what it answers was called off.",
        ),
        (state, _) => Outcome::new("bad", format!("Nothing changed: the request was already {state}.")),
    };
    Ok(outcome.or_to(PATH))
}
