//! Moving mail between the inbox and the archive: look, move, and look again.

use std::collections::HashMap;

use super::Actor;
use super::session::{Access, Selected, Session};
use super::wire::quote;
use crate::action::{Effect, ImapPlace, Place, Skip};
use crate::connector::{Direction, Move, Outcome};
use crate::failure::Failure;
use crate::id::MessageId;
use crate::mail;
use crate::store::Account;

/// How many mails with the same Message-ID or size are read to find one.
const MAX_CANDIDATES: usize = 50;

impl Session {
    /// The mail's UID in the selected folder, which is the one that `place` names.
    pub(super) async fn find(
        &mut self,
        account: &Account,
        message: &MessageId,
        place: &ImapPlace,
        selected: Selected,
    ) -> Result<Option<u32>, Failure> {
        if selected.uid_validity == place.uid_validity {
            return Ok(self.present(&[place.uid]).await?.pop());
        }
        self.locate(account, message, place).await
    }

    /// Searches the selected folder by content. A Message-ID proves nothing, so each match is read.
    ///
    /// It fails where the server's refusals leave it open whether the mail is there.
    async fn locate(
        &mut self,
        account: &Account,
        message: &MessageId,
        place: &ImapPlace,
    ) -> Result<Option<u32>, Failure> {
        let by_size = format!("LARGER {} SMALLER {}", place.size.saturating_sub(1), u64::from(place.size) + 1);
        // Not every server searches headers, and Exchange only estimates sizes, so either may match.
        let criteria = match place.message_id.as_deref().filter(|id| id.is_ascii() && id.len() < 900) {
            Some(id) => vec![format!("HEADER Message-ID {}", quote(id)), by_size],
            None => vec![by_size],
        };
        let (mut refusals, mut withheld) = (Vec::new(), false);
        for criteria in &criteria {
            let found = self.search(criteria).await;
            let found = self.tolerate(found)?.map_err(|refusal| refusals.push(refusal)).unwrap_or_default();
            for uid in found.into_iter().rev().take(MAX_CANDIDATES) {
                // The partial fetch bounds what a much larger namesake can cost.
                let items = format!("BODY.PEEK[]<0.{}>", place.size.saturating_mul(2).saturating_add(1 << 16));
                let body = self.fetch(&[uid], &items, place.size).await?.remove(&uid).and_then(|mail| mail.body);
                withheld |= body.is_none();
                if body.is_some_and(|body| account.message_id(mail::fingerprint(&body).content) == *message) {
                    return Ok(Some(uid));
                }
            }
        }
        match refusals.pop() {
            Some(refusal) if refusals.len() + 1 == criteria.len() => Err(refusal),
            _ if withheld => Err(Failure::transient("the server will not hand over a mail that may be this one")),
            _ => Ok(None),
        }
    }
}

/// One mail on its way.
struct Item<'a> {
    message: &'a MessageId,
    place: &'a ImapPlace,
    again: bool,
    stay: Option<Skip>,
    /// Its UID in the folder that it leaves, while it is there.
    from: Option<u32>,
    /// Its UID in the folder that it goes to, once it has been seen there.
    to: Option<u32>,
    skip: Option<Skip>,
}

/// How mail gets from one folder to the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Method {
    Move,
    /// Copy, see the copy, then expunge the original by UID.
    CopyAndExpunge,
    /// On Gmail a copy into the inbox adds its label, and the mail belongs in All Mail too.
    Copy,
}

impl Actor {
    pub(super) async fn transfer(&mut self, direction: Direction, moves: &[Move<'_>]) -> Result<Vec<Outcome>, Failure> {
        let mut items = Vec::new();
        for &Move { message, place, again, stay, .. } in moves {
            let Place::Imap(place) = place else {
                return Err(Failure::permanent("the mail is not in an IMAP mailbox"));
            };
            items.push(Item { message, place, again, stay, from: None, to: None, skip: None });
        }
        let unsupported = || Ok(vec![Ok(Effect::Skipped(Skip::Unsupported)); moves.len()]);
        let method = match direction {
            Direction::ToInbox if self.folders.labels => Method::Copy,
            _ if self.session.can("MOVE") => Method::Move,
            _ if self.session.can("UIDPLUS") => Method::CopyAndExpunge,
            _ => return unsupported(),
        };
        let to = match direction {
            Direction::ToArchive => self.folders.ensure_archive(&mut self.session).await?,
            Direction::ToInbox => Some(self.folders.inbox.clone()),
        };
        let Some(to) = to else { return unsupported() };

        let mut outcomes = Vec::new();
        for items in items.chunk_by_mut(|a, b| a.place.folder == b.place.folder) {
            let from = items.first().map(|item| item.place.folder.clone()).unwrap_or_default();
            if from.eq_ignore_ascii_case(&to) {
                return Err(Failure::permanent(
                    "the archive and the inbox are the same folder; check `archive_folder`",
                ));
            }
            outcomes.extend(self.carry(items, &from, &to, direction, method).await?);
        }
        Ok(outcomes)
    }

    async fn carry(
        &mut self,
        items: &mut [Item<'_>],
        from: &str,
        to: &str,
        direction: Direction,
        method: Method,
    ) -> Result<Vec<Outcome>, Failure> {
        // A copy that an earlier attempt made must not be made again. A move leaves no such doubt.
        if method != Method::Move && items.iter().any(|item| item.again) {
            self.session.select(to, Access::Read).await?;
            for item in items.iter_mut().filter(|item| item.again) {
                item.to = self.session.locate(&self.account, item.message, item.place).await?;
            }
        }

        let source = self.session.select(from, Access::Write).await?;
        self.look_before(items, source, direction).await?;
        let uids: Vec<u32> =
            items.iter().filter(|item| item.skip.is_none() && item.to.is_none()).filter_map(|item| item.from).collect();
        let mut placed = HashMap::new();
        if !uids.is_empty() {
            placed =
                self.session.place_in(if method == Method::Move { "UID MOVE" } else { "UID COPY" }, &uids, to).await?;
        }

        let target = self.session.select(to, Access::Read).await?;
        let arrived = self.session.present(&placed.values().copied().collect::<Vec<_>>()).await?;
        for item in items.iter_mut().filter(|item| item.skip.is_none() && item.to.is_none()) {
            item.to = item.from.and_then(|uid| placed.get(&uid).copied()).filter(|uid| arrived.contains(uid));
            if item.to.is_none() {
                item.to = self.session.locate(&self.account, item.message, item.place).await?;
            }
        }

        let left_behind =
            if method == Method::Copy { Vec::new() } else { self.clear(items, from, source, method).await? };
        let outcome = |item: &Item<'_>| match (item.skip, item.from, item.to) {
            (Some(skip), ..) => Ok(Effect::Skipped(skip)),
            (_, Some(uid), _) if left_behind.contains(&uid) => {
                Err(Failure::transient("the server said yes, but the mail has not left"))
            }
            (.., Some(uid)) => {
                let place =
                    ImapPlace { folder: to.into(), uid_validity: target.uid_validity, uid, ..item.place.clone() };
                Ok(Effect::Moved(Place::Imap(place)))
            }
            (_, None, None) => Ok(Effect::Skipped(Skip::Moved)),
            (_, Some(_), None) => {
                Err(Failure::transient("the server said yes, but the mail is not yet where it was moved to"))
            }
        };
        Ok(items.iter().map(outcome).collect())
    }

    /// Finds each mail in the selected folder, and sets aside those that the owner has touched since triage.
    async fn look_before(
        &mut self,
        items: &mut [Item<'_>],
        source: Selected,
        direction: Direction,
    ) -> Result<(), Failure> {
        for item in items.iter_mut() {
            item.from = if item.place.uid_validity == source.uid_validity {
                Some(item.place.uid)
            } else {
                self.session.locate(&self.account, item.message, item.place).await?
            };
        }
        let mails =
            self.session.fetch(&items.iter().filter_map(|item| item.from).collect::<Vec<_>>(), "FLAGS", 0).await?;
        for item in items {
            let mail = item.from.and_then(|uid| mails.get(&uid));
            item.skip = match (mail, direction) {
                (Some(mail), Direction::ToArchive) if mail.has("\\Flagged") => item.stay.or(Some(Skip::Flagged)),
                // With a copy made, only finishing the move leaves the mail in one place.
                (Some(_), Direction::ToArchive) if item.stay.is_some() && item.to.is_none() => item.stay,
                // Unless there is a copy already, it was the owner who marked it as deleted.
                (Some(mail), Direction::ToArchive) if mail.has("\\Deleted") && item.to.is_none() => Some(Skip::Moved),
                (None, Direction::ToArchive) if !item.again => Some(Skip::Moved),
                _ => None,
            };
            item.from = item.from.filter(|_| mail.is_some());
        }
        Ok(())
    }

    /// Removes the originals of copies that have been seen. Returns the UIDs that are still in `from`.
    async fn clear(
        &mut self,
        items: &[Item<'_>],
        from: &str,
        source: Selected,
        method: Method,
    ) -> Result<Vec<u32>, Failure> {
        let moving = || items.iter().filter(|item| item.skip.is_none());
        if self.session.select(from, Access::Write).await?.uid_validity != source.uid_validity {
            return Err(Failure::transient("the server renumbered the folder during a move"));
        }
        let copied: Vec<u32> = moving().filter(|item| item.to.is_some()).filter_map(|item| item.from).collect();
        if method == Method::CopyAndExpunge && !copied.is_empty() {
            self.session.expunge(&copied).await?;
        }
        self.session.present(&moving().filter_map(|item| item.from).collect::<Vec<_>>()).await
    }
}
