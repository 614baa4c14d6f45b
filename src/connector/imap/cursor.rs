//! How far the inbox has been read, and whether the server's UIDs still mean what they did.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::Imap;
use super::folders::inbox_name;
use super::session::{Access, Fetched, Selected, Session};
use super::wire::heading_items;
use crate::config::value::Start;
use crate::connector::Intake;
use crate::connector::mailbox::{Changes, Mailbox};
use crate::domain::failure::{Failure, unstored};
use crate::store::{Arrival, Digest};

/// How far the server's clock and time zone may be from ours.
const CLOCK_SLACK: TimeDelta = TimeDelta::days(1);
/// How many of the last UIDs are checked in each sync. A restored server gives these out again.
const RECENT: usize = 8;
/// For how long after a reset a migration may still be copying old mail.
const MIGRATION_TIME: TimeDelta = TimeDelta::days(1);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Cursor {
    pub uid_validity: u32,
    /// Every UID up to this one is stored, or from before the start, or in `withheld`, or left to a reconciliation.
    pub last_uid: u32,
    /// UIDs that the server will not hand over, or that a lost connection left in doubt. Each sync asks for them again.
    pub withheld: BTreeSet<u32>,
    /// The UID at which the connection last dropped. A second drop there counts it as withheld.
    pub dropped_at: Option<u32>,
    /// Mail up to this UID was there at the start, or at the last reset.
    pub backlog_end: u32,
    pub horizon: Horizon,
    /// How often the server has been renumbered or restored.
    #[serde(default)]
    pub resets: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reset_at: Option<DateTime<Utc>>,
    /// The headings at the last UIDs. A cursor of release 0.1.0 has none.
    #[serde(default)]
    recent: Option<BTreeMap<u32, Digest>>,
    /// The connection dropped when `recent` was last checked.
    #[serde(default)]
    dropped_at_recent: bool,
}

/// What came before the start.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Horizon {
    pub since: Option<DateTime<Utc>>,
    /// From release 0.1.0: the arrival and size of mail that is dated after `since` and yet was there at the start.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    except: BTreeSet<(DateTime<Utc>, u32)>,
}

impl Cursor {
    /// Whether a mail that has not been passed yet came after the start.
    pub fn wants(&self, uid: u32, mail: &Fetched) -> bool {
        let Horizon { since, except } = &self.horizon;
        let old =
            |arrived| since.is_some_and(|since| arrived < since) || except.contains(&(arrived, mail.size.unwrap_or(0)));
        uid > self.backlog_end || !mail.arrived.is_some_and(old)
    }

    /// The search for those of the backlog's mails that have not been passed, and may be wanted.
    pub fn backlog_search(&self) -> Option<String> {
        let since = self.horizon.since.filter(|_| self.last_uid < self.backlog_end)?;
        let day = (since - CLOCK_SLACK).format("%d-%b-%Y");
        Some(format!("UID {}:{} SINCE {day}", self.last_uid + 1, self.backlog_end))
    }

    /// A mail's key in a listing, which begins with its UID. Beyond the backlog it also has the size and the arrival,
    /// so that a UID which was given out twice shows even if no sync noticed.
    pub fn key(&self, uid: u32, mail: Option<&Fetched>) -> String {
        let Some(mail) = mail.filter(|_| uid > self.backlog_end) else {
            return format!("{uid} {} {}", self.uid_validity, self.resets);
        };
        let (size, arrived) = (mail.size.unwrap_or(0), mail.arrived.unwrap_or_default().timestamp());
        format!("{uid} {} {} {size} {arrived}", self.uid_validity, self.resets)
    }

    pub fn remember(&mut self, uid: u32, heading: Option<Digest>) {
        let recent = self.recent.get_or_insert_default();
        recent.extend(heading.map(|heading| (uid, heading)));
        while recent.len() > RECENT {
            recent.pop_first();
        }
    }
}

impl Imap {
    /// Selects the inbox, and returns the cursor for it. At the start and after a reset that is a new one.
    pub(super) async fn open_inbox(
        &self,
        session: &mut Session,
        intake: &Intake,
    ) -> Result<(Cursor, Selected), Failure> {
        // The cursor is read first. If another connection moved it on after the selection, the server would seem restored.
        let stored = intake.cursor(&self.account.id).await?;
        let selected = session.select(&inbox_name(&self.config), Access::Read).await?;
        Ok((self.cursor(stored, session, selected, intake).await?, selected))
    }

    async fn cursor(
        &self,
        mut stored: Option<Cursor>,
        session: &mut Session,
        selected: Selected,
        intake: &Intake,
    ) -> Result<Cursor, Failure> {
        let holds = match &mut stored {
            Some(cursor) => self.still_holds(cursor, session, selected, intake).await?,
            None => false,
        };
        if let Some(cursor) = stored.take_if(|cursor| holds && cursor.recent.is_some()) {
            return Ok(cursor);
        }
        // Some servers omit UIDNEXT, so the end is found by asking for the last mails.
        let newest = session.newest(selected, RECENT).await?;
        let backlog_end = newest.last().copied().unwrap_or(0);
        let fresh = Cursor { uid_validity: selected.uid_validity, backlog_end, ..Cursor::default() };
        let from = |since| Horizon { since, ..Horizon::default() };
        let mut cursor = match (stored, self.config.start) {
            (Some(of_an_earlier_release), _) if holds => of_an_earlier_release,
            (Some(void), _) => {
                tracing::warn!("the server has renumbered or restored the inbox, so it is compared with the store");
                let (resets, reset_at) = (void.resets + 1, Some(Utc::now()));
                Cursor { last_uid: backlog_end, horizon: void.horizon, resets, reset_at, ..fresh }
            }
            (None, Start::Now) => Cursor { last_uid: backlog_end, horizon: from(Some(Utc::now())), ..fresh },
            (None, start) => Cursor { horizon: from(intake.since(start)), ..fresh },
        };
        let passes_mail = holds || cursor.resets > 0 || cursor.horizon.since.is_some();
        let mut mails = BTreeMap::new();
        // A damaged mail among these must not keep the cursor from being stored.
        let fetched =
            session.fetch_into(&mut mails, if passes_mail { &newest } else { &[] }, &heading_items(), 0).await;
        cursor.recent = Some(mails.iter().filter_map(|(&uid, mail)| Some((uid, self.heading(mail)?))).collect());
        self.commit(intake, Vec::new(), &cursor, passes_mail).await?;
        session.tolerate(fetched).map(|_| cursor)
    }

    async fn still_holds(
        &self,
        cursor: &mut Cursor,
        session: &mut Session,
        selected: Selected,
        intake: &Intake,
    ) -> Result<bool, Failure> {
        if cursor.uid_validity != selected.uid_validity || session.has_gone_back(selected, cursor.last_uid).await? {
            return Ok(false);
        }
        let (recent, mut mails) = (cursor.recent.clone().unwrap_or_default(), BTreeMap::new());
        let fetched =
            session.fetch_into(&mut mails, &Vec::from_iter(recent.keys().copied()), &heading_items(), 0).await;
        let is_another = |(uid, mail)| self.heading(mail).is_some_and(|heading| recent.get(uid) != Some(&heading));
        if mails.iter().any(is_another) {
            return Ok(false);
        }
        if fetched.is_err() || cursor.dropped_at_recent {
            // One of these mails may have been damaged since. After a second failure a reconciliation checks instead.
            let gives_up = fetched.is_err() && cursor.dropped_at_recent;
            cursor.recent = Some(if gives_up { BTreeMap::new() } else { recent });
            cursor.dropped_at_recent = fetched.is_err() && !gives_up;
            self.commit(intake, Vec::new(), cursor, gives_up).await?;
        }
        fetched.map(|()| true)
    }

    pub(super) async fn commit(
        &self,
        intake: &Intake,
        mails: Vec<(String, Arrival)>,
        cursor: &Cursor,
        needs_reconciling: bool,
    ) -> Result<(), Failure> {
        let may_be_migrating = cursor.reset_at.is_some_and(|at| Utc::now() < at + MIGRATION_TIME);
        let migrating_since = cursor.horizon.since.filter(|_| may_be_migrating);
        let cursor = Some(serde_json::to_value(cursor).map_err(|error| unstored(error.into()))?);
        let changes = Changes { mails, cursor, needs_reconciling, migrating_since, ..Changes::default() };
        Mailbox(self).take_in(intake, &self.account, changes).await
    }
}
