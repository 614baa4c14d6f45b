//! Saving a draft, and sending a letter.

use chrono::Utc;
use reqwest::RequestBuilder;
use reqwest::multipart::{Form, Part};
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::api::{Api, Refusal, Route};
use super::folders::Role;
use super::json::{Lenient, timestamp};
use super::session::{DAY, Session, pauses, unipile_place};
use super::stored::{self, Stored};
use crate::action::{Effect, Letter, Skip};
use crate::connector::{Draft, Outcome};
use crate::evidence::receipt::Receipts;
use crate::failure::{Failure, FailureKind};
use crate::id::{ActionId, KeyedHash};
use crate::mail;
use crate::message::Person;

const LOOKS_BEFORE_REPEATING: u32 = 5;
const LOOKS_AFTER_SAVING: u32 = 7;
/// How many of the newest drafts to the same person are read.
const MAX_DRAFTS: usize = 20;

/// The body that `POST /drafts` and `POST /emails` share.
struct Composition<'a> {
    account_id: &'a str,
    /// Marks it as Postroom's own. A letter has none, or triage would pass over its copy.
    action: Option<&'a ActionId>,
    to: &'a Person,
    subject: &'a str,
    html: String,
    /// The parent mail's id.
    reply_to: Option<&'a str>,
    unsubscribe: Option<(&'static str, &'a str)>,
    /// An iTIP method, and its calendar.
    calendar: Option<(&'static str, &'a str)>,
}

impl Composition<'_> {
    fn fields(&self) -> Map<String, Value> {
        let mut to = Map::from_iter([("identifier".into(), json!(self.to.address))]);
        to.extend(self.to.name.as_ref().map(|name| ("display_name".into(), json!(name))));
        let headers =
            self.action.map(|action| ("X-Postroom-Action", action.as_str())).into_iter().chain(self.unsubscribe);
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

    fn form(&self) -> Result<Form, Failure> {
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let form = self.fields().into_iter().fold(Form::new(), |form, (name, value)| form.text(name, text(value)));
        let Some((method, calendar)) = self.calendar else { return Ok(form) };
        let file = Part::text(calendar.to_owned()).file_name("invite.ics");
        let file = file.mime_str(&format!("text/calendar; method={method}; charset=UTF-8"));
        Ok(form.part("attachments", file.map_err(|_| Failure::permanent("the calendar cannot be attached"))?))
    }
}

/// Unipile takes a body for HTML.
fn to_html(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(|line| maud::html! { (line) }.into_string()).collect();
    format!("<div>{}</div>", lines.join("<br>"))
}

pub async fn send(
    api: &Api,
    account_id: &str,
    action: &ActionId,
    letter: &Letter,
    receipts: &Receipts,
) -> Result<(), Failure> {
    let mut composition = Composition {
        account_id,
        action: None,
        to: &letter.to,
        subject: &letter.subject,
        html: letter.html.clone().unwrap_or_else(|| to_html(&letter.text)),
        reply_to: None,
        unsubscribe: None,
        calendar: letter.calendar.as_deref().map(|calendar| ("REQUEST", calendar)),
    };
    // Which spelling Unipile allows is not documented. A refused letter was not sent, so the next is tried.
    let spellings = [Some("List-Unsubscribe"), Some("List-unsubscribe"), None];
    for (attempt, spelling) in spellings.into_iter().enumerate() {
        composition.unsubscribe = spelling.zip(letter.unsubscribe.as_deref());
        // One key may not be used for two payloads.
        let key = if attempt == 0 { action.to_string() } else { format!("{action}.{attempt}") };
        let form = composition.form()?;
        let fill = |request: RequestBuilder| request.header("Idempotency-Key", key).multipart(form);
        match api.call(Route("POST /emails", &[]), fill, receipts).await {
            Err(refusal) if refusal.is_bad_request() && composition.unsubscribe.is_some() => {}
            // The key makes a repeat safe: Unipile answers it with the first result.
            Err(Refusal { failure, .. }) if failure.kind == FailureKind::Unknown => {
                return Err(Failure { kind: FailureKind::Transient, ..failure });
            }
            sent => return Ok(sent.map(drop)?),
        }
    }
    Err(Failure::permanent("Unipile refused the letter in every form"))
}

impl Session<'_> {
    pub async fn draft(&self, draft: &Draft<'_>) -> Outcome {
        // Drafts have no idempotency key.
        if draft.again
            && let Some(content) = self.read_draft(draft, None, LOOKS_BEFORE_REPEATING).await?
        {
            return Ok(Effect::Drafted(content));
        }
        let in_inbox = |mail: &Value| self.folders.in_inbox(mail);
        let parent = self.find(draft.message, unipile_place(draft.parent)?, in_inbox).await?;
        let Some(parent) = parent.filter(|mail| in_inbox(mail) || self.folders.of(mail).is_none()) else {
            return Ok(Effect::Skipped(Skip::Moved));
        };
        let saved: Value = serde_json::from_slice(&self.save(draft, &parent).await?).unwrap_or_default();
        let content = self.read_draft(draft, saved.text("draft_id"), LOOKS_AFTER_SAVING).await?;
        // Permanent, since another attempt that did not see it either would save a second one.
        content.map(Effect::Drafted).ok_or_else(|| {
            Failure::permanent("Unipile took the draft, but does not show it; look in the drafts before you retry")
        })
    }

    async fn save(&self, draft: &Draft<'_>, parent: &Value) -> Result<Vec<u8>, Refusal> {
        // Unipile refuses any subject but the parent's, bare or after "Re: ".
        let topic = parent.text("subject").unwrap_or_default();
        let is_reply = topic.is_empty() || topic.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("re:"));
        let subject = if is_reply { topic.to_owned() } else { format!("Re: {topic}") };
        let mut composition = Composition {
            account_id: self.account_id,
            action: Some(draft.action),
            to: &draft.reply.to,
            subject: &subject,
            html: to_html(&draft.reply.text),
            reply_to: parent.text("provider_id").or(parent.text("id")),
            unsubscribe: None,
            calendar: draft.reply.calendar.as_deref().map(|calendar| ("REPLY", calendar)),
        };
        // Unipile's own sources differ on the encoding, and on which of the parent's ids it takes.
        let (route, mut multipart) = (Route("POST /drafts", &[]), true);
        loop {
            let (form, fields) = (composition.form()?, composition.fields());
            let fill =
                move |request: RequestBuilder| if multipart { request.multipart(form) } else { request.json(&fields) };
            match self.api.call(route, fill, self.receipts).await {
                Err(Refusal { code: Some("parent_mail_not_found"), .. })
                    if composition.reply_to != stored::id(parent) =>
                {
                    composition.reply_to = stored::id(parent);
                }
                Err(Refusal { status: Some(400 | 415), .. }) if multipart => multipart = false,
                saved => return saved,
            }
        }
    }

    /// The hash of this action's draft as the mailbox holds it, if it shows up within so many `looks`.
    async fn read_draft(&self, draft: &Draft<'_>, id: Option<&str>, looks: u32) -> Result<Option<KeyedHash>, Failure> {
        let after = unipile_place(draft.parent)?.date.map(|date| timestamp(date.min(Utc::now()) - DAY));
        let folder = self.folders.with_role(Role::Drafts);
        let mut filter = vec![folder.map_or(("role", "drafts"), |folder| ("folder", folder.provider_id.as_str()))];
        filter.extend(after.as_deref().map(|after| ("after", after)));
        let to_them = |listed: &&Value| {
            let mut to = listed.list("to_attendees").iter().filter_map(|person| person.text("identifier")).peekable();
            to.peek().is_none() || to.any(|address| address.eq_ignore_ascii_case(&draft.reply.to.address))
        };
        for pause in pauses(looks) {
            sleep(pause).await;
            let listed = self.list(&filter).await?;
            // Whether `draft_id` is also the draft's id as a mail is not documented, so it is tried last.
            let ids: Vec<_> = listed.iter().filter(to_them).filter_map(stored::id).take(MAX_DRAFTS).chain(id).collect();
            for candidate in ids {
                let Some(found) = self.get(candidate).await? else { continue };
                let mime = Stored::new(found, &[]).to_mime();
                if Some(candidate) == id || is_ours(&mime, draft) {
                    return Ok(Some(self.account.draft_content(&mime)));
                }
            }
        }
        Ok(None)
    }
}

/// By its header or, where the provider drops that, by its words.
fn is_ours(mime: &[u8], draft: &Draft<'_>) -> bool {
    let Ok(message) = mail::parse(mime) else { return false };
    let words = |text: &str| text.split_whitespace().collect::<String>();
    match message.mail.and_then(|mail| mail.claimed_action) {
        Some(action) => action == *draft.action,
        None => words(&message.text).starts_with(&words(&draft.reply.text)),
    }
}
