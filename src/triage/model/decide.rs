//! From a model's scores to a label and an author.
//!
//! The scores already weigh how a message was sent. The fixed rules here only rule a result out.

use super::kind::{Kind, Probabilities, Scores};
use crate::domain::verdict::{Author, Label, Stage};
use crate::triage::judgement::Reading;
use crate::triage::phrases::Topic;

/// The probability that an escalation needs. The trainer prints what other values would cost.
const ESCALATE: Thresholds = Thresholds { aggrieved: 0.35, usual: 0.5, doubtful: 0.7 };
const ESCALATE_BY_ENCODER: Thresholds = Thresholds { aggrieved: 0.3, usual: 0.4, doubtful: 0.65 };
/// An archive needs this probability of marketing, and less than the second of an obligation.
const ARCHIVE: f32 = 0.9;
const POSSIBLE_OBLIGATION: f32 = 0.03;
const EVEN: f32 = 0.5;
/// What it takes to say that nobody waits for an answer, against the headers or without them.
const SURE: f32 = 0.75;
/// A longer text may say something besides its thanks.
const MAX_THANKS_BYTES: usize = 500;

/// A longer text gathers some words of trouble by chance, so it needs this score of a customer's phrases too.
const LONG_BYTES: usize = 600;
const CUSTOMER: f64 = 2.0;

/// An inbox has far more remarks and discussions than the training data, so the same probability means less for those.
struct Thresholds {
    /// The text has a known phrase of grievance.
    aggrieved: f32,
    usual: f32,
    /// Nothing in it speaks of trouble or of a customer, or it may be a discussion.
    doubtful: f32,
}

impl Thresholds {
    fn of(&self, &Reading { new, matches, signals, has_order_id, .. }: &Reading) -> f32 {
        let has = |topic| matches.score(topic) > 0.0;
        let by_buyer = has_order_id || has(Topic::Buyer);
        let is_essay = new.body.len() > LONG_BYTES && matches.score(Topic::Customer) < CUSTOMER;
        match () {
            () if !by_buyer && (signals.discussion || is_essay) => self.doubtful,
            () if has(Topic::Grievance) || has(Topic::Dispute) => self.aggrieved,
            () if by_buyer || has(Topic::Customer) || has(Topic::Fault) => self.usual,
            () => self.doubtful,
        }
    }
}

pub struct Decision {
    pub label: Label,
    /// The likeliest kind that has this label.
    pub kind: Kind,
    pub author: Author,
    pub confidence: f32,
    pub archive: bool,
    /// The likeliest label that is not `other`, whether or not a rule excludes it.
    pub closest: (Label, f32),
}

pub fn decide(scores: Scores, stage: Stage, reading: &Reading) -> Decision {
    let Reading { new, signals, .. } = *reading;
    let is_mailing = signals.mailing && signals.relayed.is_none();
    let by_buyer = !signals.mailing && !signals.by_program && reading.matches.score(Topic::Buyer) > 0.0;
    let chances = scores.among(|kind| match kind {
        // A mailing's webinar asks nobody in particular.
        Kind::Meeting => !is_mailing,
        // A customer may well quote the offer that they took.
        Kind::Promotion => !by_buyer,
        Kind::Pitch => !reading.by_colleague && !reading.by_acquaintance,
        Kind::Absence => new.forwarded.is_none(),
        _ => true,
    });
    let [meeting, complaint, marketing] =
        [Label::Meeting, Label::Complaint, Label::Marketing].map(|label| (label, chances.of_label(label)));
    let escalate = if stage == Stage::Encoder { ESCALATE_BY_ENCODER } else { ESCALATE };
    let escalate = escalate.of(reading).max(marketing.1).max(meeting.1);
    let is_kept = signals.notice.is_some() || reading.has_order_id || new.forwarded.is_some() || reading.by_colleague;
    let candidates = [
        (complaint, escalate, signals.escalation),
        (marketing, EVEN, is_kept),
        (meeting, EVEN, signals.automated.is_some() || reading.not_asked.is_some()),
    ];
    let possible = candidates.into_iter().filter(|(_, _, excluded)| !excluded);
    let (label, confidence) = match possible.clone().find(|((_, chance), bar, _)| chance >= bar) {
        Some((winner, ..)) => winner,
        None => (Label::Other, (1.0 - possible.map(|((_, chance), ..)| chance).sum::<f32>()).max(0.0)),
    };
    let closest = [meeting, complaint, marketing].into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    Decision {
        label,
        kind: chances.likeliest(label),
        author: author(label, &chances, reading),
        confidence,
        archive: label == Label::Marketing && is_safe_to_archive(scores.probabilities()),
        closest: closest.unwrap_or((label, confidence)),
    }
}

/// It takes the probabilities before any kind is ruled out. A request to meet that came with a mailing's headers gets no
/// draft, but that does not make it a promotion.
fn is_safe_to_archive(chances: Probabilities) -> bool {
    chances.of_label(Label::Marketing) >= ARCHIVE && chances.of(&[Kind::Obligation]) < POSSIBLE_OBLIGATION
}

/// In doubt a person wrote it, because a needless reminder costs less than a customer without an answer.
fn author(label: Label, chances: &Probabilities, reading: &Reading) -> Author {
    let signals = reading.signals;
    let is_sure = |kinds: &[Kind]| chances.of(kinds) >= SURE;
    let mailed = is_sure(&[Kind::Promotion, Kind::Pitch, Kind::Notice, Kind::Obligation, Kind::Absence, Kind::Dispute]);
    let typed =
        is_sure(&[Kind::Meeting, Kind::Complaint, Kind::Thanks, Kind::Confirmation, Kind::Talk, Kind::Correspondence]);
    // A ticket system marks even a person's words as generated, but sends them from an address that takes answers.
    let by_ticket_system = signals.by_program && !signals.no_reply && typed;
    let by_machine =
        (signals.mailing || signals.by_program) && if signals.relayed.is_some() { mailed } else { !by_ticket_system };
    // A buyer's enquiry reads much like a seller's offer, and is the mail that a business can least afford to miss.
    let sells = reading.matches.score(Topic::Pitch) > 0.0;
    match (label, chances.likeliest(label)) {
        _ if reading.by_colleague && !signals.by_program && signals.relayed.is_none() => Author::Colleague,
        (_, Kind::Dispute) if by_machine => Author::Automatic,
        (Label::Complaint | Label::Meeting, _) => Author::Person,
        (_, Kind::Pitch) if is_sure(&[Kind::Pitch, Kind::Promotion]) && sells => Author::Pitch,
        (Label::Marketing, _) if signals.typed.is_none() => Author::Bulk,
        (_, Kind::Promotion) if signals.discussion && signals.small_print && mailed => Author::Bulk,
        _ if by_machine && signals.mailing => Author::Bulk,
        // A customer who is away asks for a later delivery in much the same words as an absence reply.
        _ if by_machine || (chances.of(&[Kind::Absence]) >= EVEN && !reading.has_order_id) => Author::Automatic,
        (_, Kind::Thanks) if chances.of(&[Kind::Thanks]) >= EVEN && asks_for_nothing(reading) => Author::Thanks,
        _ => Author::Person,
    }
}

fn asks_for_nothing(&Reading { new, matches, .. }: &Reading) -> bool {
    new.body.len() <= MAX_THANKS_BYTES
        && matches.score(Topic::Praise) > 0.0
        && new.forwarded.is_none()
        && ![&new.subject, &new.body].iter().any(|text| text.contains(['?', '？']))
        && [Topic::Grievance, Topic::Request].into_iter().all(|topic| matches.score(topic) <= 0.0)
}
