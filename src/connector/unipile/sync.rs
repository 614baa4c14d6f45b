//! Taking in the inbox. Unipile has no change feed, so each sync lists an overlapping window, and item states say what is known.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::Unipile;
use super::api::MAX_RESPONSE_BYTES;
use super::json::timestamp;
use super::refusal::lacks;
use super::session::{CLOCK_ERROR, DAY, SIDE_BY_SIDE, Session};
use super::stored::{self, Stored};
use crate::config::unipile::Version;
use crate::config::value::Start;
use crate::connector::mailbox::{Changes, Mailbox};
use crate::connector::net::refusal::Refusal;
use crate::connector::{Intake, Poller};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::{KeyedHash, MessageId};
use crate::domain::message::{EventType, Format};
use crate::store::{Arrival, ItemStates};

/// How far behind the watermark a sweep looks, for mail that was indexed late or dragged back.
const SWEEP_OVERLAP: TimeDelta = TimeDelta::days(7);
/// Where a sweep takes several pages, the syncs between two sweeps look only this far.
const SHORT_OVERLAP: TimeDelta = TimeDelta::hours(1);
const SWEEP_EVERY: Duration = Duration::from_secs(10 * 60);
/// How long a mail that a webhook announced is asked for, while Unipile neither lists it nor hands it over.
const ANNOUNCEMENT_LIFE: TimeDelta = TimeDelta::hours(1);

/// The prefix of an item state that a webhook set. Its value is the time.
pub const ANNOUNCED: &str = "announced ";
/// The prefix of an item state whose value is a `Seen`.
const SEEN: &str = "seen ";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Cursor {
    /// Older mail is never taken.
    pub since: Option<DateTime<Utc>>,
    /// The newest date in a sweep that left nothing behind.
    watermark: Option<DateTime<Utc>>,
}

impl Cursor {
    fn window_start(&self, overlap: TimeDelta) -> Option<DateTime<Utc>> {
        self.since.max(self.watermark.map(|watermark| watermark - overlap))
    }
}

#[derive(Serialize, Deserialize)]
struct Seen {
    date: DateTime<Utc>,
    /// The message and its delivery. A mail that was there before the start has neither.
    taken: Option<(MessageId, Option<KeyedHash>)>,
}

impl Seen {
    fn item_state(&self, id: &str) -> (String, Option<String>) {
        (format!("{SEEN}{id}"), serde_json::to_string(self).ok())
    }

    /// Enough of an arrival to ask the store whether the mail was archived.
    fn stub(&self) -> Option<Arrival> {
        let (id, delivery) = self.taken.clone()?;
        Some(Arrival { delivery, ..Arrival::new(id, EventType::EmailReply, Format::Unipile, Vec::new()) })
    }
}

/// A mail that may have to be taken in.
pub struct Candidate {
    pub id: String,
    /// When it arrived, or was announced.
    pub date: DateTime<Utc>,
    /// What names it in the inbox's listing. `None` if only a webhook told of it.
    pub heading: Option<Value>,
}

impl Candidate {
    /// No clock that is nearly right could have given its date.
    pub fn is_postdated(&self) -> bool {
        self.date > Utc::now() + CLOCK_ERROR
    }
}

pub enum Fetched {
    Mail(Box<Arrival>, DateTime<Utc>),
    NotWanted,
    /// Only the date that its sender wrote puts it before the start.
    DatedEarlier,
    NotFound,
}

pub struct UnipilePoller {
    unipile: Arc<Unipile>,
    /// What `start = "now"` means, however long the first sync takes to succeed.
    began: DateTime<Utc>,
    /// Until then, a short overlap will do.
    next_sweep: Option<Instant>,
    /// The listed mails that the last sync did not find, or got no answer for.
    missed: HashSet<String>,
}

impl UnipilePoller {
    pub fn new(unipile: Arc<Unipile>) -> Self {
        Self { unipile, began: Utc::now(), next_sweep: None, missed: HashSet::new() }
    }
}

impl Unipile {
    /// The stored cursor and false or, on the first run, a new one and true.
    pub(super) async fn cursor(&self, intake: &Intake, began: DateTime<Utc>) -> Result<(Cursor, bool), Failure> {
        let Unipile { api, accounts, config, .. } = self;
        let account = match accounts.known_id() {
            Some(id) => accounts.account(id),
            None => accounts.account(&accounts.profile(api, &intake.receipts).await?.id),
        };
        if let Some(cursor) = intake.cursor(&account.id).await? {
            return Ok((cursor, false));
        }
        let since = if config.start == Start::Now { Some(began) } else { intake.since(config.start) };
        // Unipile's dates are whole seconds.
        let cursor = Cursor { since: since.map(|since| since.trunc_subsecs(0)), watermark: None };
        // A backdated mail can be told from an old one only once the old ones are known.
        let needs_reconciling = since.is_some() && api.version == Version::V2;
        let start = Changes { cursor: serde_json::to_value(cursor).ok(), needs_reconciling, ..Changes::default() };
        Mailbox(self).take_in(intake, &account, start).await?;
        Ok((cursor, true))
    }
}

#[async_trait]
impl Poller for UnipilePoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        let next_sweep = self.next_sweep.take().filter(|due| Instant::now() < *due);
        let (mut cursor, first_run) = self.unipile.cursor(intake, self.began).await?;
        let session = Session::open(&self.unipile, &intake.receipts).await?;
        let round = Round { mailbox: Mailbox(&*self.unipile), session, intake, cursor };
        let account = &round.session.account.id;

        let overlap = if next_sweep.is_some() { SHORT_OVERLAP } else { SWEEP_OVERLAP };
        let Inbox { mut listed, pages, nameless } = round.list(cursor.window_start(overlap)).await?;
        let newest = listed.iter().map(|mail| mail.date.min(Utc::now())).max();
        let mut item_states = ItemStates::new();
        if first_run && self.unipile.config.start == Start::Now {
            let is_v2 = round.session.version() == Version::V2;
            let earlier = listed.extract_if(.., |mail| mail.date < self.began || (is_v2 && mail.is_postdated()));
            item_states.extend(earlier.map(|mail| Seen { date: mail.date, taken: None }.item_state(&mail.id)));
        }
        let wanted = round.wanted(listed, &mut item_states).await?;
        if !item_states.is_empty() {
            intake.deliver(account, Vec::new(), item_states).await?;
        }
        let all_found = round.take(&wanted, &mut self.missed).await?;
        if nameless {
            let failure = lacks(round.session.listing_route(), "id").failure;
            return Err(intake.all_but(format_args!("a mail cannot be read ({failure})")));
        }

        // Pages shift when mail leaves the inbox, so a listing of several is trusted only once it shows nothing new.
        if next_sweep.is_none() && all_found && (pages <= 1 || wanted.is_empty()) && newest > cursor.watermark {
            cursor.watermark = newest;
            intake.commit(account, Vec::new(), &cursor, Vec::new()).await?;
        }
        self.next_sweep = next_sweep.or((pages > 1 && wanted.is_empty()).then(|| Instant::now() + SWEEP_EVERY));
        Ok(())
    }

    fn interval(&self) -> Duration {
        self.unipile.api.poll
    }

    async fn wait(&mut self) {
        _ = tokio::time::timeout(self.interval(), self.unipile.announced.notified()).await;
    }
}

/// One sync.
struct Round<'a> {
    mailbox: Mailbox<'a>,
    session: Session<'a>,
    intake: &'a Intake,
    cursor: Cursor,
}

/// One listing of the inbox.
struct Inbox {
    /// Oldest first.
    listed: Vec<Candidate>,
    pages: usize,
    /// It also held a mail without an id.
    nameless: bool,
}

impl Round<'_> {
    /// The inbox from `start` on.
    async fn list(&self, start: Option<DateTime<Utc>>) -> Result<Inbox, Failure> {
        let session = &self.session;
        // `after` is exclusive, and API v2 may apply it to the sender's clock.
        let slack = if session.is_gmail || session.version() == Version::V2 { DAY } else { TimeDelta::seconds(1) };
        let after = start.map(|start| timestamp(start - slack));
        let filter = after.as_deref().map(|after| ("after", after));

        let (mut listed, mut ids, mut nameless) = (Vec::new(), HashSet::new(), false);
        // A new mail whose sender's clock is behind must not be passed over for an old one.
        let earliest =
            |mail: &Value| start.map(|start| if session.is_dated_by_sender(mail) { start - DAY } else { start });
        let take = |listing: Value| match session.candidate(&listing) {
            Some(mail) if Some(mail.date) >= earliest(&listing) && ids.insert(mail.id.clone()) => listed.push(mail),
            Some(_) => {}
            None => nameless = true,
        };
        let pages = session.each(Some(&session.folders.inbox), filter.as_slice(), take).await?;
        // The listing is newest first, which is the best guess at the order within one second too.
        listed.reverse();
        listed.sort_by_key(|mail| mail.date);
        Ok(Inbox { listed, pages, nameless })
    }

    /// What is new, announced or back from the archive, oldest first. The item states that have served go into `item_states`.
    async fn wanted(&self, listed: Vec<Candidate>, item_states: &mut ItemStates) -> Result<Vec<Candidate>, Failure> {
        let (mut seen, mut announced) = (HashMap::new(), HashMap::new());
        let slack = if self.session.version() == Version::V2 { DAY } else { TimeDelta::zero() };
        for (item, value) in self.intake.item_states(&self.session.account.id).await? {
            match (item.strip_prefix(SEEN), serde_json::from_str::<Seen>(&value), item.strip_prefix(ANNOUNCED)) {
                (Some(id), Ok(mail), _) if Some(mail.date + slack) >= self.cursor.window_start(SWEEP_OVERLAP) => {
                    seen.insert(id.to_owned(), mail);
                }
                (_, _, Some(id)) => _ = announced.insert(id.to_owned(), value.parse().unwrap_or_default()),
                _ if item.starts_with('/') => {}
                _ => item_states.push((item, None)),
            }
        }
        let known: Vec<_> = listed.iter().filter_map(|mail| seen.get(&mail.id)?.stub()).collect();
        let archived = self.intake.archived(&known).await?;

        let mut wanted = Vec::new();
        for mail in listed {
            let was_announced = announced.remove(&mail.id).is_some();
            let is_back = |seen: &Seen| seen.taken.as_ref().is_some_and(|(id, _)| archived.contains_key(id));
            if seen.get(&mail.id).is_none_or(is_back) {
                wanted.push(mail);
            } else if was_announced {
                item_states.push((format!("{ANNOUNCED}{}", mail.id), None));
            }
        }
        wanted.extend(announced.into_iter().map(|(id, date)| Candidate { id, date, heading: None }));
        wanted.sort_by_key(|mail| mail.date);
        Ok(wanted)
    }

    /// Stores what can be read, so one bad mail holds up no other. False if a listed mail was not to be found.
    ///
    /// A miss may be chance, or an outage. One that repeats is the mail's own failure.
    async fn take(&self, wanted: &[Candidate], missed: &mut HashSet<String>) -> Result<bool, Failure> {
        let (mut all_found, mut unread, missed_before) = (true, None, std::mem::take(missed));
        for batch in wanted.chunks(SIDE_BY_SIDE) {
            let fetched = join_all(
                batch.iter().map(|mail| self.session.fetch(mail, self.cursor.since, self.intake.max_message_size)),
            )
            .await;
            let (mut arrivals, mut item_states, mut outage) = (Vec::new(), ItemStates::new(), None);
            let others_come = fetched.iter().any(Result::is_ok);
            // A reconciliation knows whether such a mail was there at the start.
            let needs_reconciling = fetched.iter().any(|fetched| matches!(fetched, Ok(Fetched::DatedEarlier)));
            for (mail, fetched) in batch.iter().zip(fetched) {
                let is_miss = matches!(fetched, Ok(Fetched::NotFound) | Err(Refusal { status: None, .. }));
                missed.extend((is_miss && mail.heading.is_some()).then(|| mail.id.clone()));
                let repeats = is_miss && missed_before.contains(&mail.id);
                let expired = mail.heading.is_none() && Utc::now() - mail.date >= ANNOUNCEMENT_LIFE;
                match fetched {
                    Ok(Fetched::Mail(arrival, date)) => {
                        let taken = Some((arrival.id.clone(), arrival.delivery.clone()));
                        item_states.push(Seen { date: date.max(mail.date), taken }.item_state(&mail.id));
                        arrivals.push((mail.id.clone(), *arrival));
                    }
                    Ok(Fetched::NotFound) if !expired => {
                        all_found &= mail.heading.is_none();
                        unread =
                            repeats.then(|| Failure::transient("Unipile lists it, but does not find it")).or(unread);
                        continue;
                    }
                    Ok(Fetched::DatedEarlier) => {
                        item_states.push(Seen { date: mail.date, taken: None }.item_state(&mail.id))
                    }
                    Ok(Fetched::NotWanted | Fetched::NotFound) => {}
                    // The mails behind it wait too, which keeps their order.
                    Err(refusal) if refusal.is_outage() && !(repeats && others_come) => {
                        outage = Some(refusal.failure);
                        break;
                    }
                    // If it is in the inbox after all, the listing will bring it.
                    Err(refusal) if expired => {
                        tracing::warn!("gave up on a mail that only a webhook told of: {}", refusal.failure);
                    }
                    Err(refusal) => {
                        unread = Some(refusal.failure);
                        continue;
                    }
                }
                item_states.push((format!("{ANNOUNCED}{}", mail.id), None));
            }

            if !item_states.is_empty() {
                let changes = Changes { mails: arrivals, item_states, needs_reconciling, ..Changes::default() };
                self.mailbox.take_in(self.intake, &self.session.account, changes).await?;
            }
            outage.map_or(Ok(()), Err)?;
        }
        match unread {
            Some(failure) => Err(self.intake.all_but(format_args!("a mail cannot be read ({failure})"))),
            None => Ok(all_found),
        }
    }
}

impl Session<'_> {
    /// A mail of the inbox's listing, unless it has no id.
    pub fn candidate(&self, mail: &Value) -> Option<Candidate> {
        let keys = ["id", "date", "message_id", "subject", "from_attendee", "from"];
        let heading = keys.into_iter().filter_map(|key| Some((key, mail.get(key)?.clone()))).collect();
        let date = self.arrived(mail).unwrap_or_else(Utc::now);
        Some(Candidate { id: stored::id(mail)?.into(), date, heading: Some(heading) })
    }

    /// Reads a mail, if it is in the inbox and not older than `since`. One over the `limit` loses its text.
    pub async fn fetch(
        &self,
        candidate: &Candidate,
        since: Option<DateTime<Utc>>,
        limit: usize,
    ) -> Result<Fetched, Refusal> {
        let Session { account, folders, .. } = self;
        let oversize = |mail: Value, size: usize| {
            let arrival = Arrival { oversize: Some(size as u64), ..Stored::new(mail, &[]).arrival(account) };
            Fetched::Mail(Box::new(arrival), candidate.date)
        };
        let mail = match (self.get(&candidate.id).await, &candidate.heading) {
            (Ok(Some(mail)), _) => mail,
            (Ok(None), _) => return Ok(Fetched::NotFound),
            (Err(Refusal { status: Some(413), .. }), heading) => {
                return Ok(heading.clone().map_or(Fetched::NotWanted, |mail| oversize(mail, MAX_RESPONSE_BYTES + 1)));
            }
            (Err(refusal), _) => return Err(refusal),
        };
        let date = self.arrived(&mail).unwrap_or(candidate.date);
        let in_inbox = if folders.of(&mail).is_some() { folders.in_inbox(&mail) } else { candidate.heading.is_some() };
        if !in_inbox || Some(date) < since {
            let is_in_doubt = in_inbox && self.is_dated_by_sender(&mail);
            return Ok(if is_in_doubt { Fetched::DatedEarlier } else { Fetched::NotWanted });
        }
        let flagged = match self.is_starred(&mail).await {
            // The mail must come in all the same. A move asks again, and fails.
            Err(refusal) if refusal.failure.kind == FailureKind::Permanent => false,
            flagged => flagged?,
        };
        let mut stored = self.complete(mail).await?;
        let arrival = Arrival { flagged, ..stored.arrival(account) };
        if arrival.raw.len() <= limit {
            return Ok(Fetched::Mail(Box::new(arrival), date));
        }
        if let Some(fields) = stored.email.as_object_mut() {
            fields.retain(|key, _| !key.starts_with("body"));
        }
        Ok(oversize(stored.email, arrival.raw.len()))
    }
}
