//! Polling the checks on the newest commit of each open pull request.
//!
//! A check that ends does not change its pull request, so each commit is asked about by itself.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::api::{Api, Reason, Refusal};
use super::checks::Kind;
use crate::connector::Intake;
use crate::domain::failure::FailureKind;
use crate::domain::id::AccountId;
use crate::domain::pull::{self, Report, Snapshot};

/// Once a commit's checks have ended, it is asked about ever more rarely, down to every so many polls.
const MOST_POLLS_APART: u32 = 16;
/// A token may be given the permission later.
const REFUSAL_LASTS: Duration = Duration::from_secs(3600);

/// An open pull request's newest commit, as an item state.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Head {
    repository: String,
    hash: String,
    /// By the kind of check: the last answer's ETag, and whether any of its checks was still running.
    #[serde(default)]
    read: BTreeMap<String, (Option<String>, bool)>,
}

/// What a poller remembers of one repository until a restart.
#[derive(Default)]
pub struct Heads {
    /// By commit: the polls still to skip, and how many were skipped before.
    rests: HashMap<String, (u32, u32)>,
    refused: HashMap<Kind, Instant>,
}

/// The item state that has the pull request's checks polled from now on, or no longer.
pub fn item_state(repository_item: &str, snapshot: &Snapshot) -> (String, Option<String>) {
    let hash = snapshot.head.clone().filter(|_| snapshot.closed_at.is_none());
    let head = hash.map(|hash| Head { repository: snapshot.repository.clone(), hash, read: BTreeMap::new() });
    (item(repository_item, snapshot.number), head.and_then(|head| serde_json::to_string(&head).ok()))
}

pub fn item(repository_item: &str, number: impl std::fmt::Display) -> String {
    format!("head {repository_item} {number}")
}

impl Heads {
    /// `configured` is the repository's name in the configuration, and `repository_item` that of its position.
    pub async fn poll(
        &mut self,
        api: &Api,
        (configured, repository_item): (&str, &str),
        account: &AccountId,
        intake: &Intake,
    ) -> Result<(), Refusal> {
        let stored = intake.item_states_under(account, &item(repository_item, "")).await?;
        let heads = stored.into_iter().filter_map(|(item, head)| Some((item, serde_json::from_str(&head).ok()?)));
        let heads: BTreeMap<String, Head> = heads.collect();
        self.rests.retain(|hash, _| heads.values().any(|head| head.hash == *hash));
        self.refused.retain(|_, at| at.elapsed() < REFUSAL_LASTS);
        let mut outcome = Ok(());
        for (item, before) in heads {
            if let Some((left @ 1.., _)) = self.rests.get_mut(&before.hash) {
                *left -= 1;
                continue;
            }
            let mut head = before.clone();
            let reports = match self.read(api, configured, &mut head).await {
                Err(refusal) if !refusal.ends_all() => {
                    outcome = outcome.and(Err(refusal));
                    continue;
                }
                read => read?,
            };
            let is_settled = head == before && head.read.values().all(|(_, running)| !running);
            let (left, rest) = self.rests.entry(head.hash.clone()).or_default();
            *rest = if is_settled { (2 * *rest + 1).min(MOST_POLLS_APART - 1) } else { 0 };
            *left = *rest;
            if head != before || !reports.is_empty() {
                let item_states = vec![(item, serde_json::to_string(&head).ok())];
                intake.deliver_pulls(account, Vec::new(), item_states, reports).await?;
            }
        }
        outcome
    }

    async fn read(&mut self, api: &Api, configured: &str, head: &mut Head) -> Result<Vec<Report>, Refusal> {
        let (commit, mut reports) = (pull::commit(&head.repository, &head.hash), Vec::new());
        for kind in [Kind::CheckRun, Kind::WorkflowRun, Kind::Status] {
            // Check runs include those of Actions, but a fine-grained token cannot read them in a private repository.
            let is_needless = kind == Kind::WorkflowRun && !self.refused.contains_key(&Kind::CheckRun);
            let name = <&str>::from(kind).to_owned();
            if is_needless || self.refused.contains_key(&kind) {
                head.read.remove(&name);
                continue;
            }
            let etag = head.read.get(&name).and_then(|(etag, _)| etag.as_deref());
            match api.checks(kind, configured, &head.hash, etag).await {
                Ok(None) => {}
                Ok(Some((rows, etag))) => {
                    let results: Vec<_> = rows.iter().filter_map(|row| kind.result(row)).collect();
                    head.read.insert(name, (etag, results.len() < rows.len()));
                    reports.extend(results.into_iter().map(|check| Report::Check(commit.clone(), check)));
                }
                Err(refusal) if is_denial(&refusal) => drop(self.refused.insert(kind, Instant::now())),
                // The commit has gone, or the server has no such list.
                Err(Refusal { reason: Reason::Missing, .. }) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(reports)
    }
}

/// The token works, but lacks a permission.
pub fn is_denial(refusal: &Refusal) -> bool {
    refusal.reason == Reason::Repository && refusal.failure.kind == FailureKind::Blocked
}
