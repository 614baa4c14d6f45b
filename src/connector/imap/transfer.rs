//! Moving mail by MOVE or, without it, by a copy that is seen before the original is expunged.

use super::connection::Connection;
use super::place::ImapPlace;
use super::session::Access;
use crate::connector::mailbox::{Direction, Moves, Moving};
use crate::domain::failure::Failure;
use crate::domain::place::{DriverPlace, Place};

impl Connection<'_> {
    /// Returns each mail's new place, as far as the server tells.
    pub async fn move_many(
        &mut self,
        direction: Direction,
        how: Moves,
        mails: &[Moving<'_>],
    ) -> Result<Vec<Option<Place>>, Failure> {
        let to = match direction {
            Direction::ToArchive => self.folders.ensure_archive(self.session).await?,
            Direction::ToInbox => Some(self.folders.inbox.clone()),
        };
        let to = to.ok_or_else(|| Failure::permanent("the mailbox has no archive"))?;
        let mails = mails.iter().map(|mail| Ok((mail, ImapPlace::of(mail.place)?)));
        let mails = mails.collect::<Result<Vec<_>, Failure>>()?;
        let mut places = Vec::new();
        for mails in mails.chunk_by(|(_, a), (_, b)| (&a.folder, a.uid_validity) == (&b.folder, b.uid_validity)) {
            let keeps_original = direction == Direction::ToInbox && self.folders.labels;
            places.extend(self.carry(mails, &to, how, keeps_original).await?);
        }
        Ok(places)
    }

    /// `mails` lie in one folder.
    async fn carry(
        &mut self,
        mails: &[(&Moving<'_>, ImapPlace)],
        to: &str,
        how: Moves,
        keeps_original: bool,
    ) -> Result<Vec<Option<Place>>, Failure> {
        let Some((_, from)) = mails.first() else { return Ok(Vec::new()) };
        if from.folder.eq_ignore_ascii_case(to) {
            return Err(Failure::permanent("the archive and the inbox are the same folder; check `archive_folder`"));
        }
        self.select_again(&from.folder, Access::Write, from.uid_validity).await?;
        let uids: Vec<u32> = mails.iter().filter(|(mail, _)| mail.copy.is_none()).map(|(_, at)| at.uid).collect();
        let placed =
            self.session.place_in(if how == Moves::AtOnce { "UID MOVE" } else { "UID COPY" }, &uids, to).await?;

        let target = self.session.select(to, Access::Read).await?;
        let arrived = self.session.present(&placed.values().copied().collect::<Vec<_>>()).await?;
        let new_place = |(mail, at): &(&Moving<'_>, ImapPlace)| {
            let uid = placed.get(&at.uid).copied().filter(|uid| arrived.binary_search(uid).is_ok());
            let told =
                uid.map(|uid| ImapPlace { folder: to.into(), uid_validity: target.uid_validity, uid, ..at.clone() });
            mail.copy.and_then(|copy| ImapPlace::of(copy).ok()).or(told)
        };
        if how == Moves::AtOnce || keeps_original {
            return Ok(mails.iter().map(|mail| Some(new_place(mail)?.to_place())).collect());
        }

        let sought: Vec<_> = mails.iter().map(|it| (it.0.message, new_place(it).unwrap_or(it.1.clone()))).collect();
        let copies = self.find_in((to, target), &sought).await?;
        let copies: Vec<_> = copies.into_iter().map(|copy| Some(copy.ok()??.place)).collect();
        let copied: Vec<u32> = mails.iter().zip(&copies).filter(|it| it.1.is_some()).map(|it| it.0.1.uid).collect();
        self.select_again(&from.folder, Access::Write, from.uid_validity).await?;
        self.session.expunge(&copied).await?;
        Ok(copies)
    }
}
