//! Files as editors save them give what the plain file gives.

use crate::support::calendar::calendar;
use crate::support::dovecot::{Dovecot, PASSWORD};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;

/// `text` plain, and then in each other way.
fn saves(text: &str) -> [Vec<u8>; 6] {
    let text = text.replace("\r\n", "\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.clone().into(),
        text.replace('\n', "\r").into(),
        format!("\n{text}").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn a_configuration_and_its_secrets_work_as_they_were_typed_and_saved() {
    let (dovecot, postroom) = (Dovecot::start(), Postroom::unconfigured());
    let config = format!(
        "```toml\nMode\u{a0}= \"Shadow\"\n[[Source]]\nKind = 'IMAP'\nhost = ' IMAP://127.0.0.1/ '\nport = '{}'\n\
         TLS = 'None'\nusername = ' sam@example.com '\npassword = {{ Env = 'P' }}\nallow-plaintext = 'no'\n```\n",
        dovecot.port.number
    );
    for (config, secrets) in saves(&config).into_iter().zip(saves(&format!("# é\nexport P = {PASSWORD} \n"))) {
        postroom.write("postroom.toml", config);
        postroom.write(".env", secrets);
        postroom.run(&["--preflight-only"]).exits(0).says("logged in as sam@example.com\n");
    }
    assert_eq!(postroom.status()["mode"], "shadow");
}

#[test]
fn utf_16_without_its_byte_order_mark_is_refused_with_the_way_out() {
    let unmarked = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    for (name, text, command) in [
        ("postroom.toml", "mode = 'shadow'\n", &["status"][..]),
        (".env", "P=hush\n", &["status"]),
        ("mail.eml", "From: kim@example.net\nSubject: Hello\n\nHello\n", &["classify", "mail.eml"]),
    ] {
        let postroom = Postroom::unconfigured();
        postroom.write(name, unmarked(text));
        assert_ne!(postroom.run(command).says("save it again as UTF-8").code, Some(0));
    }
}

#[test]
fn an_mbox_gives_the_same_verdicts_however_it_was_saved() {
    let postroom = Postroom::unconfigured();
    // Long enough to cross the reader's buffers.
    let mails =
        [Mail::complaint("Größe 订单"), Mail::promotion("Sale")].map(|mail| String::from_utf8(mail.bytes()).unwrap());
    let mbox = mails.map(|mail| format!("From a@example.com Fri Dec 25 08:00:00 2026\n{mail}\n")).concat().repeat(20);
    let verdicts = saves(&mbox).map(|bytes| {
        postroom.write("box.mbox", bytes);
        postroom.json(&["classify", "box.mbox"]).exits(0).lines()
    });
    assert_eq!((verdicts[0].len(), &verdicts[0][38]["subject"]), (40, &"Größe 订单".into()));
    for (way, other) in verdicts.iter().enumerate() {
        assert!(*other == verdicts[0], "way {way} gave {:?}", other.first());
    }
}

#[test]
fn a_calendar_is_as_busy_however_it_was_saved() {
    let mut postroom = Postroom::unconfigured();
    let start = (chrono::Utc::now() + chrono::TimeDelta::days(3)).format("%Y%m%dT100000Z");
    let event =
        format!("BEGIN:VEVENT\r\nUID:1\r\nDTSTART:{start}\r\nDURA\r\n TION:PT1H\r\nEND:VEVENT\r\nEND:VCALENDAR");
    let ics = calendar(&[]).replace("END:VCALENDAR", &event);
    postroom.calendar(&ics);
    for bytes in saves(&ics) {
        postroom.write("calendar.ics", bytes);
        postroom.run(&["--preflight-only"]).says("1 busy time in");
    }
}
