//! Moving, drafting and sending.

use chrono::Utc;
use serde_json::{Value, json};

use super::http::{Call, INVALID, NOT_FOUND, Refused};
use super::{Account, Email, Fault, Provider, Quirks, State, random_id};

impl Account {
    /// Gives the thread of the mail with this id exactly these folders, as a PUT or the owner's client would.
    pub fn move_thread(&mut self, id: &str, names: &[String], quirks: Quirks) {
        for name in names {
            if !self.folders.iter().any(|folder| folder.name == *name) {
                self.add_folder(name);
            }
        }
        let thread = self.emails.iter().find(|email| email.id == id).unwrap().thread_id.clone();
        for email in self.emails.iter_mut().filter(|email| email.thread_id == thread) {
            let earlier = Email { stale: None, ..email.clone() };
            email.stale = (quirks.lag > 0).then(|| (quirks.lag, Some(Box::new(earlier))));
            email.folders = names.to_vec();
            if quirks.ids_change && self.provider != Provider::Gmail {
                (email.id, email.provider_id) = (random_id(), random_id());
            }
        }
    }

    /// The mail that the body of a POST describes.
    fn compose(&self, call: &Call, quirks: Quirks) -> Result<Email, Refused> {
        let body = &call.body;
        let known = ["account_id", "to", "body", "subject", "cc", "bcc", "from", "reply_to", "custom_headers"];
        let is_address = |person: &Value| person["identifier"].as_str().is_some_and(|address| address.contains('@'));
        if !body.as_object().is_some_and(|fields| fields.keys().all(|key| known.contains(&key.as_str()))) {
            return Err(INVALID);
        }
        if !body["to"].as_array().is_some_and(|to| !to.is_empty() && to.iter().all(is_address)) {
            return Err((422, "invalid_recipient"));
        }
        let text = |value: &Value| value.as_str().map(str::to_owned).ok_or(INVALID);
        let (subject, message_id) =
            (text(&body["subject"]).unwrap_or_default(), format!("<{}@example.com>", random_id()));
        let mut headers = vec![("Message-ID".into(), message_id.clone()), ("Date".into(), Utc::now().to_rfc2822())];
        let unsubscribe = if quirks.lower_case_unsubscribe { "List-unsubscribe" } else { "List-Unsubscribe" };
        for header in body["custom_headers"].as_array().into_iter().flatten() {
            let name = text(&header["name"])?;
            if !name.starts_with("X-") && !["Reply-To", "Content-Type", unsubscribe].contains(&name.as_str()) {
                return Err((422, "invalid_headers"));
            }
            headers.push((name, text(&header["value"])?));
        }
        if let Some(id) = body["reply_to"].as_str() {
            let is_named = |email: &&Email| id == if quirks.parent_by_own_id { &email.id } else { &email.provider_id };
            let parent = self.emails.iter().find(is_named).ok_or((422, "parent_mail_not_found"))?;
            if !["", "Re: ", "RE: ", "re: "].iter().any(|prefix| subject == format!("{prefix}{}", parent.subject)) {
                return Err((422, "invalid_reply_subject"));
            }
            headers.push(("In-Reply-To".into(), parent.message_id.clone()));
        }
        Ok(Email {
            date: Utc::now(),
            from: json!({ "identifier": self.address }),
            to: body["to"].clone(),
            html: text(&body["body"])?,
            attachments: call.files.clone(),
            message_id,
            subject,
            headers,
            ..Email::default()
        })
    }
}

impl State {
    fn connected(&mut self, call: &Call) -> Result<&mut Account, Refused> {
        let account = self.account(call)?;
        if account.status == "OK" { Ok(account) } else { Err((401, "disconnected_account")) }
    }

    pub(super) fn update(&mut self, call: &Call, fault: Option<&Fault>) -> Result<Value, Refused> {
        let (quirks, updated) = (self.quirks, Ok(json!({ "object": "EmailUpdated" })));
        let account = self.connected(call)?;
        let (gmail, trash) = (account.provider == Provider::Gmail, account.folder("trash"));
        let email = account.emails.iter_mut().find(|email| email.id == call.ids[0]).ok_or(NOT_FOUND)?;
        if let Some(unread) = call.body["unread"].as_bool() {
            email.folders.retain(|label| label != "UNREAD");
            email.folders.extend((gmail && unread).then(|| "UNREAD".into()));
            return updated;
        }
        let names: Vec<String> = serde_json::from_value(call.body["folders"].clone()).map_err(|_| INVALID)?;
        if !gmail && names.len() != 1 {
            return Err(INVALID);
        }
        let is_system = |name: &String| ["UNREAD", "STARRED"].contains(&name.as_str()) || name.starts_with("CATEGORY_");
        if quirks.fussy_labels && names.iter().any(is_system) {
            return Err((400, "invalid_label"));
        }
        match fault {
            Some(Fault::NoEffect) => {}
            Some(Fault::Trash) => account.move_thread(&call.ids[0], &[trash], quirks),
            _ if quirks.fussy_labels && names.is_empty() => {}
            _ => account.move_thread(&call.ids[0], &names, quirks),
        }
        updated
    }

    pub(super) fn save_draft(&mut self, call: &Call) -> Result<Value, Refused> {
        let quirks = self.quirks;
        if call.multipart == quirks.drafts_take_json_only {
            return Err(INVALID);
        }
        let account = self.connected(call)?;
        let mut draft = Email { folders: vec![account.folder("drafts")], ..account.compose(call, quirks)? };
        draft.stale = (quirks.lag > 0).then_some((quirks.lag, None));
        draft.headers.retain(|(name, _)| !(quirks.opaque_drafts && name.starts_with("X-")));
        let id = account.file(draft).id.clone();
        Ok(json!({ "object": "DraftCreated", "draft_id": if quirks.opaque_drafts { random_id() } else { id } }))
    }

    /// The mail reaches the inbox of each account that it is addressed to.
    pub(super) fn send(&mut self, call: &Call, fault: Option<&Fault>) -> Result<Value, Refused> {
        let key = call.headers.get("Idempotency-Key").map(|key| key.to_str().unwrap().to_owned());
        if let Some((payload, answer)) = key.as_ref().and_then(|key| self.idempotent.get(key)) {
            return if *payload == call.body { Ok(answer.clone()) } else { Err((409, "already_used")) };
        }
        let quirks = self.quirks;
        let sender = self.connected(call)?;
        let email = sender.compose(call, quirks)?;
        let sent = sender.file(Email { folders: vec![sender.folder("sent")], ..email.clone() });
        sent.stale = (quirks.lag > 0).then_some((quirks.lag, None));
        sent.headers.retain(|(name, _)| !(quirks.opaque_drafts && name.starts_with("X-")));
        let answer = json!({ "object": "EmailSent", "tracking_id": random_id(), "provider_id": sent.provider_id });
        for account in self.accounts.iter_mut().filter(|_| !matches!(fault, Some(Fault::NoEffect))) {
            if email.is_to(&account.address) {
                account.receive(email.clone());
            }
        }
        self.idempotent
            .extend(key.filter(|_| !quirks.forgets_keys).map(|key| (key, (call.body.clone(), answer.clone()))));
        Ok(answer)
    }
}
