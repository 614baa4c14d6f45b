//! The period as one picture: each day's messages, the time that Postroom was down, and the failures.

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use maud::{Markup, html};

use super::{Period, Topic};
use crate::domain::text::count;
use crate::evidence::wording;

const WIDTH: f64 = 880.0;
const BAR_HEIGHT: f64 = 44.0;
const MAX_LABELS: i64 = 8;

pub fn picture(period: &Period) -> Markup {
    let Some((begins, ends)) = period.verdict.begins.as_ref().zip(period.verdict.ends.as_ref()) else {
        return html! {};
    };
    let (midnight, day) = (begins.at.date_naive().and_time(NaiveTime::MIN).and_utc(), TimeDelta::days(1));
    let days = (ends.at - midnight).num_days().max(0) + 1;
    let day_width = WIDTH / days as f64;
    let x = |at: DateTime<Utc>| ((at - midnight).as_seconds_f64() / day.as_seconds_f64() * day_width).clamp(0.0, WIDTH);
    let most = period.days.values().copied().max().unwrap_or_default();
    let labels = (0..days).step_by((days / MAX_LABELS + 1) as usize);
    let labels = labels.filter_map(|after| midnight.checked_add_signed(TimeDelta::try_days(after)?));
    let failures =
        period.answers.iter().filter(|answer| answer.topic == Topic::Failures).flat_map(|answer| &answer.rows);
    let is_cut = period.answers.iter().any(|answer| answer.topic == Topic::Outages && answer.rows_left_out > 0);
    html! {
        figure.card.timeline {
            svg viewBox={ "0 0 " (WIDTH) " 98" } role="img" aria-label="Messages, outages and failures over time" {
                @for (date, &received) in &period.days {
                    @let height = (BAR_HEIGHT * received as f64 / most as f64).max(1.5);
                    @let left = x(date.and_time(NaiveTime::MIN).and_utc()) + 0.1 * day_width;
                    (block("mail", left, BAR_HEIGHT - height, 0.8 * day_width, height, &format!("{date}: {}", count(received, "message"))))
                }
                (block("up", x(begins.at), 48.0, x(ends.at) - x(begins.at), 12.0, "Running"))
                @for outage in &period.outages {
                    @let title = format!("Down from {} to {}", wording::time(outage.from), wording::time(outage.until));
                    (block("down", x(outage.from), 48.0, (x(outage.until) - x(outage.from)).max(2.0), 12.0, &title))
                }
                @for failure in failures.rev() {
                    circle.(failure.tone) cx=(format!("{:.1}", x(failure.at).clamp(5.0, WIDTH - 5.0))) cy="70" r="4.5" { title { (failure.text) } }
                }
                @for at in labels.filter(|at| x(*at) < WIDTH - 75.0) {
                    text x=(format!("{:.1}", x(at))) y="94" { (at.format("%b %-d")) }
                }
            }
            figcaption {
                span.mail { "Messages a day, at most " (most) }
                span.up { "Running" }
                span.down { "Not running" @if is_cut { " (only the longest times are drawn)" } }
                span.dot.bad { "Failed" }
                span.dot.warn { "Needs a look" }
                span.dot.good { "Put right" }
            }
        }
    }
}

fn block(class: &str, x: f64, y: f64, width: f64, height: f64, title: &str) -> Markup {
    let [x, y, width, height] = [x, y, width, height].map(|length| format!("{:.1}", length.max(0.0)));
    html! { rect.(class) x=(x) y=(y) width=(width) height=(height) { title { (title) } } }
}
