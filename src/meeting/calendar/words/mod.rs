//! The time that a request in plain words asks for.
//!
//! A small grammar, and not a general one for dates: what matters here is telling the time that is asked for from
//! those that are only mentioned, and giving none in doubt. Its tables are constants, so it costs nothing until used.

mod chinese;
mod english;
mod european;
mod figures;
mod japanese;
mod mention;
mod piece;
mod resolve;
mod zones;

use chrono::{Datelike, TimeDelta};

use self::mention::{Mention, mentions};
use self::piece::{Piece, pieces};
pub use self::resolve::{Origin, Wall};
use super::Span;
use crate::domain::language;
use crate::domain::text::cut;

const MAX_SUBJECT_BYTES: usize = 400;
const MAX_BODY_BYTES: usize = 4000;
/// A text with more times than this is a timetable.
const MAX_MENTIONS: usize = 16;
const WINDOWS_WITHIN: TimeDelta = TimeDelta::days(60);
const LENGTHS: std::ops::RangeInclusive<TimeDelta> = TimeDelta::minutes(5)..=TimeDelta::hours(8);

/// What a request in words asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wish {
    /// Absent unless the text names one time, beyond doubt.
    pub span: Option<Span>,
    /// The clock that `span` was read on.
    pub wall: Option<Wall>,
    /// Otherwise, the days and hours that it names, in order.
    pub windows: Vec<Span>,
    pub length: TimeDelta,
}

impl Wish {
    pub fn unclear(length: TimeDelta) -> Self {
        Self { span: None, wall: None, windows: Vec::new(), length }
    }
}

/// `length` is that of a meeting for which the text gives none.
pub fn wish(subject: &str, body: &str, origin: Origin, length: TimeDelta) -> Wish {
    if !(1970..3000).contains(&origin.sent.year()) {
        return Wish::unclear(length);
    }
    let above_signature = cut(body, MAX_BODY_BYTES).split("\n--\n").next().unwrap_or_default();
    let language = language::of(&[subject, above_signature]);
    let body = pieces(above_signature, language);
    let wish = read(&body, origin, length);
    // A subject may still name the time that the body calls off.
    let calls_off =
        body.iter().any(|piece| matches!(piece, Piece::Instead | Piece::Move | Piece::Not | Piece::LateNot));
    if wish.span.is_some() || (calls_off && body.iter().any(|piece| piece.is_time())) {
        return wish;
    }
    let subject = pieces(cut(subject, MAX_SUBJECT_BYTES), language);
    read(&[subject.as_slice(), &[Piece::Cue, Piece::Stop], &body].concat(), origin, length)
}

/// Whether the text speaks of meeting, names a time or asks a question.
pub fn asks(text: &str) -> bool {
    let pieces = pieces(cut(text, MAX_BODY_BYTES), language::of(&[text]));
    pieces.iter().any(|piece| piece.is_time() || matches!(piece, Piece::Cue | Piece::Meal(_)))
}

fn read(pieces: &[Piece], origin: Origin, usual: TimeDelta) -> Wish {
    let lengths = pieces.iter().filter_map(|piece| match piece {
        Piece::Length(length) if LENGTHS.contains(length) => Some(*length),
        _ => None,
    });
    let length = only(lengths).unwrap_or(usual);
    let asked = asked(mentions(pieces), origin);
    if asked.len() > MAX_MENTIONS {
        return Wish::unclear(length);
    }
    if let Some((span, wall)) = exact(&asked, origin, length) {
        return Wish { span: Some(span), wall: Some(wall), windows: Vec::new(), length: span.end - span.start };
    }

    let (mut windows, mut days) = (Vec::new(), Vec::new());
    let names_days = asked.iter().any(|mention| !mention.days.is_empty());
    for mut mention in asked {
        // "Thursday at 9 or 11"
        if mention.is_dated() {
            days.clone_from(&mention.days);
        } else {
            mention.days.clone_from(&days);
        }
        if !(names_days && mention.days.is_empty()) {
            windows.extend(origin.windows(&mention, length));
        }
    }
    windows.sort_unstable();
    windows.dedup();
    let first = windows.first().copied();
    windows.retain(|window| first.is_some_and(|first| window.end - first.start < WINDOWS_WITHIN));
    Wish { windows, ..Wish::unclear(length) }
}

/// The mentions that may be the time asked for, each with the zone and the week that the text has set.
fn asked(all: Vec<Mention>, origin: Origin) -> Vec<Mention> {
    let mut all: Vec<_> = all.into_iter().flat_map(|mention| origin.readings(mention)).collect();
    let is_timed = |mention: &Mention| mention.is_dated() || mention.start.is_some() || mention.part.is_some();
    let mut zones = all.iter().filter(|mention| !is_timed(mention)).filter_map(|mention| mention.zone).peekable();
    let zone = zones.peek().is_some().then(|| only(zones).unwrap_or(zones::Zone::Unknown));
    all.iter_mut().for_each(|mention| mention.zone = mention.zone.or(zone));
    all.retain(|mention| is_timed(mention) && !mention.refused && !origin.is_past(mention));
    all.retain(|mention| !origin.is_stamp(mention));
    if all.iter().any(|mention| mention.cued) {
        all.retain(|mention| mention.cued);
    }
    let mut week = None;
    for mention in &mut all {
        let is_bare = matches!(mention.days.as_slice(), [piece::Day::Weekday(_, None)]);
        mention.week = mention.week.or(week.filter(|_| is_bare));
        week = mention.week.or(week);
    }
    all
}

fn exact(asked: &[Mention], origin: Origin, length: TimeDelta) -> Option<(Span, Wall)> {
    if asked.iter().any(Mention::is_alternative) {
        return None;
    }
    let (whole, partial): (Vec<_>, Vec<_>) = asked.iter().partition(|one| !one.days.is_empty() && one.start.is_some());
    if let Some(first) = whole.first() {
        // "We said Thursday at 9. I cannot make it. Next week?"
        let is_withdrawn = partial.iter().any(|other| other.refusals > first.refusals);
        let readings = whole.iter().map(|mention| origin.exact(mention, length)).collect::<Option<Vec<_>>>()?;
        only(readings.iter().map(|(span, _)| span.start)).filter(|_| !is_withdrawn)?;
        return readings.into_iter().max_by_key(|(span, _)| span.end);
    }
    // "On Thursday we could meet at 9"
    let clock = only(partial.iter().filter_map(|mention| mention.start))?;
    let timed = partial.iter().find(|mention| mention.start == Some(clock))?;
    let readings = partial.iter().filter(|mention| !mention.days.is_empty()).map(|dated| {
        let joined = Mention {
            days: dated.days.clone(),
            week: dated.week.or(timed.week),
            part: timed.part.or(dated.part),
            meal: timed.meal.or(dated.meal),
            zone: timed.zone.or(dated.zone),
            bound: timed.bound.or(dated.bound),
            doubt: timed.doubt || dated.doubt || timed.refusals != dated.refusals,
            ..(*timed).clone()
        };
        origin.exact(&joined, length)
    });
    only(readings)?
}

/// The value that all items have, if there are any.
fn only<T: PartialEq>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|first| items.all(|item| item == *first))
}
