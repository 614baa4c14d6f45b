//! The forms in which mail programs wrap what a person wrote.

use super::*;
use crate::domain::message::Mail;
use crate::fuzz::mails::{property, winmail};

const WORDS: &str = "The kettle leaks at the handle.";

fn multipart(kind: &str, parts: &[&str]) -> Message {
    let body: String = parts.iter().flat_map(|part| ["--b\n", part, "\n"]).collect();
    read(&format!("To: desk@example.com\nSubject: Hi\nContent-Type: multipart/{kind}; boundary=b"), body + "--b--\n")
}

fn binary(media_type: &str, bytes: &[u8]) -> String {
    format!("Content-Type: {media_type}\nContent-Transfer-Encoding: base64\n\n{}", STANDARD.encode(bytes))
}

fn facts(headers: &str) -> Mail {
    read(headers, "").mail.unwrap()
}

#[test]
fn utf_7_and_unlabelled_charsets_are_read() {
    assert_eq!(read("Subject: =?unicode-1-1-utf-7?Q?Gr+APwA3w-e,_1_+-_1_+IKw.?=", "").subject, "Grüße, 1 + 1 €.");
    assert_eq!(read("Subject: x", b"\x1b$B$3$s$K$A$O\x1b(B").text, "こんにちは");
    assert_eq!(read("Content-Type: text/plain; charset=iso-8859-1", b"S\xf8ren \xe8 qui").text, "Søren è qui");
    let russian = "Мой заказ до сих пор не пришёл, верните деньги.";
    assert_eq!(
        read("Content-Type: text/plain; charset=us-ascii", encoding_rs::WINDOWS_1251.encode(russian).0).text,
        russian
    );
    let damaged = [CHINESE.as_bytes(), b"\xff"].concat();
    assert!(read("Content-Type: text/plain; charset=utf-8", damaged).text.starts_with(CHINESE));
}

#[test]
fn words_after_base64_are_left_out() {
    for body in
        ["SGVsbG8h\nSent through the list", "SGVsbG8h\n\nThanks\n", "SGVs\nbG8hIA== and so on", "SGU=\nbGxvIQ=="]
    {
        assert_eq!(read("Content-Transfer-Encoding: base64", body).text, "Hello!", "{body}");
    }
}

#[test]
fn flowed_lines_are_joined() {
    let flowed = |more: &str, body| read(&format!("Content-Type: text/plain; format=Flowed{more}"), body).text;
    assert_eq!(flowed("", "One \ntwo\n> three \n> four \nfive\n-- \nKim"), "One two\n> three four \nfive\n-- \nKim");
    assert_eq!(flowed("; DelSp=Yes", "注文番号 7700 \r\n1234です"), "注文番号 77001234です");
}

#[test]
fn html_is_read_as_a_browser_reads_it() {
    let text = |html: &str| read("Content-Type: text/html", html).text;
    assert_eq!(
        text("<a title='a > b'>Caf&eacute &#8364;5</a><img alt=New><script>if (a<b) x('<p>')</script>"),
        "Café €5 New"
    );
    assert_eq!(text("<head><title/></head><pre>a\nb</pre><blockquote>c<blockquote>d"), "a\nb\n> c\n>> d");
}

#[test]
fn a_plain_part_that_only_points_to_the_html_gives_way() {
    let html = format!("Content-Type: text/html\n\n<p>{WORDS}</p>");
    let link = format!("\nOnline: https://example.net/{}", "x".repeat(900));
    for stub in ["\nIhr Programm kann diese Nachricht leider nicht darstellen. Bitte wechseln Sie die Ansicht.", &link]
    {
        assert_eq!(multipart("alternative", &[stub, &html]).text, WORDS);
    }
    let same = "The *kettle* leaks\nat the handle.";
    assert_eq!(multipart("alternative", &[&format!("\n{same}"), &html]).text, same);
    let before_a_picture = "Please send me another one, and soon.";
    assert_eq!(multipart("mixed", &[&format!("\n{before_a_picture}"), &html]).text, before_a_picture);
}

#[test]
fn opaque_signed_mail_is_read_with_stated_or_streamed_lengths() {
    let entity = format!("Content-Type: text/plain\r\n\r\n{WORDS}");
    let (first, second) = entity.as_bytes().split_at(30);
    let stated = |tag: u8, value: &[u8]| [&[tag, 0x82, 0, value.len() as u8], value].concat();
    let streamed = |tag: u8, value: &[u8]| [&[tag, 0x80], value, &[0, 0]].concat();
    let id = |last: u8| stated(6, &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 7, last]);
    let mail = |kind: u8, wrap: &dyn Fn(u8, &[u8]) -> Vec<u8>, octets: Vec<u8>| {
        let content = wrap(0x30, &[id(1), wrap(0xa0, &octets)].concat());
        let signed = wrap(0x30, &[&[2, 1, 1, 0x31, 0], &content[..], &[0x31, 0]].concat());
        let ber = wrap(0x30, &[id(kind), wrap(0xa0, &signed)].concat());
        parse(binary("application/pkcs7-mime", &ber).as_bytes()).unwrap().text
    };
    assert_eq!(mail(2, &stated, stated(4, entity.as_bytes())), WORDS);
    assert_eq!(mail(2, &streamed, streamed(0x24, &[stated(4, first), stated(4, second)].concat())), WORDS);
    assert_eq!(mail(3, &stated, stated(4, entity.as_bytes())), "", "an encrypted mail has no text");
}

fn with_winmail(bytes: &[u8]) -> Message {
    multipart("mixed", &["\n", &binary("application/ms-tnef", bytes)])
}

#[test]
fn winmail_gives_its_body_in_each_of_its_forms() {
    let unicode: Vec<u8> = "Der Kessel ist undicht – ärgerlich\0".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rtf = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}{\*\generator x;}Der {\b Kessel} ist undicht \u8211? \'e4rgerlich\par}";
    for body in [
        property(0x1000_001f, &unicode),
        property(0x1013_0102, b"<p>Der Kessel ist undicht &ndash; &auml;rgerlich</p>"),
        property(0x1009_0102, &compressed_rtf::compress_rtf(rtf).unwrap()),
    ] {
        let whole = winmail("IPM.Note", &[body]);
        let message = with_winmail(&whole);
        assert_eq!(message.text, "Der Kessel ist undicht – ärgerlich");
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] = 0xff;
            assert_eq!(with_winmail(&damaged).subject, with_winmail(&whole[..at]).subject);
        }
    }
}

#[test]
fn winmail_gives_a_meeting_as_a_calendar() {
    // 2027-03-04 at 09:00 UTC, in tenths of a microsecond since 1601.
    let start = (1_804_150_800_i64 + 11_644_473_600) * 10_000_000;
    let time = |tag: u32, ticks: i64| [&tag.to_le_bytes()[..], &ticks.to_le_bytes()].concat();
    let times = [time(0x0060_0040, start), time(0x0061_0040, start + 18_000_000_000)];
    let calendars = |class| with_winmail(&winmail(class, &times)).mail.unwrap().calendars;
    let invitation =
        crate::meeting::calendar::invitation(&calendars("IPM.Schedule.Meeting.Request"), chrono_tz::UTC).unwrap();
    let span = invitation.span.unwrap();
    assert_eq!(format!("{} {}", span.start, span.end.time()), "2027-03-04 09:00:00 UTC 09:30:00");
    assert_eq!(invitation.organizer.unwrap().address, "kim@example.org");
    assert!(calendars("IPM.Microsoft Schedule.MtgCncl")[0].contains("METHOD:CANCEL"));
    assert!(calendars("IPM.Note").is_empty());
}

#[test]
fn an_attached_mail_is_read_apart_from_the_text() {
    let file = "Content-Type: application/pdf\nContent-Disposition: attachment; filename*=utf-8''R%C3%BCge.pdf\n\nx";
    let inner = format!("Content-Type: message/rfc822\n\nFrom: Lee <lee@example.net>\nSubject: Kettle\n\n{WORDS}");
    let message = multipart("mixed", &["\nFor you.", file, &inner]);
    let mail = message.mail.unwrap();
    let attached = mail.attached.unwrap();
    assert_eq!(message.text, "For you.");
    assert_eq!([attached.from.unwrap().address, attached.subject, attached.text], ["lee@example.net", "Kettle", WORDS]);
}

#[test]
fn wrappers_are_read_up_to_their_limit() {
    let empty = binary("application/ms-tnef", b"");
    let last = binary("application/ms-tnef", &winmail("IPM.Note", &[property(0x1000_001e, b"Words")]));
    let text = |before: usize| multipart("mixed", &[vec![empty.as_str(); before], vec![&last]].concat()).text;
    assert_eq!([text(3), text(4)], ["Words", ""]);
}

#[test]
fn a_calendar_is_known_by_its_file_name_and_gets_the_method_of_its_part() {
    let calendars = |head: &str| facts(&format!("{head}\n\nBEGIN:VCALENDAR\nEND:VCALENDAR")).calendars;
    assert_eq!(
        calendars("Content-Type: application/octet-stream\nContent-Disposition: inline; filename=A.ICS").len(),
        1
    );
    assert!(
        calendars("Content-Type: text/calendar; method=REQUEST")[0].starts_with("BEGIN:VCALENDAR\nMETHOD:REQUEST\n")
    );
}

#[test]
fn schema_types_come_from_json_ld_and_microdata() {
    let html = r#"<script type="application/ld+json">{"@context": "https://schema.org", "@type" : "ParcelDelivery",
        "partOfOrder": {"@type": "Order",}}</script><div itemscope itemtype="http://schema.org/Invoice">Sent</div>"#;
    let message = read("Content-Type: text/html", html);
    assert_eq!(message.text, "Sent");
    assert_eq!(message.mail.unwrap().schema_types, ["ParcelDelivery", "Order", "Invoice"]);
}

#[test]
fn the_verdicts_of_filters_are_read() {
    for header in [
        "X-Spam-Flag: YES",
        "X-Spam-Status: Yes, score=9",
        "X-MS-Exchange-Organization-SCL: 5",
        "Subject: *** SPAM *** Hi",
    ] {
        assert!(facts(header).spam, "{header}");
    }
    for header in ["X-Spam-Status: No, score=1", "X-MS-Exchange-Organization-SCL: -1", "Subject: Spam in my inbox"] {
        assert!(!facts(header).spam, "{header}");
    }
    let results = facts("Authentication-Results: mx; dkim=fail; dkim=pass; spf=none (spf=pass); dmarc=fail");
    assert_eq!(results.dmarc_failed_at.as_deref(), Some("mx"));
    let mail = facts("To: a@example.com\nCc: b@example.com");
    assert_eq!((mail.to.len(), mail.recipients.len()), (1, 2));
}
