//! What people and models write: a mail's new text, a model's opinion, a calculation, a button's token, a tag.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{JSON_WORDS, Target, bytes, handle, json_bytes};
use crate::agent::local::calculator::calculate;
use crate::connector::tag;
use crate::domain::button::Choice;
use crate::domain::message::{EventType, Message};
use crate::domain::person::Person;
use crate::evidence::keys::Keys;
use crate::mail;
use crate::triage::opinion::{Open, Opinion, opening};
use crate::triage::{self, Context, NewText};

/// An input is a subject, an empty line and a body.
pub const NEW_TEXT: Target = Target {
    name: "new_text",
    samples: || {
        bytes([
            "AW: Lamp never came\n\nAntworten unten.\nVon: Sam <sam@example.com>\nGesendet: Montag\nAn: Kim\n\
            Betreff: Lamp\nGeht sie? [KL] Nein.\n-> Bestellung Nr. 4471-22 und 4471-23\n-- \nKim",
            "[EXT] Re[2]: Lamp\n\nMy order #KX-48213 is late, see https://example.net/a\n\nSent from my phone\n\
            On 1 March 2027 at 09:00, Sam <\nsam@example.com> wrote:\n> It is on its way.\n>\n> > Has it come?",
            "Fwd: Lamp\n\nCan you take this?\n\n---------- Forwarded message ---------\n\
            From: Lee Park [mailto:lee@example.net]\nDate: 1 March 2027\nSubject: Re: Lamp\nTo: Kim\n\nIt broke.",
            "回复：茶壶\n\n订单号：202688 坏了\n\n发件人：Sam\n发送时间：2027年3月1日\n收件人：Kim\n主题：茶壶\n\n您好",
        ])
    },
    words: "\n> |\n-- \n|Re: |Fwd: |-----Original Message-----|Begin forwarded message:|a écrit :|schrieb |差出人: |\
        *De:* |My comments are in red.|Reply above this line|order |order_id=|commande n° |注文番号：|unsubscribe|www.",
    check: new_text,
};

fn new_text(raw: &[u8]) -> bool {
    let head = "From: Kim Lowe <kim@example.org>\nTo: sam@example.com\nSubject: ";
    let Ok(message) = mail::parse(format!("{head}{}", String::from_utf8_lossy(raw)).as_bytes()) else { return false };
    handle(&message);
    !NewText::of(&message).body.is_empty()
}

/// The message's text is in the same object as the model's answer, so that both are mutated.
pub const OPINIONS: Target = Target {
    name: "opinions",
    samples: || {
        json_bytes(&[json!({ "text": "茶壶坏了, see #KX-48213 or call 5550123 on Friday", "label": "complaint",
            "order_ids": ["kx-48213", 5_550_123], "time": "friday", "opening": "Hello Lee,\n\nThank you." })])
    },
    words: JSON_WORDS,
    check: opinion,
};

fn opinion(raw: &[u8]) -> bool {
    let answer: Value = serde_json::from_slice(raw).unwrap_or_default();
    let is_prose = |text: String| !text.contains(|c: char| c.is_ascii_digit() || "/@<".contains(c));
    assert!(opening::read(&answer).is_none_or(is_prose));
    let Some(opinion) = Opinion::read(&answer) else { return false };
    let message = Message::new(EventType::WebMessage, answer["text"].as_str().unwrap_or_default());
    let mut verdict = triage::classify(&message, &Context::plain(&Person::sample()));
    verdict.order_ids.clear();
    opinion.apply(&message, &mut verdict, Open { label: true, order_ids: true }, "model");
    let body = NewText::of(&message).body;
    assert!(verdict.order_ids.iter().all(|id| body.contains(id.as_str())), "the model has invented an order");
    true
}

pub const CALCULATIONS: Target = Target {
    name: "calculations",
    samples: || {
        bytes([
            "round(19.99 * 1.19, 2)",
            "-2 ** 0.5e1 % (7 ÷ 3) + max(1, pi, sqrt(16)) − sum(.5, 1e-3)",
            "1.7976931348623157e308",
        ])
    },
    words: "^|×|e-|pi|abs(|ln(|pow(|round(|min(|inf|nan",
    check: calculation,
};

fn calculation(raw: &[u8]) -> bool {
    let Ok(result) = calculate(&String::from_utf8_lossy(raw)) else { return false };
    assert!(result.parse::<f64>().is_ok_and(f64::is_finite), "{result}");
    assert_eq!(calculate(&result), Ok(result), "a result cannot be calculated with");
    true
}

pub const BUTTONS_AND_TAGS: Target = Target {
    name: "buttons_and_tags",
    samples: || bytes(["approve:apr_0123456789abcdef01234567", "Hello [ref 0123456789ab-1-0123456789abcdef01234567]"]),
    words: "ack|reject|reply|case_|msg_|[ref ",
    check: button_or_tag,
};

fn button_or_tag(raw: &[u8]) -> bool {
    static KEYS: LazyLock<Keys> = LazyLock::new(|| Keys::ephemeral().unwrap());
    let subject = String::from_utf8_lossy(raw).into_owned();
    let message = Message { subject, ..Message::new(EventType::EmailReply, "Hello") };
    let (choice, found) = (Choice::parse(&message.subject), tag::read(&KEYS, &message));
    assert!(choice.iter().all(|choice| choice.button("").token == message.subject));
    assert!(found.iter().all(|found| !found.genuine), "a tag was forged without the key");
    choice.is_some() || found.is_some()
}
