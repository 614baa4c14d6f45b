//! Moving mail between the inbox and the archive. A move takes the whole thread, and its answer proves nothing.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::api::{Refusal, Route};
use super::folders::{Folder, Role};
use super::json::Lenient;
use super::session::{Session, pauses, unipile_place};
use super::stored;
use crate::action::{Effect, Place, Skip};
use crate::connector::{Direction, Move, Outcome};
use crate::failure::{Failure, FailureKind};

/// After this a batch begins no further move, so that it can record those that it made.
const BATCH_TIME: Duration = Duration::from_secs(120);
const LOOKS: u32 = 5;
/// The folder where none has the role, and the label where Gmail will not take a mail's last one away.
const ARCHIVE_NAME: &str = "Archive";
const UNREAD: &str = "UNREAD";

/// A mail on its way, with its position in the batch.
type Moving = (usize, Value);

impl Session<'_> {
    pub async fn transfer(&self, direction: Direction, moves: &[Move<'_>]) -> Vec<Outcome> {
        let (started, mut outage) = (Instant::now(), None);
        let mut outcomes: Vec<Option<Outcome>> = vec![None; moves.len()];
        for (position, one) in moves.iter().enumerate() {
            if outage.is_some() || started.elapsed() > BATCH_TIME {
                break;
            }
            if outcomes.get(position).is_some_and(Option::is_some) {
                continue;
            }
            let settled = self.move_thread(direction, position, one, moves).await.unwrap_or_else(|refusal| {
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

    fn has_arrived(&self, direction: Direction, mail: &Value) -> bool {
        match direction {
            Direction::ToArchive => self.is_archived(mail),
            Direction::ToInbox => self.folders.in_inbox(mail),
        }
    }

    async fn look(&self, direction: Direction, one: &Move<'_>) -> Result<Option<Value>, Failure> {
        self.find(one.message, unipile_place(one.place)?, |mail| self.has_arrived(direction, mail)).await
    }

    /// Moves `one`, and with it those of `batch` that are in its thread.
    async fn move_thread(
        &self,
        direction: Direction,
        position: usize,
        one: &Move<'_>,
        batch: &[Move<'_>],
    ) -> Result<Vec<(usize, Outcome)>, Refusal> {
        let alone = |effect| Ok(vec![(position, Ok(effect))]);
        let archiving = direction == Direction::ToArchive;
        if archiving && self.archive()?.is_none() && !self.is_gmail {
            return alone(Effect::Skipped(Skip::Unsupported));
        }
        let mut found = None;
        // After an earlier attempt the mail may be between two ids.
        for pause in pauses(if one.again { LOOKS } else { 2 }) {
            sleep(pause).await;
            found = self.look(direction, one).await?;
            if found.is_some() {
                break;
            }
        }
        let Some(mail) = found else { return alone(Effect::Skipped(Skip::Moved)) };
        if self.folders.of(&mail).is_none() {
            return Ok(vec![(position, Err(Failure::transient("Unipile does not say which folder holds the mail")))]);
        }
        if self.has_arrived(direction, &mail) && (one.again || !archiving) {
            return alone(moved(&mail));
        }
        if !(if archiving { self.folders.in_inbox(&mail) } else { self.is_archived(&mail) }) {
            return alone(Effect::Skipped(Skip::Moved));
        }

        let mut thread = vec![(position, mail.clone())];
        if archiving {
            if let Some(reason) = one.stay.or(self.folders.is_starred(&mail).then_some(Skip::Flagged)) {
                return alone(Effect::Skipped(reason));
            }
            match self.companions(&mail, batch).await? {
                Some(companions) => thread.extend(companions),
                None => return alone(Effect::Skipped(Skip::Thread)),
            }
        }
        self.move_and_read_back(direction, &mail, &thread, batch).await
    }

    /// The other mails of the batch that a move of `mail` takes along. `None` if it would disturb anything else.
    async fn companions(&self, mail: &Value, batch: &[Move<'_>]) -> Result<Option<Vec<Moving>>, Failure> {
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
                let is_other = |one: &Move<'_>| {
                    one.stay.is_none() && unipile_place(one.place).is_ok_and(|at| Some(at.id.as_str()) == id)
                };
                let Some(position) = batch.iter().position(is_other) else { return Ok(None) };
                companions.push((position, other));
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

    async fn move_and_read_back(
        &self,
        direction: Direction,
        mail: &Value,
        thread: &[Moving],
        batch: &[Move<'_>],
    ) -> Result<Vec<(usize, Outcome)>, Refusal> {
        let (mut targets, mut outcomes) = (self.targets(direction, mail)?.into_iter().peekable(), Vec::new());
        while let Some(names) = targets.next() {
            match self.put(mail, json!({ "folders": names })).await {
                Err(refusal) if refusal.is_bad_request() && targets.peek().is_some() => continue,
                put => put?,
            }
            outcomes.clear();
            for (position, before) in thread {
                let Some(one) = batch.get(*position) else { continue };
                let labels_kept = names.iter().any(|name| name == UNREAD);
                outcomes.push((*position, self.read_back(direction, one, before, labels_kept).await?));
            }
            if !outcomes.iter().all(|(_, outcome)| outcome.as_ref().is_err_and(|failure| *failure == unmoved())) {
                break;
            }
        }
        Ok(outcomes)
    }

    /// Without `labels_kept` an unread mail is marked again whatever it shows, which may be an earlier list's doing.
    async fn read_back(
        &self,
        direction: Direction,
        one: &Move<'_>,
        before: &Value,
        labels_kept: bool,
    ) -> Result<Outcome, Failure> {
        let (mut failure, mut keep_unread) = (unmoved(), self.is_gmail && is_unread(before));
        for pause in pauses(LOOKS) {
            sleep(pause).await;
            failure = match self.look(direction, one).await? {
                Some(mail) if self.has_arrived(direction, &mail) => {
                    if !std::mem::take(&mut keep_unread) || (labels_kept && is_unread(&mail)) {
                        return Ok(Ok(moved(&mail)));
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

fn moved(mail: &Value) -> Effect {
    Effect::Moved(Place::Unipile(stored::place(mail)))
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
