//! What a judge of wording is given, and what it returns. `classify` decides what may follow.

use super::new_text::NewText;
use super::phrases::Matches;
use super::signals::Signals;
use crate::verdict::{Label, Reason, Stage};

pub struct Reading<'a> {
    pub new: &'a NewText,
    pub matches: &'a Matches<'a>,
    pub signals: &'a Signals,
    pub has_order_id: bool,
}

pub struct Judgement {
    pub label: Label,
    pub confidence: f64,
    pub stage: Stage,
    /// It is marketing, and surely enough so to be archived unless something protects it.
    pub archive: bool,
    pub reasons: Vec<Reason>,
}
