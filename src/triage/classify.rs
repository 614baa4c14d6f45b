//! Facts first, then wording, then the protections that can only hold an action back.

use super::colleague;
use super::invitation;
use super::judgement::{Judgement, Reading};
use super::model::Model;
use super::model::features::Features;
use super::new_text::NewText;
use super::order_ids;
use super::owner_word;
use super::personal::Personal;
use super::signals::Signals;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::domain::rule::{Rules, SenderHistory};
use crate::domain::verdict::{Answer, Author, Label, Meeting, Reason, Signal, Stage, Verdict};

/// The confidence of a verdict that rests on a mail's structure, not on its wording.
const CERTAIN: f64 = 0.99;

/// What is known beyond the message. `flagged` changes no label.
#[derive(Debug, Clone, Copy)]
pub struct Context<'a> {
    pub owner: &'a Person,
    pub rules: &'a Rules,
    pub sender_history: SenderHistory,
    pub flagged: bool,
    /// The store has confirmed the mail's `claimed_action`.
    pub own_mail: bool,
    /// The encoder's, if it read the message.
    pub vector: Option<&'a [f32]>,
    /// What the mailbox's people have taught. It judges only mail.
    pub personal: Option<&'a Personal>,
}

impl<'a> Context<'a> {
    /// Nothing is known but the message.
    pub fn plain(owner: &'a Person) -> Self {
        Self {
            owner,
            rules: Rules::NONE,
            sender_history: SenderHistory::default(),
            flagged: false,
            own_mail: false,
            vector: None,
            personal: None,
        }
    }
}

pub fn classify(message: &Message, context: &Context) -> Verdict {
    let verdict = classify_by(message, context, |reading| match context.personal.filter(|_| message.mail.is_some()) {
        Some(personal) => personal.judge(Model::BUILT_IN, reading, context.vector),
        None => Model::BUILT_IN.judge(reading, context.vector),
    });
    owner_word::apply(verdict, message, context)
}

/// What the models see of a message, and the built-in one's judgement. None when no model is asked.
pub fn features(message: &Message, owner: &Person) -> Option<(Features, Judgement)> {
    let mut seen = None;
    classify_by(message, &Context::plain(owner), |reading| {
        let features = Features::of(reading);
        let scores = Model::BUILT_IN.scores(&features, None);
        let judgement = Model::BUILT_IN.conclude(scores, Stage::Model, &features, reading);
        seen = Some((features, judgement.clone()));
        judgement
    });
    seen
}

/// The verdict before the owner's word. `judge` is asked only if no fact decides, or about an invitation.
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
    let colleague = colleague::reason(message, context);
    let settled = match by_structure(message, &new, &signals, context) {
        Some(verdict) if verdict.label != Label::Meeting => return verdict,
        Some(invited) if colleague.is_some() => return Verdict { author: Author::Colleague, ..invited },
        invited => invited,
    };
    let order_ids = order_ids::find(&[&message.subject, &new.body]);
    let judgement = judge(&Reading {
        new: &new,
        matches: &matches,
        signals: &signals,
        has_order_id: !order_ids.is_empty(),
        by_colleague: colleague.is_some(),
        by_acquaintance: context.sender_history.written_to,
        not_asked: invitation::not_asked(message, &new, context.owner).as_ref(),
    });
    match settled {
        // Some sellers put a meeting in the calendar unasked. Only that makes an invitation anything else.
        Some(invited) if judgement.author != Author::Pitch => invited,
        _ => by_wording(judgement, message, signals, order_ids, [colleague, flagged(context)]),
    }
}

fn flagged(context: &Context) -> Option<Reason> {
    context.flagged.then(|| Reason::new(Signal::Flagged, "The owner flagged it, so it stays."))
}

fn by_wording(
    judgement: Judgement,
    message: &Message,
    signals: Signals,
    mut order_ids: Vec<String>,
    [colleague, flagged]: [Option<Reason>; 2],
) -> Verdict {
    let Judgement { label, confidence, stage, model, chances, author, mut archive, mut reasons } = judgement;
    match label {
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
            let protections = [signals.notice.or(signals.duty), signals.reply.or(signals.typed), colleague, flagged];
            archive &= message.mail.is_some() && protections.iter().all(Option::is_none);
            reasons.extend(signals.bulk.into_iter().chain(protections.into_iter().flatten()));
        }
        Label::Meeting => {}
        Label::Other => {
            let automated = signals.automated.filter(|_| author != Author::Person);
            let relayed = signals.relayed.filter(|_| author == Author::Person);
            reasons = [signals.notice, automated, colleague, relayed].into_iter().flatten().chain(reasons).collect();
        }
    }
    Verdict {
        label,
        confidence,
        stage,
        model: Some(model),
        chances: Some(chances),
        author,
        archive: archive && label == Label::Marketing,
        escalate: label == Label::Complaint,
        order_ids,
        meeting: None,
        reasons,
    }
}

fn by_structure(message: &Message, new: &NewText, signals: &Signals, context: &Context) -> Option<Verdict> {
    // A bounce may return our own calendar part, while calendar servers mark real invitations as automatic.
    let bounce = signals.response.as_ref().is_some_and(|reason| reason.signal == Signal::Bounce);
    match invitation::judge(message, new, context.owner, context.rules.no_colleagues).filter(|_| !bounce) {
        Some(Ok(invitation)) => {
            let (start, end) = invitation.span.map(|span| (span.start, span.end)).unzip();
            let reason = Reason::new(Signal::Invitation, "It carries a calendar invitation that asks for an answer.");
            let meeting = Some(Meeting { start, end, answer: Answer::Unknown });
            Some(Verdict { meeting, ..by_fact(Label::Meeting, reason) })
        }
        notice => signals.response.clone().or(notice.and_then(Result::err)).map(|reason| by_fact(Label::Other, reason)),
    }
}

fn by_fact(label: Label, reason: Reason) -> Verdict {
    let author = match reason.signal {
        Signal::Invitation => Author::Person,
        Signal::ShopTalk => Author::Colleague,
        _ => Author::Automatic,
    };
    Verdict {
        label,
        confidence: CERTAIN,
        stage: Stage::Fact,
        model: None,
        chances: None,
        author,
        archive: false,
        escalate: false,
        order_ids: Vec::new(),
        meeting: None,
        reasons: vec![reason],
    }
}
