//! Raw mail to a `Message`.

use super::headers::Headers;
use super::parts::{self, Part};
use super::{ACTION_HEADER, OWN_ID_SUFFIX, charset, html, origin};
use crate::id::ActionId;
use crate::message::{Automation, EventType, Mail, Message, Unreadable};
use crate::text;

pub const MAX_TEXT_BYTES: usize = 32 * 1024;
const MAX_SUBJECT_CHARS: usize = 500;
/// How much of the plain parts, and of the HTML parts, is decoded.
const MAX_PLAIN_BYTES: usize = 128 * 1024;
const MAX_HTML_BYTES: usize = 512 * 1024;
const MAX_TEXT_PARTS: usize = 8;
const MAX_CALENDARS: usize = 8;
/// A larger calendar part is passed over, since half of one would mislead.
const MAX_CALENDAR_BYTES: usize = 1024 * 1024;
/// A plain part shorter than this may only say "view this mail in a browser".
const STUB_BYTES: usize = 400;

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
    let mail = Mail {
        claimed_action: claimed_action(&headers, message_id.as_deref()),
        message_id,
        in_reply_to: headers.ids("In-Reply-To"),
        references: headers.ids("References"),
        reply_to: headers.people("Reply-To").into_iter().next(),
        recipients: [headers.people("To"), headers.people("Cc")].concat(),
        calendars: calendars(&parts),
        bulk_headers: bulk_headers(&headers),
        // RFC 2369 §3.4: an announcement list says NO.
        discussion: headers.keyword("List-Post").is_some_and(|word| word != "no")
            || ["Mailing-List", "X-Mailing-List", "X-BeenThere"].iter().any(|name| headers.has(name)),
        list_id: origin::list_id(&headers),
        dmarc_failed_at: origin::dmarc_failed_at(&headers),
        automation: automation(&headers, &parts),
    };
    Ok(Message {
        from: headers.people("From").into_iter().next(),
        subject: text::one_line(&headers.text("Subject"), MAX_SUBJECT_CHARS),
        date: headers.date(),
        thread: mail.references.first().or(mail.in_reply_to.first()).or(mail.message_id.as_ref()).cloned(),
        mail: Some(mail),
        ..Message::new(EventType::EmailReply, body_text(&parts))
    })
}

/// The decoded subject, at the cost of reading only the headers.
pub fn subject(raw: &[u8]) -> String {
    parts::open(raw).0.text("Subject")
}

fn claimed_action(headers: &Headers, message_id: Option<&str>) -> Option<ActionId> {
    let from_header = headers.keyword(ACTION_HEADER).and_then(|word| ActionId::parse(&word));
    from_header.or_else(|| ActionId::parse(message_id?.strip_suffix(OWN_ID_SUFFIX)?))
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

fn calendars(parts: &[Part]) -> Vec<String> {
    let is_calendar = |part: &&Part| {
        matches!(part.media_type.as_str(), "text/calendar" | "application/ics")
            || part.name.as_ref().is_some_and(|name| name.to_ascii_lowercase().ends_with(".ics"))
    };
    let mut calendars: Vec<String> = Vec::new();
    for part in parts.iter().filter(is_calendar).take(MAX_CALENDARS) {
        // No transfer encoding more than quadruples a size.
        let bytes = part.bytes(4 * MAX_CALENDAR_BYTES);
        if bytes.len() <= MAX_CALENDAR_BYTES {
            let calendar = charset::decode(&unfold(&bytes), part.charset.as_deref()).into_owned();
            if !calendars.iter().any(|known| known.trim().lines().eq(calendar.trim().lines())) {
                calendars.push(calendar);
            }
        }
    }
    calendars
}

/// RFC 5545 §3.1: a fold may fall inside a character, so it is undone before decoding.
fn unfold(bytes: &[u8]) -> Vec<u8> {
    let mut unfolded = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        if let [b' ' | b'\t', rest @ ..] = line {
            unfolded.pop_if(|byte| *byte == b'\n');
            unfolded.pop_if(|byte| *byte == b'\r');
            unfolded.extend_from_slice(rest);
        } else {
            unfolded.extend_from_slice(line);
        }
    }
    unfolded
}

fn body_text(parts: &[Part]) -> String {
    let mut body = decoded(parts, "text/plain", MAX_PLAIN_BYTES);
    if starts_as_html(&body) {
        body = html::to_text(&body, MAX_TEXT_BYTES);
    }
    if body.trim().len() < STUB_BYTES {
        let rich = html::to_text(&decoded(parts, "text/html", MAX_HTML_BYTES), MAX_TEXT_BYTES);
        if rich.trim().len() > 2 * body.trim().len() {
            body = rich;
        }
    }
    text::cut(body.trim(), MAX_TEXT_BYTES).replace("\r\n", "\n").replace('\0', "")
}

fn starts_as_html(text: &str) -> bool {
    let start = text::cut(text.trim_start(), 16).to_ascii_lowercase();
    start.starts_with("<html") || start.starts_with("<!doctype html")
}

/// The body's parts of one type, joined: some mailers start a new part after each picture.
fn decoded(parts: &[Part], media_type: &str, max_bytes: usize) -> String {
    let mut text = String::new();
    for part in parts.iter().filter(|part| part.media_type == media_type && !part.attached).take(MAX_TEXT_PARTS) {
        let bytes = part.bytes(max_bytes.saturating_sub(text.len()));
        text.push_str(&charset::decode(&bytes, part.charset.as_deref()));
        text.push('\n');
    }
    text
}
