//! Saving and deleting a draft, and sending a mail, in API v2.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chrono::{TimeDelta, Utc};
use serde::Serialize;
use serde_json::{Value, json};

use crate::connector::mailbox::Draft;
use crate::connector::net::refusal::{Refusal, if_found};
use crate::connector::unipile::api::Route;
use crate::connector::unipile::compose::{has_subject, to_html};
use crate::connector::unipile::json::{Lenient, timestamp};
use crate::connector::unipile::session::Session;
use crate::connector::unipile::stored::{self, UnipilePlace};
use crate::domain::action::{Letter, MailReply};
use crate::domain::failure::{Failure, FailureKind};
use crate::domain::id::ActionId;
use crate::domain::message::Contact;
use crate::mail::ACTION_HEADER;

const SEND: Route<'static> = Route("POST /emails/send", &[]);
/// How far back the mail that a reply answers is looked for: among its sender's, and then among everybody's.
const SENDERS_MAIL: TimeDelta = TimeDelta::days(90);
const ALL_MAIL: TimeDelta = TimeDelta::days(14);
/// How many mails that may be that one are considered.
const MAX_CANDIDATES: usize = 20;

/// The body that `POST /drafts` and `POST /emails/send` share.
#[derive(Clone, Serialize)]
struct Composition<'a> {
    to: [Value; 1],
    subject: &'a str,
    plain_text: &'a str,
    html: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to_message_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attachments: Option<[Value; 1]>,
    /// A draft cannot have any.
    #[serde(skip_serializing_if = "Option::is_none")]
    custom_headers: Option<[Value; 1]>,
}

impl<'a> Composition<'a> {
    fn new(to: &Contact, subject: &'a str, text: &'a str) -> Self {
        let to = match &to.name {
            Some(name) => json!({ "email": to.address, "display_name": name }),
            None => json!({ "email": to.address }),
        };
        Self {
            to: [to],
            subject,
            plain_text: text,
            html: to_html(text),
            reply_to_message_id: None,
            attachments: None,
            custom_headers: None,
        }
    }

    fn with_header(self, name: &str, value: &str) -> Self {
        Self { custom_headers: Some([json!({ "name": name, "value": value })]), ..self }
    }

    /// The forms to try, in turn. Whether an attachment's media type may have parameters is not documented.
    fn with_calendar(self, method: &str, calendar: Option<&str>) -> Vec<Self> {
        let Some(calendar) = calendar else { return vec![self] };
        let attached = |media_type: String| {
            let file =
                json!({ "filename": "invite.ics", "content_type": media_type, "content": STANDARD.encode(calendar) });
            Self { attachments: Some([file]), ..self.clone() }
        };
        [format!("text/calendar; method={method}; charset=UTF-8"), "text/calendar".into()].map(attached).into()
    }
}

impl Session<'_> {
    /// Returns the draft's id.
    pub async fn save_v2(&self, draft: &Draft<'_>, parent: &Value) -> Result<Option<String>, Refusal> {
        let reply = draft.reply;
        let in_words = Composition {
            reply_to_message_id: self.name_of_parent(reply, Some(parent)),
            ..Composition::new(&reply.to, &reply.subject, &reply.text)
        };
        let mut forms = in_words.clone().with_calendar("REPLY", reply.calendar.as_deref());
        // The approved reply has the calendar part either way.
        forms.extend(reply.calendar.is_some().then_some(in_words));
        Ok(stored::id(&self.post_first(Route("POST /drafts", &[]), &forms).await?).map(str::to_owned))
    }

    /// A draft has no headers, so its thread or, failing that, its subject must show which mail it answers.
    pub async fn keep_those_under(
        &self,
        parent: &UnipilePlace,
        reply: &MailReply,
        drafts: &mut Vec<Value>,
    ) -> Result<(), Refusal> {
        // On IMAP the thread's id can differ within one conversation.
        let parent = if self.is_imap || drafts.is_empty() { None } else { self.get(&parent.id).await? };
        let thread = parent.as_ref().and_then(|parent| parent.text("thread_id"));
        drafts.retain(|draft| match thread.zip(draft.text("thread_id")) {
            Some((parents, own)) => parents == own,
            None => has_subject(draft, reply),
        });
        Ok(())
    }

    pub async fn delete_draft(&self, id: &str) -> Result<(), Failure> {
        if_found(self.client.call(Route("DELETE /drafts/{id}", &[id]), |request| request).await)?;
        Ok(())
    }

    pub async fn send_letter_v2(&self, letter: &Letter) -> Result<(), Failure> {
        let mut plain = Composition::new(&letter.to, &letter.subject, &letter.text);
        plain.html = letter.html.clone().unwrap_or(plain.html);
        // Outlook allows only headers that begin with `X-`.
        let listed = letter.unsubscribe.as_deref().map(|value| plain.clone().with_header("List-Unsubscribe", value));
        let forms = listed.into_iter().chain([plain]);
        let forms: Vec<_> = forms.flat_map(|form| form.with_calendar("REQUEST", letter.calendar.as_deref())).collect();
        self.post_first(SEND, &forms).await?;
        Ok(())
    }

    /// It is written afresh, since a draft can carry no header to find it by, and could be edited at the last moment.
    pub async fn send_reply_v2(&self, action: &ActionId, reply: &MailReply) -> Result<(), Failure> {
        let parent = self.name_of_parent(reply, self.parent_v2(reply).await?.as_ref());
        let alone =
            Composition::new(&reply.to, &reply.subject, &reply.text).with_header(ACTION_HEADER, action.as_str());
        // Under the parent or, failing that, by itself: its calendar part still does its job.
        let threaded = parent.map(|parent| Composition { reply_to_message_id: Some(parent), ..alone.clone() });
        let forms = threaded.into_iter().chain([alone]);
        let forms: Vec<_> = forms.flat_map(|form| form.with_calendar("REPLY", reply.calendar.as_deref())).collect();
        self.post_first(SEND, &forms).await?;
        Ok(())
    }

    /// The oldest mail with the Message-ID that `reply` answers, since anybody can use that id again later.
    ///
    /// An IMAP account needs none, and could not be searched without a full sync.
    pub async fn parent_v2(&self, reply: &MailReply) -> Result<Option<Value>, Failure> {
        let Some(bare) = reply.in_reply_to.as_deref().filter(|_| !self.is_imap) else { return Ok(None) };
        let is_named = |mail: &Value| stored::message_id(mail).is_some_and(|id| id.trim_matches(['<', '>']) == bare);
        // Where a listing shows no Message-ID, the subject says which mails are worth reading.
        let may_be_it = |mail: &Value| match stored::message_id(mail) {
            Some(_) => is_named(mail),
            None => mail.text("subject").is_some_and(|subject| reply.subject.ends_with(subject.trim())),
        };
        let [long_ago, lately] = [SENDERS_MAIL, ALL_MAIL].map(|age| timestamp(Utc::now() - age));
        // The search by sender is quick, but it may miss mail, and a reply may go to another address.
        let searches = [
            (None, vec![("from", reply.to.address.as_str()), ("after", &long_ago)]),
            (None, vec![("after", &lately)]),
            (Some(&self.folders.inbox), vec![("after", &long_ago)]),
        ];
        for (folder, filter) in &searches {
            let mut candidates = Vec::new();
            let take = |mail: Value| {
                candidates.extend(may_be_it(&mail).then_some(mail));
                candidates.len() < MAX_CANDIDATES
            };
            if let Err(refusal) = self.each_while(*folder, filter, take).await
                && refusal.status != Some(404)
                && refusal.failure.kind != FailureKind::Permanent
            {
                return Err(refusal.failure);
            }
            for listed in candidates.into_iter().rev() {
                let mail = match stored::id(&listed) {
                    Some(id) if !is_named(&listed) => self.get(id).await?,
                    _ => Some(listed),
                };
                if mail.as_ref().is_some_and(is_named) {
                    return Ok(mail);
                }
            }
        }
        Ok(None)
    }

    /// Gmail and Outlook take the parent's id, and IMAP its Message-ID.
    fn name_of_parent(&self, reply: &MailReply, parent: Option<&Value>) -> Option<String> {
        if self.is_imap {
            return reply.in_reply_to.as_ref().map(|bare| format!("<{bare}>"));
        }
        parent.and_then(stored::id).map(str::to_owned)
    }

    /// The answer to the first of `forms` that Unipile takes. One that it refuses had no effect, so the next is safe.
    async fn post_first(&self, route: Route<'_>, forms: &[Composition<'_>]) -> Result<Value, Refusal> {
        let mut answer = Ok(Value::Null);
        for form in forms {
            answer = self.client.object(route, |request| request.json(form)).await;
            if !answer.as_ref().is_err_and(|refusal| refusal.is_bad_request() || refusal.not_found) {
                break;
            }
        }
        answer
    }
}
