//! From the probabilities of the words to a label, in the light of how the message came and what a mistake costs.

use super::weights::PerLabel;
use crate::triage::judgement::Reading;
use crate::triage::phrases::Topic;
use crate::verdict::{Label, Stage};

/// Less than even, since a missed complaint costs more than a false alarm. It needs some word of trouble, or every
/// terse remark that the model cannot place would reach it.
const COMPLAINT: f32 = 0.35;
const EVEN: f32 = 0.5;
const ARCHIVE: f32 = 0.9;
/// For what may be a person's mail.
const ARCHIVE_IF_PERSONAL: f32 = 0.96;
const ARCHIVE_IF_UNMARKED: f32 = 0.92;
/// A line about an offer, with no bulk sign, is somebody's tip.
const MIN_UNMARKED_BYTES: usize = 100;
const MIN_UNMARKED_ARCHIVE_BYTES: usize = 250;
const LONG_BYTES: usize = 600;
/// The phrase scores that show a customer and a promotion.
const CUSTOMER: f64 = 2.0;
const PROMOTION: f64 = 3.0;

pub struct Decision {
    pub label: Label,
    pub confidence: f32,
    pub archive: bool,
    /// The likeliest label that is not `other`.
    pub closest: (Label, f32),
}

pub fn decide([meeting, complaint, marketing, _]: PerLabel, stage: Stage, reading: &Reading) -> Decision {
    let Reading { new, matches, signals, has_order_id } = *reading;
    let mailing = signals.bulk.is_some() && !signals.discussion;
    let buyer = has_order_id || matches.score(Topic::Buyer) > 0.0;

    // A mailing's webinar asks nobody in particular.
    let (meeting, marketing) = if mailing { (0.0, marketing + meeting) } else { (meeting, marketing) };
    let (meeting, complaint) = if signals.automated.is_some() { (0.0, 0.0) } else { (meeting, complaint) };
    let odds = if buyer { 1.0 } else { complaint_odds(reading) };
    // The encoder is less often misled by a grumble.
    let complaint = weigh(complaint, if stage == Stage::Encoder { odds.sqrt() } else { odds });
    let marketing = weigh(marketing, marketing_odds(reading, mailing)).min(1.0 - complaint);

    let troubled = [Topic::Grievance, Topic::Fault].into_iter().any(|topic| matches.score(topic) > 0.0);
    let bars = [
        (Label::Complaint, complaint, if troubled { COMPLAINT } else { EVEN }.max(marketing).max(meeting)),
        (Label::Marketing, marketing, EVEN),
        (Label::Meeting, meeting, EVEN),
    ];
    let (label, confidence) = match bars.into_iter().find(|(_, probability, bar)| probability >= bar) {
        Some((label, probability, _)) => (label, probability),
        None => (Label::Other, (1.0 - meeting - complaint - marketing).max(0.0)),
    };
    let archive = match (mailing, buyer || new.titled_answer) {
        (true, false) => marketing >= ARCHIVE,
        (true, true) => marketing >= ARCHIVE_IF_PERSONAL,
        (false, false) if signals.discussion || new.body.len() < MIN_UNMARKED_ARCHIVE_BYTES => false,
        (false, false) => marketing >= ARCHIVE_IF_UNMARKED,
        (false, true) => false,
    };
    let closest =
        bars.into_iter().map(|(label, probability, _)| (label, probability)).max_by(|a, b| a.1.total_cmp(&b.1));
    Decision { label, confidence, archive, closest: closest.unwrap_or((label, confidence)) }
}

/// Multiplies the odds of `probability`.
fn weigh(probability: f32, odds: f32) -> f32 {
    odds * probability / (odds * probability + 1.0 - probability).max(f32::EPSILON)
}

/// Friends and colleagues grumble too: on lists, in answers and at length.
fn complaint_odds(&Reading { new, matches, signals, .. }: &Reading) -> f32 {
    let customer = matches.score(Topic::Customer) >= CUSTOMER;
    let talk = new.body.len() > LONG_BYTES || new.titled_answer || signals.reply.is_some();
    match (signals.discussion, talk, customer) {
        (false, false, _) => 1.0,
        (false, true, true) => 0.2,
        (false, true, false) => 0.03,
        (true, _, true) => 0.05,
        (true, _, false) => 0.015,
    }
}

fn marketing_odds(&Reading { new, matches, signals, has_order_id }: &Reading, mailing: bool) -> f32 {
    match mailing {
        _ if signals.notice.is_some() || has_order_id => 0.0,
        // The model sees no headers, so a bulk sign is news to it.
        true if matches.score(Topic::Promotion) >= PROMOTION => 5.0,
        true => 2.0,
        false if new.titled_answer || new.body.len() < MIN_UNMARKED_BYTES => 0.0,
        // A list adds its own advertisements to what people write.
        false if signals.discussion => 0.03,
        false => 1.0,
    }
}
