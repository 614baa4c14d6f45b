//! `init --add`: more mailboxes and people in a file that exists.

use serde_json::{Value, json};

use crate::support::dovecot::{Dovecot, PASSWORD};
use crate::support::mail::Mail;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;
use crate::support::terminal::Terminal;
use crate::support::{OWNER, calendar, read_text};

const KIM: &str = "kim@example.com";

/// One mailbox that says nothing of its owner, and one channel, in a file with comments and Windows' line ends.
fn lone_mailbox(dovecot: &Dovecot, channel: &Receiver) -> (Postroom, String) {
    let text = format!(
        "# Sam's own words\nmode = 'act'\n\n[owner]\nname = 'Sam'\ntimezone = 'Europe/Berlin'\n\n\
         [[source]]  # the first\nname = 'sam'\nkind = 'imap'\nhost = '127.0.0.1:{}'\ntls = 'none'\nusername = '{OWNER}'\n\
         password = {{ env = 'IMAP_PASSWORD' }}  # see .env\n\n# Everybody reads this\n\
         [[notify]]\nname = 'team'\nkind = 'webhook'\nurl = '{}'\n",
        dovecot.port.number,
        channel.url("/team")
    )
    .replace('\n', "\r\n");
    let postroom = Postroom::unconfigured();
    postroom.write("postroom.toml", &text);
    postroom.write(".env", format!("IMAP_PASSWORD={PASSWORD}\n"));
    (postroom, text)
}

fn written(postroom: &Postroom) -> Value {
    toml::from_str(&read_text(&postroom.path("postroom.toml"))).unwrap()
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

#[test]
fn a_colleagues_mailbox_is_added_by_questions_and_its_mail_reaches_only_her_channel() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let (postroom, before) = lone_mailbox(&dovecot, &channel);
    postroom.write("kim.ics", calendar::calendar(&[]));
    let mut terminal = Terminal::start(&postroom, "init --add --tls none --smtp none");
    terminal
        .answer("Number or name [mailbox]", "")
        .answer("address: ", KIM)
        .answer("Number or name", "other")
        .answer("or `shared` [kim]", "")
        .answer("signs their replies", "Kim Example")
        .answer("Time zone [Europe/Berlin]", "lisbon")
        .answer("Its jobs [meetings, complaints, archive]", "meetings, complains")
        .answer("the nearest is `complaints`", "meetings, complaints")
        .answer("IMAP server", &format!("127.0.0.1:{}", dovecot.port.number))
        .answer("Login", "")
        .answer_unseen("Password", "not-the-password")
        .answer("Number or name [none]", "file")
        .answer("The .ics file", "kim.ics")
        .answer("Number or name [none]", "webhook")
        .answer_unseen("URL to post to", &channel.url("/kim"))
        .answer("which was there before? An id, or `shared` [owner]", "")
        .answer("answers again?", "");
    // The second round adds nothing twice.
    for question in ["[mailbox]", "[kim@", "[other]", "[kim]", "Example]", "[lisbon]", "complaints]", "IMAP", "Login"] {
        terminal.answer(question, "");
    }
    terminal.answer_unseen("Password (hidden; Enter", PASSWORD).answer("[file]", "").answer("[kim.ics]", "");
    terminal.answer("[webhook]", "").answer_unseen("URL to post to", "").answer("[owner]", "");
    let screen = terminal.answer("last 90 days", "n").exits(0);
    assert!(screen.contains("logged in as kim@example.com") && screen.contains("KIM_TOKEN"), "{screen}");

    let after = read_text(&postroom.path("postroom.toml"));
    let kept = before.replace("# see .env\r\n", "# see .env\r\nowner = \"owner\"\r\nnotify = [\"team\"]\r\n");
    assert!(after.starts_with(&kept), "{after}");
    let file = written(&postroom);
    assert_eq!(
        file["person"],
        json!([{
            "id": "kim", "name": "Kim Example", "addresses": [KIM], "timezone": "Europe/Lisbon",
            "token": { "env": "KIM_TOKEN" }, "notify": ["kim-webhook"],
        }])
    );
    let (source, calendar) = (&file["source"][1], &file["calendar"][0]);
    assert_eq!([&source["owner"], &source["mode"], &calendar["owner"]], ["kim", "shadow", "kim"]);
    assert_eq!(source["jobs"], json!(["meetings", "complaints"]));
    assert_eq!(source["password"]["env"], "KIM_IMAP_PASSWORD");

    postroom.write("postroom.toml", after.replace("mode = \"shadow\"", ""));
    postroom.once();
    dovecot.mailbox().deliver([&Mail::complaint("To Sam")]);
    dovecot.mailbox_of(KIM).deliver([&Mail::complaint("To Kim")]);
    postroom.once();
    let mut heard = Vec::from_iter(channel.requests().iter().map(|it| format!("{} {}", it.uri, it.json()["subject"])));
    heard.sort();
    assert_eq!(heard, ["/kim \"To Kim\"", "/team \"To Sam\""]);
}

#[test]
fn flags_add_a_shared_mailbox_and_a_viewer_and_a_wrong_one_changes_nothing() {
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let (mut postroom, before) = lone_mailbox(&dovecot, &channel);
    let add = format!("init --add --host 127.0.0.1:{} --tls none --address", dovecot.port.number);
    for (rest, advice) in [
        ("support@example.com", "--owner is needed"),
        ("support@example.com --owner ownr", "the nearest is `owner`"),
        ("support@example.com --shared --jobs archiv", "the nearest is `archive`"),
        ("support@example.com --shared --notify taem", "the nearest is `team`"),
        ("kim@example.com --owner kim --name Kim", "--notify is needed"),
        ("sam@example.com --shared", "the same mailbox"),
    ] {
        postroom.run(&words(&format!("{add} {rest}"))).exits(2).says(advice);
        assert_eq!(read_text(&postroom.path("postroom.toml")), before);
    }

    postroom.env("SUPPORT_IMAP_PASSWORD", PASSWORD);
    let shared = format!("{add} support@example.com --shared --first-owner shared");
    postroom.json(&words(&shared)).ends(0, "preflight_passed");
    postroom.run(&words("init --add person --id lee --viewer")).exits(0).says("LEE_TOKEN");
    postroom.run(&words("init --add person --id lee")).exits(2).says("is taken");

    let file = written(&postroom);
    assert_eq!([&file["source"][0]["shared"], &file["source"][1]["shared"]], [true, true]);
    assert_eq!(file["source"][1]["jobs"], json!(["meetings", "complaints", "archive", "unanswered"]));
    assert_eq!(file["person"], json!([{ "id": "lee", "role": "viewer", "token": { "env": "LEE_TOKEN" } }]));
    assert!(
        read_text(&postroom.path(".env")).starts_with(&format!("IMAP_PASSWORD={PASSWORD}\nSUPPORT_IMAP_PASSWORD="))
    );
    postroom.run(&["config", "check"]).exits(0).says("`support` is in shadow mode");

    Postroom::unconfigured().run(&words("init --add person --id lee")).exits(2).says("`postroom init` first");
}
