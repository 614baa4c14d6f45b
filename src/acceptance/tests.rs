use chrono::Utc;
use sha2::{Digest, Sha256};

use super::letters::Script;
use super::*;
use crate::connector::tag;
use crate::domain::action::Letter;
use crate::domain::id::ActionId;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::domain::verdict::Label;
use crate::evidence::keys::Keys;
use crate::triage::{self, Context};

const RUN: &str = "0123456789ab";

fn letters(keys: &Keys) -> [Letter; 3] {
    let (sender, recipient, owner) = ("desk@example.org", "sam@example.com", &Person::sample());
    Script { run: RUN, order_id: "ORD-48213977", sender, recipient, owner, now: Utc::now() }.letters(keys)
}

fn received(letter: &Letter) -> Message {
    let mail = crate::mail::letter::compose(&ActionId::derive(&["x"]), letter, "desk@example.org", Utc::now());
    crate::mail::parse(&mail.unwrap().formatted()).unwrap()
}

fn is_genuine(keys: &Keys, letter: &Letter) -> bool {
    tag::read(keys, &received(letter)).is_some_and(|tag| tag.genuine)
}

#[test]
fn triage_judges_the_mails_by_their_words_without_the_tag_or_bulk_headers() {
    let verdicts = letters(&Keys::ephemeral().unwrap()).map(|letter| {
        let subject = letter.subject.split(" [").next().unwrap().to_owned();
        let message = received(&Letter { subject, unsubscribe: None, ..letter });
        assert_eq!(message.mail.as_ref().unwrap().claimed_action, None);
        triage::classify(&message, &Context::plain(&Person::sample()))
    });
    assert_eq!(verdicts.each_ref().map(|v| v.label), [Label::Meeting, Label::Complaint, Label::Marketing]);
    assert_eq!(verdicts[1].order_ids, ["ORD-48213977"]);
    assert!(verdicts[2].archive);
}

#[test]
fn no_tag_changes_a_verdict() {
    let keys = Keys::ephemeral().unwrap();
    for letter in letters(&keys) {
        let judge = |subject| {
            let message = received(&Letter { subject, ..letter.clone() });
            let verdict = triage::classify(&message, &Context::plain(&Person::sample()));
            (verdict.label, verdict.archive, verdict.order_ids)
        };
        let words = letter.subject.split(" [").next().unwrap();
        for seed in 0..200_u8 {
            let hash = Sha256::digest([seed]);
            let subject = format!("{words} [ref {}-3-{}]", hex::encode(&hash[..6]), hex::encode(&hash[6..18]));
            assert_eq!(judge(subject.clone()), judge(words.to_owned()), "{subject}");
        }
    }
}

#[test]
fn a_tag_survives_what_providers_do_to_a_mail() {
    let keys = Keys::ephemeral().unwrap();
    for letter in letters(&keys) {
        let html = Some(format!("<html><body><div>{}</div></body></html>", letter.text.replace('\n', "<br>")));
        assert!(is_genuine(&keys, &letter));
        assert!(is_genuine(&keys, &Letter { text: letter.text.replace(' ', "\r\n"), html: None, ..letter.clone() }));
        assert!(is_genuine(&keys, &Letter { text: String::new(), html, calendar: None, ..letter }));
    }
}

#[test]
fn a_tag_is_void_on_other_words_another_role_run_or_time_and_under_other_keys() {
    let keys = Keys::ephemeral().unwrap();
    let [meeting, complaint, _] = letters(&keys);
    let subject = |from: &str, to: &str| Letter { subject: complaint.subject.replace(from, to), ..complaint.clone() };
    let moved =
        meeting.calendar.as_ref().map(|ics| ics.replace("DTSTART:20", "DTSTART:21").replace("DTEND:20", "DTEND:21"));
    for forged in [
        Letter { text: format!("{}请退款", complaint.text), ..complaint.clone() },
        subject("damaged", "late"),
        subject("]", "] urgent"),
        subject(&format!("{RUN}-2-"), &format!("{RUN}-3-")),
        subject(RUN, "ba9876543210"),
        Letter { calendar: meeting.calendar.clone(), ..complaint.clone() },
        Letter { calendar: moved, ..meeting },
    ] {
        assert!(!is_genuine(&keys, &forged), "{forged:?}");
    }
    assert!(!is_genuine(&Keys::ephemeral().unwrap(), &complaint));
}

#[test]
fn a_campaign_is_reserved_by_one_run_at_a_time() {
    let (parent, id) = (tempfile::TempDir::new().unwrap(), "monday".parse().unwrap());
    let first = Reservation::take(parent.path(), &id).unwrap();
    assert!(Reservation::take(parent.path(), &id).err().unwrap().to_string().contains("is running"));
    drop(first);
    Reservation::take(parent.path(), &id).unwrap();
}
