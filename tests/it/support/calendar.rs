//! Sample calendars, with dates that follow the clock.

use chrono::{DateTime, Datelike, Days, TimeDelta, Utc, Weekday};
use chrono_tz::Europe::Berlin;

use super::OWNER;

pub const ORGANIZER: &str = "ingrid.valtersen@example.org";

/// That hour in the owner's zone, on the first such weekday that is at least a week away.
pub fn next(weekday: Weekday, hour: u32) -> DateTime<Utc> {
    weeks_after_next(0, weekday, hour)
}

pub fn weeks_after_next(weeks: u64, weekday: Weekday, hour: u32) -> DateTime<Utc> {
    let first = Utc::now().date_naive() + Days::new(7 * (weeks + 1));
    let day = first.iter_days().find(|day| day.weekday() == weekday).unwrap();
    day.and_hms_opt(hour, 0, 0).unwrap().and_local_timezone(Berlin).unwrap().to_utc()
}

/// The owner's wall-clock time, as it follows a TZID.
pub fn local(time: DateTime<Utc>) -> String {
    time.with_timezone(&Berlin).format("%Y%m%dT%H%M%S").to_string()
}

fn utc(time: DateTime<Utc>) -> String {
    time.format("%Y%m%dT%H%M%SZ").to_string()
}

#[derive(Clone)]
pub struct Event {
    pub uid: String,
    pub summary: String,
    lines: Vec<String>,
}

impl Event {
    /// An event whose times are still to be given.
    pub fn new(summary: &str) -> Self {
        Self { uid: format!("{:x}@example.org", rand::random::<u64>()), summary: summary.to_owned(), lines: Vec::new() }
    }

    /// An event of one hour.
    pub fn at(summary: &str, start: DateTime<Utc>) -> Self {
        let end = start + TimeDelta::hours(1);
        Self::new(summary).line(format!("DTSTART:{}", utc(start))).line(format!("DTEND:{}", utc(end)))
    }

    pub fn line(mut self, line: impl Into<String>) -> Self {
        self.lines.push(line.into());
        self
    }

    /// An iTIP REQUEST to the owner.
    pub fn request(&self) -> String {
        self.itip("REQUEST")
    }

    /// The same meeting at another time, in a later revision.
    pub fn moved(&self, start: DateTime<Utc>, sequence: u32) -> Self {
        Self { uid: self.uid.clone(), ..Self::at(&self.summary, start).line(format!("SEQUENCE:{sequence}")) }
    }

    pub fn itip(&self, method: &str) -> String {
        let event = self
            .clone()
            .line(format!("ORGANIZER;CN=Ingrid Valtersen:mailto:{ORGANIZER}"))
            .line(format!("ATTENDEE;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:mailto:{OWNER}"))
            .line("ATTENDEE;PARTSTAT=ACCEPTED:mailto:third@example.org");
        let revised = self.lines.iter().any(|line| line.starts_with("SEQUENCE"));
        let event = if revised { event } else { event.line("SEQUENCE:2") };
        wrap(&format!("METHOD:{method}\r\n{}", event.text()))
    }

    fn text(&self) -> String {
        let (Self { uid, summary, .. }, stamp, lines) = (self, utc(Utc::now()), self.lines.join("\r\n"));
        format!("BEGIN:VEVENT\r\nUID:{uid}\r\nDTSTAMP:{stamp}\r\nSUMMARY:{summary}\r\n{lines}\r\nEND:VEVENT\r\n")
    }
}

pub fn calendar(events: &[Event]) -> String {
    wrap(&events.iter().map(Event::text).collect::<String>())
}

fn wrap(content: &str) -> String {
    format!("BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Example//Tests//EN\r\n{content}END:VCALENDAR\r\n")
}
