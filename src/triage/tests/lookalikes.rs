//! Kinds of mail that share their words and need different labels. No text here is a training message.

use super::*;
use crate::domain::verdict::Author;

#[track_caller]
fn assert_labels(label: Label, mails: &[(&str, &str)]) {
    let verdicts = mails.iter().map(|(subject, body)| (body, judge(PERSON, subject, body)));
    let wrong: Vec<_> = verdicts.filter(|(_, verdict)| verdict.label != label).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_short_neutral_sentence_is_no_complaint() {
    let bodies = [
        "The ladder is in the shed.",
        "I have not seen the new office yet.",
        "My bike is outside.",
        "We got back on Sunday.",
        "Die Leiter steht im Keller.",
        "Mon vélo est devant la porte.",
        "La escalera está en el garaje.",
        "梯子在仓库里。",
    ];
    assert_labels(Label::Other, &bodies.map(|body| ("", body)));
}

#[test]
fn a_calm_withdrawal_or_return_is_no_complaint() {
    assert_labels(
        Label::Other,
        &[
            ("Order 66120", "I have changed my mind about the stool. Could you send me a return label?"),
            ("Bestellung 66120", "Ich widerrufe den Kauf des Hockers. Wohin darf ich ihn schicken?"),
            ("Commande 66120", "Je souhaite exercer mon droit de rétractation pour le tabouret."),
        ],
    );
}

#[test]
fn a_fault_told_without_blame_and_an_ultimatum_are_complaints() {
    assert_labels(
        Label::Complaint,
        &[
            (
                "Stools",
                "Hello, thanks for the fast delivery. I ordered oak stools, but the ones in the box are pine. Best, Uma",
            ),
            ("My card", "Good morning, my statement has two charges from you for one stool. Could you refund one?"),
            ("Newsletter", "I have unsubscribed twice and still get your offers. Stop, or I will report you."),
            ("Frist", "Zahlen Sie mir die 80 Euro bis zum 3. Mai zurück, sonst gehe ich zu meinem Anwalt."),
        ],
    );
}

#[test]
fn a_review_sites_notice_is_a_complaint_only_if_the_review_is() {
    let is_escalated = |review| judge(NO_REPLY, "Uma reviewed your shop", review).escalate;
    assert!(is_escalated("One star. \"The stool never arrived and nobody replies. Terrible service.\" Reply now."));
    assert!(!is_escalated("Five stars. \"A sturdy stool, and it came quickly. Recommended.\" Reply now."));
}

#[test]
fn a_suppliers_reminder_is_no_complaint_and_waits_for_an_answer() {
    for body in [
        "Our invoice 3307 for the timber is two weeks overdue. Please settle the amount by Monday.",
        "Unsere Rechnung 3307 ist seit zwei Wochen fällig. Bitte überweisen Sie den offenen Betrag.",
    ] {
        let verdict = judge(PERSON, "3307", body);
        assert!(!verdict.escalate && verdict.is_owed_an_answer(), "{verdict:?}");
    }
}

#[test]
fn a_relatives_grumble_is_no_complaint_but_a_customer_may_have_relatives() {
    assert_labels(
        Label::Other,
        &[
            ("what a day", "The ferry was cancelled and they kept our money. Awful people. Anyway, miss you, hugs"),
            ("the flat", "The landlord has ignored us for a month and I am furious. Don't tell Mum."),
        ],
    );
    assert_labels(Label::Complaint, &[("Stool", "The stool I ordered for my mum arrived broken. I want a refund.")]);
}

#[test]
fn praise_that_tells_of_trouble_is_no_complaint() {
    let body = "The first stool had a cracked leg, and you replaced it within a day. Excellent service, thank you!";
    assert_labels(Label::Other, &[("Stool", body)]);
}

#[test]
fn a_cancellation_in_words_is_a_request_only_if_it_proposes_another_time() {
    assert_labels(
        Label::Other,
        &[
            ("Our call", "Sam, I need to cancel our call on Monday 4 October at 3. I will write when I know more."),
            ("Unser Treffen", "Ich muss unser Treffen am Montag um 15 Uhr leider absagen."),
            ("El lunes", "Tengo que cancelar la reunión del lunes a las 3, lo siento."),
            ("Stools", "Could you deliver on Wednesday between 9 and 12? Somebody will be in."),
        ],
    );
    assert_labels(Label::Meeting, &[("Our call", "I need to cancel Monday. Could we talk on Tuesday at 3 instead?")]);
}

#[test]
fn a_sellers_short_invitation_is_a_pitch_and_a_partners_is_a_request() {
    let invited = |note: &str| {
        let body = format!(
            "--b\n\n{note}\n--b\nContent-Type: text/calendar\n\nBEGIN:VCALENDAR\nMETHOD:REQUEST\nBEGIN:VEVENT\nUID:1\n\
             DTSTART:20270916T080000Z\nORGANIZER:mailto:kim@example.org\nEND:VEVENT\nEND:VCALENDAR\n--b--"
        );
        judge(&format!("{PERSON}Content-Type: multipart/mixed; boundary=b\n"), "Invitation: Sam and Kim", &body)
    };
    let pitch = invited("I blocked 20 minutes in your diary to show you how we get stores like yours more customers.");
    assert_eq!((pitch.label, pitch.author), (Label::Marketing, Author::Pitch));
    for note in ["", "I blocked 20 minutes in your diary to go through the drawings.", "As agreed, here is our demo."] {
        assert_eq!(invited(note).label, Label::Meeting, "{note}");
    }
}
