//! Taking in an IMAP folder's new mail. The folder is opened read-only, so no flag can change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::Imap;
use super::folders::inbox_name;
use super::session::{Access, Fetched, Selected, Session};
use crate::action::{ImapPlace, Place};
use crate::config::value::{Period, Start};
use crate::connector::{Intake, Poller};
use crate::failure::Failure;
use crate::store::Arrival;

const BATCH_MESSAGES: usize = 256;
const BATCH_BYTES: u64 = 8 << 20;
/// Of a mail over the size limit only this much is stored, which is enough to name it.
const OVERSIZE_BYTES: u32 = 64 << 10;
/// How far the server's clock and time zone may be from ours.
const CLOCK_SLACK: TimeDelta = TimeDelta::days(1);
/// How many of the newest mails a start from now remembers.
const REMEMBERED: u32 = 200;
/// Each costs a login, and providers lock an account that logs in without end.
const MAX_HANG_UPS: u32 = 30;
const SUMMARY: &str = "FLAGS RFC822.SIZE INTERNALDATE";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Cursor {
    uid_validity: u32,
    /// Every UID up to this one is stored, or from before the start, or in `withheld`.
    last_uid: u32,
    /// UIDs that the server will not hand over, or that a lost connection left in doubt. Each sync asks for them again.
    withheld: BTreeSet<u32>,
    /// The UID at which the connection last dropped. A second drop there counts it as withheld.
    dropped_at: Option<u32>,
    /// Mail up to this UID was there before the cursor was, so only `horizon` can tell whether it is new.
    backlog_end: u32,
    horizon: Horizon,
}

/// What came before the start. Unlike a UID, it still holds when UIDVALIDITY changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Horizon {
    since: Option<DateTime<Utc>>,
    /// The arrival and size of mail that is dated after `since` and yet was there at the start.
    except: BTreeSet<(DateTime<Utc>, u32)>,
}

impl Cursor {
    fn wants(&self, uid: u32, mail: &Fetched) -> bool {
        let Horizon { since, except } = &self.horizon;
        let old =
            |arrived| since.is_some_and(|since| arrived < since) || except.contains(&(arrived, mail.size.unwrap_or(0)));
        uid > self.backlog_end || !mail.arrived.is_some_and(old)
    }
}

pub struct ImapPoller {
    imap: Arc<Imap>,
    session: Option<Session>,
    /// How many IDLEs in a row have soon lost their connection.
    hang_ups: u32,
}

impl ImapPoller {
    pub fn new(imap: Arc<Imap>) -> Self {
        Self { imap, session: None, hang_ups: 0 }
    }
}

#[async_trait]
impl Poller for ImapPoller {
    async fn sync(&mut self, intake: &Intake) -> Result<(), Failure> {
        if let Some(login) = self.imap.config.oauth_login.as_ref().filter(|_| self.session.is_some()) {
            crate::connector::oauth::check_alive(login, &intake.receipts).await?;
        }
        let mut session = match self.session.take() {
            Some(session) => session,
            None => Session::open(&self.imap.config, &intake.receipts).await?,
        };
        let inbox = inbox_name(&self.imap.config);
        let synced = Round { imap: &self.imap, session: &mut session, intake, inbox }.run().await;
        self.session = Some(session).filter(|session| !session.is_broken());
        synced
    }

    fn interval(&self) -> Duration {
        if !self.session.as_ref().is_some_and(|session| session.can("IDLE")) {
            return self.imap.poll();
        }
        // Yahoo drops a longer IDLE, and Gmail one of ten minutes.
        let renewal = Period::or_seconds(self.imap.config.idle_renewal, 180);
        self.imap.config.poll.map_or(renewal, |poll| poll.0.min(renewal))
    }

    async fn wait(&mut self) {
        let interval = self.interval();
        let Some(mut session) = self.session.take_if(|session| session.can("IDLE")) else {
            return tokio::time::sleep(interval).await;
        };
        // The next sync reconnects, and reports whatever is still wrong.
        let started = Instant::now();
        let idled = session.idle(interval).await;
        let hung_up = session.is_broken() && started.elapsed() < self.imap.poll();
        self.hang_ups = if hung_up { self.hang_ups.saturating_add(1) } else { 0 };
        if let Err(failure) = idled {
            tracing::debug!("IDLE ended: {failure}");
            if self.hang_ups == MAX_HANG_UPS {
                tracing::warn!("IDLE keeps failing, so the mailbox is polled until it works again: {failure}");
            }
            let at_once = session.is_broken() && self.hang_ups < MAX_HANG_UPS;
            tokio::time::sleep(if at_once { Duration::from_millis(200) } else { self.imap.poll() }).await;
        }
        self.session = Some(session).filter(|session| !session.is_broken());
    }

    async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.logout().await;
        }
    }
}

struct Round<'a> {
    imap: &'a Imap,
    session: &'a mut Session,
    intake: &'a Intake,
    inbox: String,
}

impl Round<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        let selected = self.session.select(&self.inbox, Access::Read).await?;
        let mut cursor = self.cursor(selected).await?;
        for uids in self.new_uids(&cursor, selected).await?.chunks(BATCH_MESSAGES) {
            self.take(uids, &mut cursor).await?;
        }

        // Last and one by one, since asking for one of these may cost the connection.
        let withheld: Vec<u32> = cursor.withheld.iter().copied().collect();
        let mut still_there = BTreeSet::new();
        for uids in withheld.chunks(BATCH_MESSAGES) {
            still_there.extend(self.session.present(uids).await?);
        }
        if still_there != cursor.withheld {
            cursor.withheld.clone_from(&still_there);
            self.commit(Vec::new(), &cursor).await?;
        }
        for uid in still_there {
            self.take(&[uid], &mut cursor).await?;
        }
        match cursor.withheld.first() {
            None => Ok(()),
            Some(uid) => Err(Failure::transient(format!(
                "the server will not hand over the mail with UID {uid}; other mail is handled; if this lasts, move that mail away"
            ))),
        }
    }

    async fn cursor(&mut self, selected: Selected) -> Result<Cursor, Failure> {
        let stored: Option<Cursor> = self.intake.cursor(&self.imap.account.id).await?;
        if let Some(cursor) = stored.as_ref().filter(|cursor| cursor.uid_validity == selected.uid_validity) {
            return Ok(cursor.clone());
        }
        // Some servers omit UIDNEXT, so the end is found by asking for the last mails.
        let newest = match selected.exists {
            0 => Vec::new(),
            count => self.session.search(&format!("{}:*", count.saturating_sub(REMEMBERED) + 1)).await?,
        };
        let backlog_end = newest.last().copied().unwrap_or(0);
        let mut cursor = Cursor { uid_validity: selected.uid_validity, backlog_end, ..Cursor::default() };
        match (stored, self.imap.config.start) {
            (Some(void), _) => {
                tracing::warn!("the server has renumbered {}; reading it again by date", self.inbox);
                cursor.horizon = void.horizon;
            }
            (None, Start::Now) => {
                cursor.last_uid = backlog_end;
                cursor.horizon = self.horizon_of_now(&newest, selected).await?;
            }
            (None, start) => cursor.horizon.since = self.intake.since(start),
        }
        self.commit(Vec::new(), &cursor).await?;
        Ok(cursor)
    }

    async fn horizon_of_now(&mut self, newest: &[u32], selected: Selected) -> Result<Horizon, Failure> {
        let mails = self.session.fetch(newest, SUMMARY, 0).await?;
        let known: BTreeSet<_> = mails.values().filter_map(|mail| mail.arrived.zip(mail.size)).collect();
        let now = Utc::now();
        let mut since = now - CLOCK_SLACK;
        if let Some((oldest, _)) = known.first().filter(|_| selected.exists > REMEMBERED) {
            since = since.max(now.min(*oldest) + TimeDelta::seconds(1));
        }
        Ok(Horizon { since: Some(since), except: known.into_iter().filter(|(arrived, _)| *arrived >= since).collect() })
    }

    async fn new_uids(&mut self, cursor: &Cursor, selected: Selected) -> Result<Vec<u32>, Failure> {
        if selected.exists == 0 {
            return Ok(Vec::new());
        }
        let (mut uids, mut after) = (Vec::new(), cursor.last_uid);
        if let Some(since) = cursor.horizon.since.filter(|_| after < cursor.backlog_end) {
            let day = (since - CLOCK_SLACK).format("%d-%b-%Y");
            uids = self.session.search(&format!("UID {}:{} SINCE {day}", after + 1, cursor.backlog_end)).await?;
            after = cursor.backlog_end;
        }
        // `n:*` names the last mail even when its UID is below n (RFC 3501 §6.4.8).
        let later = self.session.search(&format!("UID {}:*", after.saturating_add(1))).await?;
        uids.extend(later.into_iter().filter(|&uid| uid > after));
        Ok(uids)
    }

    /// Stores these mails, in as many commits as their size needs.
    async fn take(&mut self, uids: &[u32], cursor: &mut Cursor) -> Result<(), Failure> {
        let mut mails = BTreeMap::new();
        self.fetch_each(&mut mails, uids, SUMMARY, 0, |mail| mail.size.is_some()).await?;
        let limit = self.intake.max_message_size as u64;
        let size = |uid: &u32| mails.get(uid).filter(|mail| cursor.wants(*uid, mail)).and_then(|mail| mail.size);
        let (mut groups, mut bytes) = (Vec::<Vec<(u32, Option<u32>)>>::new(), u64::MAX);
        for (uid, size) in uids.iter().map(|uid| (*uid, size(uid))) {
            bytes = bytes.saturating_add(size.map_or(0, u64::from).min(limit));
            match groups.last_mut().filter(|_| bytes <= BATCH_BYTES) {
                Some(group) => group.push((uid, size)),
                None => {
                    groups.push(vec![(uid, size)]);
                    bytes = size.map_or(0, u64::from);
                }
            }
        }

        for group in groups {
            let sized = |over: bool| {
                group.iter().filter(move |(_, size)| size.is_some_and(|size| (u64::from(size) > limit) == over))
            };
            let (whole, oversize): (Vec<_>, Vec<_>) =
                (sized(false).map(|m| m.0).collect(), sized(true).map(|m| m.0).collect());
            let largest = sized(false).filter_map(|(_, size)| *size).max().unwrap_or(0);
            let mut fetched = self.fetch_each(&mut mails, &whole, "BODY.PEEK[]", largest, has_body).await;
            if fetched.is_ok() {
                let items = format!("BODY.PEEK[]<0.{OVERSIZE_BYTES}>");
                fetched = self.fetch_each(&mut mails, &oversize, &items, 0, has_body).await;
            }

            let mut arrivals = Vec::new();
            for (uid, _) in group {
                match mails.remove(&uid) {
                    Some(mail) if !cursor.wants(uid, &mail) => _ = cursor.withheld.remove(&uid),
                    Some(mail) if has_body(&mail) => {
                        cursor.withheld.remove(&uid);
                        arrivals.push(self.arrival(uid, mail, cursor));
                    }
                    // Stopping here keeps the order, unless it is this mail that drops the connection.
                    _ if fetched.is_err() && cursor.dropped_at.replace(uid) != Some(uid) => break,
                    _ => _ = cursor.withheld.insert(uid),
                }
                cursor.last_uid = cursor.last_uid.max(uid);
            }
            if fetched.is_ok() {
                self.mark_returned(&mut arrivals, cursor).await?;
            } else {
                // Only the archive can tell whether these were dragged back, so they wait for a connection.
                let archived = self.intake.archived(&arrivals).await?;
                for arrival in arrivals.extract_if(.., |arrival| archived.contains_key(&arrival.id)) {
                    if let Some(Place::Imap(place)) = &arrival.place {
                        cursor.withheld.insert(place.uid);
                    }
                }
            }
            self.commit(arrivals, cursor).await?;
            fetched?;
        }
        Ok(())
    }

    /// A server that refuses a set may still hand over all but one of it. Only a lost connection is an error.
    async fn fetch_each(
        &mut self,
        mails: &mut BTreeMap<u32, Fetched>,
        uids: &[u32],
        items: &str,
        largest: u32,
        complete: fn(&Fetched) -> bool,
    ) -> Result<(), Failure> {
        let answer = self.session.fetch_into(mails, uids, items, largest).await;
        if self.session.tolerate(answer)?.is_err() && uids.len() > 1 {
            for &uid in uids {
                if !mails.get(&uid).is_some_and(complete) {
                    let answer = self.session.fetch_into(mails, &[uid], items, largest).await;
                    drop(self.session.tolerate(answer)?);
                }
            }
        }
        Ok(())
    }

    fn arrival(&self, uid: u32, mail: Fetched, cursor: &Cursor) -> Arrival {
        let (size, flagged) = (mail.size.unwrap_or(0), mail.has("\\Flagged"));
        let (folder, uid_validity) = (self.inbox.clone(), cursor.uid_validity);
        let place = |message_id| Place::Imap(ImapPlace { folder, uid_validity, uid, message_id, size });
        let mut body = mail.body.unwrap_or_default();
        // Exchange only estimates sizes.
        let bytes = body.len().max(size as usize);
        let oversize = (bytes > self.intake.max_message_size).then_some(bytes as u64);
        if oversize.is_some() {
            body.truncate(OVERSIZE_BYTES as usize);
        }
        Arrival { flagged, oversize, ..self.imap.account.mail(body, place) }
    }

    /// An archived mail that shows up again was dragged back if the archive no longer holds it.
    async fn mark_returned(&mut self, arrivals: &mut [Arrival], cursor: &Cursor) -> Result<(), Failure> {
        let archived = self.intake.archived(arrivals).await?;
        if archived.is_empty() {
            return Ok(());
        }
        for arrival in arrivals {
            let Some(Place::Imap(place)) = archived.get(&arrival.id) else { continue };
            let selected = self.session.select(&place.folder, Access::Read).await;
            let held = match self.session.tolerate(selected)? {
                Ok(archive) => self.session.find(&self.imap.account, &arrival.id, place, archive).await?.is_some(),
                Err(_) => false,
            };
            // Gmail's All Mail holds it either way, and Gmail itself drops a second delivery.
            arrival.returned = !held || self.session.can("X-GM-EXT-1");
        }
        if self.session.select(&self.inbox, Access::Read).await?.uid_validity != cursor.uid_validity {
            return Err(Failure::transient("the server renumbered the folder during a sync"));
        }
        // Selecting again has swallowed any announcement of newer mail.
        self.session.expect_mail();
        Ok(())
    }

    async fn commit(&self, arrivals: Vec<Arrival>, cursor: &Cursor) -> Result<(), Failure> {
        self.intake.commit(&self.imap.account.id, arrivals, cursor, Vec::new()).await
    }
}

/// Some servers answer an empty string for a body that they cannot read.
fn has_body(mail: &Fetched) -> bool {
    mail.body.as_ref().is_some_and(|body| !body.is_empty() || mail.size == Some(0))
}
