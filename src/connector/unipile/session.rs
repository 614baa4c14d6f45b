//! Reading one account's mail, with its folders as they are now.

use chrono::{TimeDelta, Utc};
use serde_json::Value;

use super::Unipile;
use super::account::{Provider, check_connected};
use super::api::{Api, Query, Refusal, Route};
use super::folders::Folders;
use super::json::{Lenient, timestamp};
use super::stored::{self, Stored, UnipilePlace};
use crate::domain::failure::Failure;
use crate::domain::id::MessageId;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

/// How many mails are asked for at once.
pub const SIDE_BY_SIDE: usize = 8;
const MAX_CALENDARS: usize = 8;
const MAX_CALENDAR_BYTES: usize = 1 << 20;
/// How many mails with one Message-ID are read to find the right one.
const MAX_NAMESAKES: usize = 20;
/// How long Unipile gets to finish fetching a mail, before the mail is taken as it is.
const COMPLETION_TIME: TimeDelta = TimeDelta::minutes(10);
/// Gmail may go by the day alone in `after` and `before`, and in a zone of its own.
pub const DAY: TimeDelta = TimeDelta::days(1);

pub struct Session<'a> {
    pub api: &'a Api,
    pub account_id: &'a str,
    pub account: Account,
    pub keys: &'a Keys,
    pub is_gmail: bool,
    pub archive_folder: Option<&'a str>,
    pub folders: Folders,
    pub receipts: &'a Receipts,
}

impl<'a> Session<'a> {
    /// Fails while the account is disconnected, since whatever was read then could be stale.
    pub async fn open(unipile: &'a Unipile, receipts: &'a Receipts) -> Result<Self, Failure> {
        let Unipile { api, accounts, config, .. } = unipile;
        let profile = accounts.profile(api, receipts).await?;
        check_connected(api, &profile.id, receipts).await?;
        Ok(Self {
            api,
            account_id: &profile.id,
            account: accounts.account(&profile.id),
            keys: &accounts.keys,
            is_gmail: profile.provider == Some(Provider::Gmail),
            archive_folder: config.archive_folder.as_deref(),
            folders: Folders::read(api, &profile.id, receipts).await?,
            receipts,
        })
    }

    /// Hands over every mail that `filter` matches, without its body, and returns the number of pages.
    pub async fn each(&self, filter: &Query<'_>, take: impl FnMut(Value) + Send) -> Result<usize, Failure> {
        let query = [&[("account_id", self.account_id), ("meta_only", "true")], filter].concat();
        Ok(self.api.each(Route("GET /emails", &[]), &query, self.receipts, take).await?)
    }

    pub async fn list(&self, filter: &Query<'_>) -> Result<Vec<Value>, Failure> {
        let mut mails = Vec::new();
        self.each(filter, |mail| mails.push(mail)).await?;
        Ok(mails)
    }

    /// `None` when Unipile knows no such mail.
    pub async fn get(&self, id: &str) -> Result<Option<Value>, Refusal> {
        let query = [("account_id", self.account_id), ("include_headers", "true")];
        match self.api.get(Route("GET /emails/{id}", &[id]), &query, self.receipts).await {
            Err(refusal) if refusal.is_not_found() => Ok(None),
            Ok(mail) if stored::id(&mail).is_none() => Err(unfinished()),
            answer => answer.map(Some),
        }
    }

    /// Adds the calendar attachments to a mail, unless Unipile has yet to fetch the whole of it.
    pub async fn complete(&self, mail: Value) -> Result<Stored, Refusal> {
        let young = mail.time("date").is_some_and(|date| (Utc::now() - date).abs() < COMPLETION_TIME);
        if matches!(mail.text("kind"), Some("0_ref" | "1_meta")) || (young && mail.flag("is_complete") == Some(false)) {
            return Err(unfinished());
        }
        let wanted = mail.list("attachments").iter().filter(|attachment| is_calendar(attachment));
        let wanted: Vec<_> = wanted.filter_map(|attachment| attachment.text("id")).take(MAX_CALENDARS).collect();
        let mut calendars = Vec::new();
        for attachment in wanted {
            let ids = [stored::id(&mail).unwrap_or_default(), attachment];
            let route = Route("GET /emails/{id}/attachments/{id}", &ids);
            let query = [("account_id", self.account_id)];
            match self.api.call(route, |request| request.query(&query), self.receipts).await {
                Ok(bytes) if bytes.len() <= MAX_CALENDAR_BYTES => calendars.push(bytes),
                Ok(_) => {}
                Err(refusal) if refusal.status == Some(413) || (refusal.is_not_found() && !young) => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(Stored::new(mail, &calendars))
    }

    /// The mail that lay at `place`, wherever it is now. Of several copies, one that is `preferred`.
    pub async fn find(
        &self,
        message: &MessageId,
        place: &UnipilePlace,
        preferred: impl Fn(&Value) -> bool + Send,
    ) -> Result<Option<Value>, Refusal> {
        // Behind an IMAP account, a server that was restored may give an id to another mail.
        let is_the_same = |mail: &Value| {
            let now = stored::place(mail);
            (&now.message_id, now.date) == (&place.message_id, place.date)
        };
        let by_id = self.get(&place.id).await?;
        if by_id.as_ref().is_some_and(is_the_same) {
            return Ok(by_id);
        }
        let mut namesakes = match (&place.message_id, place.date) {
            (Some(message_id), _) => self.list(&[("message_id", message_id)]).await?,
            (None, Some(date)) => {
                let mut near =
                    self.list(&[("after", &timestamp(date - DAY)), ("before", &timestamp(date + DAY))]).await?;
                near.retain(|mail| mail.time("date") == Some(date) && mail.text("message_id").is_none());
                near
            }
            (None, None) => Vec::new(),
        };
        namesakes.sort_by_key(|mail| (mail.time("date") != place.date, !preferred(mail)));
        let ids: Vec<_> = by_id.iter().chain(&namesakes).filter_map(stored::id).take(MAX_NAMESAKES).collect();
        // Senders choose Message-IDs, so only the content shows that this is the same mail.
        for id in ids {
            let Some(mail) = self.get(id).await? else { continue };
            let stored = self.complete(mail).await?;
            if stored.arrival(&self.account).id == *message {
                return Ok(Some(stored.email));
            }
        }
        Ok(None)
    }
}

fn is_calendar(attachment: &Value) -> bool {
    let lower = |key| attachment.text(key).unwrap_or_default().to_ascii_lowercase();
    let small = attachment.get("size").and_then(Value::as_u64).is_none_or(|size| size <= MAX_CALENDAR_BYTES as u64);
    let typed = ["text/calendar", "application/ics"].iter().any(|kind| lower("mime").starts_with(kind));
    small && (typed || lower("extension") == "ics" || lower("name").ends_with(".ics"))
}

fn unfinished() -> Refusal {
    Refusal { failure: Failure::transient("Unipile has not fetched the whole mail yet"), status: Some(200), code: None }
}
