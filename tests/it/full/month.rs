//! A month of the real daemon under a moved clock. With `RECORD_MONTH=1` it replaces `validation/month`.

use std::fs;
use std::path::Path;
use std::process::Command;

use chrono::{DateTime, Days, Utc, Weekday};
use serde_json::json;

use crate::series::assert_the_page_answers_each_question;
use crate::support::api::Api;
use crate::support::calendar::{calendar, next};
use crate::support::llm::{Answer, Model};
use crate::support::mail::Mail;
use crate::support::maildir::Maildir;
use crate::support::postroom::Postroom;
use crate::support::process::run;
use crate::support::receiver::Receiver;
use crate::support::telegram::{CUSTOMER, Fault, GROUP, Telegram};
use crate::support::wait_until;

const DAYS: u64 = 30;
const KIMS_TOKEN: &str = "kims-own-token-1234";

struct Month {
    postroom: Postroom,
    maildir: Maildir,
    telegram: Telegram,
    channel: Receiver,
    model: Model,
    now: DateTime<Utc>,
    /// How many messages have come.
    messages: usize,
}

impl Month {
    fn new() -> Self {
        let (maildir, telegram, channel) = (Maildir::create(), Telegram::start(), Receiver::start());
        let (mut postroom, model) = (Postroom::watching(maildir.source()), Model::start("kimi"));
        let (mut llm, clock) = (model.table(), postroom.path("clock"));
        llm["triage"] = false.into();
        postroom.add("source", telegram.source()).add("notify", channel.channel()).calendar(&calendar(&[]));
        // The interval passes in real time, during which a day or two go by on the moved clock.
        postroom.set("llm", llm).set("seal_every", "1s").set("max_message_size", "1 MiB");
        postroom.set("person", json!([{ "id": "kim", "name": "Kim Example", "token": KIMS_TOKEN }]));
        postroom.fake_clock().env("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap()).env("FAKETIME_NO_CACHE", "1");
        Self { postroom, maildir, telegram, channel, model, now: Utc::now(), messages: 0 }
    }

    /// Moves every process to this time of a day of the month, which ended yesterday.
    fn at(&mut self, day: u64, hour: u32, minute: u32) {
        let date = Utc::now().date_naive() - Days::new(DAYS + 1 - day);
        self.now = date.and_hms_opt(hour, minute, 0).unwrap().and_utc();
        let offset = format!("{:+}", (self.now - Utc::now()).num_seconds());
        fs::rename(self.postroom.write("clock.new", offset), self.postroom.path("clock")).unwrap();
    }

    fn deliver(&mut self, mail: Mail) {
        self.maildir.deliver([&mail.with("Date", &self.now.to_rfc2822())]);
        self.messages += 1;
    }

    fn chat(&mut self, chat: i64, text: &str) {
        self.telegram.write(CUSTOMER, chat, text);
        self.messages += 1;
        self.settle();
    }

    fn settle(&self) {
        wait_until("the work is done", || {
            let log = self.postroom.log();
            let idle = log.iter().all(|one| one.state != "queued" && one.actions.iter().all(|a| a.state != "ready"));
            idle && log.len() >= self.messages
        });
    }

    fn ordinary_mail(&mut self, day: u64) {
        for number in 0..=day * 7 % 4 {
            let write = if number == 1 { Mail::promotion } else { Mail::personal };
            self.deliver(write(&format!("Mail {day}.{number}")));
        }
    }

    fn ordinary_days(&mut self, days: impl IntoIterator<Item = u64>) {
        for day in days {
            self.at(day, 9, 0);
            // The jump makes a reconciliation due, which would otherwise race the poll for the day's mail.
            self.operator(&["reconcile"]);
            self.ordinary_mail(day);
            self.settle();
        }
    }

    fn operator(&self, command: &[&str]) {
        self.postroom.run(command).exits(0);
        self.settle();
    }

    fn change_the_last_case(&self, verb: &str) {
        let cases = self.postroom.json(&["case", "list"]).exits(0).lines();
        self.operator(&["case", verb, cases.last().unwrap()["id"].as_str().unwrap()]);
    }
}

fn live(month: &mut Month) {
    month.at(1, 8, 0);
    let daemon = month.postroom.start();
    month.ordinary_days(1..=3);
    month.deliver(Mail::complaint("Shattered teapot"));
    month.settle();
    month.change_the_last_case("ack");
    month.ordinary_days([4]);
    month.change_the_last_case("resolve");
    month.ordinary_days([5]);
    month.chat(GROUP, &format!("Can we meet on {} at 10:00? Are you free?", next(Weekday::Thu, 10).format("%-d %B")));
    month.operator(&["approve", month.postroom.json(&["pending"]).exits(0).object()["id"].as_str().unwrap()]);
    month.ordinary_days(6..=8);

    daemon.kill();
    month.at(8, 12, 40);
    let daemon = month.postroom.start();
    month.ordinary_days(9..=11);
    month.channel.answer(400, "");
    let from = "Odile Marchetti <odile@example.net>";
    let text = "My order #QP-5521907 never arrived. This is unacceptable, and I want a refund.";
    month.deliver(Mail::new(from, "Missing parcel", text));
    month.postroom.wait_for("Missing parcel", &["escalate failed"]);
    month.ordinary_days([12]);
    month.at(13, 8, 30);
    month.channel.answer(200, "");
    month.ordinary_days([13]);
    wait_until("the escalation is delivered", || {
        month.postroom.logged("Missing parcel").actions()[0] == "escalate done"
    });
    month.deliver(Mail::new(from, "Still no parcel", text));
    month.settle();
    month.change_the_last_case("ack");
    month.ordinary_days(14..=15);

    daemon.stop();
    for day in [16, 17] {
        month.at(day, 9, 0);
        month.ordinary_mail(day);
    }
    month.at(17, 9, 30);
    let daemon = month.postroom.start();
    month.settle();
    month.ordinary_days(18..=20);
    month.model.queue([Answer::call("list_cases", json!({})), Answer::text("One case is not resolved yet.")]);
    month.operator(&["ask", "Which cases are open?"]);
    month.ordinary_days(21..=22);
    month.chat(CUSTOMER, "When do you open?");
    let path = format!("/api/messages/{}/reply", month.postroom.logged("When do you open?").id);
    Api::with_token(&daemon, KIMS_TOKEN).post(&path, json!({ "text": "At ten." }));
    month.settle();
    month.ordinary_days(23..=24);
    month.deliver(Mail::personal("Holiday film").body("text/plain", "frame\r\n".repeat(200_000)));
    month.settle();
    month.ordinary_days(25..=27);
    month.chat(CUSTOMER, "And on Sundays?");
    month.telegram.fail("sendMessage", [Fault::Page(502)]);
    month.postroom.run(&["reply", &month.postroom.logged("And on Sundays?").id, "We are closed."]).exits(1);
    month.ordinary_days(28..=DAYS);
    month.operator(&["reconcile"]);
    daemon.stop();
}

#[test]
fn a_month_with_a_crash_two_days_down_and_failures_is_reviewed_on_one_page() {
    let mut month = Month::new();
    live(&mut month);
    let postroom = &month.postroom;
    postroom.run(&["bundle", "show", "data/bundles", "--key", "data/signer.pub.pem", "--html", "review.html"]).exits(0);
    if std::env::var_os("RECORD_MONTH").is_some() {
        let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("validation/month");
        let archive = kept.join("bundles.tar.gz");
        let packing = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "-czf"];
        run(Command::new("tar").args(packing).arg(archive).arg("bundles").current_dir(postroom.path("data")));
        fs::copy(postroom.path("data/signer.pub.pem"), kept.join("operator.pub.pem")).unwrap();
        fs::copy(postroom.path("review.html"), kept.join("review.html")).unwrap();
    }
    assert_the_page_answers_each_question(&postroom.path("review.html"));
}
