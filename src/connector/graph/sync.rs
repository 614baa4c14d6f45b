//! Taking in the inbox by delta query. An entry only says where to look, since it may repeat, come late or be bare.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, Utc};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Graph;
use super::api::{AT_ONCE, DELTA, Request, lacks};
use super::json::{text, time};
use super::reading::{Fetched, Sorter};
use crate::config::value::Start;
use crate::connector::mailbox::{Changes, Mailbox};
use crate::connector::net::refusal::Refusal;
use crate::connector::{Intake, Poller};
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::message::{EventType, Format};
use crate::evidence::receipt::Receipts;
use crate::store::{Arrival, ItemStates};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// Older mail is never taken.
    pub since: Option<DateTime<Utc>>,
    /// Absent until the first round has ended.
    link: Option<String>,
    /// The ids of the mails that the link has passed, and that could not be read.
    unread: Vec<String>,
}

/// The item state of a mail in the inbox. Its value is the message's id, or null for a mail from before the start.
fn item(id: &str) -> String {
    format!("seen {id}")
}

fn before_start(id: &str) -> (String, Option<String>) {
    (item(id), Some("null".into()))
}

/// What one round of the delta query tells.
struct Round {
    /// Each mail that came or changed, with its place in the round and its time of arrival, if that was given.
    changed: HashMap<String, (usize, Option<DateTime<Utc>>)>,
    removed: Vec<String>,
    link: String,
}

pub struct GraphPoller {
    graph: Arc<Graph>,
    /// What `start = "now"` means, however long the first sync takes to succeed.
    began: DateTime<Utc>,
}

impl Graph {
    /// The stored cursor or, on the first run, a new one.
    pub(super) async fn cursor(&self, intake: &Intake, began: DateTime<Utc>) -> Result<Cursor, Failure> {
        if let Some(cursor) = intake.cursor(&self.account.id).await? {
            return Ok(cursor);
        }
        let since = if self.config.start == Start::Now { Some(began) } else { intake.since(self.config.start) };
        // Graph's times are whole seconds.
        let cursor = Cursor { since: since.map(|since| since.trunc_subsecs(0)), link: None, unread: Vec::new() };
        intake.commit(&self.account.id, Vec::new(), &cursor, Vec::new()).await?;
        Ok(cursor)
    }

    /// Goes on from `link` or, if Graph no longer takes it, lists the whole inbox again.
    async fn changes(
        &self,
        link: Option<&str>,
        since: Option<DateTime<Utc>>,
        receipts: &Receipts,
    ) -> Result<Round, Failure> {
        if let Some(request) = link.and_then(|link| self.api.follow(DELTA, link).ok()) {
            match self.round(request, since, receipts).await {
                // The codes for an expired token are not all known, and starting again does no harm.
                Err(refusal) if has_expired(&refusal) => {
                    tracing::info!("the inbox is listed again: {}", refusal.failure)
                }
                round => return Ok(round?),
            }
        }
        Ok(self.round(self.first_delta(), since, receipts).await?)
    }

    /// It lists the whole inbox, since a filter by date would end the list at 5,000 mails.
    pub(super) fn first_delta(&self) -> Request {
        self.api.request(DELTA, &[]).query(&[("$select", "receivedDateTime")])
    }

    async fn round(
        &self,
        request: Request,
        since: Option<DateTime<Utc>>,
        receipts: &Receipts,
    ) -> Result<Round, Refusal> {
        let (mut changed, mut removed, mut is_whole) = (HashMap::new(), Vec::new(), true);
        let take = |entry: Value| {
            let arrived = time(&entry, "/receivedDateTime");
            match text(&entry, "/id").map(str::to_owned) {
                None => is_whole = false,
                Some(id) if entry.get("@removed").is_some() => removed.push(id),
                Some(_) if arrived.is_some() && arrived < since => {}
                Some(id) => {
                    let place = changed.len();
                    let known: &mut (usize, Option<DateTime<Utc>>) = changed.entry(id).or_insert((place, None));
                    known.1 = known.1.or(arrived);
                }
            }
            is_whole
        };
        let last = self.api.each(request, receipts, take).await?;
        if !is_whole {
            return Err(lacks(DELTA, "id"));
        }
        let link = text(&last, "/@odata.deltaLink").ok_or_else(|| lacks(DELTA, "@odata.deltaLink"))?;
        self.api.follow(DELTA, link)?;
        Ok(Round { changed, removed, link: link.into() })
    }

    /// Whether a mail is new, or is one that Postroom had archived. Marking a mail as read makes an entry too.
    async fn is_wanted(&self, id: &str, intake: &Intake) -> Result<bool, Failure> {
        Ok(match intake.item_state::<Option<MessageId>>(&self.account.id, &item(id)).await? {
            None => true,
            Some(None) => false,
            Some(Some(message)) => {
                let stub = Arrival::new(message, EventType::EmailReply, Format::Mime, Vec::new());
                !intake.archived(&[Arrival { delivery: Some(self.delivery(id)), ..stub }]).await?.is_empty()
            }
        })
    }

    /// Stores what can be read, so one bad mail holds up no other. Returns the others, each with its failure.
    async fn take(
        &self,
        ids: &[String],
        since: Option<DateTime<Utc>>,
        intake: &Intake,
    ) -> Result<Vec<(String, Failure)>, Failure> {
        let (mut unread, mut sorter) = (Vec::new(), Sorter::new(self, &intake.receipts));
        for ids in ids.chunks(AT_ONCE) {
            let mut reads = Vec::new();
            for id in ids {
                reads.push(self.fetch(id, since, intake));
            }
            let reads = join_all(reads).await;
            let (mut changes, mut outage) = (Changes::default(), None);
            for (id, read) in ids.iter().zip(reads) {
                match sorter.sort(read).await {
                    Ok(Ok(Fetched::Mail(arrival))) => {
                        changes.item_states.push((item(id), serde_json::to_string(&arrival.id).ok()));
                        changes.mails.push((id.clone(), *arrival));
                    }
                    // Marking a large inbox as read makes more entries than Graph lets one sync look at.
                    Ok(Ok(Fetched::BeforeStart)) => changes.item_states.push(before_start(id)),
                    Ok(Ok(Fetched::Gone)) => {}
                    Ok(Err(failure)) => unread.push((id.clone(), failure)),
                    // The mails behind it wait too, which keeps their order.
                    Err(failure) => {
                        outage = Some(failure);
                        break;
                    }
                }
            }
            if !changes.item_states.is_empty() {
                Mailbox(self).take_in(intake, &self.account, changes).await?;
            }
            outage.map_or(Ok(()), Err)?;
        }
        Ok(unread)
    }
}

fn has_expired(refusal: &Refusal) -> bool {
    matches!(refusal.status, Some(400 | 404 | 410))
        || matches!(refusal.code, Some("syncStateNotFound" | "resyncRequired" | "InvalidSyncStateData"))
}

impl GraphPoller {
    pub fn new(graph: Arc<Graph>) -> Self {
        Self { graph, began: Utc::now() }
    }
}

#[async_trait]
impl Poller for GraphPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let graph = &*self.graph;
        let cursor = graph.cursor(intake, self.began).await?;
        graph.inbox(&intake.receipts).await?;
        let Round { mut changed, removed, link } =
            graph.changes(cursor.link.as_deref(), cursor.since, &intake.receipts).await?;

        let mut item_states: ItemStates = removed.iter().map(|id| (item(id), None)).collect();
        if cursor.link.is_none() && graph.config.start == Start::Now {
            // Mail of the start's own second that is there already counts as earlier.
            let earlier = changed.extract_if(|_, (_, arrived)| arrived.is_some() && *arrived == cursor.since);
            item_states.extend(earlier.map(|(id, _)| before_start(&id)));
        }
        if !item_states.is_empty() {
            intake.deliver(&graph.account.id, Vec::new(), item_states).await?;
        }
        for id in &cursor.unread {
            let place = changed.len();
            changed.entry(id.clone()).or_insert((place, None));
        }
        // An entry without a time is an old mail's change or a mail that has failed before, so new mail goes first.
        let mut changed: Vec<_> = changed.into_iter().collect();
        changed.sort_by_key(|&(_, (place, arrived))| (arrived.is_none(), arrived, place));
        let mut wanted = Vec::new();
        for (id, _) in changed {
            if graph.is_wanted(&id, intake).await? {
                wanted.push(id);
            }
        }

        let (unread, failures): (Vec<_>, Vec<_>) = graph.take(&wanted, cursor.since, intake).await?.into_iter().unzip();
        let next = Cursor { since: cursor.since, link: Some(link), unread };
        if next != cursor {
            intake.commit(&graph.account.id, Vec::new(), &next, Vec::new()).await?;
        }
        match failures.first() {
            Some(failure) => Err(intake.all_but(format!("a mail cannot be read ({failure})"))),
            None => Ok(()),
        }
    }

    fn interval(&self) -> Duration {
        self.graph.poll()
    }
}
