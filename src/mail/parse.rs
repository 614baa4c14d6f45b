//! Raw mail to a `Message`.

use super::content::Content;
use super::headers::Headers;
use super::parts::{self, Part};
use super::{ACTION_HEADER, OWN_ID_MARK, OWN_ID_SUFFIX, origin};
use crate::domain::id::ActionId;
use crate::domain::message::{Automation, EventType, Mail, Message, Unreadable};
use crate::domain::text;

pub const MAX_SUBJECT_CHARS: usize = 500;

const BULK_HEADERS: [&str; 8] = [
    "List-Unsubscribe",
    "List-Id",
    "Feedback-ID",
    "X-Campaign",
    "X-CampaignID",
    "X-Campaign-ID",
    "X-Mailgun-Campaign-Id",
    "X-CSA-Complaints",
];

pub fn parse(raw: &[u8]) -> Result<Message, Unreadable> {
    let (mut headers, body) = parts::open(raw);
    let parts = parts::leaves(&mut headers, body)?;
    let message_id = headers.ids("Message-ID").into_iter().next();
    let automation = automation(&headers, &parts);
    let content = Content::read(&headers, &parts);
    let (to, subject) = (headers.people("To"), text::one_line(&headers.text("Subject"), MAX_SUBJECT_CHARS));
    let mail = Mail {
        claimed_action: claimed_action(&headers, message_id.as_deref()),
        message_id,
        in_reply_to: headers.ids("In-Reply-To"),
        references: headers.ids("References"),
        reply_to: headers.people("Reply-To").into_iter().next(),
        recipients: [to.clone(), headers.people("Cc")].concat(),
        to,
        calendars: content.calendars,
        bulk_headers: bulk_headers(&headers),
        // RFC 2369 §3.4: an announcement list says NO.
        discussion: headers.keyword("List-Post").is_some_and(|word| word != "no")
            || ["Mailing-List", "X-Mailing-List", "X-BeenThere"].iter().any(|name| headers.has(name)),
        list_id: origin::list_id(&headers),
        dmarc_failed_at: origin::dmarc_failed_at(&headers),
        automation,
        spam: origin::is_spam(&headers, &subject),
        schema_types: content.schema_types,
        // A bounce returns a mail, and does not pass it on.
        attached: content.attached.filter(|_| automation != Some(Automation::Bounce)),
    };
    Ok(Message {
        from: headers.people("From").into_iter().next(),
        subject,
        date: headers.date(),
        thread: mail.references.first().or(mail.in_reply_to.first()).or(mail.message_id.as_ref()).cloned(),
        mail: Some(mail),
        ..Message::new(EventType::EmailReply, content.text)
    })
}

/// The decoded subject, at the cost of reading only the headers.
pub fn subject(raw: &[u8]) -> String {
    parts::open(raw).0.text("Subject")
}

fn claimed_action(headers: &Headers, message_id: Option<&str>) -> Option<ActionId> {
    let from_header = headers.keyword(ACTION_HEADER).and_then(|word| ActionId::parse(&word));
    let in_id =
        |id: &str| ActionId::parse(id.strip_suffix(OWN_ID_SUFFIX).or_else(|| Some(id.split_once(OWN_ID_MARK)?.0))?);
    from_header.or_else(|| in_id(message_id?))
}

fn bulk_headers(headers: &Headers) -> Vec<&'static str> {
    let precedence = matches!(headers.keyword("Precedence").as_deref(), Some("bulk" | "list" | "junk"));
    BULK_HEADERS.into_iter().filter(|name| headers.has(name)).chain(precedence.then_some("Precedence")).collect()
}

/// RFC 3834 §2 and §5, RFC 6522, and what older responders send in their place.
fn automation(headers: &Headers, parts: &[Part]) -> Option<Automation> {
    let is = |name, value: &str| headers.keyword(name).is_some_and(|word| word == value);
    let submitted = headers.keyword("Auto-Submitted").filter(|word| word != "no");
    let daemon = headers.raw("From").is_some_and(|from| {
        let from = String::from_utf8_lossy(from).to_ascii_lowercase();
        from.contains("mailer-daemon") || from.contains("postmaster@") && !headers.has("Reply-To")
    });
    if daemon
        || is("Content-Type", "multipart/report")
        || headers.has("X-Failed-Recipients")
        || parts.iter().any(|part| part.media_type == "message/delivery-status")
    {
        Some(Automation::Bounce)
    } else if submitted.as_deref() == Some("auto-replied")
        || is("Precedence", "auto_reply")
        || headers.has("X-Autoreply")
        || headers.has("X-Autorespond")
    {
        Some(Automation::Replied)
    } else {
        (submitted.is_some() || is("Return-Path", "<>")).then_some(Automation::Generated)
    }
}
