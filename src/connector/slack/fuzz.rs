//! The fuzz target for Slack. Each input is tried as a payload, as markup, and as the two headers of a signature.

use hmac::KeyInit;
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::json;

use super::markup::{escape, plain};
use super::payload::Payload;
use super::signature::{Key, Signature};
use crate::connector::fuzz::{TEXT, take_in};
use crate::domain::message::Format;
use crate::domain::text::utf16_units;
use crate::fuzz::{Target, json_bytes, now};

pub const SLACK: Target = Target {
    name: "slack",
    samples,
    words: "null|true|\\n|app_mention|file_share|\"subtype\":|\"bot_id\":|<@U1>|<#C1|<!here>|<!date^|\
        <mailto:|&lt;|&amp",
    check,
};

fn samples() -> Vec<Vec<u8>> {
    let event = json!({ "type": "message", "channel": "C1", "user": "U1", "ts": "1800000000.000100",
        "thread_ts": "17.000100", "text": TEXT, "files": [{ "name": "box.jpg" }], "user_profile": { "name": "ada" },
        "attachments": [{ "is_share": true, "text": TEXT, "author_name": "Lee" }] });
    let mut samples = json_bytes(&[
        json!({ "type": "event_callback", "team_id": "T1", "event": event,
            "authorizations": [{ "team_id": "T1", "user_id": "U2", "is_bot": true }] }),
        json!({ "type": "block_actions", "user": { "id": "U1" }, "actions": [{ "action_id": "a", "value": "b" }] }),
        json!({ "type": "url_verification", "challenge": "a" }),
    ]);
    samples.push(format!("{} v0={}", now().timestamp(), "0".repeat(64)).into_bytes());
    samples
}

fn check(raw: &[u8]) -> bool {
    const LIMIT: usize = 40;
    let text = String::from_utf8_lossy(raw);
    let cut = escape(&text, LIMIT);
    assert!(!cut.contains(['<', '>']) && utf16_units(&cut) <= LIMIT);
    assert_eq!(plain(&escape(&text, usize::MAX)), text, "Slack would show other words");
    take_in(Format::Slack, raw);
    signature(&text).is_some() || !matches!(Payload::read(raw), Payload::Unreadable(_))
}

fn signature(text: &str) -> Option<()> {
    let (timestamp, mac) = text.split_once(' ')?;
    let mut headers = HeaderMap::new();
    headers.insert("x-slack-request-timestamp", HeaderValue::from_str(timestamp).ok()?);
    headers.insert("x-slack-signature", HeaderValue::from_str(mac).ok()?);
    let (signature, key) = (Signature::read(&headers, now()).ok()?, Key::new_from_slice(b"secret").ok()?);
    // The body holds the signature, so the fuzzer cannot win by copying the expected one from a comparison.
    assert!(signature.verify(&key, text.as_bytes()).is_err(), "a signature was forged without the key");
    Some(())
}
