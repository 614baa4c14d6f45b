//! Outlook's `winmail.dat` (MS-OXTNEF): the body and a meeting.
//!
//! The `tnef` crate stops short of the MAPI properties, in which all of these are kept, so they are read here.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use encoding_rs::UTF_16LE;

use super::{charset, rtf};
use crate::domain::message::Contact;

const SIGNATURE: u32 = 0x223e_9f78;
/// From 1601, where a Windows file time starts, to 1970.
const EPOCH_SECONDS: i64 = 11_644_473_600;

/// Attributes (§2.1.3.3), by the lower half of their id.
mod attribute {
    pub const CLASS: u32 = 0x8008;
    pub const BODY: u32 = 0x800c;
    pub const PROPERTIES: u32 = 0x9003;
    pub const CODE_PAGE: u32 = 0x9007;
}

/// Properties (MS-OXPROPS).
mod property {
    use super::Key;

    /// The first field of each property set's GUID, which tells the sets apart.
    const APPOINTMENT: u32 = 0x0006_2002;
    const MEETING: u32 = 0x6ed8_da90;

    pub const CLASS: Key = (0, 0x001a);
    pub const START_DATE: Key = (0, 0x0060);
    pub const END_DATE: Key = (0, 0x0061);
    pub const RESPONSE_REQUESTED: Key = (0, 0x0063);
    pub const BODY: Key = (0, 0x1000);
    pub const RTF: Key = (0, 0x1009);
    pub const HTML: Key = (0, 0x1013);
    pub const INTERNET_CODE_PAGE: Key = (0, 0x3fde);
    pub const SEQUENCE: Key = (APPOINTMENT, 0x8201);
    pub const START: Key = (APPOINTMENT, 0x820d);
    pub const END: Key = (APPOINTMENT, 0x820e);
    pub const RECURRING: Key = (APPOINTMENT, 0x8223);
    pub const GLOBAL_ID: Key = (MEETING, 0x0003);
}

/// A property's set, or 0 if it is in none, and its number.
type Key = (u32, u32);
const UNICODE: u16 = 0x001f;

#[derive(Default)]
pub struct Tnef<'a> {
    attributes: HashMap<u32, &'a [u8]>,
    /// Each with its type and its first value.
    properties: HashMap<Key, (u16, &'a [u8])>,
}

impl<'a> Tnef<'a> {
    /// Reads as far as the file is whole.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let mut stream = Stream(bytes);
        stream.number().filter(|&signature| signature == SIGNATURE)?;
        stream.take(2)?;
        let mut tnef = Self::default();
        while let Some((id, data)) = stream.attribute() {
            match id {
                attribute::PROPERTIES => {
                    let mut list = Stream(data.get(4..).unwrap_or_default());
                    tnef.properties.extend(std::iter::from_fn(|| list.property()));
                }
                _ => _ = tnef.attributes.insert(id, data),
            }
        }
        Some(tnef)
    }

    pub fn plain(&self) -> Option<String> {
        let rich = || rtf::to_text(self.properties.get(&property::RTF)?.1);
        self.text(property::BODY).or_else(|| self.attribute(attribute::BODY)).or_else(rich)
    }

    pub fn html(&self) -> Option<String> {
        self.text(property::HTML)
    }

    /// The request, cancellation or answer as the iCalendar object that Outlook sends to other programs.
    pub fn calendar(&self, subject: &str, organizer: &Contact, attendees: &[Contact]) -> Option<String> {
        let class = self.text(property::CLASS).or_else(|| self.attribute(attribute::CLASS))?.to_ascii_lowercase();
        let method = match class.split_once("schedule.")?.1.trim_start_matches("meeting.") {
            "mtgreq" | "request" => "REQUEST",
            "mtgcncl" | "canceled" => "CANCEL",
            kind if kind.starts_with("mtgresp") || kind.starts_with("resp") => "REPLY",
            _ => return None,
        };
        let mut event = vec![format!("SUMMARY:{subject}"), format!("ORGANIZER:mailto:{}", organizer.address)];
        event.extend(self.properties.get(&property::GLOBAL_ID).map(|(_, id)| format!("UID:{}", hex::encode_upper(id))));
        event.extend(self.number(property::SEQUENCE).map(|sequence| format!("SEQUENCE:{sequence}")));
        let rsvp = if self.is(property::RESPONSE_REQUESTED) == Some(false) { "FALSE" } else { "TRUE" };
        event.extend(attendees.iter().map(|person| format!("ATTENDEE;RSVP={rsvp}:mailto:{}", person.address)));
        // A series' pattern is not read. Without a time its answer is unknown, which is better than judging one date.
        if self.is(property::RECURRING) != Some(true) {
            let start = self.time(property::START).or(self.time(property::START_DATE));
            let end = self.time(property::END).or(self.time(property::END_DATE));
            if start.is_none() && method == "REQUEST" {
                return None;
            }
            for (name, time) in [("DTSTART", start), ("DTEND", end)] {
                event.extend(time.map(|time| format!("{name}:{}", time.format("%Y%m%dT%H%M%SZ"))));
            }
        }
        Some(format!(
            "BEGIN:VCALENDAR\nMETHOD:{method}\nBEGIN:VEVENT\n{}\nEND:VEVENT\nEND:VCALENDAR\n",
            event.join("\n")
        ))
    }

    fn attribute(&self, id: u32) -> Option<String> {
        Some(self.decode(self.attributes.get(&id)?, None))
    }

    fn text(&self, key: Key) -> Option<String> {
        let &(kind, bytes) = self.properties.get(&key)?;
        Some(match kind {
            UNICODE => UTF_16LE.decode(bytes).0.trim_end_matches('\0').to_owned(),
            _ => self.decode(bytes, self.number(property::INTERNET_CODE_PAGE).filter(|_| key == property::HTML)),
        })
    }

    fn decode(&self, bytes: &[u8], code_page: Option<u32>) -> String {
        let code_page = code_page.or_else(|| Stream(self.attributes.get(&attribute::CODE_PAGE)?).number());
        let bytes = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        charset::decode(bytes, code_page.map(rtf::code_page).as_deref()).into_owned()
    }

    fn number(&self, key: Key) -> Option<u32> {
        Stream(self.properties.get(&key)?.1).number()
    }

    /// A Boolean fills two of its four bytes.
    fn is(&self, key: Key) -> Option<bool> {
        self.number(key).map(|number| number & 0xffff != 0)
    }

    fn time(&self, key: Key) -> Option<DateTime<Utc>> {
        let ticks = i64::from_le_bytes(*self.properties.get(&key)?.1.first_chunk()?);
        DateTime::from_timestamp(ticks / 10_000_000 - EPOCH_SECONDS, 0)
    }
}

struct Stream<'a>(&'a [u8]);

impl<'a> Stream<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(*self.take(4)?.first_chunk()?))
    }

    fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length.try_into().ok()?)
    }

    fn padded(&mut self) -> Option<&'a [u8]> {
        let value = self.counted()?;
        self.take(value.len().next_multiple_of(4) - value.len());
        Some(value)
    }

    /// A level, an id, the data and a checksum.
    fn attribute(&mut self) -> Option<(u32, &'a [u8])> {
        self.take(1)?;
        let found = (self.number()? & 0xffff, self.counted()?);
        self.take(2);
        Some(found)
    }

    /// §2.1.3.4.
    fn property(&mut self) -> Option<(Key, (u16, &'a [u8]))> {
        const MULTIPLE: u16 = 0x1000;
        let tag = self.number()?;
        let (kind, mut key) = (u16::try_from(tag & 0xffff).ok()?, (0, tag >> 16));
        if key.1 >= 0x8000 {
            let set = Stream(self.take(16)?).number()?;
            // A property that is named by a string is none of those that are read.
            key = (set, if self.number()? == 0 { self.number()? } else { self.padded().map(|_| u32::MAX)? });
        }
        let size = match kind & !MULTIPLE {
            0x0001..=0x0004 | 0x000a | 0x000b => Some(4),
            0x0005..=0x0007 | 0x0014 | 0x0040 => Some(8),
            0x0048 => Some(16),
            0x000d | 0x001e | UNICODE | 0x0102 => None,
            _ => return None,
        };
        let count = if size.is_none() || kind & MULTIPLE != 0 { self.number()? } else { 1 };
        let mut first = None;
        for _ in 0..count {
            first.get_or_insert(if let Some(size) = size { self.take(size)? } else { self.padded()? });
        }
        Some((key, (kind, first.unwrap_or_default())))
    }
}
