//! Who wrote a message, and what follows from that.

use super::*;
use crate::domain::rule::SenderHistory;
use crate::domain::verdict::Author;

const MARKET: &str = "From: Bazaar <no-reply@bazaar.example>\nList-Unsubscribe: <https://bazaar.example/u>\n";
const TICKETS: &str = "From: buying@example.org\nAuto-Submitted: auto-generated\nPrecedence: bulk\n";
const PITCH: &str = "Hi Sam, I came across your website. We help shops like yours double their sales with paid search. \
                     Would you be open to a 15 minute call on Thursday at 10?";

#[test]
fn a_persons_words_are_a_complaint_whoever_relays_them() {
    let words = "The stool from order 66120 wobbles and one leg is cracked. Very disappointed, I want my money back.";
    for (headers, subject, body) in [
        (MARKET, "Uma sent you a message", format!("\"{words}\"\n\nAnswer in your seller account.")),
        (TICKETS, "INC20931 updated", format!("Note from Uma Reddy:\n{words}")),
        (
            "From: lee@example.com\n",
            "Fwd: Stool",
            format!("Yours?\n\n--- Forwarded message ---\nFrom: uma@example.net\n\n{words}"),
        ),
    ] {
        let verdict = judge(headers, subject, &body);
        assert!(verdict.escalate && verdict.order_ids == ["66120"], "{subject}: {verdict:?}");
    }
}

#[test]
fn a_payment_dispute_is_escalated_and_small_print_about_faulty_goods_is_not() {
    let dispute =
        "A cardholder has opened a dispute over 72.00, saying that the goods never came. Submit evidence by 9 May.";
    assert!(judge(MARKET, "Chargeback on order 66120", dispute).escalate);
    let receipt =
        "Thank you for your order. If your goods are damaged or faulty, you can ask for a refund within 30 days.";
    assert_left_alone(&judge(MARKET, "Order confirmation", receipt));
    let acknowledgement =
        "We have received your request and opened a ticket. We are sorry for the trouble, and will reply soon.";
    assert_left_alone(&judge(TICKETS, "Ticket 5512 opened", acknowledgement));
}

#[test]
fn an_absence_reply_is_known_without_its_headers() {
    for (subject, body) in [
        ("Risposta automatica: Reclamo", GRIEVANCE),
        (
            "Re: Stool",
            "I am out of the office until Tuesday at 9, with no access to email. For urgent complaints call Lee.",
        ),
        ("AW: Hocker", "Ich bin bis 4. Mai nicht im Büro. In dringenden Fällen wenden Sie sich bitte an Frau Kern."),
    ] {
        let verdict = judge(PERSON, subject, body);
        assert_left_alone(&verdict);
        assert!(verdict.author == Author::Automatic && verdict.has(Signal::AutomaticReply), "{verdict:?}");
    }
}

#[test]
fn a_cold_pitch_gets_no_draft_even_with_an_invitation() {
    let invitation = format!(
        "--b\n\n{PITCH}\n--b\nContent-Type: text/calendar\n\nBEGIN:VCALENDAR\nMETHOD:REQUEST\nBEGIN:VEVENT\nUID:1\n\
         DTSTART:20270916T080000Z\nORGANIZER:mailto:kim@example.org\nEND:VEVENT\nEND:VCALENDAR\n--b--"
    );
    let multipart = format!("{PERSON}Content-Type: multipart/mixed; boundary=b\n");
    for verdict in [judge(PERSON, "More sales", PITCH), judge(&multipart, "More sales", &invitation)] {
        assert_eq!((verdict.label, verdict.author, verdict.meeting), (Label::Marketing, Author::Pitch, None));
        assert!(!verdict.archive && !verdict.escalate && !verdict.is_owed_an_answer());
    }
}

#[test]
fn somebody_whom_the_owner_has_written_to_makes_no_cold_pitch() {
    let (message, owner) = (mail::parse(format!("{PERSON}\n{PITCH}").as_bytes()).unwrap(), Person::sample());
    let sender_history = SenderHistory { written_to: true, ..SenderHistory::default() };
    assert!(classify(&message, &Context { sender_history, ..Context::plain(&owner) }).is_owed_an_answer());
}

#[test]
fn a_plain_confirmation_is_no_request() {
    for body in ["Wednesday at 2 works for me, see you then.", "Mittwoch um 14 Uhr passt mir gut. Bis dann!"] {
        assert_left_alone(&judge(PERSON, "Re: Plans", body));
    }
}

#[test]
fn an_answer_is_owed_to_people_outside_unless_they_only_say_thanks() {
    let question = "Could you tell me whether the stool comes in oak?";
    let form = "From: no-reply@example.com\nReply-To: uma@example.net\n";
    for (headers, subject, body, author) in [
        (PERSON, "Stool", question, Author::Person),
        (GROUP, "Stool", question, Author::Person),
        (form, "Contact form", question, Author::Person),
        (MARKET, "Uma sent you a message", question, Author::Person),
        (PERSON, "Re: Stool", "Thanks! And does it come in oak?", Author::Person),
        (PERSON, "Re: Stool", "Thanks a lot!", Author::Thanks),
        (PERSON, "Re: Stool", "Merci beaucoup, c'est parfait.", Author::Thanks),
        ("From: lee@example.com\n", "Stool", question, Author::Colleague),
        (SHOP, "Jackets", OFFER, Author::Bulk),
        ("From: no-reply@example.net\n", "Backup", "The backup has finished.", Author::Automatic),
    ] {
        let verdict = judge(headers, subject, body);
        assert_eq!(
            (verdict.author, verdict.is_owed_an_answer()),
            (author, author == Author::Person),
            "{headers}{body}"
        );
    }
}
