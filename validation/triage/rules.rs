//! The baseline: the phrase lists with thresholds, and no trained model.

use postroom::validation::{Judgement, Label, Matches, NewText, Reading, Signals, Stage, Topic};

const COMPLAINT: f64 = 4.5;
/// A customer's short message has room for one grievance, and little room for a chance match.
const SHORT_COMPLAINT: f64 = 3.0;
const SHORT_BYTES: usize = 400;
/// Being a customer supports a grievance, and cannot stand in for one.
const MIN_GRIEVANCE: f64 = 1.5;
/// A long text that names no purchase gathers weak phrases by chance.
const MIN_LONG_GRIEVANCE: f64 = 3.0;
const MAX_CUSTOMER_SUPPORT: f64 = 2.5;
/// A long text, or one on a list, must show that a customer wrote it.
const MIN_CUSTOMER: f64 = 1.5;
const ORDER_ID_WEIGHT: f64 = 1.5;
const PROMOTION: f64 = 3.0;
/// For what may be a person's mail: on a list everything has bulk headers, and people talk about prices.
const PERSONAL_PROMOTION: f64 = 9.0;
const MEETING: f64 = 4.0;
const MAX_TIME_SUPPORT: f64 = 2.0;

pub fn judge(&Reading { new, matches, signals, has_order_id }: &Reading) -> Judgement {
    let margins = [
        (Label::Complaint, complaint(new, matches, signals, has_order_id)),
        (Label::Marketing, promotion(new, matches, signals, has_order_id)),
        (Label::Meeting, meeting(matches, signals)),
    ];
    let mut margins = margins.into_iter().filter_map(|(label, margin)| Some((label, margin?)));
    let nearest = margins.clone().map(|(_, margin)| margin).fold(-COMPLAINT, f64::max);
    let (label, margin) = margins.find(|(_, margin)| *margin >= 0.0).unwrap_or((Label::Other, -nearest));
    let archive = label == Label::Marketing;
    Judgement { label, confidence: confidence(margin), stage: Stage::Model, archive, reasons: Vec::new() }
}

/// From 0.6 at a threshold towards 0.95 far from it. It ranks verdicts, and is no measured probability.
fn confidence(margin: f64) -> f64 {
    (95.0 - 35.0 * (-margin / 3.0).exp()).round() / 100.0
}

// Each rule gives the margin by which its score passes its threshold, or nothing where the label is ruled out.

fn complaint(new: &NewText, matches: &Matches, signals: &Signals, has_order_id: bool) -> Option<f64> {
    let grievance = matches.score(Topic::Grievance);
    let buyer = matches.score(Topic::Buyer) + if has_order_id { ORDER_ID_WEIGHT } else { 0.0 };
    let customer = buyer + matches.score(Topic::Customer);
    let short = new.body.len() <= SHORT_BYTES;
    // Promotions speak of troubles too, and a buyer may name the offer that they took.
    let advertises = signals.bulk.is_some()
        && !signals.discussion
        && matches.score(Topic::Promotion) >= PROMOTION.max(grievance)
        && (buyer <= 0.0 || grievance <= MIN_GRIEVANCE);
    if signals.automated.is_some()
        || advertises
        || grievance < if short || buyer > 0.0 { MIN_GRIEVANCE } else { MIN_LONG_GRIEVANCE }
        || (!short || signals.bulk.is_some()) && customer < MIN_CUSTOMER
    {
        return None;
    }
    // A customer with an order may well quote an error message.
    let technical = if has_order_id { 0.0 } else { matches.score(Topic::Technical) };
    let threshold = if short && customer > 0.0 { SHORT_COMPLAINT } else { COMPLAINT };
    Some(grievance + customer.min(MAX_CUSTOMER_SUPPORT) - technical - threshold)
}

fn promotion(new: &NewText, matches: &Matches, signals: &Signals, has_order_id: bool) -> Option<f64> {
    if signals.bulk.is_none() || signals.notice.is_some() || has_order_id {
        return None;
    }
    let personal = signals.discussion || new.titled_answer || matches.score(Topic::Buyer) > 0.0;
    Some(matches.score(Topic::Promotion) - if personal { PERSONAL_PROMOTION } else { PROMOTION })
}

fn meeting(matches: &Matches, signals: &Signals) -> Option<f64> {
    // A mailing's webinar asks nobody in particular.
    let mailing = signals.bulk.is_some() && !signals.discussion;
    (signals.automated.is_none() && !mailing)
        .then(|| matches.score(Topic::Meeting) + matches.score(Topic::Time).min(MAX_TIME_SUPPORT) - MEETING)
}
