//! A mention placed in time, from when and where its message was written. In doubt it gives nothing.

use chrono::{
    DateTime, Datelike, Days, FixedOffset, Months, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, Utc,
};
use chrono_tz::{TZ_VARIANTS, Tz};

use super::mention::Mention;
use super::piece::{Clock, Day, Dial, Part, Side};
use super::zones::Zone;
use crate::domain::local_time::to_utc;
use crate::meeting::calendar::Span;

/// A date without a year that would lie further ahead than this is one in the recent past.
const YEARLESS_WITHIN: TimeDelta = TimeDelta::days(300);
const DATED_WITHIN: TimeDelta = TimeDelta::days(3 * 366);
const STAMP_WITHIN: TimeDelta = TimeDelta::minutes(3);
/// A longer range says when the sender is free, not how long to meet.
const LONGEST_RANGE: TimeDelta = TimeDelta::hours(4);

/// When a message was written, and the owner's zone.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub sent: DateTime<FixedOffset>,
    pub owner: Tz,
}

/// The wall clock that a time is read on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wall {
    Zone(Tz),
    Offset(FixedOffset),
}

impl Wall {
    pub fn local(self, time: DateTime<Utc>) -> NaiveDateTime {
        match self {
            Self::Zone(zone) => time.with_timezone(&zone).naive_local(),
            Self::Offset(offset) => time.with_timezone(&offset).naive_local(),
        }
    }

    fn instant(self, local: NaiveDateTime) -> Option<DateTime<Utc>> {
        match self {
            Self::Zone(zone) => to_utc(local, zone),
            Self::Offset(offset) => Some(local.checked_sub_offset(offset)?.and_utc()),
        }
    }
}

fn offset_at(zone: Tz, time: DateTime<Utc>) -> FixedOffset {
    time.with_timezone(&zone).offset().fix()
}

impl Origin {
    /// Many servers and all chats write UTC, wherever the sender is.
    fn senders_offset(self) -> Option<FixedOffset> {
        Some(*self.sent.offset()).filter(|offset| offset.local_minus_utc() != 0)
    }

    /// Whether the message's date has an offset that `zone` uses in summer or in winter.
    fn fits(self, zone: Tz) -> bool {
        let seasons = [0, 120, 240].map(|days| offset_at(zone, self.sent.to_utc() + TimeDelta::days(days)));
        self.senders_offset().is_some_and(|offset| seasons.contains(&offset))
    }

    /// `near` is about when the meeting is.
    fn wall(self, zone: Option<Zone>, near: DateTime<Utc>) -> Option<Wall> {
        match (zone, self.senders_offset()) {
            (Some(Zone::Owners), _) | (None, None) => Some(Wall::Zone(self.owner)),
            (None | Some(Zone::Senders), _) if self.fits(self.owner) => Some(Wall::Zone(self.owner)),
            (None | Some(Zone::Senders), Some(offset)) => {
                // An offset does not tell whether the sender's clocks change before the meeting.
                let mut zones = TZ_VARIANTS.iter().filter(|zone| offset_at(**zone, self.sent.to_utc()) == offset);
                zones.all(|zone| offset_at(*zone, near) == offset).then_some(Wall::Offset(offset))
            }
            (Some(Zone::Offset(seconds)), _) => FixedOffset::east_opt(seconds).map(Wall::Offset),
            (Some(Zone::Among(zones)), senders) => {
                let agree = |zones: &[Tz]| {
                    let first = *zones.first()?;
                    zones
                        .iter()
                        .all(|zone| offset_at(*zone, near) == offset_at(first, near))
                        .then_some(Wall::Zone(first))
                };
                let is_meant = |zone: &Tz| if senders.is_some() { self.fits(*zone) } else { *zone == self.owner };
                agree(zones).or_else(|| agree(&zones.iter().copied().filter(is_meant).collect::<Vec<_>>()))
            }
            (Some(Zone::Senders | Zone::Unknown), _) => None,
        }
    }

    /// The sender's own day.
    fn today(self, zone: Option<Zone>) -> NaiveDate {
        let sent = self.sent.to_utc();
        let wall = self.senders_offset().map(Wall::Offset).or_else(|| self.wall(zone, sent));
        wall.unwrap_or(Wall::Zone(self.owner)).local(sent).date()
    }

    pub fn is_past(self, mention: &Mention) -> bool {
        let today = self.today(mention.zone);
        mention.days.iter().any(|day| match *day {
            Day::After(days) => days < 0,
            Day::Date { year: Some(_), .. } => dates(*day, today).iter().any(|date| *date < today),
            _ => false,
        })
    }

    /// Whether it is the moment at which the message was sent, as a form states it.
    pub fn is_stamp(self, mention: &Mention) -> bool {
        let has_year = |day: &Day| matches!(day, Day::Date { year: Some(_), .. } | Day::Either { year: Some(_), .. });
        let start = self.exact(mention, TimeDelta::zero()).map(|(span, _)| span.start);
        mention.days.iter().any(has_year)
            && start.is_some_and(|start| (start - self.sent.to_utc()).abs() <= STAMP_WITHIN)
    }

    /// The mention with "jeudi prochain" made definite. While this week's Thursday is still to come, people mean
    /// either that or the one after, so both are given.
    pub fn readings(self, mention: Mention) -> Vec<Mention> {
        let with = |weeks, after_or| {
            let definite = |day: &Day| if let Day::Next(weekday) = day { Day::Weekday(*weekday, weeks) } else { *day };
            Mention { days: mention.days.iter().map(definite).collect(), after_or, ..mention.clone() }
        };
        let today = self.today(mention.zone).weekday().num_days_from_monday();
        match mention.days.as_slice() {
            [Day::Next(weekday)] if mention.week.is_none() && weekday.num_days_from_monday() > today => {
                vec![with(Some(0), mention.after_or), with(Some(1), true)]
            }
            _ => vec![with(Some(1), mention.after_or)],
        }
    }

    fn date(self, mention: &Mention) -> Option<NaiveDate> {
        let today = self.today(mention.zone);
        let weekday = mention.days.iter().find_map(|day| match day {
            Day::Weekday(weekday, weeks) => Some((*weekday, *weeks)),
            _ => None,
        });
        let mut others =
            mention.days.iter().filter(|day| !matches!(day, Day::Weekday(..))).map(|day| dates(*day, today));
        if let Some(mut dates) = others.next() {
            others.for_each(|other| dates.retain(|date| other.contains(date)));
            dates.retain(|date| *date >= today && weekday.is_none_or(|(weekday, _)| date.weekday() == weekday));
            dates.dedup();
            let is_shifted = mention.week == Some(None) && mention.days.iter().any(|day| matches!(day, Day::After(_)));
            return dates.pop().filter(|_| dates.is_empty() && !is_shifted);
        }
        let (weekday, weeks) = weekday?;
        let this_week = monday(today) + Days::new(weekday.num_days_from_monday().into());
        let weeks = match mention.week {
            Some(weeks) => Some(weeks?),
            None => weeks,
        };
        let weeks = match weeks {
            // On a Thursday, "Thursday" may be today or in a week, unless the hour has gone by.
            None if this_week == today => {
                let start = times(mention)?.0;
                let now = self.wall(mention.zone, self.sent.to_utc())?.local(self.sent.to_utc());
                (today.and_time(start) <= now).then_some(1)?
            }
            None | Some(0) => i64::from(this_week < today),
            Some(weeks) => weeks,
        };
        Some(this_week + TimeDelta::weeks(weeks))
    }

    fn place(self, mention: &Mention, from: NaiveDateTime, until: NaiveDateTime) -> Option<(Span, Wall)> {
        let wall = self.wall(mention.zone, from.and_utc())?;
        Some((Span { start: wall.instant(from)?, end: wall.instant(until)? }, wall))
    }

    /// The meeting, if the mention says just when it is.
    pub fn exact(self, mention: &Mention, length: TimeDelta) -> Option<(Span, Wall)> {
        if mention.doubt || mention.bound.is_some() {
            return None;
        }
        let (date, (start, end)) = (self.date(mention)?, times(mention)?);
        let length = end.map_or(Some(length), |end| Some(end - start).filter(|range| *range <= LONGEST_RANGE))?;
        self.place(mention, date.and_time(start), date.and_time(start) + length)
    }

    /// The stretches of time that the mention leaves open, one for each day.
    pub fn windows(self, mention: &Mention, length: TimeDelta) -> Vec<Span> {
        if let Some((span, _)) = self.exact(mention, length) {
            return vec![span];
        }
        let hours = |from, until| (TimeDelta::hours(from), TimeDelta::hours(until));
        let (mut from, mut until) = match mention.part.or(mention.meal) {
            Some(Part::Morning) => hours(0, 12),
            Some(Part::Midday) => hours(12, 14),
            Some(Part::Afternoon) => hours(12, 18),
            Some(Part::Evening) => hours(17, 24),
            None => hours(0, 24),
        };
        let since_midnight = |time: NaiveTime| time - NaiveTime::MIN;
        match (times(mention), mention.bound) {
            (Some((start, Some(end))), _) => (from, until) = (since_midnight(start), since_midnight(end)),
            (Some((start, None)), Some(Side::After)) => from = since_midnight(start),
            (Some((start, None)), Some(Side::Before)) => until = since_midnight(start),
            // "after Thursday"
            (None, Some(_)) => return Vec::new(),
            _ => {}
        }
        let days: Vec<_> = match (mention.days.as_slice(), mention.week) {
            ([], Some(Some(weeks))) => {
                (monday(self.today(mention.zone)) + TimeDelta::weeks(weeks)).iter_days().take(7).collect()
            }
            _ => self.date(mention).into_iter().collect(),
        };
        let midnights = days.into_iter().map(|day| day.and_time(NaiveTime::MIN));
        midnights.filter_map(|day| self.place(mention, day + from, day + until)).map(|(span, _)| span).collect()
    }
}

fn monday(day: NaiveDate) -> NaiveDate {
    day - Days::new(day.weekday().num_days_from_monday().into())
}

/// The dates that `day` may be.
fn dates(day: Day, today: NaiveDate) -> Vec<NaiveDate> {
    let in_month = |ahead, day| (today.with_day(1)? + Months::new(ahead)).with_day(day);
    let date = |year: Option<u32>, month, day| match year {
        Some(year) => {
            NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day).filter(|date| *date - today < DATED_WITHIN)
        }
        None => {
            let mut dates =
                (today.year()..=today.year() + 1).filter_map(|year| NaiveDate::from_ymd_opt(year, month, day));
            dates.find(|date| *date >= today).filter(|date| *date - today <= YEARLESS_WITHIN)
        }
    };
    let dates = match day {
        Day::After(days) => [Some(today + TimeDelta::days(days)).filter(|date| *date - today < DATED_WITHIN), None],
        Day::Date { year, month: Some(month), day } => [date(year, month, day), None],
        Day::Date { month: None, day, .. } => [in_month(u32::from(day < today.day()), day), None],
        Day::OfNextMonth(day) => [in_month(1, day), None],
        Day::Either { year, one, other } => [date(year, one, other), date(year, other, one)],
        Day::Weekday(..) | Day::Next(_) => [None, None],
    };
    dates.into_iter().flatten().collect()
}

/// The start, and the end if one is given.
fn times(mention: &Mention) -> Option<(NaiveTime, Option<NaiveTime>)> {
    let (start, part) = (mention.start?, mention.part.or(mention.meal));
    let Some(end) = mention.end else { return Some((time(start, part)?, None)) };
    let readings = |clock: Clock| {
        let open = clock.dial == Dial::Unsaid && (1..=12).contains(&clock.hour);
        let dials = if open { [Dial::Am, Dial::Pm] } else { [clock.dial; 2] };
        dials.into_iter().filter_map(move |dial| time(Clock { dial, ..clock }, None))
    };
    let start = match end.dial {
        // In "11-1pm" the end tells the start.
        Dial::Am | Dial::Pm => readings(start).filter(|start| Some(*start) < time(end, None)).max()?,
        _ => time(start, part)?,
    };
    Some((start, Some(readings(end).find(|end| *end > start)?)))
}

fn time(Clock { hour, minute, dial }: Clock, part: Option<Part>) -> Option<NaiveTime> {
    let hour = match (dial, part, hour) {
        (Dial::Am, _, 13..) => return None,
        (_, _, 13..) => hour,
        (Dial::Am, ..) => hour % 12,
        (Dial::Pm, ..) | (_, Some(Part::Afternoon), 1..) => hour % 12 + 12,
        (_, Some(Part::Evening), 4..=11) | (_, Some(Part::Midday), 1..=3) => hour + 12,
        (_, Some(Part::Morning), ..=11) | (_, Some(Part::Midday), 10..) | (Dial::Padded, None, _) => hour,
        // People meet by day. Seven may be either.
        (_, None, 8..) => hour,
        (_, None, 1..=6) => hour + 12,
        _ => return None,
    };
    NaiveTime::from_hms_opt(hour, minute, 0)
}
