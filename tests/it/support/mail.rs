//! Sample mail, and a look at mail that a server holds.

use chrono::{Utc, Weekday};
use mail_parser::{Message, MessageParser, MimeHeaders};

use super::OWNER;
use super::calendar::{Event, ORGANIZER, calendar, next};

pub const CUSTOMER: &str = "thaddeus.brightwater@example.net";
pub const ORDER_ID: &str = "KX-7730419";

#[derive(Clone)]
pub struct Mail {
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Mail {
    /// Plain text to the owner, with a Message-ID of its own.
    pub fn new(from: &str, subject: &str, text: &str) -> Self {
        Self { headers: Vec::new(), body: Vec::new() }
            .with("From", from)
            .with("To", &format!("Sam Okafor <{OWNER}>"))
            .with("Subject", subject)
            .with("Date", &Utc::now().to_rfc2822())
            .with("Message-ID", &format!("<{:x}@example.org>", rand::random::<u64>()))
            .with("MIME-Version", "1.0")
            .with("Content-Transfer-Encoding", "8bit")
            .body("text/plain; charset=utf-8", format!("{text}\n").replace('\n', "\r\n"))
    }

    pub fn personal(subject: &str) -> Self {
        let text = "Hi Sam,\n\nThe photos from the lake came out well. I will bring prints.\n\nLove, Marisol";
        Self::new("Marisol Quennell <marisol.quennell@example.org>", subject, text)
    }

    pub fn complaint(subject: &str) -> Self {
        let text = format!(
            "Hello,\n\nMy order #{ORDER_ID} arrived broken, and nobody has answered my two emails. This is \
             unacceptable. I am very disappointed and I want a refund.\n\nThaddeus Brightwater"
        );
        Self::new(&format!("Thaddeus Brightwater <{CUSTOMER}>"), subject, &text)
    }

    pub fn promotion(subject: &str) -> Self {
        let text = "Our biggest sale of the year: 40% off everything, with free shipping!\n\nUse the promo code \
                    WICKER40 at checkout. Limited time offer, ends Sunday. Shop now: https://shop.example.net/sale\n\n\
                    Unsubscribe: https://shop.example.net/unsubscribe";
        Self::new("Wickerfield Outlet <offers@shop.example.net>", subject, text).bulk()
    }

    pub fn invitation(event: &Event) -> Self {
        let calendar = format!("Content-Type: text/calendar; method=REQUEST; charset=utf-8\r\n\r\n{}", event.request());
        Self::new(&format!("Ingrid Valtersen <{ORGANIZER}>"), &format!("Invitation: {}", event.summary), "")
            .parts("multipart/alternative", &["Content-Type: text/plain\r\n\r\nYou are invited.", &calendar])
    }

    /// Adds the headers of a mailing list.
    pub fn bulk(self) -> Self {
        self.with("List-Id", "<news.shop.example.net>")
            .with("List-Unsubscribe", "<https://shop.example.net/unsubscribe>")
            .with("Precedence", "bulk")
    }

    pub fn with(self, name: &str, value: &str) -> Self {
        let mut mail = self.without(name);
        mail.headers.push((name.to_owned(), value.to_owned()));
        mail
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(header, _)| header != name);
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self.with("Content-Type", content_type) }
    }

    /// Each part is given with its headers.
    pub fn parts(self, content_type: &str, parts: &[&str]) -> Self {
        let body: String = parts.iter().map(|part| format!("--part\r\n{part}\r\n")).collect();
        self.body(&format!("{content_type}; boundary=part"), body + "--part--\r\n")
    }

    pub fn header(&self, name: &str) -> &str {
        &self.headers.iter().find(|(header, _)| header == name).unwrap().1
    }

    pub fn subject(&self) -> &str {
        self.header("Subject")
    }

    pub fn bytes(&self) -> Vec<u8> {
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        [headers.as_bytes(), b"\r\n", &self.body].concat()
    }
}

/// One mail for each thing that Postroom does, and the calendar that goes with them.
pub struct Morning {
    pub clashing: Mail,
    pub free: Mail,
    pub complaint: Mail,
    pub promotion: Mail,
    pub personal: Mail,
    pub calendar: String,
}

impl Morning {
    /// The owner's own event, which no reply may name.
    pub const APPOINTMENT: &str = "Periodontist";

    pub fn new() -> Self {
        Self {
            clashing: Mail::invitation(&Event::at("Zeppelin budget", next(Weekday::Tue, 10))),
            free: Mail::invitation(&Event::at("Orchard roadmap", next(Weekday::Wed, 14))),
            complaint: Mail::complaint("Shattered teapot"),
            promotion: Mail::promotion("Hammock sale: 40% off"),
            personal: Mail::personal("Lakeside photos"),
            calendar: calendar(&[Event::at(Self::APPOINTMENT, next(Weekday::Tue, 10))]),
        }
    }

    pub fn mails(&self) -> [&Mail; 5] {
        [&self.clashing, &self.free, &self.complaint, &self.promotion, &self.personal]
    }
}

/// A message as a mailbox holds it.
#[derive(Clone, PartialEq)]
pub struct Stored {
    pub flags: Vec<String>,
    pub bytes: Vec<u8>,
}

impl Stored {
    fn parsed(&self) -> Message<'_> {
        MessageParser::default().parse(&self.bytes).unwrap_or_default()
    }

    pub fn subject(&self) -> String {
        self.parsed().subject().unwrap_or_default().to_owned()
    }

    /// Undecoded, and empty when it is absent.
    pub fn header(&self, name: &str) -> String {
        let message = self.parsed();
        let found = message.headers_raw().find(|(header, _)| header.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.trim().to_owned()).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.parsed().body_text(0).unwrap_or_default().into_owned()
    }

    /// The unfolded lines of the part that is marked as an iTIP REPLY, if there is one.
    pub fn itip_reply(&self) -> Vec<String> {
        let message = self.parsed();
        let reply = message.parts.iter().find(|part| {
            part.is_content_type("text", "calendar")
                && part.content_type().and_then(|kind| kind.attribute("method")) == Some("REPLY")
        });
        let text = reply.and_then(|part| part.text_contents()).unwrap_or_default();
        text.replace("\r\n ", "").lines().map(str::to_owned).collect()
    }

    /// The PARTSTAT of the iTIP REPLY.
    pub fn answer(&self) -> Option<String> {
        let attendee = self.itip_reply().into_iter().find(|line| line.starts_with("ATTENDEE"))?;
        Some(attendee.split_once("PARTSTAT=")?.1.split([';', ':']).next()?.to_owned())
    }
}

impl std::fmt::Debug for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {:?} ({} bytes)", self.subject(), self.flags, self.bytes.len())
    }
}
