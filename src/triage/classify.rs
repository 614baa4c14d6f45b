//! Facts first, then wording, then the protections that can only hold an action back.

use super::judgement::{Judgement, Reading};
use super::model::Model;
use super::model::features::Features;
use super::new_text::NewText;
use super::order_ids;
use super::owner_word;
use super::signals::Signals;
use crate::calendar;
use crate::message::Message;
use crate::owner::Owner;
use crate::rule::{Rules, Standing};
use crate::verdict::{Answer, Label, Meeting, Reason, Signal, Stage, Verdict};

/// The confidence of a verdict that rests on a mail's structure, not on its wording.
const CERTAIN: f64 = 0.99;

/// What is known beyond the message. Neither `owner` nor `flagged` changes a label.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub owner: &'a Owner,
    pub rules: &'a Rules,
    pub standing: Standing,
    pub flagged: bool,
    /// The store has confirmed the mail's `claimed_action`.
    pub own_mail: bool,
    /// The encoder's, if it read the message.
    pub vector: Option<&'a [f32]>,
}

impl<'a> Context<'a> {
    /// Nothing is known but the message.
    pub fn plain(owner: &'a Owner) -> Self {
        Self { owner, rules: Rules::NONE, standing: Standing::default(), flagged: false, own_mail: false, vector: None }
    }
}

pub fn classify(message: &Message, context: &Context) -> Verdict {
    let verdict = classify_by(message, context, |reading| Model::BUILT_IN.judge(reading, context.vector));
    owner_word::apply(verdict, message, context)
}

/// What the models see of a message, and the built-in one's verdict. None when a fact decides.
pub fn features(message: &Message, owner: &Owner) -> Option<(Features, Verdict)> {
    let mut features = None;
    let verdict = classify_by(message, &Context::plain(owner), |reading| {
        features = Some(Features::of(reading));
        Model::BUILT_IN.judge(reading, None)
    });
    features.zip(Some(verdict))
}

/// The verdict before the owner's word. `judge` is asked only if no fact decides.
pub fn classify_by(message: &Message, context: &Context, judge: impl FnOnce(&Reading) -> Judgement) -> Verdict {
    if context.own_mail {
        return by_fact(Label::Other, Reason::new(Signal::OwnMail, "Postroom sent this mail itself."));
    }
    if !message.event_type.is_correspondence() {
        return by_fact(Label::Other, Reason::new(Signal::OwnEvent, "It comes from the operator's own side."));
    }
    if message.pull_request.as_ref().is_some_and(|pull| pull.shop_talk) {
        return by_fact(Label::Other, Reason::new(Signal::ShopTalk, "It is part of the work on a pull request."));
    }
    let new = NewText::of(message);
    let matches = new.matches();
    let signals = Signals::of(message, &new, &matches);
    if let Some(verdict) = by_structure(message, &signals, context.owner) {
        return verdict;
    }

    let mut order_ids = order_ids::find(&[&message.subject, &new.body]);
    let judgement =
        judge(&Reading { new: &new, matches: &matches, signals: &signals, has_order_id: !order_ids.is_empty() });
    let mut reasons = judgement.reasons;
    let mut archive = false;
    match judgement.label {
        Label::Complaint => {
            if order_ids.is_empty() {
                // Customers often answer the confirmation that names their order.
                order_ids = order_ids::find(&[&message.text]);
            }
            if !order_ids.is_empty() {
                reasons.push(Reason::new(Signal::OrderId, format!("It names order {}.", order_ids.join(", "))));
            }
            reasons.extend(signals.relayed);
        }
        Label::Marketing => {
            let flagged = context.flagged.then(|| Reason::new(Signal::Flagged, "The owner flagged it, so it stays."));
            let protections: Vec<_> = [signals.notice, signals.reply, flagged].into_iter().flatten().collect();
            archive = message.mail.is_some() && judgement.archive && protections.is_empty();
            reasons.extend(signals.bulk.into_iter().chain(protections));
        }
        Label::Meeting => {}
        Label::Other => reasons = [signals.notice, signals.automated].into_iter().flatten().chain(reasons).collect(),
    }
    Verdict {
        label: judgement.label,
        confidence: judgement.confidence,
        stage: judgement.stage,
        archive,
        escalate: judgement.label == Label::Complaint,
        order_ids,
        meeting: None,
        reasons,
    }
}

fn by_structure(message: &Message, signals: &Signals, owner: &Owner) -> Option<Verdict> {
    let calendars = message.mail.as_ref().map(|mail| mail.calendars.as_slice()).unwrap_or_default();
    // A bounce may return our own calendar part, while calendar servers mark real invitations as automatic.
    let bounce = signals.response.as_ref().is_some_and(|reason| reason.signal == Signal::Bounce);
    if !bounce && let Some(invitation) = calendar::invitation(calendars, owner.timezone) {
        let (start, end) = invitation.span.map(|span| (span.start, span.end)).unzip();
        let reason = Reason::new(Signal::Invitation, "It carries a calendar invitation that asks for an answer.");
        let meeting = Some(Meeting { start, end, answer: Answer::Unknown });
        return Some(Verdict { meeting, ..by_fact(Label::Meeting, reason) });
    }
    let closes = |line: &str| ["METHOD:CANCEL", "METHOD:REPLY"].iter().any(|m| line.trim().eq_ignore_ascii_case(m));
    let notice = calendars.iter().any(|calendar| calendar.lines().any(closes));
    let notice = notice.then(|| Reason::new(Signal::CalendarNotice, "It cancels or answers an invitation."));
    signals.response.clone().or(notice).map(|reason| by_fact(Label::Other, reason))
}

fn by_fact(label: Label, reason: Reason) -> Verdict {
    Verdict {
        label,
        confidence: CERTAIN,
        stage: Stage::Fact,
        archive: false,
        escalate: false,
        order_ids: Vec::new(),
        meeting: None,
        reasons: vec![reason],
    }
}
