//! What the operator can ask for: to undo, to dismiss, and to retry.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};

use super::sql::{Row, json, params};
use super::{Store, Transaction};
use crate::domain::action::{Action, ActionKind, ActionState, Intent, Skip};
use crate::domain::case::{Actor, Operation};
use crate::domain::id::{ActionId, MessageId};
use crate::domain::rule::Cause;
use crate::domain::verdict::Label;
use crate::evidence::entry::Fact;

/// What a command is about: one action, or a message with all its actions.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Id {
    pub message: Option<MessageId>,
    pub action: Option<ActionId>,
}

/// Who asks for an undo.
#[derive(Debug, Clone)]
pub enum Undoer {
    /// With `teach`, an undone archive is taken for a correction.
    Person { actor: Actor, teach: bool },
    /// By a tool. It teaches nothing, and hides no trouble from the operator.
    Tool(Actor),
    /// A command that clears up after itself, which does neither of those either.
    Program,
}

impl Store {
    /// Finds a message or an action by its id, or a message by its `seq`.
    pub async fn resolve(&self, text: &str) -> Result<Option<Id>> {
        let text = text.trim();
        let sql = &format!(
            "SELECT id AS message, CAST(NULL AS TEXT) AS action FROM messages WHERE (id = $1 OR seq = $2) AND {}
            UNION ALL SELECT message, id FROM actions WHERE id = $1 AND {}",
            self.visible("account"),
            self.visible_action()
        );
        let Some(row) = self.read(sql, params![text, text.parse::<i64>().ok()]).await?.pop() else { return Ok(None) };
        Ok(Some(Id { message: row.maybe_parse("message")?, action: row.maybe_parse("action")? }))
    }

    /// Calls off what is ready, and stores the reverse of what is done. For the operator it also dismisses a failed or
    /// unknown action that is named by its own id.
    ///
    /// Returns the actions that show how it went. None means that there is nothing to undo.
    pub async fn undo(&self, id: &Id, by: Undoer, now: DateTime<Utc>) -> Result<Vec<ActionId>> {
        let mut tx = self.begin(now).await?;
        let Undone { mut actions, unarchived } = tx.undo(id).await?;
        if let Undoer::Person { teach, .. } = by {
            if id.action.is_some() {
                actions.extend(tx.dismiss(id).await?);
            }
            if let Some(mail) = unarchived.filter(|_| teach) {
                tx.teach(&mail, Label::Other, Cause::Undo).await?;
            }
        }
        let actor = match by {
            Undoer::Person { actor, .. } | Undoer::Tool(actor) => Some(actor),
            Undoer::Program => None,
        };
        if let Some(actor) = actor.filter(|_| !tx.facts.is_empty()) {
            tx.note_request(Operation::Undo, id.message.as_ref(), &actions, &actor).await?;
        }
        tx.commit().await?;
        Ok(actions)
    }

    /// Makes a quarantined message done, so that it no longer waits for a person. Returns whether `id` named one.
    pub async fn dismiss_message(&self, id: &Id, actor: &Actor, now: DateTime<Utc>) -> Result<bool> {
        let Id { message: Some(message), action: None } = id else { return Ok(false) };
        let mut tx = self.begin(now).await?;
        let sql = "UPDATE messages SET state = 'done' WHERE id = $1 AND state = 'quarantined' RETURNING seq";
        let dismissed = !tx.run(sql, params![message]).await?.is_empty();
        if dismissed {
            tx.facts.push(Fact::Dismissed { message: message.clone() });
            tx.note_request(Operation::Undo, Some(message), &[], actor).await?;
        }
        tx.commit().await?;
        Ok(dismissed)
    }

    /// Puts a quarantined or dismissed message, and actions that failed or are backing off, at the front of their queues.
    ///
    /// Returns whether the message was requeued, and which actions were.
    pub async fn retry(&self, id: &Id, actor: &Actor, now: DateTime<Utc>) -> Result<(bool, Vec<ActionId>)> {
        let mut tx = self.begin(now).await?;
        let sql = "UPDATE messages SET state = 'queued', attempts = 0, strikes = 0, due_at = 0, error = NULL
            WHERE id = $1 AND error IS NOT NULL AND EXISTS (SELECT 1 FROM bodies b WHERE b.seq = messages.seq)
            RETURNING seq";
        let requeued = !tx.run(sql, params![id.message.as_ref()]).await?.is_empty();
        if requeued {
            tx.facts.push(Fact::Requeued { message: id.message.clone(), action: None });
        }
        let mut actions = Vec::new();
        for row in tx.actions_of(id).await? {
            if matches!(row.parse("state")?, ActionState::Ready | ActionState::Failed | ActionState::Unknown) {
                let action = row.parse("id")?;
                tx.requeue(&action).await?;
                actions.push(action);
            }
        }
        if !tx.facts.is_empty() {
            tx.note_request(Operation::Retry, id.message.as_ref(), &actions, actor).await?;
        }
        tx.commit().await?;
        Ok((requeued, actions))
    }
}

#[derive(Default)]
pub(super) struct Undone {
    pub actions: Vec<ActionId>,
    /// The mail, if its archive was reversed or called off just now.
    pub unarchived: Option<MessageId>,
}

impl Transaction<'_> {
    pub(super) async fn undo(&mut self, id: &Id) -> Result<Undone> {
        let mut undone = Undone::default();
        for row in self.actions_of(id).await? {
            let (action, kind): (ActionId, ActionKind) = (row.parse("id")?, row.parse("kind")?);
            let reversible = kind.is_reversible();
            let (state, before) = (row.parse("state")?, undone.actions.len());
            match state {
                ActionState::Done if reversible => undone.actions.push(self.reverse(action, &row).await?),
                ActionState::Undone => undone.actions.push(action),
                ActionState::Ready if id.action.is_some() || reversible => {
                    // A mailbox action that was tried may have taken effect, and only its next attempt can tell.
                    // For any other that is under way, this attempt will.
                    if (reversible && row.count("attempts")? > 0) || row.get::<Option<String>>("lease")?.is_some() {
                        self.requeue(&action).await?;
                        let sql = "UPDATE actions SET called_off = 1, note = NULL WHERE id = $1";
                        self.run(sql, params![&action]).await?;
                    } else {
                        self.skip(action.clone(), kind, row.maybe_parse("message")?, Skip::Cancelled).await?;
                    }
                    undone.actions.push(action);
                }
                _ => {}
            }
            if kind == ActionKind::Archive && state != ActionState::Undone && undone.actions.len() > before {
                undone.unarchived = row.maybe_parse("message")?;
            }
        }
        Ok(undone)
    }

    async fn dismiss(&mut self, id: &Id) -> Result<Option<ActionId>> {
        let Some(row) = self.actions_of(id).await?.pop() else { return Ok(None) };
        let skip = match row.parse::<ActionState>("state")? {
            ActionState::Failed => Skip::Cancelled,
            ActionState::Unknown => Skip::Dismissed,
            _ => return Ok(None),
        };
        let action: ActionId = row.parse("id")?;
        self.skip(action.clone(), row.parse("kind")?, row.maybe_parse("message")?, skip).await?;
        Ok(Some(action))
    }

    async fn actions_of(&mut self, id: &Id) -> Result<Vec<Row>> {
        let columns = "SELECT id, message, kind, destination, state, attempts, lease, read_back FROM actions";
        match &id.action {
            Some(action) => self.lock(&format!("{columns} WHERE id = $1"), params![action]).await,
            None => {
                self.lock(&format!("{columns} WHERE message = $1 ORDER BY seq"), params![id.message.as_ref()]).await
            }
        }
    }

    async fn reverse(&mut self, done: ActionId, row: &Row) -> Result<ActionId> {
        let message: MessageId = row.parse("message")?;
        let action = if row.parse::<ActionKind>("kind")? == ActionKind::Archive {
            let place = self.one("SELECT place FROM messages WHERE id = $1", params![&message]).await?.json("place")?;
            Action::Restore { archive: done.clone(), place }
        } else {
            let content = row.maybe_parse("read_back")?.context("the draft has no read-back")?;
            Action::Withdraw { draft: done.clone(), content }
        };
        let undo = Intent::undoing(&done, message, row.json("destination")?, action);
        let id = undo.id.clone();
        // An earlier undo may have failed, or found the mail elsewhere.
        self.requeue(&id).await?;
        self.plan(vec![undo], ActionState::Ready).await?;
        Ok(id)
    }

    async fn requeue(&mut self, action: &ActionId) -> Result<()> {
        let sql =
            "UPDATE actions SET state = 'ready', failures = 0, due_at = 0, not_before = 0, note = NULL, skip = NULL, revived = 0,
            outlasted = 0, updated_at = $2, called_off = CASE WHEN state = 'unknown' THEN 0 ELSE called_off END
            WHERE id = $1 AND lease IS NULL RETURNING message, destination";
        if let Some(row) = self.run(sql, params![action, self.now]).await?.pop() {
            // Whoever asks has reason to think that the destination works again.
            self.run("UPDATE outages SET new_due_at = 0 WHERE part = $1", params![row.get::<String>("destination")?])
                .await?;
            self.facts.push(Fact::Requeued { message: row.maybe_parse("message")?, action: Some(action.clone()) });
        }
        Ok(())
    }

    pub(super) async fn skip(
        &mut self,
        action: ActionId,
        kind: ActionKind,
        message: Option<MessageId>,
        skip: Skip,
    ) -> Result<()> {
        let state = ActionState::Skipped;
        let sql = "UPDATE actions SET state = $2, note = $3, updated_at = $4, skip = $5 WHERE id = $1";
        self.run(sql, params![&action, state.to_string(), skip.to_string(), self.now, json(&skip)?]).await?;
        let skip = Some(skip);
        self.facts.push(Fact::Settled {
            action,
            message,
            kind,
            state,
            failure: None,
            skip,
            read_back: None,
            undid: None,
        });
        Ok(())
    }
}
