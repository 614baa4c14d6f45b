//! The whole inbox, for a reconciliation. It is opened read-only.

use std::collections::{BTreeMap, HashSet};

use super::connection::Connection;
use super::session::Selected;
use super::wire::heading_items;
use crate::connector::Intake;
use crate::connector::mailbox::{Age, BATCH_BYTES, Each, Heading, Listed, Listing, OVERSIZE_BYTES};
use crate::domain::failure::Failure;
use crate::store::Arrival;

const LISTED_AT_ONCE: usize = 10_000;
const SUMMARY: &str = "RFC822.SIZE INTERNALDATE";

impl Connection<'_> {
    pub async fn list(&mut self, intake: &Intake) -> Result<(Listing, Selected), Failure> {
        let (cursor, selected) = self.imap.open_inbox(self.session, intake).await?;
        let undecided: HashSet<u32> = match cursor.backlog_search() {
            Some(search) => self.session.search(&search).await?.into_iter().collect(),
            None => HashSet::new(),
        };
        let is_open = |uid: &u32| *uid > cursor.backlog_end || undecided.contains(uid) || cursor.withheld.contains(uid);

        let mut mails = Vec::new();
        for uids in self.session.search("ALL").await?.chunks(LISTED_AT_ONCE) {
            let mut summaries = BTreeMap::new();
            // What a refusal leaves out gets a key of its own, and so is looked at more closely.
            let open: Vec<u32> = uids.iter().copied().filter(is_open).collect();
            let answer = self.session.fetch_into(&mut summaries, &open, SUMMARY, 0).await;
            drop(self.session.tolerate(answer)?);
            mails.extend(uids.iter().map(|uid| {
                let summary = summaries.get(uid);
                let age = match cursor.horizon.since {
                    None => Age::AfterStart,
                    _ if cursor.resets > 0 => Age::Unknown,
                    _ if is_open(uid) && summary.is_none_or(|mail| cursor.wants(*uid, mail)) => Age::AfterStart,
                    _ => Age::BeforeStart,
                };
                Listed { key: cursor.key(*uid, summary), age }
            }));
        }
        Ok((Listing { mails, start: cursor.horizon.since }, selected))
    }

    pub async fn headings(&mut self, listed: Selected, keys: &[&str]) -> Each<Option<Heading>> {
        let (inbox, uids) = (self.folders.inbox.clone(), uids(keys));
        let items = format!("INTERNALDATE {}", heading_items());
        let mut read = self.fetch_readable((&inbox, listed), &uids, &items, 0).await?;
        let heading = |&uid| {
            let Some(mail) = read.take(uid)? else { return Ok(None) };
            let size = mail.size.unwrap_or(0).into();
            Ok(Some(Heading { header: mail.body.unwrap_or_default(), size, arrived: mail.arrived }))
        };
        Ok(uids.iter().map(heading).collect())
    }

    pub async fn read(&mut self, listed: Selected, keys: &[&str], intake: &Intake) -> Each<Option<Arrival>> {
        let (inbox, uids, limit) = (self.folders.inbox.clone(), uids(keys), intake.max_message_size);
        let sizes = self.session.fetch(&uids, "RFC822.SIZE", 0).await?;
        let size = |uid: &u32| sizes.get(uid).and_then(|mail| mail.size).unwrap_or(BATCH_BYTES as u32);
        let (oversize, whole): (Vec<u32>, Vec<u32>) = uids.iter().partition(|uid| size(uid) as usize > limit);
        let largest = whole.iter().map(size).max().unwrap_or(0);
        let mut read = self.fetch_readable((&inbox, listed), &whole, "FLAGS RFC822.SIZE BODY.PEEK[]", largest).await?;
        let items = format!("FLAGS RFC822.SIZE BODY.PEEK[]<0.{OVERSIZE_BYTES}>");
        let starts = self.fetch_readable((&inbox, listed), &oversize, &items, 0).await?;
        read.mails.extend(starts.mails);
        read.withheld.extend(starts.withheld);
        let arrival = |&uid| Ok(read.take(uid)?.map(|mail| self.imap.arrival(listed.uid_validity, uid, mail, limit)));
        Ok(uids.iter().map(arrival).collect())
    }
}

fn uids(keys: &[&str]) -> Vec<u32> {
    keys.iter().map(|key| key.split(' ').next().and_then(|uid| uid.parse().ok()).unwrap_or(0)).collect()
}
