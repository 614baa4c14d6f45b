//! The three mails. They read like anybody's, and hold no link, since filters rewrite links.

use chrono::{DateTime, Datelike, TimeDelta, Utc};
use maud::html;

use crate::connector::tag;
use crate::domain::action::Letter;
use crate::domain::message::Contact;
use crate::domain::person::Person;
use crate::evidence::gates::MAILS;
use crate::evidence::keys::Keys;

/// The role that the invitation has in its tag.
pub const INVITATION: u8 = 1;
const MEETING_LENGTH: TimeDelta = TimeDelta::minutes(30);

const PROMOTION: [&str; 4] = [
    "Our seasonal sale is on",
    "Save 30% on notebooks, pens and desk lamps, with free shipping on everything. Use code DESK30 at checkout.",
    "Shop now: this offer ends on Sunday, and the new arrivals are selling fast.",
    "You are receiving this email because you joined our list. To unsubscribe, reply with the word stop.",
];

/// What the three mails are made from.
pub struct Script<'a> {
    pub run: &'a str,
    pub order_id: &'a str,
    pub sender: &'a str,
    pub recipient: &'a str,
    pub owner: &'a Person,
    pub now: DateTime<Utc>,
}

pub fn new_order_id() -> String {
    format!("ORD-{}", rand::random_range(10_000_000..100_000_000))
}

impl Script<'_> {
    /// The meeting, the complaint and the promotion.
    pub fn letters(&self, keys: &Keys) -> [Letter; MAILS] {
        let letter = |role, subject: &str, text: String| Letter {
            to: Contact { name: None, address: self.recipient.to_owned() },
            subject: tag::sign(keys, self.run, role, subject, &text),
            text,
            html: None,
            calendar: None,
            unsubscribe: None,
        };
        let (start, order) = (self.meeting_start(), self.order_id);
        let meeting = format!(
            "Hello,\n\nCould we meet on {} to go through the plan for next quarter?\n\
             Half an hour should be enough.\n\nThank you\n",
            tag::spoken(start)
        );
        let complaint = format!(
            "Hello,\n\nMy order {order} arrived damaged: the lamp is broken and does not work.\n\
             I wrote to you last week and have had no reply. This is unacceptable, and I am very disappointed.\n\
             I want a refund.\n\nRegards\n"
        );
        let page = html! { @for paragraph in PROMOTION { p { (paragraph) } } };
        [
            Letter {
                calendar: Some(self.invitation(start)),
                ..letter(INVITATION, "Invitation: Quarterly planning", meeting)
            },
            letter(2, &format!("My order {order} arrived damaged"), complaint),
            Letter {
                html: Some(page.into_string()),
                unsubscribe: Some(format!("<mailto:{}?subject=stop>", self.sender)),
                ..letter(3, "30% off everything for your desk", PROMOTION.join("\n\n"))
            },
        ]
    }

    /// An hour into a working day of next week.
    fn meeting_start(&self) -> DateTime<Utc> {
        let Person { timezone, working_hours: hours, .. } = self.owner;
        let week = self.now.with_timezone(timezone).date_naive().iter_days().skip(7).take(7);
        let mut starts = week.filter(|day| hours.days.contains(&day.weekday())).map(|day| day.and_time(hours.start));
        let opening = starts.find_map(|start| start.and_local_timezone(*timezone).earliest());
        opening.map_or(self.now + TimeDelta::days(7), |opening| opening.to_utc() + TimeDelta::hours(1))
    }

    fn invitation(&self, start: DateTime<Utc>) -> String {
        let time = |time: DateTime<Utc>| time.format("%Y%m%dT%H%M%SZ");
        let lines = [
            "BEGIN:VCALENDAR",
            "VERSION:2.0",
            "PRODID:-//Postroom//Postroom//EN",
            "METHOD:REQUEST",
            "BEGIN:VEVENT",
            &format!("UID:planning-{}", self.run),
            "SEQUENCE:0",
            &format!("DTSTAMP:{}", time(self.now)),
            &format!("DTSTART:{}", time(start)),
            &format!("DTEND:{}", time(start + MEETING_LENGTH)),
            "SUMMARY:Quarterly planning",
            &format!("ORGANIZER:mailto:{}", self.sender),
            "ATTENDEE;ROLE=REQ-PARTICIPANT;PARTSTAT=NEEDS-ACTION;RSVP=TRUE:",
            &format!(" mailto:{}", self.recipient),
            "END:VEVENT",
            "END:VCALENDAR",
            "",
        ];
        lines.join("\r\n")
    }
}
