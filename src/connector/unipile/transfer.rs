//! Moving mail between the inbox and the archive. A move takes the whole thread, and its answer proves nothing.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::api::{Refusal, Route};
use super::folders::{Folder, Role};
use super::json::Lenient;
use super::session::Session;
use super::stored;
use crate::connector::mailbox::{self, Direction, LOOKS, pauses, wait};
use crate::domain::action::Skip;
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::MessageId;
use crate::domain::place::{DriverPlace, Place};

/// After this a batch begins no further move, so that it can record those that it made.
const BATCH_TIME: Duration = Duration::from_secs(120);

/// The folder where none has the role, and the label where Gmail will not take a mail's last one away.
const ARCHIVE_NAME: &str = "Archive";
const UNREAD: &str = "UNREAD";

/// A mail that is to move, as it was just found.
type Mail<'a> = (&'a MessageId, &'a Value);
type Outcome = Result<Result<Option<Place>, Skip>, Failure>;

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
            let settled = self.move_thread(direction, position, mail, batch).await.unwrap_or_else(|refusal| {
                let ails_all = refusal.is_outage() || refusal.failure.kind == FailureKind::Blocked;
                outage = ails_all.then(|| refusal.failure.clone());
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
        let by_role = || self.folders.with_role(Role::Archive).or_else(|| self.folders.named(ARCHIVE_NAME));
        let folder = match self.archive_folder {
            Some(name) => self.folders.named(name),
            None => by_role().filter(|_| !self.is_gmail),
        };
        if folder.is_some_and(|folder| !matches!(folder.role, None | Some(Role::Archive | Role::All))) {
            return Err(Failure::permanent("`archive_folder` names the inbox, trash or the like; choose another"));
        }
        Ok(folder.map(|folder| folder.name.as_str()).or(self.archive_folder))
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

    /// Moves the mail at `position`, and with it those of `batch` that are in its thread.
    async fn move_thread(
        &self,
        direction: Direction,
        position: usize,
        mail: &Value,
        batch: &[Mail<'_>],
    ) -> Result<Vec<(usize, Outcome)>, Refusal> {
        let alone = |outcome| Ok(vec![(position, outcome)]);
        if self.folders.of(mail).is_none() {
            return alone(Err(Failure::transient("Unipile does not say which folder holds the mail")));
        }
        let mut thread = vec![position];
        if direction == Direction::ToArchive {
            match self.companions(mail, batch).await? {
                Some(companions) => thread.extend(companions),
                None => return alone(Ok(Err(Skip::Thread))),
            }
        } else if let Some(own) = mail.text("thread_id") {
            let later = batch.iter().enumerate().skip(position + 1);
            thread.extend(later.filter(|(_, (_, other))| other.text("thread_id") == Some(own)).map(|(at, _)| at));
        }
        self.put_thread(direction, mail, &thread, batch).await
    }

    /// The positions of the batch's other mails that a move of `mail` takes along. `None` if it would disturb anything else.
    async fn companions(&self, mail: &Value, batch: &[Mail<'_>]) -> Result<Option<Vec<usize>>, Failure> {
        let Some(thread) = mail.text("thread_id") else { return Ok(Some(Vec::new())) };
        let (own, mut companions) = (self.folders.of(mail).unwrap_or_default(), Vec::new());
        let is_kept = |folder: &Folder| {
            folder.role == Some(Role::All)
                || self.archive().is_ok_and(|name| name == Some(&folder.name))
                || (self.is_gmail && folder.role.is_none() && (is_system(folder) || folder.name == ARCHIVE_NAME))
                || own.iter().any(|own| own.name == folder.name)
        };
        for other in self.list(&[("thread_id", thread)]).await? {
            let id = stored::id(&other);
            if id == stored::id(mail) {
                continue;
            }
            // The owner's own replies, stars, filing and trash would be moved or lost too.
            if !self.folders.of(&other).is_some_and(|folders| folders.iter().all(is_kept)) {
                return Ok(None);
            }
            if self.folders.holds(Role::Inbox, &other) {
                let Some(position) = batch.iter().position(|(_, one)| stored::id(one) == id) else { return Ok(None) };
                companions.push(position);
            } else if self.is_gmail && is_unread(&other) && !is_unread(mail) {
                // It would get this mail's labels, and only companions are read back.
                return Ok(None);
            }
        }
        Ok(Some(companions))
    }

    /// The lists of folder names to try, in turn.
    fn targets(&self, direction: Direction, mail: &Value) -> Result<Vec<Vec<String>>, Failure> {
        let target = match direction {
            Direction::ToArchive => self.archive()?,
            Direction::ToInbox => Some(self.folders.inbox.name.as_str()),
        };
        if !self.is_gmail {
            return Ok(vec![target.into_iter().map(str::to_owned).collect()]);
        }
        // The list replaces a mail's labels, so it names those to keep. Whether it may be empty, or hold system
        // labels, is not documented, so the second list is neither.
        let mut labels = self.folders.of(mail).unwrap_or_default();
        let archive = self.archive()?.unwrap_or(ARCHIVE_NAME);
        labels.retain(|label| !matches!(label.role, Some(Role::Inbox | Role::All)) && label.name != archive);
        let names = |system: bool, target: Option<&str>| {
            let kept = labels.iter().filter(|label| system || !is_system(label)).map(|label| label.name.as_str());
            kept.chain(target).map(str::to_owned).collect::<Vec<_>>()
        };
        let unlabelled = labels.iter().all(is_system);
        let mut targets = vec![names(true, target), names(false, target.or(unlabelled.then_some(archive)))];
        targets.dedup();
        Ok(targets)
    }

    /// Which list of folders Unipile heeds shows only afterwards.
    async fn put_thread(
        &self,
        direction: Direction,
        mail: &Value,
        thread: &[usize],
        batch: &[Mail<'_>],
    ) -> Result<Vec<(usize, Outcome)>, Refusal> {
        let (mut targets, mut outcomes) = (self.targets(direction, mail)?.into_iter().peekable(), Vec::new());
        while let Some(names) = targets.next() {
            match self.put(mail, json!({ "folders": names })).await {
                Err(refusal) if refusal.is_bad_request() && targets.peek().is_some() => continue,
                put => put?,
            }
            outcomes.clear();
            for &position in thread {
                let Some(&one) = batch.get(position) else { continue };
                let labels_kept = names.iter().any(|name| name == UNREAD);
                outcomes.push((position, self.follow(direction, one, labels_kept).await?));
            }
            if !outcomes.iter().all(|(_, outcome)| outcome.as_ref().is_err_and(|failure| *failure == unmoved())) {
                break;
            }
        }
        Ok(outcomes)
    }

    /// Waits until a mail shows in its new folder, where it may have a new id and have lost its unread label.
    ///
    /// Without `labels_kept` an unread mail is marked again whatever it shows, which may be an earlier list's doing.
    async fn follow(
        &self,
        direction: Direction,
        (message, before): Mail<'_>,
        labels_kept: bool,
    ) -> Result<Outcome, Failure> {
        let (mut failure, mut keep_unread) = (unmoved(), self.is_gmail && is_unread(before));
        let has_arrived = |mail: &Value| self.lies_in(direction.ends().1, mail);
        for pause in pauses(LOOKS) {
            wait(pause).await;
            failure = match self.find(message, &stored::place(before), has_arrived).await? {
                Some(mail) if has_arrived(&mail) => {
                    if !std::mem::take(&mut keep_unread) || (labels_kept && is_unread(&mail)) {
                        return Ok(Ok(Ok(Some(stored::place(&mail).to_place()))));
                    }
                    // With `unread`, Unipile ignores every other field, so it takes a call of its own.
                    self.put(&mail, json!({ "unread": true })).await?;
                    Failure::unknown("the mail was marked unread again, and has not been read back since")
                }
                Some(mail) if self.folders.is_discarded(&mail) => {
                    return Ok(Err(Failure::permanent("the move put the mail in trash or spam; take it out by hand")));
                }
                Some(_) => unmoved(),
                None => Failure::unknown("Unipile took the move, but does not show the mail any more"),
            };
        }
        Ok(Err(failure))
    }

    async fn put(&self, mail: &Value, change: Value) -> Result<(), Refusal> {
        let (id, query) = ([stored::id(mail).unwrap_or_default()], [("account_id", self.account_id)]);
        let route = Route("PUT /emails/{id}", &id);
        self.api.call(route, |request| request.query(&query).json(&change), self.receipts).await.map(drop)
    }
}

fn unmoved() -> Failure {
    Failure::transient("Unipile took the move, but the mail is not where it should be")
}

fn is_unread(mail: &Value) -> bool {
    ["folders", "folderIds"].iter().any(|key| mail.texts(key).contains(&UNREAD))
}

/// One of the labels that Gmail sets itself.
fn is_system(label: &Folder) -> bool {
    let id = label.provider_id.as_str();
    label.role.is_some() || id.starts_with("CATEGORY_") || matches!(id, UNREAD | "IMPORTANT" | "CHAT")
}
