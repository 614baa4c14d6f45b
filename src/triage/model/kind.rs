//! The kinds of message that the models tell apart, which are finer than the labels.

use strum::VariantArray;

use crate::domain::verdict::Label;

#[derive(Debug, Clone, Copy, PartialEq, Eq, VariantArray)]
pub enum Kind {
    /// A request to meet.
    Meeting,
    /// An unhappy customer's own words, whoever relays them.
    Complaint,
    /// A third party's report of a chargeback or a buyer's claim.
    Dispute,
    /// A promotion, newsletter or appeal.
    Promotion,
    /// A stranger's offer, written to look like a personal mail.
    Pitch,
    /// A receipt, an alert or a report.
    Notice,
    /// A mailing that its reader must know of or act on, such as a recall or a change of prices.
    Obligation,
    /// An absence reply.
    Absence,
    /// Thanks or praise that asks for nothing.
    Thanks,
    /// A yes or a no to a time that was proposed.
    Confirmation,
    /// Talk among friends, relatives or the members of a list, who also tell each other of their troubles.
    Talk,
    /// Whatever else people write.
    Correspondence,
}

pub const KINDS: usize = Kind::VARIANTS.len();
/// A value for each kind, in the order of their declaration.
pub type PerKind = [f32; KINDS];

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    pub fn label(self) -> Label {
        match self {
            Self::Meeting => Label::Meeting,
            Self::Complaint | Self::Dispute => Label::Complaint,
            Self::Promotion | Self::Pitch => Label::Marketing,
            Self::Notice | Self::Obligation | Self::Absence => Label::Other,
            Self::Thanks | Self::Confirmation | Self::Talk | Self::Correspondence => Label::Other,
        }
    }

    pub fn of(self, values: &PerKind) -> f32 {
        values.get(self as usize).copied().unwrap_or_default()
    }
}

/// A model's logits, before any protection applies.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scores(pub PerKind);

impl Scores {
    /// The probabilities of the kinds, given that the message is of a kind that is `possible`.
    pub fn among(self, possible: impl Fn(Kind) -> bool) -> Probabilities {
        let mut odds = self.0;
        Kind::all().zip(&mut odds).filter(|(kind, _)| !possible(*kind)).for_each(|(_, logit)| *logit = f32::MIN);
        let most = odds.into_iter().fold(f32::MIN, f32::max);
        let odds = odds.map(|logit| (logit - most).exp());
        let sum: f32 = odds.iter().sum();
        Probabilities(odds.map(|odds| odds / sum))
    }

    pub fn probabilities(self) -> Probabilities {
        self.among(|_| true)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Probabilities(pub PerKind);

impl Probabilities {
    pub fn of(&self, kinds: &[Kind]) -> f32 {
        kinds.iter().map(|kind| kind.of(&self.0)).sum()
    }

    pub fn of_label(&self, label: Label) -> f32 {
        Kind::all().filter(|kind| kind.label() == label).map(|kind| kind.of(&self.0)).sum()
    }

    /// The likeliest of a label's kinds.
    pub fn likeliest(&self, label: Label) -> Kind {
        let kinds = Kind::all().filter(|kind| kind.label() == label);
        kinds.max_by(|a, b| a.of(&self.0).total_cmp(&b.of(&self.0))).unwrap_or(Kind::Correspondence)
    }
}
