//! Days, times and lengths in Japanese. Dates and hours are written as in Chinese.

use chrono::TimeDelta;

use super::chinese::{self, number};
use super::piece::Part::{Afternoon, Evening, Midday, Morning};
use super::piece::Piece::{Break, Cue, Instead, LateNot, Meal, Or, Part, To, Trailing, Unclear, Week, Word};
use super::piece::{
    Day, IN_TWO_DAYS, PAST, Phrases, Piece, Read, Side, TODAY, TOMORROW, eat, look_up, skip, weekday, which,
};

const WEEKDAYS: [&str; 7] = ["月", "火", "水", "木", "金", "土", "日"];

const PHRASES: &Phrases = &[
    ("明後日|あさって", &[IN_TWO_DAYS]),
    ("明日|あした", &[TOMORROW]),
    ("本日|今日", &[TODAY]),
    ("今夜|今晩", &[TODAY, Part(Evening)]),
    ("一昨日|昨日|先日|先週", &[PAST]),
    ("再来週", &[Week(Some(2))]),
    ("来週", &[Week(Some(1))]),
    ("今週", &[Week(Some(0))]),
    ("来月|来年|月末", &[Week(None)]),
    ("午前中|午前|朝", &[Part(Morning)]),
    ("お昼|昼", &[Part(Midday)]),
    ("午後", &[Part(Afternoon)]),
    ("夕方|夜", &[Part(Evening)]),
    ("毎週|隔週|毎月|毎日|の間|いつでも|第", &[Unclear]),
    ("以降|以後|過ぎ", &[Trailing(Side::After)]),
    ("まで|以前", &[Trailing(Side::Before)]),
    ("ではなく|の代わりに|を変更して", &[Instead]),
    (
        "難しい場合|難しければ|難しいようでしたら|悪ければ|悪い場合|できませんか|できないでしょうか|できませんでしょうか",
        &[Cue],
    ),
    (
        "都合が悪|都合がつ|難し|厳し|不在|出張|予定があ|予定が入|先約|できません|できない|できなく|伺えません|行けません|中止|キャンセル|延期|締切|締め切り|期限",
        &[LateNot],
    ),
    ("ランチ|昼食", &[Meal(Midday)]),
    ("夕食|ディナー|飲み会|懇親会", &[Meal(Evening)]),
    (
        "打ち合わせ|打合せ|会議|ミーティング|面談|面接|電話|お会い|お時間|お伺い|訪問|いかが|都合|空いて|可能|でしょうか|ますか|ですか|日時",
        &[Cue],
    ),
    ("ので|ですが|ますが|しかし|ただし", &[Break]),
    ("または|もしくは|あるいは|か、", &[Or]),
    ("から|より", &[To]),
    ("の|に|は|で|頃|ごろ", &[]),
];

pub fn read(text: &str, previous: Piece) -> Read<'_> {
    if text.starts_with(|c: char| c.is_ascii() && !c.is_ascii_digit() && c != '(') {
        return None;
    }
    let one = |(piece, rest)| (vec![piece], rest);
    (named_day(text).or_else(|| length(text)).or_else(|| chinese::date(text)).or_else(|| chinese::time(text, previous)))
        .map(one)
        .or_else(|| look_up(text, PHRASES))
        .or_else(|| Some((vec![Or], eat(text, "か|と").filter(|_| previous.is_time())?)))
        // Nothing parts the words, so a run of other characters counts as one.
        .or_else(|| {
            Some((Vec::new(), text.strip_prefix(|c: char| previous == Word && c.is_alphabetic() && !c.is_ascii())?))
        })
}

/// 木曜日, 木曜, (木)
fn named_day(text: &str) -> Option<(Piece, &str)> {
    let (lead, text) = which(text, &["次の|今度の", "先週の|先週"]).unwrap_or((0, text));
    let (day, rest) = which(skip(text, "("), &WEEKDAYS)?;
    let (day, rest) =
        (weekday(day)?, eat(rest, "曜日|曜").or_else(|| eat(rest, ")").filter(|_| text.starts_with('(')))?);
    let piece = match lead {
        1 => Piece::Day(Day::Next(day)),
        2 => PAST,
        _ => Piece::Day(Day::Weekday(day, None)),
    };
    Some((piece, rest))
}

/// 1時間, 1時間半, 30分
fn length(text: &str) -> Option<(Piece, &str)> {
    let (count, rest) = number(text)?;
    let hours = || {
        let rest = eat(rest, "時間")?;
        Some(eat(rest, "半").map_or((60 * count, rest), |rest| (60 * count + 30, rest)))
    };
    let (minutes, rest) = hours().or_else(|| Some((count, eat(rest, "分間|分")?)))?;
    Some((if eat(rest, "前|後").is_some() { Word } else { Piece::Length(TimeDelta::minutes(minutes.into())) }, rest))
}
