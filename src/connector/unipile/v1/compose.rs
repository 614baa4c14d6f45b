//! Writing a mail for API v1. Pure.

use reqwest::multipart::{Form, Part};
use serde_json::{Map, Value, json};

use crate::connector::unipile::compose::to_html;
use crate::connector::unipile::json::Lenient;
use crate::domain::action::{Letter, MailReply};
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::message::Contact;
use crate::mail;

/// The body that `POST /drafts` and `POST /emails` share.
pub struct Composition<'a> {
    account_id: &'a str,
    /// Marks it as Postroom's own. A letter has none, or triage would pass over its copy.
    action: Option<&'a ActionId>,
    to: &'a Contact,
    subject: String,
    html: String,
    /// The parent mail's id.
    pub reply_to: Option<&'a str>,
    pub unsubscribe: Option<(&'static str, &'a str)>,
    /// An iTIP method, and its calendar.
    calendar: Option<(&'static str, &'a str)>,
}

impl<'a> Composition<'a> {
    /// `reply`, threaded under `parent` if that is given.
    pub fn reply(account_id: &'a str, action: &'a ActionId, reply: &'a MailReply, parent: Option<&'a Value>) -> Self {
        Self {
            account_id,
            action: Some(action),
            to: &reply.to,
            subject: parent.map_or_else(|| reply.subject.clone(), subject_under),
            html: to_html(&reply.text),
            reply_to: parent.and_then(|parent| parent.text("provider_id").or(parent.text("id"))),
            unsubscribe: None,
            calendar: reply.calendar.as_deref().map(|calendar| ("REPLY", calendar)),
        }
    }

    pub fn letter(account_id: &'a str, letter: &'a Letter) -> Self {
        Self {
            account_id,
            action: None,
            to: &letter.to,
            subject: letter.subject.clone(),
            html: letter.html.clone().unwrap_or_else(|| to_html(&letter.text)),
            reply_to: None,
            unsubscribe: None,
            calendar: letter.calendar.as_deref().map(|calendar| ("REQUEST", calendar)),
        }
    }

    pub fn fields(&self) -> Map<String, Value> {
        let mut to = Map::from_iter([("identifier".into(), json!(self.to.address))]);
        to.extend(self.to.name.as_ref().map(|name| ("display_name".into(), json!(name))));
        let headers =
            self.action.map(|action| (mail::ACTION_HEADER, action.as_str())).into_iter().chain(self.unsubscribe);
        let headers: Vec<_> = headers.map(|(name, value)| json!({ "name": name, "value": value })).collect();
        let fields = [
            ("account_id", json!(self.account_id)),
            ("to", json!([to])),
            ("subject", json!(self.subject)),
            ("body", json!(self.html)),
        ];
        let fields = fields.into_iter().chain((!headers.is_empty()).then(|| ("custom_headers", json!(headers))));
        let fields = fields.chain(self.reply_to.map(|parent| ("reply_to", json!(parent))));
        fields.map(|(name, value)| (name.into(), value)).collect()
    }

    pub fn form(&self) -> Result<Form, Failure> {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let form = self.fields().into_iter().fold(Form::new(), |form, (name, value)| form.text(name, text(value)));
        let Some((method, calendar)) = self.calendar else { return Ok(form) };
        let file = Part::text(calendar.to_owned()).file_name("invite.ics");
        let file = file.mime_str(&format!("text/calendar; method={method}; charset=UTF-8"));
        Ok(form.part("attachments", file.map_err(|_| Failure::permanent("the calendar cannot be attached"))?))
    }
}

/// Unipile refuses any subject but the parent's, bare or after "Re: ".
fn subject_under(parent: &Value) -> String {
    let topic = parent.text("subject").unwrap_or_default();
    let is_reply = topic.is_empty() || topic.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:"));
    if is_reply { topic.to_owned() } else { format!("Re: {topic}") }
}
