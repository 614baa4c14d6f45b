//! What a judge of wording is given, and what it returns. `classify` decides what may follow.

use super::new_text::NewText;
use super::phrases::Matches;
use super::signals::Signals;
use crate::domain::verdict::{Author, Chances, Label, Reason, Stage};

pub struct Reading<'a> {
    pub new: &'a NewText,
    pub matches: &'a Matches<'a>,
    pub signals: &'a Signals,
    pub has_order_id: bool,
    pub by_colleague: bool,
    /// The owner has written to its sender.
    pub by_acquaintance: bool,
    /// Something other than its wording shows that it asks the owner to no meeting.
    pub not_asked: Option<&'a Reason>,
}

#[derive(Clone)]
pub struct Judgement {
    pub label: Label,
    pub confidence: f64,
    pub stage: Stage,
    /// The weights that judged.
    pub model: String,
    pub chances: Chances,
    pub author: Author,
    /// It is marketing, and surely enough so to be archived unless something protects it.
    pub archive: bool,
    pub reasons: Vec<Reason>,
}
