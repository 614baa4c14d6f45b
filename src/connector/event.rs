//! A stored event as a message.

use crate::message::{Defect, Message, Person, Unreadable};
use crate::store::Event;
use crate::text;

const SUBJECT_CHARS: usize = 120;
const MAX_SENDER_CHARS: usize = 400;
const MAX_TEXT_BYTES: usize = 64 << 10;

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let malformed =
        |e: serde_json::Error| Unreadable { defect: Defect::Malformed, text: format!("it is not an event: {e}") };
    let event: Event = serde_json::from_slice(raw).map_err(malformed)?;
    let field = |names: &[&str]| names.iter().find_map(|name| event.metadata.get(*name)?.as_str());
    Ok(Message {
        from: field(&["from", "sender"]).map(|from| Person::from_text(&text::one_line(from, MAX_SENDER_CHARS))),
        subject: text::one_line(field(&["subject"]).unwrap_or(&event.content), SUBJECT_CHARS),
        thread: field(&["thread_id", "session_id"]).map(str::to_owned),
        channels: event.channels.clone(),
        ..Message::new(event.event_type, text::cut(&event.content, MAX_TEXT_BYTES))
    })
}
