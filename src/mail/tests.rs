mod forms;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::GBK;

use super::content::MAX_TEXT_BYTES;
use super::parts::{MAX_DEPTH, MAX_PARTS};
use super::{fingerprint, mbox, parse};
use crate::domain::message::{Defect, Message};

const CHINESE: &str = "我的订单到现在还没有发货，请尽快处理，谢谢。";
const ACTION: &str = "act_0123456789abcdef01234567";

fn raw(headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [b"From: Kim <kim@example.org>\n", headers.as_bytes(), b"\n\n", body.as_ref()].concat()
}

fn read(headers: &str, body: impl AsRef<[u8]>) -> Message {
    parse(&raw(headers, body)).unwrap()
}

#[test]
fn headers_become_people_ids_and_a_date() {
    let message = read(
        "Reply-To: =?utf-8?q?Zo=C3=AB?= <zoe@example.org>\nTo: a@example.com,\n b@example.com\nCc: c@example.com\n\
         Date: Thu, 4 Mar 2027 09:00:00 +0800\nMessage-ID: <3@example.org>\nSubject: One\n two",
        "Hello",
    );
    assert_eq!(message.correspondent().unwrap().to_string(), "Zoë <zoe@example.org>");
    assert_eq!(message.date.unwrap().to_rfc3339(), "2027-03-04T09:00:00+08:00");
    assert_eq!((message.subject.as_str(), message.text.as_str()), ("One two", "Hello"));
    assert_eq!(message.mail.unwrap().recipients.len(), 3);
}

#[test]
fn the_thread_is_the_oldest_known_ancestor() {
    let thread = |headers| read(headers, "").thread.unwrap();
    assert_eq!(thread("Message-ID: <3@x>\nIn-Reply-To: <2@x>\nReferences: <1@x> <2@x>"), "1@x");
    assert_eq!(thread("Message-ID: <3@x>\nIn-Reply-To: <2@x>"), "2@x");
    assert_eq!(thread("Message-ID: <3@x>"), "3@x");
}

#[test]
fn an_action_is_claimed_by_header_or_by_message_id() {
    let claimed = |headers: String| read(&headers, "").mail.unwrap().claimed_action.map(|id| id.to_string());
    assert_eq!(claimed(format!("X-Postroom-Action: {ACTION}")).unwrap(), ACTION);
    assert_eq!(claimed(format!("Message-ID: <{ACTION}@postroom.invalid>")).unwrap(), ACTION);
    assert_eq!(claimed(format!("Message-ID: <{ACTION}@example.org>")), None);
}

#[test]
fn a_bom_an_mbox_line_and_missing_headers_are_tolerated() {
    let message = parse(b"\xef\xbb\xbfFrom kim@example.org Thu Mar  4 09:00:00 2027\nSubject: Hi\n\nText").unwrap();
    assert_eq!((message.subject.as_str(), message.text.as_str(), message.from), ("Hi", "Text", None));
    assert_eq!(parse(b"Subject: No body").unwrap().subject, "No body");
    assert_eq!(parse(b"Subject: Hi\nThe blank line is missing.").unwrap().text, "The blank line is missing.");
}

#[test]
fn bytes_that_are_no_mail_are_malformed() {
    for bytes in [&b""[..], b"\x89PNG\r\n\x1a\n\0\0", b"Just some words.\n", b"key: value\n"] {
        assert_eq!(parse(bytes).unwrap_err().defect, Defect::Malformed);
    }
}

#[test]
fn mislabelled_charsets_are_read() {
    let gbk = GBK.encode(CHINESE).0;
    for label in ["; charset=gb2312", "; charset=us-ascii", "; charset=iso-8859-1", "; charset=utf-8", ""] {
        assert_eq!(read(&format!("Content-Type: text/plain{label}"), &gbk).text, CHINESE, "{label}");
    }
    assert_eq!(read("Content-Type: text/plain; charset=iso-8859-1", "Grüße").text, "Grüße");
    assert_eq!(read("Content-Type: text/plain; charset=iso-8859-1", b"Gr\xfc\xdfe").text, "Grüße");
}

#[test]
fn raw_and_split_subjects_are_read() {
    let bytes = [b"Subject: ", &*GBK.encode("订单").0, b"\nContent-Type: text/plain; charset=gbk\n\n"].concat();
    assert_eq!(parse(&bytes).unwrap().subject, "订单");
    let (a, b) = "订单".as_bytes().split_at(4);
    let header = format!("Subject: Re: =?utf-8?B?{}?=\n =?utf-8?B?{}?= =? x", STANDARD.encode(a), STANDARD.encode(b));
    assert_eq!(read(&header, "").subject, "Re: 订单 =? x");
}

#[test]
fn damaged_transfer_encodings_are_read_as_far_as_they_go() {
    assert_eq!(read("Content-Transfer-Encoding: quoted-printable", "a == b=\nc=21 =zz").text, "a == bc! =zz");
    assert_eq!(read("Content-Transfer-Encoding: base64", "SGVsbG8h\n____\nA list's footer.").text, "Hello!");
}

#[test]
fn html_becomes_text() {
    let html = "<style media=x>p{}</style><p>Fish &amp; <b>chips</b></p><!-- x --><td>1 < 2</td><img alt=\"Sale\">";
    assert_eq!(read("Content-Type: text/html", html).text, "Fish & chips\n1 < 2 Sale");
}

#[test]
fn nested_parts_give_their_text_and_only_the_mails_own_calendars() {
    let body = "--a\nContent-Type: multipart/alternative; boundary=ab\n\n--ab\n\nPlain\n\
        --ab\nContent-Type: text/html\n\n<p>Rich</p>\n--ab\nContent-Type: text/calendar\n\nOURS\n--ab--\n\
        --a\nContent-Type: application/ics\n\nOURS\n\
        --a\nContent-Type: message/rfc822\n\nContent-Type: text/calendar\n\nTHEIRS\n--a--\n";
    let message = read("Content-Type: multipart/mixed; boundary=a", body);
    assert_eq!(message.text, "Plain");
    assert_eq!(message.mail.unwrap().calendars, ["OURS"]);
}

#[test]
fn absurd_nesting_is_refused_or_read_on_a_small_stack() {
    let nested = |depth| {
        let levels = (0..depth).map(|n| format!("Content-Type: multipart/mixed; boundary=b{n}\n\n--b{n}\n"));
        levels.collect::<Vec<_>>().concat() + "\nText"
    };
    let check = move || {
        assert_eq!(parse(nested(MAX_DEPTH).as_bytes()).unwrap().text, "Text");
        assert_eq!(parse(nested(20_000).as_bytes()).unwrap_err().defect, Defect::TooDeep);
        let wide = raw("Content-Type: multipart/mixed; boundary=a", "--a\n\nx\n".repeat(MAX_PARTS + 1));
        assert_eq!(parse(&wide).unwrap_err().defect, Defect::TooDeep);
        assert_eq!(parse("Content-Type: message/rfc822\n\n".repeat(100_000).as_bytes()).unwrap().text, "");
        assert_eq!(read("Content-Type: text/html", "<div>".repeat(50_000) + "Text").text, "Text");
    };
    std::thread::Builder::new().stack_size(256 * 1024).spawn(check).unwrap().join().unwrap();
}

#[test]
fn long_text_is_cut_on_a_character_boundary() {
    for (content_type, pad) in [("plain", ""), ("plain", "a"), ("html", "ab")] {
        let text = read(&format!("Content-Type: text/{content_type}"), pad.to_owned() + &"订".repeat(300_000)).text;
        assert!((MAX_TEXT_BYTES - 2..=MAX_TEXT_BYTES).contains(&text.len()) && text.ends_with('订'));
    }
}

#[test]
fn content_survives_transport_and_delivery_does_not() {
    let mail = format!("Message-ID: <1@example.org>\nSubject: Hi\n\n{CHINESE}\nBye\n");
    let original = fingerprint(mail.as_bytes());
    assert_eq!(original.message_id.as_deref(), Some("1@example.org"));
    assert_eq!(fingerprint(mail.replace('\n', "\r\n").as_bytes()), original);

    let recoded = format!(
        "Received: by example.com\nX-Spam: no\nMessage-ID: <1@example.org>\nSubject: =?utf-8?q?Hi?=\n\
         Content-Type: text/plain; charset=gbk\nContent-Transfer-Encoding: base64\n\n{}\n",
        STANDARD.encode(GBK.encode(&format!("{CHINESE}\r\nBye\r\n")).0)
    );
    assert_eq!(fingerprint(recoded.as_bytes()).content, original.content);
    assert_ne!(fingerprint(recoded.as_bytes()).delivery, original.delivery);
    for (old, new) in [("Bye", "Bye!"), ("Hi", "Ho"), ("<1@", "<2@")] {
        assert_ne!(fingerprint(mail.replace(old, new).as_bytes()).content, original.content);
    }
    assert_ne!(fingerprint(b"\0\x01").content, fingerprint(b"\0\x02").content);
}

#[test]
fn an_mbox_is_split_unescaped_and_read_past_an_oversized_message() {
    let from = "From kim@example.org Thu Mar  4 09:00:00 2027\n";
    let file = format!(
        "{from}Subject: 1\n\n>From a\n>>From b\n\nFrom here on\n\n{from}Subject: 2\n\n{}\n\n{from}Subject: 3\n",
        "x".repeat(200_000)
    );
    assert!(mbox::is_mbox(file.as_bytes()) && !mbox::is_mbox(b"From: kim@example.org"));
    let messages: Vec<_> = mbox::messages(file.as_bytes(), 100).map(Result::unwrap).collect();
    assert_eq!(messages.len(), 3);
    assert_eq!(messages[0].as_deref().unwrap(), b"Subject: 1\n\nFrom a\n>From b\n\nFrom here on\n");
    assert_eq!(messages[1].as_ref().unwrap_err().defect, Defect::TooLarge);
    assert_eq!(messages[2].as_deref().unwrap(), b"Subject: 3\n");
    assert_eq!(mbox::messages(&b""[..], 100).count(), 0);
}

proptest::proptest! {
    #[test]
    fn any_mix_of_mime_fragments_gives_a_one_line_subject_or_a_defect(
        fields in "((Subject|From|To|Date|References|Content-Type): ([ -~订]|=\\?utf-8\\?[qb]\\?|\\?=|\n ){0,30}\n){1,6}",
        body in "(--a\n|--a--|\n|Content-Type: text/html\n|Content-Transfer-Encoding: (base64|quoted-printable)\n|[<>&#;=订a-c/]){0,60}",
    ) {
        let mail = format!("{fields}Content-Type: multipart/mixed; boundary=a\n\n{body}");
        if let Ok(message) = parse(mail.as_bytes()) {
            assert!(!message.subject.contains(['\r', '\n']));
            assert_eq!(fingerprint(mail.as_bytes()).message_id, message.mail.unwrap().message_id);
        }
    }
}
