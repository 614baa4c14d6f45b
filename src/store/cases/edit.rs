//! What people do with a case: take it, hand it on, let it rest, note something, resolve it and open it again.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::{CaseView, case_view, latest};
use crate::domain::action::{Action, ActionState, Destination, Intent};
use crate::domain::case::{Actor, CaseChange, CaseState};
use crate::domain::enquiry::ClockChange;
use crate::domain::id::{CaseId, NotificationId};
use crate::domain::notification::{Notification, NotificationKind, Priority};
use crate::evidence::entry::Fact;
use crate::store::sql::{Row, params};
use crate::store::{Store, Transaction};

#[derive(Debug, Clone)]
pub enum CaseEdit {
    /// A person of the team who takes a case becomes its assignee.
    Take,
    /// With `seen`, only if the case still holds that many messages.
    Resolve {
        seen: Option<u64>,
    },
    /// To a person, who is told on these channels, or to nobody.
    Assign(Option<String>, Vec<Destination>),
    Snooze {
        until: DateTime<Utc>,
    },
    /// It also ends a snooze.
    Reopen {
        raise_at: DateTime<Utc>,
    },
    /// A note is stored once for each `key`.
    Note {
        text: String,
        key: String,
    },
}

impl Store {
    /// Returns whether that changed the case, and the case as it is now. None when there is no such case.
    pub async fn edit_case(
        &self,
        case: &CaseId,
        edit: CaseEdit,
        actor: &Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<(bool, CaseView)>> {
        let mut tx = self.begin(now).await?;
        let Some((changed, _)) = tx.edit_case(case, edit, actor).await? else { return Ok(None) };
        tx.commit().await?;
        Ok(self.case(case.as_str()).await?.map(|case| (changed, case)))
    }

    pub async fn settle_case(
        &self,
        case: &CaseId,
        to: CaseState,
        actor: Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<(bool, CaseView)>> {
        match settling(to) {
            Some(edit) => self.edit_case(case, edit, &actor, now).await,
            None => Ok(self.case(case.as_str()).await?.map(|case| (false, case))),
        }
    }
}

fn settling(to: CaseState) -> Option<CaseEdit> {
    match to {
        CaseState::Open => None,
        CaseState::Acknowledged => Some(CaseEdit::Take),
        CaseState::Resolved => Some(CaseEdit::Resolve { seen: None }),
    }
}

impl Transaction<'_> {
    /// Acknowledges or resolves a case, and otherwise answers as `Store::edit_case`.
    pub(in crate::store) async fn settle_case(
        &mut self,
        case: &CaseId,
        to: CaseState,
        actor: &Actor,
    ) -> Result<Option<(bool, CaseView)>> {
        let Some(edit) = settling(to) else { return Ok(None) };
        self.edit_case(case, edit, actor).await
    }

    async fn edit_case(&mut self, id: &CaseId, edit: CaseEdit, actor: &Actor) -> Result<Option<(bool, CaseView)>> {
        // Whoever changes cases or enquiries holds this counter, so two writers cannot each wait for the other's rows.
        self.reserve("cases", 0).await?;
        let sql = format!("SELECT * FROM cases WHERE id = $1 AND {}", self.store.visible("origin"));
        let Some(row) = self.lock(&sql, params![id]).await?.pop() else { return Ok(None) };
        let (mut case, mut raise_at) = (case_view(&row)?, row.time("raise_at")?);
        let person = if let Actor::Person(id) = actor { Some(id.clone()) } else { None };
        let is_live = case.state != CaseState::Resolved;
        let change = match edit {
            CaseEdit::Take
                if case.state == CaseState::Open || is_live && case.assignee.is_none() && person.is_some() =>
            {
                (case.state, case.assignee) = (CaseState::Acknowledged, person.or(case.assignee));
                CaseChange::Acknowledged
            }
            CaseEdit::Resolve { seen } if is_live && seen.is_none_or(|seen| seen == case.messages) => {
                (case.state, case.snoozed_until) = (CaseState::Resolved, None);
                let which = "seq IN (SELECT k.seq FROM case_messages k WHERE k.case_id = $3)";
                self.stop_enquiries(which, params![id], (ClockChange::Dismissed, self.now), actor).await?;
                CaseChange::Resolved
            }
            CaseEdit::Assign(assignee, channels) if assignee != case.assignee => {
                if is_live && assignee != person {
                    self.tell_assignee(&row, channels).await?;
                }
                case.assignee = assignee;
                CaseChange::Assigned
            }
            CaseEdit::Snooze { until } if is_live && case.snoozed_until != Some(until) => {
                (case.snoozed_until, raise_at) = (Some(until), until);
                CaseChange::Snoozed
            }
            CaseEdit::Reopen { raise_at: due } if case.state != CaseState::Open || case.snoozed_until.is_some() => {
                (case.state, case.snoozed_until, raise_at) = (CaseState::Open, None, due);
                self.run("UPDATE cases SET reopened_at = $2 WHERE id = $1", params![id, self.now]).await?;
                CaseChange::Reopened
            }
            CaseEdit::Note { text, key } => {
                let sql = "INSERT INTO case_notes VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING id";
                let note = self.store.keys.hash("note", format!("{id} {key} {text}"));
                if self.run(sql, params![&note, id, self.now, person, text]).await?.is_empty() {
                    return Ok(Some((false, case)));
                }
                CaseChange::Noted
            }
            _ => return Ok(Some((false, case))),
        };
        let sql = "UPDATE cases SET state = $2, assignee = $3, snoozed_until = $4, raise_at = $5, updated_at = $6
            WHERE id = $1";
        let (state, assignee) = (case.state.to_string(), case.assignee.clone());
        self.run(sql, params![id, state, assignee, case.snoozed_until, raise_at, self.now]).await?;
        self.note_change(&case, change, actor).await?;
        if matches!(change, CaseChange::Acknowledged | CaseChange::Resolved) {
            // The same mail has a case in each audience that it reached, and somebody is now dealing with it.
            let sql = "UPDATE cases SET state = 'acknowledged', updated_at = $2 WHERE content = $1 AND state = 'open'
                RETURNING *";
            for twin in self.run(sql, params![row.get::<Option<String>>("content")?, self.now]).await? {
                self.note_change(&case_view(&twin)?, CaseChange::Acknowledged, actor).await?;
            }
        }
        Ok(Some((true, case)))
    }

    pub(super) async fn note_change(&mut self, case: &CaseView, change: CaseChange, actor: &Actor) -> Result<()> {
        let (by, person) = self.witness(actor).await?;
        if let Some(message) = case.message.clone() {
            self.facts.push(Fact::CaseChanged { case: case.id.clone(), message, change, by: Some(by), person });
        }
        Ok(())
    }

    async fn tell_assignee(&mut self, case: &Row, channels: Vec<Destination>) -> Result<()> {
        let (about, number) = (latest(case)?, case.count("seq")?);
        let cause = format!("{} assigned {}", about.id, self.now.timestamp_millis());
        let notification = Notification {
            id: NotificationId::derive(&[&cause]),
            kind: NotificationKind::Message,
            priority: Priority::Normal,
            subject: format!("Case {number} is yours: {}", about.subject),
            case_number: Some(number),
            ..about
        };
        let (message, action) = (notification.message.clone(), Action::Notify { notification });
        let tell = |to| Intent::new(&cause, message.as_ref(), to, &cause, action.clone());
        self.plan(channels.into_iter().map(tell).collect(), ActionState::Ready).await
    }
}
