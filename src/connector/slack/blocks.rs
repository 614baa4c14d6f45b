//! What is posted. Outside text is always escaped `plain_text`, which can neither mention nor link.

use serde_json::{Value, json};
use url::Url;

use super::markup::escape;
use crate::domain::button::Button;
use crate::domain::notification::Notification;
use crate::domain::text;

const MAX_HEADER_CHARS: usize = 150;
const MAX_SECTION_CHARS: usize = 3_000;
const MAX_CONTEXT_CHARS: usize = 2_000;
const MAX_LABEL_CHARS: usize = 75;
/// Slack splits a text above 4,000 characters into several messages, and cuts it at this length.
const MAX_TEXT_CHARS: usize = 40_000;
const MAX_LINK_BYTES: usize = 2_000;
const MAX_BUTTONS: usize = 25;

pub fn notification(notification: &Notification, with_buttons: bool) -> Value {
    let (headline, summary) = (notification.headline(), notification.summary.trim());
    let line = text::one_line(&headline, MAX_SECTION_CHARS);
    let mut blocks = Vec::new();
    // Slack refuses an empty text object.
    if !line.is_empty() {
        blocks.push(json!({ "type": "header", "text": plain_text(&line, MAX_HEADER_CHARS) }));
    }
    if !summary.is_empty() {
        blocks.push(json!({ "type": "section", "text": plain_text(summary, MAX_SECTION_CHARS) }));
    }
    blocks.extend(notification.link.as_deref().and_then(link));
    // These have a block of their own, so that a long summary cannot push them out.
    let facts = Notification { summary: String::new(), link: None, ..notification.clone() }.details();
    blocks.push(json!({ "type": "context", "elements": [plain_text(facts.trim(), MAX_CONTEXT_CHARS)] }));

    let shown = notification.buttons.iter().take(if with_buttons { MAX_BUTTONS } else { 0 });
    let (inputs, buttons): (Vec<_>, Vec<_>) = shown.partition(|button| button.asks_text);
    if !buttons.is_empty() {
        blocks.push(json!({ "type": "actions", "elements": buttons.into_iter().map(button).collect::<Vec<_>>() }));
    }
    blocks.extend(inputs.into_iter().map(input));

    // With blocks, `text` is what a phone's notification shows and a screen reader reads.
    let fallback = format!("{}\n{summary}", text::one_line(&line, MAX_HEADER_CHARS));
    let mut message = inert(fallback.trim(), MAX_SECTION_CHARS);
    message.insert("blocks".into(), blocks.into());
    message.into()
}

pub fn reply(text: &str) -> Value {
    inert(text, MAX_TEXT_CHARS).into()
}

/// The answer to a press. It leaves the notification as it is.
pub fn answer(text: &str, for_everyone: bool) -> Value {
    let mut message = inert(text, MAX_SECTION_CHARS);
    message.insert("response_type".into(), if for_everyone { "in_channel" } else { "ephemeral" }.into());
    message.insert("replace_original".into(), false.into());
    message.into()
}

fn inert(text: &str, limit: usize) -> serde_json::Map<String, Value> {
    let switches = ["mrkdwn", "unfurl_links", "unfurl_media"].map(|switch| (switch.to_owned(), false.into()));
    switches.into_iter().chain([("text".to_owned(), escape(text, limit).into())]).collect()
}

fn plain_text(text: &str, limit: usize) -> Value {
    json!({ "type": "plain_text", "text": escape(text, limit), "emoji": false })
}

fn link(url: &str) -> Option<Value> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "https" | "http"))?;
    let target = escape(&url.as_str().replace('|', "%7C"), usize::MAX);
    let text = json!({ "type": "mrkdwn", "verbatim": true, "text": format!("<{target}|Open the original>") });
    (target.len() <= MAX_LINK_BYTES).then(|| json!({ "type": "section", "text": text }))
}

fn button(button: &Button) -> Value {
    let Button { label, token, .. } = button;
    json!({ "type": "button", "text": plain_text(label, MAX_LABEL_CHARS), "action_id": token, "value": token })
}

fn input(button: &Button) -> Value {
    json!({
        "type": "input",
        "dispatch_action": true,
        "label": plain_text(&button.label, MAX_LABEL_CHARS),
        "element": {
            "type": "plain_text_input",
            "action_id": button.token,
            "placeholder": plain_text("Write here, then press Enter", MAX_LABEL_CHARS),
            "dispatch_action_config": { "trigger_actions_on": ["on_enter_pressed"] },
        },
    })
}
