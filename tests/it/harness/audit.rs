//! Holds what was sent against the log, the mailboxes, the receiver and the bundles.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Rig;
use super::desk::{Desk, Kind};
use crate::support::imap::INBOX;
use crate::support::mail::Stored;
use crate::support::postroom::{Daemon, Logged};

/// Every broken promise is gathered, since the first seldom tells the whole story.
#[derive(Default)]
struct Findings(Vec<String>);

impl Findings {
    fn expect<T: PartialEq + std::fmt::Debug>(&mut self, what: String, found: T, expected: T) {
        if found != expected {
            self.0.push(format!("{what}: {found:?}, not {expected:?}"));
        }
    }
}

impl Rig {
    /// Waits until the daemon has done all its work, or has made no progress for too long. Returns which.
    pub fn settle(&self) -> bool {
        let mails: Vec<_> = self.load.desks.iter().flat_map(|desk| &desk.sent).filter(|sent| !sent.lost).collect();
        let (mut before, mut since) = (Vec::<Logged>::new(), Instant::now());
        while since.elapsed() < self.patience {
            let out = self.load.deliveries.are_out();
            let log = self.postroom.log();
            let busy =
                |message: &Logged| message.state == "queued" || message.actions.iter().any(|a| a.state == "ready");
            let logged: BTreeSet<_> = log.iter().filter_map(|message| message.subject.as_deref()).collect();
            if out && mails.iter().all(|sent| logged.contains(sent.mail.subject())) && !log.iter().any(busy) {
                return true;
            } else if log != before {
                (before, since) = (log, Instant::now());
            }
            sleep(Duration::from_millis(200));
        }
        false
    }

    /// Lets the daemon finish, stops it, and fails the test unless every promise was kept. Returns the ledger.
    pub fn audit(&self, daemon: Daemon) -> Vec<Value> {
        let mut findings = Findings::default();
        findings.expect("the work came to an end".into(), self.settle(), true);
        let said = daemon.stop().stderr;
        let log = self.postroom.log();
        self.audit_log(&log, &mut findings);
        self.load.desks.iter().for_each(|desk| audit_mailbox(desk, &mut findings));
        let repeats = self.audit_notifications(&mut findings);
        let ledger = self.audit_ledger(&log, &mut findings);

        let Findings(findings) = findings;
        let (shown, said) =
            (findings[..findings.len().min(30)].join("\n"), crate::support::process::last_lines(&said, 20));
        assert!(findings.is_empty(), "{} broken promises:\n{shown}\n--- postroom run\n{said}", findings.len());
        let (acknowledged, sent) = (self.load.deliveries.acknowledged(), self.load.deliveries.sent().len());
        assert_ne!(acknowledged, 0, "no delivery was acknowledged, so none was tested");
        let mails: usize = self.load.desks.iter().map(|desk| desk.sent.len()).sum();
        println!("{mails} mails, {acknowledged} of {sent} deliveries acknowledged, {repeats} notifications repeated");
        ledger
    }

    fn audit_log(&self, log: &[Logged], findings: &mut Findings) {
        findings.expect("seq has no gaps".into(), log.iter().map(|m| m.seq).eq(1..=log.len() as u64), true);
        let mut logged = HashMap::<String, Vec<String>>::new();
        for message in log {
            let outcome = [vec![message.state.clone()], message.actions()].concat().join(", ");
            logged.entry(message.subject.clone().unwrap_or_default()).or_default().push(outcome);
        }
        for sent in self.load.desks.iter().flat_map(|desk| &desk.sent) {
            let expected = match sent.kind {
                Kind::Invitation => "done, draft done",
                Kind::Promotion => "done, archive done",
                Kind::Complaint => "done, escalate done",
                Kind::Personal | Kind::Doomed => "done",
            };
            let mut found = logged.remove(sent.mail.subject()).unwrap_or_default();
            // The invitations' times repeat, and the second draft for one time comes with a notification.
            for outcome in found.iter_mut().filter(|_| sent.kind == Kind::Invitation) {
                *outcome = outcome.strip_suffix(", notify done").unwrap_or(outcome).to_owned();
            }
            // A mail that a restore took may never have been seen, or have gone before its action.
            if sent.lost
                && (found.is_empty()
                    || found
                        == [expected.replace("archive done", "archive skipped").replace("draft done", "draft skipped")])
            {
                continue;
            }
            findings.expect(format!("the log of {:?}", sent.mail.subject()), found, vec![expected.into()]);
        }
        for (subject, acknowledged) in self.load.deliveries.sent() {
            // Without its 200 a delivery may be stored or not, but never twice.
            if let Some(found) = logged.remove(&subject).or(acknowledged.then(Vec::new)) {
                findings.expect(format!("the log of {subject:?}"), found, vec!["done".into()]);
            }
        }
        findings.expect("logged, but never sent".into(), logged, HashMap::new());
    }

    /// Returns how many were repeats under the same id, which are allowed.
    fn audit_notifications(&self, findings: &mut Findings) -> usize {
        let notifications = self.channel.receiver.notifications("complaint");
        let mut ids = HashMap::<_, BTreeSet<_>>::new();
        for notification in &notifications {
            ids.entry(notification["subject"].as_str().unwrap()).or_default().insert(notification["id"].to_string());
        }
        let (distinct, subjects) = (ids.values().flatten().collect::<BTreeSet<_>>().len(), ids.len());
        findings.expect("different notification ids".into(), distinct, subjects);
        let all = self.load.desks.iter().flat_map(|desk| &desk.sent);
        for sent in all.filter(|sent| !sent.lost || ids.contains_key(sent.mail.subject())) {
            let (subject, expected) = (sent.mail.subject(), usize::from(sent.kind == Kind::Complaint));
            findings.expect(
                format!("notification ids for {subject:?}"),
                ids.get(subject).map_or(0, BTreeSet::len),
                expected,
            );
        }
        notifications.len() - distinct
    }

    fn audit_ledger(&self, log: &[Logged], findings: &mut Findings) -> Vec<Value> {
        let bundles = self.postroom.bundles();
        let folders = fs::read_dir(self.postroom.path("data/bundles")).unwrap().count();
        findings.expect("folders among the bundles".into(), folders, bundles.len());
        let mut following: HashMap<_, _> =
            bundles.iter().map(|bundle| (bundle.manifest()["previous"].as_str().map(str::to_owned), bundle)).collect();
        let (mut previous, mut chained, mut ledger) = (None::<String>, 0, Vec::<Value>::new());
        while let Some(bundle) = following.remove(&previous) {
            self.postroom.verify(bundle);
            ledger.extend(bundle.entries());
            (previous, chained) = (Some(bundle.digest()), chained + 1);
        }
        findings.expect("bundles on one chain".into(), chained, bundles.len());
        findings.expect("the ledger has no gaps".into(), ledger.iter().zip(1_u64..).all(|(e, n)| e["n"] == n), true);

        let mut counts = HashMap::<_, usize>::new();
        for entry in &ledger {
            let key = match entry["fact"].as_str().unwrap() {
                fact @ ("received" | "triaged") => (fact, entry["message"].as_str().unwrap()),
                "planned" => ("planned", entry["action"].as_str().unwrap()),
                "settled" if entry["state"] == "done" => ("done", entry["action"].as_str().unwrap()),
                _ => continue,
            };
            *counts.entry(key).or_default() += 1;
        }
        for message in log {
            let done =
                message.actions.iter().filter(|action| action.state != "skipped").map(|action| ("done", &*action.id));
            let actions = message.actions.iter().map(|action| ("planned", &*action.id)).chain(done);
            for key in [("received", &*message.id), ("triaged", &*message.id)].into_iter().chain(actions) {
                let what = format!("`{}` entries for {:?}", key.0, message.subject);
                findings.expect(what, counts.get(&key).copied().unwrap_or(0), 1);
            }
        }
        ledger
    }
}

fn audit_mailbox(desk: &Desk, findings: &mut Findings) {
    let mailbox = desk.dovecot.mailbox();
    let by = |folder: &str, key: fn(&Stored) -> String| {
        let mut mails = HashMap::<String, Vec<Stored>>::new();
        mailbox.list(folder).into_iter().for_each(|stored| mails.entry(key(&stored)).or_default().push(stored));
        mails
    };
    let [mut inbox, mut archive] = [INBOX, mailbox.archive].map(|folder| by(folder, Stored::subject));
    let mut drafts = by(mailbox.drafts, |draft| draft.header("In-Reply-To"));
    for sent in desk.sent.iter().filter(|sent| !sent.lost) {
        let (subject, archived) = (sent.mail.subject(), sent.kind == Kind::Promotion);
        // The very bytes and flags that were delivered, in one place.
        for (name, folder, there) in [("inbox", &mut inbox, !archived), ("archive", &mut archive, archived)] {
            let expected = Vec::from_iter(there.then(|| sent.stored.clone()));
            findings.expect(format!("{subject:?} in the {name}"), folder.remove(subject).unwrap_or_default(), expected);
        }
        let replies = drafts.remove(sent.mail.header("Message-ID")).map_or(0, |drafts| drafts.len());
        findings.expect(format!("drafts for {subject:?}"), replies, usize::from(sent.kind == Kind::Invitation));
    }
    let strays: Vec<_> = [inbox, archive, drafts].into_iter().flat_map(HashMap::into_values).flatten().collect();
    findings.expect("mail that nobody sent".into(), strays, Vec::new());
    findings.expect("sent mail".into(), mailbox.list("Sent"), Vec::new());
}
