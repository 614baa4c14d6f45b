//! A mail as it is stored: Unipile's JSON with the calendar attachments. Pure.
//!
//! API v1 gives no raw mail, so one is rendered from the JSON. It is then read and fingerprinted like any other.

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
        text: "this is not a mail from Unipile; register its webhook with `format` json and no `data`".into(),
    })?;
    mail::parse(&stored.to_mime())
}

pub fn place(email: &Value) -> UnipilePlace {
    UnipilePlace {
        id: id(email).unwrap_or_default().into(),
        message_id: email.text("message_id").map(str::to_owned),
        date: email.time("date"),
    }
}

/// What the routes for one mail take.
pub fn id(email: &Value) -> Option<&str> {
    email.text("id").or(email.text("provider_id"))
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
        let people = |key| Some(email.list(key).iter().filter_map(person).collect::<Vec<_>>().join(", "));
        let parsed = [
            ("From", email.get("from_attendee").and_then(person)),
            ("To", people("to_attendees")),
            ("Cc", people("cc_attendees")),
            ("Reply-To", people("reply_to_attendees")),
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
    let address = attendee.text("identifier")?.replace(['<', '>'], "");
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
