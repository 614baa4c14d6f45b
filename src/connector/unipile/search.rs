//! Finding a mail again, when a move may have changed its id.

use chrono::{DateTime, Utc};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::json::{Lenient, timestamp};
use super::session::{DAY, Session};
use super::stored::{self, UnipilePlace};
use crate::config::unipile::Version;
use crate::connector::mailbox::Folder;
use crate::connector::net::refusal::Refusal;
use crate::domain::id::MessageId;

/// How many mails with one Message-ID are read to find the right one.
const MAX_NAMESAKES: usize = 20;

/// One look for some mails that should be in one folder.
pub struct Search {
    pub folder: Folder,
    /// The date of the oldest.
    since: Option<DateTime<Utc>>,
    /// API v2 cannot look up a Message-ID, so the folder is listed instead, once for all of them.
    listing: OnceCell<Vec<UnipilePlace>>,
}

impl Search {
    pub fn new<'a>(folder: Folder, places: impl IntoIterator<Item = &'a UnipilePlace>) -> Self {
        let since = places.into_iter().map(|place| place.date).min().flatten();
        Self { folder, since, listing: OnceCell::new() }
    }
}

impl Session<'_> {
    /// The mail that lay at `place`, which may now be in any folder. Of several copies, one in the search's folder.
    pub async fn find(
        &self,
        message: &MessageId,
        place: &UnipilePlace,
        search: &Search,
    ) -> Result<Option<Value>, Refusal> {
        // Behind an IMAP account, a server that was restored may give an id to another mail.
        let is_the_same = |mail: &Value| {
            let now = stored::place(mail);
            (&now.message_id, now.date) == (&place.message_id, place.date)
        };
        let by_id = self.get(&place.id).await?;
        if by_id.as_ref().is_some_and(is_the_same) {
            return Ok(by_id);
        }
        let mut ids: Vec<_> = by_id.iter().filter_map(stored::id).map(str::to_owned).collect();
        ids.extend(match self.version() {
            Version::V1 => self.look_up_namesakes(place, search.folder).await?,
            // Gmail's ids never change.
            Version::V2 if self.is_gmail => Vec::new(),
            Version::V2 => self.list_namesakes(place, search).await?,
        });
        // Senders choose Message-IDs, so only the content shows that this is the same mail.
        for id in ids.iter().take(MAX_NAMESAKES) {
            let Some(mail) = self.get(id).await? else { continue };
            let stored = self.complete(mail).await?;
            if stored.arrival(&self.account).id == *message {
                return Ok(Some(stored.email));
            }
        }
        Ok(None)
    }

    async fn look_up_namesakes(&self, place: &UnipilePlace, folder: Folder) -> Result<Vec<String>, Refusal> {
        let mut namesakes = match (&place.message_id, place.date) {
            (Some(message_id), _) => self.list(&[("message_id", message_id)]).await?,
            (None, Some(date)) => {
                let mut near =
                    self.list(&[("after", &timestamp(date - DAY)), ("before", &timestamp(date + DAY))]).await?;
                near.retain(|mail| mail.time("date") == Some(date) && mail.text("message_id").is_none());
                near
            }
            (None, None) => Vec::new(),
        };
        namesakes.sort_by_key(|mail| (mail.time("date") != place.date, !self.lies_in(folder, mail)));
        Ok(namesakes.iter().filter_map(stored::id).map(str::to_owned).collect())
    }

    async fn list_namesakes(&self, place: &UnipilePlace, search: &Search) -> Result<Vec<String>, Refusal> {
        let listing = search.listing.get_or_try_init(|| self.list_places(search)).await?;
        // Where the listing shows no Message-ID, the date has to do.
        let may_be_it = |other: &&UnipilePlace| match &other.message_id {
            Some(_) => other.message_id == place.message_id,
            None => other.date == place.date,
        };
        let mut namesakes: Vec<_> = listing.iter().filter(may_be_it).collect();
        namesakes.sort_by_key(|other| other.date != place.date);
        Ok(namesakes.into_iter().map(|other| other.id.clone()).collect())
    }

    async fn list_places(&self, search: &Search) -> Result<Vec<UnipilePlace>, Refusal> {
        let folder = match search.folder {
            Folder::Inbox => Some(&self.folders.inbox),
            Folder::Archive => self.existing_archive()?,
        };
        let mut places = Vec::new();
        if folder.is_some() {
            let after = search.since.map(|since| timestamp(since.min(Utc::now()) - DAY));
            let filter = after.as_deref().map(|after| ("after", after));
            let take = |mail: Value| places.extend(stored::id(&mail).map(|_| stored::place(&mail)));
            self.each(folder, filter.as_slice(), take).await?;
        }
        Ok(places)
    }
}
