//! From a poller to the store: mail from before the start is left alone, and a mail that was dragged back is noticed.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

use super::reconcile::DELIVERY_TIME;
use super::{Folder, Mailbox, Sought};
use crate::connector::Intake;
use crate::domain::failure::{Failure, unstored};
use crate::domain::id::{self, MessageId};
use crate::domain::message::Format;
use crate::mail;
use crate::store::{Account, Arrival, ItemStates, RECONCILE_REQUEST};

/// The most that a poller should hand over at once, unless it is one mail.
pub const BATCH_MAILS: usize = 256;
pub const BATCH_BYTES: u64 = 8 << 20;
/// Of a mail over the size limit only this much is stored, which is enough to name it.
pub const OVERSIZE_BYTES: u32 = 64 << 10;
/// Release 0.1.0 kept the identity of a Maildir's mail from before the start in an item state with this prefix.
const EARLIER: &str = "/earlier/";

/// What a poller has found. It is stored in one commit.
#[derive(Default)]
pub struct Changes {
    /// Oldest first, each with its key in the driver's `Listing`.
    pub mails: Vec<(String, Arrival)>,
    pub cursor: Option<serde_json::Value>,
    /// Items that begin with a slash are not the poller's, which must leave them alone.
    pub item_states: ItemStates,
    /// The cursor has passed mail unread, because this is the start or because the server was reset.
    pub needs_reconciling: bool,
    /// The start, while a migration may still be copying old mail into the inbox. A mail that is dated earlier is left
    /// to a reconciliation, which can see how many such mails there are.
    pub migrating_since: Option<DateTime<Utc>>,
}

impl Mailbox<'_> {
    /// Acknowledge nothing before this returns.
    pub async fn take_in(self, intake: &Intake, account: &Account, changes: Changes) -> Result<(), Failure> {
        let Changes { mails, cursor, mut item_states, mut needs_reconciling, migrating_since } = changes;
        let mut arrivals: Vec<_> = mails.into_iter().map(|(key, mail)| sighted(account, &key, mail)).collect();
        let old = before_start(intake, account, &arrivals).await?;
        arrivals.retain(|arrival| !old.contains(&arrival.id));
        if let Some(start) = migrating_since {
            let written = |arrival: &Arrival| mail::Heading::read(&arrival.raw, 0)?.date;
            let is_earlier = |arrival: &mut Arrival| written(arrival).is_some_and(|date| date < start - DELIVERY_TIME);
            needs_reconciling |= arrivals.extract_if(.., is_earlier).count() > 0;
        }
        arrivals.iter_mut().for_each(|arrival| arrival.late = !intake.is_watching);
        self.note_returns(intake, &mut arrivals).await?;
        item_states.extend(needs_reconciling.then(|| (RECONCILE_REQUEST.into(), Some(id::random()))));
        intake.take_in(&account.id, arrivals, cursor, item_states).await
    }

    /// An archived mail that shows up again was dragged back if the archive no longer holds it.
    async fn note_returns(self, intake: &Intake, arrivals: &mut [Arrival]) -> Result<(), Failure> {
        let archived = intake.archived(arrivals).await?;
        if archived.is_empty() {
            return Ok(());
        }
        let mut driver = self.0.connect(&intake.receipts).await?;
        for Arrival { id: message, place, returned, .. } in arrivals {
            let (Some(was), Some(is)) = (archived.get(message), place.as_ref()) else { continue };
            let at = |place| [Sought { message, place, moved_by: None }];
            // Gmail's All Mail holds it either way, and Gmail itself drops a second delivery.
            let has_left = driver.abilities().archive_holds_all
                || matches!(driver.find(Folder::Archive, &at(was)).await?.pop(), Some(Ok(None)));
            // A move of Postroom's own may have ended since the poller read the mail.
            *returned = has_left && matches!(driver.find(Folder::Inbox, &at(is)).await?.pop(), Some(Ok(Some(_))));
        }
        drop(driver);
        self.close().await;
        Ok(())
    }
}

/// Adds what a reconciliation knows the mail by.
pub(super) fn sighted(account: &Account, key: &str, arrival: Arrival) -> Arrival {
    let size = arrival.oversize.unwrap_or(arrival.raw.len() as u64);
    let heading = (arrival.format == Format::Mime).then(|| mail::Heading::read(&arrival.raw, size)).flatten();
    Arrival { sighting: Some(account.sighting(key, heading.as_ref())), ..arrival }
}

/// Those of `arrivals` that were in the inbox at the start. A migration or a new download delivers them again.
pub(super) async fn before_start(
    intake: &Intake,
    account: &Account,
    arrivals: &[Arrival],
) -> Result<HashSet<MessageId>, Failure> {
    if arrivals.is_empty() {
        return Ok(HashSet::new());
    }
    let heading = |arrival: &Arrival| arrival.sighting?.heading;
    let known = intake.store.known_headings(arrivals.iter().filter_map(heading).collect()).await.map_err(unstored)?;
    let item = |arrival: &Arrival| format!("{EARLIER}{}", arrival.id);
    let earlier = intake.with_state(&account.id, arrivals.iter().map(item).collect()).await?;
    let is_old = |arrival: &&Arrival| {
        heading(arrival).is_some_and(|heading| known.get(&heading) == Some(&true)) || earlier.contains(&item(arrival))
    };
    Ok(arrivals.iter().filter(is_old).map(|arrival| arrival.id.clone()).collect())
}
