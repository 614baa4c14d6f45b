//! Puts a corpus of labelled mail through a real Dovecot and `run --once`, checks that every message is
//! accounted for, and scores the labels. See README.md beside this file.

#[expect(dead_code, unused_imports, reason = "this needs only a part of the tests' harness")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::Value;

use support::bundle::Bundle;
use support::calendar::calendar;
use support::dovecot::Dovecot;
use support::imap::{INBOX, Mailbox};
use support::mail::Stored;
use support::postroom::{Logged, Postroom};
use support::process::run;
use support::read_text;
use support::receiver::Receiver;

const LABELS: [&str; 4] = ["meeting", "complaint", "marketing", "other"];

struct Sample {
    file: PathBuf,
    label: String,
}

/// What became of a sample.
struct Outcome<'a> {
    logged: &'a Logged,
    /// An earlier sample was the same mail.
    repeat: bool,
}

impl Outcome<'_> {
    /// A quarantined message is left alone, as `other` is.
    fn label(&self) -> &str {
        self.logged.label.as_deref().unwrap_or("other")
    }

    fn did(&self, kind: &str) -> bool {
        !self.repeat && self.logged.actions().contains(&format!("{kind} done"))
    }
}

fn main() -> ExitCode {
    // Cargo adds `--bench`.
    let Some(path) = std::env::args().skip(1).find(|argument| !argument.starts_with("--")) else {
        eprintln!("usage: cargo bench --bench corpus -- ARCHIVE_OR_FOLDER");
        return ExitCode::from(2);
    };
    let (dovecot, channel) = (Dovecot::start(), Receiver::start());
    let mut postroom = Postroom::watching(dovecot.source());
    postroom.calendar(&calendar(&[])).add("notify", channel.channel()).deadline = Duration::from_secs(3600);
    let samples = read_corpus(&fs::canonicalize(&path).expect("no such corpus"), &postroom.path("corpus"));

    let mailbox = dovecot.mailbox();
    for batch in samples.chunks(100) {
        mailbox.append(INBOX, "", Utc::now(), batch.iter().map(|sample| fs::read(&sample.file).unwrap()));
    }
    let loaded = mailbox.list(INBOX);
    assert_eq!(loaded.len(), samples.len());

    let (started, folders) = (Instant::now(), mailbox.folders());
    let backtest = postroom.json(&["backtest", "--limit", &samples.len().to_string()]).exits(0).object();
    let backtest_took = started.elapsed().as_secs_f64();
    assert!(mailbox.list(INBOX) == loaded && mailbox.folders() == folders, "the backtest changed the mailbox");
    assert!(mailbox.list(mailbox.archive).is_empty() && mailbox.list(mailbox.drafts).is_empty());
    assert!(channel.requests().is_empty() && !postroom.path("data").exists(), "the backtest left a trace");

    let started = Instant::now();
    let bundle = postroom.once();
    let elapsed = started.elapsed().as_secs_f64();

    postroom.verify(&bundle);
    bundle.check_with_standard_tools();
    let log = postroom.log();
    let outcomes = account_for(&samples, &bundle, &log);
    check_against_classify(&postroom, &samples, &outcomes);
    check_mailbox(&mailbox, &loaded, &outcomes);
    check_against_backtest(&backtest, &outcomes);
    assert_eq!(channel.requests().len(), outcomes.iter().filter(|outcome| outcome.did("escalate")).count());
    postroom.once();
    assert!(postroom.log() == log, "a second run changed the log");

    println!("Every message is accounted for, the labels equal those of classify, the mailbox agrees with the log,");
    println!("the bundle verifies, and a second run does nothing. The backtest foretold it, and changed nothing.\n");
    println!("backtest: {} messages in {backtest_took:.1} s", backtest["messages"]);
    println!(
        "run --once: {} messages in {elapsed:.1} s, {:.0} a second",
        samples.len(),
        samples.len() as f64 / elapsed
    );
    print_counts(&outcomes);
    print_scores(&samples, &outcomes);
    ExitCode::SUCCESS
}

fn read_corpus<'a>(mut path: &'a Path, scratch: &'a Path) -> Vec<Sample> {
    if path.is_file() {
        fs::create_dir(scratch).unwrap();
        run(Command::new("tar").arg("-xf").arg(path).arg("-C").arg(scratch));
        path = scratch;
    }
    let sample = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        [file, label, ..] if LABELS.contains(&label) => Sample { file: path.join(file), label: label.to_owned() },
        _ => panic!("labels.tsv needs a file and a label on this line: {line}"),
    };
    read_text(&path.join("labels.tsv")).lines().skip(1).map(sample).collect()
}

/// The ledger has one entry for each mail that was fetched, in the mailbox's order.
fn account_for<'a>(samples: &[Sample], bundle: &Bundle, log: &'a [Logged]) -> Vec<Outcome<'a>> {
    let by_id: HashMap<_, _> = log.iter().map(|logged| (logged.id.as_str(), logged)).collect();
    let outcome = |entry: &Value| Outcome {
        logged: by_id[entry["message"].as_str().unwrap()],
        repeat: entry["fact"] == "repeated",
    };
    let entries = bundle.entries();
    let arrivals = entries.iter().filter(|entry| entry["fact"] == "received" || entry["fact"] == "repeated");
    let outcomes: Vec<_> = arrivals.map(outcome).collect();
    assert_eq!(outcomes.len(), samples.len(), "arrivals in the ledger");
    assert_eq!(outcomes.iter().filter(|outcome| !outcome.repeat).count(), log.len(), "messages in the log");
    assert!(log.iter().all(|logged| logged.state != "queued"), "a message is still queued");
    outcomes
}

fn check_against_classify(postroom: &Postroom, samples: &[Sample], outcomes: &[Outcome]) {
    for (samples, outcomes) in samples.chunks(500).zip(outcomes.chunks(500)) {
        let mut arguments = vec!["classify", "--config", "postroom.toml"];
        arguments.extend(samples.iter().map(|sample| sample.file.to_str().unwrap()));
        let verdicts = postroom.json(&arguments).lines();
        assert_eq!(verdicts.len(), samples.len(), "lines from classify");
        for (verdict, outcome) in verdicts.iter().zip(outcomes) {
            assert_eq!(verdict["label"].as_str(), outcome.logged.label.as_deref(), "{verdict}");
            assert!(outcome.repeat || (verdict["archive"] == true) == outcome.did("archive"), "{verdict}");
        }
    }
}

fn check_against_backtest(backtest: &Value, outcomes: &[Outcome]) {
    let distinct = || outcomes.iter().filter(|outcome| !outcome.repeat);
    for label in LABELS {
        let logged = distinct().filter(|outcome| outcome.logged.label.as_deref() == Some(label)).count();
        assert_eq!(backtest["labels"][label], logged, "the backtest's count of {label}");
    }
    let foretold = backtest["archive"].as_array().unwrap().iter().map(|mail| mail["subject"].as_str());
    let archived = distinct().filter(|outcome| outcome.did("archive")).map(|outcome| outcome.logged.subject.as_deref());
    let mut sides: [Vec<_>; 2] = [foretold.collect(), archived.collect()];
    sides.iter_mut().for_each(|side| side.sort());
    assert!(sides[0] == sides[1], "the backtest would have archived other mail");
}

/// Compares bytes and flags, so it also shows that no mail was changed or marked as read.
fn check_mailbox(mailbox: &Mailbox, loaded: &[Stored], outcomes: &[Outcome]) {
    for (folder, archived) in [(INBOX, false), (mailbox.archive, true)] {
        let expected = loaded.iter().zip(outcomes).filter(|(_, outcome)| outcome.did("archive") == archived);
        let mut sides = [expected.map(|(stored, _)| stored.clone()).collect(), mailbox.list(folder)];
        sides.iter_mut().for_each(|side| side.sort_by(|a, b| a.bytes.cmp(&b.bytes)));
        assert!(sides[0] == sides[1], "{folder} does not hold what the log says");
    }
    assert_eq!(mailbox.list(mailbox.drafts).len(), outcomes.iter().filter(|outcome| outcome.did("draft")).count());
}

fn print_counts(outcomes: &[Outcome]) {
    let mut counts = BTreeMap::<String, usize>::new();
    for Outcome { logged, repeat } in outcomes {
        let state = format!("message {}", if *repeat { "repeated" } else { &logged.state });
        for name in logged.actions().into_iter().filter(|_| !repeat).chain([state]) {
            *counts.entry(name).or_default() += 1;
        }
    }
    for (name, count) in counts {
        println!("{count:>7}  {name}");
    }
}

fn print_scores(samples: &[Sample], outcomes: &[Outcome]) {
    let count = |wanted: &dyn Fn(&str, &Outcome) -> bool| {
        samples.iter().zip(outcomes).filter(|(sample, outcome)| wanted(&sample.label, outcome)).count()
    };
    let ratio = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
    println!("\n{:<16}{}{:>8}", "label \\ verdict", LABELS.map(|label| format!("{label:>11}")).concat(), "F1");
    let mut macro_f1 = 0.0;
    for label in LABELS {
        let cell = |verdict| count(&|truth, outcome| truth == label && outcome.label() == verdict);
        let (labelled, predicted) = (count(&|truth, _| truth == label), count(&|_, outcome| outcome.label() == label));
        let f1 = ratio(2 * cell(label), labelled + predicted);
        macro_f1 += f1 / LABELS.len() as f64;
        println!("{label:<16}{}{f1:>8.3}", LABELS.map(|verdict| format!("{:>11}", cell(verdict))).concat());
    }
    let wrong = count(&|truth, outcome| truth != "marketing" && outcome.did("archive"));
    let keep = count(&|truth, _| truth != "marketing");
    println!("\nmacro-F1: {macro_f1:.3}");
    println!("wrongly archived: {wrong} of the {keep} that are not marketing, {:.2}%", 100.0 * ratio(wrong, keep));
}
