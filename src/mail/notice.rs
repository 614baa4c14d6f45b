//! A notification as a mail.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Body, Mailbox, MessageBuilder, MultiPart};
use maud::{DOCTYPE, html};

use super::reply::own_mail;
use crate::domain::failure::Failure;
use crate::domain::id::ActionId;
use crate::domain::notification::{Attachment, MailExtras, Notification, Priority};
use crate::domain::text;

pub const MAX_HTML_BYTES: usize = 1 << 20;
/// Of all attachments together. As base64 they still fit in the 25 MB that mail servers commonly take.
pub const MAX_ATTACHED_BYTES: usize = 10 << 20;
pub const MAX_ATTACHMENTS: usize = 20;
const MAX_COPIES: usize = 50;
const MAX_SUBJECT_CHARS: usize = 250;
const MAX_FILE_NAME_CHARS: usize = 200;

#[derive(Clone)]
pub struct Parties {
    pub from: Mailbox,
    pub to: Vec<Mailbox>,
    pub cc: Vec<Mailbox>,
    pub bcc: Vec<Mailbox>,
}

/// The mail, checked, in a form that SMTP and a provider's API can both carry.
///
/// It has no Reply-To, so that a colleague's remark cannot reach the customer by accident.
pub struct Notice {
    /// Each address is in one list only.
    pub parties: Parties,
    pub subject: String,
    pub headers: Vec<(&'static str, &'static str)>,
    pub text: String,
    pub html: String,
    pub files: Vec<File>,
}

pub struct File {
    pub name: String,
    pub media_type: String,
    content_type: ContentType,
    bytes: Vec<u8>,
}

impl Notice {
    pub fn new(notification: &Notification, parties: &Parties) -> Result<Self, Failure> {
        let extras = notification.mail.as_deref();
        let (copies, files) = extras.map(unpack).transpose().map_err(Failure::permanent)?.unwrap_or_default();
        let mut parties = parties.clone();
        parties.cc.extend(copies);
        let mut seen = HashSet::new();
        for list in [&mut parties.to, &mut parties.cc, &mut parties.bcc] {
            list.retain(|mailbox| seen.insert(mailbox.email.to_string().to_lowercase()));
        }
        // RFC 3834 §5, and Exchange's own form of it: no robot is to answer this.
        let mut headers = vec![("Auto-Submitted", "auto-generated"), ("X-Auto-Response-Suppress", "All")];
        if notification.priority == Priority::High {
            headers.push(("Importance", "high"));
        }
        Ok(Self {
            parties,
            subject: text::one_line(&format!("[Postroom] {}", notification.headline()), MAX_SUBJECT_CHARS),
            headers,
            text: notification.details(),
            html: extras.and_then(|extras| extras.html.clone()).unwrap_or_else(|| page(notification)),
            files,
        })
    }

    /// Blind copies are in the envelope only.
    pub fn compose(self, action: &ActionId, now: DateTime<Utc>) -> Result<lettre::Message, Failure> {
        let Parties { from, to, cc, bcc } = self.parties;
        let mut mail = own_mail(action).from(from).subject(self.subject).date(now.into());
        for (name, value) in self.headers {
            mail = mail.raw_header(HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned()));
        }
        mail = to.into_iter().fold(mail, MessageBuilder::to);
        mail = cc.into_iter().fold(mail, MessageBuilder::cc);
        mail = bcc.into_iter().fold(mail, MessageBuilder::bcc);
        let mut body = MultiPart::alternative_plain_html(self.text, self.html);
        if !self.files.is_empty() {
            body = MultiPart::mixed().multipart(body);
        }
        for File { name, content_type, bytes, .. } in self.files {
            // Any other encoding lets a server change the line ends.
            let content = Body::new_with_encoding(bytes, ContentTransferEncoding::Base64).unwrap_or_else(Body::new);
            body = body.singlepart(lettre::message::Attachment::new(name).body(content, content_type));
        }
        mail.multipart(body).map_err(|e| Failure::permanent(format!("cannot compose the mail: {e}")))
    }
}

impl File {
    fn read(attachment: &Attachment) -> Result<Self, String> {
        let name = text::one_line(&attachment.name, MAX_FILE_NAME_CHARS).replace(['/', '\\'], "_");
        let flaw = |what: &str| format!("the attachment `{name}` {what}");
        let content_type = ContentType::parse(&attachment.media_type).map_err(|_| flaw("has no valid type"))?;
        let bytes = BASE64_STANDARD.decode(&attachment.base64).map_err(|_| flaw("is not base64"))?;
        if name.is_empty() || bytes.is_empty() {
            return Err(flaw("needs a name and some content"));
        }
        Ok(Self { name, media_type: attachment.media_type.clone(), content_type, bytes })
    }

    pub fn base64(&self) -> String {
        BASE64_STANDARD.encode(&self.bytes)
    }
}

/// The copies and the files, or what is wrong with `extras`.
pub fn unpack(extras: &MailExtras) -> Result<(Vec<Mailbox>, Vec<File>), String> {
    if extras.html.as_ref().is_some_and(|html| html.trim().is_empty() || html.len() > MAX_HTML_BYTES) {
        return Err(format!("the HTML must hold something, and at most {} MiB", MAX_HTML_BYTES >> 20));
    }
    if extras.cc.len() > MAX_COPIES || extras.attachments.len() > MAX_ATTACHMENTS {
        return Err(format!("a mail takes at most {MAX_COPIES} copies and {MAX_ATTACHMENTS} attachments"));
    }
    let address = |text: &String| {
        text.parse().map_err(|_| format!("`{}` is not an address such as sam@example.com", text::one_line(text, 80)))
    };
    let copies = extras.cc.iter().map(address).collect::<Result<_, _>>()?;
    let files: Vec<_> = extras.attachments.iter().map(File::read).collect::<Result<_, _>>()?;
    if files.iter().map(|file| file.bytes.len()).sum::<usize>() > MAX_ATTACHED_BYTES {
        return Err(format!("the attachments may have at most {} MiB together", MAX_ATTACHED_BYTES >> 20));
    }
    Ok((copies, files))
}

/// The same words as the plain text, all escaped. Only the link to the original is live.
fn page(notification: &Notification) -> String {
    let link = notification.link.as_deref().filter(|link| link.starts_with("https://") || link.starts_with("http://"));
    let page = html! {
        (DOCTYPE)
        html {
            body style="font-family: sans-serif" {
                p { strong { (notification.headline()) } }
                p { @for line in notification.details().lines() { (line) br; } }
                @if let Some(link) = link { p { a href=(link) { "Open the original" } } }
            }
        }
    };
    page.into_string()
}
