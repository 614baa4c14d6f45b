//! One mailbox on a Dovecot of its own, and every mail that was put into it.

use std::path::PathBuf;

use chrono::{TimeDelta, Utc, Weekday};
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};

use crate::support::calendar::{Event, next};
use crate::support::dovecot::{Dovecot, Options};
use crate::support::imap::INBOX;
use crate::support::mail::{Mail, Stored};
use crate::support::postroom::Entry;
use crate::support::proxy::Proxy;
use crate::support::relay::Relay;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Invitation,
    Promotion,
    Complaint,
    Personal,
    /// The owner has marked it as deleted, so a careless EXPUNGE would erase it.
    Doomed,
}

pub struct Sent {
    pub kind: Kind,
    pub mail: Mail,
    pub stored: Stored,
    /// A restore has taken it off the server, before or after Postroom saw it.
    pub lost: bool,
}

pub struct Desk {
    name: &'static str,
    /// Postroom's way to the mailbox is this line, then the proxy.
    pub line: Relay,
    pub proxy: Proxy,
    pub dovecot: Dovecot,
    pub sent: Vec<Sent>,
    /// A copy of the server's files, and how many mails had been sent by then.
    backup: Option<(PathBuf, usize)>,
}

impl Desk {
    pub fn open(name: &'static str, hidden: &'static [&'static str]) -> Self {
        let dovecot = Dovecot::with(Options { hidden, ..Options::default() });
        let proxy = Proxy::start(&dovecot);
        let mut desk = Self { name, line: Relay::start(proxy.port), proxy, dovecot, sent: Vec::new(), backup: None };
        desk.deliver(&[Kind::Doomed], &["\\Deleted"]);
        desk
    }

    pub fn source(&self) -> Entry {
        let source = self.proxy.source().with("name", self.name).with("port", self.line.port).with("timeout", "5s");
        // Host and login name an account, and these two must not be one.
        source.with("username", format!("sam@{}.example.com", self.name))
    }

    /// No action may be waiting, or a restore would take back work that Postroom has rightly recorded.
    pub fn back_up(&mut self) {
        self.backup = Some((self.dovecot.copy(), self.sent.len()));
    }

    pub fn restore(&mut self) {
        let (copy, kept) = self.backup.as_ref().unwrap();
        self.dovecot.restore(copy);
        self.sent[*kept..].iter_mut().for_each(|sent| sent.lost = true);
    }

    pub fn wave(&mut self, random: &mut StdRng) {
        let mut kinds = [Kind::Invitation, Kind::Promotion, Kind::Promotion, Kind::Complaint, Kind::Personal];
        kinds.shuffle(random);
        self.deliver(&kinds, [&[][..], &["\\Seen"]].choose(random).unwrap());
    }

    fn deliver(&mut self, kinds: &[Kind], flags: &[&str]) {
        let first = self.sent.len();
        for (number, &kind) in (first..).zip(kinds) {
            let mail = self.write(kind, number);
            let stored = Stored { flags: flags.iter().map(|&flag| flag.into()).collect(), bytes: mail.bytes() };
            self.sent.push(Sent { kind, mail, stored, lost: false });
        }
        let mails = self.sent[first..].iter().map(|sent| sent.mail.bytes());
        self.dovecot.mailbox().append(INBOX, &flags.join(" "), Utc::now(), mails);
    }

    fn write(&self, kind: Kind, number: usize) -> Mail {
        let subject = |what| format!("{what} {} {number}", self.name);
        match kind {
            Kind::Invitation => {
                let start = next(Weekday::Tue, 10) + TimeDelta::weeks(number as i64 % 20);
                Mail::invitation(&Event::at(&subject("Review"), start))
            }
            Kind::Promotion => Mail::promotion(&subject("Sale")),
            // A customer and an order of its own, so that it joins no earlier case.
            Kind::Complaint => {
                let order = 7_000_000 + 10_000 * self.name.len() + number;
                let text = format!("My order #{order} arrived broken. This is unacceptable, and I want a refund.");
                Mail::new(&format!("customer{order}@example.net"), &subject("Broken"), &text)
            }
            Kind::Personal | Kind::Doomed => Mail::personal(&subject("Photos")),
        }
    }
}
