//! The mail that the server already holds. Every folder is opened read-only.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::session::{Access, Fetched, Selected};
use super::wire::heading_items;
use crate::connector::mailbox::history::{
    self, Found, MAX_PAST_BYTES, MAX_SENT, Past, SENT_FIELDS, See, SentMail, SentPage,
};
use crate::domain::failure::Failure;
use crate::store::Digest;

const SENT_PAGE: usize = 500;
const PAST_PAGE: usize = 50;
/// In how many readings a sent mail that cannot be read is asked for.
const MAX_TRIES: u8 = 3;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    folder: String,
    uid_validity: u32,
    last_uid: u32,
    /// The heading of the mail at `last_uid`. Another mail there shows that the server was restored.
    #[serde(default)]
    heading: Option<Digest>,
    /// The mails that could not be read, and how often.
    #[serde(default)]
    withheld: BTreeMap<u32, u8>,
}

impl Connection<'_> {
    pub async fn sent(&mut self, position: Option<&str>) -> Result<SentPage, Failure> {
        if !self.folders.sent.exists {
            return Ok(SentPage::nothing_new());
        }
        let folder = self.folders.sent.name.clone();
        let selected = self.session.select(&folder, Access::Read).await?;
        let items = format!("RFC822.SIZE INTERNALDATE BODY.PEEK[HEADER.FIELDS ({SENT_FIELDS})]");
        let before = history::position::<Position>(position).unwrap_or_default();
        let goes_on = before.folder == folder && self.still_holds(&before, selected).await?;
        let start = Position { folder: folder.clone(), uid_validity: selected.uid_validity, ..Position::default() };
        let mut at = if goes_on { before.clone() } else { start };

        let mut uids = match at.last_uid {
            _ if selected.exists == 0 => Vec::new(),
            0 => self.session.newest(selected, MAX_SENT).await?,
            last => self.session.after(last).await?,
        };
        let more = uids.len() > SENT_PAGE;
        uids.truncate(SENT_PAGE);
        let asked: Vec<u32> = at.withheld.keys().chain(&uids).copied().collect();
        let read = self.fetch_readable((&folder, selected), &asked, &items, 0).await?;
        if let Some(&last) = uids.last() {
            (at.last_uid, at.heading) = (last, read.mails.get(&last).and_then(|mail| self.imap.heading(mail)));
        }
        let tries = read.withheld.keys().map(|uid| (*uid, at.withheld.get(uid).map_or(1, |tries| tries + 1)));
        at.withheld = tries.filter(|(_, tries)| *tries < MAX_TRIES).collect();
        for (uid, failure) in &read.withheld {
            tracing::warn!("the mail with UID {uid} in Sent cannot be read, and is passed over: {failure}");
        }
        if at == before {
            return Ok(SentPage::nothing_new());
        }
        let sent = |mail: Fetched| {
            let at = mail.arrived.unwrap_or_else(Utc::now);
            Some(SentMail { header: mail.body?, complete: true, at, thread: None })
        };
        Ok(SentPage { more, ..SentPage::until(&at, read.mails.into_values().filter_map(sent).collect()) })
    }

    /// Whether the UIDs up to the position still mean what they did.
    async fn still_holds(&mut self, at: &Position, selected: Selected) -> Result<bool, Failure> {
        if at.uid_validity != selected.uid_validity || self.session.has_gone_back(selected, at.last_uid).await? {
            return Ok(false);
        }
        let last = at.heading.map(|_| at.last_uid);
        let read = self.fetch_readable((&at.folder, selected), last.as_slice(), &heading_items(), 0).await?;
        Ok(read.mails.values().all(|mail| self.imap.heading(mail) == at.heading))
    }

    pub async fn past(&mut self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        let archive = self.folders.archive.clone().filter(|archive| archive.exists).map(|archive| archive.name);
        let items = format!("FLAGS INTERNALDATE BODY.PEEK[]<0.{MAX_PAST_BYTES}>");
        let past = |mail: Fetched| {
            let (flagged, answered) = (mail.has("\\Flagged"), mail.has("\\Answered"));
            Some(Past { mime: mail.body?, arrived: mail.arrived?, flagged, answered, thread: None })
        };
        for folder in std::iter::once(self.folders.inbox.clone()).chain(archive) {
            let selected = self.session.select(&folder, Access::Read).await?;
            // The search goes by the day, in the server's zone.
            let day = (since - TimeDelta::days(1)).format("%d-%b-%Y").to_string();
            let mut uids = self.session.search(&format!("SINCE {day}")).await?;
            see(Found::listed(&mut uids, limit));
            for uids in uids.chunks(PAST_PAGE) {
                let mut mails = self.fetch_readable((&folder, selected), uids, &items, MAX_PAST_BYTES).await?.mails;
                see(Found::Mails(uids.iter().map(|uid| mails.remove(uid).and_then(past)).collect()));
            }
        }
        Ok(())
    }
}
