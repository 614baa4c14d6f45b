//! Catching up: one conditional call for each repository, and four more for each pull request that has changed.
//! The checks of the open ones follow.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::GitHub;
use super::api::{Api, List, PAGE_SIZE, Page, Reason, Refusal, SHORTEST_LIMIT};
use super::heads::{self, Heads};
use super::history::{Lists, Pull};
use super::identity::{self, Sightings};
use crate::config::value::Period;
use crate::connector::{Intake, Poller};
use crate::domain::failure::Failure;
use crate::domain::pull::{PullReport, Report};
use crate::store::{Arrival, ItemStates};

/// A row may show in a list later than its time says, so each read begins this long before the last one ended.
const OVERLAP: TimeDelta = TimeDelta::minutes(2);
/// The resolution of GitHub's times.
const TICK: Duration = Duration::from_secs(1);

pub struct GitHubPoller {
    github: Arc<GitHub>,
    /// Rate limits in a row for which GitHub named no time.
    limits: u32,
    /// By repository.
    heads: BTreeMap<String, Heads>,
}

/// How far a repository has been read. It is an item state, not the cursor, since repositories come and go.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    /// From `start`. Nothing earlier is taken.
    floor: Option<DateTime<Utc>>,
    /// The newest `updated_at` of the last complete read.
    newest: Option<DateTime<Utc>>,
    etag: Option<String>,
    /// The state of every pull request that was open at the start has been read.
    #[serde(default)]
    knows_open: bool,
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
    /// The name of the item state that holds its position.
    item: String,
    position: Position,
}

impl GitHubPoller {
    pub fn new(github: Arc<GitHub>) -> Self {
        Self { github, limits: 0, heads: BTreeMap::new() }
    }

    async fn sync_all(&mut self, intake: &Intake) -> Result<(), Refusal> {
        let GitHub { config, account, .. } = &*self.github;
        let base = config.api_url().map_err(Failure::permanent)?;
        let (mut begun, mut repositories) = (ItemStates::new(), Vec::new());
        for name in &config.repos {
            let place = format!("{} {}", base.host_str().unwrap_or_default(), name.to_lowercase());
            let item = format!("repository {}", account.message_id(place));
            let position = intake.item_state(&account.id, &item).await?.unwrap_or_else(|| {
                let floor = intake.since(config.start).map(|time| time.trunc_subsecs(0));
                let position = Position { floor, knows_open: floor.is_none(), ..Position::default() };
                begun.push(item_state(&item, &position));
                position
            });
            repositories.push(Repository { github: &self.github, intake, name, item, position });
        }
        // "Now" is fixed before any call, so that a first run which fails does not move it.
        if !begun.is_empty() {
            intake.deliver(&account.id, Vec::new(), begun).await?;
        }

        let (api, mut outcome) = (Api::new(config, &intake.receipts).await?, Ok(()));
        let interval = self.interval();
        for mut repository in repositories {
            let heads = self.heads.entry(repository.item.clone()).or_default();
            let synced = async {
                repository.sync(&api).await?;
                repository.read_open(&api).await?;
                heads.poll(&api, (repository.name, &repository.item), &account.id, intake).await
            };
            match synced.await {
                Err(refusal) if refusal.ends_all() => return Err(refusal),
                Err(Refusal { failure, reason }) => {
                    outcome = outcome.and(Err(Refusal { failure: failure.of_a_part(interval), reason }));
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
    async fn sync(&mut self, api: &Api) -> Result<(), Refusal> {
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
        let (mut item_states, mut reports) = (ItemStates::new(), Vec::new());
        for pull in pulls {
            let item = format!("{} {}", self.item, pull.number);
            let last: Option<Read> = self.intake.item_state(&account.id, &item).await?;
            let read = Read { updated_at: pull.updated_at, closed_at: pull.closed_at };
            if last.as_ref() == Some(&read) {
                continue;
            }
            if !(arrivals.is_empty() && item_states.is_empty()) {
                self.intake.deliver_pulls(&account.id, arrivals, item_states, reports).await?;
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
            let stale: ItemStates =
                sightings.before(pull.updated_at - OVERLAP).map(|item| (item.clone(), None)).collect();
            let report = pull.report(&lists.events, &lists.reviews, self.position.floor);
            (arrivals, item_states) = pull.news(lists, since, sightings, account, self.intake.max_message_size);
            item_states.extend(stale);
            item_states.extend(report.iter().map(|report| heads::item_state(&self.item, &report.snapshot)));
            reports = as_reports(report);
            item_states.push(item_state(&item, &read));
        }
        (self.position.newest, self.position.etag) = (newest, etag);
        item_states.push(item_state(&self.item, &self.position));
        Ok(self.intake.deliver_pulls(&account.id, arrivals, item_states, reports).await?)
    }

    /// Reads the state of the pull requests that were open before `start`, once. Their past makes no message.
    async fn read_open(&mut self, api: &Api) -> Result<(), Refusal> {
        if self.position.knows_open {
            return Ok(());
        }
        let (account, mut next) = (&self.github.account.id, api.open_pulls(self.name).await?);
        while let Some(mut page) = next {
            for pull in std::mem::take(&mut page.rows).into_iter().filter_map(|row| Pull::read(row, self.name).ok()) {
                if !self.intake.with_state(account, vec![heads::item(&self.item, pull.number)]).await?.is_empty() {
                    continue;
                }
                let list = |list| api.list(list, self.name, pull.number, None);
                let start = self.position.floor.max(self.position.newest);
                let report = pull.report(&list(List::Events).await?, &list(List::Reviews).await?, start);
                let item_states = report.iter().map(|report| heads::item_state(&self.item, &report.snapshot)).collect();
                self.intake.deliver_pulls(account, Vec::new(), item_states, as_reports(report)).await?;
            }
            next = api.next(&page).await?;
        }
        self.position.knows_open = true;
        Ok(self.intake.deliver(account, Vec::new(), vec![item_state(&self.item, &self.position)]).await?)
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

fn item_state(item: &str, value: &impl Serialize) -> (String, Option<String>) {
    (item.to_owned(), serde_json::to_string(value).ok())
}

fn as_reports(report: Option<PullReport>) -> Vec<Report> {
    report.map(|report| Report::Pull(report.into())).into_iter().collect()
}
