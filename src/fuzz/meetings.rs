//! Invitations, calendar files, and times in words.

use chrono::{DateTime, TimeDelta};

use super::{Target, bytes, handle, next_month};
use crate::domain::person::Person;
use crate::mail;
use crate::meeting::calendar::{self, Origin};

const CALENDAR_WORDS: &str = "BEGIN:VEVENT\r\n|END:VEVENT\r\n|;COUNT=2|;INTERVAL=9|;UNTIL=20280101|;BYSETPOS=-1|\
    ;BYMONTHDAY=-31|;BYWEEKNO=53|;BYYEARDAY=366|;BYHOUR=1,2|;BYDAY=-5SU|;WKST=SU|YEARLY|MONTHLY|DAILY|HOURLY|\
    ;VALUE=DATE|;VALUE=PERIOD|;RANGE=THISANDFUTURE|;TZID=Pacific/Apia|/P1D|P|W|T|Z|+|CANCELLED|^n|\\n";

const REQUESTS: [&str; 2] = [
    "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VTIMEZONE\r\nTZID:Own\r\n\
    BEGIN:STANDARD\r\nDTSTART:19961027T030000\r\nTZOFFSETFROM:+0200\r\nTZOFFSETTO:+0100\r\n\
    RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10\r\nEND:STANDARD\r\nEND:VTIMEZONE\r\n\
    BEGIN:VEVENT\r\nUID:1\r\nSUMMARY:Review\\, again\r\nDTSTART;TZID=Own:20270310T100000\r\nDURATION:PT1H30M\r\n\
    ORGANIZER;CN=\"Lee, A\":mailto:lee@example.org\r\nATTENDEE;PARTSTAT=NEEDS-ACTION:mailto:sam@example.com\r\n\
    SEQUENCE:1\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n",
    "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nBEGIN:VEVENT\r\nUID:2\r\nORGANIZER:mailto:lee@example.org\r\n\
    DTSTART;TZID=Europe/Berlin:20270308T090000\r\nDTEND;TZID=Europe/Berlin:20270308T100000\r\n\
    RRULE:FREQ=WEEKLY;INTERVAL=1;BYDAY=MO,TH;COUNT=12\r\nEXDATE:20270315T080000Z\r\n\
    RDATE;VALUE=PERIOD:20270320T080000Z/PT2H\r\nEND:VEVENT\r\nBEGIN:VEVENT\r\nUID:2\r\n\
    RECURRENCE-ID:20270311T080000Z\r\nDTSTART;VALUE=DATE:20270312\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n",
];
const CANCELLATION: &str = "BEGIN:VCALENDAR\r\nMETHOD:CANCEL\r\nBEGIN:VEVENT\r\nUID:2\r\nSEQUENCE:2\r\n\
    DTSTAMP:20270303T080000Z\r\nORGANIZER:mailto:lee@example.org\r\nRECURRENCE-ID:20270311T080000Z\r\n\
    DTSTART;TZID=W. Europe Standard Time:20270311T090000\r\nSTATUS:CANCELLED\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n";

pub const INVITATIONS: Target = Target {
    name: "invitations",
    samples: || bytes(REQUESTS.into_iter().chain([CANCELLATION])),
    words: CALENDAR_WORDS,
    check: invitation,
};

fn invitation(ics: &[u8]) -> bool {
    let head = "From: lee@example.org\r\nTo: sam@example.com\r\nContent-Type: text/calendar; method=REQUEST\r\n\r\n";
    let Ok(message) = mail::parse(&[head.as_bytes(), ics].concat()) else { return false };
    let (owner, parts) = (Person::sample(), &message.mail.as_ref().unwrap().calendars);
    for read in calendar::invitation(parts, owner.timezone).into_iter().chain(calendar::cancellation(parts, &owner)) {
        read.revision();
    }
    handle(&message) || calendar::is_notice(parts)
}

pub const CALENDARS: Target =
    Target { name: "calendars", samples: || bytes(REQUESTS), words: CALENDAR_WORDS, check: calendar_file };

fn calendar_file(ics: &[u8]) -> bool {
    let window = next_month();
    let Ok(busy) = calendar::busy(ics, window, &Person::sample()) else { return false };
    assert!(busy.iter().all(|busy| busy.span.start <= busy.span.end && busy.span.start <= window.end));
    true
}

pub const TIMES_IN_WORDS: Target = Target {
    name: "times_in_words",
    samples: || {
        bytes([
            "Could we meet next Thursday at 14:00?",
            "Let's meet next week. Would Wednesday at nine thirty suit you?",
            "Termin am 05.10.2027 von 10 bis 12 Uhr",
            "Dienstag um 15 Uhr kann ich leider doch nicht. Passt Donnerstag um 9?",
            "Un appel après-demain à trois heures et demie de l'après-midi ?",
            "Jeudi à 9h, heure de Montréal ?",
            "¿Quedamos el miércoles de la semana que viene a las 5 menos cuarto?",
            "Possiamo sentirci giovedì 16 settembre alle 11 per parlare del progetto?",
            "Podemos conversar amanhã às 9h, horário de Brasília?",
            "Zullen we donderdag om half drie afspreken?",
            "10月5日（火）14時30分からお時間をいただけますでしょうか。",
            "周四下午三点开会，大概一个半小时",
        ])
    },
    words: "tomorrow|next |last |noon|am|pm|years|hours|in 2 weeks|for 45 minutes| UTC-| CET|2027-03-28|February|until |\
        instead| or |nächsten |Viertel vor |Stunden|prochain|midi|próximo |media hora|domani|sexta|volgende week|\
        下周三|下午|点|半|月|号|小时|二十|北京时间|来週|午後|時間|〜",
    check: time_in_words,
};

fn time_in_words(raw: &[u8]) -> bool {
    const SENT: &str = "Mon, 13 Sep 2027 10:00:00 +0200";
    let text = String::from_utf8_lossy(raw);
    let origin = Origin { sent: DateTime::parse_from_rfc2822(SENT).unwrap(), owner: chrono_tz::Europe::Berlin };
    let wish = calendar::wish("", &text, origin, TimeDelta::minutes(30));
    assert!(wish.span.iter().chain(&wish.windows).all(|span| span.start <= span.end));
    let head = format!("From: lee@example.org\r\nTo: sam@example.com\r\nDate: {SENT}\r\nSubject: Meeting\r\n\r\n");
    if let Ok(message) = mail::parse(format!("{head}{text}").as_bytes()) {
        handle(&message);
    }
    wish.span.is_some()
}
