//! The driver, over a session.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use serde_json::Value;

use super::Unipile;
use super::json::Lenient;
use super::search::Search;
use super::session::{SIDE_BY_SIDE, Session};
use super::stored::{self, Stored, UnipilePlace};
use super::sync::{Candidate, Fetched};
use crate::config::unipile::Version;
use crate::config::value::Start;
use crate::connector::Intake;
use crate::connector::mailbox::history::{See, SentPage};
use crate::connector::mailbox::{
    Abilities, Age, Direction, Draft, Driver, Each, Folder, Found, Heading, Listed, Listing, MailService, Moves,
    Moving, OwnDraft, SavedDraft, Sender, Sought,
};
use crate::connector::net::refusal::{Refusal, own_failure};
use crate::domain::action::Skip;
use crate::domain::failure::Failure;
use crate::domain::place::{DriverPlace, Place};
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Arrival};

struct UnipileDriver<'a> {
    unipile: &'a Unipile,
    session: Session<'a>,
    /// The mails that `find` has found, by id and without their text.
    found: HashMap<String, Value>,
    /// The mails that `list` has listed and that may be from after the start, by id.
    listed: HashMap<String, (Age, Candidate)>,
    /// What Unipile called the draft that was just saved.
    saved: Option<String>,
}

#[async_trait]
impl MailService for Unipile {
    async fn connect<'a>(&'a self, receipts: &'a Receipts) -> Result<Box<dyn Driver + 'a>, Failure> {
        let session = Session::open(self, receipts).await?;
        Ok(Box::new(UnipileDriver {
            unipile: self,
            session,
            found: HashMap::new(),
            listed: HashMap::new(),
            saved: None,
        }))
    }

    async fn disconnect(&self) {}

    fn sender(&self) -> Option<&dyn Sender> {
        Some(self)
    }
}

impl UnipileDriver<'_> {
    fn found_at(&self, place: &Place) -> Result<&Value, Failure> {
        let unseen = || Failure::transient("the mail has not been looked at");
        self.found.get(&UnipilePlace::of(place)?.id).ok_or_else(unseen)
    }

    /// The mail, and whether it is flagged.
    async fn find_one(&self, search: &Search, mail: &Sought<'_>) -> Result<Option<(Value, bool)>, Refusal> {
        let (session, folder) = (&self.session, search.folder);
        let found = session.find(mail.message, &UnipilePlace::of(mail.place)?, search).await?;
        // One that does not say where it lies can still be answered. A move refuses it.
        let is_there = |mail: &Value| {
            session.lies_in(folder, mail) || (folder == Folder::Inbox && session.folders.of(mail).is_none())
        };
        let Some(mail) = found.filter(is_there) else { return Ok(None) };
        let flagged = session.is_starred(&mail).await?;
        Ok(Some((mail, flagged)))
    }
}

#[async_trait]
impl Driver for UnipileDriver<'_> {
    fn account(&self) -> &Account {
        &self.session.account
    }

    fn abilities(&self) -> Abilities {
        let has_no_archive = matches!(self.session.archive(), Ok(None)) && !self.session.is_gmail;
        Abilities {
            archives: if has_no_archive { Moves::Never } else { Moves::AtOnce },
            restores: Moves::AtOnce,
            archive_holds_all: false,
            // API v1 has no route for it.
            deletes_drafts: self.session.version() == Version::V2,
            lags: true,
        }
    }

    async fn find(&mut self, folder: Folder, mails: &[Sought<'_>]) -> Each<Option<Found>> {
        let places: Vec<_> = mails.iter().filter_map(|mail| UnipilePlace::of(mail.place).ok()).collect();
        let (search, mut results) = (Search::new(folder, &places), Vec::new());
        for mails in mails.chunks(SIDE_BY_SIDE) {
            let mut looks = Vec::new();
            for mail in mails {
                looks.push(self.find_one(&search, mail));
            }
            for found in join_all(looks).await {
                let note = |(mut mail, flagged): (Value, bool)| {
                    let place = stored::place(&mail);
                    let seen = mail.flag("is_unread") == Some(false) || mail.text("read_date").is_some();
                    let is_text = |key: &str| key.starts_with("body") || key == "headers";
                    mail.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| !is_text(key)));
                    self.found.insert(place.id.clone(), mail);
                    Found { place: place.to_place(), flagged, seen, answered: false, deleted: false }
                };
                results.push(own_failure(found)?.map(|found| found.map(note)));
            }
        }
        Ok(results)
    }

    async fn move_many(&mut self, direction: Direction, mails: &[Moving<'_>]) -> Each<Result<Option<Place>, Skip>> {
        let mut batch = Vec::new();
        for mail in mails {
            batch.push((mail.message, self.found_at(mail.place)?));
        }
        Ok(self.session.move_many(direction, &batch).await)
    }

    async fn put_draft(&mut self, draft: &Draft<'_>, parent: &Place) -> Result<(), Failure> {
        let parent = self.found_at(parent)?;
        self.saved = match self.session.version() {
            Version::V1 => self.session.save_v1(draft, parent).await?,
            Version::V2 => self.session.save_v2(draft, parent).await?,
        };
        Ok(())
    }

    async fn find_draft(&mut self, draft: &Draft<'_>) -> Result<Option<SavedDraft>, Failure> {
        self.session.find_draft(draft, self.saved.as_deref(), &self.unipile.draft_ids).await
    }

    async fn get_drafts(&mut self, drafts: &[OwnDraft<'_>]) -> Result<Vec<Option<SavedDraft>>, Failure> {
        self.session.get_drafts(drafts, &self.unipile.draft_ids).await
    }

    async fn delete_draft(&mut self, draft: &SavedDraft) -> Result<(), Failure> {
        match self.session.version() {
            Version::V1 => Err(Failure::permanent("Unipile's API v1 cannot delete a draft; delete it by hand")),
            Version::V2 => self.session.delete_draft(&draft.id).await,
        }
    }

    async fn sent(&mut self, position: Option<&str>) -> Result<SentPage, Failure> {
        self.session.sent(position).await
    }

    async fn list(&mut self, intake: &Intake) -> Result<Listing, Failure> {
        let start = self.unipile.cursor(intake, Utc::now()).await?.0.since;
        // Dates are whole seconds, so only the poller could tell for a mail of the start's own second.
        let from_now = self.unipile.config.start == Start::Now;
        let is_earlier = |date| start.is_some_and(|start| date < start || (from_now && date == start));
        let (mut mails, mut ids) = (Vec::new(), HashSet::new());
        let session = &self.session;
        let take = |listed: Value| {
            let Some(mail) = session.candidate(&listed).filter(|mail| ids.insert(mail.id.clone())) else { return };
            let is_postdated = start.is_some() && mail.is_postdated();
            let age = match is_earlier(mail.date) {
                earlier if (earlier || is_postdated) && session.is_dated_by_sender(&listed) => Age::Doubtful,
                true => Age::BeforeStart,
                false => Age::AfterStart,
            };
            mails.push(Listed { key: mail.id.clone(), age });
            self.listed.extend((age != Age::BeforeStart).then(|| (mail.id.clone(), (age, mail))));
        };
        session.each(Some(&session.folders.inbox), &[], take).await?;
        mails.reverse();
        Ok(Listing { mails, start })
    }

    /// A time of arrival outlasts a migration, so only a mail that has none needs to be known by its heading.
    async fn headings(&mut self, keys: &[&str]) -> Each<Option<Heading>> {
        let heading = |key: &str| {
            let (_, mail) = self.listed.get(key).filter(|(age, _)| *age == Age::Doubtful)?;
            Some(Heading { header: Stored::new(mail.heading.clone()?, &[]).to_mime(), ..Heading::default() })
        };
        Ok(keys.iter().map(|key| Ok(Some(heading(key).unwrap_or_default()))).collect())
    }

    async fn read(&mut self, keys: &[&str], intake: &Intake) -> Each<Option<Arrival>> {
        let mut results = Vec::new();
        for &key in keys {
            let fetched = match self.listed.get(key) {
                Some((_, mail)) => own_failure(self.session.fetch(mail, None, intake.max_message_size).await)?,
                None => Ok(Fetched::NotFound),
            };
            results.push(fetched.map(|fetched| if let Fetched::Mail(mail, _) = fetched { Some(*mail) } else { None }));
        }
        Ok(results)
    }

    async fn past(&mut self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        self.session.past(since, limit, see).await
    }
}
