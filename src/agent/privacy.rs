//! What a caller of tools can see, and where it may repeat what it has read.

use anyhow::Result;
use chrono::Utc;

use super::tool::{Caller, Who};
use crate::domain::action::Destination;
use crate::domain::case::Actor;
use crate::domain::id::{AccountId, RunId};
use crate::domain::rights::View;
use crate::installation::Postroom;
use crate::store::{Ownership, Reader, Store};

/// The accounts that a caller has read, and that its words may therefore quote.
pub struct Quotes(pub Vec<(AccountId, Ownership)>);

impl Quotes {
    pub fn accounts(&self) -> Vec<AccountId> {
        self.0.iter().map(|(account, _)| account.clone()).collect()
    }

    /// The name of a source that this channel may not hear of.
    pub fn hidden_from(&self, channel: &Destination) -> Option<&str> {
        let Destination::Channel(name) = channel else { return None };
        self.0.iter().find(|(_, it)| !it.audience.contains(name)).map(|(_, it)| it.source.as_str())
    }

    /// The name of a personal source that does not belong to this mailbox's person.
    pub fn hidden_in(&self, mailbox: &Ownership) -> Option<&str> {
        self.0.iter().find(|(_, it)| !it.is_shared() && it.owner != mailbox.owner).map(|(_, it)| it.source.as_str())
    }

    /// The name of a source that not all of the team can see, or that one of these channels may not hear of.
    pub fn hidden_from_team(&self, channels: &[Destination]) -> Option<&str> {
        let personal = self.0.iter().find(|(_, it)| !it.is_shared()).map(|(_, it)| it.source.as_str());
        personal.or_else(|| channels.iter().find_map(|to| self.hidden_from(to)))
    }
}

impl Caller {
    pub(super) fn run(&self) -> Option<RunId> {
        if let Who::Run(run) = &self.who { Some(run.clone()) } else { None }
    }

    pub(super) fn actor(&self) -> Actor {
        match (&self.who, self.rights().view) {
            // Whoever holds a person's token acts as that person, by whichever program.
            (Who::Client { .. }, View::Person(id)) => Actor::Person(id),
            _ => Actor::Agent(self.run()),
        }
    }

    /// The store as this caller sees it.
    pub(super) fn store(&self, postroom: &Postroom) -> Store {
        postroom.store.seen_by(self.rights().view)
    }

    /// The operator types each call of `tools call`, so nothing carries over from one to the next.
    fn reader(&self) -> Option<Reader> {
        match &self.who {
            Who::Run(run) => Some(Reader::Run(run.clone())),
            Who::Client { .. } => Some(Reader::Client(serde_json::json!(self.rights().view).to_string())),
            Who::Operator => None,
        }
    }

    /// Call this before the caller is shown anything of these accounts' messages.
    pub(super) async fn reads(&self, postroom: &Postroom, accounts: Vec<AccountId>) -> Result<()> {
        let Some(reader) = self.reader() else { return Ok(()) };
        postroom.store.note_reading(&reader, &accounts, Utc::now()).await
    }

    pub(super) async fn quotes(&self, postroom: &Postroom) -> Result<Quotes> {
        let Some(reader) = self.reader() else { return Ok(Quotes(Vec::new())) };
        postroom.store.readings(&reader, Utc::now()).await.map(Quotes)
    }

    /// Whether all that a sub-agent has read is something that this caller can see, or has read too.
    pub(super) async fn may_hear_from(&self, postroom: &Postroom, subagent: &RunId) -> Result<bool> {
        if self.rights().view.is_all() {
            return Ok(true);
        }
        let mut known = self.store(postroom).ownerships(None).await?;
        known.extend(self.quotes(postroom).await?.0);
        let read = Self::new(Who::Run(subagent.clone()), false).quotes(postroom).await?.accounts();
        Ok(read.iter().all(|account| known.iter().any(|(known, _)| known == account)))
    }

    /// A caller and its sub-agent tell each other what they have read.
    pub(super) async fn confides_in(&self, postroom: &Postroom, subagent: &RunId) -> Result<()> {
        let subagent = Self::new(Who::Run(subagent.clone()), false);
        subagent.reads(postroom, self.quotes(postroom).await?.accounts()).await?;
        self.reads(postroom, subagent.quotes(postroom).await?.accounts()).await
    }
}
