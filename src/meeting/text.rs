//! What a reply to a request says. It is never told what the clash is.

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta, Utc};
use chrono_tz::Tz;

use super::Request;
use crate::domain::language;
use crate::domain::language::templates::Phrasebook;
use crate::domain::message::Message;
use crate::domain::person::Person;
use crate::domain::verdict::Answer;
use crate::meeting::calendar::{Decision, Span, Wall};

pub struct Writer<'a> {
    request: &'a Request,
    language: &'static str,
    book: Phrasebook,
    zone: Tz,
}

impl<'a> Writer<'a> {
    /// In the language of the subject and of `new_text`, which is what the sender wrote without what they quote.
    pub fn new(message: &Message, new_text: &str, request: &'a Request, owner: &Person) -> Self {
        let summary = request.invitation().and_then(|invitation| invitation.summary.as_deref());
        let language = language::of(&[&message.subject, summary.unwrap_or_default(), new_text]);
        Self { request, language, book: owner.meetings.templates.phrasebook(language), zone: owner.timezone }
    }

    /// The answer with a greeting and a signature.
    pub fn letter(&self, answer: &str, name: Option<&str>) -> String {
        let letter = self.book.fill("letter", &[("text", answer), ("name", name.unwrap_or_default())]);
        format!("{}\n", letter.trim_end().trim_end_matches(','))
    }

    pub fn answer(&self, decision: &Decision, now: DateTime<Utc>) -> String {
        let invitation = self.request.invitation();
        let form = match invitation {
            Some(invitation) if invitation.is_counter => "_request",
            Some(invitation) if invitation.is_series() => "_series",
            Some(_) => "",
            None => "_request",
        };
        let asked = self.request.asked(now).and_then(|asked| asked.first().copied());
        let when = asked.map(|span| self.when(span, invitation.is_some_and(|invitation| invitation.all_day)));
        let times: Vec<_> = decision.free.iter().map(|&span| format!("- {}", self.when(span, false).trim())).collect();
        let (when, list) = (when.unwrap_or_default(), times.join("\n"));
        let say = |name: &str| self.book.fill(name, &[("when", &when), ("times", &list)]);
        match decision.answer {
            Answer::Accept => say(&format!("accept{form}")),
            Answer::Decline => {
                let others = match form {
                    _ if times.is_empty() => "no_other_time",
                    "_series" => "instead_series",
                    _ => "instead",
                };
                format!("{}\n\n{}", say(&format!("decline{form}")), say(others))
            }
            Answer::Unknown if invitation.is_some() || asked.is_some() => say("unknown"),
            Answer::Unknown => say(if times.is_empty() { "no_offer" } else { "offer" }),
        }
    }

    fn when(&self, span: Span, all_day: bool) -> String {
        let [start, end] = [span.start, span.end].map(|time| Wall::Zone(self.zone).local(time));
        let range = |from: &str, until: &str| self.book.fill("range", &[("from", from), ("until", until)]);
        if all_day {
            let (first, last) = (self.day(start), self.day(end - TimeDelta::seconds(1)));
            return if first == last { first } else { range(&first, &last) };
        }
        let times = if start == end {
            self.moment(start)
        } else if start.date() == end.date() {
            format!("{}-{}", self.moment(start), end.format("%H:%M"))
        } else {
            range(&self.moment(start), &self.moment(end))
        };
        let zone = match (self.language, self.zone) {
            ("zh", Tz::Asia__Shanghai) => "北京时间",
            ("ja", Tz::Asia__Tokyo) => "日本時間",
            _ => self.zone.name(),
        };
        let when = self.book.fill("zoned", &[("when", &times), ("zone", zone)]);

        let Request::Words { wish, .. } = self.request else { return when };
        let Some(theirs) = wish.wall.map(|wall| wall.local(span.start)).filter(|theirs| *theirs != start) else {
            return when;
        };
        let time = if theirs.date() == start.date() { theirs.format("%H:%M").to_string() } else { self.moment(theirs) };
        self.book.fill("senders_time", &[("when", &when), ("time", &time)])
    }

    fn moment(&self, time: NaiveDateTime) -> String {
        self.book.fill("moment", &[("day", &self.day(time)), ("time", &time.format("%H:%M").to_string())])
    }

    fn day(&self, time: NaiveDateTime) -> String {
        let weekday = self.book.word("weekdays", time.weekday().num_days_from_monday());
        let month = self.book.word("months", time.month0());
        let (day, year) = (time.day().to_string(), time.year().to_string());
        self.book.fill("day", &[("weekday", weekday), ("day", &day), ("month", month), ("year", &year)])
    }
}
