//! Comparing what the inbox holds with the store, and taking in what is missing.
//!
//! A mail is looked up by its key in the listing, which costs no call. One with a new key is looked up by its heading,
//! which outlasts a renumbering. Only a mail that neither finds is read.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::Serialize;

use super::changes::{before_start, sighted};
use super::{Age, BATCH_BYTES, Driver, Listed, Listing, Mailbox};
use crate::connector::Intake;
use crate::domain::failure::{Failure, unstored};
use crate::domain::place::Place;
use crate::mail;
use crate::store::{Account, Arrival, Budget, Sighting};

const HEADINGS_AT_ONCE: usize = 1000;
const READ_AT_ONCE: usize = 50;
/// A mail may be written this long before it arrives, by the sender's clock.
pub(super) const DELIVERY_TIME: TimeDelta = TimeDelta::days(1);
/// No delay and no ordinary wrong clock explains a date this long before the start.
const LONG_BEFORE: TimeDelta = TimeDelta::days(30);
/// More mails of uncertain age than this are an import, and not stragglers.
const FEW: usize = 10;

#[derive(Debug, Default, Serialize)]
pub struct Reconciled {
    /// What the inbox holds: the sum of the next three.
    pub listed: u64,
    pub accounted: u64,
    pub before_start: u64,
    pub recovered: u64,
    /// Those of `before_start` that may be new after all, and were left alone. They are remembered with the alert
    /// that tells of them.
    #[serde(skip)]
    pub unsure: Vec<Sighting>,
    /// Why a mail could not be read. The counts then lack it, and the reconciliation has not ended.
    #[serde(skip)]
    pub unreadable: Option<Failure>,
}

/// A listed mail that neither its key nor its heading finds in the store.
struct Missing<'a> {
    key: &'a str,
    size: u64,
    sighting: Sighting,
    verdict: Verdict,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Verdict {
    New,
    /// It was not there at the start, though its date is a little earlier or missing.
    Straggler,
    Unsure,
    Old,
}

struct Comparison<'a> {
    driver: Box<dyn Driver + 'a>,
    account: Account,
    intake: &'a Intake,
    counts: Reconciled,
}

impl Mailbox<'_> {
    /// `knows_the_start` says that an earlier reconciliation has ended, so the mail from before the start is known.
    ///
    /// Getting to know that mail stops after `patience`. The result is then `None`, and the next call goes on.
    pub async fn reconcile(
        self,
        intake: &Intake,
        knows_the_start: bool,
        patience: Duration,
    ) -> Result<Option<Reconciled>, Failure> {
        let driver = self.0.connect(&intake.receipts).await?;
        let account = driver.account().clone();
        let mut comparison = Comparison { driver, account, intake, counts: Reconciled::default() };
        let Listing { mut mails, start } = comparison.with_new_keys().await?;
        // Once the mail from before the start is known, one that joins it may be backdated.
        for mail in mails.iter_mut().filter(|mail| mail.age == Age::Doubtful) {
            mail.age = if knows_the_start { Age::Unknown } else { Age::BeforeStart };
        }
        let (old, others): (Vec<_>, Vec<_>) = mails.iter().partition(|mail| mail.age == Age::BeforeStart);

        let mut missing = Vec::new();
        for page in others.chunks(HEADINGS_AT_ONCE) {
            missing.extend(comparison.compare_headings(page, start, knows_the_start).await?);
        }
        comparison.recover(missing).await?;

        // The newest come first, because their dates could not tell them from new mail.
        let began = Instant::now();
        for page in old.rchunks(HEADINGS_AT_ONCE) {
            if began.elapsed() > patience {
                return Ok(None);
            }
            comparison.compare_headings(page, start, knows_the_start).await?;
        }
        let counts = comparison.counts;
        Ok(Some(Reconciled { listed: counts.accounted + counts.before_start + counts.recovered, ..counts }))
    }
}

impl Mailbox<'_> {
    /// Takes in the whole of a mail of which the store has only the `start`. Returns false if it has left the inbox.
    ///
    /// It becomes a message of its own, since a mail's identity is made from all of it.
    pub async fn fetch_whole(
        self,
        intake: &Intake,
        place: Option<&Place>,
        start: &[u8],
        size: u64,
    ) -> Result<bool, Failure> {
        let mut driver = self.0.connect(&intake.receipts).await?;
        let found = match place.and_then(|place| self.0.lasting_key(place)) {
            Some(key) => driver.read(&[&key], intake).await?.pop().transpose()?.flatten().map(|mail| (key, mail)),
            None => search(&mut *driver, intake, start, size).await?,
        };
        let Some((key, mail)) = found else { return Ok(false) };
        if mail.oversize.is_some() {
            return Err(Failure::permanent("the mail is still over `max_message_size`; raise that further"));
        }
        let account = driver.account().clone();
        intake.deliver(&account.id, vec![sighted(&account, &key, mail)], Vec::new()).await?;
        Ok(true)
    }
}

/// The inbox's mail of this size that begins so, with its key.
async fn search(
    driver: &mut dyn Driver,
    intake: &Intake,
    start: &[u8],
    size: u64,
) -> Result<Option<(String, Arrival)>, Failure> {
    for page in driver.list(intake).await?.mails.rchunks(HEADINGS_AT_ONCE) {
        let keys: Vec<_> = page.iter().map(|mail| mail.key.as_str()).collect();
        for (key, heading) in keys.iter().zip(driver.headings(&keys).await?) {
            if matches!(heading, Ok(Some(heading)) if heading.size == size)
                && let Some(mail) = driver.read(&[*key], intake).await?.pop().transpose()?.flatten()
                && mail.oversize.is_none()
                && mail.raw.starts_with(start)
            {
                return Ok(Some(((*key).to_owned(), mail)));
            }
        }
    }
    Ok(None)
}

impl Comparison<'_> {
    /// Counts the mails whose keys are known, forgets the keys that have gone, and returns the other mails.
    async fn with_new_keys(&mut self) -> Result<Listing, Failure> {
        // Read before the listing, so that a key which the poller adds meanwhile is not taken for gone.
        let mut known = self.intake.store.known_keys(&self.account.id).await.map_err(unstored)?;
        let mut listing = self.driver.list(self.intake).await?;
        listing.mails.retain(|mail| {
            let found = known.remove(&self.account.key(&mail.key));
            found.inspect(|&before_start| self.count(before_start)).is_none()
        });
        let gone = known.into_keys().collect();
        self.intake.store.forget_keys(&self.account.id, gone, Utc::now()).await.map_err(unstored)?;
        Ok(listing)
    }

    async fn compare_headings<'m>(
        &mut self,
        mails: &[&'m Listed],
        start: Option<DateTime<Utc>>,
        knows_the_start: bool,
    ) -> Result<Vec<Missing<'m>>, Failure> {
        let keys: Vec<_> = mails.iter().map(|mail| mail.key.as_str()).collect();
        let mut read = Vec::new();
        for (&mail, heading) in mails.iter().zip(self.driver.headings(&keys).await?) {
            let given = match heading {
                Ok(Some(given)) => given,
                Ok(None) => continue,
                Err(_) if mail.age == Age::BeforeStart => super::Heading::default(),
                Err(failure) => {
                    self.counts.unreadable = Some(failure);
                    continue;
                }
            };
            let heading = mail::Heading::read(&given.header, given.size);
            let verdict = match (mail.age, start) {
                (Age::BeforeStart, _) => Verdict::Old,
                (Age::Unknown, Some(start)) => {
                    by_date(heading.as_ref().and_then(|heading| heading.date), given.arrived, start, knows_the_start)
                }
                (Age::AfterStart | Age::Doubtful | Age::Unknown, _) => Verdict::New,
            };
            let sighting = self.account.sighting(&mail.key, heading.as_ref());
            read.push(Missing { key: &mail.key, size: given.size, sighting, verdict });
        }

        let headings = read.iter().filter_map(|mail| mail.sighting.heading).collect();
        let known: HashMap<_, _> = self.intake.store.known_headings(headings).await.map_err(unstored)?;
        let mut settled = Vec::new();
        read.retain(|mail| {
            let found = mail.sighting.heading.and_then(|heading| known.get(&heading).copied());
            let before_start = found.or((mail.verdict == Verdict::Old).then_some(true));
            settled.extend(before_start.map(|before_start| (mail.sighting, before_start)));
            before_start.is_none()
        });
        self.settle(settled).await?;
        Ok(read)
    }

    async fn recover(&mut self, mut missing: Vec<Missing<'_>>) -> Result<(), Failure> {
        let uncertain = missing.iter().filter(|mail| mail.verdict != Verdict::New).count();
        let is_left = |mail: &mut Missing<'_>| {
            mail.verdict == Verdict::Unsure || (mail.verdict == Verdict::Straggler && uncertain > FEW)
        };
        // Without its heading, such a mail is handled if a person moves it out of the inbox and back.
        self.counts.unsure =
            missing.extract_if(.., is_left).map(|it| Sighting { heading: None, ..it.sighting }).collect();
        self.counts.before_start += self.counts.unsure.len() as u64;

        let mut missing = missing.into_iter().peekable();
        while missing.peek().is_some() {
            let mut bytes = 0;
            let fits = |bytes: u64, next: &Missing<'_>| bytes == 0 || bytes + next.size <= BATCH_BYTES;
            let fitting = || missing.next_if(|next| fits(bytes, next)).inspect(|next| bytes += next.size);
            let keys: Vec<_> = std::iter::from_fn(fitting).take(READ_AT_ONCE).map(|mail| mail.key).collect();
            let _share = Budget::shared().share(bytes.min(self.intake.max_message_size as u64)).await;
            self.take(&keys).await?;
        }
        Ok(())
    }

    /// Reads these mails, and takes in those that the store lacks.
    async fn take(&mut self, keys: &[&str]) -> Result<(), Failure> {
        let mut arrivals = Vec::new();
        for (key, read) in keys.iter().zip(self.driver.read(keys, self.intake).await?) {
            match read {
                Ok(mail) => {
                    arrivals.extend(mail.map(|mail| Arrival { late: true, ..sighted(&self.account, key, mail) }))
                }
                Err(failure) => self.counts.unreadable = Some(failure),
            }
        }
        let old = before_start(self.intake, &self.account, &arrivals).await?;
        let mut stored = self.intake.store.known_messages(&arrivals).await.map_err(unstored)?;
        let mut settled = Vec::new();
        arrivals.retain(|arrival| {
            let is_old = old.contains(&arrival.id);
            let is_new = !is_old && self.intake.admits(arrival) && stored.insert(arrival.id.clone());
            settled.extend(arrival.sighting.filter(|_| !is_new).map(|sighting| (sighting, is_old)));
            is_new
        });
        if !arrivals.is_empty() {
            self.counts.recovered += arrivals.len() as u64;
            self.intake.deliver(&self.account.id, arrivals, Vec::new()).await?;
        }
        self.settle(settled).await
    }

    /// Counts and remembers mails that need nothing more, each with whether it came before the start.
    async fn settle(&mut self, mails: Vec<(Sighting, bool)>) -> Result<(), Failure> {
        mails.iter().for_each(|&(_, before_start)| self.count(before_start));
        self.intake.store.note_sightings(&self.account.id, mails, Utc::now()).await.map_err(unstored)
    }

    fn count(&mut self, before_start: bool) {
        *(if before_start { &mut self.counts.before_start } else { &mut self.counts.accounted }) += 1;
    }
}

/// Judges a mail that Postroom has never seen, in an inbox that was reset. A migration may have replaced its time of
/// arrival, and the server's clock may be wrong, so the date that its sender wrote counts for most.
fn by_date(
    written: Option<DateTime<Utc>>,
    arrived: Option<DateTime<Utc>>,
    start: DateTime<Utc>,
    knows_the_start: bool,
) -> Verdict {
    let long_before = |time: Option<DateTime<Utc>>| time.is_some_and(|time| time < start - LONG_BEFORE);
    let earliest = start.trunc_subsecs(0) - if knows_the_start { DELIVERY_TIME } else { TimeDelta::zero() };
    match written {
        Some(written) if written >= earliest => Verdict::New,
        _ if long_before(arrived) && (written.is_none() || long_before(written)) => Verdict::Old,
        _ if knows_the_start && !long_before(written) => Verdict::Straggler,
        _ => Verdict::Unsure,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_reset_the_senders_date_decides_and_a_conflict_is_left_to_a_person() {
        let start = Utc::now();
        let judge = |written: Option<i64>, arrived, knows_the_start| {
            let at = |hours| start + TimeDelta::hours(hours);
            by_date(written.map(at), Some(at(arrived)), start, knows_the_start)
        };
        for knows_the_start in [true, false] {
            assert_eq!(judge(Some(1), -9000, knows_the_start), Verdict::New);
            assert_eq!(judge(Some(-9000), -9000, knows_the_start), Verdict::Old);
            assert_eq!(judge(None, -9000, knows_the_start), Verdict::Old);
            assert_eq!(judge(Some(-9000), 1, knows_the_start), Verdict::Unsure);
        }
        assert_eq!([true, false].map(|knows| judge(Some(-2), 1, knows)), [Verdict::New, Verdict::Unsure]);
        assert_eq!([true, false].map(|knows| judge(Some(-120), -120, knows)), [Verdict::Straggler, Verdict::Unsure]);
        assert_eq!([true, false].map(|knows| judge(None, 1, knows)), [Verdict::Straggler, Verdict::Unsure]);
    }
}
