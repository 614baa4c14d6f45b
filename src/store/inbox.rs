//! The FIFO: claiming an account's oldest messages, and recording what triage made of them.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};

use super::cases::escalations;
use super::clocks::Received;
use super::sql::{json, params};
use super::{LEASE, Lease, LeaseLost, Store, Transaction, persist};
use crate::domain::action::{ActionState, Mode};
use crate::domain::enquiry::Window;
use crate::domain::id::{AccountId, ActionId, MessageId};
use crate::domain::message::{Details, Format, Unreadable};
use crate::domain::place::Place;
use crate::domain::pull::RemarkKind;
use crate::domain::verdict::Verdict;
use crate::evidence::entry::Fact;
use crate::evidence::receipt::Receipt;
use crate::triage::plan::Plan;

const BATCH_MESSAGES: usize = 256;
const BATCH_BYTES: u64 = 2 << 20;
/// A suspect that has ended the process this often in a row, all by itself, is not tried again.
const MAX_STRIKES: u64 = 6;
/// Nor is one whose claim has been left unfinished this often, for whatever reason: it holds up its account.
const MAX_UNFINISHED: u64 = 50;

/// A person can answer a mail that has been in the queue for this long.
const LATE_AFTER: chrono::TimeDelta = chrono::TimeDelta::minutes(2);

/// A claimed message.
#[derive(Debug, Clone)]
pub struct Queued {
    pub seq: u64,
    pub id: MessageId,
    pub account: AccountId,
    pub source: String,
    pub format: Format,
    pub raw: Arc<[u8]>,
    /// What is stored of it cannot be read, so `raw` is empty.
    pub damaged: bool,
    /// The whole message's size, when `raw` is only its start.
    pub oversize: Option<u64>,
    pub place: Option<Place>,
    pub flagged: bool,
    /// It has waited, in its mailbox or in the queue, so a person may have answered it already.
    pub late: bool,
    pub window: Window,
    /// Earlier claims that were never finished.
    pub unfinished: u64,
    /// Handling it crashes the process, so it must not be read.
    pub crashes: bool,
}

impl Lease<Queued> {
    /// The batch's last seq, if the batch is so large that more messages probably wait. None for a suspect, which has
    /// to be handled alone.
    pub fn end_if_large(&self) -> Option<u64> {
        let bytes: usize = self.items.iter().map(|queued| queued.raw.len()).sum();
        let is_large = self.items.len() == BATCH_MESSAGES || bytes as u64 > BATCH_BYTES / 2;
        self.items.last().filter(|last| is_large && last.unfinished == 0).map(|last| last.seq)
    }
}

/// How a claimed message ended.
#[derive(Debug, Clone)]
pub struct Conclusion {
    /// The correspondent's address.
    pub sender: Option<String>,
    /// A mail's From address, in lower case.
    pub from: Option<String>,
    pub subject: Option<String>,
    pub details: Option<Details>,
    pub outcome: Result<Triaged, Unreadable>,
}

#[derive(Debug, Clone)]
pub struct Triaged {
    pub verdict: Verdict,
    pub plan: Plan,
    pub receipts: Vec<Receipt>,
}

/// What holds for a whole batch.
#[derive(Debug, Clone, Copy)]
pub struct BatchSettings {
    pub mode: Mode,
    /// When a case that opens now is raised, unless somebody takes it.
    pub raise_at: DateTime<Utc>,
}

impl Store {
    /// The accounts that have queued messages. It steps through the index, so a backlog costs nothing.
    pub async fn waiting_accounts(&self) -> Result<Vec<AccountId>> {
        let sql = "WITH RECURSIVE waiting (account) AS (
                SELECT min(account) FROM messages WHERE state = 'queued'
                UNION ALL
                SELECT (SELECT min(m.account) FROM messages m WHERE m.state = 'queued' AND m.account > waiting.account)
                FROM waiting WHERE account IS NOT NULL)
            SELECT account FROM waiting WHERE account IS NOT NULL";
        self.read(sql, params![]).await?.iter().map(|row| row.parse("account")).collect()
    }

    /// The stored size of an account's oldest queued message. One that is large makes a batch by itself.
    pub async fn size_of_next(&self, account: &AccountId) -> Result<u64> {
        let sql = "SELECT m.size FROM messages m JOIN bodies b ON b.seq = m.seq WHERE b.partial = 0
            AND m.seq = (SELECT min(seq) FROM messages WHERE state = 'queued' AND account = $1)";
        self.read(sql, params![account]).await?.first().map_or(Ok(0), |row| row.count("size"))
    }

    /// Claims an account's oldest messages, unless the oldest is already claimed.
    ///
    /// A message whose last claim was never finished comes alone: if it is what ended the process, its
    /// batch-mates must not share its fate.
    pub async fn claim_messages(&self, account: &AccountId, now: DateTime<Utc>) -> Result<Option<Lease<Queued>>> {
        self.claim_messages_after(account, 0, now).await
    }

    /// Claims the messages after seq `end`, at which the caller's own claim ends. The caller finishes that one first.
    /// A message that has to come alone is left for `claim_messages`.
    pub async fn claim_messages_after(
        &self,
        account: &AccountId,
        end: u64,
        now: DateTime<Utc>,
    ) -> Result<Option<Lease<Queued>>> {
        let mut tx = self.begin(now).await?;
        if self.postgres {
            // Only the oldest is tried: to skip past it would break the order.
            let sql = "SELECT seq FROM messages WHERE state = 'queued' AND due_at <= $2
                AND seq = (SELECT min(seq) FROM messages WHERE state = 'queued' AND account = $1 AND seq > $3)
                FOR UPDATE SKIP LOCKED";
            if tx.run(sql, params![account, now, end]).await?.is_empty() {
                return Ok(None);
            }
        }
        // An older message that `retry` has put back goes first.
        let sql =
            "SELECT 1 FROM messages WHERE state = 'queued' AND account = $1 AND seq <= $2 AND lease IS NULL LIMIT 1";
        if end > 0 && !tx.run(sql, params![account, end]).await?.is_empty() {
            return Ok(None);
        }
        let sql = "SELECT seq, size, attempts, due_at FROM messages
            WHERE state = 'queued' AND account = $1 AND seq > $3 ORDER BY seq LIMIT $2";
        let (mut seqs, mut bytes) = (Vec::new(), 0);
        for row in tx.run(sql, params![account, BATCH_MESSAGES, end]).await? {
            let suspect = row.count("attempts")? > 0;
            bytes += row.count("size")?;
            let is_first = end == 0 && seqs.is_empty();
            if row.time("due_at")? > now || (!is_first && (suspect || bytes > BATCH_BYTES)) {
                break;
            }
            seqs.push(row.count("seq")?);
            if suspect {
                break;
            }
        }
        let (Some(&first), Some(&last)) = (seqs.first(), seqs.last()) else { return Ok(None) };

        let token = tx.lease_token().await?;
        let sql = "UPDATE messages SET lease = $4, due_at = $5, attempts = attempts + 1,
                strikes = strikes + CASE WHEN attempts > 0 THEN 1 ELSE 0 END
            WHERE state = 'queued' AND account = $1 AND seq BETWEEN $2 AND $3";
        tx.run(sql, params![account, first, last, token.as_str(), now + LEASE]).await?;
        tx.commit().await?;

        // Merely loading a message may be what exhausts the memory.
        let sql = "SELECT m.seq, m.id, m.source, m.size, m.place, m.flagged, m.late, m.watched_at, m.received_at,
                m.attempts, b.format, b.partial,
                CASE WHEN m.strikes <= $5 AND m.attempts <= $6 THEN b.lz4 END AS lz4
            FROM messages m JOIN bodies b ON b.seq = m.seq
            WHERE m.state = 'queued' AND m.account = $1 AND m.seq BETWEEN $2 AND $3 AND m.lease = $4 ORDER BY m.seq";
        let rows = self.read(sql, params![account, first, last, token.as_str(), MAX_STRIKES, MAX_UNFINISHED]).await?;
        let items = rows.into_iter().map(|row| {
            let (lz4, size) = (row.get::<Option<Vec<u8>>>("lz4")?, row.count("size")?);
            let (format, place) = (row.parse("format"), row.maybe_json("place"));
            let raw = lz4.as_ref().and_then(|lz4| unpack(lz4, size)).filter(|_| format.is_ok() && place.is_ok());
            Ok(Queued {
                crashes: lz4.is_none(),
                damaged: raw.is_none(),
                seq: row.count("seq")?,
                id: row.parse("id")?,
                account: account.clone(),
                source: row.get("source")?,
                format: format.unwrap_or(Format::Mime),
                raw: raw.map(Into::into).unwrap_or_default(),
                oversize: row.flag("partial")?.then_some(size),
                place: place.unwrap_or_default(),
                flagged: row.flag("flagged")?,
                late: row.flag("late")? || row.count("attempts")? > 1 || row.time("received_at")? + LATE_AFTER < now,
                window: Window { watched_at: row.maybe_time("watched_at")?, received_at: row.time("received_at")? },
                unfinished: row.count("attempts")? - 1,
            })
        });
        Ok(Some(Lease { token, items: items.collect::<Result<_>>()? }))
    }

    /// The process has outlived its try of this suspect.
    pub async fn withdraw_strikes(&self, suspect: &Queued, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.run("UPDATE messages SET strikes = 0 WHERE seq = $1", params![suspect.seq]).await?;
        tx.commit().await
    }

    /// Those of `ids` that name an action of this store.
    pub async fn known_actions(&self, ids: &[&ActionId]) -> Result<HashSet<ActionId>> {
        let rows = ids.iter().map(|&id| params![id]).collect();
        let known = self.read_rows("SELECT id FROM actions WHERE id IN (VALUES {rows})", rows).await?;
        known.iter().map(|row| row.parse("id")).collect()
    }

    /// Records one conclusion for each claimed message, with its case and its actions.
    pub async fn finish_messages(
        &self,
        lease: Lease<Queued>,
        conclusions: Vec<Conclusion>,
        setting: BatchSettings,
        now: DateTime<Utc>,
    ) -> Result<()> {
        persist(|| async {
            let mut tx = self.begin(now).await?;
            tx.conclude(&lease, &conclusions).await?;
            tx.plan_for(&lease.items, conclusions.clone(), setting).await?;
            tx.suspend_if_replayed(&lease.items, setting.mode).await?;
            tx.commit().await
        })
        .await
    }
}

/// A damaged copy may claim any length, so that is checked before room is made for it.
pub(super) fn unpack(lz4: &[u8], size: u64) -> Option<Vec<u8>> {
    let (length, block) = lz4_flex::block::uncompressed_size(lz4).ok().filter(|(length, _)| *length as u64 <= size)?;
    lz4_flex::decompress(block, length).ok()
}

impl Transaction<'_> {
    async fn conclude(&mut self, lease: &Lease<Queued>, conclusions: &[Conclusion]) -> Result<()> {
        let mut rows = Vec::new();
        for (queued, Conclusion { sender, from, subject, details, outcome }) in lease.items.iter().zip(conclusions) {
            let (state, verdict, error) = match outcome {
                Ok(triaged) => ("done", Some(json(&triaged.verdict)?), None),
                Err(unreadable) => ("quarantined", None, Some(unreadable.text.as_str())),
            };
            let (sender, subject, details) =
                (sender.as_deref(), subject.as_deref(), details.as_ref().map(json).transpose()?);
            rows.push(params![
                queued.seq,
                lease.token.as_str(),
                state,
                sender,
                subject,
                details,
                verdict,
                error,
                from.as_deref()
            ]);
        }
        let sql = "UPDATE messages SET lease = NULL, state = v.column3, sender = v.column4, subject = v.column5,
                details = v.column6, verdict = v.column7, error = v.column8, from_address = v.column9, advice = NULL
            FROM (VALUES {rows}) AS v WHERE messages.seq = v.column1 AND messages.lease = v.column2 RETURNING seq";
        if self.run_rows(sql, rows).await?.len() != lease.items.len() {
            bail!(LeaseLost);
        }
        Ok(())
    }

    async fn plan_for(
        &mut self,
        claimed: &[Queued],
        conclusions: Vec<Conclusion>,
        setting: BatchSettings,
    ) -> Result<()> {
        let acting = setting.mode == Mode::Act;
        let plans = conclusions.iter().flat_map(|conclusion| &conclusion.outcome).map(|triaged| &triaged.plan);
        let runs = plans.flat_map(|plan| plan.run.as_deref().into_iter().chain(&plan.routed)).cloned();
        self.start_runs(runs.collect()).await?;
        let woken = std::mem::take(&mut self.facts);
        let pseudonyms =
            self.pseudonyms(conclusions.iter().filter_map(|conclusion| conclusion.sender.as_deref()).collect()).await?;
        let entries: Vec<_> = conclusions.iter().filter_map(|c| c.outcome.as_ref().ok()?.plan.case.as_ref()).collect();
        let Some(first) = claimed.first() else { return Ok(()) };
        let mut cases = self.joinable_cases(&first.account, &entries).await?;

        let mut remarks = Vec::new();
        let (mut planned, mut proposals, mut replaced) = (Vec::new(), Vec::new(), Vec::new());
        let (mut enquiries, mut answers) = (Vec::new(), Vec::new());
        for (queued @ Queued { seq, id: message, account, .. }, conclusion) in claimed.iter().zip(conclusions) {
            let Triaged { verdict, plan, receipts } = match conclusion.outcome {
                Ok(triaged) => triaged,
                Err(Unreadable { defect, .. }) => {
                    self.facts.push(Fact::Quarantined { message: message.clone(), defect });
                    continue;
                }
            };
            self.facts.push(Fact::Triaged {
                message: message.clone(),
                seq: *seq,
                label: verdict.label,
                confidence: (verdict.confidence * 100.0).round() as u8,
                signals: verdict.reasons.iter().map(|reason| reason.signal).collect(),
                correspondent: conclusion.sender.and_then(|sender| pseudonyms.get(&sender.to_lowercase()).cloned()),
                order_ids: verdict.order_ids.iter().map(|order| self.store.keys.hash("order", order)).collect(),
                answer: verdict.meeting.map(|meeting| meeting.answer),
                receipts,
            });
            let escalations = match plan.case {
                Some(entry) if acting => {
                    self.file_in_case((account, message), entry, &mut cases, setting.raise_at).await?
                }
                // A case asks a person to act, which shadow mode must not.
                Some(entry) if entry.complaint => {
                    Some(escalations(message.as_str(), &entry.notification, entry.channels))
                }
                _ => None,
            };
            let enquiry = plan.enquiry.filter(|enquiry| enquiry.due.is_some() || acting && escalations.is_some());
            let received = Received { seq: queued.seq, id: message, account, at: queued.window.received_at };
            enquiries.extend(enquiry.map(|enquiry| (received, enquiry)));
            answers.extend(plan.answers.map(|whom| (*seq, whom)));
            let remark = plan.remark.filter(|remark| remark.kind != RemarkKind::Complaint || escalations.is_some());
            remarks.extend(remark.map(|remark| (message.clone(), remark)));
            planned.extend(plan.mailbox.into_iter().chain(escalations.unwrap_or(plan.passed_on)));
            proposals.extend(plan.proposal);
            replaced.extend(plan.replaces);
        }
        self.facts.extend(woken);
        self.add_enquiries(enquiries).await?;
        for (seq, whom) in &answers {
            self.note_chat_answer(&first.account, *seq, whom).await?;
        }
        if !acting {
            planned.extend(proposals.into_iter().map(|proposal| proposal.reply));
            return self.plan(planned, ActionState::Shadow).await;
        }
        self.plan(planned, ActionState::Ready).await?;
        self.follow_talk(remarks).await?;
        for proposal in proposals {
            self.propose(proposal).await?;
        }
        for message in &replaced {
            self.retire_reply(message).await?;
        }
        Ok(())
    }
}
