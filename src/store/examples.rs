//! What the personal models learn from, and the models themselves.
//!
//! A model is only ever fitted from the examples that are here. Each change to them drops the model at once, so an
//! example that is removed leaves no trace.

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::inbox::unpack;
use super::owners::same_owner;
use super::sql::{Row, json, params};
use super::{Store, Transaction};
use crate::domain::id::{AccountId, MessageId};
use crate::domain::place::Place;
use crate::domain::verdict::{Chances, Label, Stage, Verdict};
use crate::triage::personal::{Example, Inputs, Lesson, Personal};

/// How many of each lesson one person, or the team, keeps. It bounds the time of a fit and the size of a model.
const KEPT: [(&str, usize); 3] = [(CORRECTED, 500), (NOT_MARKETING, 200), (READ, 500)];
const CORRECTED: &str = "corrected";
const NOT_MARKETING: &str = "not_marketing";
const READ: &str = "read";
const MAX_MODEL_BYTES: u64 = 1 << 20;

/// People get this long to read and correct a mail before its marks count.
const BETWEEN_LOOKS: TimeDelta = TimeDelta::days(1);
const MAILS_IN_A_LOOK: usize = 100;
/// A look finds its mails among this many of all mailboxes' messages.
const STRETCH: u64 = 50_000;

/// Whose model the account `$1` uses. An account that is nobody's learns alone.
const LEARNER: &str = "coalesce((SELECT 'owner ' || c.owner FROM accounts c WHERE c.account = $1), $1)";

pub enum StoredModel {
    /// With none, nothing has been taught.
    Current(Option<Personal>),
    /// The examples have changed, and are at this revision.
    Outdated(u64),
}

/// A mail whose marks are due to be read.
pub struct Watched {
    pub id: MessageId,
    pub place: Place,
    pub label: Label,
}

impl Store {
    pub async fn personal_model(&self, account: &AccountId) -> Result<StoredModel> {
        let sql = format!("SELECT * FROM personal_models WHERE learner = {LEARNER}");
        let Some(row) = self.read(&sql, params![account]).await?.pop() else { return Ok(StoredModel::Current(None)) };
        let (revision, lz4) = (row.count("revision")?, row.get::<Vec<u8>>("lz4")?);
        let model = unpack(&lz4, MAX_MODEL_BYTES).and_then(Personal::from_bytes);
        // One that cannot be read is fitted again.
        let is_current = row.count("fitted")? == revision && (model.is_some() || lz4.is_empty());
        Ok(if is_current { StoredModel::Current(model) } else { StoredModel::Outdated(revision) })
    }

    /// It is stored only if the examples are still at `revision`.
    pub async fn keep_personal_model(
        &self,
        account: &AccountId,
        (model, revision): (Option<&Personal>, u64),
        now: DateTime<Utc>,
    ) -> Result<()> {
        let lz4 = model.map(|model| lz4_flex::compress_prepend_size(model.bytes())).unwrap_or_default();
        let mut tx = self.begin(now).await?;
        let sql =
            format!("UPDATE personal_models SET fitted = $2, lz4 = $3 WHERE learner = {LEARNER} AND revision = $2");
        tx.run(&sql, params![account, revision, lz4]).await?;
        tx.commit().await
    }

    /// Drops the examples that newer ones have displaced, and returns the mails of those that have yet to be read.
    pub async fn unread_examples(&self, account: &AccountId, now: DateTime<Utc>) -> Result<Vec<MessageId>> {
        let (ours, mut tx) = (same_owner("account", "$1"), self.begin(now).await?);
        tx.hold_corrections().await?;
        for (lesson, kept) in KEPT {
            let sql = format!(
                "DELETE FROM examples WHERE {ours} AND lesson = $2 AND seq NOT IN
                    (SELECT seq FROM examples WHERE {ours} AND lesson = $2 ORDER BY at DESC, seq DESC LIMIT $3)"
            );
            tx.run(&sql, params![account, lesson, kept]).await?;
        }
        let sql = format!("SELECT message FROM examples WHERE {ours} AND chances IS NULL");
        let unread = tx.run(&sql, params![account]).await?;
        tx.commit().await?;
        unread.iter().map(|row| row.parse("message")).collect()
    }

    /// Completes examples with what was read from their mails. One with nothing to learn from is dropped.
    pub async fn complete_examples(
        &self,
        read: Vec<(MessageId, Option<(Inputs, Chances)>)>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.hold_corrections().await?;
        for (message, found) in &read {
            match found {
                Some((inputs, chances)) => {
                    let sql = "UPDATE examples SET inputs = $2, chances = $3 WHERE message = $1";
                    tx.run(sql, params![message, inputs.to_bytes(), json(chances)?]).await?
                }
                None => tx.run("DELETE FROM examples WHERE message = $1", params![message]).await?,
            };
        }
        tx.commit().await
    }

    /// The complete examples of an account's person, or of the team, oldest first.
    pub async fn examples(&self, account: &AccountId) -> Result<Vec<Example>> {
        let sql = format!("SELECT * FROM examples WHERE {} ORDER BY at, seq", same_owner("account", "$1"));
        Ok(self.read(&sql, params![account]).await?.iter().filter_map(example).collect())
    }

    /// Once a day, the newest mails that came before the previous call, and that Postroom has left in the inbox.
    pub async fn take_watched_mails(&self, account: &AccountId, now: DateTime<Utc>) -> Result<Vec<Watched>> {
        let last = self.read("SELECT * FROM mark_readings WHERE account = $1", params![account]).await?.pop();
        let (after, until) = match last {
            // The clock may have been set back.
            Some(row) if (now - row.time("at")?).abs() < BETWEEN_LOOKS => return Ok(Vec::new()),
            Some(row) => (row.count("after_seq")?, row.count("until_seq")?),
            None => (0, 0),
        };
        let (newest, mut tx) = (self.counter("messages").await?, self.begin(now).await?);
        let sql = "INSERT INTO mark_readings VALUES ($1, $2, $3, $4)
            ON CONFLICT (account) DO UPDATE SET at = $2, after_seq = $3, until_seq = $4";
        tx.run(sql, params![account, now, until, newest]).await?;
        tx.commit().await?;

        let sql = "SELECT id, place, verdict FROM messages m
            WHERE seq > $2 AND seq <= $3 AND account = $1 AND place IS NOT NULL AND verdict IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM actions a WHERE a.message = m.id AND a.kind = 'archive' AND a.state = 'done')
            ORDER BY seq DESC LIMIT $4";
        let rows = self.read(sql, params![account, after.max(until.saturating_sub(STRETCH)), until, MAILS_IN_A_LOOK]);
        let watched = |row: &Row| {
            let verdict =
                row.json::<Verdict>("verdict").ok().filter(|it| ![Stage::Fact, Stage::Owner].contains(&it.stage))?;
            Some(Watched { id: row.parse("id").ok()?, place: row.json("place").ok()?, label: verdict.label })
        };
        Ok(rows.await?.iter().filter_map(watched).collect())
    }

    /// Notes what people's marks in the mailbox say. It never takes the place of a correction.
    pub async fn note_lessons(&self, lessons: &[(MessageId, Lesson)], now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin(now).await?;
        tx.hold_corrections().await?;
        for (message, lesson) in lessons {
            if tx.run("SELECT 1 FROM corrections WHERE message = $1", params![message]).await?.is_empty() {
                tx.add_example(message, *lesson).await?;
            }
        }
        tx.commit().await
    }
}

impl Transaction<'_> {
    pub(super) async fn add_example(&mut self, message: &MessageId, lesson: Lesson) -> Result<()> {
        let (lesson, label) = match lesson {
            Lesson::Is(label) => (CORRECTED, label),
            Lesson::NotMarketing => (NOT_MARKETING, Label::Other),
            Lesson::Probably(label) => (READ, label),
        };
        // An erased mail has no sender.
        let sql = "INSERT INTO examples
            SELECT seq, id, account, $2, $3, $4, $5, NULL FROM messages WHERE id = $1 AND from_address IS NOT NULL
            ON CONFLICT (seq) DO UPDATE SET lesson = $2, label = $3, at = $4 RETURNING account";
        for row in self.run(sql, params![message, lesson, label.to_string(), self.now, Vec::<u8>::new()]).await? {
            self.drop_model(&row.parse("account")?).await?;
        }
        Ok(())
    }

    pub(super) async fn remove_example(&mut self, message: &MessageId) -> Result<()> {
        for row in self.run("DELETE FROM examples WHERE message = $1 RETURNING account", params![message]).await? {
            self.drop_model(&row.parse("account")?).await?;
        }
        Ok(())
    }

    /// Call it before and after an account changes hands, since its examples go with it.
    pub(super) async fn drop_model_taught_by(&mut self, account: &AccountId) -> Result<()> {
        if !self.run("SELECT 1 FROM examples WHERE account = $1 LIMIT 1", params![account]).await?.is_empty() {
            self.drop_model(account).await?;
        }
        Ok(())
    }

    async fn drop_model(&mut self, account: &AccountId) -> Result<()> {
        let sql = format!(
            "INSERT INTO personal_models VALUES ({LEARNER}, 1, 0, $2)
            ON CONFLICT (learner) DO UPDATE SET revision = personal_models.revision + 1, lz4 = $2"
        );
        self.run(&sql, params![account, Vec::<u8>::new()]).await.map(drop)
    }
}

fn example(row: &Row) -> Option<Example> {
    let lesson = match row.get::<String>("lesson").ok()?.as_str() {
        CORRECTED => Lesson::Is(row.parse("label").ok()?),
        READ => Lesson::Probably(row.parse("label").ok()?),
        _ => Lesson::NotMarketing,
    };
    let inputs = Inputs::from_bytes(&row.get::<Vec<u8>>("inputs").ok()?)?;
    Some(Example { inputs, shipped: row.json("chances").ok()?, lesson })
}
