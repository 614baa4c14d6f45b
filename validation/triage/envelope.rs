//! Headers and footers for the written messages, so that the models learn what these say and what they do not.
//!
//! No public complaint began as a mail. Trained on the corpora's headers alone, a model would learn that a reply, a
//! ticket or a post to a group is never a complaint. The chances here are estimates of how each kind really arrives.

use postroom::validation::Label;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use sha2::{Digest, Sha256};

/// By language: a mailing's small print, which notices have too, and an advertisement in a person's signature.
const FOOTERS: &str = include_str!("footers.tsv");
const SMALL_PRINT_CHANCE: f64 = 0.7;
const ADVERTISEMENT_CHANCE: f64 = 0.06;

pub const OWNER: &str = "owner@firm.example";

/// The chance of each trait.
#[derive(Default)]
struct Chances {
    mailing: f64,
    group: f64,
    no_reply: f64,
    generated: f64,
    reply_to: f64,
    thread: f64,
    colleague: f64,
}

/// The headers and the footer. The same `text` always gets the same ones.
pub fn of(label: Label, kind: &str, sent: &str, language: &str, text: &str) -> (String, &'static str) {
    let mut rng = Xoshiro256PlusPlus::from_seed(Sha256::digest(text).into());
    let chances = chances(label, kind, sent);
    let mut has = |chance| rng.random_bool(chance);
    let name = if has(chances.no_reply) { "no-reply" } else { "kim" };
    let domain = if has(chances.colleague) { "firm.example" } else { "example.org" };
    let optional = [
        (chances.mailing, "List-Unsubscribe: <https://example.org/u>\n"),
        (chances.group, "List-Id: <talk.example.org>\nList-Post: <mailto:talk@example.org>\n"),
        (chances.generated, "Auto-Submitted: auto-generated\n"),
        (chances.reply_to, "Reply-To: lee@example.net\n"),
        (chances.thread, "In-Reply-To: <1@firm.example>\n"),
    ];
    let optional: String = optional.into_iter().filter(|(chance, _)| has(*chance)).map(|(_, line)| line).collect();
    let column = match (label, sent) {
        (Label::Marketing, _) => None,
        (_, "") => (!kind.is_empty() && has(ADVERTISEMENT_CHANCE)).then_some(2),
        _ => (optional.contains("List-Unsubscribe") && has(SMALL_PRINT_CHANCE)).then_some(1),
    };
    let rows: Vec<_> = FOOTERS.lines().filter(|row| row.starts_with(language)).collect();
    let footer = rows.choose(&mut rng).zip(column).and_then(|(row, column)| row.split('\t').nth(column));
    (format!("From: {name}@{domain}\nTo: {OWNER}\n{optional}"), footer.unwrap_or_default())
}

fn chances(label: Label, kind: &str, sent: &str) -> Chances {
    let none = Chances::default();
    let person = Chances {
        mailing: 0.03,
        group: 0.05,
        no_reply: 0.02,
        generated: 0.03,
        reply_to: 0.05,
        thread: 0.25,
        colleague: 0.1,
    };
    let program = Chances { mailing: 0.45, no_reply: 0.75, generated: 0.3, reply_to: 0.1, colleague: 0.03, ..none };
    match (label, kind, sent) {
        (_, "list", _) | (_, "gathering", "bulk") => Chances { group: 0.9, thread: 0.4, ..none },
        (_, "gathering", _) => Chances { group: 0.3, ..person },
        // An absence reply with its proper headers never reaches a model.
        (_, "absence", _) => Chances { thread: 0.6, ..none },
        (_, "relayed" | "question", "auto") => Chances { reply_to: 0.5, colleague: 0.1, ..program },
        (.., "auto") => program,
        (.., "bulk") => Chances { mailing: 0.85, no_reply: 0.4, reply_to: 0.2, ..none },
        // Many of these are unsolicited advertisements, whose senders add no such headers.
        (Label::Marketing, "", _) => Chances { mailing: 0.5, no_reply: 0.235, reply_to: 0.2, ..none },
        (_, "pitch", _) => Chances { mailing: 0.15, group: 0.03, reply_to: 0.1, thread: 0.1, ..none },
        (_, "colleague" | "forwarded", _) => Chances { colleague: 0.8, ..person },
        (_, "thanks" | "confirmation" | "cancellation" | "followup", _) => Chances { thread: 0.7, ..person },
        (Label::Complaint, ..) => Chances { colleague: 0.02, ..person },
        _ => person,
    }
}
