//! What a model's decision rests on, in the message's own words.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::LazyLock;

use super::decide::Decision;
use super::features::Features;
use super::kind::Kind;
use super::weights::Words;
use crate::domain::text;
use crate::domain::verdict::{Author, Label, Reason, Signal, Stage};
use crate::triage::judgement::Reading;
use crate::triage::letters::push_word;
use crate::triage::phrases::Topic;

const MAX_WORDS: usize = 4;
const MIN_LETTERS: usize = 4;
const MAX_QUOTE_CHARS: usize = 40;
/// A word is quoted only if its weight is at least this share of the first word's.
const MIN_SHARE: f32 = 0.4;
/// A label that lost is worth naming from this probability.
const CLOSE: f32 = 0.15;

static COMMON: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    let lines = include_str!("common_words.txt").lines().filter(|line| !line.starts_with('#'));
    lines.flat_map(str::split_whitespace).collect()
});

pub fn reasons(decision: &Decision, stage: Stage, reading: &Reading, features: &Features, words: Words) -> Vec<Reason> {
    let (signal, finding, topic) = match decision.kind {
        Kind::Meeting => (Signal::MeetingWording, "asks to meet", Topic::Meeting),
        Kind::Complaint => (Signal::ComplaintWording, "reads as a complaint", Topic::Grievance),
        Kind::Dispute => (Signal::ComplaintWording, "reports a customer's dispute", Topic::Dispute),
        Kind::Promotion => (Signal::PromotionalWording, "reads as a promotion", Topic::Promotion),
        Kind::Pitch => (Signal::PromotionalWording, "reads as a sales pitch", Topic::Pitch),
        Kind::Absence if decision.author == Author::Automatic => {
            (Signal::AutomaticReply, "reads as an absence reply", Topic::Absence)
        }
        _ => return vec![left_alone(decision, reading)],
    };
    let phrases = reading.matches.quotes(topic);
    let telling = telling_words(features, words, decision.kind, &phrases);
    let grounds = [
        (stage == Stage::Encoder).then(|| "its meaning".to_owned()),
        (!phrases.is_empty()).then(|| format!("known phrases ({phrases})")),
        (stage == Stage::Model && !telling.is_empty()).then(|| format!("its words ({telling})")),
    ];
    let grounds = grounds.into_iter().flatten().collect::<Vec<_>>().join(" and ");
    let text = if grounds.is_empty() { format!("It {finding}.") } else { format!("It {finding}, by {grounds}.") };
    let stays = (decision.label == Label::Marketing && !decision.archive)
        .then(|| Reason::new(Signal::Nothing, "That is not enough to archive it."));
    std::iter::once(Reason::new(signal, text)).chain(stays).collect()
}

fn left_alone(decision: &Decision, reading: &Reading) -> Reason {
    let (label, probability) = decision.closest;
    // The confidence leaves out what a protection has ruled out.
    let is_excluded = probability > 1.01 - decision.confidence;
    let percent = probability * 100.0;
    let text = match (decision.kind, reading.not_asked) {
        (_, Some(reason)) if label == Label::Meeting && probability >= CLOSE => return reason.clone(),
        _ if decision.author == Author::Thanks => "It says thanks, and asks for nothing.".into(),
        _ if probability >= CLOSE && is_excluded => {
            format!("The chance of “{label}” would be {percent:.0}%, but such a message never gets that label.")
        }
        _ if probability >= CLOSE => {
            format!("The chance of “{label}” is {percent:.0}%, which is too little to act on.")
        }
        (Kind::Confirmation, _) => "It confirms or calls off what was agreed, and asks for no meeting.".into(),
        _ => "It is no invitation, complaint or bulk promotion.".into(),
    };
    Reason::new(Signal::Nothing, text)
}

/// The meaningful words that speak most for `kind`, apart from those in the phrases that are `quoted` already.
fn telling_words(features: &Features, words: Words, kind: Kind, quoted: &str) -> String {
    let grams = features.grams.iter().filter(|gram| !gram.is_piece());
    let weighed = grams.map(|gram| (gram.span(), kind.of(&words.weights(gram.bucket))));
    let word = |span: &Range<usize>| features.text.get(span.clone()).unwrap_or_default();
    let mut ranked: Vec<_> = weighed.filter(|(span, weight)| *weight > 0.0 && is_meaningful(word(span))).collect();
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let least = ranked.first().map_or(0.0, |(_, weight)| weight * MIN_SHARE);
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (span, _) in ranked.into_iter().take_while(|(_, weight)| *weight >= least) {
        let is_new = spans.iter().all(|taken| span.end <= taken.start || taken.end <= span.start);
        if spans.len() < MAX_WORDS && is_new && !quoted.contains(word(&span)) {
            spans.push(span);
        }
    }
    let quotes = spans.iter().map(|span| format!("“{}”", text::one_line(word(span), MAX_QUOTE_CHARS)));
    quotes.collect::<Vec<_>>().join(", ")
}

/// One word that is not common, or a run of Chinese characters or katakana, which are never a Japanese word's ending.
fn is_meaningful(text: &str) -> bool {
    let mut plain = String::new();
    if push_word(&mut plain, text) == text.len() {
        return plain.chars().count() >= MIN_LETTERS && !COMMON.contains(plain.as_str());
    }
    let tells = |c: char| matches!(c, '一'..='鿿' | 'ァ'..='ー') && !COMMON.contains(&*c.encode_utf8(&mut [0; 4]));
    text.chars().count() > 1 && text.chars().all(tells)
}
