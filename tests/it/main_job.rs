//! Five mails, each with its own fate, on every kind of IMAP server.

use serde_json::json;

use crate::support::certificate::Issuer;
use crate::support::dovecot::{Dovecot, Folders, Options};
use crate::support::imap::INBOX;
use crate::support::mail::{CUSTOMER, Mail, Morning, ORDER_ID, Stored};
use crate::support::postgres;
use crate::support::postroom::Postroom;
use crate::support::receiver::Receiver;

pub fn does_the_main_job(dovecot: &Dovecot, mut postroom: Postroom) {
    let (morning, channel, mailbox) = (Morning::new(), Receiver::start(), dovecot.mailbox());
    mailbox.deliver(morning.mails());
    mailbox.flag(INBOX, morning.free.subject(), "\\Seen");
    // A plain EXPUNGE or CLOSE would destroy this one.
    mailbox.flag(INBOX, morning.personal.subject(), "\\Deleted");
    let mut inbox = mailbox.list(INBOX);
    let promotion = inbox.remove(3);
    postroom.calendar(&morning.calendar).add("notify", channel.channel());

    postroom.verify(&postroom.once());

    let log = postroom.log();
    let outcomes: Vec<_> = log.iter().map(|message| json!([message.label, message.state, message.actions()])).collect();
    let expected = [
        json!(["meeting", "done", ["draft done"]]),
        json!(["meeting", "done", ["draft done"]]),
        json!(["complaint", "done", ["escalate done"]]),
        json!(["marketing", "done", ["archive done"]]),
        json!(["other", "done", []]),
    ];
    assert_eq!(outcomes, expected);
    assert_eq!(postroom.subjects(), morning.mails().map(Mail::subject));
    assert_eq!(mailbox.list(INBOX), inbox);
    assert_eq!(mailbox.list(mailbox.archive), [promotion]);

    let drafts = mailbox.list(mailbox.drafts);
    assert_eq!(drafts.len(), 2);
    for (invitation, answer) in [(&morning.clashing, "DECLINED"), (&morning.free, "ACCEPTED")] {
        let draft = drafts.iter().find(|draft| draft.header("In-Reply-To") == invitation.header("Message-ID")).unwrap();
        assert_eq!(draft.answer().as_deref(), Some(answer));
        assert!(draft.flags.contains(&"\\Draft".to_owned()), "{draft:?}");
    }
    let [complaint] = &channel.notifications("complaint")[..] else { panic!("{:?}", channel.requests()) };
    assert_eq!((&complaint["from"], &complaint["order_ids"]), (&json!(CUSTOMER), &json!([ORDER_ID])));

    let folders = || [INBOX, mailbox.archive, mailbox.drafts].map(|folder| mailbox.list(folder));
    let before: [Vec<Stored>; 3] = folders();
    postroom.verify(&postroom.once());
    assert_eq!((folders(), postroom.log(), channel.requests().len()), (before, log, 1), "a second run does nothing");
    assert_eq!(dovecot.count("CLOSE"), 0);
    assert!(!dovecot.commands().contains(&"EXPUNGE".to_owned()));
}

fn does_the_main_job_on(options: Options) -> Dovecot {
    let dovecot = Dovecot::with(options);
    does_the_main_job(&dovecot, Postroom::watching(dovecot.source()));
    dovecot
}

#[test]
fn works_on_an_ordinary_server() {
    let dovecot = does_the_main_job_on(Options::default());
    assert_eq!((dovecot.count("MOVE"), dovecot.count("COPY")), (1, 0));
}

#[test]
fn works_with_postgresql_as_the_store() {
    let (dovecot, database) = (Dovecot::start(), postgres::create_database());
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.set("database", &database);
    does_the_main_job(&dovecot, postroom);
    assert_ne!(postgres::query(&database, "SELECT count(*) FROM pg_stat_user_tables"), "0");
}

#[test]
fn works_over_implicit_tls() {
    let dovecot = Dovecot::with(Options { tls: Some(Issuer::PrivateCa), ..Options::default() });
    does_the_main_job(&dovecot, Postroom::watching(dovecot.tls_source().with("ca_file", &dovecot.certificate().ca)));
}

#[test]
fn works_over_starttls() {
    let dovecot = Dovecot::with(Options { tls: Some(Issuer::PrivateCa), ..Options::default() });
    let source = dovecot.source().with("tls", "starttls").with("ca_file", &dovecot.certificate().ca);
    does_the_main_job(&dovecot, Postroom::watching(source));
    let logins = dovecot.logins_over_tls();
    assert!(logins.contains(&true) && !logins.contains(&false), "{logins:?}");
}

#[test]
fn works_with_a_pinned_certificate_that_is_its_own_authority() {
    let dovecot = Dovecot::with(Options { tls: Some(Issuer::Itself), ..Options::default() });
    let source = dovecot.source().with("tls", "starttls").with("pinned_certificate", &dovecot.certificate().pem);
    does_the_main_job(&dovecot, Postroom::watching(source));
}

#[test]
fn sends_no_password_to_a_server_that_it_cannot_trust() {
    let with_tls = || Dovecot::with(Options { tls: Some(Issuer::PrivateCa), ..Options::default() });
    let (dovecot, other, without_tls) = (with_tls(), with_tls(), Dovecot::start());
    for source in [
        dovecot.tls_source(),
        dovecot.tls_source().with("ca_file", &other.certificate().ca),
        dovecot.tls_source().with("pinned_certificate", &other.certificate().pem),
        without_tls.source().with("tls", "starttls"),
    ] {
        Postroom::watching(source).once_failing();
    }
    assert_eq!((dovecot.logins_over_tls(), without_tls.logins_over_tls()), (vec![], vec![]));
}

#[test]
fn works_on_gmail_shaped_folders() {
    does_the_main_job_on(Options { folders: Folders::Gmail, ..Options::default() });
}

#[test]
fn works_in_a_namespace_with_non_ascii_names() {
    does_the_main_job_on(Options { folders: Folders::Localised, ..Options::default() });
}

#[test]
fn creates_the_archive_and_the_drafts_when_there_are_none() {
    does_the_main_job_on(Options { folders: Folders::Bare, ..Options::default() });
}

#[test]
fn works_without_move() {
    let dovecot = does_the_main_job_on(Options { hidden: &["MOVE"], ..Options::default() });
    assert_eq!((dovecot.count("MOVE"), dovecot.count("COPY"), dovecot.count("EXPUNGE")), (0, 1, 1));
}

#[test]
fn works_without_uidplus() {
    let dovecot = does_the_main_job_on(Options { hidden: &["UIDPLUS"], ..Options::default() });
    assert_eq!((dovecot.count("MOVE"), dovecot.count("EXPUNGE")), (1, 0));
}

#[test]
fn works_without_idle_and_the_other_conveniences() {
    let hidden = &["IDLE", "ID", "NAMESPACE", "UNSELECT", "LITERAL+"];
    let dovecot = does_the_main_job_on(Options { hidden, ..Options::default() });
    for verb in hidden {
        assert_eq!(dovecot.count(verb), 0, "{verb}");
    }
}

#[test]
fn repeats_nothing_and_misses_nothing_when_uidvalidity_changes() {
    let (dovecot, morning, channel) = (Dovecot::start(), Morning::new(), Receiver::start());
    dovecot.mailbox().deliver(morning.mails());
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.calendar(&morning.calendar).add("notify", channel.channel()).once();
    let (log, validity) = (postroom.log(), dovecot.mailbox().status(INBOX, "UIDVALIDITY"));

    dovecot.renumber();
    let (mailbox, later) = (dovecot.mailbox(), Mail::promotion("Lantern sale"));
    assert_ne!(mailbox.status(INBOX, "UIDVALIDITY"), validity);
    mailbox.deliver([&later]);
    assert_eq!(mailbox.status(INBOX, "UIDNEXT"), 6, "the new mail has a UID that the old cursor had passed");
    postroom.verify(&postroom.once());

    assert_eq!((&postroom.log()[..5], postroom.log().len()), (&log[..], 6));
    let mut archived = mailbox.subjects(mailbox.archive);
    archived.sort();
    assert_eq!(archived, [morning.promotion.subject(), later.subject()]);
    assert_eq!((mailbox.list(mailbox.drafts).len(), channel.notifications("complaint").len()), (2, 1));

    postroom.run(&["undo", &log[3].id]).exits(0);
    assert_eq!(mailbox.subjects(mailbox.archive), [later.subject()]);
}

#[test]
fn shadow_mode_decides_and_never_performs() {
    let (dovecot, morning, channel) = (Dovecot::start(), Morning::new(), Receiver::start());
    let mailbox = dovecot.mailbox();
    mailbox.deliver(morning.mails());
    let inbox = mailbox.list(INBOX);
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.calendar(&morning.calendar).add("notify", channel.channel());

    for mode in ["shadow", "act"] {
        let bundle = postroom.set("mode", mode).once();
        postroom.verify(&bundle);
        let actions: Vec<_> = postroom.log().iter().flat_map(|message| message.actions()).collect();
        assert_eq!(actions, ["draft shadow", "draft shadow", "escalate shadow", "archive shadow"], "{mode}");
        assert_eq!(mailbox.list(INBOX), inbox);
        assert_eq!((mailbox.list(mailbox.drafts).len(), channel.requests().len()), (0, 0));
    }
}
