use super::Model;
use super::features::Features;
use super::kind::{KINDS, Kind, Scores};
use super::weights::{Head, Words};
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::domain::verdict::{Author, Label, Stage, Verdict};
use crate::mail;
use crate::triage::{self, Context, classify, classify_by};

const PERSON: &str = "From: kim@example.org\n";
const COLLEAGUE: &str = "From: lee@example.com\n";
const SHOP: &str = "From: news@example.net\nList-Unsubscribe: <https://example.net/u>\n";
const LIST: &str = "From: kim@example.org\nList-Id: <talk.example.com>\nList-Post: <mailto:talk@example.com>\n";

fn message(headers: &str, body: &str) -> Message {
    mail::parse(format!("{headers}\n{body}\n").as_bytes()).unwrap()
}

fn verdict(headers: &str, body: &str) -> Verdict {
    classify(&message(headers, body), &Context::plain(&Person::sample()))
}

/// The verdict had a model given `kind` this probability, and the rest to ordinary correspondence.
fn decided(headers: &str, body: &str, kind: Kind, probability: f32) -> Verdict {
    decided_between(headers, body, (kind, probability), Kind::Correspondence)
}

fn decided_between(headers: &str, body: &str, (kind, probability): (Kind, f32), rest: Kind) -> Verdict {
    let mut logits = [-30.0; KINDS];
    logits[rest as usize] = (1.0 - probability).ln();
    logits[kind as usize] = probability.ln();
    classify_by(&message(headers, body), &Context::plain(&Person::sample()), |reading| {
        Model::BUILT_IN.conclude(Scores(logits), Stage::Model, &Features::of(reading), reading)
    })
}

#[test]
fn the_weights_fit_the_features() {
    assert_eq!([Model::BUILT_IN.words.0.len(), Model::BUILT_IN.head.0.len()], [Words::BYTES, Head::BYTES]);
    let (features, _) = triage::features(&message(PERSON, "Hello"), &Person::sample()).unwrap();
    assert_eq!(features.measures.len(), super::features::MEASURES);
}

#[test]
fn archiving_needs_high_confidence() {
    let decided = |probability| {
        let verdict = decided(SHOP, "Text", Kind::Promotion, probability);
        (verdict.label, verdict.archive)
    };
    assert_eq!(
        [0.4, 0.7, 0.95].map(decided),
        [(Label::Other, false), (Label::Marketing, false), (Label::Marketing, true)]
    );
}

#[test]
fn a_mailing_stays_if_it_may_be_an_obligation_or_a_request_to_meet() {
    let is_archived = |probability, rest| decided_between(SHOP, "Text", (Kind::Promotion, probability), rest).archive;
    assert!(is_archived(0.95, Kind::Notice) && is_archived(0.98, Kind::Obligation));
    assert!(!is_archived(0.95, Kind::Obligation) && !is_archived(0.3, Kind::Meeting));
}

#[test]
fn an_escalation_needs_less_with_a_grievance_and_more_for_a_remark_or_a_discussion() {
    let essay = format!("Unacceptable. {}", "And so it went on. ".repeat(40));
    for (headers, body, needed) in [
        (PERSON, "Unacceptable.", 0.35),
        (LIST, "My order is unacceptable.", 0.35),
        (PERSON, "About my order.", 0.5),
        (PERSON, "The ladder is in the shed.", 0.7),
        (LIST, "Unacceptable.", 0.7),
        (PERSON, &essay, 0.7),
    ] {
        let is_escalated = |probability| decided(headers, body, Kind::Complaint, probability).escalate;
        assert_eq!([needed - 0.01, needed + 0.01].map(is_escalated), [false, true], "{headers}{body}");
    }
}

#[test]
fn no_score_overrides_a_protection() {
    let markup = r#"<p itemscope itemtype="https://schema.org/LodgingReservation">See you soon</p>"#;
    let colleagues_mailing = format!("{COLLEAGUE}List-Unsubscribe: <https://example.com/u>\n");
    for (headers, body) in [
        (PERSON, "Text"),
        (PERSON, "Text\n-- \nSummer sale, 20% off. Unsubscribe: https://example.org/unsubscribe"),
        (&format!("{PERSON}Feedback-ID: 1:mailer\n"), "Text"),
        (LIST, "Text"),
        (&colleagues_mailing, "Text"),
        (&format!("{SHOP}Subject: Fwd: Look\n"), "Text"),
        (&format!("{SHOP}Content-Type: text/html\n"), markup),
        (SHOP, "Order number 88213"),
        (SHOP, "We are recalling one batch."),
        (SHOP, "From 1 May you must name the maker."),
        (SHOP, "Can you quote for ten?\n-- \nSummer sale, 20% off"),
    ] {
        for kind in [Kind::Promotion, Kind::Pitch] {
            assert!(!decided(headers, body, kind, 0.999).archive, "{headers}{body}");
        }
    }
    for headers in [SHOP, "From: no-reply@example.net\n"] {
        assert_eq!(decided(headers, "Text", Kind::Meeting, 0.999).label, Label::Other, "{headers}");
    }
}

#[test]
fn in_doubt_an_answer_is_owed() {
    for (kind, sure) in
        [(Kind::Pitch, Author::Pitch), (Kind::Absence, Author::Automatic), (Kind::Thanks, Author::Thanks)]
    {
        assert_eq!(
            [0.4, 0.95].map(|chance| decided(PERSON, "Thanks, we help shops.", kind, chance).author),
            [Author::Person, sure]
        );
    }
    for body in
        ["Thanks! When does it ship?", "Thanks, but the lid is missing.", "Danke. Bitte schicken Sie die Rechnung."]
    {
        assert!(decided(PERSON, body, Kind::Thanks, 0.999).is_owed_an_answer(), "{body}");
    }
}

#[test]
fn a_verdict_names_its_stage_and_model_and_quotes_its_grounds() {
    let complaint = verdict(PERSON, "The kettle arrived broken, and nobody answers the phone.");
    assert_eq!((complaint.label, complaint.stage, complaint.is_unsure()), (Label::Complaint, Stage::Model, false));
    let id = complaint.model.as_deref().and_then(|model| model.strip_prefix("built-in ")).unwrap();
    assert_eq!(hex::decode(id).unwrap().len(), 4);
    let reason = &complaint.reasons[0].text;
    assert!(reason.contains("“arrived broken”"), "{reason}");

    let bounce = verdict("From: mailer-daemon@example.org\n", "No such user.");
    assert_eq!((bounce.stage, bounce.is_unsure(), bounce.model), (Stage::Fact, false, None));
    assert!(Verdict { confidence: 0.6, ..complaint }.is_unsure());
}

#[test]
fn a_reason_quotes_no_word_that_means_nothing() {
    let common = "my and the this have with und ich meine nicht wurde avec pour pero para della para voor 我的 ました";
    let reason = &decided(PERSON, &format!("{common} ruined"), Kind::Complaint, 0.9).reasons[0].text;
    assert!(reason.ends_with("its words (“ruined”)."), "{reason}");
}

#[test]
fn a_verdict_of_the_first_release_is_owed_an_answer() {
    let stored = r#"{"label": "other", "confidence": 0.9, "stage": "model", "archive": false, "escalate": false,
        "order_ids": [], "meeting": null, "reasons": [{"signal": "nothing", "text": "No."}]}"#;
    let verdict: Verdict = serde_json::from_str(stored).unwrap();
    assert!(verdict.is_owed_an_answer() && verdict.model.is_none());
}

#[test]
fn an_unknown_script_or_a_bare_remark_is_left_alone() {
    for body in ["", "!!!", "The printer is on floor two", "my train is at six", "Привет! Как дела?", "สวัสดีครับ"]
    {
        let verdict = verdict(PERSON, body);
        assert_eq!((verdict.label, verdict.author), (Label::Other, Author::Person), "{body}");
    }
}

#[test]
fn the_models_read_a_bounded_part_of_a_huge_text() {
    for piece in ["x", "word ", "订", "İ", "1 @ "] {
        let (features, _) = triage::features(&message(PERSON, &piece.repeat(500_000)), &Person::sample()).unwrap();
        assert!(features.text.len() <= 1500 && features.for_encoder().len() <= 1000);
    }
}
