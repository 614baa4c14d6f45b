//! What needs the reader, oldest first.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::actions::{self, Described};
use super::page::{self, Result};
use super::waiting::{self, Request};
use super::{cases, unanswered};
use crate::domain::case::{Actor, CaseState};
use crate::http::App;
use crate::store::{CaseSearch, CaseView, Unanswered};

const SHOWN: usize = 40;

enum Item {
    Approval(Request),
    /// With whether the answer to one of its messages is overdue.
    Case(CaseView, bool),
    Message(Unanswered),
    Trouble(Box<Described>),
}

impl Item {
    fn since(&self) -> DateTime<Utc> {
        match self {
            Self::Approval(request) => request.approval.asked_at,
            Self::Case(case, _) => case.since,
            Self::Message(message) => message.since,
            Self::Trouble(trouble) => trouble.message.as_ref().map(|message| message.received_at).unwrap_or_default(),
        }
    }
}

pub async fn list(app: &App, now: DateTime<Utc>) -> Result<Markup> {
    let me = if let Actor::Person(id) = app.actor() { Some(id).filter(|_| app.principal.may_write) } else { None };
    let awake =
        |state, assignees| CaseSearch { states: vec![state], assignees, snoozed: Some(false), ..CaseSearch::default() };
    // The operator and a viewer have no cases of their own, and see every one that is open.
    let open = awake(CaseState::Open, me.iter().flat_map(|me| [me.clone(), String::new()]).collect());
    let mut cases = app.store.search_cases(&open, None, SHOWN).await?.0;
    if let Some(me) = &me {
        cases.extend(app.store.search_cases(&awake(CaseState::Acknowledged, vec![me.clone()]), None, SHOWN).await?.0);
    }

    let waiting = app.store.unanswered(None, 0, 4 * SHOWN).await?;
    let in_cases = app.store.cases_holding(waiting.iter().map(|message| message.seq).collect()).await?;
    let is_overdue = |case: &CaseView| waiting.iter().any(|it| it.due <= now && case.message_ids.contains(&it.id));
    let mut items: Vec<_> = cases.iter().map(|case| Item::Case(case.clone(), is_overdue(case))).collect();
    let stands_for_it = |case: &CaseView| {
        let is_anothers = me.is_some() && case.assignee.is_some() && case.assignee != me;
        is_anothers || case.snoozed_until.is_some() || cases.iter().any(|listed| listed.id == case.id)
    };
    let is_covered =
        |it: &Unanswered| in_cases.iter().any(|case| case.message_ids.contains(&it.id) && stands_for_it(case));
    items.extend(waiting.iter().filter(|message| !is_covered(message)).cloned().map(Item::Message));
    items.extend(Request::read(app, app.store.approvals(true, 0, SHOWN).await?).await?.into_iter().map(Item::Approval));
    items.extend(waiting::troubles(app, SHOWN).await?.into_iter().map(|trouble| Item::Trouble(Box::new(trouble))));
    items.sort_by_key(Item::since);
    let is_cut = items.len() >= SHOWN;
    items.truncate(SHOWN);

    let row = |item: &Item, anchor: &str| match item {
        Item::Approval(request) => request.row(app, anchor),
        Item::Case(case, is_overdue) => cases::row(app, case, *is_overdue, anchor),
        Item::Message(message) => unanswered::row(app, message, anchor),
        Item::Trouble(trouble) => actions::trouble_row(app, trouble, anchor),
    };
    Ok(html! {
        (page::rows("item", &items, "Nothing needs you just now.", row))
        @if is_cut { p.note { "These are the oldest " (SHOWN) ". The counts above lead to the whole lists." } }
    })
}
