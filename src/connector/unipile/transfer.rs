//! What archived means for an account, and moving a batch of mail there or back.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use super::folders::{Folder, Role};
use super::session::Session;
use crate::config::unipile::Version;
use crate::connector::mailbox::{self, Direction};
use crate::domain::action::Skip;
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::domain::place::Place;

/// After this a batch begins no further move, so that it can record those that it made.
const BATCH_TIME: Duration = Duration::from_secs(120);

/// The folder where none has the role, and the label where Gmail will not take a mail's last one away.
pub const ARCHIVE_NAME: &str = "Archive";

/// A mail that is to move, as it was just found.
pub type Mail<'a> = (&'a MessageId, &'a Value);
pub type Outcome = Result<Result<Option<Place>, Skip>, Failure>;

impl Session<'_> {
    pub async fn move_many(&self, direction: Direction, batch: &[Mail<'_>]) -> Vec<Outcome> {
        let (started, mut outage) = (Instant::now(), None);
        let mut outcomes: Vec<Option<Outcome>> = vec![None; batch.len()];
        for (position, &(_, mail)) in batch.iter().enumerate() {
            if outage.is_some() || started.elapsed() > BATCH_TIME {
                break;
            }
            if outcomes.get(position).is_some_and(Option::is_some) {
                continue;
            }
            let settled = match self.version() {
                _ if self.folders.of(mail).is_none() => {
                    Ok(vec![(position, Err(Failure::transient("Unipile does not say which `folders` hold the mail")))])
                }
                Version::V1 => self.move_thread(direction, position, mail, batch).await,
                Version::V2 => self.move_mail(direction, mail).await.map(|place| vec![(position, Ok(Ok(place)))]),
            };
            let settled = settled.unwrap_or_else(|refusal| {
                outage = refusal.ails_all().then(|| refusal.failure.clone());
                vec![(position, Err(refusal.failure))]
            });
            for (position, outcome) in settled {
                if let Some(slot) = outcomes.get_mut(position) {
                    *slot = Some(outcome);
                }
            }
        }
        let untried = outage.unwrap_or_else(|| Failure::transient("earlier moves took the time; this one is next"));
        outcomes.into_iter().map(|outcome| outcome.unwrap_or_else(|| Err(untried.clone()))).collect()
    }

    /// The name of the folder that archived mail goes to. Gmail needs none: there, archived means out of the inbox.
    pub fn archive(&self) -> Result<Option<&str>, Failure> {
        Ok(self.existing_archive()?.map(|folder| folder.name.as_str()).or(self.archive_folder))
    }

    /// That folder, if it is there yet. API v1 makes it with the first move.
    pub fn existing_archive(&self) -> Result<Option<&Folder>, Failure> {
        let by_role = || self.folders.with_role(Role::Archive).or_else(|| self.folders.named(ARCHIVE_NAME));
        let folder = match self.archive_folder {
            Some(name) => self.folders.named(name),
            None => by_role().filter(|_| !self.is_gmail),
        };
        if folder.is_some_and(|folder| !matches!(folder.role, None | Some(Role::Archive | Role::All))) {
            return Err(Failure::permanent("`archive_folder` names the inbox, trash or the like; choose another"));
        }
        if folder.is_none() && self.archive_folder.is_some() && self.version() == Version::V2 {
            return Err(Failure::permanent("the account has no folder with the name in `archive_folder`; create it"));
        }
        Ok(folder)
    }

    pub fn is_archived(&self, mail: &Value) -> bool {
        let Some(folders) = self.folders.of(mail) else { return false };
        let in_target = match self.archive() {
            Ok(Some(name)) => folders.iter().any(|folder| folder.name == name),
            Ok(None) => self.is_gmail,
            Err(_) => false,
        };
        in_target && !self.folders.holds(Role::Inbox, mail) && !self.folders.is_discarded(mail)
    }

    pub fn lies_in(&self, folder: mailbox::Folder, mail: &Value) -> bool {
        match folder {
            mailbox::Folder::Archive => self.is_archived(mail),
            mailbox::Folder::Inbox => self.folders.in_inbox(mail),
        }
    }
}
