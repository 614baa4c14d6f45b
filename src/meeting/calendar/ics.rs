//! iCalendar's content lines (RFC 5545 §3.1), read and written.
//!
//! calcard's lenient parser passes over a missing END, which would make a damaged calendar look free. Its strict one
//! refuses a whole feed for one broken to-do, and names no line. Both turn values into types of their own, while a
//! REPLY has to repeat them as they were written.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::CalendarError;
use crate::domain::message::Contact;

pub const MAX_BYTES: usize = 32 << 20;
pub const MAX_LINES: usize = 1_000_000;
const MAX_DEPTH: usize = 8;
const MAX_PARAMETERS: usize = 32;
/// A fault in any other component cannot hide a busy time.
const HOLDS_TIMES: [&str; 3] = ["VCALENDAR", "VEVENT", "VFREEBUSY"];
/// Some feeds write these with no value when there is none.
const MAY_BE_EMPTY: [&str; 4] = ["RRULE:", "EXRULE:", "RDATE:", "RECURRENCE-ID:"];
const FOLD_OCTETS: usize = 75;

/// Names are in upper case.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Component {
    pub name: String,
    /// Where its BEGIN stands in the file.
    pub line: usize,
    pub properties: Vec<Property>,
    pub children: Vec<Component>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Property {
    pub name: String,
    pub parameters: Vec<(String, String)>,
    /// Still escaped. Empty when the line is broken.
    pub value: String,
}

/// The VCALENDARs of a file: at least one, and each complete.
pub fn parse(bytes: &[u8]) -> Result<Vec<Component>, CalendarError> {
    if bytes.len() > MAX_BYTES {
        return Err(CalendarError::TooLarge);
    }
    let mut calendars = Vec::new();
    let mut open: Vec<Component> = Vec::new();
    for (line, text) in unfold(&without_utf16(bytes))? {
        let property = Property::parse(String::from_utf8_lossy(&text).trim_start_matches('\u{feff}'));
        let name = || property.value.trim().to_ascii_uppercase();
        // A to-do that lacks its END is over when the next entry begins, or the calendar ends.
        let follows_entry = match property.name.as_str() {
            "BEGIN" => matches!(name().as_str(), "VEVENT" | "VFREEBUSY" | "VTIMEZONE" | "VTODO" | "VJOURNAL"),
            "END" => name() == "VCALENDAR",
            _ => false,
        };
        if follows_entry && open.get(1).is_some_and(|entry| matches!(entry.name.as_str(), "VTODO" | "VJOURNAL")) {
            open.truncate(1);
        }
        match (property.name.as_str(), open.last_mut()) {
            _ if MAY_BE_EMPTY.iter().any(|empty| empty.as_bytes().eq_ignore_ascii_case(text.trim_ascii())) => {}
            ("", _) => {}
            ("BEGIN", None) if name() == "VCALENDAR" => open.push(Component::new(name(), line)),
            (_, None) if calendars.is_empty() => return Err(CalendarError::NotCalendar),
            ("BEGIN", Some(parent)) => {
                // An event anywhere else would be overlooked.
                if (name() == "VEVENT" && parent.name != "VCALENDAR") || open.len() >= MAX_DEPTH {
                    return Err(CalendarError::Malformed { line });
                }
                open.push(Component::new(name(), line));
            }
            ("END", Some(_)) => {
                let is_misspelt =
                    |last: &Component| last.name != "VCALENDAR" && !HOLDS_TIMES.contains(&name().as_str());
                let closed = open
                    .pop_if(|last| last.name == name() || is_misspelt(last))
                    .ok_or(CalendarError::Malformed { line })?;
                open.last_mut().map_or(&mut calendars, |parent| &mut parent.children).push(closed);
            }
            ("BEGIN" | "END", None) => return Err(CalendarError::Malformed { line }),
            (_, Some(component)) => component.properties.push(property),
            (_, None) => {}
        }
    }
    match (open.is_empty(), calendars.is_empty()) {
        (false, _) => Err(CalendarError::Truncated),
        (true, true) => Err(CalendarError::Empty),
        (true, false) => Ok(calendars),
    }
}

fn without_utf16(bytes: &[u8]) -> Cow<'_, [u8]> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) if encoding != UTF_8 => Cow::Owned(encoding.decode(bytes).0.into_owned().into_bytes()),
        _ => Cow::Borrowed(bytes),
    }
}

/// Numbered lines, joined as bytes because a fold may fall inside a character.
fn unfold(bytes: &[u8]) -> Result<Vec<(usize, Vec<u8>)>, CalendarError> {
    let mut lines: Vec<(usize, Vec<u8>)> = Vec::new();
    let line_end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    for (number, line) in (1..).zip(bytes.split(|&byte| byte == line_end)) {
        if number > MAX_LINES {
            return Err(CalendarError::TooLarge);
        }
        let mut content = line.iter().copied().filter(|&byte| byte != b'\r').peekable();
        match (content.peek(), lines.last_mut()) {
            (None, _) => {}
            (Some(b' ' | b'\t'), Some((_, last))) => last.extend(content.skip(1)),
            _ => lines.push((number, content.collect())),
        }
    }
    Ok(lines)
}

/// The pieces of `text` between separators that stand outside quotes.
fn split_unquoted(text: &str, separator: char, pieces: usize) -> impl Iterator<Item = &str> {
    let mut quoted = false;
    text.splitn(pieces, move |c| {
        quoted ^= c == '"';
        c == separator && !quoted
    })
}

impl Component {
    pub fn new(name: impl Into<String>, line: usize) -> Self {
        Self { name: name.into(), line, ..Self::default() }
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.name == name)
    }

    pub fn get(&self, name: &'static str) -> Option<&Property> {
        self.all(name).next()
    }

    /// The unescaped value, unless it is empty.
    pub fn text(&self, name: &'static str) -> Option<String> {
        self.get(name).map(Property::text).filter(|text| !text.is_empty())
    }

    pub fn says(&self, name: &'static str, word: &str) -> bool {
        self.get(name).is_some_and(|property| property.value.trim().eq_ignore_ascii_case(word))
    }

    pub fn children(&self, name: &'static str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn write(&self, out: &mut String) {
        Property::new("BEGIN", &self.name).write(out);
        self.properties.iter().for_each(|property| property.write(out));
        self.children.iter().for_each(|child| child.write(out));
        Property::new("END", &self.name).write(out);
    }
}

impl Property {
    pub fn new(name: &str, value: impl Into<String>) -> Self {
        Self { name: name.into(), parameters: Vec::new(), value: value.into() }
    }

    fn parse(line: &str) -> Self {
        let mut halves = split_unquoted(line, ':', 2);
        let property = Self::from_halves(halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        // Some programs do not quote a TZID such as "(UTC+01:00) Amsterdam". A date has no colon of its own.
        match line.rsplit_once(':') {
            Some((head, value)) if property.parameter("TZID").is_some() => Self::from_halves(head, value),
            _ => property,
        }
    }

    fn from_halves(head: &str, value: &str) -> Self {
        let mut pieces = split_unquoted(head, ';', MAX_PARAMETERS);
        let name = pieces.next().unwrap_or_default().trim().to_ascii_uppercase();
        let parameters = pieces
            .filter_map(|piece| piece.split_once('='))
            .map(|(name, value)| (name.trim().to_ascii_uppercase(), value.trim().replace('"', "")))
            .collect();
        Self { name, parameters, value: value.into() }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn parameter_says(&self, name: &str, word: &str) -> bool {
        self.parameter(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    pub fn text(&self) -> String {
        let mut chars = self.value.trim().chars();
        std::iter::from_fn(|| match chars.next()? {
            '\\' => chars.next().map(|c| if matches!(c, 'n' | 'N') { '\n' } else { c }),
            c => Some(c),
        })
        .collect()
    }

    /// An ORGANIZER or ATTENDEE. iCloud gives an opaque value, and the address in EMAIL.
    pub fn person(&self) -> Option<Contact> {
        let address = match self.value.trim().split_once(':') {
            Some((scheme, address)) if scheme.eq_ignore_ascii_case("mailto") => address,
            None if self.value.contains('@') => &self.value,
            _ => self.parameter("EMAIL")?,
        };
        let name = self.parameter("CN").filter(|name| !name.is_empty() && !name.contains('@'));
        Some(Contact { name: name.map(str::to_owned), address: address.trim().to_owned() })
    }

    fn write(&self, out: &mut String) {
        let mut line = self.name.clone();
        for (name, value) in &self.parameters {
            let quote = if value.contains([':', ';', ',']) { "\"" } else { "" };
            line.extend([";", name, "=", quote, value, quote]);
        }
        line.extend([":", &self.value]);
        let mut octets = 0;
        for c in line.chars().filter(|&c| c == '\t' || !c.is_control()) {
            if octets + c.len_utf8() > FOLD_OCTETS {
                out.push_str("\r\n ");
                octets = 1;
            }
            out.push(c);
            octets += c.len_utf8();
        }
        out.push_str("\r\n");
    }
}

/// `text` as a TEXT value (§3.3.11).
pub fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace(';', "\\;").replace(',', "\\,").replace('\n', "\\n")
}
