//! Where a mail lies on an IMAP server, and finding it again. A UID proves nothing: a restored server uses it twice.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::Imap;
use super::connection::Connection;
use super::folders::inbox_name;
use super::session::{Access, Fetched, Selected};
use super::wire::{heading_items, quote};
use crate::connector::mailbox::{Each, Folder, Found, OVERSIZE_BYTES, Sought};
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::place::DriverPlace;
use crate::store::{Arrival, Digest};

/// How many mails with the same Message-ID or size are read to find one.
const MAX_CANDIDATES: usize = 50;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ImapPlace {
    /// As the server spells it.
    pub folder: String,
    pub uid_validity: u32,
    pub uid: u32,
    /// With `size`, what finds the mail again once its UID is void.
    pub message_id: Option<String>,
    pub size: u32,
    /// With `size`, what shows that a UID still names this mail. Without it, the mail is read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heading: Option<Digest>,
}

impl DriverPlace for ImapPlace {
    const DRIVER: &str = "imap";
}

impl Imap {
    /// The heading of a mail whose header or body was fetched.
    pub(super) fn heading(&self, mail: &Fetched) -> Option<Digest> {
        self.account.heading(mail.body.as_ref()?, mail.size?.into())
    }

    /// A mail of the inbox that was fetched whole or, if it is over the `limit`, in part.
    pub(super) fn arrival(&self, uid_validity: u32, uid: u32, mail: Fetched, limit: usize) -> Arrival {
        let (size, flagged, heading) = (mail.size.unwrap_or(0), mail.has("\\Flagged"), self.heading(&mail));
        let folder = inbox_name(&self.config);
        let place = |message_id| ImapPlace { folder, uid_validity, uid, message_id, size, heading }.to_place();
        let mut body = mail.body.unwrap_or_default();
        // Exchange only estimates sizes.
        let bytes = body.len().max(size as usize);
        let oversize = (bytes > limit).then_some(bytes as u64);
        if oversize.is_some() {
            body.truncate(OVERSIZE_BYTES as usize);
        }
        Arrival { flagged, oversize, ..self.account.mail(body, place) }
    }
}

impl Connection<'_> {
    pub async fn find(&mut self, folder: Folder, mails: &[Sought<'_>]) -> Each<Option<Found>> {
        let mut by_folder = BTreeMap::<String, Vec<_>>::new();
        for (position, mail) in mails.iter().enumerate() {
            let place = ImapPlace::of(mail.place)?;
            if let Some(name) = self.name_of(folder, &place) {
                by_folder.entry(name).or_default().push((position, (mail.message, place)));
            }
        }
        let mut found = HashMap::new();
        for (name, mails) in by_folder {
            let (positions, mails): (Vec<_>, Vec<_>) = mails.into_iter().unzip();
            let selected = self.session.select(&name, Access::Read).await;
            let results = match self.session.tolerate(selected)? {
                Ok(selected) => self.find_in((&name, selected), &mails).await?,
                Err(refusal) => vec![Err(refusal); mails.len()],
            };
            found.extend(positions.into_iter().zip(results));
        }
        Ok((0..mails.len()).map(|position| found.remove(&position).unwrap_or(Ok(None))).collect())
    }

    /// `None` if there is no such folder. A mail stays in the archive that it was moved to, even if the
    /// configuration names another one since.
    fn name_of(&self, folder: Folder, place: &ImapPlace) -> Option<String> {
        match folder {
            Folder::Inbox => Some(self.folders.inbox.clone()),
            Folder::Archive if place.folder == self.folders.inbox => {
                self.folders.archive.as_ref().filter(|archive| archive.exists).map(|archive| archive.name.clone())
            }
            Folder::Archive => Some(place.folder.clone()).filter(|name| self.folders.exists(name)),
        }
    }

    /// Finds each mail in the selected folder.
    pub async fn find_in(
        &mut self,
        (folder, selected): (&str, Selected),
        mails: &[(&MessageId, ImapPlace)],
    ) -> Each<Option<Found>> {
        let is_here = |place: &ImapPlace| place.folder == folder && place.uid_validity == selected.uid_validity;
        let uids: Vec<u32> = mails.iter().filter(|(_, place)| is_here(place)).map(|(_, place)| place.uid).collect();
        let read = self.fetch_readable((folder, selected), &uids, &heading_items(), 0).await?;

        // All the UIDs are matched with all the mails, since Yahoo pairs them wrongly after a move.
        let mut alike = HashMap::<_, Vec<u32>>::new();
        for (&uid, mail) in &read.mails {
            alike.entry((self.imap.heading(mail), mail.size)).or_default().push(uid);
        }
        let mut results = Vec::new();
        for (message, place) in mails {
            let found = |uid, mail: &Fetched| Found {
                place: ImapPlace { folder: folder.into(), uid_validity: selected.uid_validity, uid, ..place.clone() }
                    .to_place(),
                flagged: mail.has("\\Flagged"),
                seen: mail.has("\\Seen"),
                answered: mail.has("\\Answered"),
                deleted: mail.has("\\Deleted"),
            };
            let same = alike.get(&(place.heading, Some(place.size))).filter(|_| place.heading.is_some());
            let named = read.mails.contains_key(&place.uid) && is_here(place);
            let result = match (same.map(Vec::as_slice), read.withheld.get(&place.uid)) {
                (_, Some(failure)) if is_here(place) => Err(failure.clone()),
                _ if is_here(place) && !named => Ok(None),
                (Some(&[uid]), _) if named => Ok(read.mails.get(&uid).map(|mail| found(uid, mail))),
                _ => {
                    let located = self.locate(message, place, named.then_some(place.uid)).await;
                    self.session.tolerate(located)?.map(|located| located.map(|(uid, mail)| found(uid, &mail)))
                }
            };
            results.push(result);
        }
        Ok(results)
    }

    /// Searches the selected folder by content. A Message-ID proves nothing, so each match is read.
    ///
    /// It fails where the server's refusals leave it open whether the mail is there.
    async fn locate(
        &mut self,
        message: &MessageId,
        place: &ImapPlace,
        likeliest: Option<u32>,
    ) -> Result<Option<(u32, Fetched)>, Failure> {
        let mut withheld = false;
        if let found @ Some(_) = self.first_that_is(message, place, Vec::from_iter(likeliest), &mut withheld).await? {
            return Ok(found);
        }
        let by_size = format!("LARGER {} SMALLER {}", place.size.saturating_sub(1), u64::from(place.size) + 1);
        // Not every server searches headers, and Exchange only estimates sizes, so either may match.
        let criteria = match place.message_id.as_deref().filter(|id| id.is_ascii() && id.len() < 900) {
            Some(id) => vec![format!("HEADER Message-ID {}", quote(id)), by_size],
            None => vec![by_size],
        };
        let mut refusals = Vec::new();
        for criteria in &criteria {
            let uids = self.session.search(criteria).await;
            let uids = self.session.tolerate(uids)?.map_err(|refusal| refusals.push(refusal)).unwrap_or_default();
            if let found @ Some(_) = self.first_that_is(message, place, uids, &mut withheld).await? {
                return Ok(found);
            }
        }
        match refusals.pop() {
            Some(refusal) if refusals.len() + 1 == criteria.len() => Err(refusal),
            _ if withheld => Err(Failure::transient("the server will not hand over a mail that may be this one")),
            _ => Ok(None),
        }
    }

    /// Reads the newest of `uids`, until one has this identity.
    async fn first_that_is(
        &mut self,
        message: &MessageId,
        place: &ImapPlace,
        uids: Vec<u32>,
        withheld: &mut bool,
    ) -> Result<Option<(u32, Fetched)>, Failure> {
        // The partial fetch bounds what a much larger namesake can cost.
        let items = format!("FLAGS BODY.PEEK[]<0.{}>", place.size.saturating_mul(2).saturating_add(1 << 16));
        for uid in uids.into_iter().rev().take(MAX_CANDIDATES) {
            let mut mail = self.session.fetch(&[uid], &items, place.size).await?.remove(&uid).unwrap_or_default();
            match mail.body.take() {
                Some(body) if self.imap.account.identity(&body) == *message => return Ok(Some((uid, mail))),
                Some(_) => {}
                None => *withheld = true,
            }
        }
        Ok(None)
    }
}
