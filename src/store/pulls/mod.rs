//! The state of pull requests. It changes in the commit that stores the messages which tell of the change.

mod talk;

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};

use super::sql::{Row, json, params};
use super::{Arrival, Batch, Store, Transaction};
use crate::domain::id::{AccountId, KeyedHash, MessageId};
use crate::domain::message::{EventType, Format};
use crate::domain::pull::{self, Checks, Notice, Pull, Report};

/// GitHub delivers an event again for up to a week. Until then a closed pull request must not look unknown.
const KEEP_CLOSED: TimeDelta = TimeDelta::days(8);
/// A webhook can miss a closing, and people lose the right to push.
const KEEP_SILENT: TimeDelta = TimeDelta::days(180);
const REMINDED_AT_ONCE: usize = 100;

/// The account and the name of the source that last told of a pull request.
type Origin = (AccountId, String);

/// The pull requests that one commit changes, each with its source, and the notices that follow.
#[derive(Default)]
struct Changed {
    pulls: BTreeMap<String, (Origin, Pull)>,
    notices: Vec<(Origin, Notice)>,
}

impl Changed {
    fn load(&mut self, rows: Vec<Row>) -> Result<()> {
        for row in rows {
            self.pulls.insert(row.get("thread")?, ((row.parse("account")?, row.get("source")?), row.json("state")?));
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Applies each source's reports in order. The caller holds the counter of messages, which keeps other writers out.
    pub(super) async fn note_pulls(&mut self, reports: Vec<(Origin, Report)>) -> Result<()> {
        let (mut threads, mut checked, mut heads) = (Vec::new(), Vec::new(), Vec::new());
        for (_, report) in &reports {
            match report {
                Report::Check(commit, _) => checked.push(params![commit.as_str()]),
                Report::Pull(report) => {
                    let pull::Snapshot { repository, head, .. } = &report.snapshot;
                    threads.push(params![report.thread.as_str()]);
                    heads.extend(head.iter().map(|hash| params![pull::commit(repository, hash)]));
                }
            }
        }
        let mut changed = Changed::default();
        changed.load(self.run_rows("SELECT * FROM pulls WHERE thread IN (VALUES {rows})", threads).await?)?;
        changed.load(self.run_rows("SELECT * FROM pulls WHERE head IN (VALUES {rows})", checked.clone()).await?)?;
        heads.extend(changed.pulls.values().filter_map(|(_, pull)| Some(params![pull.commit()?])).chain(checked));
        let rows = self.run_rows("SELECT * FROM commits WHERE name IN (VALUES {rows})", heads).await?;
        let commits = rows.iter().map(|row| Ok((row.get("name")?, row.json("checks")?)));
        let mut commits = commits.collect::<Result<HashMap<String, Checks>>>()?;

        let (mut checked, mut pushers) = (HashSet::new(), HashSet::new());
        let mut reports = reports.into_iter().peekable();
        while let Some((source, report)) = reports.next() {
            let concerned: Vec<_> = match report {
                Report::Pull(report) => {
                    let pull::Snapshot { repository, author, by_staff, .. } = &report.snapshot;
                    pushers.extend(author.iter().filter(|_| *by_staff).map(|it| self.store.pusher(repository, it)));
                    let entry = changed.pulls.entry(report.thread.clone()).or_insert((source.clone(), Pull::default()));
                    entry.0 = source;
                    entry.1.apply(*report);
                    vec![entry]
                }
                Report::Check(commit, check) => {
                    commits.entry(commit.clone()).or_default().add(check);
                    // A poll brings all of a commit's results together, and a later one may have mended an earlier.
                    if matches!(reports.peek(), Some((_, Report::Check(next, _))) if *next == commit) {
                        continue;
                    }
                    checked.insert(commit.clone());
                    changed.pulls.values_mut().filter(|(_, pull)| pull.commit().as_ref() == Some(&commit)).collect()
                }
            };
            for (source, pull) in concerned {
                let notice = pull.check(pull.commit().and_then(|commit| commits.get(&commit)));
                changed.notices.extend(notice.map(|notice| (source.clone(), notice)));
            }
        }

        let rows = checked.iter().map(|name| Ok(params![name.as_str(), json(&commits.get(name))?, self.now]));
        let sql = "INSERT INTO commits VALUES {rows}
            ON CONFLICT (name) DO UPDATE SET checks = excluded.checks, updated_at = excluded.updated_at";
        self.write_rows(sql, rows.collect::<Result<_>>()?).await?;
        let sql =
            "INSERT INTO pushers VALUES {rows} ON CONFLICT (pusher) DO UPDATE SET updated_at = excluded.updated_at";
        self.write_rows(sql, pushers.iter().map(|pusher| params![pusher, self.now]).collect()).await?;
        self.save_pulls(changed).await
    }

    async fn save_pulls(&mut self, Changed { pulls, notices }: Changed) -> Result<()> {
        let row = |(thread, ((account, source), pull)): (String, (Origin, Pull))| {
            let clock = pull.clocks().map(|(_, start)| start).min();
            Ok(params![thread, &account, source, json(&pull)?, pull.commit(), pull.snapshot.closed_at, clock, self.now])
        };
        let rows = pulls.into_iter().map(row).collect::<Result<_>>()?;
        let sql = "INSERT INTO pulls (thread, account, source, state, head, closed_at, clock, updated_at) VALUES {rows}
            ON CONFLICT (thread) DO UPDATE SET account = excluded.account, source = excluded.source,
            state = excluded.state, head = excluded.head, closed_at = excluded.closed_at, clock = excluded.clock,
            updated_at = excluded.updated_at";
        self.write_rows(sql, rows).await?;
        if !notices.is_empty() {
            let batch = |((account, source), Notice { identity, raw }): (Origin, Notice)| {
                let id = MessageId::derive(&[account.as_str(), self.store.keys.hash("notice", identity).as_str()]);
                Batch::of(&account, &source, vec![Arrival::new(id, EventType::GithubPrUpdate, Format::Github, raw)])
            };
            let batches = notices.into_iter().map(batch).collect();
            Box::pin(self.take_in(batches)).await?;
        }
        Ok(())
    }
}

impl Store {
    fn pusher(&self, repository: &str, login: &str) -> KeyedHash {
        self.keys.hash("pusher", format!("{repository} {login}").to_lowercase())
    }

    /// For each repository and login, whether that person is known to be able to push there.
    pub async fn can_push(&self, people: &[(&str, &str)]) -> Result<Vec<bool>> {
        let hashes: Vec<_> = people.iter().map(|(repository, login)| self.pusher(repository, login)).collect();
        let sql = "SELECT pusher FROM pushers WHERE pusher IN (VALUES {rows})";
        let rows = self.read_rows(sql, hashes.iter().map(|hash| params![hash]).collect()).await?;
        let known = rows.iter().map(|row| row.get("pusher")).collect::<Result<HashSet<String>>>()?;
        Ok(hashes.iter().map(|hash| known.contains(hash.as_str())).collect())
    }

    /// Whether a source that polls has tried to lately. After a stop, the reviews of the meantime are still unread.
    pub async fn has_polled(&self, source: &str, now: DateTime<Utc>) -> Result<bool> {
        let sql = "SELECT source FROM health WHERE source = $1 AND (fresh_until > $2 OR error IS NOT NULL)";
        Ok(!self.read(sql, params![source, now]).await?.is_empty())
    }

    /// Stores a message for some of the source's waits whose start `is_stale`. Returns whether there were any.
    pub async fn remind_of_reviews(
        &self,
        source: &str,
        is_stale: impl Fn(DateTime<Utc>) -> bool,
        now: DateTime<Utc>,
    ) -> Result<bool> {
        const LONGEST: &str = "SELECT * FROM pulls WHERE source = $1 AND clock IS NOT NULL ORDER BY clock LIMIT $2";
        let is_due = |row: &Row| row.time("clock").is_ok_and(&is_stale);
        if !self.read(LONGEST, params![source, 1_i64]).await?.iter().any(is_due) {
            return Ok(false);
        }
        let (mut tx, mut changed) = (self.begin(now).await?, Changed::default());
        tx.reserve("messages", 0).await?;
        changed.load(tx.run(LONGEST, params![source, REMINDED_AT_ONCE]).await?.into_iter().filter(is_due).collect())?;
        for (source, pull) in changed.pulls.values_mut() {
            changed.notices.extend(pull.remind(&is_stale).into_iter().map(|notice| (source.clone(), notice)));
        }
        let reminded = !changed.notices.is_empty();
        tx.save_pulls(changed).await?;
        tx.commit().await?;
        Ok(reminded)
    }

    /// These sources' pull requests that are open, or were closed after `closed_since`, by repository and number.
    pub async fn pulls(&self, sources: &[&str], closed_since: DateTime<Utc>) -> Result<Vec<Pull>> {
        let sql = "SELECT p.state FROM (VALUES {rows}) AS v
            JOIN pulls p ON p.source = v.column1 AND (p.closed_at IS NULL OR p.closed_at >= v.column2)";
        let rows = self.read_rows(sql, sources.iter().map(|source| params![*source, closed_since]).collect()).await?;
        let mut pulls = rows.iter().map(|row| row.json("state")).collect::<Result<Vec<Pull>>>()?;
        pulls.sort_by_cached_key(|pull| (pull.snapshot.repository.to_lowercase(), pull.snapshot.number));
        Ok(pulls)
    }

    pub async fn prune_pulls(&self, now: DateTime<Utc>) -> Result<()> {
        let (closed, silent) = (now - KEEP_CLOSED, now - KEEP_SILENT);
        let mut tx = self.begin(now).await?;
        tx.reserve("messages", 0).await?;
        let sql = "DELETE FROM pulls WHERE (closed_at IS NOT NULL AND updated_at < $1) OR updated_at < $2";
        tx.run(sql, params![closed, silent]).await?;
        let sql = "DELETE FROM commits
            WHERE updated_at < $1 AND NOT EXISTS (SELECT 1 FROM pulls WHERE pulls.head = commits.name)";
        tx.run(sql, params![closed]).await?;
        tx.run("DELETE FROM pushers WHERE updated_at < $1", params![silent]).await?;
        tx.commit().await
    }

    /// Forgets the pull requests that name a person, given as `github:LOGIN`. Later events bring them back.
    pub(super) async fn erase_pulls(&self, person: &str, now: DateTime<Utc>) -> Result<()> {
        let Some(login) = person.strip_prefix("github:") else { return Ok(()) };
        let mut tx = self.begin(now).await?;
        tx.reserve("messages", 0).await?;
        for row in tx.run("SELECT state FROM pulls", params![]).await? {
            let pull: Pull = row.json("state")?;
            if pull.names(login) {
                let pusher = self.pusher(&pull.snapshot.repository, login);
                tx.run("DELETE FROM pushers WHERE pusher = $1", params![&pusher]).await?;
                tx.run("DELETE FROM pulls WHERE thread = $1", params![pull.thread]).await?;
            }
        }
        tx.commit().await
    }
}
