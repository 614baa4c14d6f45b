//! A Maildir as the source, and as the place for its own archive and drafts.

use std::fs;

use crate::support::mail::{Mail, Morning, Stored};
use crate::support::maildir::Maildir;
use crate::support::postroom::{Entry, Postroom};
use crate::support::read_text;

#[test]
fn the_main_job_works_on_a_maildir() {
    let (maildir, morning) = (Maildir::create(), Morning::new());
    maildir.deliver(morning.mails());
    let mut inbox = maildir.list("");
    let promotion = inbox.remove(3);
    let mut postroom = Postroom::watching(maildir.source());
    postroom.calendar(&morning.calendar);

    for _ in 0..2 {
        postroom.verify(&postroom.once());
        let actions: Vec<_> = postroom.log().iter().flat_map(|message| message.actions()).collect();
        assert_eq!(actions, ["draft done", "draft done", "escalate done", "archive done"]);
        assert_eq!(maildir.list(""), inbox);
        assert_eq!(maildir.list(".Archive"), std::slice::from_ref(&promotion));
        let mut answers: Vec<_> = maildir.list(".Drafts").iter().filter_map(Stored::answer).collect();
        answers.sort();
        assert_eq!(answers, ["ACCEPTED", "DECLINED"]);
    }
}

#[test]
fn undo_restores_a_mail_and_withdraws_a_draft() {
    let (maildir, morning) = (Maildir::create(), Morning::new());
    maildir.deliver([&morning.free, &morning.promotion]);
    let inbox = maildir.list("");
    let postroom = Postroom::watching(maildir.source());
    postroom.once();

    for message in postroom.log() {
        postroom.run(&["undo", &message.id]).exits(0);
    }
    postroom.once();

    assert_eq!([maildir.list(""), maildir.list(".Archive"), maildir.list(".Drafts")], [inbox, vec![], vec![]]);
}

#[test]
fn a_mail_that_the_owner_moves_back_stays() {
    let maildir = Maildir::create();
    maildir.deliver([&Mail::promotion("Sale")]);
    let postroom = Postroom::watching(maildir.source());
    postroom.once();

    let archived = maildir.files(".Archive").remove(0);
    fs::rename(&archived, maildir.path().join("cur").join(archived.file_name().unwrap())).unwrap();
    postroom.once();

    assert_eq!(maildir.subjects(""), ["Sale"]);
    assert_eq!(postroom.logged("Sale").actions(), ["archive undone"]);
}

#[test]
fn starting_now_passes_over_old_mail_even_when_the_owner_reads_it() {
    let maildir = Maildir::create();
    let old = maildir.deliver_bytes(&Mail::promotion("Old sale").bytes());
    let postroom = Postroom::watching(maildir.source().with("start", "now"));
    postroom.once();

    fs::rename(&old, maildir.path().join(format!("cur/{}:2,S", old.file_name().unwrap().display()))).unwrap();
    maildir.deliver([&Mail::promotion("New sale")]);
    postroom.once();

    assert_eq!(postroom.subjects(), ["New sale"]);
}

#[test]
fn the_daemon_notices_a_delivery() {
    let maildir = Maildir::create();
    let postroom = Postroom::watching(maildir.source());
    let _daemon = postroom.start();
    for subject in ["First sale", "Second sale"] {
        maildir.deliver([&Mail::promotion(subject)]);
        postroom.wait_for(subject, &["archive done"]);
    }
}

#[test]
fn old_mail_that_is_downloaded_again_under_new_names_is_still_passed_over() {
    let (maildir, old) = (Maildir::create(), [Mail::promotion("Old sale"), Mail::complaint("Old grievance")]);
    maildir.deliver(&old);
    let postroom = Postroom::watching(maildir.source().with("start", "now"));
    postroom.once();

    maildir.files("").into_iter().for_each(|file| fs::remove_file(file).unwrap());
    postroom.once();
    maildir.deliver(&old.map(|mail| mail.with("X-TUID", "aGVyb25oZXJv")));
    maildir.deliver([&Mail::promotion("New sale")]);
    postroom.once();

    assert_eq!(postroom.subjects(), ["New sale"]);
    assert_eq!(maildir.subjects(""), ["Old sale", "Old grievance"]);
}

#[test]
fn undo_finds_the_files_that_mbsync_has_uploaded() {
    let (maildir, morning) = (Maildir::create(), Morning::new());
    maildir.deliver([&morning.free, &morning.promotion]);
    let inbox = maildir.list("");
    let postroom = Postroom::watching(maildir.source());
    postroom.once();

    for file in [".Archive", ".Drafts"].map(|folder| maildir.files(folder).remove(0)) {
        let name = file.file_name().unwrap().to_str().unwrap().replace(".postroom", ".postroom,U=7");
        fs::rename(&file, file.with_file_name(name)).unwrap();
    }
    for message in postroom.log() {
        postroom.run(&["undo", &message.id]).exits(0);
    }

    assert_eq!([maildir.list(""), maildir.list(".Archive"), maildir.list(".Drafts")], [inbox, vec![], vec![]]);
}

#[test]
fn an_installation_that_moves_with_its_maildir_passes_over_nothing_and_repeats_nothing() {
    for start in ["now", "all"] {
        let source = Entry::new("maildir").with("path", "Maildir").with("start", start);
        let (old, new) = (Postroom::watching(source), Postroom::unconfigured());
        fs::create_dir_all(old.path("Maildir/new")).unwrap();
        old.once();
        old.write("Maildir/new/1", Mail::complaint("Before").bytes());
        old.once();

        for name in ["postroom.toml", "Maildir", "data"] {
            fs::rename(old.path(name), new.path(name)).unwrap();
        }
        new.write("Maildir/new/2", Mail::complaint("Meanwhile").bytes());
        new.once();
        let text = read_text(&new.path("postroom.toml"));
        new.write("etc/postroom.toml", text.replace("\"Maildir", "\"../Maildir").replace("\"data", "\"../data"));
        new.write("Maildir/new/3", Mail::complaint("Later").bytes());
        new.run(&["run", "--once", "--config", "etc/postroom.toml"]).exits(0);

        assert_eq!(new.subjects(), ["Before", "Meanwhile", "Later"]);
    }
}
