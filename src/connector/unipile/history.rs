//! The mail that an account already holds.

use std::collections::BTreeSet;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Unipile;
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::stored::{self, Stored};
use crate::connector::history::{self, Found, History, MAX_SENT, Past, See, SentPage};
use crate::evidence::receipt::Receipts;
use crate::failure::Failure;
use crate::mail;
use crate::message::Sent;

/// A listing cannot be resumed, so the first one is bounded by its dates.
const FIRST_READING: TimeDelta = TimeDelta::days(2 * 365);
/// For mail that is indexed late, and for Gmail, which may go by the day alone.
const OVERLAP: TimeDelta = TimeDelta::days(2);
const SIDE_BY_SIDE: usize = 8;

#[derive(Serialize, Deserialize)]
struct Position {
    after: DateTime<Utc>,
    /// The ids that the next listing will show again.
    known: BTreeSet<String>,
}

#[async_trait]
impl History for Unipile {
    async fn sent(&self, position: Option<&str>, receipts: &Receipts) -> Result<SentPage, Failure> {
        let (session, now) = (Session::open(self, receipts).await?, Utc::now());
        let Some(folder) = session.folders.with_role(Role::Sent) else { return Ok(SentPage::default()) };
        let first = || Position { after: now - FIRST_READING, known: BTreeSet::new() };
        let Position { after, known } = history::position(position).unwrap_or_else(first);

        let mut next = Position { after: now - OVERLAP, known: BTreeSet::new() };
        let (mut mails, mut bare) = (Vec::new(), Vec::new());
        let take = |listed: Value| {
            let Some(id) = stored::id(&listed).map(str::to_owned) else { return };
            if listed.time("date").is_some_and(|date| date > next.after - DAY) {
                next.known.insert(id.clone());
            }
            match listed.text("kind") {
                _ if known.contains(&id) || mails.len() + bare.len() >= MAX_SENT => {}
                Some("0_ref") => bare.push(id),
                _ => mails.extend(sent(listed)),
            }
        };
        session.each(&[("folder", &folder.provider_id), ("after", &timestamp(after))], take).await?;
        for ids in bare.chunks(SIDE_BY_SIDE) {
            for mail in join_all(ids.iter().map(|id| session.get(id))).await {
                mails.extend(mail?.and_then(sent));
            }
        }
        Ok(SentPage::until(&next, mails))
    }

    async fn received(&self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        let receipts = Receipts::default();
        let session = Session::open(self, &receipts).await?;
        let folders = &session.folders;
        // Gmail's archive is no folder, so one listing of everything is sorted out here.
        let (mut inbox, mut archive) = (Vec::new(), Vec::new());
        let take = |listed: Value| {
            let own = folders.holds(Role::Sent, &listed) || folders.holds(Role::Drafts, &listed);
            let id = stored::id(&listed).filter(|_| listed.time("date").is_some_and(|date| date >= since));
            if folders.in_inbox(&listed) {
                inbox.extend(id.map(str::to_owned));
            } else if !own && session.is_archived(&listed) {
                archive.extend(id.map(str::to_owned));
            }
        };
        session.each(&[("after", &timestamp(since - DAY))], take).await?;
        for mut ids in [inbox, archive] {
            ids.reverse();
            see(Found::listed(&mut ids, limit));
            for ids in ids.chunks(SIDE_BY_SIDE) {
                let mails = join_all(ids.iter().map(|id| session.past(id))).await;
                see(Found::Mails(mails.into_iter().collect::<Result<_, _>>()?));
            }
        }
        Ok(())
    }
}

impl Session<'_> {
    async fn past(&self, id: &str) -> Result<Option<Past>, Failure> {
        let stored = match self.get(id).await {
            Ok(Some(mail)) => self.complete(mail).await,
            Ok(None) => return Ok(None),
            Err(refusal) => Err(refusal),
        };
        match stored {
            Ok(stored) => Ok(stored.email.time("date").map(|arrived| Past {
                mime: stored.to_mime(),
                arrived,
                flagged: self.folders.is_starred(&stored.email),
                answered: false,
                thread: stored.email.text("thread_id").map(str::to_owned),
            })),
            Err(refusal) if refusal.is_outage() => Err(refusal.failure),
            Err(_) => Ok(None),
        }
    }
}

fn sent(email: Value) -> Option<Sent> {
    let (at, thread) = (email.time("date")?, email.text("thread_id").map(str::to_owned));
    let hidden = email.list("bcc_attendees").iter().filter_map(|attendee| attendee.text("identifier"));
    let hidden: Vec<_> = hidden.map(str::to_lowercase).collect();
    let mut sent = mail::sent(&Stored::new(email, &[]).to_mime(), at)?;
    sent.recipients.extend(hidden);
    Some(Sent { thread, ..sent })
}
