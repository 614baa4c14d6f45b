//! Giving a mail another label: reversing what followed from the old one, and doing what follows from the new one.

use anyhow::Result;
use chrono::{DateTime, Utc};

use super::cases::escalations;
use super::clocks::Received;
use super::corrections::Correctable;
use super::sql::params;
use super::{BatchSettings, CorrectionView, Id, Store, Transaction};
use crate::domain::action::{ActionKind, ActionState, Destination, Intent, Mode, Skip};
use crate::domain::case::{Actor, ApprovalState, Operation};
use crate::domain::enquiry::ClockChange;
use crate::domain::id::{ActionId, MessageId};
use crate::domain::place::Place;
use crate::domain::rule::Cause;
use crate::domain::verdict::{Label, Verdict};
use crate::evidence::entry::Fact;
use crate::triage::plan::Plan;

/// A mail's corrected verdict, and what would have been planned had triage come to it.
pub struct Relabelled {
    pub verdict: Verdict,
    pub plan: Plan,
    /// A reply is to be drafted, which needs the calendar and so follows later.
    pub needs_reply: bool,
    pub settings: BatchSettings,
}

impl Store {
    /// Where a mail was last seen.
    pub async fn place(&self, message: &MessageId) -> Result<Option<Place>> {
        let sql = format!("SELECT place FROM messages WHERE id = $1 AND {}", self.visible("account"));
        self.read(&sql, params![message]).await?.first().map_or(Ok(None), |row| row.maybe_json("place"))
    }

    /// Returns the correction and the actions that carry it out. Nothing is done twice if it is repeated.
    ///
    /// None when the message is not a triaged mail with a sender.
    pub async fn correct(
        &self,
        message: &MessageId,
        Relabelled { verdict, plan, needs_reply, settings }: Relabelled,
        actor: &Actor,
        now: DateTime<Utc>,
    ) -> Result<Option<(CorrectionView, Vec<ActionId>)>> {
        let mut tx = self.begin(now).await?;
        // Triage takes this counter before any other, and so does whoever changes a case.
        tx.reserve("cases", 0).await?;
        let Some(mail) = tx.correctable(message).await? else { return Ok(None) };
        let (label, is_new) = (verdict.label, mail.verdict.label != verdict.label);
        let correction = tx.record_correction(&mail, label, Cause::Command, Some(&verdict)).await?;

        let (mut actions, mut intents) = (Vec::new(), Vec::new());
        if label != Label::Marketing {
            actions.extend(tx.undo_all(message, ActionKind::Archive).await?);
        } else {
            tx.stop_clock(message, actor).await?;
            if !tx.stands(message, ActionKind::Archive, settings.mode).await? {
                intents.extend(plan.mailbox);
            }
        }

        if label != Label::Meeting {
            actions.extend(tx.withdraw_reply(&mail, actor).await?);
        } else if needs_reply && is_new && !tx.stands(message, ActionKind::Draft, settings.mode).await? {
            let sql = "INSERT INTO deferred_replies VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
            tx.run(sql, params![mail.seq, message, &mail.account, now]).await?;
        }

        if label != Label::Complaint && mail.verdict.label == Label::Complaint {
            tx.call_off_escalations(message).await?;
            tx.close_false_alarm(mail.seq, actor).await?;
        }
        match plan.case.filter(|entry| entry.complaint) {
            Some(entry) if settings.mode == Mode::Act => {
                intents.extend(tx.file_corrected(&mail, is_new, entry, settings.raise_at).await?);
            }
            Some(entry) if is_new => intents.extend(escalations(message.as_str(), &entry.notification, entry.channels)),
            _ => {}
        }
        if mail.verdict.label == Label::Marketing && plan.enquiry.as_ref().is_some_and(|it| it.due.is_some()) {
            // A mail that was taken for marketing stopped waiting for its answer.
            tx.restart_clock(message, &[ClockChange::Dismissed, ClockChange::Filed]).await?;
        }
        let known = tx.run("SELECT 1 FROM enquiries WHERE seq = $1", params![mail.seq]).await?;
        if let Some(enquiry) = plan.enquiry.filter(|_| known.is_empty()) {
            let received = Received { seq: mail.seq, id: message, account: &mail.account, at: mail.received_at };
            tx.add_enquiries(vec![(received, enquiry)]).await?;
        }

        let (intents, before) = (tx.anew(message, intents).await?, tx.facts.len());
        tx.plan(intents, if settings.mode == Mode::Act { ActionState::Ready } else { ActionState::Shadow }).await?;
        actions.extend(tx.facts.iter().skip(before).filter_map(|fact| match fact {
            Fact::Planned { action, .. } => Some(action.clone()),
            _ => None,
        }));
        tx.note_request(Operation::Correct, Some(message), &actions, actor).await?;
        tx.commit().await?;
        Ok(Some((correction, actions)))
    }
}

impl Transaction<'_> {
    /// Gives new ids to the intents of a message that has had the same actions before, or they would count as done.
    /// Those for its mailbox go behind its last restore, since they need the mail in the inbox.
    pub(super) async fn anew(&mut self, message: &MessageId, intents: Vec<Intent>) -> Result<Vec<Intent>> {
        let earlier =
            self.run("SELECT id, kind FROM actions WHERE message = $1 ORDER BY seq", params![message]).await?;
        let (mut kinds, mut archive) = (Vec::<ActionKind>::new(), None::<ActionId>);
        for row in &earlier {
            kinds.push(row.parse("kind")?);
            if kinds.last() == Some(&ActionKind::Archive) {
                archive = Some(row.parse("id")?);
            }
        }
        let renew = |mut intent: Intent| {
            if let (Destination::Mailbox(_), Some(archive)) = (&intent.destination, &archive) {
                intent.thread = archive.to_string();
            }
            if kinds.contains(&intent.action.kind()) {
                intent.id = ActionId::derive(&[intent.id.as_str(), &kinds.len().to_string()]);
            }
            intent
        };
        Ok(intents.into_iter().map(renew).collect())
    }

    /// Whether an archive or a draft is done or on its way, and is not being reversed.
    async fn stands(&mut self, message: &MessageId, kind: ActionKind, mode: Mode) -> Result<bool> {
        let reverse = if kind == ActionKind::Archive { ActionKind::Restore } else { ActionKind::Withdraw };
        let planned = if mode == Mode::Act { ActionState::Ready } else { ActionState::Shadow };
        let sql = "SELECT 1 FROM actions a
            WHERE a.message = $1 AND a.kind = $2 AND a.state IN ('done', $4) AND a.called_off = 0
            AND NOT EXISTS (SELECT 1 FROM actions r
                WHERE r.message = $1 AND r.kind = $3 AND r.state = 'ready' AND r.seq > a.seq)";
        let params = params![message, kind.to_string(), reverse.to_string(), planned.to_string()];
        Ok(!self.run(sql, params).await?.is_empty())
    }

    async fn undo_all(&mut self, message: &MessageId, kind: ActionKind) -> Result<Vec<ActionId>> {
        let sql = "SELECT id FROM actions WHERE message = $1 AND kind = $2 AND state IN ('ready', 'done') ORDER BY seq";
        let mut actions = Vec::new();
        for row in self.run(sql, params![message, kind.to_string()]).await? {
            actions.extend(self.undo(&Id { message: None, action: Some(row.parse("id")?) }).await?.actions);
        }
        Ok(actions)
    }

    async fn withdraw_reply(&mut self, mail: &Correctable, actor: &Actor) -> Result<Vec<ActionId>> {
        self.run("DELETE FROM deferred_replies WHERE seq = $1", params![mail.seq]).await?;
        if mail.verdict.label != Label::Meeting {
            return Ok(Vec::new());
        }
        let sql = "SELECT id FROM approvals WHERE message = $1 AND state = 'pending'";
        for row in self.run(sql, params![&mail.id]).await? {
            self.decide(&row.parse("id")?, ApprovalState::Cancelled, None, actor).await?;
        }
        self.undo_all(&mail.id, ActionKind::Draft).await
    }

    async fn call_off_escalations(&mut self, message: &MessageId) -> Result<()> {
        let sql =
            "SELECT id FROM actions WHERE message = $1 AND kind = 'escalate' AND state = 'ready' AND lease IS NULL";
        for row in self.lock(sql, params![message]).await? {
            self.skip(row.parse("id")?, ActionKind::Escalate, Some(message.clone()), Skip::Cancelled).await?;
        }
        Ok(())
    }
}
