//! What a reply to an invitation says, in English or Chinese. It is never told what the clash is.

use chrono::{DateTime, Datelike, TimeDelta, Utc, Weekday};
use chrono_tz::Tz;

use crate::calendar::{Decision, Invitation, Span};
use crate::message::Message;
use crate::text::cut;
use crate::verdict::Answer;

/// How much of a text is looked at to tell its language.
const SAMPLE_BYTES: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    English,
    Chinese,
}

pub fn text(
    message: &Message,
    invitation: &Invitation,
    decision: &Decision,
    signature: Option<&str>,
    zone: Tz,
    now: DateTime<Utc>,
) -> String {
    let language = Language::of(&[&message.subject, invitation.summary.as_deref().unwrap_or_default(), &message.text]);
    let next = invitation.asked(now).and_then(|asked| asked.first().copied());
    let when = next.map(|span| language.when(span, invitation.all_day, zone));
    let series = invitation.is_series();

    let mut paragraphs = vec![language.pick("Hello,", "您好：").to_owned()];
    paragraphs.push(match when {
        Some(when) => language.answer(decision.answer, series, &when),
        None => language.answer(Answer::Unknown, series, ""),
    });
    if decision.answer == Answer::Decline {
        let lead = match (decision.free.is_empty(), series) {
            (true, _) => language.pick("Could you suggest another time?", "能否另约一个时间？"),
            (false, false) => language.pick("I am free at these times instead:", "以下时间我有空，您看是否方便："),
            (false, true) => {
                language.pick("It would work if the series began at:", "如果系列会议改从以下时间开始，我可以参加：")
            }
        };
        let offers = decision.free.iter().map(|&span| format!("\n- {}", language.when(span, false, zone)));
        paragraphs.push(std::iter::once(lead.to_owned()).chain(offers).collect());
    }
    paragraphs.push(match signature {
        Some(name) => format!("{}\n{name}", language.pick("Best regards,", "祝好！")),
        None => language.pick("Best regards", "祝好！").to_owned(),
    });
    paragraphs.join("\n\n") + "\n"
}

impl Language {
    fn of(texts: &[&str]) -> Self {
        let count = |text: &str, is: fn(&char) -> bool| cut(text, SAMPLE_BYTES).chars().filter(is).count();
        // Japanese and Korean use Chinese characters too, among their own.
        let neighbour = texts.iter().any(|text| count(text, |c| matches!(c, 'ぁ'..='ヺ' | '가'..='힣')) > 0);
        // One character says about as much as three letters, and a name alone should not decide.
        let chinese = texts.iter().any(|text| {
            3 * count(text, |c| matches!(c, '\u{4e00}'..='\u{9fff}')) > count(text, char::is_ascii_alphabetic)
        });
        if chinese && !neighbour { Self::Chinese } else { Self::English }
    }

    fn pick<T>(self, english: T, chinese: T) -> T {
        match self {
            Self::English => english,
            Self::Chinese => chinese,
        }
    }

    fn answer(self, answer: Answer, series: bool, when: &str) -> String {
        let sentence = match (answer, series) {
            (Answer::Accept, false) => {
                self.pick(format!("I will be there on {when}."), format!("我会参加{when}的会议。"))
            }
            (Answer::Accept, true) => self.pick(
                format!("I will join the series, starting on {when}."),
                format!("我会参加这个系列会议，从{when}开始。"),
            ),
            (Answer::Decline, false) => {
                self.pick(format!("Unfortunately I cannot make it on {when}."), format!("很抱歉，{when}我无法参加。"))
            }
            (Answer::Decline, true) => self.pick(
                format!("Unfortunately I cannot make every date of the series starting on {when}."),
                format!("很抱歉，从{when}开始的系列会议，我无法每次都参加。"),
            ),
            (Answer::Unknown, _) => self
                .pick("I still need to check my calendar, so I cannot confirm yet.", "我还需要查看日程，暂时无法确认。")
                .to_owned(),
        };
        format!("{}{sentence}", self.pick("Thank you for the invitation. ", "感谢您的邀请。"))
    }

    fn when(self, span: Span, all_day: bool, zone: Tz) -> String {
        let (start, end) = (span.start.with_timezone(&zone), span.end.with_timezone(&zone));
        let to = self.pick(" to ", "至");
        if all_day {
            let (first, last) = (self.day(start), self.day(end - TimeDelta::seconds(1)));
            return if first == last { first } else { format!("{first}{to}{last}") };
        }
        let moment = |time: DateTime<Tz>| format!("{}{}{}", self.day(time), self.pick(", ", " "), time.format("%H:%M"));
        let times = if start == end {
            moment(start)
        } else if start.date_naive() == end.date_naive() {
            format!("{}-{}", moment(start), end.format("%H:%M"))
        } else {
            format!("{}{to}{}", moment(start), moment(end))
        };
        match (self, zone) {
            (Self::Chinese, Tz::Asia__Shanghai) => format!("{times}（北京时间）"),
            (Self::Chinese, _) => format!("{times}（{zone}）"),
            (Self::English, _) => format!("{times} ({zone})"),
        }
    }

    fn day(self, time: DateTime<Tz>) -> String {
        let weekday = match time.weekday() {
            Weekday::Mon => '一',
            Weekday::Tue => '二',
            Weekday::Wed => '三',
            Weekday::Thu => '四',
            Weekday::Fri => '五',
            Weekday::Sat => '六',
            Weekday::Sun => '日',
        };
        match self {
            Self::English => time.format("%A %-d %B %Y").to_string(),
            Self::Chinese => format!("{}年{}月{}日星期{weekday}", time.year(), time.month(), time.day()),
        }
    }
}
