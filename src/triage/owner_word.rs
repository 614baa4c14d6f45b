//! The owner's rules and corrections, and the people whom the owner has written to. They outrank any wording.

use super::{Context, order_ids};
use crate::message::{Mail, Message};
use crate::rule::{Rule, domain_of, is_within};
use crate::verdict::{Label, Reason, Signal, Stage, Verdict};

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
    let rules: Vec<(usize, &Rule)> =
        (1..).zip(&context.rules.rules).filter(|(_, rule)| rule.matches(message)).collect();
    let trusted = |rule: &Rule| !(forged && rule.names_sender());
    let correction = context.standing.correction.filter(|correction| !forged || correction.label == Label::Marketing);

    let labelling = rules.iter().find_map(|&(number, rule)| {
        Some((number, rule.label.filter(|&label| trusted(rule) || label == Label::Marketing)?))
    });
    if let Some((number, label)) = labelling {
        relabel(&mut verdict, label, Reason::new(Signal::Rule, format!("Your rule {number} labels it {label}.")));
    } else if let Some(correction) = correction.filter(|correction| correction.overrules(verdict.label))
        && !is_relayed(message, mail, &verdict)
    {
        // A shop whose offers are unwanted still sends invoices.
        let worth_keeping = verdict.has(Signal::Notice) || !verdict.order_ids.is_empty();
        // Left as it is, an unsure verdict can still turn out to be a complaint.
        let agreed = correction.was == Label::Marketing && [correction.label, verdict.label] == [Label::Other; 2];
        if !(agreed || correction.label == Label::Marketing && worth_keeping) {
            let text = format!("You corrected this sender's mail to {}.", correction.label);
            relabel(&mut verdict, correction.label, Reason::new(Signal::Corrected, text));
        }
    }

    let keeping = rules.iter().find(|(_, rule)| rule.keep && trusted(rule));
    let corrected = correction.is_some_and(|correction| correction.label != Label::Marketing);
    let (marketing, threaded) =
        (verdict.label == Label::Marketing, !mail.in_reply_to.is_empty() || !mail.references.is_empty());
    let protections = [
        keeping.map(|(number, _)| Reason::new(Signal::Kept, format!("Your rule {number} keeps it in the inbox."))),
        (corrected && !verdict.has(Signal::Corrected))
            .then(|| Reason::new(Signal::Kept, "You corrected this sender's mail, so it stays.")),
        (context.standing.written_to && !forged)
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
fn is_forged(mail: &Mail, context: &Context) -> bool {
    mail.dmarc_failed_at.as_deref().is_some_and(|server| {
        let own_domains = context.owner.addresses.iter().map(|address| domain_of(address).to_lowercase());
        own_domains.chain(context.rules.authserv_ids.iter().cloned()).any(|domain| is_within(server, &domain))
    })
}

/// A form or a group sends for many people under one address, and one's mail says nothing about the next one's.
fn is_relayed(message: &Message, mail: &Mail, verdict: &Verdict) -> bool {
    let elsewhere = message.from.as_ref().zip(mail.reply_to.as_ref()).is_some_and(|(from, reply_to)| {
        let [from, reply_to] = [from, reply_to].map(|person| domain_of(&person.address).to_lowercase());
        !is_within(&from, &reply_to) && !is_within(&reply_to, &from)
    });
    // A list that leaves From alone names itself in Reply-To.
    !mail.discussion && elsewhere && mail.bulk_headers.is_empty() || verdict.has(Signal::Relayed)
}

#[cfg(test)]
mod tests;
