//! The mail that the server already holds. Every folder is opened read-only.

use std::collections::BTreeMap;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::session::{Access, Fetched};
use super::{Actor, Imap};
use crate::connector::history::{self, Found, History, MAX_PAST_BYTES, MAX_SENT, Past, See, SentPage};
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::mail;

const SENT_PAGE: usize = 500;
const PAST_PAGE: usize = 50;
const SENT_HEADERS: &str = "INTERNALDATE BODY.PEEK[HEADER.FIELDS (FROM TO CC BCC IN-REPLY-TO AUTO-SUBMITTED PRECEDENCE X-AUTOREPLY X-AUTORESPOND)]";

#[derive(Serialize, Deserialize)]
struct Position {
    folder: String,
    uid_validity: u32,
    last_uid: u32,
}

#[async_trait]
impl History for Imap {
    async fn sent(&self, position: Option<&str>, receipts: &Receipts) -> Result<SentPage, Failure> {
        let mut actor = self.actor(receipts).await?;
        let page = actor.sent(history::position(position)).await?;
        self.keep(actor, page).await
    }

    async fn received(&self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        let mut actor = self.actor(&Receipts::default()).await?;
        let archive = actor.folders.archive.clone().filter(|archive| archive.exists).map(|archive| archive.name);
        for folder in std::iter::once(actor.folders.inbox.clone()).chain(archive) {
            actor.received(&folder, since, limit, see).await?;
        }
        self.keep(actor, ()).await
    }
}

impl Actor {
    async fn sent(&mut self, position: Option<Position>) -> Result<SentPage, Failure> {
        if !self.folders.sent.exists {
            return Ok(SentPage::default());
        }
        let folder = self.folders.sent.name.clone();
        let selected = self.session.select(&folder, Access::Read).await?;
        let position = position.filter(|at| at.folder == folder && at.uid_validity == selected.uid_validity);
        let mut uids = match &position {
            _ if selected.exists == 0 => Vec::new(),
            Some(at) => self.session.search(&format!("UID {}:*", at.last_uid.saturating_add(1))).await?,
            None => {
                self.session.search(&format!("{}:*", (selected.exists as usize).saturating_sub(MAX_SENT) + 1)).await?
            }
        };
        // `n:*` names the last mail even when its UID is below n.
        uids.retain(|&uid| position.as_ref().is_none_or(|at| uid > at.last_uid));
        let more = uids.len() > SENT_PAGE;
        uids.truncate(SENT_PAGE);
        let Some(&last_uid) = uids.last() else { return Ok(SentPage::default()) };

        let fetched = self.fetch_readable(&uids, SENT_HEADERS, 0).await?.into_values();
        let mails = fetched.filter_map(|sent| mail::sent(&sent.body?, sent.arrived?)).collect();
        let position = Position { folder, uid_validity: selected.uid_validity, last_uid };
        Ok(SentPage { more, ..SentPage::until(&position, mails) })
    }

    async fn received(
        &mut self,
        folder: &str,
        since: DateTime<Utc>,
        limit: usize,
        see: See<'_>,
    ) -> Result<(), Failure> {
        self.session.select(folder, Access::Read).await?;
        // The search goes by the day, in the server's zone.
        let mut uids =
            self.session.search(&format!("SINCE {}", (since - TimeDelta::days(1)).format("%d-%b-%Y"))).await?;
        see(Found::listed(&mut uids, limit));
        let items = format!("FLAGS INTERNALDATE BODY.PEEK[]<0.{MAX_PAST_BYTES}>");
        let past = |mail: Fetched| {
            let (flagged, answered) = (mail.has("\\Flagged"), mail.has("\\Answered"));
            Some(Past { mime: mail.body?, arrived: mail.arrived?, flagged, answered, thread: None })
        };
        for uids in uids.chunks(PAST_PAGE) {
            let mut mails = self.fetch_readable(uids, &items, MAX_PAST_BYTES).await?;
            see(Found::Mails(uids.iter().map(|uid| mails.remove(uid).and_then(past)).collect()));
        }
        Ok(())
    }

    /// A damaged mail makes a server refuse its whole set, and must not hide the others.
    async fn fetch_readable(
        &mut self,
        uids: &[u32],
        items: &str,
        largest: u32,
    ) -> Result<BTreeMap<u32, Fetched>, Failure> {
        let mut mails = BTreeMap::new();
        let answer = self.session.fetch_into(&mut mails, uids, items, largest).await;
        let Err(refusal) = self.session.tolerate(answer)? else { return Ok(mails) };
        for &uid in uids {
            if mails.get(&uid).is_none_or(|mail| mail.body.is_none()) {
                let answer = self.session.fetch_into(&mut mails, &[uid], items, largest).await;
                drop(self.session.tolerate(answer)?);
            }
        }
        if mails.values().any(|mail| mail.body.is_some()) { Ok(mails) } else { Err(refusal) }
    }
}
