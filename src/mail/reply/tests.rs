use mail_parser::{MessageParser, MimeHeaders};

use super::*;
use crate::domain::message::EventType;
use crate::domain::verdict::Answer;
use crate::meeting::calendar::{self, Span};

const PEOPLE: &str = "ORGANIZER;CN=\"Doe, Kim\":mailto:kim@example.org\nATTENDEE:mailto:Sam@example.com\n";

fn at(time: &str) -> DateTime<Utc> {
    format!("2027-09-{time}:00Z").parse().unwrap()
}

fn person(address: &str) -> Contact {
    Contact { name: None, address: address.into() }
}

fn message(subject: &str) -> Message {
    let mail = Mail {
        message_id: Some("ask@example.org".into()),
        in_reply_to: vec!["earlier@example.org".into()],
        recipients: vec![person("team@example.com")],
        ..Mail::default()
    };
    Message {
        from: Some(person("calendar@example.net")),
        subject: subject.into(),
        mail: Some(mail),
        ..Message::new(EventType::EmailReply, "")
    }
}

fn reply_as(owner: &Person, message: &Message, people: &str, answer: Answer) -> Option<MailReply> {
    let request = format!(
        "BEGIN:VCALENDAR\nMETHOD:REQUEST\nBEGIN:VEVENT\nUID:a\nDTSTART:20270916T110000Z\nDURATION:PT1H\n\
         SUMMARY:Planung für Q4\n{people}END:VEVENT\nEND:VCALENDAR\n"
    );
    let invitation = calendar::invitation(&[request], owner.timezone).unwrap();
    let decision = Decision { answer, free: vec![Span { start: at("17T11:00"), end: at("17T12:00") }] };
    let request = Request::Invitation(invitation.into());
    to_request(message, &request, &decision, &Writer::new(message, "", &request, owner), owner, at("01T08:00"))
}

fn reply(subject: &str, people: &str, answer: Answer) -> MailReply {
    reply_as(&Person::sample(), &message(subject), people, answer).unwrap()
}

fn mime(reply: &MailReply) -> String {
    String::from_utf8(to_mime(reply, &ActionId::derive(&["draft"]), at("01T08:00")).unwrap()).unwrap()
}

#[test]
fn a_decline_goes_to_the_organizer_in_the_thread_and_offers_times() {
    let reply = reply("RE: re: Planning", PEOPLE, Answer::Decline);
    assert_eq!((reply.from.address.as_str(), reply.to.address.as_str()), ("Sam@example.com", "kim@example.org"));
    assert_eq!((reply.subject.as_str(), reply.expires), ("Re: Planning", Some(at("16T12:00"))));
    assert_eq!(reply.references, ["earlier@example.org", "ask@example.org"]);
    assert_eq!(
        reply.text,
        "Hello,\n\nThank you for the invitation. \
         Unfortunately I cannot make it on Thursday 16 September 2027, 13:00-14:00 (Europe/Berlin).\n\n\
         I am free at these times instead:\n- Friday 17 September 2027, 13:00-14:00 (Europe/Berlin)\n\n\
         Best regards,\nSam Example\n"
    );
}

#[test]
fn an_unknown_answer_promises_nothing() {
    let reply = reply("Planning", PEOPLE, Answer::Unknown);
    assert!(reply.text.contains("cannot confirm yet") && reply.calendar.is_none());
    assert!(!mime(&reply).contains("multipart"));
}

#[test]
fn an_invitation_through_a_list_or_without_an_organizer_gets_only_text() {
    let listed = reply("Planning", &PEOPLE.replace("Sam@", "team@"), Answer::Accept);
    assert_eq!((listed.from.address.as_str(), listed.calendar), ("sam@example.com", None));
    let unorganised = reply("Planning", "ATTENDEE:mailto:sam@example.com\n", Answer::Accept);
    assert_eq!((unorganised.to.address.as_str(), unorganised.calendar), ("calendar@example.net", None));
}

#[test]
fn an_owner_without_addresses_is_the_sole_attendee_or_recipient() {
    let owner = Person { addresses: vec![], ..Person::sample() };
    let from = |message, people| reply_as(&owner, &message, people, Answer::Accept).map(|reply| reply.from.address);
    assert_eq!(from(message("x"), PEOPLE).unwrap(), "Sam@example.com");
    assert_eq!(from(message("x"), "").unwrap(), "team@example.com");
    assert_eq!(from(Message { mail: None, ..message("x") }, ""), None);
}

#[test]
fn an_invitation_is_answered_in_its_own_language() {
    let chinese = reply("回复：邀请：季度计划", PEOPLE, Answer::Accept);
    assert_eq!(chinese.subject, "Re: 邀请：季度计划");
    assert!(chinese.text.contains("我会参加2027年9月16日星期四 13:00-14:00（Europe/Berlin）的会议"));
    for (subject, words) in [
        ("Planning with 王伟", "Hello"),
        ("会議のご案内", "2027年9月16日（木） 13:00-14:00（Europe/Berlin）に出席いたします。"),
        ("Invito: riunione", "Parteciperò giovedì 16 settembre 2027, ore 13:00-14:00"),
        ("Convite: reunião", "quinta-feira, 16 de setembro de 2027, 13:00-14:00"),
        ("Uitnodiging: overleg", "Ik ben erbij op donderdag 16 september 2027, 13:00-14:00"),
    ] {
        assert!(reply(subject, PEOPLE, Answer::Accept).text.contains(words), "{subject}");
    }
}

#[test]
fn no_reply_prefix_is_repeated() {
    for prefix in REPLY_PREFIXES {
        assert_eq!(subject(&message(&format!("{prefix}: Planning")), "Meeting"), "Re: Planning");
    }
}

#[test]
fn a_long_thread_keeps_its_root_and_its_latest_ids() {
    let mail = Mail { references: (0..500).map(|n| format!("{n}@example.org")).collect(), ..Mail::default() };
    let ids = references(&mail);
    assert_eq!((ids.len(), ids[0].as_str(), ids[19].as_str()), (20, "0@example.org", "499@example.org"));
}

#[test]
fn the_mime_form_is_repeatable_seven_bit_and_reads_back() {
    let reply = reply("邀请：季度计划", PEOPLE, Answer::Accept);
    let (raw, action) = (mime(&reply), ActionId::derive(&["draft"]));
    assert_eq!(raw, mime(&reply));
    assert!(raw.is_ascii() && !raw.replace("\r\n", "").contains(['\r', '\n']));
    assert!(raw.contains("Content-Type: text/calendar; method=REPLY; charset=UTF-8\r\n"));

    let parsed = MessageParser::default().parse(&raw).unwrap();
    assert_eq!(parsed.content_type().unwrap().subtype(), Some("alternative"));
    assert_eq!(parsed.message_id().unwrap(), format!("{action}.postroom@example.com"));
    assert_eq!(parsed.header_raw("X-Postroom-Action").unwrap().trim(), action.as_str());
    assert_eq!(parsed.in_reply_to().as_text(), Some("ask@example.org"));
    assert_eq!(parsed.subject(), Some(reply.subject.as_str()));
    assert_eq!(parsed.to().unwrap().first().unwrap().name(), Some("Doe, Kim"));
    assert_eq!(parsed.body_text(0).unwrap().replace("\r\n", "\n"), reply.text);
    assert_eq!(parsed.parts[2].text_contents(), reply.calendar.as_deref());
    assert!(reply.calendar.unwrap().contains("ATTENDEE;PARTSTAT=ACCEPTED:mailto:Sam@example.com\r\n"));
}

#[test]
fn copied_values_cannot_add_a_header() {
    let forged = "x \"<\\é\r\nBcc: eve@example.net";
    let mut reply = reply("Planning", PEOPLE, Answer::Accept);
    reply.subject = forged.into();
    reply.to = Contact { name: Some(forged.into()), address: "kim@bücher.example".into() };
    reply.from.name = Some(forged.into());
    reply.in_reply_to = Some(forged.into());
    reply.references.push(forged.into());
    let raw = mime(&reply);
    let parsed = MessageParser::default().parse(&raw).unwrap();
    assert!(raw.is_ascii() && parsed.bcc().is_none());
    let to: Vec<_> = parsed.to().unwrap().iter().filter_map(|to| to.address()).collect();
    assert_eq!(to, ["kim@xn--bcher-kva.example"]);

    reply.to.address = forged.into();
    assert!(to_mime(&reply, &ActionId::derive(&["draft"]), at("01T08:00")).is_err());
}
