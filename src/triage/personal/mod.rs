//! The personal model: what one person, or the team, has taught, on top of the shipped model.
//!
//! It adds a number to each label's score, before the protections apply. That number has two parts. A regression over
//! all examples learns slowly what this mailbox's mail is like. The corrected mails themselves decide at once about
//! mail that is nearly the same.

mod fit;
mod inputs;
#[cfg(test)]
mod tests;

use sha2::{Digest, Sha256};

pub use self::inputs::Inputs;
use self::inputs::{OUTLINE_BYTES, Outline, SLOTS, likeness};
use super::judgement::{Judgement, Reading};
use super::model::Model;
use super::model::features::Features;
use super::model::kind::{Kind, Scores};
use crate::domain::verdict::{Author, Chances, Label, Reason, Signal, Stage};

/// From this likeness, a mail counts as another of the same.
const ALIKE: f32 = 0.7;
/// The lead in the logarithm of the odds that a corrected mail gets for its label. It makes a chance of 95%.
const LEAD: f32 = 3.0;
/// A missed complaint costs most. So from this chance, only several corrections of the same mail can silence one.
const CLEAR_COMPLAINT: f32 = 0.9;
const CORRECTIONS_TO_SILENCE: usize = 2;

const ID_BYTES: usize = 4;
/// A weight is stored as a 16-bit number of these.
const UNIT: f32 = 1.0 / 512.0;
const ROW_BYTES: usize = 2 * LABELS.len();
const PRECEDENT_BYTES: usize = OUTLINE_BYTES + ROW_BYTES + 1;

const LABELS: [Label; 4] = [Label::Meeting, Label::Complaint, Label::Marketing, Label::Other];
/// A value for each of the `LABELS`.
type PerLabel = [f32; 4];

/// What a person has shown about one mail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lesson {
    /// They corrected it.
    Is(Label),
    /// They brought it back from the archive, or flagged or answered it in spite of that label.
    NotMarketing,
    /// They read it, and left this label.
    Probably(Label),
}

#[derive(Debug, Clone)]
pub struct Example {
    pub inputs: Inputs,
    pub shipped: Chances,
    pub lesson: Lesson,
}

/// A fitted model, read in place: its id, a row of weights for each slot, and the precedents, oldest first.
#[derive(Clone, PartialEq, Eq)]
pub struct Personal(Vec<u8>);

/// A corrected mail, with what the regression left to be added for it.
struct Precedent<'a> {
    outline: &'a Outline,
    lift: PerLabel,
    is_no_complaint: bool,
}

impl Personal {
    /// The same examples, oldest first, always give the same model. None without any.
    pub fn fit(examples: &[Example]) -> Option<Self> {
        if examples.is_empty() {
            return None;
        }
        let rows = fit::fit(examples).into_iter().flat_map(to_bytes);
        let mut model = Self([0; ID_BYTES].into_iter().chain(rows).collect());
        for Example { inputs, shipped, lesson } in examples {
            if let Lesson::Is(label) = *lesson {
                let mut scores = shipped.scores();
                add(&mut scores, model.regression(inputs), 1.0);
                let lift = LABELS.map(|it| if it == label { (LEAD - lead(scores, label)).max(0.0) } else { 0.0 });
                let is_no_complaint = u8::from(label != Label::Complaint);
                model.0.extend(inputs.outline().into_iter().chain(to_bytes(lift)).chain([is_no_complaint]));
            }
        }
        let hash = Sha256::digest(&model.0);
        model.0.iter_mut().zip(hash).take(ID_BYTES).for_each(|(byte, hash)| *byte = hash);
        Some(model)
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        let precedents = bytes.len().checked_sub(ID_BYTES + SLOTS * ROW_BYTES)?;
        (precedents % PRECEDENT_BYTES == 0).then_some(Self(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// As `Model::judge`, with what was taught.
    pub fn judge(&self, model: Model, reading: &Reading, vector: Option<&[f32]>) -> Judgement {
        let features = Features::of(reading);
        let stage = if vector.is_some() { Stage::Encoder } else { Stage::Model };
        let scores = model.scores(&features, vector);
        let shipped = model.conclude(scores, stage, &features, reading);
        let shift = self.shift(&Inputs::of(&features), shipped.chances);
        let mut scores = scores.0;
        for (score, kind) in scores.iter_mut().zip(Kind::all()) {
            *score += of(shift, kind.label());
        }

        let mut taught = model.conclude(Scores(scores), stage, &features, reading);
        taught.model += &format!(", personal {}", self.id());
        taught.chances = shipped.chances;
        // Nothing that was learned may take a waiting person for a program or a seller.
        if taught.author != Author::Person {
            taught.author = shipped.author;
        }
        let without = match (shipped.label == taught.label, shipped.archive, taught.archive) {
            (false, ..) => Some(format!("label it {}", shipped.label)),
            (true, true, false) => Some("archive it".into()),
            (true, false, true) => Some("leave it in the inbox".into()),
            (true, ..) => None,
        };
        if let Some(without) = without {
            let text = format!("What you did with earlier mail decided. By itself, {stage} would {without}.");
            taught.reasons.insert(0, Reason::new(Signal::Learned, text));
        }
        taught
    }

    fn id(&self) -> String {
        hex::encode(self.0.get(..ID_BYTES).unwrap_or_default())
    }

    fn shift(&self, inputs: &Inputs, shipped: Chances) -> PerLabel {
        let outline = inputs.outline();
        let likenesses = self.precedents().map(|precedent| (likeness(&outline, precedent.outline), precedent));
        let alike: Vec<_> = likenesses.filter(|(likeness, _)| *likeness >= ALIKE).collect();
        let silencing = alike.iter().filter(|(_, precedent)| precedent.is_no_complaint).count();
        if shipped.complaint >= CLEAR_COMPLAINT && silencing < CORRECTIONS_TO_SILENCE {
            return PerLabel::default();
        }
        let mut shift = self.regression(inputs);
        // Of equals this takes the last, which is the latest word.
        if let Some((_, nearest)) = alike.iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            add(&mut shift, nearest.lift, 1.0);
        }
        shift
    }

    fn regression(&self, inputs: &Inputs) -> PerLabel {
        let mut sum = PerLabel::default();
        for (slot, value) in inputs.values() {
            add(&mut sum, from_bytes(self.0.get(ID_BYTES + slot * ROW_BYTES..).unwrap_or_default()), value);
        }
        sum
    }

    fn precedents(&self) -> impl Iterator<Item = Precedent<'_>> {
        let records = self.0.get(ID_BYTES + SLOTS * ROW_BYTES..).unwrap_or_default().as_chunks::<PRECEDENT_BYTES>().0;
        records.iter().filter_map(|record| {
            let (outline, rest) = record.split_first_chunk()?;
            Some(Precedent { outline, lift: from_bytes(rest), is_no_complaint: rest.last() == Some(&1) })
        })
    }
}

impl std::fmt::Debug for Personal {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "Personal({})", self.id())
    }
}

impl Lesson {
    /// The scores, less those of the labels that it rules out.
    fn allowed(self, mut scores: PerLabel) -> PerLabel {
        let allows = |label| match self {
            Self::Is(own) | Self::Probably(own) => label == own,
            Self::NotMarketing => label != Label::Marketing,
        };
        scores.iter_mut().zip(LABELS).filter(|(_, label)| !allows(*label)).for_each(|(score, _)| *score = f32::MIN);
        scores
    }
}

impl Chances {
    fn scores(self) -> PerLabel {
        [self.meeting, self.complaint, self.marketing, self.other].map(|chance| chance.max(f32::MIN_POSITIVE).ln())
    }
}

fn of(values: PerLabel, label: Label) -> f32 {
    LABELS.into_iter().zip(values).find(|(it, _)| *it == label).map_or(0.0, |(_, value)| value)
}

/// The logarithm of a label's odds against all others.
fn lead(scores: PerLabel, label: Label) -> f32 {
    let others = LABELS.into_iter().zip(scores).filter(|(it, _)| *it != label);
    let odds: f64 = others.map(|(_, score)| f64::from(score - of(scores, label)).exp()).sum();
    -odds.ln() as f32
}

fn probabilities(scores: PerLabel) -> PerLabel {
    let most = scores.into_iter().fold(f32::MIN, f32::max);
    let odds = scores.map(|score| (score - most).exp());
    let sum: f32 = odds.iter().sum();
    odds.map(|odds| odds / sum)
}

fn add(sum: &mut PerLabel, row: PerLabel, times: f32) {
    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += times * value);
}

fn to_bytes(row: PerLabel) -> impl Iterator<Item = u8> {
    row.into_iter().flat_map(|weight| ((weight / UNIT).round() as i16).to_le_bytes())
}

fn from_bytes(bytes: &[u8]) -> PerLabel {
    let row = bytes.as_chunks().0.first_chunk().copied().unwrap_or([[0; 2]; 4]);
    row.map(|weight| f32::from(i16::from_le_bytes(weight)) * UNIT)
}
