use std::path::Path;

use super::*;
use crate::config::Config;
use crate::domain::person::Person;
use crate::domain::rule::SenderHistory;
use crate::domain::verdict::Label::{Complaint, Marketing, Meeting, Other};
use crate::mail;

const SHOP: &str = "From: Shop <News@mail.example.net>\nList-Id: Offers <Offers.example.net>\nSubject: Big Sale\n";
const WRITTEN_TO: SenderHistory = SenderHistory { written_to: true, promotions: None };
const STRANGER: SenderHistory = SenderHistory { written_to: false, promotions: None };

fn taught(promotions: Promotions) -> SenderHistory {
    SenderHistory { written_to: false, promotions: Some(promotions) }
}

fn guess(label: Label) -> Verdict {
    Verdict {
        label,
        confidence: 0.9,
        stage: Stage::Model,
        model: None,
        chances: None,
        author: Default::default(),
        archive: label == Marketing,
        escalate: label == Complaint,
        order_ids: Vec::new(),
        meeting: None,
        reasons: vec![Reason::new(Signal::Nothing, "The wording.")],
    }
}

fn heard(config: &str, sender_history: SenderHistory, raw: &str, verdict: Verdict) -> Verdict {
    let rules = Config::parse(config, None, Path::new(".")).unwrap().rules;
    let owner = Person::sample();
    let context = Context { rules: &rules, sender_history, ..Context::plain(&owner) };
    apply(verdict, &mail::parse(format!("{raw}\nHello\n").as_bytes()).unwrap(), &context)
}

#[test]
fn a_rule_needs_all_its_conditions_and_any_of_their_values() {
    for (conditions, matches) in [
        ("sender = ['kim@example.org', 'news@MAIL.example.net']", true),
        ("sender = 'news@example.net'", false),
        ("domain = 'example.net'", true),
        ("domain = 'ample.net'", false),
        ("list = 'offers.example.net'", true),
        ("list = 'example.net'", false),
        ("subject = 'big sale'", true),
        ("domain = 'example.net'\nsubject = 'invoice'", false),
    ] {
        let verdict = heard(&format!("[[rule]]\n{conditions}\nkeep = true"), STRANGER, SHOP, guess(Marketing));
        assert_eq!((verdict.archive, verdict.has(Signal::Kept)), (!matches, matches), "{conditions}");
    }
}

#[test]
fn no_label_of_the_owners_archives_what_is_protected_or_changes_a_fact() {
    let rule = "[[rule]]\ndomain = 'example.net'\nlabel = 'marketing'\n";
    let verdict = heard(rule, STRANGER, SHOP, guess(Other));
    assert_eq!((verdict.label, verdict.stage, verdict.archive), (Marketing, Stage::Owner, true));

    assert!(!heard(rule, WRITTEN_TO, SHOP, guess(Other)).archive);
    assert!(!heard(rule, taught(Promotions::Wanted), SHOP, guess(Other)).archive);
    assert!(!heard(rule, STRANGER, &format!("{SHOP}In-Reply-To: <a@example.com>\n"), guess(Other)).archive);
    assert!(!heard(&format!("{rule}[[rule]]\nsubject = 'sale'\nkeep = true"), STRANGER, SHOP, guess(Other)).archive);
    let fact = Verdict { stage: Stage::Fact, ..guess(Meeting) };
    assert_eq!(heard(rule, STRANGER, SHOP, fact.clone()), fact);
}

#[test]
fn nothing_that_is_known_of_a_sender_makes_or_silences_a_complaint() {
    for promotions in [Promotions::Wanted, Promotions::Unwanted, Promotions::UnwantedEvenTyped] {
        for label in [Complaint, Meeting] {
            assert_eq!(heard("", taught(promotions), SHOP, guess(label)), guess(label));
        }
    }
    for (was, label) in [(Other, Complaint), (Complaint, Other), (Other, Meeting), (Meeting, Other), (Other, Other)] {
        assert_eq!(Promotions::taught(&guess(was), was, label), None);
    }
    assert_eq!(Promotions::taught(&guess(Other), Marketing, Other), Some(Promotions::Wanted));
}

#[test]
fn an_unwanted_senders_typed_mail_is_archived_only_if_their_promotions_look_typed() {
    let by = |author| Verdict { author, ..guess(Other) };
    let archives = |corrected, raw: &str, next| {
        let promotions = Promotions::taught(&by(corrected), Other, Marketing).unwrap();
        heard("", taught(promotions), raw, by(next)).archive
    };
    assert!(archives(Author::Bulk, SHOP, Author::Bulk) && archives(Author::Person, SHOP, Author::Person));
    assert!(!archives(Author::Bulk, SHOP, Author::Person));
    assert!(!archives(Author::Colleague, SHOP, Author::Colleague));
    assert!(!archives(Author::Person, &format!("{SHOP}\nDid the key turn up?"), Author::Person));
}

#[test]
fn correcting_what_a_form_sent_says_nothing_about_its_next_customer() {
    let form = "From: form@example.com\nReply-To: kim@example.org\n";
    assert!(!heard("", taught(Promotions::UnwantedEvenTyped), form, guess(Other)).archive);
    assert!(!heard("", taught(Promotions::Wanted), form, guess(Marketing)).archive);
}

#[test]
fn only_the_topmost_dmarc_failure_from_the_owners_server_counts() {
    let outlook = "[triage]\nauthserv_ids = 'none'";
    for (config, results, forged) in [
        ("", vec!["mx.example.com; spf=pass;\n dmarc=fail (p=reject) header.from=example.net"], true),
        ("", vec!["MX.example.com 1; DMARC = Fail", "mx.example.com; dmarc=pass"], true),
        ("", vec!["mx.example.com; dmarc=pass", "mx.example.com; dmarc=fail"], false),
        ("", vec!["mx.example.com; arc=pass (i=1; dmarc=fail); dmarc=pass"], false),
        ("", vec!["mx.example.org; dmarc=fail"], false),
        ("[triage]\nauthserv_ids = 'mx.example.org'", vec!["mx.example.org; dmarc=fail"], true),
        (outlook, vec!["spf=fail (sender IP is 192.0.2.1); dkim=none;dmarc=fail action=none"], true),
    ] {
        let headers: String = results.iter().map(|result| format!("Authentication-Results: {result}\n")).collect();
        let verdict = heard(config, WRITTEN_TO, &format!("{headers}{SHOP}"), guess(Marketing));
        assert_eq!((verdict.archive, verdict.has(Signal::Forged)), (forged, forged), "{results:?}");
    }
}

#[test]
fn the_owners_patterns_find_orders_and_keep_their_mail() {
    let config = r"[triage]
        order_patterns = ['\bWK/\d{2}/\d{4}\b', '(?i)ticket (\d+)']";
    let raw = format!("{SHOP}\nAbout WK/27/0042, see Ticket 77 and ticket 77.");
    let verdict = heard(config, STRANGER, &raw, Verdict { order_ids: vec!["0042".into()], ..guess(Marketing) });
    assert_eq!((verdict.order_ids, verdict.archive), (vec!["WK/27/0042".to_owned(), "77".into()], false));
}

#[test]
fn a_rule_that_would_match_everything_or_do_nothing_is_refused() {
    for (config, problem) in [
        ("[[rule]]\nkeep = true", "needs `sender`"),
        ("[[rule]]\nsubject = ''\nlabel = 'marketing'", "is empty"),
        ("[[rule]]\nsubject = 'a'\nsender = []\nlabel = 'marketing'", "is empty"),
        ("[[rule]]\nsubject = 'sale'", "needs `keep = true`"),
        ("[[rule]]\nsender = '*@example.net'\nkeep = true", "use `domain`"),
        ("[[rule]]\ndomain = '*.example.net'\nkeep = true", "not a domain"),
        ("[triage]\norder_patterns = 'A(\\d'", "unclosed group"),
        ("[triage]\norder_patterns = '\\d*'", "matches empty text"),
    ] {
        let error = Config::parse(config, None, Path::new(".")).unwrap_err().to_string();
        assert!(error.contains(problem), "{config}: {error}");
    }
}
