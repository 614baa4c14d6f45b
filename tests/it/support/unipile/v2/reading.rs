//! Reading accounts, folders, mail and drafts.

use std::cmp::Reverse;

use chrono::{DateTime, NaiveTime, SecondsFormat, Utc};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::super::account::{Folder, attachment_id};
use super::super::http::{Call, Refused};
use super::super::reading::timestamp;
use super::super::{Account, Email, Provider, State, random_id};
use super::{GONE, INVALID, UNSUPPORTED, V2, allow, page, patched};

fn people(list: &Value) -> Value {
    let person = |one: &Value| match one["display_name"].as_str() {
        Some(name) => json!({ "email": one["identifier"], "display_name": name }),
        None => json!({ "email": one["identifier"] }),
    };
    list.as_array().into_iter().flatten().filter(|one| one["identifier"].is_string()).map(person).collect()
}

fn attachments(email: &Email) -> Value {
    let attachment = |(index, (mime, bytes)): (usize, &(String, Vec<u8>))| {
        json!({
            "object": "Attachment", "type": "file", "id": attachment_id(index), "mimetype": mime, "is_inline": false,
            "filename": if mime.starts_with("text/calendar") { "invite.ics" } else { "agenda.pdf" },
            "file_size": bytes.len(), "url": "",
        })
    };
    email.attachments.iter().enumerate().map(attachment).collect()
}

fn date(email: &Email, v2: V2) -> DateTime<Utc> {
    let written = email.header("Date").and_then(|date| DateTime::parse_from_rfc2822(date).ok());
    written.filter(|_| v2.senders_dates).map_or(email.date, |date| date.to_utc())
}

impl Account {
    pub(super) fn v2_json(&self) -> Value {
        let (provider, scope) = match self.provider {
            Provider::Gmail => {
                ("google", json!({ "oauth_scope": "email,https://www.googleapis.com/auth/gmail.modify" }))
            }
            Provider::Outlook => ("outlook", json!({ "oauth_scope": "User.Read,Mail.ReadWrite,Mail.Send" })),
            Provider::Imap => ("imap", json!({ "user_id": self.address })),
        };
        let account = json!({
            "object": "Account", "id": self.id, "application_id": "app_1", "provider": provider, "user_id": "1042",
            "name": "Front desk", "created_at": "2026-10-01T08:00:00.000Z", "status": "running", "is_locked": false,
            "metadata": {},
        });
        patched(patched(account, &scope), &self.patch)
    }

    pub(super) fn folder_json(&self, folder: &Folder) -> Value {
        let count = self.emails.iter().filter(|email| email.is_in(&folder.name)).count();
        let role = match folder.role {
            "unknown" => Value::Null,
            "spam" if self.provider == Provider::Imap => json!({ "role": "JUNK" }),
            role => json!({ "role": role.to_uppercase() }),
        };
        let folder = json!({
            "object": "EmailFolder", "id": folder.provider_id, "name": folder.name, "total_count": count, "unread_count": 0,
        });
        patched(folder, &role)
    }

    /// Outlook and IMAP keep a flag apart from the folders, and Gmail its unread label.
    fn folder_ids(&self, email: &Email) -> Vec<String> {
        let id = |name: &String| match self.folders.iter().find(|folder| folder.name == *name) {
            Some(folder) => Some(folder.provider_id.clone()),
            None => (self.provider == Provider::Gmail).then(|| name.clone()),
        };
        email.folders.iter().filter(|name| *name != "UNREAD").filter_map(id).collect()
    }

    pub(super) fn v2_email(&self, email: &Email, v2: V2) -> Value {
        let received = ("Received".to_owned(), format!("by mx.example.com;\r\n {} (UTC)", email.date.to_rfc2822()));
        let headers = (!v2.no_received).then_some(&received).into_iter().chain(&email.headers);
        let mut mail = json!({
            "object": "Email", "id": email.id, "message_id": email.message_id, "thread_id": email.thread_id,
            "date": date(email, v2).to_rfc3339_opts(SecondsFormat::Millis, true), "subject": email.subject,
            "snippet": "", "body": email.html, "body_plain": email.plain, "attachments": attachments(email),
            "from": people(&json!([email.from])), "to": people(&email.to), "cc": [], "bcc": [], "reply_to": [],
            "headers": headers.map(|(name, value)| json!({ "name": name, "value": value })).collect::<Value>(),
            "folders": self.folder_ids(email), "is_unread": self.provider != Provider::Gmail || email.is_in("UNREAD"),
        });
        if v2.no_message_id {
            mail.as_object_mut().unwrap().remove("message_id");
        }
        patched(mail, &email.patch)
    }

    /// A draft's id is not that of its mail.
    pub(super) fn draft_json(&self, draft: &Email) -> Value {
        let mut json = json!({
            "object": "EmailDraft", "id": draft.provider_id, "subject": draft.subject, "body": draft.html, "snippet": "",
            "to": people(&draft.to), "attachments": attachments(draft), "folders": self.folder_ids(draft),
        });
        if self.provider != Provider::Imap {
            json["thread_id"] = json!(draft.thread_id);
        }
        patched(json, &draft.patch)
    }

    pub(in super::super) fn v2_announcement(&self, email: &Email, v2: V2) -> Value {
        let payload = json!({ "folder_id": self.folder_ids(email).first(), "email": self.v2_email(email, v2) });
        let id = format!("evt_{}", random_id());
        json!({ "id": id, "type": "email.new", "created_at": Utc::now(), "account_id": self.id, "payload": payload })
    }

    pub(super) fn has_draft(&self, email: &Email, id: &str, v2: V2) -> bool {
        email.provider_id == id && (email.is_in(&self.folder("drafts")) || v2.lingering_drafts)
    }
}

impl State {
    pub(super) fn list_accounts_v2(&self, call: &Call) -> Result<Value, Refused> {
        allow(call, "limit offset")?;
        let chat = patched(self.accounts[0].v2_json(), &json!({ "id": "acc_chat", "provider": "whatsapp" }));
        let accounts: Vec<_> = std::iter::once(chat).chain(self.accounts.iter().map(Account::v2_json)).collect();
        let offset: usize = call.parameter("offset").map_or(Ok(0), str::parse).map_err(|_| INVALID)?;
        let length = if self.quirks.offset_paging { 1 } else { call.limit(20, 100).map_err(|_| INVALID)? };
        let has_more = offset + length < accounts.len();
        let data: Value = accounts.into_iter().skip(offset).take(length).collect();
        Ok(json!({ "object": "Accounts", "data": data, "has_more": has_more }))
    }

    pub(super) fn list_senders(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "")?;
        let account = self.account(call)?;
        if account.provider == Provider::Imap {
            return Err(UNSUPPORTED);
        }
        let sender = |email: &str, is_primary| json!({ "object": "EmailSender", "email": email, "is_primary": is_primary, "verification_status": "verified" });
        Ok(json!({ "data": [sender("alias@example.com", false), sender(&account.address, true)] }))
    }

    pub(super) fn list_folders_v2(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "limit cursor offset")?;
        let quirks = self.quirks;
        let account = self.account(call)?;
        page(account.folders.iter().map(|folder| account.folder_json(folder)).collect(), call, quirks)
    }

    pub(super) fn list_emails_v2(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "after before limit cursor offset meta_only is_starred from to")?;
        // The later pages of a listing must keep the order of its first.
        let filters =
            |call: &Call| (call.ids.clone(), ["after", "is_starred"].map(|name| call.query.get(name).cloned()));
        let is_first_page = |other: &&Call| {
            filters(other) == filters(call) && ["cursor", "offset"].iter().all(|name| other.parameter(name).is_none())
        };
        let listings = self.calls.iter().filter(is_first_page).count();
        let (quirks, v2) = (self.quirks, self.quirks.v2.unwrap());
        let account = self.account(call)?;
        account.catch_up();
        let folder = match call.ids.first() {
            Some(id) => Some(account.folders.iter().find(|folder| folder.provider_id == *id).ok_or(GONE)?),
            // It needs an initial sync, which this account has not had.
            None if account.provider == Provider::Imap => return Err(UNSUPPORTED),
            None => None,
        };
        let by_day = quirks.whole_days && account.provider == Provider::Gmail;
        let bound = |name| {
            let coarse = |time: DateTime<Utc>| if by_day { time.with_time(NaiveTime::MIN).unwrap() } else { time };
            timestamp(call, name).map(|time| time.map(coarse)).map_err(|_| INVALID)
        };
        let (after, before) = (bound("after")?, bound("before")?);
        let matches = |email: &&Email| {
            !email.unlisted
                && after.is_none_or(|after| date(email, v2) > after)
                && before.is_none_or(|before| date(email, v2) < before)
                && folder.is_none_or(|folder| email.is_in(&folder.name))
                && call.parameter("is_starred").is_none_or(|starred| email.is_in("STARRED") == (starred == "true"))
                && call.parameter("to").is_none_or(|to| email.is_to(to) && !v2.searches_miss)
                && call.parameter("from").is_none_or(|from| email.from["identifier"] == from && !v2.searches_miss)
        };
        let mut emails: Vec<_> = account.emails.iter().rev().filter_map(Email::shown).filter(matches).collect();
        if quirks.shuffled_ties {
            emails.sort_by_cached_key(|email| Sha256::digest(format!("{listings} {}", email.id)).to_vec());
        }
        emails.sort_by_cached_key(|email| Reverse(date(email, v2)));

        let mut left_out = json!({});
        if call.parameter("meta_only") == Some("true") {
            left_out = json!({ "body": "", "body_plain": "", "attachments": [] });
            if quirks.bare_listings {
                left_out["headers"] = json!([]);
            }
        }
        page(emails.into_iter().map(|email| patched(account.v2_email(email, v2), &left_out)).collect(), call, quirks)
    }

    pub(super) fn read_email_v2(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "")?;
        let v2 = self.quirks.v2.unwrap();
        let account = self.account(call)?;
        account.catch_up();
        let email = account.emails.iter().filter_map(Email::shown).find(|email| email.id == call.ids[0]);
        Ok(account.v2_email(email.ok_or(GONE)?, v2))
    }

    pub(super) fn list_drafts(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "limit cursor offset")?;
        let quirks = self.quirks;
        let account = self.account(call)?;
        account.catch_up();
        let drafts = account.in_role("drafts").filter_map(Email::shown);
        let mut drafts: Vec<_> = drafts.map(|draft| account.draft_json(draft)).collect();
        if !quirks.v2.unwrap().lingering_drafts {
            drafts.reverse();
        }
        page(drafts, call, quirks)
    }

    pub(super) fn read_draft(&mut self, call: &Call) -> Result<Value, Refused> {
        allow(call, "")?;
        let v2 = self.quirks.v2.unwrap();
        let account = self.account(call)?;
        account.catch_up();
        let mut shown = account.emails.iter().filter_map(Email::shown);
        Ok(account.draft_json(shown.find(|email| account.has_draft(email, &call.ids[0], v2)).ok_or(GONE)?))
    }
}
