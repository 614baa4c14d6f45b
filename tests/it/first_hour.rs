//! Follows docs/first-hour.md on a real Dovecot. The commands, the typed answers and the output all come from the page.

use std::collections::VecDeque;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use regex::Regex;

use crate::manual::{FIRST_HOUR, shell};
use crate::support::dovecot::{Dovecot, PASSWORD};
use crate::support::imap::INBOX;
use crate::support::mail::Mail;
use crate::support::postroom::{Daemon, Postroom};
use crate::support::receiver::Receiver;
use crate::support::session::Session;
use crate::support::{PATIENCE, read_text, wait_until};

const ADDRESS: &str = "support@example.com";
/// The reader's working folder, as the page names it.
const FOLDER: &str = "/home/sam/postroom";

/// What differs from one run, machine or trained model to the next.
const VARIES: [&str; 6] = [
    r"_[0-9a-f]{24}",
    r"\d{4}-\d\d-\d\d(T[\d:.]+Z| \d\d:\d\d:\d\d \w+)?",
    r"127\.0\.0\.1:\d+",
    r"Time zone \[\S+\]",
    r"built-in [0-9a-f]{8}",
    r"\d+%",
];

/// One command of the page.
#[derive(Default)]
struct Step {
    command: String,
    /// Each question, with the answer that is typed.
    answers: Vec<(String, String)>,
    output: String,
}

fn steps(page: &str) -> VecDeque<Step> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut steps = VecDeque::<Step>::new();
    for line in blocks.flat_map(str::lines) {
        if let Some(command) = line.strip_prefix("$ ") {
            steps.push_back(Step { command: command.into(), ..Step::default() });
            continue;
        }
        let step = steps.back_mut().unwrap();
        match line.strip_suffix('⏎').and_then(|line| line.rsplit_once(": ")) {
            // Answers come from a pipe here, so they are not echoed.
            Some((question, answer)) => {
                step.answers.push((question.into(), answer.into()));
                step.output += &format!("{question}:\n");
            }
            None => step.output += &format!("{line}\n"),
        }
    }
    steps
}

/// Whether the output is what the page shows, apart from white space and what varies. A `…` by itself is any text.
fn fits(shown: &str, output: &str) -> bool {
    let varies = Regex::new(&VARIES.join("|")).unwrap();
    let words = |text: &str| Vec::from_iter(varies.replace_all(text, "#").split_whitespace().map(str::to_owned));
    let pattern = |word: &String| if word == "…" { "(.* )?".into() } else { regex::escape(word) + " " };
    let pattern: String = words(shown).iter().map(pattern).collect();
    Regex::new(&format!("^{pattern}$")).unwrap().is_match(&(words(output).join(" ") + " "))
}

/// Somebody who types what the page says.
struct Reader {
    steps: VecDeque<Step>,
    daemon: Option<Daemon>,
    shell: Postroom,
    /// The answers that lead to the test's servers, by the start of their question.
    own_answers: [(&'static str, String); 3],
}

impl Reader {
    /// Goes on until the next command is this one.
    fn follow_until(&mut self, command: &str) {
        while self.steps.front().unwrap_or_else(|| panic!("the page has no `{command}` here")).command != command {
            self.follow_one();
        }
    }

    fn follow_one(&mut self) {
        let step = self.steps.pop_front().unwrap();
        if step.command == "postroom run" {
            self.daemon.take().map(Daemon::stop);
            let daemon = self.shell.start_with(&["-c", "exec postroom run"]);
            self.expect(&step, PATIENCE, || daemon.logged());
            self.daemon = Some(daemon);
            return;
        }
        let typed = step.answers.iter().map(|(question, answer)| {
            self.own_answers.iter().find(|(start, _)| question.starts_with(start)).map_or(answer, |(_, own)| own)
        });
        self.shell.input = typed.map(|answer| format!("{answer}\n")).collect();
        // This Dovecot has no certificate.
        let line = step.command.replace("postroom init", "postroom init --tls none") + " 2>&1";
        // These only look, so they can be repeated until the daemon has caught up.
        let looks = ["postroom log", "postroom status"].iter().any(|command| line.starts_with(command));
        let patience = if looks { PATIENCE } else { Duration::ZERO };
        self.expect(&step, patience, || self.shell.run(&["-c", &line]).exits(0).stdout);
    }

    fn expect(&self, step: &Step, patience: Duration, output: impl Fn() -> String) {
        let (folder, deadline) = (self.shell.path("").canonicalize().unwrap(), Instant::now() + patience);
        loop {
            let output = output().replace(folder.to_str().unwrap(), FOLDER);
            if fits(&step.output, &output) {
                return;
            }
            let Step { command, output: shown, .. } = step;
            assert!(Instant::now() < deadline, "`{command}` printed:\n{output}\nbut {FIRST_HOUR} shows:\n{shown}");
            sleep(Duration::from_millis(50));
        }
    }
}

fn complaint(from: &str, subject: &str, trouble: &str) -> Mail {
    let text = format!("Hello,\n\n{trouble}. This is unacceptable. I am very disappointed and I want a refund.");
    Mail::new(from, subject, &text).with("To", ADDRESS)
}

fn promotion(subject: &str) -> Mail {
    Mail::promotion(subject).with("To", ADDRESS)
}

#[test]
fn each_command_of_the_first_hour_prints_what_the_page_shows() {
    let (dovecot, slack) = (Dovecot::start(), Receiver::start());
    slack.answer(200, "ok");
    let mailbox = dovecot.mailbox_of(ADDRESS);
    let slack_has = |words: &str| slack.requests().iter().any(|request| request.json().to_string().contains(words));
    let own_answers = [
        ("IMAP server", format!("127.0.0.1:{}", dovecot.port.number)),
        ("Password", PASSWORD.into()),
        ("The webhook's URL", slack.url("/slack")),
    ];
    let page = read_text(&Path::new(env!("CARGO_MANIFEST_DIR")).join(FIRST_HOUR));
    let mut reader = Reader { steps: steps(&page), daemon: None, shell: shell(), own_answers };

    let last_week = Utc::now() - TimeDelta::days(5);
    let past = [
        complaint("ida@example.org", "The lamp arrived broken", "The lamp from order #50311 arrived broken"),
        promotion("40% off this weekend"),
    ];
    mailbox.append(INBOX, "", last_week, past.map(|mail| mail.with("Date", &last_week.to_rfc2822()).bytes()));
    reader.follow_until("postroom log");
    assert!(slack_has("Hello from Postroom"));

    // A mail that arrives during it may be seen twice, which `why` would mention.
    let reconciled = "SELECT count(*) FROM reconciliations WHERE ended = 1";
    wait_until("the first reconciliation is done", || Session::sqlite(&reader.shell).number(reconciled) == 1);
    let question = "Hello,\n\nDo you ship to Norway, and what does it cost?\n\nWen";
    mailbox.deliver([
        &complaint("priya@example.net", "Charged twice", "I was charged twice for order #50388"),
        &promotion("Our summer sale"),
        &Mail::new("wen@example.org", "Do you ship to Norway?", question).with("To", ADDRESS),
    ]);
    reader.follow_until("postroom log --after 3");
    let inbox = mailbox.list(INBOX);
    assert!(inbox.len() == 5 && inbox.iter().all(|mail| mail.flags.is_empty()), "{inbox:?}");
    assert!(!slack_has("Complaint: Charged twice"));

    mailbox.deliver([
        &complaint("jonas@example.org", "Shade arrived cracked", "The shade in order #50402 arrived broken"),
        &promotion("Last chance: 40% off"),
    ]);
    reader.follow_until("postroom undo 5");
    assert_eq!(mailbox.subjects("Archive"), ["Last chance: 40% off"]);
    assert!(slack_has("Complaint: Shade arrived cracked"));

    while !reader.steps.is_empty() {
        reader.follow_one();
    }
    assert!(mailbox.subjects("Archive").is_empty());
    reader.daemon.unwrap().stop();
}

#[test]
fn output_fits_the_page_only_where_it_differs_in_what_varies() {
    let shown = "Orders   50388\nHistory  2026-12-31 11:59:00 CET  Received, …\nDone.";
    assert!(fits(shown, "Orders 50388\nHistory 2027-06-01 08:00:00 CEST Received, 297 bytes.\nLabelled.\nDone."));
    assert!(!fits(shown, "Orders 50389\nHistory 2027-06-01 08:00:00 CEST Received, 297 bytes.\nDone."));
    assert!(!fits(shown, "Orders 50388\nHistory 2027-06-01 08:00:00 CEST Received, 297 bytes.\nDone.\nA warning."));
}
