//! Whether the owner is free for an invitation, and if not, when else.

use chrono::{DateTime, Datelike, NaiveDateTime, TimeDelta, Utc};

use super::{Busy, Invitation, Span, to_utc};
use crate::owner::Owner;
use crate::verdict::Answer;

/// How far from the asked day other times are looked for.
pub const SEARCH_BEFORE: TimeDelta = TimeDelta::days(3);
pub const SEARCH_AFTER: TimeDelta = TimeDelta::days(14);
const MAX_OFFERS: usize = 3;
const STEP: TimeDelta = TimeDelta::minutes(30);
/// A draft takes a while to be sent and read.
const NOTICE: TimeDelta = TimeDelta::hours(2);
/// The least gap between two offers on one day.
const APART: TimeDelta = TimeDelta::hours(1);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub answer: Answer,
    /// Other times to offer with a decline, in order. For a series, each is a time at which it could start.
    pub free: Vec<Span>,
}

/// `busy` covers `invitation.window(now)`, and is `None` when no calendar could be read.
pub fn decide(invitation: &Invitation, busy: Option<&[Busy]>, owner: &Owner, now: DateTime<Utc>) -> Decision {
    let (Some(busy), Some(asked)) = (busy, invitation.asked(now)) else {
        return Decision { answer: Answer::Unknown, free: Vec::new() };
    };
    // Servers put an invitation in the calendar as it arrives, where it would clash with itself.
    let is_own_copy = |busy: &Busy| match &busy.uid {
        Some(uid) => *uid == invitation.uid,
        None => busy.unanswered && asked.contains(&busy.span),
    };
    let taken = Taken::new(busy.iter().filter(|busy| !is_own_copy(busy)));
    if asked.iter().all(|&span| taken.is_free(span)) {
        return Decision { answer: Answer::Accept, free: Vec::new() };
    }
    Decision { answer: Answer::Decline, free: spread(&alternatives(&asked, &taken, owner, now), owner) }
}

/// Busy times, merged and in order.
struct Taken(Vec<Span>);

impl Taken {
    fn new<'a>(busy: impl Iterator<Item = &'a Busy>) -> Self {
        let mut spans: Vec<_> = busy.map(|busy| busy.span).filter(|span| span.start < span.end).collect();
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

    fn is_free(&self, span: Span) -> bool {
        let over = self.0.partition_point(|taken| taken.end <= span.start);
        self.0.get(over).is_none_or(|taken| !taken.overlaps(span))
    }
}

/// The times to which the first of `asked` could move, taking the others along. The nearest come first.
fn alternatives(asked: &[Span], taken: &Taken, owner: &Owner, now: DateTime<Utc>) -> Vec<Span> {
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
        (start >= now + NOTICE && is_working_time(span, owner) && taken.is_free(span)).then_some(span)
    };
    let shifts = starts.into_iter().map(|start| start - wanted);
    shifts
        .filter(|&shift| asked.iter().all(|&span| moved(span, shift).is_some()))
        .filter_map(|shift| moved(first, shift))
        .collect()
}

/// The best of each day, and more from one day only if there are too few days.
fn spread(alternatives: &[Span], owner: &Owner) -> Vec<Span> {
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

fn is_working_time(span: Span, owner: &Owner) -> bool {
    let (start, end, hours) = (local(span.start, owner), local(span.end, owner), &owner.working_hours);
    hours.days.contains(&start.weekday()) && start.time() >= hours.start && end <= start.date().and_time(hours.end)
}

fn local(time: DateTime<Utc>, owner: &Owner) -> NaiveDateTime {
    time.with_timezone(&owner.timezone).naive_local()
}
