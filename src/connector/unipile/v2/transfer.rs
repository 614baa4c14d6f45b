//! Moving one mail, by replacing the list of its folders.

use serde_json::{Value, json};

use crate::connector::mailbox::Direction;
use crate::connector::net::refusal::Refusal;
use crate::connector::unipile::api::Route;
use crate::connector::unipile::folders::{Folder, Folders, Role};
use crate::connector::unipile::json::Lenient;
use crate::connector::unipile::refusal::lacks;
use crate::connector::unipile::session::Session;
use crate::connector::unipile::stored::{self, UnipilePlace};
use crate::connector::unipile::transfer::ARCHIVE_NAME;
use crate::domain::failure::Failure;
use crate::domain::place::{DriverPlace, Place};

impl Session<'_> {
    /// Returns the mail's new place, if Unipile tells it. On IMAP, and perhaps on Outlook, its id changes.
    pub async fn move_mail(&self, direction: Direction, mail: &Value) -> Result<Option<Place>, Refusal> {
        let target = match direction {
            Direction::ToArchive => self.existing_archive()?,
            Direction::ToInbox => Some(&self.folders.inbox),
        };
        let moved = if self.is_gmail {
            self.relabel(direction, mail, target).await?
        } else {
            self.modify(mail, &ids(target)).await?
        };
        Ok(stored::id(&moved).map(|id| UnipilePlace { id: id.into(), ..stored::place(mail) }.to_place()))
    }

    /// The list names the labels to keep. Whether it may be empty, or hold system labels, is not documented, so a second
    /// attempt is neither.
    async fn relabel(&self, direction: Direction, mail: &Value, target: Option<&Folder>) -> Result<Value, Refusal> {
        let archive = self.archive()?.unwrap_or(ARCHIVE_NAME);
        let mut labels = self.folders.of(mail).unwrap_or_default();
        labels.retain(|label| {
            let marks_the_archive =
                label.name.eq_ignore_ascii_case(archive) && (direction == Direction::ToInbox || target.is_some());
            !matches!(label.role, Some(Role::Inbox | Role::All)) && !marks_the_archive
        });
        let all = ids(labels.iter().chain(target));
        let mut plain = ids(labels.iter().filter(|label| !label.is_system()).chain(target));
        match self.modify(mail, &all).await {
            Ok(answer) if all.is_empty() && self.folders.holds(Role::Inbox, &answer) => {}
            Err(refusal) if refusal.is_bad_request() && (all.is_empty() || all != plain) => {}
            moved => return moved,
        }
        if plain.is_empty() {
            plain.push(self.archive_label().await?);
        }
        self.modify(mail, &plain).await
    }

    /// The id of the label for a mail that would otherwise have none. It is made when it is first needed.
    async fn archive_label(&self) -> Result<String, Refusal> {
        // An earlier move of this session may have made it.
        let folders = Folders::read(self.client).await?;
        if let Some(label) = folders.named(ARCHIVE_NAME).or(folders.with_role(Role::Archive)) {
            return Ok(label.provider_id.clone());
        }
        let route = Route("POST /folders", &[]);
        let made = self.client.object(route, |request| request.json(&json!({ "name": ARCHIVE_NAME }))).await;
        let label = match (made, folders.with_role(Role::All)) {
            (Err(Refusal { status: Some(404 | 405 | 501), .. }), Some(all)) => return Ok(all.provider_id.clone()),
            (Err(refusal @ Refusal { status: Some(404 | 405 | 501), .. }), None) => {
                let advice = "Unipile cannot make a label for archived mail; create one in Gmail that is named Archive";
                return Err(Refusal { failure: Failure::permanent(advice), ..refusal });
            }
            (made, _) => made?,
        };
        label.text("id").map(str::to_owned).ok_or_else(|| lacks(route, "id"))
    }

    async fn modify(&self, mail: &Value, folders: &[String]) -> Result<Value, Refusal> {
        let (id, change) = ([stored::id(mail).unwrap_or_default()], json!({ "folders_ids": folders }));
        self.client.object(Route("POST /emails/{id}/modify", &id), |request| request.json(&change)).await
    }
}

fn ids<'a>(folders: impl IntoIterator<Item = &'a Folder>) -> Vec<String> {
    folders.into_iter().map(|folder| folder.provider_id.clone()).collect()
}
