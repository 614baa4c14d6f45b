//! The mail that an account already holds.

use std::collections::BTreeSet;

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, SIDE_BY_SIDE, Session};
use super::stored::{self, Stored};
use crate::config::unipile::Version;
use crate::connector::mailbox::history::{
    self, ANSWERS_MATTER_FOR, Found, MAX_SENT, MAX_WHOLE, Past, See, SentMail, SentPage,
};
use crate::connector::net::refusal::Refusal;
use crate::domain::failure::Failure;

/// A listing cannot be resumed, so the first one is bounded by its dates.
const FIRST_READING: TimeDelta = TimeDelta::days(2 * 365);
/// For mail that is indexed late, and for Gmail, which may go by the day alone.
const OVERLAP: TimeDelta = TimeDelta::days(2);

#[derive(Serialize, Deserialize)]
struct Position {
    after: DateTime<Utc>,
    /// The ids that the next listing will show again.
    known: BTreeSet<String>,
    /// The ids of the mails that could not be read. Each is asked for once more.
    #[serde(default)]
    missed: BTreeSet<String>,
}

impl Session<'_> {
    pub async fn sent(&self, position: Option<&str>) -> Result<SentPage, Failure> {
        let Some(folder) = self.folders.with_role(Role::Sent) else { return Ok(SentPage::nothing_new()) };
        let now = Utc::now();
        let from = |after| Position { after, known: BTreeSet::new(), missed: BTreeSet::new() };
        let Position { after, known, missed } =
            history::position(position).unwrap_or_else(|| from(now - FIRST_READING));

        let (mut next, mut mails, mut to_read) = (from(now - OVERLAP), Vec::new(), Vec::new());
        let take = |listed: Value| {
            let Some(id) = stored::id(&listed).map(str::to_owned) else { return };
            if listed.time("date").is_some_and(|date| date > next.after - DAY) {
                next.known.insert(id.clone());
            }
            let matters = to_read.len() < MAX_WHOLE && listed.time("date") > Some(now - ANSWERS_MATTER_FOR);
            match listed.text("kind") == Some("0_ref") {
                _ if known.contains(&id) || mails.len() + to_read.len() >= MAX_SENT => {}
                true => to_read.push((id, None)),
                // API v2 lists a mail with its headers.
                false if !listed.list("headers").is_empty() => mails.extend(sent(listed, true)),
                false if matters => to_read.push((id, sent(listed, false))),
                false => mails.extend(sent(listed, false)),
            }
        };
        self.each(Some(folder), &[("after", &timestamp(after))], take).await?;

        for batch in to_read.chunks_mut(SIDE_BY_SIDE) {
            let mut reads = Vec::new();
            for (id, _) in batch.iter() {
                reads.push(self.get(id));
            }
            let read = join_all(reads).await;
            for ((id, as_listed), mail) in batch.iter_mut().zip(read) {
                match mail {
                    Ok(mail) => {
                        if mail.as_ref().is_none_or(|mail| mail.flag("is_complete") == Some(false)) {
                            next.known.remove(id);
                        }
                        mails.extend(mail.and_then(|mail| sent(mail, true)));
                    }
                    Err(refusal) if refusal.is_outage() && refusal.status.is_some() => return Err(refusal.failure),
                    // If Unipile still answers, it is this mail's fault, and it must hide no other.
                    Err(refusal) => {
                        self.check_connected().await?;
                        tracing::warn!("a mail in Sent cannot be read, and is passed over: {}", refusal.failure);
                        if !missed.contains(id) {
                            next.known.remove(id);
                            next.missed.insert(id.clone());
                        }
                        mails.extend(as_listed.take());
                    }
                }
            }
        }
        Ok(SentPage::until(&next, mails))
    }

    pub async fn past(&self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        let folders = &self.folders;
        // Gmail's archive is no folder, so one listing of everything is sorted out here. For an IMAP account, API v2
        // has such a listing only after a full sync.
        let listings = if self.is_gmail || self.version() == Version::V1 {
            vec![None]
        } else {
            [Some(&folders.inbox), self.existing_archive().ok().flatten()].into_iter().flatten().map(Some).collect()
        };
        let (mut inbox, mut archive) = (Vec::new(), Vec::new());
        let mut take = |listed: Value| {
            let own = folders.holds(Role::Sent, &listed) || folders.holds(Role::Drafts, &listed);
            let id = stored::id(&listed).filter(|_| self.arrived(&listed) >= Some(since));
            if folders.in_inbox(&listed) {
                inbox.extend(id.map(str::to_owned));
            } else if !own && self.is_archived(&listed) {
                archive.extend(id.map(str::to_owned));
            }
        };
        for folder in listings {
            self.each(folder, &[("after", &timestamp(since - DAY))], &mut take).await?;
        }
        for mut ids in [inbox, archive] {
            ids.reverse();
            see(Found::listed(&mut ids, limit));
            for ids in ids.chunks(SIDE_BY_SIDE) {
                let mut mails = Vec::new();
                for mail in join_all(ids.iter().map(|id| self.one_past(id))).await {
                    mails.push(mail.or_else(|refusal| if refusal.is_outage() { Err(refusal) } else { Ok(None) })?);
                }
                see(Found::Mails(mails));
            }
        }
        Ok(())
    }

    async fn one_past(&self, id: &str) -> Result<Option<Past>, Refusal> {
        let Some(mail) = self.get(id).await? else { return Ok(None) };
        let flagged = self.is_starred(&mail).await?;
        let stored = self.complete(mail).await?;
        Ok(self.arrived(&stored.email).map(|arrived| Past {
            mime: stored.to_mime(),
            arrived,
            flagged,
            answered: false,
            thread: stored.email.text("thread_id").map(str::to_owned),
        }))
    }
}

fn sent(email: Value, complete: bool) -> Option<SentMail> {
    let (at, thread) = (email.time("date")?, email.text("thread_id").map(str::to_owned));
    let hidden = stored::people(&email, "bcc").iter().filter_map(stored::address);
    let hidden: Vec<_> = hidden.map(|address| format!("<{}>", address.replace(['<', '>', '\r', '\n'], ""))).collect();
    let mut header =
        if hidden.is_empty() { Vec::new() } else { format!("Bcc: {}\r\n", hidden.join(", ")).into_bytes() };
    header.extend_from_slice(history::header(&Stored::new(email, &[]).to_mime()));
    Some(SentMail { header, complete, at, thread })
}
