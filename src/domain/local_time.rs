//! From a zone's wall-clock time to UTC.

use chrono::{DateTime, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;

/// No zone is further than this from UTC.
pub const MAX_OFFSET: TimeDelta = TimeDelta::hours(24);

/// A repeated local time means the first, and a skipped one takes the offset before the gap (RFC 5545 §3.3.5).
///
/// `None` only at the very ends of chrono's range.
pub fn to_utc(local: NaiveDateTime, zone: Tz) -> Option<DateTime<Utc>> {
    if let Some(time) = zone.from_local_datetime(&local).earliest() {
        return Some(time.to_utc());
    }
    let before = zone.offset_from_utc_datetime(&local.checked_sub_signed(MAX_OFFSET)?).fix();
    Some(local.checked_sub_offset(before)?.and_utc())
}

/// "Thu 4 Mar 2027, 09:12 CET".
pub fn in_words(time: DateTime<Utc>, zone: Tz) -> String {
    time.with_timezone(&zone).format("%a %-d %b %Y, %H:%M %Z").to_string()
}
