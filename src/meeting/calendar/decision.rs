//! Whether the owner is free for a meeting, and if not, when else.

use chrono::{DateTime, Datelike, DurationRound, NaiveDateTime, TimeDelta, Utc};

use super::{Busy, Invitation, Span, Wish, plain_uid};
use crate::domain::local_time::{MAX_OFFSET, to_utc};
use crate::domain::person::Person;
use crate::domain::verdict::Answer;

/// How far from the asked day other times are looked for.
const SEARCH_BEFORE: TimeDelta = TimeDelta::days(3);
const SEARCH_AFTER: TimeDelta = TimeDelta::days(14);
const MAX_OFFERS: usize = 3;
const STEP: TimeDelta = TimeDelta::minutes(30);
/// A draft takes a while to be sent and read.
const NOTICE: TimeDelta = TimeDelta::hours(2);
/// The least gap between two offers on one day.
const APART: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub answer: Answer,
    /// Times to offer, in order, with a decline or for an unclear time. For a series, each is a time at which it could start.
    pub free: Vec<Span>,
}

/// `busy` covers `invitation.window(now)`, and is `None` when no calendar could be read.
pub fn decide(invitation: &Invitation, busy: Option<&[Busy]>, owner: &Person, now: DateTime<Utc>) -> Decision {
    let (Some(busy), Some(asked)) = (busy, invitation.asked(now)) else {
        return Decision { answer: Answer::Unknown, free: Vec::new() };
    };
    // Servers put an invitation in the calendar as it arrives, where it would clash with itself.
    let is_own_copy = |busy: &Busy| match &busy.uid {
        Some(uid) if !invitation.uid.is_empty() => plain_uid(uid) == plain_uid(&invitation.uid),
        _ => busy.unanswered && asked.contains(&busy.span),
    };
    let taken = Taken::new(busy.iter().filter(|busy| !is_own_copy(busy)), owner.meetings.gap);
    accept_or_decline(&asked, invitation.all_day, &taken, owner, now)
}

/// `busy` covers `wish.window(now)`, and is `None` when no calendar could be read.
pub fn decide_wish(wish: &Wish, busy: Option<&[Busy]>, owner: &Person, now: DateTime<Utc>) -> Decision {
    let Some(busy) = busy else { return Decision { answer: Answer::Unknown, free: Vec::new() } };
    let taken = Taken::new(busy.iter(), owner.meetings.gap);
    if let Some(span) = wish.span {
        // The mail may be an invitation that came without its calendar part, and this event the server's copy of it.
        if busy.iter().any(|busy| busy.unanswered && busy.span.start == span.start) {
            return Decision { answer: Answer::Unknown, free: Vec::new() };
        }
        return accept_or_decline(&[span], false, &taken, owner, now);
    }
    let slots = |window: &Span| {
        let Span { start, end } = *window;
        let first = if end - start <= wish.length { start } else { start.duration_round_up(STEP).unwrap_or(start) };
        let starts = std::iter::successors(Some(first), |&start| Some(start + STEP));
        starts.map(|start| Span { start, end: start + wish.length }).take_while(move |slot| slot.end <= end)
    };
    let mut free: Vec<_> =
        wish.windows.iter().flat_map(slots).filter(|&slot| taken.can_offer(slot, owner, now)).collect();
    if free.is_empty() {
        let day = local(wish.reach(now).start, owner).date();
        let opening = to_utc(day.and_time(owner.working_hours.start) + APART, owner.timezone);
        let around = opening.map(|start| Span { start, end: start + wish.length });
        free = alternatives(around.as_slice(), &taken, owner, now);
    }
    Decision { answer: Answer::Unknown, free: spread(&free, owner) }
}

fn accept_or_decline(asked: &[Span], all_day: bool, taken: &Taken, owner: &Person, now: DateTime<Utc>) -> Decision {
    let suits = |span| all_day || !owner.meetings.declines_outside_hours || is_working_time(span, owner);
    if asked.iter().all(|&span| suits(span) && taken.is_free(span)) {
        return Decision { answer: Answer::Accept, free: Vec::new() };
    }
    Decision { answer: Answer::Decline, free: spread(&alternatives(asked, taken, owner, now), owner) }
}

/// The range in which other times than those within `asked` are looked for.
pub(super) fn search_range(asked: Span) -> Span {
    Span { start: asked.start - SEARCH_BEFORE - MAX_OFFSET * 2, end: asked.end + SEARCH_AFTER + MAX_OFFSET * 2 }
}

impl Wish {
    /// The range for which busy times are needed, to decide and to offer times.
    pub fn window(&self, now: DateTime<Utc>) -> Span {
        search_range(self.span.unwrap_or_else(|| self.reach(now)))
    }

    /// The days to come that it names or, with none, tomorrow.
    fn reach(&self, now: DateTime<Utc>) -> Span {
        let start = self.windows.first().map_or(now + TimeDelta::days(1), |first| first.start.max(now));
        Span { start, end: self.windows.iter().map(|window| window.end).fold(start, Ord::max) }
    }
}

/// Busy times with their gaps, merged and in order.
struct Taken(Vec<Span>);

impl Taken {
    fn new<'a>(busy: impl Iterator<Item = &'a Busy>, gap: TimeDelta) -> Self {
        let spans = busy.map(|busy| busy.span).filter(|span| span.start < span.end);
        let mut spans: Vec<_> = spans.map(|span| span.padded(gap)).collect();
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        Self(spans)
    }

    fn can_offer(&self, span: Span, owner: &Person, now: DateTime<Utc>) -> bool {
        span.start >= now + NOTICE && is_working_time(span, owner) && self.is_free(span)
    }

    fn is_free(&self, span: Span) -> bool {
        let over = self.0.partition_point(|taken| taken.end <= span.start);
        self.0.get(over).is_none_or(|taken| !taken.overlaps(span))
    }
}

/// The times to which the first of `asked` could move, taking the others along. The nearest come first.
fn alternatives(asked: &[Span], taken: &Taken, owner: &Person, now: DateTime<Utc>) -> Vec<Span> {
    let Some(&first) = asked.first() else { return Vec::new() };
    let wanted = local(first.start, owner);
    let hours = &owner.working_hours;
    let mut starts = Vec::new();
    for days in -SEARCH_BEFORE.num_days()..=SEARCH_AFTER.num_days() {
        let day = wanted.date() + TimeDelta::days(days);
        let times = std::iter::successors(Some(day.and_time(hours.start)), |&time| Some(time + STEP));
        starts.extend(times.take_while(|&time| time < day.and_time(hours.end)));
    }
    starts.sort_by_key(|start| {
        ((start.date() - wanted.date()).abs(), (start.time() - wanted.time()).abs(), *start < wanted)
    });
    let moved = |span: Span, shift: TimeDelta| {
        let start = to_utc(local(span.start, owner) + shift, owner.timezone)?;
        let span = Span { start, end: start + (span.end - span.start) };
        taken.can_offer(span, owner, now).then_some(span)
    };
    let shifts = starts.into_iter().map(|start| start - wanted);
    shifts
        .filter(|&shift| asked.iter().all(|&span| moved(span, shift).is_some()))
        .filter_map(|shift| moved(first, shift))
        .collect()
}

/// The best of each day, and more from one day only if there are too few days.
fn spread(alternatives: &[Span], owner: &Person) -> Vec<Span> {
    let on_other_days = |a: &Span, b: &Span| local(a.start, owner).date() != local(b.start, owner).date();
    let hours_apart = |a: &Span, b: &Span| a.end + APART <= b.start || b.end + APART <= a.start;
    let mut offers = Vec::new();
    for differ in [&on_other_days as &dyn Fn(&Span, &Span) -> bool, &hours_apart] {
        for span in alternatives {
            if offers.len() < MAX_OFFERS && offers.iter().all(|offer| differ(offer, span)) {
                offers.push(*span);
            }
        }
    }
    offers.sort_unstable();
    offers
}

fn is_working_time(span: Span, owner: &Person) -> bool {
    let (start, end, hours) = (local(span.start, owner), local(span.end, owner), &owner.working_hours);
    // Hours that end at 24:00 are kept as the last millisecond of the day.
    let closing = start.date().and_time(hours.end) + TimeDelta::milliseconds(1);
    hours.days.contains(&start.weekday())
        && !hours.holidays.contains(&start.date())
        && start.time() >= hours.start
        && end <= closing
}

fn local(time: DateTime<Utc>, owner: &Person) -> NaiveDateTime {
    time.with_timezone(&owner.timezone).naive_local()
}
