//! The last days' messages, by label.

use chrono::{DateTime, Days, NaiveDate, Utc};
use chrono_tz::Tz;
use maud::{Markup, html};

use crate::store::Tally;

pub const DAYS: u64 = 14;
const LABELS: [&str; 4] = ["complaint", "meeting", "marketing", "other"];

pub fn by_day(tallies: &[Tally], zone: Tz, now: DateTime<Utc>) -> Markup {
    let day_of = |time: DateTime<Utc>| time.with_timezone(&zone).date_naive();
    let count = |day: NaiveDate, label: &str| -> u64 {
        tallies.iter().filter(|tally| tally.name == label && day_of(tally.at) == day).map(|tally| tally.count).sum()
    };
    let days = (0..DAYS).rev().map(|back| day_of(now) - Days::new(back));
    let days: Vec<_> = days.map(|day| (day, LABELS.map(|label| count(day, label)))).collect();
    let most = days.iter().map(|(_, counts)| counts.iter().sum()).max().unwrap_or(0_u64).max(1);
    html! {
        figure.card {
            ol.chart {
                @for (day, counts) in &days {
                    @let words = LABELS.iter().zip(counts).map(|(label, n)| format!("{n} {label}")).collect::<Vec<_>>().join(", ");
                    @let words = format!("{}: {words}", day.format("%a %-d %b"));
                    li title=(words) {
                        b { @match counts.iter().sum::<u64>() { 0 => {}, total => (short(total)) } }
                        svg role="img" aria-label=(words) viewBox={ "0 0 1 " (most) } preserveAspectRatio="none" {
                            @for (at, (label, n)) in LABELS.iter().zip(counts).enumerate() {
                                rect.(label) width="1" height=(n) y=(most - counts.iter().take(at + 1).sum::<u64>()) {}
                            }
                        }
                        span { (day.format("%-d")) }
                    }
                }
            }
            figcaption { @for label in LABELS { a.pill.(label) href={ "/console/messages?label=" (label) } { (label) } } }
        }
    }
}

fn short(count: u64) -> String {
    if count < 1000 { count.to_string() } else { format!("{}k", count / 1000) }
}
