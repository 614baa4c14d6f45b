//! A mail as it is stored: Unipile's JSON with the calendar attachments. Pure.
//!
//! Unipile gives no raw mail, so one is rendered from the JSON of either version. It is then read and fingerprinted like
//! any other.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::Lenient;
use crate::domain::message::{Defect, Format, Message, Unreadable};
use crate::domain::place::DriverPlace;
use crate::mail;
use crate::store::{Account, Arrival};

/// No base64 line can begin with it.
const BOUNDARY: &str = "=_unipile";

#[derive(Debug, Serialize, Deserialize)]
pub struct Stored {
    pub email: Value,
    /// In base64, since their charset is not known.
    calendars: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnipilePlace {
    pub id: String,
    /// With `date`, what finds the mail again once a move has changed its id.
    pub message_id: Option<String>,
    pub date: Option<DateTime<Utc>>,
}

impl DriverPlace for UnipilePlace {
    const DRIVER: &str = "unipile";
}

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let stored: Stored = serde_json::from_slice(raw).map_err(|_| Unreadable {
        defect: Defect::Malformed,
        text: "this delivery from Unipile names no mail: it has neither `payload.email.id` nor `email_id`. On API v1, \
               register the webhook with `format` json and no `data`"
            .into(),
    })?;
    mail::parse(&stored.to_mime())
}

pub fn place(email: &Value) -> UnipilePlace {
    UnipilePlace {
        id: id(email).unwrap_or_default().into(),
        message_id: message_id(email).map(str::to_owned),
        date: email.time("date"),
    }
}

/// What the routes for one mail take.
pub fn id(email: &Value) -> Option<&str> {
    email.text("id").or(email.text("provider_id"))
}

/// Unipile's guides and its schema differ on whether API v2 still has the field.
pub fn message_id(email: &Value) -> Option<&str> {
    email.text("message_id").or_else(|| header(email, "Message-ID").map(str::trim))
}

/// The first of a mail's headers that has this name.
pub fn header<'a>(email: &'a Value, name: &str) -> Option<&'a str> {
    let is_named = |header: &&Value| header.text("name").is_some_and(|own| own.eq_ignore_ascii_case(name));
    email.list("headers").iter().find(is_named)?.text("value")
}

/// When the owner's provider took the mail in. It writes the first `Received` header, so no sender can choose this.
pub fn received(email: &Value) -> Option<DateTime<Utc>> {
    let words: Vec<_> = header(email, "Received")?.rsplit(';').next()?.split_whitespace().collect();
    DateTime::parse_from_rfc2822(&words.join(" ")).ok().map(|time| time.to_utc())
}

/// The people in `to`, `cc`, `bcc` or `reply_to`, to which API v1 adds `_attendees`.
pub fn people<'a>(email: &'a Value, field: &str) -> &'a [Value] {
    Some(email.list(&format!("{field}_attendees"))).filter(|people| !people.is_empty()).unwrap_or(email.list(field))
}

pub fn address(person: &Value) -> Option<&str> {
    person.text_by(["identifier", "email"])
}

/// An attachment's name and size.
pub fn file(attachment: &Value) -> (Option<&str>, Option<&Value>) {
    (attachment.text_by(["name", "filename"]), attachment.get("file_size").or(attachment.get("size")))
}

pub fn is_calendar(attachment: &Value) -> bool {
    let lower = |text: Option<&str>| text.unwrap_or_default().to_ascii_lowercase();
    let media_type = lower(attachment.text_by(["mime", "mimetype"]));
    ["text/calendar", "application/ics"].iter().any(|kind| media_type.starts_with(kind))
        || lower(attachment.text("extension")) == "ics"
        || lower(file(attachment).0).ends_with(".ics")
}

impl Stored {
    pub fn new(email: Value, calendars: &[Vec<u8>]) -> Self {
        Self { email, calendars: calendars.iter().map(|bytes| STANDARD.encode(bytes)).collect() }
    }

    /// Its identity comes from its content, never from Unipile's id, which a move may change.
    pub fn arrival(&self, account: &Account) -> Arrival {
        let mail = account.mail(self.to_mime(), |_| place(&self.email).to_place());
        Arrival { format: Format::Unipile, raw: serde_json::to_vec(self).unwrap_or_default(), ..mail }
    }

    /// Stored identities are hashes of this, so a change to it makes handled mail look new.
    pub fn to_mime(&self) -> Vec<u8> {
        let email = &self.email;
        let mut fields = self.fields();
        // Tells two deliveries of one mail apart, even when their trace headers are withheld.
        fields.extend(email.time("date").map(|date| ("Received".into(), format!("by unipile; {}", date.to_rfc2822()))));
        let is_report = |(name, value): &(String, String)| {
            name.eq_ignore_ascii_case("Content-Type") && value.to_ascii_lowercase().contains("multipart/report")
        };
        let subtype = if fields.iter().any(is_report) { "report" } else { "mixed" };
        fields.retain(|(name, _)| !name.to_ascii_lowercase().starts_with("content-"));

        let mut mime = format!("Content-Type: multipart/{subtype}; boundary=\"{BOUNDARY}\"\r\n");
        for (name, value) in fields {
            mime += &format!("{name}: {}\r\n", value.replace(['\r', '\n'], " "));
        }
        let plain = ("text/plain; charset=utf-8", STANDARD.encode(email.text("body_plain").unwrap_or_default()));
        let rich = email.text("body").map(|body| {
            // `body` is usually HTML. Where it is not, its line breaks tell new text from quoted text.
            let kind = if is_html(body) { "text/html; charset=utf-8" } else { "text/plain; charset=utf-8" };
            (kind, STANDARD.encode(body))
        });
        let rich = rich.filter(|(kind, _)| *kind != plain.0 || plain.1.is_empty());
        let calendars = self.calendars.iter().map(|calendar| ("text/calendar", calendar.clone()));
        for (kind, base64) in std::iter::once(plain).chain(rich).chain(calendars) {
            mime += &format!("\r\n--{BOUNDARY}\r\nContent-Type: {kind}\r\nContent-Transfer-Encoding: base64\r\n\r\n");
            mime += &base64;
        }
        format!("{mime}\r\n--{BOUNDARY}--\r\n").into_bytes()
    }

    /// What Unipile has parsed comes first and so counts, since `headers` may be withheld. The date is the exception.
    fn fields(&self) -> Vec<(String, String)> {
        let email = &self.email;
        let named = |field| Some(people(email, field).iter().filter_map(person).collect::<Vec<_>>().join(", "));
        let parsed = [
            ("From", email.get("from_attendee").or(email.list("from").first()).and_then(person)),
            ("To", named("to")),
            ("Cc", named("cc")),
            ("Reply-To", named("reply_to")),
            ("Subject", email.text("subject").map(str::to_owned)),
            ("Message-ID", email.text("message_id").map(bracketed)),
        ];
        let fallbacks = [
            ("In-Reply-To", email.get("in_reply_to").and_then(|parent| parent.text("message_id")).map(bracketed)),
            ("Date", email.time("date").map(|date| date.to_rfc2822())),
        ];
        let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
        let sent = email
            .list("headers")
            .iter()
            .filter_map(|header| Some((header.text("name").filter(is_name)?, header.text("value").map(str::to_owned))));
        let fields = parsed.into_iter().chain(sent).chain(fallbacks);
        fields.filter_map(|(name, value)| Some((name.to_owned(), value.filter(|value| !value.is_empty())?))).collect()
    }
}

fn person(attendee: &Value) -> Option<String> {
    let address = address(attendee)?.replace(['<', '>'], "");
    Some(match attendee.text("display_name") {
        Some(name) => format!("\"{}\" <{address}>", name.replace(['"', '\\'], "")),
        None => format!("<{address}>"),
    })
}

fn bracketed(id: &str) -> String {
    format!("<{}>", id.trim().trim_matches(['<', '>']))
}

fn is_html(body: &str) -> bool {
    let is_tag = |rest: &str| {
        let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        rest.starts_with(|c: char| c.is_ascii_alphabetic()) && after.starts_with(['>', ' ', '/', '\r', '\n'])
    };
    body.split('<').skip(1).any(is_tag)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::domain::message::Automation;

    fn read(email: Value) -> Message {
        normalise(&serde_json::to_vec(&Stored::new(email, &[])).unwrap()).unwrap()
    }

    #[test]
    fn a_line_break_in_a_field_forges_no_header() {
        let message = read(json!({
            "subject": "Hello\r\nList-Id: <a.example.org>",
            "from_attendee": { "display_name": "Ada\" <boss@example.com>, \"", "identifier": "ada@example.org" },
            "headers": [{ "name": "X\r\nList-Unsubscribe", "value": "<https://example.org>" }],
        }));
        assert_eq!(message.from.unwrap().address, "ada@example.org");
        assert!(message.mail.unwrap().bulk_headers.is_empty());
    }

    #[test]
    fn both_versions_of_a_mail_give_the_same_message() {
        let v1 = json!({
            "from_attendee": { "display_name": "Ada", "identifier": "ada@example.org" }, "body": "<p>Hello</p>",
            "to_attendees": [{ "identifier": "desk@example.com" }], "cc_attendees": [{ "identifier": "lee@example.com" }],
        });
        let v2 = json!({
            "from": [{ "display_name": "Ada", "email": "ada@example.org" }], "body": "<p>Hello</p>",
            "to": [{ "email": "desk@example.com" }], "cc": [{ "email": "lee@example.com" }],
        });
        assert_eq!(Stored::new(v1, &[]).to_mime(), Stored::new(v2.clone(), &[]).to_mime());
        assert_eq!(read(v2).from.unwrap().address, "ada@example.org");
    }

    #[test]
    fn only_the_first_received_header_says_when_a_mail_came() {
        let email = json!({ "headers": [
            { "name": "received", "value": "by mx.example.com (a; b);\r\n        Mon,  4 Jan 2027 01:15:07 -0800 (PST)" },
            { "name": "Received", "value": "by the sender; 1 Jan 2020 09:00:00 +0000" },
        ] });
        assert_eq!(received(&email), "2027-01-04T09:15:07Z".parse().ok());
        assert_eq!(received(&json!({ "headers": [{ "name": "Received", "value": "by mx.example.com" }] })), None);
    }

    #[test]
    fn the_body_is_read_whether_it_is_html_or_not() {
        assert_eq!(read(json!({ "body": "<p>Grüße &amp; more</p>", "body_plain": "" })).text, "Grüße & more");
        let plain = "Thanks.\n\nAda <ada@example.org> wrote:\n> 1 < 2";
        assert_eq!(read(json!({ "body": plain, "body_plain": null })).text, plain);
        assert_eq!(read(json!({ "body": plain, "body_plain": plain })).text, plain);
    }

    #[test]
    fn a_delivery_report_is_still_known_for_one() {
        let headers = json!([{ "name": "content-type", "value": "multipart/report; boundary=x" }]);
        let message = read(json!({ "headers": headers, "body_plain": "Undeliverable", "to_attendees": 7 }));
        assert_eq!(message.mail.unwrap().automation, Some(Automation::Bounce));
        assert_eq!(message.text, "Undeliverable");
    }
}
