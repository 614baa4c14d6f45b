//! A stored event as a message.

use crate::domain::message::{Contact, Defect, EventType, Message, Unreadable};
use crate::domain::text;
use crate::store::Event;

const SUBJECT_CHARS: usize = 120;
const MAX_SENDER_CHARS: usize = 400;
const MAX_TEXT_BYTES: usize = 64 << 10;

pub fn normalise(raw: &[u8]) -> Result<Message, Unreadable> {
    let malformed =
        |e: serde_json::Error| Unreadable { defect: Defect::Malformed, text: format!("it is not an event: {e}") };
    let event: Event = serde_json::from_slice(raw).map_err(malformed)?;
    let field = |names: &[&str]| names.iter().find_map(|name| event.metadata.get(*name)?.as_str());
    let from = field(&["from", "sender"]);
    Ok(Message {
        // Only the operator's token gives an event the right to wake the agent.
        from_form: event.event_type == EventType::WebMessage && (from.is_some() || event.wake.is_none()),
        from: from.map(|from| Contact::from_text(&text::one_line(from, MAX_SENDER_CHARS))),
        subject: text::one_line(field(&["subject"]).unwrap_or(&event.content), SUBJECT_CHARS),
        thread: field(&["thread_id", "session_id"]).map(str::to_owned),
        channels: event.channels.clone(),
        ..Message::new(event.event_type, text::cut(&event.content, MAX_TEXT_BYTES))
    })
}
