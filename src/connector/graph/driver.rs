//! What the rules in `connector::mailbox` ask of a mailbox, as calls to Graph.

use std::collections::HashSet;

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::api::AT_ONCE;
use super::json::{is_true, text, time};
use super::reading::{Fetched, GraphPlace, Sorter, is_flagged};
use super::{Graph, LIST};
use crate::config::value::Start;
use crate::connector::Intake;
use crate::connector::mailbox::history::{See, SentPage};
use crate::connector::mailbox::{
    Abilities, Age, Direction, Draft, Driver, Each, Folder, Found, Heading, Listed, Listing, MailService, Moves,
    Moving, OwnDraft, SavedDraft, Sender, Sought,
};
use crate::connector::net::refusal::{Refusal, if_found, own_failure};
use crate::domain::action::Skip;
use crate::domain::failure::Failure;
use crate::domain::place::{DriverPlace, Place};
use crate::evidence::receipt::Receipts;
use crate::store::{Account, Arrival};

struct GraphDriver<'a> {
    graph: &'a Graph,
    receipts: &'a Receipts,
    inbox: &'a str,
    archive: Option<&'a str>,
    /// The id of the draft that was just saved.
    saved: Option<String>,
}

#[async_trait]
impl MailService for Graph {
    async fn connect<'a>(&'a self, receipts: &'a Receipts) -> Result<Box<dyn Driver + 'a>, Failure> {
        let inbox = self.inbox(receipts).await?;
        let archive = self.archive(receipts).await?;
        Ok(Box::new(GraphDriver { graph: self, receipts, inbox, archive, saved: None }))
    }

    async fn disconnect(&self) {}

    fn lasting_key(&self, place: &Place) -> Option<String> {
        GraphPlace::of(place).ok().map(|place| place.id)
    }

    fn sender(&self) -> Option<&dyn Sender> {
        if self.config.sends() { Some(self) } else { None }
    }
}

impl GraphDriver<'_> {
    async fn find_one(&self, folder: Folder, place: &Place) -> Result<Option<Found>, Refusal> {
        let folder = if folder == Folder::Inbox { Some(self.inbox) } else { self.archive };
        let Some(folder) = folder else { return Ok(None) };
        let id = GraphPlace::of(place)?.id;
        Ok(self.graph.look(&id, folder, self.receipts).await?.map(|mail| Found {
            place: place.clone(),
            flagged: is_flagged(&mail),
            seen: is_true(&mail, "/isRead"),
            answered: false,
            deleted: false,
        }))
    }

    async fn move_one(&self, direction: Direction, place: &Place) -> Result<Result<Option<Place>, Skip>, Refusal> {
        let (api, id) = (&self.graph.api, GraphPlace::of(place)?.id);
        let to = if direction == Direction::ToArchive { "archive" } else { "inbox" };
        let request = api.request("POST /messages/{id}/move", &[&id]).json(&json!({ "destinationId": to }));
        let Some(answer) = if_found(api.send(&request, self.receipts).await)? else { return Ok(Err(Skip::Moved)) };
        let moved: Value = serde_json::from_slice(&answer).unwrap_or_default();
        Ok(Ok(text(&moved, "/id").map(|id| GraphPlace { id: id.into() }.to_place())))
    }
}

#[async_trait]
impl Driver for GraphDriver<'_> {
    fn account(&self) -> &Account {
        &self.graph.account
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            archives: if self.archive.is_some() { Moves::AtOnce } else { Moves::Never },
            restores: Moves::AtOnce,
            archive_holds_all: false,
            deletes_drafts: true,
            lags: true,
        }
    }

    async fn find(&mut self, folder: Folder, mails: &[Sought<'_>]) -> Each<Option<Found>> {
        let mut results = Vec::new();
        for mails in mails.chunks(AT_ONCE) {
            let mut looks = Vec::new();
            for mail in mails {
                looks.push(self.find_one(folder, mail.place));
            }
            for found in join_all(looks).await {
                results.push(own_failure(found)?);
            }
        }
        Ok(results)
    }

    async fn move_many(&mut self, direction: Direction, mails: &[Moving<'_>]) -> Each<Result<Option<Place>, Skip>> {
        let mut results = Vec::new();
        for mails in mails.chunks(AT_ONCE) {
            let mut moves = Vec::new();
            for mail in mails {
                moves.push(self.move_one(direction, mail.place));
            }
            for moved in join_all(moves).await {
                results.push(own_failure(moved)?);
            }
        }
        Ok(results)
    }

    async fn put_draft(&mut self, draft: &Draft<'_>, parent: &Place) -> Result<(), Failure> {
        let parent = GraphPlace::of(parent)?.id;
        self.saved = self.graph.save_draft(draft, &parent, self.receipts).await?;
        Ok(())
    }

    async fn find_draft(&mut self, draft: &Draft<'_>) -> Result<Option<SavedDraft>, Failure> {
        self.graph.find_draft(draft, self.saved.as_deref(), self.receipts).await
    }

    async fn get_drafts(&mut self, drafts: &[OwnDraft<'_>]) -> Result<Vec<Option<SavedDraft>>, Failure> {
        self.graph.get_drafts(drafts, self.receipts).await
    }

    async fn delete_draft(&mut self, draft: &SavedDraft) -> Result<(), Failure> {
        self.graph.delete_draft(&draft.id, self.receipts).await
    }

    async fn sent(&mut self, position: Option<&str>) -> Result<SentPage, Failure> {
        self.graph.sent(position, self.receipts).await
    }

    async fn list(&mut self, intake: &Intake) -> Result<Listing, Failure> {
        let Graph { api, config, .. } = self.graph;
        let start = self.graph.cursor(intake, Utc::now()).await?.since;
        // Times are whole seconds, so only the poller could tell for a mail of the start's own second.
        let from_now = config.start == Start::Now;
        let (mut mails, mut ids) = (Vec::new(), HashSet::new());
        let take = |mail: Value| {
            let age = match time(&mail, "/receivedDateTime").zip(start) {
                Some((arrived, start)) if arrived < start || (from_now && arrived == start) => Age::BeforeStart,
                None if start.is_some() => Age::Unknown,
                _ => Age::AfterStart,
            };
            let id = text(&mail, "/id").map(str::to_owned).filter(|id| ids.insert(id.clone()));
            mails.extend(id.map(|key| Listed { key, age }));
            true
        };
        let query = [("$select", "receivedDateTime"), ("$orderby", "receivedDateTime desc"), ("$top", "1000")];
        api.each(api.request(LIST, &["inbox"]).query(&query), self.receipts, take).await?;
        mails.reverse();
        Ok(Listing { mails, start })
    }

    /// Graph gives no header as it was written without the mail, and its ids and times are not reset.
    async fn headings(&mut self, keys: &[&str]) -> Each<Option<Heading>> {
        Ok(keys.iter().map(|_| Ok(Some(Heading::default()))).collect())
    }

    async fn read(&mut self, keys: &[&str], intake: &Intake) -> Each<Option<Arrival>> {
        let (mut results, mut sorter) = (Vec::new(), Sorter::new(self.graph, &intake.receipts));
        for key in keys {
            let read = sorter.sort(self.graph.fetch(key, None, intake).await).await?;
            results.push(read.map(|read| if let Fetched::Mail(mail) = read { Some(*mail) } else { None }));
        }
        Ok(results)
    }

    async fn past(&mut self, since: DateTime<Utc>, limit: usize, see: See<'_>) -> Result<(), Failure> {
        self.graph.past("inbox", since, limit, &mut *see, self.receipts).await?;
        if self.archive.is_some() {
            self.graph.past("archive", since, limit, see, self.receipts).await?;
        }
        Ok(())
    }
}
