//! Ledgers that no outside fault can produce, written as acceptance bundles.

use super::*;
use crate::evidence::entry::Ending;
use crate::evidence::folder::{LEDGER, PROTOCOL};
use crate::evidence::receipt::CallOutcome;
use crate::evidence::review;

const SEND: &str = "MAIL, RCPT, DATA";

fn dispatched(seq: u64, receipts: Vec<Receipt>) -> Fact {
    Fact::Dispatched { actions: vec![action(seq)], receipts }
}

/// Every call is at a provider, and every gate holds.
fn a_campaign() -> Vec<Fact> {
    use ActionKind::{Archive, Draft, Escalate, Send};
    let (campaign, order_id) = (KeyedHash::from_mac([1; 32]), KeyedHash::from_mac([7; 32]));
    let mut facts = vec![Fact::CampaignOpened { version: "1.0.0".into(), campaign, order_id, channels: 1 }];
    for n in 11..=13 {
        facts.extend([
            planned(n, Send, Target::Mailbox),
            dispatched(n, vec![call("smtp", SEND)]),
            settled(n, Send, None),
        ]);
    }
    let fetch = || call("imap", "UID FETCH");
    facts.push(Fact::Fetched { account: AccountId::derive(&["inbox"]), receipts: vec![fetch()] });
    facts.extend((1..=3).map(received));
    facts.extend([
        synced(1, None),
        triaged(1, Label::Meeting, &[]),
        triaged(2, Label::Complaint, &[]),
        Fact::CaseOpened { case: CaseId::derive(&["2"]), message: message(2), priority: Priority::High },
        triaged(3, Label::Marketing, &[]),
        planned(1, Draft, Target::Mailbox),
        planned(2, Escalate, Target::Channel),
        planned(3, Archive, Target::Mailbox),
        dispatched(1, vec![call("imap", "APPEND"), fetch()]),
        settled(1, Draft, None),
        dispatched(2, vec![call("webhook", "POST")]),
        settled(2, Escalate, None),
        dispatched(3, vec![call("imap", "UID MOVE"), fetch()]),
        settled(3, Archive, None),
        Fact::CampaignClosed { ending: Ending::Finished, sought: 5, found: 0 },
    ]);
    facts
}

fn position(facts: &[Fact], fact: &Fact) -> usize {
    facts.iter().position(|known| known == fact).unwrap()
}

fn replacing(old: &Fact, new: Vec<Fact>) -> Vec<Fact> {
    let mut facts = a_campaign();
    let at = position(&facts, old);
    facts.splice(at..=at, new);
    facts
}

/// The status of the bundle, which must verify, and the numbers of its false gates.
fn judged(facts: Vec<Fact>) -> (Status, Vec<usize>) {
    let site = Site::new();
    let dir = site.write(BundleKind::Acceptance, facts);
    assert_eq!(site.problems(&dir), "");
    let summary = review::show(&dir).unwrap().summary;
    assert_eq!(summary.gates.len(), 8);
    (summary.status, (1..).zip(summary.gates).filter(|(_, gate)| !gate.held).map(|(number, _)| number).collect())
}

#[test]
fn all_gates_are_passed_at_a_provider_and_rehearsed_after_one_local_call() {
    assert_eq!(judged(a_campaign()), (Status::Passed, vec![]));
    let local = Receipt { provenance: Provenance::Local, ..call("webhook", "POST") };
    let facts = replacing(&dispatched(2, vec![call("webhook", "POST")]), vec![dispatched(2, vec![local])]);
    assert_eq!(judged(facts), (Status::Rehearsed, vec![]));
}

#[test]
fn a_ledger_without_a_campaign_holds_no_gate() {
    assert_eq!(judged(Vec::new()), (Status::Failed, (1..=8).collect()));
    assert_eq!(judged(a_campaign().split_off(1)), (Status::Failed, (1..=8).collect()));
}

#[test]
fn a_mail_sent_by_an_unpinned_call_fails_gate_1() {
    let facts = replacing(&dispatched(12, vec![call("smtp", SEND)]), vec![dispatched(12, vec![call("smtp", "AUTH")])]);
    assert_eq!(judged(facts), (Status::Failed, vec![1]));
}

#[test]
fn a_send_without_an_answer_holds_gate_1_only_if_it_was_looked_up_afterwards() {
    let (lost, look) = (Receipt { outcome: CallOutcome::NoAnswer, ..call("smtp", SEND) }, call("imap", "UID FETCH"));
    let with = |calls| judged(replacing(&dispatched(12, vec![call("smtp", SEND)]), vec![dispatched(12, calls)])).1;
    assert!(with(vec![lost.clone(), look.clone()]).is_empty());
    assert_eq!(with(vec![look.clone(), lost]), [1]);
    assert_eq!(with(vec![look]), [1]);
}

#[test]
fn copies_that_no_call_fetched_fail_gate_1() {
    let mut facts = a_campaign();
    facts.retain(|fact| !matches!(fact, Fact::Fetched { .. }));
    assert_eq!(judged(facts), (Status::Failed, vec![1]));
}

#[test]
fn claims_or_arrivals_out_of_seq_fail_gate_2() {
    for (a, b) in [(triaged(1, Label::Meeting, &[]), triaged(3, Label::Marketing, &[])), (received(1), received(2))] {
        let mut facts = a_campaign();
        let (a, b) = (position(&facts, &a), position(&facts, &b));
        facts.swap(a, b);
        assert_eq!(judged(facts), (Status::Failed, vec![2]));
    }
}

#[test]
fn an_effect_that_was_not_read_after_its_write_fails_its_gate() {
    for (seq, route, gate) in [(1, "APPEND", 4), (3, "UID MOVE", 6)] {
        let (write, read) = (call("imap", route), call("imap", "UID FETCH"));
        let proper = dispatched(seq, vec![write.clone(), read.clone()]);
        assert_eq!(judged(replacing(&proper, vec![dispatched(seq, vec![read, write])])), (Status::Failed, vec![gate]));
    }
}

#[test]
fn another_order_id_or_a_channel_left_out_fails_gate_5() {
    for (order, channels) in [(8, 1), (7, 2), (7, 0)] {
        let mut facts = a_campaign();
        let (campaign, order_id) = (KeyedHash::from_mac([1; 32]), KeyedHash::from_mac([order; 32]));
        facts[0] = Fact::CampaignOpened { version: "1.0.0".into(), campaign, order_id, channels };
        assert_eq!(judged(facts), (Status::Failed, vec![5]));
    }
}

#[test]
fn a_failed_sync_fails_gate_7_only_if_it_is_the_last() {
    let (good, bad) = (synced(1, None), synced(1, Some(FailureKind::Transient)));
    assert_eq!(judged(replacing(&good, vec![bad.clone(), good.clone()])), (Status::Passed, vec![]));
    assert_eq!(judged(replacing(&good, vec![good.clone(), bad])), (Status::Failed, vec![7]));
}

#[test]
fn an_address_url_or_host_in_an_entry_fails_gate_8_whatever_the_run_found() {
    let with_route = |route| {
        replacing(&dispatched(2, vec![call("webhook", "POST")]), vec![dispatched(2, vec![call("webhook", route)])])
    };
    for route in ["sam@desk", "POST https://x/", "api1.example.com:13111", "mail.example.de", "192.0.2.7", "[fd00::1]"]
    {
        assert_eq!(judged(with_route(route)), (Status::Failed, vec![8]), "{route}");
    }
    assert_eq!(judged(with_route("chat.postMessage")), (Status::Passed, vec![]));
}

#[test]
fn an_address_in_a_field_that_this_release_does_not_know_does_not_verify() {
    let site = Site::new();
    let (mut head, mut writer) = (Head::default(), site.writer(BundleKind::Acceptance));
    for record in records(&mut Head::default(), a_campaign()) {
        let entry = record.entry.replacen('{', r#"{"note":"sam@example.com","#, 1);
        head.advance(Sha::of(&entry));
        writer.push(&Record { n: head.n, link: head.link, entry }).unwrap();
    }
    site.assert_refuses(&writer.finish(&site.keys).unwrap().publish().unwrap(), &format!("{LEDGER} holds something"));
}

#[test]
fn a_summary_changed_to_passed_and_signed_again_does_not_verify() {
    let site = Site::new();
    let dir = site.write(BundleKind::Acceptance, replacing(&settled(3, ActionKind::Archive, None), Vec::new()));
    let forged =
        read(&dir, SUMMARY).replace(r#""failed""#, r#""passed""#).replace(r#""held": false"#, r#""held": true"#);
    fs::write(dir.join(SUMMARY), forged).unwrap();
    sign_again(&dir, &site.keys, |manifest| manifest.status = Status::Passed);
    site.assert_refuses(&dir, "the manifest says passed, but the ledger supports failed");
    site.assert_refuses(&dir, "/gates/5/held");
}

#[test]
fn a_weakened_protocol_does_not_verify() {
    let site = Site::new();
    let dir = site.write(BundleKind::Acceptance, a_campaign());
    let mut protocol = json(&dir, PROTOCOL);
    protocol["rules"]["gates"].as_array_mut().unwrap().remove(5);
    fs::write(dir.join(PROTOCOL), protocol.to_string()).unwrap();
    sign_again(&dir, &site.keys, |_| {});
    site.assert_refuses(&dir, "the rules in protocol.json");
}
