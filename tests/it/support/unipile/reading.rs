//! Reading accounts, folders and mail.

use std::cmp::Reverse;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveTime, SecondsFormat, Utc};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::account::attachment_id;
use super::http::{Call, INVALID, NOT_FOUND, Refused};
use super::{Account, Email, Provider, State};

/// One page of an `{items, cursor}` list. The cursor is an offset, so pages shift when the list changes.
fn page(items: Vec<Value>, call: &Call) -> Result<Value, Refused> {
    let limit = call.limit(100, 250)?;
    let read = |cursor| String::from_utf8(STANDARD.decode(cursor).ok()?).ok()?.strip_prefix(">>>???")?.parse().ok();
    let offset: usize = call.parameter("cursor").map_or(Some(0), read).ok_or(INVALID)?;
    let cursor = (offset + limit < items.len()).then(|| STANDARD.encode(format!(">>>???{}", offset + limit)));
    Ok(json!({ "items": items.into_iter().skip(offset).take(limit).collect::<Value>(), "cursor": cursor }))
}

pub(super) fn timestamp(call: &Call, name: &str) -> Result<Option<DateTime<Utc>>, Refused> {
    let strict = |text: &str| {
        text.parse::<DateTime<Utc>>().ok().filter(|time| time.to_rfc3339_opts(SecondsFormat::Millis, true) == text)
    };
    call.parameter(name).map(|text| strict(text).ok_or(INVALID)).transpose()
}

impl Account {
    /// Counts a read against every mail that is still shown in an earlier state.
    pub(super) fn catch_up(&mut self) {
        for email in &mut self.emails {
            email.stale = email.stale.take().filter(|(reads, _)| *reads > 0).map(|(reads, was)| (reads - 1, was));
        }
    }

    fn shown(&self, id: &str) -> Result<&Email, Refused> {
        let mut shown = self.emails.iter().filter_map(Email::shown);
        shown.find(|email| email.id == id || email.provider_id == id).ok_or(NOT_FOUND)
    }
}

impl State {
    pub(super) fn list_accounts(&self, call: &Call) -> Result<Value, Refused> {
        call.allow("limit cursor")?;
        let chat =
            json!({ "object": "Account", "id": "ChatAAAAAAAAAAAAAAAAAQ", "type": "WHATSAPP", "name": "15550100" });
        page(std::iter::once(chat).chain(self.accounts.iter().map(Account::json)).collect(), call)
    }

    pub(super) fn list_folders(&mut self, call: &Call) -> Result<Value, Refused> {
        call.allow("account_id")?;
        let folders = self.account(call)?.folders.iter().enumerate().map(|(index, folder)| {
            json!({ "id": format!("folder-{index}"), "name": folder.name, "role": folder.role, "provider_id": folder.provider_id })
        });
        Ok(json!({ "object": "FolderList", "items": folders.collect::<Value>() }))
    }

    pub(super) fn list_emails(&mut self, call: &Call) -> Result<Value, Refused> {
        call.allow("account_id after before limit cursor folder to message_id thread_id meta_only include_headers")?;
        // The later pages of a listing must keep the order of its first.
        let listings = self.calls.iter().filter(|c| c.route == call.route && c.parameter("cursor").is_none()).count();
        let quirks = self.quirks;
        let account = self.account(call)?;
        account.catch_up();
        let by_day = quirks.whole_days && account.provider == Provider::Gmail;
        let bound = |name| {
            let coarse = |time: DateTime<Utc>| if by_day { time.with_time(NaiveTime::MIN).unwrap() } else { time };
            timestamp(call, name).map(|time| time.map(coarse))
        };
        let (after, before) = (bound("after")?, bound("before")?);
        let folder = |id| account.folders.iter().find(|folder| folder.provider_id == id).ok_or((422, "invalid_folder"));
        let folder = call.parameter("folder").map(folder).transpose()?;
        let matches = |email: &&Email| {
            !email.unlisted
                && after.is_none_or(|after| email.date > after)
                && before.is_none_or(|before| email.date < before)
                && folder.is_none_or(|folder| email.is_in(&folder.name))
                && call.parameter("to").is_none_or(|to| email.is_to(to))
                && call.parameter("message_id").is_none_or(|id| id == email.message_id)
                && call.parameter("thread_id").is_none_or(|id| id == email.thread_id)
        };
        let mut emails: Vec<_> = account.emails.iter().rev().filter_map(Email::shown).filter(matches).collect();
        if quirks.shuffled_ties {
            emails.sort_by_cached_key(|email| Sha256::digest(format!("{listings} {}", email.id)).to_vec());
        }
        emails.sort_by_key(|email| Reverse(email.date));

        let headers = call.parameter("include_headers") == Some("true");
        let kind = match call.parameter("meta_only") {
            Some("false") => "2_full",
            _ if headers => return Err(INVALID),
            _ if quirks.bare_listings => "0_ref",
            _ => "1_meta",
        };
        page(emails.into_iter().map(|email| account.email_json(email, kind, headers)).collect(), call)
    }

    pub(super) fn read_email(&mut self, call: &Call) -> Result<Value, Refused> {
        call.allow("account_id include_headers")?;
        let account = self.account(call)?;
        account.catch_up();
        Ok(account.email_json(
            account.shown(&call.ids[0])?,
            "2_full",
            call.parameter("include_headers") == Some("true"),
        ))
    }

    pub(super) fn read_attachment(&mut self, call: &Call) -> Result<Vec<u8>, Refused> {
        let attachments = &self.account(call)?.shown(&call.ids[0])?.attachments;
        let index = (0..attachments.len()).find(|&index| attachment_id(index) == call.ids[1]).ok_or(NOT_FOUND)?;
        Ok(attachments[index].1.clone())
    }
}
