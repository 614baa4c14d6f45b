//! Taking in an IMAP folder's new mail. The folder is opened read-only, so no flag can change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Imap;
use super::connection::has_body;
use super::cursor::Cursor;
use super::session::{Fetched, Selected, Session};
use crate::config::value::Period;
use crate::connector::mailbox::{BATCH_BYTES, BATCH_MAILS, OVERSIZE_BYTES};
use crate::connector::{Intake, Poller};
use crate::domain::failure::{Failure, unstored};
use crate::store::{Arrival, Budget, Share};

/// Each costs a login, and providers lock an account that logs in without end.
const MAX_HANG_UPS: u32 = 30;
const SUMMARY: &str = "FLAGS RFC822.SIZE INTERNALDATE";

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
            None => self.imap.log_in(&intake.receipts).await?,
        };

        // One batch is fetched while the one before it goes to the disk.
        let (imap, room) = (&*self.imap, Semaphore::new(BATCH_BYTES as usize));
        let (batches, fetched) = mpsc::unbounded_channel();
        let round = Round { imap, session: &mut session, intake, room: &room, batches };
        let (withheld, stored) = tokio::join!(round.run(), store(imap, intake, fetched));
        self.session = Some(session).filter(|session| !session.is_broken());
        match stored.and(withheld)? {
            None => Ok(()),
            Some(uid) => Err(intake.all_but(format_args!("the server will not hand over the mail with UID {uid}"))),
        }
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

/// Mails on their way to the store, with the cursor that passes them.
struct Batch<'a> {
    mails: Vec<(String, Arrival)>,
    cursor: Cursor,
    memory: Option<(SemaphorePermit<'a>, Share<'static>)>,
}

/// Commits in order, and nothing after a failure, since each cursor also passes the batches before it.
async fn store(imap: &Imap, intake: &Intake, mut batches: UnboundedReceiver<Batch<'_>>) -> Result<(), Failure> {
    while let Some(Batch { mails, cursor, memory }) = batches.recv().await {
        imap.commit(intake, mails, &cursor, false).await?;
        drop(memory);
    }
    Ok(())
}

struct Round<'a, 'r> {
    imap: &'a Imap,
    session: &'a mut Session,
    intake: &'a Intake,
    /// The bytes that may be fetched and not yet stored: two batches, or one that is large.
    room: &'r Semaphore,
    batches: UnboundedSender<Batch<'r>>,
}

impl<'r> Round<'_, 'r> {
    /// Returns the first UID that the server withholds, if there is any.
    async fn run(mut self) -> Result<Option<u32>, Failure> {
        let (mut cursor, selected) = self.imap.open_inbox(self.session, self.intake).await?;
        for uids in self.new_uids(&cursor, selected).await?.chunks(BATCH_MAILS) {
            self.take(uids, &mut cursor).await?;
        }

        // Last and one by one, since asking for one of these may cost the connection.
        let withheld: Vec<u32> = cursor.withheld.iter().copied().collect();
        let mut still_there = BTreeSet::new();
        for uids in withheld.chunks(BATCH_MAILS) {
            still_there.extend(self.session.present(uids).await?);
        }
        if still_there != cursor.withheld {
            cursor.withheld.clone_from(&still_there);
            self.hand_over(Batch { mails: Vec::new(), cursor: cursor.clone(), memory: None })?;
        }
        for uid in still_there {
            self.take(&[uid], &mut cursor).await?;
        }
        Ok(cursor.withheld.first().copied())
    }

    async fn new_uids(&mut self, cursor: &Cursor, selected: Selected) -> Result<Vec<u32>, Failure> {
        if selected.exists == 0 {
            return Ok(Vec::new());
        }
        let (mut uids, after) = match cursor.backlog_search() {
            Some(search) => (self.session.search(&search).await?, cursor.backlog_end),
            None => (Vec::new(), cursor.last_uid),
        };
        uids.extend(self.session.after(after).await?);
        Ok(uids)
    }

    /// Fetches these mails, in as many batches as their size needs.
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
            let bytes: u64 = sized(false).filter_map(|m| m.1).map(u64::from).sum();
            let room = self.room.acquire_many(bytes.clamp(BATCH_BYTES / 2, BATCH_BYTES) as u32).await;
            let memory = (room.map_err(|closed| unstored(closed.into()))?, Budget::shared().share(bytes).await);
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
                        cursor.remember(uid, self.imap.heading(&mail));
                        let key = cursor.key(uid, Some(&mail));
                        arrivals.push((
                            key,
                            self.imap.arrival(cursor.uid_validity, uid, mail, self.intake.max_message_size),
                        ));
                    }
                    // Stopping here keeps the order, unless it is this mail that drops the connection.
                    _ if fetched.is_err() && cursor.dropped_at.replace(uid) != Some(uid) => break,
                    _ => _ = cursor.withheld.insert(uid),
                }
                cursor.last_uid = cursor.last_uid.max(uid);
            }
            self.hand_over(Batch { mails: arrivals, cursor: cursor.clone(), memory: Some(memory) })?;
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

    fn hand_over(&self, batch: Batch<'r>) -> Result<(), Failure> {
        self.batches.send(batch).map_err(|_| Failure::transient("an earlier batch could not be stored"))
    }
}
