//! Catching up: one conditional call for each repository, and four more for each pull request that has changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::GitHub;
use super::api::{Api, List, PAGE_SIZE, Page, Reason, Refusal, SHORTEST_LIMIT};
use super::history::{Lists, Pull};
use super::identity::{self, Sightings};
use crate::config::value::Period;
use crate::connector::{Intake, Poller};
use crate::failure::Failure;
use crate::store::{Arrival, Marks};

/// A row may show in a list later than its time says, so each read begins this long before the last one ended.
const OVERLAP: TimeDelta = TimeDelta::minutes(2);
/// The resolution of GitHub's times.
const TICK: Duration = Duration::from_secs(1);

pub struct GitHubPoller {
    github: Arc<GitHub>,
    /// Rate limits in a row for which GitHub named no time.
    limits: u32,
}

/// How far a repository has been read. It is a mark, not the cursor, since repositories come and go.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    /// From `start`. Nothing earlier is taken.
    floor: Option<DateTime<Utc>>,
    /// The newest `updated_at` of the last complete read.
    newest: Option<DateTime<Utc>>,
    etag: Option<String>,
}

/// The state at which a pull request was last read.
#[derive(PartialEq, Serialize, Deserialize)]
struct Read {
    updated_at: DateTime<Utc>,
    closed_at: Option<DateTime<Utc>>,
}

struct Repository<'a> {
    github: &'a GitHub,
    intake: &'a Intake,
    name: &'a str,
    /// Its mark's name.
    item: String,
    position: Position,
}

impl GitHubPoller {
    pub fn new(github: Arc<GitHub>) -> Self {
        Self { github, limits: 0 }
    }

    async fn sync_all(&self, intake: &Intake) -> Result<(), Refusal> {
        let GitHub { config, account, .. } = &*self.github;
        let base = config.api_url().map_err(Failure::permanent)?;
        let (mut begun, mut repositories) = (Marks::new(), Vec::new());
        for name in &config.repos {
            let place = format!("{} {}", base.host_str().unwrap_or_default(), name.to_lowercase());
            let item = format!("repository {}", account.message_id(place));
            let position = intake.mark(&account.id, &item).await?.unwrap_or_else(|| {
                let floor = intake.since(config.start).map(|time| time.trunc_subsecs(0));
                let position = Position { floor, ..Position::default() };
                begun.push(mark(&item, &position));
                position
            });
            repositories.push(Repository { github: &self.github, intake, name, item, position });
        }
        // "Now" is fixed before any call, so that a first run which fails does not move it.
        if !begun.is_empty() {
            intake.deliver(&account.id, Vec::new(), begun).await?;
        }

        let (api, mut outcome) = (Api::new(config, &intake.receipts).await?, Ok(()));
        for repository in repositories {
            match repository.sync(&api).await {
                Err(refusal) if refusal.ends_all() => return Err(refusal),
                Err(Refusal { failure, reason }) => {
                    outcome = outcome.and(Err(Refusal { failure: failure.of_a_part(self.interval()), reason }));
                }
                Ok(()) => {}
            }
        }
        outcome
    }
}

#[async_trait]
impl Poller for GitHubPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let synced = self.sync_all(intake).await;
        let earlier = std::mem::take(&mut self.limits);
        synced.map_err(|Refusal { failure, reason }| {
            if reason != Reason::LimitedForAWhile {
                return failure;
            }
            self.limits = earlier.saturating_add(1);
            failure.retry_after(Some(SHORTEST_LIMIT * (1 << earlier.min(6))))
        })
    }

    fn interval(&self) -> Duration {
        Period::or_seconds(self.github.config.poll, 60)
    }
}

impl Repository<'_> {
    async fn sync(&self, api: &Api) -> Result<(), Refusal> {
        let account = &self.github.account;
        let Some(first) = api.pulls(self.name, PAGE_SIZE, self.position.etag.as_deref()).await? else { return Ok(()) };
        let (etag, now) = (first.etag.clone(), first.now);
        let (pulls, mut arrivals) = self.recent(api, first).await?;
        let newest = pulls.iter().map(|pull| pull.updated_at.min(now)).max().max(self.position.newest);
        // A comment in the same second would leave its pull request's row, and so the ETag, as they are.
        if newest >= Some(now.trunc_subsecs(0)) {
            tokio::time::sleep(TICK).await;
        }

        // Each pull request has its own commit, so a rate limit loses no progress. The last one carries the ETag.
        let mut marks = Marks::new();
        for pull in pulls {
            let item = format!("{} {}", self.item, pull.number);
            let last: Option<Read> = self.intake.mark(&account.id, &item).await?;
            let read = Read { updated_at: pull.updated_at, closed_at: pull.closed_at };
            if last.as_ref() == Some(&read) {
                continue;
            }
            if !(arrivals.is_empty() && marks.is_empty()) {
                self.intake.deliver(&account.id, arrivals, marks).await?;
            }
            let since = self.since(last.map(|last| last.updated_at));
            let list = |list| api.list(list, self.name, pull.number, since);
            let lists = Lists {
                events: list(List::Events).await?,
                reviews: list(List::Reviews).await?,
                comments: list(List::Comments).await?,
                review_comments: list(List::ReviewComments).await?,
            };
            let sightings = Sightings::of(account, &pull.thread().unwrap_or_default(), self.intake).await?;
            let stale: Marks = sightings.before(pull.updated_at - OVERLAP).map(|item| (item.clone(), None)).collect();
            (arrivals, marks) = pull.news(lists, since, sightings, account, self.intake.max_message_size);
            marks.extend(stale);
            marks.push(mark(&item, &read));
        }
        marks.push(mark(&self.item, &Position { floor: self.position.floor, newest, etag }));
        Ok(self.intake.deliver(&account.id, arrivals, marks).await?)
    }

    /// The pull requests updated since the last read, oldest first, and any rows that are none, for quarantine.
    async fn recent(&self, api: &Api, mut page: Page) -> Result<(Vec<Pull>, Vec<Arrival>), Refusal> {
        let since = self.since(self.position.newest);
        let (mut pulls, mut unreadable) = (BTreeMap::new(), Vec::new());
        loop {
            let mut passed = false;
            for row in std::mem::take(&mut page.rows) {
                match Pull::read(row, self.name) {
                    Ok(pull) if Some(pull.updated_at) < since => passed = true,
                    // Rows shift between pages, so one may come twice.
                    Ok(pull) => drop(pulls.insert(pull.number, pull)),
                    Err(row) => {
                        let (raw, max_size) = (row.to_string().into_bytes(), self.intake.max_message_size);
                        unreadable.push(identity::arrival(&self.github.account, None, raw, max_size));
                    }
                }
            }
            match if passed { None } else { api.next(&page).await? } {
                Some(next) => page = next,
                None => break,
            }
        }
        let mut pulls: Vec<_> = pulls.into_values().collect();
        pulls.sort_by_key(|pull| pull.updated_at);
        Ok((pulls, unreadable))
    }

    fn since(&self, last_read: Option<DateTime<Utc>>) -> Option<DateTime<Utc>> {
        last_read.map(|time| time - OVERLAP).max(self.position.floor)
    }
}

fn mark(item: &str, value: &impl Serialize) -> (String, Option<String>) {
    (item.to_owned(), serde_json::to_string(value).ok())
}
