//! The mail that a mailbox already holds.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::api::{AT_ONCE, Request};
use super::json::{addresses, text, time, timestamp};
use super::reading::{HEADER_BYTES, Sorter, is_flagged};
use super::{Graph, LIST};
use crate::connector::mailbox::history::{
    self, ANSWERS_MATTER_FOR, Found, MAX_PAST_BYTES, MAX_SENT, MAX_WHOLE, Past, See, SentMail, SentPage,
};
use crate::connector::net::refusal::{Refusal, if_found};
use crate::domain::failure::Failure;
use crate::evidence::receipt::Receipts;

/// For a mail that reaches Sent Items after it was sent, such as from a laptop that was offline.
const OVERLAP: TimeDelta = TimeDelta::days(2);

#[derive(Default, Serialize, Deserialize)]
struct Position {
    after: DateTime<Utc>,
    /// The ids that the next listing will show again.
    known: BTreeSet<String>,
}

impl Graph {
    /// A folder's mail since a time, newest first. Graph wants the order's field to lead the filter.
    fn since(&self, folder: &str, field: &str, since: DateTime<Utc>, select: &str) -> Request {
        let (filter, order) = (format!("{field} ge {}", timestamp(since)), format!("{field} desc"));
        let query = [("$filter", filter.as_str()), ("$orderby", order.as_str()), ("$select", select), ("$top", "500")];
        self.api.request(LIST, &[folder]).query(&query)
    }

    pub(super) async fn sent(&self, position: Option<&str>, receipts: &Receipts) -> Result<SentPage, Failure> {
        let Position { after, known } = history::position(position).unwrap_or_default();
        let now = Utc::now();
        let mut next = Position { after: now - OVERLAP, known: BTreeSet::new() };
        let (mut mails, mut to_read) = (Vec::new(), Vec::new());
        let take = |listed: Value| {
            let Some(id) = text(&listed, "/id") else { return true };
            let at = time(&listed, "/sentDateTime").unwrap_or(now);
            if at >= next.after - TimeDelta::seconds(1) {
                next.known.insert(id.to_owned());
            }
            if !known.contains(id) {
                let mail = SentMail { header: self.people(&listed), complete: false, at, thread: None };
                if to_read.len() < MAX_WHOLE && at > now - ANSWERS_MATTER_FOR {
                    to_read.push((id.to_owned(), mail));
                } else {
                    mails.push(mail);
                }
            }
            mails.len() + to_read.len() < MAX_SENT
        };
        let select = "sentDateTime,toRecipients,ccRecipients,bccRecipients";
        self.api.each(self.since("sentitems", "sentDateTime", after, select), receipts, take).await?;

        let mut sorter = Sorter::new(self, receipts);
        for batch in to_read.chunks_mut(AT_ONCE) {
            let mut reads = Vec::new();
            for (id, _) in batch.iter() {
                reads.push(self.api.mime(id, HEADER_BYTES, receipts));
            }
            let reads = join_all(reads).await;
            for ((id, mail), read) in batch.iter_mut().zip(reads) {
                match sorter.sort(read).await? {
                    Ok((raw, _)) => {
                        mail.header = history::header(&raw).to_vec();
                        mail.complete = true;
                    }
                    Err(failure) => {
                        tracing::warn!("a mail in Sent Items cannot be read, and is passed over: {failure}");
                        next.known.remove(id.as_str());
                    }
                }
            }
        }
        mails.extend(to_read.into_iter().map(|(_, mail)| mail));
        mails.sort_by_key(|mail| mail.at);
        Ok(SentPage::until(&next, mails))
    }

    /// A header that only names the people.
    fn people(&self, listed: &Value) -> Vec<u8> {
        let all = ["/toRecipients", "/ccRecipients", "/bccRecipients"].map(|key| addresses(listed, key)).concat();
        let all: Vec<_> =
            all.iter().map(|address| format!("<{}>", address.replace(['<', '>', '\r', '\n'], ""))).collect();
        format!("From: <{}>\r\nTo: {}\r\n\r\n", self.config.mailbox, all.join(", ")).into_bytes()
    }

    pub(super) async fn past(
        &self,
        folder: &str,
        since: DateTime<Utc>,
        limit: usize,
        see: See<'_>,
        receipts: &Receipts,
    ) -> Result<(), Failure> {
        let mut listed = Vec::new();
        let take = |mail: Value| {
            listed.push(mail);
            true
        };
        let request = self.since(folder, "receivedDateTime", since, "receivedDateTime,flag,isRead");
        self.api.each(request, receipts, take).await?;
        listed.reverse();
        see(Found::listed(&mut listed, limit));
        let mut sorter = Sorter::new(self, receipts);
        for batch in listed.chunks(AT_ONCE) {
            let (mut reads, mut mails) = (Vec::new(), Vec::new());
            for mail in batch {
                reads.push(self.one_past(mail, receipts));
            }
            for read in join_all(reads).await {
                mails.push(sorter.sort(read).await?.ok().flatten());
            }
            see(Found::Mails(mails));
        }
        Ok(())
    }

    async fn one_past(&self, listed: &Value, receipts: &Receipts) -> Result<Option<Past>, Refusal> {
        let (Some(id), Some(arrived)) = (text(listed, "/id"), time(listed, "/receivedDateTime")) else {
            return Ok(None);
        };
        let Some((raw, _)) = if_found(self.peek(id, listed, MAX_PAST_BYTES as usize, receipts).await)? else {
            return Ok(None);
        };
        let mime = self.with_calendar(id, listed, raw, receipts).await?;
        Ok(Some(Past { mime, arrived, flagged: is_flagged(listed), answered: false, thread: None }))
    }
}
