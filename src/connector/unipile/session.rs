//! Reading one account's mail, with its folders as they are now.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use super::Unipile;
use super::account::{Provider, check_connected};
use super::api::{Client, Query, Route};
use super::folders::{Folder, Folders};
use super::json::Lenient;
use super::refusal::lacks;
use super::stored::{self, Stored};
use super::v2::Stars;
use crate::config::unipile::Version;
use crate::connector::net::refusal::{Refusal, if_found};
use crate::domain::failure::Failure;
use crate::evidence::keys::Keys;
use crate::evidence::receipt::Receipts;
use crate::store::Account;

/// How many mails are asked for at once.
pub const SIDE_BY_SIDE: usize = 8;
const MAX_CALENDARS: usize = 8;
const MAX_CALENDAR_BYTES: usize = 1 << 20;
/// How long Unipile gets to finish fetching a mail, before the mail is taken as it is.
const COMPLETION_TIME: TimeDelta = TimeDelta::minutes(10);
/// Gmail may go by the day alone in `after` and `before`, and in a zone of its own.
pub const DAY: TimeDelta = TimeDelta::days(1);
pub const CLOCK_ERROR: TimeDelta = TimeDelta::minutes(10);
const ALL_MAIL: &str = "GET /emails";
const FOLDERS_MAIL: &str = "GET /folders/{id}/emails";

pub struct Session<'a> {
    pub client: Client<'a>,
    pub account_id: &'a str,
    pub account: Account,
    pub keys: &'a Keys,
    pub is_gmail: bool,
    pub is_imap: bool,
    /// What the provider lets Unipile do, where Unipile tells it.
    pub scopes: Option<String>,
    pub archive_folder: Option<&'a str>,
    pub folders: Folders,
    pub stars: Stars,
    receipts: &'a Receipts,
}

impl<'a> Session<'a> {
    /// Fails while the account is disconnected, since whatever was read then could be stale.
    pub async fn open(unipile: &'a Unipile, receipts: &'a Receipts) -> Result<Self, Failure> {
        let Unipile { api, accounts, config, .. } = unipile;
        let profile = accounts.profile(api, receipts).await?;
        let scopes = check_connected(api, &profile.id, receipts).await?.text("oauth_scope").map(str::to_owned);
        let client = api.client(Some(&profile.id), receipts);
        Ok(Self {
            client,
            account_id: &profile.id,
            account: accounts.account(&profile.id),
            keys: &accounts.keys,
            is_gmail: profile.provider == Some(Provider::Gmail),
            is_imap: profile.provider == Some(Provider::Imap),
            scopes,
            archive_folder: config.archive_folder.as_deref(),
            folders: Folders::read(client).await?,
            stars: Stars::default(),
            receipts,
        })
    }

    pub fn version(&self) -> Version {
        self.client.api.version
    }

    pub async fn check_connected(&self) -> Result<(), Failure> {
        check_connected(self.client.api, self.account_id, self.receipts).await.map(drop)
    }

    /// The route that lists a folder, to name it in an error.
    pub fn listing_route(&self) -> Route<'static> {
        Route(if self.version() == Version::V1 { ALL_MAIL } else { FOLDERS_MAIL }, &[])
    }

    /// Hands over the mails that `filter` matches, in `folder` or in all, newest first and without their bodies. It
    /// stops when `take` returns false, and returns the number of pages.
    pub async fn each_while(
        &self,
        folder: Option<&Folder>,
        filter: &Query<'_>,
        take: impl FnMut(Value) -> bool + Send,
    ) -> Result<usize, Refusal> {
        let (id, mut query) = (folder.map(|it| it.provider_id.as_str()), [&[("meta_only", "true")], filter].concat());
        if self.version() == Version::V2 && id.is_some() {
            return self.client.each(Route(FOLDERS_MAIL, id.as_slice()), &query, take).await;
        }
        query.extend(id.map(|id| ("folder", id)));
        self.client.each(Route(ALL_MAIL, &[]), &query, take).await
    }

    /// As `each_while`, to the end.
    pub async fn each(
        &self,
        folder: Option<&Folder>,
        filter: &Query<'_>,
        mut take: impl FnMut(Value) + Send,
    ) -> Result<usize, Refusal> {
        let take_all = |mail| {
            take(mail);
            true
        };
        self.each_while(folder, filter, take_all).await
    }

    /// The mails that `filter` matches, in whatever folder.
    pub async fn list(&self, filter: &Query<'_>) -> Result<Vec<Value>, Refusal> {
        let mut mails = Vec::new();
        self.each(None, filter, |mail| mails.push(mail)).await?;
        Ok(mails)
    }

    /// `None` when Unipile knows no such mail.
    pub async fn get(&self, id: &str) -> Result<Option<Value>, Refusal> {
        let query = (self.version() == Version::V1).then_some(("include_headers", "true"));
        self.read(Route("GET /emails/{id}", &[id]), query.as_slice()).await
    }

    /// One mail or draft, unless it is not there.
    pub async fn read(&self, route: Route<'_>, query: &Query<'_>) -> Result<Option<Value>, Refusal> {
        match if_found(self.client.get(route, query).await)? {
            Some(mail) if stored::id(&mail).is_none() => Err(lacks(route, "id")),
            mail => Ok(mail),
        }
    }

    /// When a mail reached the provider. That is v1's `date`, while v2's may be whatever the sender wrote.
    pub fn arrived(&self, mail: &Value) -> Option<DateTime<Utc>> {
        received(mail).filter(|_| self.version() == Version::V2).or(mail.time("date"))
    }

    /// Whether `arrived` may be the sender's word.
    pub fn is_dated_by_sender(&self, mail: &Value) -> bool {
        self.version() == Version::V2 && received(mail).is_none()
    }

    pub async fn is_starred(&self, mail: &Value) -> Result<bool, Refusal> {
        if self.version() == Version::V2 && !self.is_gmail {
            return self.is_among_starred(mail).await;
        }
        Ok(self.folders.is_starred(mail))
    }

    /// Adds the calendar attachments to a mail, unless Unipile has yet to fetch the whole of it.
    pub async fn complete(&self, mut mail: Value) -> Result<Stored, Refusal> {
        let young = self.arrived(&mail).is_some_and(|date| (Utc::now() - date).abs() < COMPLETION_TIME);
        if matches!(mail.text("kind"), Some("0_ref" | "1_meta")) || (young && mail.flag("is_complete") == Some(false)) {
            let failure = Failure::transient("Unipile has not fetched the whole mail yet");
            return Err(Refusal::new(failure, 200));
        }
        let is_wanted = |attachment: &&Value| {
            let size = stored::file(attachment).1.and_then(Value::as_u64);
            stored::is_calendar(attachment)
                && attachment.text("id").is_some()
                && size.is_none_or(|size| size <= MAX_CALENDAR_BYTES as u64)
        };
        let wanted: Vec<_> = mail.list("attachments").iter().filter(is_wanted).take(MAX_CALENDARS).collect();
        let mut calendars = Vec::new();
        for attachment in wanted {
            let bytes = self.attachment(&mail, attachment, young).await?;
            calendars.extend(bytes.filter(|bytes| bytes.len() <= MAX_CALENDAR_BYTES));
        }
        // No other attachment is read, so it must not count against the size limit, and its link may open it to anybody.
        let attachments = mail.get_mut("attachments").and_then(Value::as_array_mut).into_iter().flatten();
        for fields in attachments.filter_map(Value::as_object_mut) {
            fields.retain(|key, _| !matches!(key.as_str(), "content" | "url"));
        }
        Ok(Stored::new(mail, &calendars))
    }

    /// `None` for one that cannot be had. An attachment's `url` is never followed, since the token would go with it.
    async fn attachment(&self, mail: &Value, attachment: &Value, young: bool) -> Result<Option<Vec<u8>>, Refusal> {
        if let Some(bytes) = attachment.text("content").and_then(|content| STANDARD.decode(content).ok()) {
            return Ok(Some(bytes));
        }
        if attachment.flag("is_unavailable") == Some(true) {
            return Ok(None);
        }
        let ids = [stored::id(mail), attachment.text("id")].map(Option::unwrap_or_default);
        let route = Route("GET /emails/{id}/attachments/{id}", &ids);
        match self.client.call(route, |request| request).await {
            // A proxy's page must not be stored for the invitation. If it goes on, it is what the sender attached.
            Ok(bytes) if young && bytes.trim_ascii_start().starts_with(b"<") => Err(lacks(route, "calendar")),
            Err(refusal) if refusal.status == Some(413) || (refusal.not_found && !young) => Ok(None),
            bytes => bytes.map(Some),
        }
    }
}

/// The time in the first `Received` header, unless the mail was written after it. Then that header is not the provider's.
fn received(mail: &Value) -> Option<DateTime<Utc>> {
    let written = mail.time("date").filter(|date| *date <= Utc::now() + CLOCK_ERROR);
    stored::received(mail).filter(|received| written.is_none_or(|written| written <= *received + CLOCK_ERROR))
}
