//! What a model's decision rests on, in the message's own words.

use std::ops::Range;

use super::decide::Decision;
use super::features::Features;
use super::weights::{PerLabel, Words};
use crate::text;
use crate::triage::judgement::Reading;
use crate::triage::phrases::Topic;
use crate::verdict::{Label, Reason, Signal, Stage};

const MAX_WORDS: usize = 4;
const MAX_QUOTE_CHARS: usize = 40;
/// A label that lost is worth naming from this probability.
const CLOSE: f32 = 0.15;

pub fn reasons(decision: &Decision, stage: Stage, reading: &Reading, features: &Features, words: Words) -> Vec<Reason> {
    let (signal, finding, topic, share): (_, _, _, fn(PerLabel) -> f32) = match decision.label {
        Label::Meeting => (Signal::MeetingWording, "asks to meet", Topic::Meeting, |shares| shares[0]),
        Label::Complaint => (Signal::ComplaintWording, "reads as a complaint", Topic::Grievance, |shares| shares[1]),
        Label::Marketing => (Signal::PromotionalWording, "reads as a promotion", Topic::Promotion, |shares| shares[2]),
        Label::Other => return vec![left_alone(decision)],
    };
    let phrases = reading.matches.quotes(topic);
    let telling = telling_words(features, words.shares(features).map(share));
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

fn left_alone(decision: &Decision) -> Reason {
    let text = match decision.closest {
        (label, probability) if probability >= CLOSE => {
            format!("The chance of “{label}” is {:.0}%, which is too little to act on.", probability * 100.0)
        }
        _ => "It is no invitation, complaint or bulk promotion.".into(),
    };
    Reason::new(Signal::Nothing, text)
}

/// The words and pairs of words with the largest shares, none overlapping another.
fn telling_words(features: &Features, shares: impl Iterator<Item = f32>) -> String {
    let mut ranked: Vec<_> =
        features.grams.iter().zip(shares).filter(|(gram, share)| !gram.is_piece() && *share > 0.0).collect();
    ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1));
    let mut spans: Vec<Range<usize>> = Vec::new();
    let has_letter =
        |span: &Range<usize>| features.text.get(span.clone()).is_some_and(|it| it.contains(char::is_alphabetic));
    for span in ranked.iter().map(|(gram, _)| gram.span()).filter(has_letter) {
        if spans.len() < MAX_WORDS && spans.iter().all(|taken| span.end <= taken.start || taken.end <= span.start) {
            spans.push(span);
        }
    }
    let quotes = spans.into_iter().filter_map(|span| features.text.get(span));
    quotes.map(|quote| format!("“{}”", text::one_line(quote, MAX_QUOTE_CHARS))).collect::<Vec<_>>().join(", ")
}
