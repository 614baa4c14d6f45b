use super::decide::decide;
use super::weights::PerLabel;
use crate::mail;
use crate::message::Message;
use crate::owner::Owner;
use crate::triage::{self, Context, classify, classify_by};
use crate::verdict::{Label, Stage, Verdict};

const PERSON: &str = "From: kim@example.org\n";
const SHOP: &str = "From: news@example.net\nList-Unsubscribe: <https://example.net/u>\n";
const LIST: &str = "From: kim@example.org\nList-Id: <talk.example.com>\nList-Post: <mailto:talk@example.com>\n";

fn message(headers: &str, body: &str) -> Message {
    mail::parse(format!("{headers}\n{body}\n").as_bytes()).unwrap()
}

fn verdict(headers: &str, body: &str) -> Verdict {
    classify(&message(headers, body), &Context::plain(&Owner::sample()))
}

/// The label, and whether to archive, had the words of a bland text given these probabilities.
fn decided(headers: &str, probabilities: PerLabel) -> (Label, bool) {
    let mut decided = None;
    classify_by(&message(headers, &"a problem, ".repeat(30)), &Context::plain(&Owner::sample()), |reading| {
        decided = Some(decide(probabilities, Stage::Model, reading));
        super::Model::BUILT_IN.judge(reading, None)
    });
    decided.map(|decision| (decision.label, decision.archive)).unwrap()
}

#[test]
fn archiving_needs_high_confidence_and_more_without_a_bulk_sign() {
    let marketing = |probability: f32| [0.0, 0.0, probability, 1.0 - probability];
    assert_eq!(decided(SHOP, marketing(0.2)), (Label::Other, false));
    assert_eq!(decided(SHOP, marketing(0.7)), (Label::Marketing, false));
    assert_eq!(decided(SHOP, marketing(0.85)), (Label::Marketing, true));
    assert_eq!(decided(PERSON, marketing(0.85)), (Label::Marketing, false));
    assert_eq!(decided(PERSON, marketing(0.99)), (Label::Marketing, true));
    assert_eq!(decided(LIST, marketing(1.0)), (Label::Marketing, false));
    assert_eq!(decided(&format!("{PERSON}Subject: Fwd: Look\n"), marketing(1.0)), (Label::Other, false));
}

#[test]
fn escalating_needs_less_than_even_odds_except_on_a_list() {
    let complaint = |probability: f32| [0.0, probability, 0.0, 1.0 - probability];
    assert_eq!(decided(PERSON, complaint(0.3)).0, Label::Other);
    assert_eq!(decided(PERSON, complaint(0.4)).0, Label::Complaint);
    assert_eq!(decided(LIST, complaint(0.9)).0, Label::Other);
    assert_eq!(decided(LIST, complaint(0.99)).0, Label::Complaint);
}

#[test]
fn a_verdict_names_its_stage_and_quotes_its_grounds() {
    let complaint = verdict(PERSON, "The kettle arrived broken, and nobody answers the phone.");
    assert_eq!((complaint.label, complaint.stage, complaint.is_unsure()), (Label::Complaint, Stage::Model, false));
    let reason = &complaint.reasons[0].text;
    assert!(reason.contains("“arrived broken”") && reason.contains("its words (“"), "{reason}");

    let bounce = verdict("From: mailer-daemon@example.org\n", "No such user.");
    assert_eq!((bounce.stage, bounce.is_unsure()), (Stage::Fact, false));
    assert!(Verdict { confidence: 0.6, ..complaint }.is_unsure());
}

#[test]
fn complaints_in_german_french_and_spanish_are_escalated() {
    for body in [
        "Die Lampe kam beschädigt an, und Ihr Kundendienst meldet sich seit zwei Wochen nicht.",
        "Ma commande n'est toujours pas arrivée et personne ne me répond. C'est inadmissible.",
        "El pedido llegó roto y nadie contesta al teléfono. Quiero que me devuelvan el dinero.",
    ] {
        assert!(verdict(PERSON, body).escalate, "{body}");
    }
}

#[test]
fn an_unknown_script_or_a_bare_remark_is_left_alone() {
    for body in ["", "!!!", "The printer is on floor two", "my train is at six", "Привет! Как дела?", "สวัสดีครับ"]
    {
        assert_eq!(verdict(PERSON, body).label, Label::Other, "{body}");
    }
}

#[test]
fn the_models_read_a_bounded_part_of_a_huge_text() {
    for piece in ["x", "word ", "订", "İ", "1 @ "] {
        let (features, _) = triage::features(&message(PERSON, &piece.repeat(500_000)), &Owner::sample()).unwrap();
        assert!(features.text.len() <= 1500 && features.for_encoder().len() <= 1000);
    }
}
