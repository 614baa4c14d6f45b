//! The owner's rules and corrections, and the people whom the owner has written to. They outrank any wording.

use super::{Context, NewText, order_ids};
use crate::domain::message::{Contact, Mail, Message};
use crate::domain::rule::{Promotions, Rule, domain_of, is_within, may_be_typed};
use crate::domain::verdict::{Author, Label, Reason, Signal, Stage, Verdict};

const CERTAIN: f64 = 0.99;

pub fn apply(mut verdict: Verdict, message: &Message, context: &Context) -> Verdict {
    // A rule must not make Postroom escalate its own escalation, or archive an invitation.
    if verdict.stage == Stage::Fact {
        return verdict;
    }
    add_order_ids(&mut verdict, message, context);
    let Some(mail) = &message.mail else { return verdict };

    let forged = is_forged(mail, context);
    if forged {
        let text = "Your mail server reports dmarc=fail, so its From address is not trusted.";
        verdict.reasons.push(Reason::new(Signal::Forged, text));
    }
    let rules: Vec<(usize, &Rule)> = context.rules.matching(message).collect();
    let trusted = |rule: &Rule| !(forged && rule.names_sender());
    let promotions = context.sender_history.promotions.filter(|&it| !forged || it != Promotions::Wanted);

    let labelling = rules.iter().find_map(|&(number, rule)| {
        Some((number, rule.label.filter(|&label| trusted(rule) || label == Label::Marketing)?))
    });
    if let Some((number, label)) = labelling {
        relabel(&mut verdict, label, Reason::new(Signal::Rule, format!("Your rule {number} labels it {label}.")));
    } else if let Some(promotions) = promotions.filter(|_| !is_relayed(message, mail, &verdict)) {
        let (label, wish) = match promotions {
            Promotions::Wanted => (Label::Other, "want"),
            Promotions::Unwanted | Promotions::UnwantedEvenTyped => (Label::Marketing, "do not want"),
        };
        if is_promotion(message, &verdict, promotions) {
            let text = format!("You corrected this sender's mail: you {wish} their promotions.");
            relabel(&mut verdict, label, Reason::new(Signal::Corrected, text));
        }
    }

    let keeping = rules.iter().find(|(_, rule)| rule.keep && trusted(rule));
    let wanted = promotions == Some(Promotions::Wanted);
    let (marketing, threaded) =
        (verdict.label == Label::Marketing, !mail.in_reply_to.is_empty() || !mail.references.is_empty());
    let protections = [
        keeping.map(|(number, _)| Reason::new(Signal::Kept, format!("Your rule {number} keeps it in the inbox."))),
        (wanted && marketing).then(|| Reason::new(Signal::Kept, "You want this sender's promotions, so it stays.")),
        (context.sender_history.written_to && !forged)
            .then(|| Reason::new(Signal::WrittenTo, "You have written to its sender, so it is never archived.")),
        (context.flagged && marketing).then(|| Reason::new(Signal::Flagged, "The owner flagged it, so it stays.")),
        (threaded && marketing)
            .then(|| Reason::new(Signal::Reply, "It answers an earlier mail, so it stays in the inbox.")),
    ];
    for protection in protections.into_iter().flatten() {
        verdict.archive = false;
        if !verdict.has(protection.signal) {
            verdict.reasons.push(protection);
        }
    }
    verdict
}

/// The verdict once a person has said what this very message is. No rule or protection stands against that.
pub fn corrected(mut verdict: Verdict, label: Label) -> Verdict {
    let was = verdict.label;
    relabel(&mut verdict, label, Reason::new(Signal::Corrected, format!("You corrected it to {label}.")));
    verdict.author = match (label, verdict.author) {
        (_, Author::Colleague) => Author::Colleague,
        (Label::Complaint | Label::Meeting, _) => Author::Person,
        (Label::Other, Author::Pitch) if was == Label::Marketing => Author::Person,
        (_, author) => author,
    };
    verdict
}

/// Whether what is known about its sender's `promotions` is about this mail.
fn is_promotion(message: &Message, verdict: &Verdict, promotions: Promotions) -> bool {
    // A shop whose offers are unwanted still sends invoices, and its people still write.
    let worth_keeping = verdict.has(Signal::Notice) || !verdict.order_ids.is_empty();
    let asks = || NewText::of(message).body.contains(['?', '？']);
    match (verdict.label, promotions) {
        (label, Promotions::Wanted) => label == Label::Marketing,
        _ if worth_keeping => false,
        (Label::Marketing, _) => true,
        (Label::Complaint | Label::Meeting, _) => false,
        (Label::Other, _) if !may_be_typed(verdict) => true,
        (Label::Other, Promotions::Unwanted) => false,
        (Label::Other, Promotions::UnwantedEvenTyped) => verdict.author != Author::Colleague && !asks(),
    }
}

/// What was said for another label no longer explains the verdict.
fn relabel(verdict: &mut Verdict, label: Label, reason: Reason) {
    verdict.reasons.retain(|reason| {
        use Signal::{Automated, Bulk, Forged, Notice, OrderId, Relayed};
        matches!(reason.signal, Automated | Bulk | Forged | OrderId | Relayed)
            || reason.signal == Notice && label != Label::Marketing
    });
    verdict.reasons.insert(0, reason);
    verdict.meeting = verdict.meeting.filter(|_| label == Label::Meeting);
    (verdict.label, verdict.confidence, verdict.stage) = (label, CERTAIN, Stage::Owner);
    (verdict.archive, verdict.escalate) = (label == Label::Marketing, label == Label::Complaint);
}

fn add_order_ids(verdict: &mut Verdict, message: &Message, context: &Context) {
    let own = order_ids::by_patterns(&context.rules.order_patterns, &[&message.subject, &message.text]);
    if own.is_empty() {
        return;
    }
    // The built-in forms may have found only a piece of the same id.
    verdict.order_ids.retain(|known| !own.iter().any(|id| id.to_lowercase().contains(&known.to_lowercase())));
    verdict.order_ids.splice(..0, own);
    verdict.order_ids.truncate(order_ids::MAX_ORDER_IDS);
    verdict.archive = false;
    verdict.reasons.retain(|reason| reason.signal != Signal::OrderId);
    verdict.reasons.push(Reason::new(Signal::OrderId, format!("It names order {}.", verdict.order_ids.join(", "))));
}

/// Anybody can write the header, so it is believed only from the owner's own server, and only when it accuses.
pub(super) fn is_forged(mail: &Mail, context: &Context) -> bool {
    mail.dmarc_failed_at.as_deref().is_some_and(|server| {
        let own_domains = context.owner.addresses.iter().map(|address| domain_of(address).to_lowercase());
        own_domains.chain(context.rules.authserv_ids.iter().cloned()).any(|domain| is_within(server, &domain))
    })
}

/// A form or a group sends for many people under one address, and one's mail says nothing about the next one's.
fn is_relayed(message: &Message, mail: &Mail, verdict: &Verdict) -> bool {
    let elsewhere = message
        .from
        .as_ref()
        .zip(mail.reply_to.as_ref())
        .is_some_and(|(from, reply_to)| have_unrelated_domains(from, reply_to));
    // A list that leaves From alone names itself in Reply-To.
    !mail.discussion && elsewhere && mail.bulk_headers.is_empty() || verdict.has(Signal::Relayed)
}

/// Whether neither's domain is the other's, or lies under it.
pub(super) fn have_unrelated_domains(one: &Contact, other: &Contact) -> bool {
    let [one, other] = [one, other].map(|person| domain_of(&person.address).to_lowercase());
    !is_within(&one, &other) && !is_within(&other, &one)
}

#[cfg(test)]
mod tests;
