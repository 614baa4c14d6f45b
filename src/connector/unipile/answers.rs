//! Colleagues' answers in Sent. Only a whole mail shows what it answers and whether a person wrote it, so each is read once.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use serde_json::Value;

use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::stored::{self, Stored};
use crate::failure::Failure;
use crate::mail;
use crate::message::Answered;

/// How many of the newest sent mails are looked through.
const MAX_SENT: usize = 500;
const SIDE_BY_SIDE: usize = 8;

/// What has been read of Sent since the start.
#[derive(Default)]
pub struct Answers {
    /// By Unipile's id: the mail's date, and what it answers.
    read: HashMap<String, (DateTime<Utc>, Option<Answered>)>,
    /// From when, and until when, nothing is missing.
    covered: Option<(DateTime<Utc>, DateTime<Utc>)>,
}

impl Answers {
    pub async fn since(&mut self, since: DateTime<Utc>, session: &Session<'_>) -> Result<Vec<Answered>, Failure> {
        let now = Utc::now();
        let covered = self.covered.filter(|&(from, _)| from <= since);
        let start = covered.map_or(since, |(_, until)| since.max(until - DAY));
        let after = timestamp(start - DAY);
        let listed = session.list(&[session.folders.filter(Role::Sent), ("after", &after)]).await?;
        let dated = listed.iter().filter_map(|mail| Some((stored::id(mail)?, mail.time("date")?)));
        let recent = dated.filter(|&(_, date)| date >= start).take(MAX_SENT);
        let new: Vec<_> = recent.filter(|(id, _)| !self.read.contains_key(*id)).collect();

        for batch in new.chunks(SIDE_BY_SIDE) {
            let mut reads = Vec::new();
            for (id, _) in batch {
                reads.push(session.get(id));
            }
            for (&(id, date), mail) in batch.iter().zip(join_all(reads).await) {
                match mail {
                    Ok(Some(mail)) => {
                        let whole = mail.flag("is_complete") != Some(false);
                        let answer = answered(mail, date);
                        if whole || answer.is_some() {
                            self.read.insert(id.into(), (date, answer));
                        }
                    }
                    Err(refusal) if refusal.is_outage() => return Err(refusal.failure),
                    // One mail that cannot be read hides no other.
                    Ok(None) | Err(_) => {}
                }
            }
        }
        self.read.retain(|_, (date, _)| *date >= since);
        self.covered = Some((since, now));
        Ok(self.read.values().filter_map(|(_, answer)| answer.clone()).collect())
    }
}

fn answered(email: Value, at: DateTime<Utc>) -> Option<Answered> {
    mail::answered(&Stored::new(email, &[]).to_mime(), at)
}
