//! Moving, drafting and sending.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chrono::Utc;
use serde_json::{Value, json};

use super::super::http::{Call, Refused};
use super::super::{Account, Email, Fault, Provider, State, random_id};
use super::{EmptyList, GONE, INVALID, V2, allow};

const SHARED_FIELDS: &str = "to cc bcc from subject plain_text html reply_to_message_id attachments";
const NOT_ALLOWED: Refused = (400, "provider/invalid_parameters");

/// The JSON body, if it has no field but these.
fn body<'a>(call: &'a Call, fields: &str) -> Result<&'a Value, Refused> {
    allow(call, "")?;
    let is_known = |key: &String| fields.split(' ').any(|field| field == key);
    let is_valid = !call.multipart && call.body.as_object().is_some_and(|body| body.keys().all(is_known));
    if is_valid { Ok(&call.body) } else { Err(INVALID) }
}

fn text(value: &Value) -> Result<String, Refused> {
    value.as_str().map(str::to_owned).ok_or(INVALID)
}

impl Account {
    /// The mail that the body of a POST describes.
    fn compose_v2(&self, body: &Value, v2: V2) -> Result<Email, Refused> {
        let person =
            |one: &Value| Ok(json!({ "identifier": text(&one["email"])?, "display_name": one["display_name"] }));
        let to = body["to"].as_array().ok_or(INVALID)?.iter().map(person).collect::<Result<Value, Refused>>()?;
        let message_id = format!("<{}@example.com>", random_id());
        let mut headers = vec![("Message-ID".into(), message_id.clone()), ("Date".into(), Utc::now().to_rfc2822())];
        for header in body["custom_headers"].as_array().into_iter().flatten() {
            let name = text(&header["name"])?;
            if self.provider == Provider::Outlook && !name.starts_with("X-") {
                return Err(NOT_ALLOWED);
            }
            headers.push((name, text(&header["value"])?));
        }
        if let Some(name) = body["reply_to_message_id"].as_str() {
            let parent = match self.provider {
                Provider::Imap if name.starts_with('<') => name,
                Provider::Imap => return Err(NOT_ALLOWED),
                _ => &self.emails.iter().find(|email| email.id == name).ok_or(GONE)?.message_id,
            };
            headers.push(("In-Reply-To".into(), parent.into()));
        }
        let mut attachments = Vec::new();
        for file in body["attachments"].as_array().into_iter().flatten() {
            let (media_type, _) = (text(&file["content_type"])?, text(&file["filename"])?);
            if v2.bare_media_types && media_type.contains(';') {
                return Err((415, "provider/invalid_file"));
            }
            attachments.push((media_type, STANDARD.decode(text(&file["content"])?).map_err(|_| INVALID)?));
        }
        let [subject, html, plain] = ["subject", "html", "plain_text"].map(|key| text(&body[key]).unwrap_or_default());
        let (date, from) = (Utc::now(), json!({ "identifier": self.address }));
        Ok(Email { date, from, to, subject, html, plain, attachments, message_id, headers, ..Email::default() })
    }
}

impl State {
    pub(super) fn create_folder(&mut self, call: &Call) -> Result<Value, Refused> {
        let name = text(&body(call, "name")?["name"])?;
        let account = self.account(call)?;
        if account.folders.iter().any(|folder| folder.name.eq_ignore_ascii_case(&name)) {
            return Err((409, "provider/conflict"));
        }
        account.add_folder(&name);
        Ok(account.folder_json(account.folders.last().unwrap()))
    }

    /// It moves one mail, and leaves its flag and its read state alone.
    pub(super) fn modify(&mut self, call: &Call, fault: Option<&Fault>) -> Result<Value, Refused> {
        let ids = body(call, "folders_ids")?["folders_ids"].clone();
        let ids: Vec<String> = serde_json::from_value(ids).map_err(|_| INVALID)?;
        let (quirks, v2) = (self.quirks, self.quirks.v2.unwrap());
        let account = self.account(call)?;
        let (provider, trash) = (account.provider, account.folder("trash"));
        let is_system = |id: &String| id.starts_with("CATEGORY_") || ["SENT", "STARRED"].contains(&id.as_str());
        let name = |id: &String| match account.folders.iter().find(|folder| folder.provider_id == *id) {
            _ if quirks.fussy_labels && is_system(id) => Err(NOT_ALLOWED),
            Some(folder) => Ok(folder.name.clone()),
            None if provider == Provider::Gmail && is_system(id) => Ok(id.clone()),
            None => Err(NOT_ALLOWED),
        };
        let mut names = ids.iter().map(name).collect::<Result<Vec<_>, _>>()?;
        if (provider != Provider::Gmail && ids.len() != 1) || (ids.is_empty() && v2.empty_list == EmptyList::Refused) {
            return Err(INVALID);
        }
        let email = account.emails.iter_mut().find(|email| email.id == call.ids[0]).ok_or(GONE)?;
        let is_ignored = ids.is_empty() && v2.empty_list == EmptyList::Ignored;
        if !is_ignored && !matches!(fault, Some(Fault::NoEffect)) {
            if let Some(Fault::Trash) = fault {
                names = vec![trash];
            }
            let earlier = Email { stale: None, ..email.clone() };
            email.stale = (quirks.lag > 0).then(|| (quirks.lag, Some(Box::new(earlier))));
            email.folders.retain(|name| name == "UNREAD" || (name == "STARRED" && provider != Provider::Gmail));
            email.folders.extend(names);
            if provider == Provider::Imap || (provider == Provider::Outlook && quirks.ids_change) {
                email.id = random_id();
            }
        }
        let email = email.clone();
        Ok(account.v2_email(&email, v2))
    }

    pub(super) fn save_draft_v2(&mut self, call: &Call) -> Result<Value, Refused> {
        let (body, quirks) = (body(call, SHARED_FIELDS)?, self.quirks);
        let account = self.account(call)?;
        let mut draft = account.compose_v2(body, quirks.v2.unwrap())?;
        (draft.folders, draft.stale) = (vec![account.folder("drafts")], (quirks.lag > 0).then_some((quirks.lag, None)));
        let draft = account.file(draft).clone();
        Ok(account.draft_json(&draft))
    }

    /// For good, wherever the draft has gone to.
    pub(super) fn delete_draft(&mut self, call: &Call, fault: Option<&Fault>) -> Result<(), Refused> {
        let v2 = self.quirks.v2.unwrap();
        let account = self.account(call)?;
        let at = account.emails.iter().position(|email| account.has_draft(email, &call.ids[0], v2)).ok_or(GONE)?;
        if !matches!(fault, Some(Fault::NoEffect)) {
            account.emails.remove(at);
        }
        Ok(())
    }

    /// The mail reaches the inbox of each account that it is addressed to. Nothing keeps it from going twice.
    pub(super) fn send_v2(&mut self, call: &Call, fault: Option<&Fault>) -> Result<Value, Refused> {
        let body = body(call, &format!("{SHARED_FIELDS} custom_headers"))?;
        let (quirks, v2) = (self.quirks, self.quirks.v2.unwrap());
        let sender = self.account(call)?;
        let email = sender.compose_v2(body, v2)?;
        let sent = sender.file(Email { folders: vec![sender.folder("sent")], ..email.clone() });
        sent.stale = (quirks.lag > 0).then_some((quirks.lag, None));
        sent.headers.retain(|(name, _)| !(quirks.opaque_drafts && name.starts_with("X-")));
        if v2.bare_sent_copies {
            sent.patch = json!({ "headers": [] });
        }
        let answer = json!({ "object": "EmailSent", "id": sent.id, "message_id": sent.message_id });
        for account in self.accounts.iter_mut().filter(|_| !matches!(fault, Some(Fault::NoEffect))) {
            if email.is_to(&account.address) {
                account.receive(email.clone());
            }
        }
        Ok(answer)
    }
}
