//! Moving mail in API v1, where a move takes the whole thread, and its answer proves nothing.

use serde_json::{Value, json};

use crate::connector::mailbox::{Direction, LOOKS, pauses, wait};
use crate::connector::net::refusal::Refusal;
use crate::connector::unipile::api::Route;
use crate::connector::unipile::folders::{Folder, Role, UNREAD};
use crate::connector::unipile::json::Lenient;
use crate::connector::unipile::search::Search;
use crate::connector::unipile::session::Session;
use crate::connector::unipile::stored;
use crate::connector::unipile::transfer::{ARCHIVE_NAME, Mail, Outcome};
use crate::domain::action::Skip;
use crate::domain::failure::Failure;
use crate::domain::place::DriverPlace;

impl Session<'_> {
    /// Moves the mail at `position`, and with it those of `batch` that are in its thread.
    pub async fn move_thread(
        &self,
        direction: Direction,
        position: usize,
        mail: &Value,
        batch: &[Mail<'_>],
    ) -> Result<Vec<(usize, Outcome)>, Refusal> {
        let mut thread = vec![position];
        if direction == Direction::ToArchive {
            match self.companions(mail, batch).await? {
                Some(companions) => thread.extend(companions),
                None => return Ok(vec![(position, Ok(Err(Skip::Thread)))]),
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
                || (self.is_gmail && folder.role.is_none() && (folder.is_system() || folder.name == ARCHIVE_NAME))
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
            let kept = labels.iter().filter(|label| system || !label.is_system()).map(|label| label.name.as_str());
            kept.chain(target).map(str::to_owned).collect::<Vec<_>>()
        };
        let unlabelled = labels.iter().all(Folder::is_system);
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
        let (target, place) = (direction.ends().1, stored::place(before));
        let search = Search::new(target, [&place]);
        for pause in pauses(LOOKS) {
            wait(pause).await;
            failure = match self.find(message, &place, &search).await? {
                Some(mail) if self.lies_in(target, &mail) => {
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
        let id = [stored::id(mail).unwrap_or_default()];
        self.client.call(Route("PUT /emails/{id}", &id), |request| request.json(&change)).await.map(drop)
    }
}

fn unmoved() -> Failure {
    Failure::transient("Unipile took the move, but the mail is not where it should be")
}

fn is_unread(mail: &Value) -> bool {
    ["folders", "folderIds"].iter().any(|key| mail.texts(key).contains(&UNREAD))
}
