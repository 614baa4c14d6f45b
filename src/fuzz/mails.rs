//! Mail, the forms in which programs wrap it, and the files in which they save it.

use std::io::{Cursor, Read};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Target, bytes, handle, now};
use crate::domain::message::Message;
use crate::mail::{self, Heading, mbox, samples, saved};

const MAILS: [&str; 7] = [
    samples::COMPLAINT,
    samples::PROMOTION,
    samples::INVITATION_FREE,
    "From: =?utf-8?b?546L?= <wang@example.net>\r\nTo: a: sam@example.com, \"B, C\" <c@example.com>;\r\n\
    Subject: =?gb2312?q?=CD=B6=CB=DF?=\r\n now\r\nDate: Thu, 4 Mar 2027 09:00:00 +0800\r\n\
    Message-ID: <1@example.net>\r\nReferences: <0@example.net>\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n\
    --b\r\nContent-Type: text/html; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n\
    <style>p{}</style><p title=3D'>'>Order #48213 =E5=9D=8F &#x8336;&nbsp;<br>Can we meet on Friday at 3pm?</p>\r\n\
    --b\r\nContent-Type: text/plain\r\nContent-Transfer-Encoding: base64\r\n\r\n6K6i5Y2V5Y+377yaMjAyNjg4\r\n--b--\r\n",
    "Authentication-Results: mx.example.com (a (b) c); spf=pass; dmarc=fail (p=reject)\r\n\
    List-Id: News <news.example.net>\r\nFrom: sam@example.com\r\nTo: lee@example.org\r\nBcc: Kim@example.net\r\n\
    In-Reply-To: <1@example.org>\r\nSubject: Re: =?unicode-1-1-utf-7?Q?Gr+APwA3w-e?=\r\n\
    Content-Type: text/plain; format=flowed; delsp=yes\r\n\r\nOne \r\ntwo\r\n> three \r\n> four\r\n-- \r\nSam\r\n",
    "From: MAILER-DAEMON@example.net\nContent-Type: multipart/report; boundary=b\n\n--b\n\nUndeliverable\n\
    --b\nContent-Type: message/delivery-status\n\nAction: failed\nStatus: 5.1.1\n--b--\n",
    "From: lee@example.org\nSubject: Fwd: Kettle\nContent-Type: multipart/mixed; boundary=b\n\n\
    --b\nContent-Type: multipart/alternative; boundary=c\n\n\
    --c\nContent-Type: text/plain; charset=iso-2022-jp\n\n\x1b$B$3$s$K$A$O\x1b(B\n\
    --c\nContent-Type: text/html\n\n<p>For you.</p>\n--c--\n\
    --b\nContent-Type: application/pdf\nContent-Disposition: attachment; filename*=utf-8''R%C3%BCge.pdf\n\nx\n\
    --b\nContent-Type: message/rfc822\n\nFrom: Kim <kim@example.net>\nSubject: Kettle\n\nIt leaks.\n--b--\n",
];

pub const MIME: Target = Target {
    name: "mime",
    samples: || bytes(MAILS),
    words: "=?utf-8?q?|=?gb2312?b?|?=|=\r\n|=E8|=0D=0A|--b\r\n|--b--|boundary=|charset=|*0*=|utf-16|utf-7|iso-8859-1|\
        windows-1251|shift_jis|base64|quoted-printable|multipart/digest|message/rfc822|text/html|text/calendar|\
        \r\n> |\r\n-- \r\n|Reply-To: |Cc: |Auto-Submitted: |Precedence: |List-Post: |X-Spam-Status: |\
        X-Postroom-Action: ",
    check: mime,
};

fn mime(raw: &[u8]) -> bool {
    mail::fingerprint(raw);
    Heading::read(raw, raw.len() as u64);
    let recipients = mail::sent(raw, now()).map(|sent| sent.recipients);
    assert!(recipients.iter().flatten().all(|to| !to.contains(|c: char| c.is_ascii_uppercase())));
    let Ok(message) = mail::parse(raw) else { return false };
    handle(&message);
    true
}

/// A mail that consists of this part. The part is encoded only here, so that the fuzzer works on its own bytes.
fn with_part(media_type: &str, part: &[u8]) -> Option<Message> {
    let raw = format!(
        "From: lee@example.org\r\nTo: sam@example.com\r\nSubject: Kettle\r\nContent-Type: {media_type}\r\n\
        Content-Transfer-Encoding: base64\r\n\r\n{}",
        BASE64_STANDARD.encode(part)
    );
    let message = mail::parse(raw.as_bytes()).ok()?;
    assert!(!message.text.contains('\0'), "PostgreSQL could not store the text");
    Some(message)
}

fn has_text(media_type: &str, part: &[u8]) -> bool {
    with_part(media_type, part).is_some_and(|message| !message.text.is_empty())
}

pub const HTML: Target = Target {
    name: "html",
    samples: || {
        bytes([
            "<a title='a > b' href=https://example.net>Caf&eacute &#8364;5</a><img alt=New><script>x('<p>')</script>",
            "<head><title/><style>p{}</style></head><pre>a\nb</pre><blockquote>c<br><blockquote>d<table><tr><td>e",
            r#"<script type="application/ld+json">{"@type" : "ParcelDelivery", "partOfOrder": {"@type": "Order"}}
            </script><div itemscope itemtype="http://schema.org/Invoice">Sent</div>"#,
        ])
    },
    words: "<!--|-->|<![CDATA[|</|/>|<script>|<textarea>|<blockquote>|</blockquote>|</pre>|<li>|&#x|&#|&amp;|&nbsp;",
    check: |html| has_text("text/html", html),
};

const RICH_TEXT: &str = r"{\rtf1\ansi\ansicpg1252{\fonttbl{\f0 Arial;}}{\*\x y;}Der {\b Kessel} \uc1\u8211? \'e4\par}";
const RICH_BODY: u32 = 0x1009_0102;

fn counted(value: &[u8]) -> Vec<u8> {
    [&(value.len() as u32).to_le_bytes(), value].concat()
}

/// A MAPI property with one value of any length.
pub fn property(tag: u32, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&tag.to_le_bytes()[..], &[1, 0, 0, 0], &counted(value)].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// A `winmail.dat` with these properties and one attached file.
pub fn winmail(class: &str, properties: &[Vec<u8>]) -> Vec<u8> {
    let attribute = |id: u32, data: &[u8]| [&[1][..], &id.to_le_bytes(), &counted(data), &[0, 0]].concat();
    let list = [(properties.len() as u32).to_le_bytes().to_vec(), properties.concat()].concat();
    let attributes =
        [attribute(0x7_8008, class.as_bytes()), attribute(0x6_9003, &list), attribute(0x1_8010, b"photo.jpg\0")];
    [&[0x78, 0x9f, 0x3e, 0x22, 0, 0], &attributes.concat()[..]].concat()
}

pub const WINMAIL: Target = Target {
    name: "winmail",
    samples: winmails,
    words: "IPM.Microsoft Schedule.MtgCncl|IPM.Schedule.Meeting.Resp.Pos|LZFu|MELA|\x1f\0|\x02\x01|\x03\0|\x0b\0",
    check: |tnef| {
        with_part("application/ms-tnef", tnef).is_some_and(|message| {
            handle(&message);
            !message.text.is_empty() || message.mail.is_some_and(|mail| !mail.calendars.is_empty())
        })
    },
};

fn winmails() -> Vec<Vec<u8>> {
    let unicode: Vec<u8> = "Der Kessel – undicht\0".encode_utf16().flat_map(u16::to_le_bytes).collect();
    // A day from now, in tenths of a microsecond since 1601.
    let start = (now().timestamp() + 86_400 + 11_644_473_600) * 10_000_000;
    let time = |tag: u32, ticks: i64| [&tag.to_le_bytes()[..], &ticks.to_le_bytes()].concat();
    // A named property: its tag, the GUID of the appointment's set, the kind of name, the name and the value.
    let sequence = [0x8000_0003_u32, 0x0006_2002, 0, 0, 0, 0, 0x8201, 2].map(u32::to_le_bytes).concat();
    let meeting = [time(0x0060_0040, start), time(0x0061_0040, start + 18_000_000_000), sequence];
    vec![
        winmail("IPM.Note", &[property(0x1000_001f, &unicode)]),
        winmail("IPM.Note", &[property(0x1013_0102, b"<p>Der Kessel &ndash; undicht</p>")]),
        winmail("IPM.Note", &[property(RICH_BODY, &compressed_rtf::compress_rtf(RICH_TEXT).unwrap())]),
        winmail("IPM.Schedule.Meeting.Request", &meeting),
    ]
}

pub const RTF: Target = Target {
    name: "rtf",
    samples: || bytes([RICH_TEXT]),
    words: r"\u-|\uc|\'|\*|\~|\\|\{|\ansicpg932|\ansicpg65001|\ansicpg28591|\ansicpg50220|\pict|\line|\tab|\lquote",
    check: rtf,
};

/// It is stored without compression, since no mutation would get past the checksum of the compressed form.
fn rtf(text: &[u8]) -> bool {
    let size = text.len() as u32;
    let header = [(size + 12).to_le_bytes(), size.to_le_bytes(), *b"MELA", [0; 4]].concat();
    let body = property(RICH_BODY, &[header.as_slice(), text].concat());
    has_text("application/ms-tnef", &winmail("IPM.Note", &[body]))
}

pub const SMIME: Target = Target {
    name: "smime",
    samples: signed_mails,
    words: "application/pkcs7-mime|application/ms-tnef|message/rfc822|multipart/mixed; boundary=b|\r\n--b\r\n",
    check: |ber| has_text("application/pkcs7-mime", ber),
};

/// One with stated lengths, and one as a streaming mailer writes it.
fn signed_mails() -> Vec<Vec<u8>> {
    fn stated(tag: u8, value: &[u8]) -> Vec<u8> {
        [&[tag, 0x82, 0, value.len() as u8][..], value].concat()
    }
    fn streamed(tag: u8, value: &[u8]) -> Vec<u8> {
        [&[tag, 0x80][..], value, &[0, 0]].concat()
    }
    fn signed(wrap: fn(u8, &[u8]) -> Vec<u8>, octets: &[u8]) -> Vec<u8> {
        let id = |last: u8| stated(6, &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 7, last]);
        let content = wrap(0x30, &[id(1), wrap(0xa0, octets)].concat());
        let data = wrap(0x30, &[vec![2, 1, 1, 0x31, 0], content, vec![0x31, 0]].concat());
        wrap(0x30, &[id(2), wrap(0xa0, &data)].concat())
    }
    let entity = "Content-Type: text/plain\r\n\r\nThe kettle leaks.".as_bytes();
    let (first, second) = entity.split_at(30);
    let pieces = streamed(0x24, &[stated(4, first), stated(4, second)].concat());
    vec![signed(stated, &stated(4, entity)), signed(streamed, &pieces)]
}

pub const MAIL_FILES: Target = Target {
    name: "mail_files",
    samples: mail_files,
    words: "\nFrom |\n>>From |\n\n|\r\r|MAILER-DAEMON",
    check: mail_file,
};

fn mail_files() -> Vec<Vec<u8>> {
    let mbox = MAILS.map(|mail| format!("From lee Thu Mar  4 09:00:00 2027\n{mail}\n>From here\n\n")).concat();
    let file = "From: lee@example.org\r\nSubject: 茶\r\n\r\nHello\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    vec![mbox.into_bytes(), utf16, file.replace('\n', "").into_bytes(), format!("\n{file}").into_bytes()]
}

fn mail_file(raw: &[u8]) -> bool {
    const LIMIT: usize = 2000;
    let mut restored = Vec::new();
    let Ok(mut file) = saved::restore(Cursor::new(raw.to_vec())) else { return false };
    file.read_to_end(&mut restored).unwrap();
    // Only the start of a file decides how it is read.
    let start = &raw[..raw.len().min(LIMIT)];
    if encoding_rs::Encoding::for_bom(raw).is_none() && start.trim_ascii_start().contains(&b'\n') {
        assert_eq!(restored, raw.trim_ascii_start(), "an ordinary file has been changed");
    }
    let mails = mbox::messages(restored.as_slice(), LIMIT);
    let sizes: Vec<_> = mails.filter_map(|mail| Some(mail.unwrap().ok()?.len())).collect();
    assert!(sizes.iter().all(|size| *size <= LIMIT) && sizes.iter().sum::<usize>() <= restored.len());
    mbox::is_mbox(&restored) || restored.starts_with(b"From: lee")
}
