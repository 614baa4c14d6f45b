//! What a mail's parts hold: its text, its calendars and an attached mail, also inside a signature or a `winmail.dat`.

use super::headers::Headers;
use super::parse::MAX_SUBJECT_CHARS;
use super::parts::{self, Part};
use super::tnef::Tnef;
use super::{charset, flowed, html, smime};
use crate::domain::message::Forwarded;
use crate::domain::text;

pub const MAX_TEXT_BYTES: usize = 32 * 1024;
/// How much of the plain parts, and of the HTML parts, is decoded.
const MAX_PLAIN_BYTES: usize = 128 * 1024;
const MAX_HTML_BYTES: usize = 512 * 1024;
const MAX_TEXT_PARTS: usize = 8;
const MAX_CALENDARS: usize = 8;
/// A larger calendar part is passed over, since half of one would mislead.
const MAX_CALENDAR_BYTES: usize = 1024 * 1024;
/// How many signed parts, `winmail.dat` files and attached mails are opened, and how much of each is read.
const MAX_WRAPPERS: usize = 4;
const MAX_WRAPPER_BYTES: usize = 4 << 20;
/// A plain part with fewer bytes of words than this may only say "view this mail in a browser".
const STUB_BYTES: usize = 400;

#[derive(Default)]
pub struct Content {
    pub text: String,
    pub calendars: Vec<String>,
    pub schema_types: Vec<String>,
    pub attached: Option<Forwarded>,
}

/// The body's parts of one type, joined: some mailers start a new part after each picture.
#[derive(Default)]
struct Body {
    text: String,
    parts: usize,
}

#[derive(Default)]
struct Reader {
    content: Content,
    plain: Body,
    html: Body,
    /// The HTML is meant to say the same as the plain text.
    html_is_alternative: bool,
    calendar_parts: usize,
    wrappers: usize,
}

impl Content {
    pub fn read(headers: &Headers, parts: &[Part]) -> Self {
        let mut reader = Reader::default();
        reader.read(headers, parts);
        reader.finish()
    }
}

impl Reader {
    fn read(&mut self, headers: &Headers, parts: &[Part]) {
        for part in parts {
            let name = part.file_name().unwrap_or_default().to_ascii_lowercase();
            let is = |types: &[&str], ending| types.contains(&part.media_type.as_str()) || name.ends_with(ending);
            if is(&["application/pkcs7-mime", "application/x-pkcs7-mime"], "smime.p7m") {
                self.signed(headers, part);
            } else if is(&["application/ms-tnef", "application/vnd.ms-tnef"], "winmail.dat") {
                self.winmail(headers, part);
            } else if is(&["text/calendar", "application/ics"], ".ics") {
                self.calendar(part);
            } else if part.media_type == "text/plain" && !part.is_attached() {
                self.plain.add(part, MAX_PLAIN_BYTES);
            } else if part.media_type == "text/html" && !part.is_attached() {
                self.html.add(part, MAX_HTML_BYTES);
                self.html_is_alternative |= part.alternative;
            } else if is(&["message/rfc822", "message/global"], ".eml") && self.content.attached.is_none() {
                self.content.attached = self.attached_mail(part);
            }
        }
    }

    fn open(&mut self, part: &Part) -> Option<Vec<u8>> {
        self.wrappers += 1;
        (self.wrappers <= MAX_WRAPPERS).then(|| part.bytes(MAX_WRAPPER_BYTES).into_owned())
    }

    fn signed(&mut self, headers: &Headers, part: &Part) -> Option<()> {
        let entity = smime::content(&self.open(part)?)?;
        let (mut inner, body) = parts::open(&entity);
        self.read(headers, &parts::leaves(&mut inner, body).ok()?);
        Some(())
    }

    fn winmail(&mut self, headers: &Headers, part: &Part) -> Option<()> {
        let bytes = self.open(part)?;
        let tnef = Tnef::read(&bytes)?;
        for (body, own) in [(&mut self.plain, tnef.plain()), (&mut self.html, tnef.html())] {
            if let Some(own) = own.filter(|_| body.text.trim().is_empty()) {
                body.text = text::cut(&own, MAX_HTML_BYTES).to_owned();
            }
        }
        let subject = text::one_line(&headers.text("Subject"), MAX_SUBJECT_CHARS);
        let attendees = [headers.people("To"), headers.people("Cc")].concat();
        self.content.calendars.push(tnef.calendar(&subject, headers.people("From").first()?, &attendees)?);
        Some(())
    }

    fn attached_mail(&mut self, part: &Part) -> Option<Forwarded> {
        let raw = self.open(part)?;
        let (mut headers, body) = parts::open(&raw);
        let parts = parts::leaves(&mut headers, body).ok()?;
        let mut reader = Self { wrappers: self.wrappers, ..Self::default() };
        reader.read(&headers, &parts);
        self.wrappers = reader.wrappers;
        let Content { text, calendars, .. } = reader.finish();
        let subject = text::one_line(&headers.text("Subject"), MAX_SUBJECT_CHARS);
        Some(Forwarded { from: headers.people("From").into_iter().next(), subject, text, calendars })
    }

    fn calendar(&mut self, part: &Part) {
        self.calendar_parts += 1;
        if self.calendar_parts > MAX_CALENDARS {
            return;
        }
        // No transfer encoding more than quadruples a size.
        let bytes = part.bytes(4 * MAX_CALENDAR_BYTES);
        if bytes.len() > MAX_CALENDAR_BYTES {
            return;
        }
        let calendar = charset::decode(&unfold(&bytes), part.parameter("charset")).into_owned();
        let calendar = with_method(calendar, part.parameter("method"));
        if !self.content.calendars.iter().any(|known| known.trim().lines().eq(calendar.trim().lines())) {
            self.content.calendars.push(calendar);
        }
    }

    fn finish(self) -> Content {
        let mut body = self.plain.text;
        if starts_as_html(&body) {
            body = html::to_text(&body, MAX_TEXT_BYTES);
        }
        let words: Vec<_> = body.split_whitespace().filter(|word| !word.contains("://")).take(STUB_BYTES).collect();
        let words = words.join(" ");
        if words.len() < STUB_BYTES {
            let rich = html::to_text(&self.html.text, MAX_TEXT_BYTES);
            if rich.trim().len() > 2 * words.len() || self.html_is_alternative && says_something_else(&words, &rich) {
                body = rich;
            }
        }
        Content {
            text: text::cut(body.trim(), MAX_TEXT_BYTES).replace("\r\n", "\n").replace('\0', ""),
            schema_types: html::schema_types(&self.html.text),
            ..self.content
        }
    }
}

impl Body {
    fn add(&mut self, part: &Part, max_bytes: usize) {
        self.parts += 1;
        if self.parts > MAX_TEXT_PARTS {
            return;
        }
        let says = |name, word| part.parameter(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let bytes = part.bytes(max_bytes.saturating_sub(self.text.len()));
        let text = charset::decode(&bytes, part.parameter("charset"));
        self.text.push_str(&if says("format", "flowed") {
            flowed::join(&text, says("delsp", "yes")).into()
        } else {
            text
        });
        self.text.push('\n');
    }
}

/// A true alternative repeats the HTML's words, and one that only points to the HTML does not, in any language.
fn says_something_else(plain: &str, rich: &str) -> bool {
    const RUN_CHARS: usize = 8;
    let letters = |text: &str| text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect::<Vec<_>>();
    let (plain, rich) = (letters(plain), String::from_iter(letters(rich)));
    let runs = plain.chunks_exact(RUN_CHARS);
    let shared = runs.clone().filter(|run| rich.contains(&String::from_iter(*run))).count();
    runs.len() > 1 && rich.chars().count() > RUN_CHARS && 4 * shared < runs.len()
}

fn starts_as_html(text: &str) -> bool {
    let start = text::cut(text.trim_start(), 16).to_ascii_lowercase();
    start.starts_with("<html") || start.starts_with("<!doctype html")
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

/// RFC 6047 §2.4 wants the method in Content-Type and in the calendar, but some programs write only the first.
fn with_method(calendar: String, method: Option<&str>) -> String {
    let has_own = calendar.lines().any(|line| text::cut(line, 7).eq_ignore_ascii_case("METHOD:"));
    match (method, calendar.trim_start().split_once('\n')) {
        (Some(method), Some((begin, rest))) if !has_own && method.bytes().all(|byte| byte.is_ascii_alphabetic()) => {
            format!("{begin}\nMETHOD:{method}\n{rest}")
        }
        _ => calendar,
    }
}
