//! The identities that release 0.1.0 gave these mails. Never change a value: make the code give it again.

use super::fingerprint;

const START: &[u8] = b"From: Kim <kim@example.org>\r\nTo: desk@example.com\r\nMessage-ID: <1@example.org>\r\n";

/// The rest of each mail after `START`. They take each path through the decoders, and the paths that decode badly.
const MAILS: &[(&str, &[u8])] = &[
    ("plain", b"Subject: Hello\r\nDate: Thu, 4 Mar 2027 09:00:00 +0100\r\n\r\nOne  \r\nTwo\r\n\r\n"),
    ("encoded words", b"Subject: =?utf-8?q?Gr=C3=BC?=\r\n =?iso-8859-1?b?32U=?= \"x\"\r\nCc: =?gbk?b?tqm1pQ==?= <a@b.example>\r\n\r\nx"),
    ("raw bytes in a header", b"Subject: Gr\xfc\xdfe \xb6\xa9\xb5\xa5\r\n\r\nx"),
    ("utf-7 subject", b"Subject: =?utf-7?q?Gr+APwA3w-e?=\r\n\r\nx"),
    ("utf-7 body", b"Content-Type: text/plain; charset=utf-7\r\n\r\nGr+APwA3w-e"),
    ("quoted-printable", b"Content-Type: text/plain; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\nGr=C3=BC=\r\n=C3=9Fe =ZZ"),
    ("base64", b"Content-Transfer-Encoding: base64\r\n\r\nSGVsbG8s\r\nIHdvcmxk\r\n"),
    ("base64 and a footer", b"Content-Transfer-Encoding: base64\r\n\r\nSGVsbG8sIHdvcmxkIQ==\r\n-- \r\nTo leave this list, write to us.\r\n"),
    ("latin-1 called utf-8", b"Content-Type: text/plain; charset=utf-8\r\n\r\nSch\xf6ne Gr\xfc\xdfe aus M\xfcnchen, und vielen Dank f\xfcr alles"),
    ("gbk called ascii", b"Content-Type: text/plain; charset=us-ascii\r\n\r\n\xce\xd2\xb5\xc4\xb6\xa9\xb5\xa5\xbb\xb9\xc3\xbb\xd3\xd0\xb7\xa2\xbb\xf5"),
    ("utf-8 called latin-1", b"Content-Type: text/plain; charset=iso-8859-1\r\n\r\nGr\xc3\xbc\xc3\x9fe"),
    ("iso-2022-jp without a label", b"Subject: x\r\n\r\n\x1b$B$3$s$K$A$O\x1b(B"),
    ("utf-16", b"Content-Type: text/plain; charset=utf-16\r\nContent-Transfer-Encoding: base64\r\n\r\n//5IAGkA"),
    ("flowed", b"Content-Type: text/plain; format=flowed; delsp=yes\r\n\r\nOne long \r\nline\r\n >stuffed"),
    ("html", b"Content-Type: text/html\r\n\r\n<p>Gr&uuml;&szlig;e<script>x</script></p>"),
    ("opaque s/mime", b"Content-Type: application/pkcs7-mime; smime-type=signed-data\r\nContent-Transfer-Encoding: base64\r\n\r\nMIAGCSqGSIb3DQEHAqCAMIACAQEx"),
    (
        "nested parts, an attached mail and winmail.dat",
        b"Content-Type: multipart/mixed; boundary=a\r\n\r\npreamble\r\n--a\r\nContent-Type: multipart/alternative; boundary=\"b\"\r\n\r\n\
          --b\r\n\r\nplain\r\n--b\r\nContent-Type: text/calendar\r\n\r\nBEGIN:VCALENDAR\r\n X\r\n--b--\r\n\
          --a\r\nContent-Type: message/rfc822\r\n\r\nSubject: Inner\r\nContent-Transfer-Encoding: base64\r\n\r\naW5uZXI=\r\n\
          --a\r\nContent-Type: application/ms-tnef; name=winmail.dat\r\nContent-Transfer-Encoding: base64\r\n\r\neJ8+IgAA\r\n--a--\r\nepilogue",
    ),
    ("a boundary that never comes", b"Content-Type: multipart/mixed; boundary=a\r\n\r\nOnly words."),
    ("a last part that never ends", b"Content-Type: multipart/mixed; boundary=a\r\n\r\n--a\r\n\r\nCut o"),
    ("utf-7 by its other name", b"Subject: =?unicode-1-1-utf-7?q?1_+-_1_+IKw.?=\r\n\r\nx"),
    ("utf-7 with an unended run", b"Content-Type: text/plain; charset=utf-7\r\n\r\n+IKw. 1 +- 1"),
    ("base64 and bare words", b"Content-Transfer-Encoding: base64\r\n\r\nSGVsbG8h\r\n\r\nSent through the list\r\n"),
    ("base64 and words on its line", b"Content-Transfer-Encoding: base64\r\n\r\nSGVsbG8hIA== and so on"),
    ("cyrillic called latin-1", b"Content-Type: text/plain; charset=iso-8859-1\r\n\r\n\xcc\xee\xe9 \xe7\xe0\xea\xe0\xe7 \xed\xe5 \xef\xf0\xe8\xf8\xb8\xeb"),
    ("latin-1 called ascii", b"Content-Type: text/plain; charset=us-ascii\r\n\r\nS\xf8ren \xe8 qui"),
    ("utf-8 with an escape", b"Subject: \x1b[1mx\r\n\r\n\xef\xbb\xbf\x1b[1m Gr\xc3\xbc\xc3\x9fe"),
    ("a method only in the header", b"Content-Type: text/calendar; method=REQUEST\r\n\r\nBEGIN:VCALENDAR\r\nEND:VCALENDAR"),
    ("a file named in its disposition", b"Content-Type: application/octet-stream\r\nContent-Disposition: attachment; filename=a.ics\r\n\r\nx"),
];

const WHOLE: &[(&str, &[u8])] = &[
    ("no mail at all", b"\x89PNG\r\n\x1a\n\0\0"),
    ("a bom and an mbox line", b"\xef\xbb\xbfFrom kim@example.org Thu Mar  4 09:00:00 2027\nSubject: Hi\n\nText"),
];

#[test]
fn each_mail_keeps_the_identity_that_the_first_release_gave_it() {
    let built = MAILS.iter().map(|(name, rest)| (*name, [START, rest].concat()));
    let mails = built.chain(WHOLE.iter().map(|(name, raw)| (*name, raw.to_vec())));
    let line = |(name, raw): (&str, Vec<u8>)| {
        let print = fingerprint(&raw);
        format!("{} {} {name}\n", hex::encode(print.content), hex::encode(print.delivery))
    };
    let lines: String = mails.map(line).collect();
    assert!(lines == include_str!("golden.txt"), "the identities are now:\n{lines}");
}
